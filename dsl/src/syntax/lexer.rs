//! Splits a rule into tokens. There are no reserved words: the parser tells names apart by their place.

use logos::Logos;

use crate::Span;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\u{feff}]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
pub enum Kind {
    #[regex("[A-Za-z_][A-Za-z0-9_]*")]
    Name,
    #[regex(r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")]
    Number,
    #[regex(r#"'([^'\\\n]|\\[^\n])*'|"([^"\\\n]|\\[^\n])*""#)]
    String,
    #[regex(r#"r'[^'\n]*'|r"[^"\n]*""#)]
    RawString,
    #[regex(r#"'([^'\\\n]|\\[^\n])*|"([^"\\\n]|\\[^\n])*"#)]
    UnclosedString,
    #[token("$")]
    Dollar,
    #[token(".")]
    Dot,
    #[token("..")]
    DotDot,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token(";")]
    Semicolon,
    #[token("\n")]
    Newline,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token("=")]
    Assign,
    #[token("==")]
    Equal,
    #[token("!=")]
    NotEqual,
    #[token("<")]
    Less,
    #[token("<=")]
    LessOrEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterOrEqual,
    #[token("??")]
    Coalesce,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    /// Operators of other languages, which are known only so that the parser can name ours and carry on.
    #[regex(r"&&?|\|\|?|!|<>|===|!==|=>|=~")]
    Foreign,
    Unknown,
    End,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

/// The next token at or after `start`.
pub fn token_at(text: &str, start: usize) -> Token {
    let mut lexer = Kind::lexer(&text[start..]);
    match lexer.next() {
        Some(kind) => {
            let span = start + lexer.span().start..text.ceil_char_boundary(start + lexer.span().end);
            Token { kind: kind.unwrap_or(Kind::Unknown), span }
        }
        None => Token { kind: Kind::End, span: text.len()..text.len() },
    }
}
