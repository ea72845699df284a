//! Strings: escaping, unescaping, and comparing names however they are spelt.

/// Appends `text`, which must be UTF-8, as a JSON string with its quotes.
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    // Without an early exit the compiler can test many bytes at once, and most strings need no escape.
    let needs_escape = |byte: u8| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
    out.reserve(text.len() + 2);
    out.push(b'"');
    for chunk in text.chunks(64) {
        if !chunk.iter().fold(false, |any, &byte| any | needs_escape(byte)) {
            out.extend_from_slice(chunk);
            continue;
        }
        for &byte in chunk {
            match byte {
                b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
                b'\n' => out.extend_from_slice(b"\\n"),
                b'\r' => out.extend_from_slice(b"\\r"),
                b'\t' => out.extend_from_slice(b"\\t"),
                0x08 => out.extend_from_slice(b"\\b"),
                0x0c => out.extend_from_slice(b"\\f"),
                ..0x20 => {
                    out.extend_from_slice(b"\\u00");
                    out.extend_from_slice(&[HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
                }
                _ => out.push(byte),
            }
        }
    }
    out.push(b'"');
}

/// Most strings are too short to repay a call to `memchr`.
#[inline]
pub(super) fn has_escape(spelling: &[u8]) -> bool {
    spelling.iter().fold(false, |any, &byte| any | (byte == b'\\'))
}

/// Appends what the text between a string's quotes stands for.
pub(super) fn unescape(mut spelling: &[u8], out: &mut Vec<u8>) {
    while let Some(backslash) = memchr::memchr(b'\\', spelling) {
        out.extend_from_slice(&spelling[..backslash]);
        let (character, rest) = read_escape(&spelling[backslash + 1..]);
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        spelling = rest;
    }
    out.extend_from_slice(spelling);
}

/// Whether the text between a name's quotes stands for `name`.
#[inline(always)]
pub(super) fn name_equals(spelling: &[u8], name: &[u8]) -> bool {
    // Most names differ at once.
    (spelling.first() == name.first() || spelling.first() == Some(&b'\\')) && spells(spelling, name)
}

fn spells(mut spelling: &[u8], mut name: &[u8]) -> bool {
    // An escape is always longer than what it stands for.
    while spelling.len() >= name.len() {
        match (spelling, name) {
            ([], _) => return true,
            ([b'\\', escape @ ..], _) => {
                let (character, rest) = read_escape(escape);
                let Some(tail) = name.strip_prefix(character.encode_utf8(&mut [0; 4]).as_bytes()) else { break };
                (spelling, name) = (rest, tail);
            }
            ([byte, rest @ ..], [wanted, tail @ ..]) if byte == wanted => (spelling, name) = (rest, tail),
            _ => break,
        }
    }
    false
}

/// The character for the escape that follows a backslash, and the text after it.
fn read_escape(escape: &[u8]) -> (char, &[u8]) {
    let Some((&letter, rest)) = escape.split_first() else { return (char::REPLACEMENT_CHARACTER, escape) };
    let character = match letter {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => return read_code_point(rest),
        _ => char::from(letter),
    };
    (character, rest)
}

fn read_code_point(digits: &[u8]) -> (char, &[u8]) {
    let Some((mut code, mut rest)) = read_hex(digits) else { return (char::REPLACEMENT_CHARACTER, digits) };
    if let 0xD800..0xDC00 = code
        && let Some((low @ 0xDC00..0xE000, tail)) = rest.strip_prefix(b"\\u").and_then(read_hex)
    {
        code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
        rest = tail;
    }
    (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), rest)
}

/// The value of the four hexadecimal digits that begin `text`, and the text after them.
pub(super) fn read_hex(text: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.split_first_chunk::<4>()?;
    let code = digits.iter().try_fold(0, |code, &digit| Some(code << 4 | char::from(digit).to_digit(16)?))?;
    Some((code, rest))
}
