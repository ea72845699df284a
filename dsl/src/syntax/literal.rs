//! The values of number and string tokens.

use super::lexer::Kind;
use super::parser::Parser;
use crate::{Diagnostic, code};

impl Parser<'_> {
    /// Takes a number token, and gives it as JSON spells it.
    pub fn number(&mut self) -> String {
        let spelling = self.spelling();
        let span = self.advance();
        let whole_digits = spelling.bytes().take_while(u8::is_ascii_digit).count();
        let zeros = spelling.bytes().take(whole_digits - 1).take_while(|&digit| digit == b'0').count();
        if zeros > 0 {
            let diagnostic = Diagnostic::error(code::BAD_NUMBER, "a number cannot start with a zero");
            self.report(diagnostic.at(span, "").fix("leave the zeros out, or put it in quotes if it is text"));
        }
        spelling[zeros..].to_owned()
    }

    /// Takes a string token, and gives its text.
    pub fn string(&mut self) -> String {
        let (spelling, is_raw) = (self.spelling(), self.token.kind == Kind::RawString);
        let end = self.advance().end - 1;
        let mut rest = &spelling[1 + usize::from(is_raw)..spelling.len() - 1];
        if is_raw {
            return rest.to_owned();
        }
        let mut text = String::with_capacity(rest.len());
        while let Some((before, escape)) = rest.split_once('\\') {
            text.push_str(before);
            let Some((character, length)) = unescape(escape) else {
                let span = end - escape.len() - 1..end - escape.len() + escape.ceil_char_boundary(1);
                let fix = if escape.starts_with('u') {
                    "`\\u` takes four hex digits, and a surrogate needs its pair"
                } else {
                    "write `\\\\` for a backslash, or use a raw string such as r'\\d+'"
                };
                self.report(Diagnostic::error(code::BAD_STRING, "this is not an escape").at(span, "").fix(fix));
                return text + "\\" + escape;
            };
            text.push(character);
            rest = &escape[length..];
        }
        text + rest
    }
}

/// The character that follows a backslash, and how many bytes spell it.
fn unescape(escape: &str) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = escape.get(at..at + 4)?.chars();
        digits.map(|digit| digit.to_digit(16)).try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))
    };
    let character = match escape.chars().next()? {
        quoted @ ('"' | '\'' | '\\' | '/') => quoted,
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'u' => {
            let second = unit(7).filter(|_| escape.get(5..7) == Some("\\u"));
            let character = char::decode_utf16([unit(1)?].into_iter().chain(second)).next()?.ok()?;
            return Some((character, 6 * character.len_utf16() - 1));
        }
        _ => return None,
    };
    Some((character, 1))
}
