//! The parser's cursor: looking at tokens, reporting mistakes and keeping within the nesting limit.

use super::ast::{Expression, Kind as Node};
use super::lexer::{Kind, Token, token_at};
use crate::limits::NESTING_MAX;
use crate::{Diagnostic, Span, code};

/// A mistake has been reported, and the rest of the statement cannot be read.
pub struct Abandoned;

pub type Parsed<T> = Result<T, Abandoned>;

pub struct Parser<'a> {
    pub text: &'a str,
    pub token: Token,
    /// Where the token before this one ended.
    pub previous_end: usize,
    /// Newlines are skipped while this is above zero.
    pub open_brackets: usize,
    nesting: usize,
    pub diagnostics: &'a mut Vec<Diagnostic>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, start: usize, skip_newlines: bool, diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        let token = Token { kind: Kind::End, span: start..start };
        let open_brackets = usize::from(skip_newlines);
        let mut parser = Self { text, token, previous_end: start, open_brackets, nesting: 0, diagnostics };
        parser.advance();
        parser
    }

    /// The token after this one.
    pub fn peek(&self) -> Token {
        let mut token = token_at(self.text, self.token.span.end);
        while token.kind == Kind::Newline && self.open_brackets > 0 {
            token = token_at(self.text, token.span.end);
        }
        token
    }

    /// Moves on, and gives the span of the token that it leaves.
    pub fn advance(&mut self) -> Span {
        self.previous_end = self.token.span.end;
        let next = self.peek();
        std::mem::replace(&mut self.token, next).span
    }

    pub fn spelling(&self) -> &'a str {
        &self.text[self.token.span.clone()]
    }

    /// Whether no space comes before this token.
    pub fn is_adjacent(&self) -> bool {
        self.token.span.start == self.previous_end
    }

    pub fn eat(&mut self, kind: Kind) -> bool {
        let found = self.token.kind == kind;
        if found {
            self.advance();
        }
        found
    }

    /// Takes `word`. In other letter case it is reported, and taken all the same.
    pub fn eat_word(&mut self, word: &str) -> bool {
        if self.token.kind != Kind::Name || !self.spelling().eq_ignore_ascii_case(word) {
            return false;
        }
        if self.spelling() == word {
            self.advance();
        } else {
            self.replace(word);
        }
        true
    }

    /// Reports that this token is written `ours` in Weir, and moves past it.
    pub fn replace(&mut self, ours: &str) {
        let message = format!("`{}` is written `{ours}` here", self.spelling());
        let span = self.advance();
        self.report(Diagnostic::error(code::FOREIGN_OPERATOR, message).at(span, "").fix(format!("write `{ours}`")));
    }

    pub fn report(&mut self, diagnostic: Diagnostic) -> Abandoned {
        self.diagnostics.push(diagnostic);
        Abandoned
    }

    /// Describes this token as out of place, where `wanted` should be.
    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        let (span, spelling) = (self.token.span.clone(), self.spelling());
        let expected = |found: &str| Diagnostic::error(code::UNEXPECTED, format!("expected {wanted}, found {found}"));
        let gap = self.previous_end..self.previous_end;
        match self.token.kind {
            Kind::UnclosedString => Diagnostic::error(code::BAD_STRING, "this string is never closed")
                .at(span, "")
                .fix(format!("end it with {} on the same line; a line break is written `\\n`", &spelling[..1])),
            Kind::Unknown => Diagnostic::error(
                code::BAD_CHARACTER,
                format!("`{}` has no meaning in a rule", spelling.escape_debug()),
            )
            .at(span, "")
            .fix(match spelling {
                "‘" | "’" | "“" | "”" | "`" => "put text in straight quotes: 'text'",
                "?" => "a fallback is written `a ?? b`, and a choice as two statements, each with a `when`",
                _ => "put text in quotes, and write an unusual member name as `$['the name']`",
            }),
            Kind::End => expected("the end of the rule").at(gap, ""),
            Kind::Newline => expected("the end of the line")
                .at(gap, "")
                .fix("a statement continues on the next line only inside brackets"),
            Kind::Foreign if spelling == "=>" => {
                expected("`=>`").at(span, "").fix("the element is `.`, as in `any($items, .qty > 1)`")
            }
            Kind::Foreign if spelling == "=~" => expected("`=~`").at(span, "").fix("write `matches(text, r'regex')`"),
            Kind::String | Kind::RawString => expected("a string").at(span, ""),
            _ => expected(&format!("`{}`", crate::diagnostic::excerpt(spelling))).at(span, ""),
        }
    }

    pub fn fail<T>(&mut self, wanted: &str) -> Parsed<T> {
        Err(self.report(self.unexpected(wanted)))
    }

    /// Goes one level deeper, until [`Self::restoring_nesting`] returns.
    pub fn deepen(&mut self) -> Parsed<()> {
        self.nesting += 1;
        if self.nesting <= NESTING_MAX {
            return Ok(());
        }
        let diagnostic = Diagnostic::error(code::OVER_LIMIT, format!("this is nested more than {NESTING_MAX} deep"));
        Err(self.report(diagnostic.at(self.token.span.clone(), "").fix("split it into several statements")))
    }

    pub fn restoring_nesting<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let nesting = self.nesting;
        let parsed = parse(self);
        self.nesting = nesting;
        parsed
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.restoring_nesting(|parser| parser.deepen().and_then(|()| parse(parser)))
    }

    /// Reads the bracket at the cursor, what `parse` takes, and `close`.
    pub fn bracketed<T>(&mut self, close: Kind, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.open_brackets += 1;
        let open = self.advance();
        let inside = self.nested(parse)?;
        if self.token.kind != close {
            let wanted = match close {
                Kind::CloseParen => "`)`",
                Kind::CloseBracket => "`]`",
                _ => "`}`",
            };
            return Err(self.report(self.unexpected(wanted).at(open, "to close this")));
        }
        self.open_brackets -= 1;
        self.advance();
        Ok(inside)
    }

    /// Reads items between brackets, with commas between them and perhaps one after.
    pub fn list<T>(&mut self, close: Kind, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.bracketed(close, |parser| {
            let mut items = Vec::new();
            while parser.token.kind != close {
                items.push(item(parser)?);
                if !parser.eat(Kind::Comma) {
                    break;
                }
            }
            Ok(items)
        })
    }

    /// The expression that began at `start` and has just been read.
    pub fn finish(&self, start: usize, kind: Node) -> Expression {
        Expression { kind, span: start..self.previous_end }
    }
}
