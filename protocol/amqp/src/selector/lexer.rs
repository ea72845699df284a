//! Cuts a selector into tokens.

use super::{Number, SelectorError};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword or a name.
    Word(&'a str),
    /// A name in double quotes, which may hold any character.
    Quoted(String),
    Text(String),
    Number(Number),
    Sign(&'a str),
    End,
}

/// Each token, after the byte at which it starts.
pub fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>, SelectorError> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let at = text.len() - rest.len();
        let starts_number = rest.strip_prefix('.').unwrap_or(rest).starts_with(|next: char| next.is_ascii_digit());
        let token = match first {
            '\'' => quoted(&mut rest, first).map(Token::Text),
            '"' => quoted(&mut rest, first).map(Token::Quoted),
            _ if starts_number => number(&mut rest).map(Token::Number),
            _ if first.is_alphabetic() || "_$".contains(first) => {
                Ok(Token::Word(take_while(&mut rest, |next| next.is_alphanumeric() || "_$.".contains(next))))
            }
            _ => sign(&mut rest).map(Token::Sign),
        };
        tokens.push((at, token.map_err(|cause| SelectorError { at, cause })?));
        rest = rest.trim_start();
    }
    tokens.push((text.len(), Token::End));
    Ok(tokens)
}

fn take_while<'a>(rest: &mut &'a str, mut belongs: impl FnMut(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|next| !belongs(next)).unwrap_or(rest.len()));
    taken
}

fn sign<'a>(rest: &mut &'a str) -> Result<&'a str, &'static str> {
    const SIGNS: [&str; 13] = ["<>", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "(", ")", ","];
    let sign = SIGNS.into_iter().find(|sign| rest.starts_with(sign)).ok_or("this character has no meaning")?;
    *rest = &rest[sign.len()..];
    Ok(sign)
}

/// A quote is written twice inside its own kind.
fn quoted(rest: &mut &str, quote: char) -> Result<String, &'static str> {
    let mut text = String::new();
    loop {
        let part;
        (part, *rest) = rest[1..].split_once(quote).ok_or("the quote is never closed")?;
        text.push_str(part);
        if !rest.starts_with(quote) {
            return Ok(text);
        }
        text.push(quote);
    }
}

/// As in Java, with an optional suffix for the type.
fn number(rest: &mut &str) -> Result<Number, &'static str> {
    let mut previous = ' ';
    let text = take_while(rest, |next| {
        let follows_exponent = "eE".contains(std::mem::replace(&mut previous, next));
        next.is_ascii_alphanumeric() || next == '.' || (follows_exponent && "+-".contains(next))
    });
    let whole = text.strip_suffix(['l', 'L']).unwrap_or(text);
    let exact = match whole.strip_prefix("0x").or(whole.strip_prefix("0X")) {
        Some(digits) => i128::from_str_radix(digits, 16),
        None => whole.parse(),
    };
    let approximate = || text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().map(Number::Approximate);
    exact.map(Number::Exact).or_else(|_| approximate()).map_err(|_| "this is not a number")
}
