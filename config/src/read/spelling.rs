//! Finds where the characters of a TOML string are spelt in the file.

use weir_dsl::Span;

/// Maps `inner`, which counts bytes of a decoded string, into `text`. The string is valid, and spelt at `string`.
pub fn span_in_file(text: &str, string: Span, inner: Span) -> Span {
    let spelt = &text[string.clone()];
    let quotes = if spelt.starts_with("'''") || spelt.starts_with(r#"""""#) { 3 } else { 1 };
    let (mut position, end) = (string.start + quotes, string.end - quotes);
    if quotes == 3 && text[position..].starts_with('\n') {
        position += 1;
    }
    if spelt.starts_with('\'') {
        return (position + inner.start).min(end)..(position + inner.end).min(end);
    }
    let mut start = None;
    let mut decoded = 0;
    while position < end {
        let (spelt_bytes, decoded_bytes) = next_piece(&text[position..end]);
        if start.is_none() && decoded + decoded_bytes > inner.start {
            start = Some(position);
        }
        if start.is_some() && decoded >= inner.end {
            break;
        }
        position += spelt_bytes;
        decoded += decoded_bytes;
    }
    start.unwrap_or(end)..position
}

/// How many bytes the next character or escape takes, as spelt and as decoded.
fn next_piece(rest: &str) -> (usize, usize) {
    let code_point = |digits: usize| {
        let character = u32::from_str_radix(&rest[2..2 + digits], 16).ok().and_then(char::from_u32);
        (2 + digits, character.map_or(1, char::len_utf8))
    };
    match rest.as_bytes() {
        [b'\\', b'x', ..] => code_point(2),
        [b'\\', b'u', ..] => code_point(4),
        [b'\\', b'U', ..] => code_point(8),
        // A backslash that ends a line swallows the white space after it.
        [b'\\', b' ' | b'\t' | b'\n', ..] => (rest.len() - rest[1..].trim_ascii_start().len(), 0),
        [b'\\', ..] => (2, 1),
        _ => (rest.ceil_char_boundary(1), rest.ceil_char_boundary(1)),
    }
}

#[cfg(test)]
mod tests {
    use toml::de::DeValue;

    use super::*;

    /// How the first `needle` of the decoded string is spelt.
    fn spelling<'a>(text: &'a str, needle: &str) -> &'a str {
        let value = DeValue::parse(text).unwrap();
        let start = value.get_ref().as_str().unwrap().find(needle).unwrap();
        &text[span_in_file(text, value.span(), start..start + needle.len())]
    }

    #[test]
    fn follows_every_kind_of_string() {
        assert_eq!(spelling(r"'a\b é here'", "here"), "here");
        assert_eq!(spelling("'''\n\na\nhere'''''", "here''"), "here''");
        assert_eq!(spelling(r#""\t\"\u00e9\U0001F600\xe9é here""#, "here"), "here");
        assert_eq!(spelling(r#""a \"h\u00e9\" b""#, "\"hé\""), r#"\"h\u00e9\""#);
        assert_eq!(spelling("\"\"\"\na \\  \n\n   here\\\n  b\"\"\"", "here"), "here");
    }

    #[test]
    fn the_end_of_a_string_is_its_closing_quote() {
        assert_eq!(span_in_file(r#""a\tb""#, 0..6, 3..3), 5..5);
        assert_eq!(span_in_file("''", 0..2, 0..0), 1..1);
    }
}
