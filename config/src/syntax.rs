//! Mistakes in the TOML itself.

use weir_dsl::Diagnostic;

use crate::error::code;

/// One diagnostic for each broken line, since the parser's later complaints about a line follow from its first.
pub fn diagnostics(text: &str, errors: &[toml::de::Error]) -> Vec<Diagnostic> {
    if text.contains('\0') {
        let mistake = Diagnostic::error(code::SYNTAX, "the file holds zero bytes, as UTF-16 and binary files do");
        return vec![mistake.fix("save it as UTF-8 text")];
    }
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(position, _)| position).collect();
    let line_of = |error: &&toml::de::Error| {
        error.span().map(|span| line_ends.partition_point(|line_end| *line_end < span.start))
    };
    let mut errors: Vec<_> = errors.iter().collect();
    errors.sort_by_key(line_of);
    errors.dedup_by_key(|error| line_of(error));
    // After a bracket or a long string is left open, the parser no longer knows what it is reading.
    let loses_its_place =
        |error: &&toml::de::Error| is_within_brackets(error) || error.message().contains("multi-line");
    errors.truncate(errors.iter().position(loses_its_place).map_or(usize::MAX, |last| last + 1));
    errors.into_iter().map(|error| diagnostic(text, error)).collect()
}

fn is_within_brackets(error: &toml::de::Error) -> bool {
    ["array element", "unclosed array,", "inline table", "key-value pairs"]
        .iter()
        .any(|cause| error.message().contains(cause))
}

fn diagnostic(text: &str, error: &toml::de::Error) -> Diagnostic {
    let span = error.span().unwrap_or_default();
    let mistake = Diagnostic::error(code::SYNTAX, format!("invalid TOML: {}", error.message()));
    let before = &text[..text.floor_char_boundary(span.start)];
    let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or_default();
    let mistake = mistake.at(span, "").fix(fix_for_pasted(line).unwrap_or_else(|| fix(error.message())));
    let previous_end = before.trim_end().len();
    if is_within_brackets(error) && before[previous_end..].contains('\n') {
        mistake.at(previous_end..previous_end, "a comma or a closing bracket may be missing here")
    } else if error.message().contains("multi-line")
        && let Some(opening) = before.rfind(if error.message().contains("literal") { "'''" } else { "\"\"\"" })
    {
        mistake.at(opening..opening + 3, "opened here")
    } else {
        mistake
    }
}

/// Names what text from a web page, a chat or another format brings with it, which is often hard to see.
fn fix_for_pasted(line: &str) -> Option<&'static str> {
    let key = line.split('=').next().unwrap_or_default().trim_start();
    if line.contains('\r') {
        Some("save the file with LF or CRLF line endings")
    } else if key.starts_with("{\"") {
        Some("a config is TOML; JSON records go on standard input, as in `weir try CONFIG < RECORDS`")
    } else if line.contains(['\u{a0}', '\u{202f}', '\u{200b}', '\u{3000}', '\u{feff}']) {
        Some("this line holds a no-break or invisible space; type a plain space in its place")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("this line holds curly quotes; type straight ones")
    } else if key.starts_with("```") {
        Some("remove this Markdown fence")
    } else if key.contains(':') {
        Some("write `key = value`; a StreamForge file needs a name that ends in .yaml, .yml or .json")
    } else {
        None
    }
}

fn fix(message: &str) -> &'static str {
    const FIXES: &[(&str, &str)] = &[
        ("duplicate key", "give each key and each [table] once; only [[routes]] and [[tests]] repeat"),
        (
            "escape",
            r"write `\\` for a backslash, or use '''triple single quotes''', which take every character as it is",
        ),
        (
            "unicode",
            r"write `\\` for a backslash, or use '''triple single quotes''', which take every character as it is",
        ),
        ("must be quoted", "put text in straight quotes, as in `key = \"text\"`"),
        ("multi-line", "close the string with the three quotes that opened it"),
        ("string", "close the string on its line; text of several lines goes in '''triple quotes'''"),
        ("key-value pairs", "put a comma between the keys of an inline table, and close it with `}`"),
        ("table", "write a header as `[name]` or `[[name]]`, and an inline table as `{ a = 1, b = 2 }`"),
        ("array", "write a list as `[\"a\", \"b\"]`"),
        ("number", "put a value with a unit in quotes, as in `\"30s\"`"),
    ];
    let general = "write one `key = \"value\"` a line; a rule that holds quotes can go in '''triple quotes'''";
    FIXES.iter().find(|(cause, _)| message.contains(cause)).map_or(general, |(_, fix)| fix)
}
