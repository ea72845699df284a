//! Whole texts: the expression of a `when`, and the statements of a `transform`.

use super::ast::{Action, Expression, Name, Statement};
use super::lexer::{Kind, Token, token_at};
use super::parser::{Parsed, Parser};
use crate::diagnostic::excerpt;
use crate::limits::{MISTAKES_MAX, STATEMENTS_MAX};
use crate::{Diagnostic, closest, code};

const VERBS: [&str; 7] = ["set", "remove", "keep", "route", "tombstone", "drop", "put"];

pub fn parse_when(text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<Expression> {
    if let Some(diagnostic) = colon_style(text, "$region == 'eu'") {
        diagnostics.push(diagnostic);
        return None;
    }
    let mut parser = Parser::new(text, 0, true, diagnostics);
    if parser.token.kind == Kind::End {
        parser.report(parser.unexpected("a condition").fix("leave `when` out to take every record"));
        return None;
    }
    let condition = parser.expression().ok()?;
    if parser.token.kind != Kind::End {
        parser.report(parser.unexpected("an operator, such as `and`"));
    }
    Some(condition)
}

/// Gives the statements that could be read, having reported the others.
pub fn parse_transform(text: &str, diagnostics: &mut Vec<Diagnostic>) -> Vec<Statement> {
    if let Some(diagnostic) = colon_style(text, "set $email = sha256(.)") {
        diagnostics.push(diagnostic);
        return Vec::new();
    }
    let mut parser = Parser::new(text, 0, false, diagnostics);
    let (mut statements, mut count) = (Vec::new(), 0);
    loop {
        while parser.eat(Kind::Newline) || parser.eat(Kind::Semicolon) {}
        if parser.token.kind == Kind::End || parser.diagnostics.len() > MISTAKES_MAX {
            return statements;
        }
        let start = parser.token.span.start;
        let Ok(statement) = parser.statement() else {
            parser.skip_statement(start);
            continue;
        };
        count += match &statement.action {
            Action::Remove(targets) | Action::Keep(targets) => targets.len(),
            _ => 1,
        };
        if count > STATEMENTS_MAX {
            let message = format!("a transform has at most {STATEMENTS_MAX} statements and targets");
            let diagnostic = Diagnostic::error(code::OVER_LIMIT, message).at(statement.span, "");
            parser.report(diagnostic.fix("use `keep`, `[*]` or `..` to reach many members at once"));
            return statements;
        }
        statements.push(statement);
    }
}

/// Knows StreamForge's `/path,op,literal` and `KEYWORD:…`, neither of which can start a rule of ours.
fn colon_style(text: &str, example: &str) -> Option<Diagnostic> {
    let rule = text.trim();
    let after_keyword = rule.trim_start_matches(|character: char| character.is_ascii_uppercase() || character == '_');
    let has_keyword = after_keyword.len() < rule.len() && after_keyword.starts_with(':');
    let is_pointer = rule.starts_with('/') && !rule.starts_with("//");
    let start = text.len() - text.trim_start().len();
    (is_pointer || has_keyword || matches!(rule, "KEY_EXISTS" | "TIMESTAMP_EXISTS")).then(|| {
        Diagnostic::error(code::COLON_STYLE, "this is written in StreamForge's colon style")
            .at(start..start + rule.len(), "")
            .fix(format!("Weir's rules look like `{example}`; `weir import` translates a whole StreamForge file"))
    })
}

impl Parser<'_> {
    fn statement(&mut self) -> Parsed<Statement> {
        let start = self.token.span.start;
        let action = self.action()?;
        if matches!(self.spelling(), "if" | "where") {
            self.replace("when");
            self.expression()?;
        }
        let guard = if self.eat_word("when") { Some(self.expression()?) } else { None };
        if !matches!(self.token.kind, Kind::Newline | Kind::Semicolon | Kind::End) {
            let diagnostic = self.unexpected("the end of the statement");
            let fix = diagnostic.fix.clone().unwrap_or_else(|| match self.token.kind {
                Kind::Minus => "a name with a hyphen is written `$['the-name']`".into(),
                _ => "put each statement on a line of its own, or `;` between two".into(),
            });
            return Err(self.report(diagnostic.fix(fix)));
        }
        Ok(Statement { action, guard, span: start..self.previous_end })
    }

    fn action(&mut self) -> Parsed<Action> {
        Ok(match VERBS.into_iter().find(|verb| self.eat_word(verb)) {
            Some("set") => {
                let target = self.postfix()?;
                match self.token.kind {
                    Kind::Assign => drop(self.advance()),
                    Kind::Equal | Kind::Colon => self.replace("="),
                    Kind::Minus => {
                        let fix = "a name with a hyphen is written `$['the-name']`";
                        return Err(self.report(self.unexpected("`=`").fix(fix)));
                    }
                    _ => return self.fail("`=`"),
                }
                Action::Set(target, self.expression()?)
            }
            Some("remove") => Action::Remove(self.targets()?),
            Some("keep") => Action::Keep(self.targets()?),
            Some("route") => Action::Route(self.expression()?),
            Some("put") => self.put()?,
            Some("tombstone") => Action::Tombstone,
            Some(_) => Action::Drop,
            None if self.spelling() == "udf" => Action::Udf(self.postfix()?),
            None => return Err(self.report(self.unknown_statement())),
        })
    }

    fn put(&mut self) -> Parsed<Action> {
        const FIX: &str = "write `put cache[$id] = $`, with quotes around a name such as 'my-cache'";
        let cache = match self.token.kind {
            Kind::Name => Name { text: self.spelling().to_owned(), span: self.advance() },
            Kind::String => {
                let literal = self.primary()?;
                Name { text: literal.as_literal_text().unwrap_or_default().to_owned(), span: literal.span }
            }
            _ => return Err(self.report(self.unexpected("the name of a cache").fix(FIX))),
        };
        if self.token.kind != Kind::OpenBracket {
            return Err(self.report(self.unexpected("`[`").fix(FIX)));
        }
        let key = self.bracketed(Kind::CloseBracket, Self::expression)?;
        if !self.eat(Kind::Assign) {
            return Err(self.report(self.unexpected("`=`").fix(FIX)));
        }
        Ok(Action::Put { cache, key, value: self.expression()? })
    }

    fn targets(&mut self) -> Parsed<Vec<Expression>> {
        let mut targets = vec![self.postfix()?];
        while self.eat(Kind::Comma) {
            targets.push(self.postfix()?);
        }
        Ok(targets)
    }

    fn unknown_statement(&self) -> Diagnostic {
        let word = self.spelling();
        let fix = match (self.token.kind, word) {
            (Kind::Unknown | Kind::UnclosedString, _) => return self.unexpected("a statement"),
            (Kind::Slash, _) => "a comment starts with `#`".into(),
            (Kind::Dollar, _) | (_, "key" | "header" | "timestamp" | "partition") => {
                "to change it, start with `set`".into()
            }
            (_, "delete" | "del" | "unset") => "write `remove`".into(),
            (_, "when" | "if") => "a condition ends its statement, on the same line: `drop when $test`".into(),
            (_, "and" | "or") => "a statement continues on the next line only inside brackets".into(),
            _ => match closest(word, VERBS) {
                Some(verb) => format!("did you mean `{verb}`?"),
                None => "a statement starts with `set`, `remove`, `keep`, `route`, `tombstone`, `drop` or `put`".into(),
            },
        };
        Diagnostic::error(code::UNKNOWN_STATEMENT, format!("`{}` does not start a statement", excerpt(word)))
            .at(self.token.span.clone(), "")
            .fix(fix)
    }

    /// Moves to the next statement after the broken one at `start`. A bracket may have been left open, so a line that
    /// starts with a verb counts too.
    fn skip_statement(&mut self, start: usize) {
        let mut open_brackets = 0_usize;
        let mut token = token_at(self.text, start);
        loop {
            let next = token_at(self.text, token.span.end);
            match token.kind {
                Kind::End => break,
                Kind::OpenParen | Kind::OpenBracket | Kind::OpenBrace => open_brackets += 1,
                Kind::CloseParen | Kind::CloseBracket | Kind::CloseBrace => {
                    open_brackets = open_brackets.saturating_sub(1)
                }
                Kind::Newline | Kind::Semicolon if open_brackets == 0 => break,
                Kind::Newline | Kind::Semicolon if self.starts_statement(&next) => break,
                _ => {}
            }
            token = next;
        }
        self.open_brackets = 0;
        self.token = token;
    }

    fn starts_statement(&self, token: &Token) -> bool {
        VERBS.contains(&&self.text[token.span.clone()]) && token_at(self.text, token.span.end).kind != Kind::Colon
    }
}
