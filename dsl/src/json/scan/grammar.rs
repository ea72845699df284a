//! RFC 8259, a byte at a time. It says where and why a text is not JSON.

use crate::json::cursor::{after, skip_space};
use crate::json::string::read_hex;
use crate::json::{DEPTH_MAX, DOCUMENT_BYTES_MAX};

/// It never holds any of the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at byte {offset}")]
pub struct ScanError {
    pub offset: usize,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("no JSON value before the end")]
    Empty,
    #[error("the text ends inside a value")]
    Truncated,
    #[error("expected a value")]
    ExpectedValue,
    #[error("expected a name in double quotes")]
    ExpectedName,
    #[error("expected `:`")]
    ExpectedColon,
    #[error("expected `,` or the closing bracket")]
    ExpectedComma,
    #[error("more text after the value")]
    TrailingText,
    #[error("malformed number")]
    Number,
    #[error("malformed escape")]
    Escape,
    #[error("unescaped control character in a string")]
    ControlCharacter,
    #[error("invalid UTF-8")]
    Encoding,
    #[error("nested deeper than the limit of {DEPTH_MAX} levels")]
    TooDeep,
    #[error("longer than the limit of {} MiB", DOCUMENT_BYTES_MAX >> 20)]
    TooLong,
}

/// Checks the value at `start` and that nothing follows it.
pub(super) fn check(text: &[u8], start: usize) -> Result<(), ScanError> {
    let end = skip_space(text, value(text, start, 0)?);
    if end < text.len() { Err(fail(text, end, Fault::TrailingText)) } else { Ok(()) }
}

fn fail(text: &[u8], offset: usize, fault: Fault) -> ScanError {
    ScanError { offset, fault: if offset == text.len() { Fault::Truncated } else { fault } }
}

fn expect(text: &[u8], at: usize, byte: u8, fault: Fault) -> Result<usize, ScanError> {
    after(text, at, byte).ok_or_else(|| fail(text, at, fault))
}

fn value(text: &[u8], start: usize, depth: usize) -> Result<usize, ScanError> {
    match text.get(start) {
        Some(b'{' | b'[') if depth == DEPTH_MAX => Err(fail(text, start, Fault::TooDeep)),
        Some(b'{') => container(text, start + 1, b'}', depth + 1),
        Some(b'[') => container(text, start + 1, b']', depth + 1),
        Some(b'"') => string(text, start + 1),
        Some(b'-' | b'0'..=b'9') => number(text, start),
        _ => ["true", "false", "null"]
            .iter()
            .find_map(|word| text[start..].starts_with(word.as_bytes()).then_some(start + word.len()))
            .ok_or_else(|| fail(text, start, Fault::ExpectedValue)),
    }
}

fn container(text: &[u8], inside: usize, closer: u8, depth: usize) -> Result<usize, ScanError> {
    let mut at = skip_space(text, inside);
    if let Some(end) = after(text, at, closer) {
        return Ok(end);
    }
    loop {
        if closer == b'}' {
            at = skip_space(text, string(text, expect(text, at, b'"', Fault::ExpectedName)?)?);
            at = skip_space(text, expect(text, at, b':', Fault::ExpectedColon)?);
        }
        at = skip_space(text, value(text, at, depth)?);
        if let Some(end) = after(text, at, closer) {
            return Ok(end);
        }
        at = skip_space(text, expect(text, at, b',', Fault::ExpectedComma)?);
    }
}

fn string(text: &[u8], inside: usize) -> Result<usize, ScanError> {
    let mut at = inside;
    loop {
        at += match &text[at..] {
            [b'"', ..] => break,
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', digits @ ..] if read_hex(digits).is_some() => 6,
            [b'\\', ..] => return Err(fail(text, at, Fault::Escape)),
            [] | [..0x20, ..] => return Err(fail(text, at, Fault::ControlCharacter)),
            _ => 1,
        };
    }
    match str::from_utf8(&text[inside..at]) {
        Ok(_) => Ok(at + 1),
        Err(error) => Err(fail(text, inside + error.valid_up_to(), Fault::Encoding)),
    }
}

fn number(text: &[u8], start: usize) -> Result<usize, ScanError> {
    let digits = |from: usize| match text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(fail(text, from, Fault::Number)),
        count => Ok(from + count),
    };
    let integer = after(text, start, b'-').unwrap_or(start);
    let mut at = digits(integer)?;
    if text[integer] == b'0' && at > integer + 1 {
        return Err(fail(text, integer + 1, Fault::Number));
    }
    if let Some(fraction) = after(text, at, b'.') {
        at = digits(fraction)?;
    }
    match text[at..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(at + 2),
        [b'e' | b'E', ..] => digits(at + 1),
        _ => Ok(at),
    }
}
