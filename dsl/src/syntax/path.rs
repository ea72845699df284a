//! Paths: where they start, their steps, and JSON Pointers.

use super::ast::{Expression, Kind as Node};
use super::lexer::Kind;
use super::parser::{Parsed, Parser};
use crate::json::Step;
use crate::limits::PATH_STEPS_MAX;
use crate::{Diagnostic, Span, code};

impl Parser<'_> {
    /// A primary expression and the steps that follow it.
    pub fn postfix(&mut self) -> Parsed<Expression> {
        self.restoring_nesting(|parser| {
            let start = parser.token.span.start;
            let mut base = parser.primary()?;
            loop {
                if matches!(&base.kind, Node::Path(_, steps) if steps.len() > PATH_STEPS_MAX) {
                    let message = format!("this path has more than {PATH_STEPS_MAX} steps");
                    let diagnostic = Diagnostic::error(code::OVER_LIMIT, message).at(base.span, "");
                    return Err(parser.report(diagnostic.fix("reach a member at any depth with `$..name`")));
                }
                let node = match parser.token.kind {
                    Kind::Dot => with_step(base, Step::Name(parser.step_name()?.into())),
                    Kind::DotDot => with_step(base, Step::Anywhere(parser.step_name()?.into())),
                    Kind::OpenBracket => parser.subscript(base)?,
                    _ => return Ok(base),
                };
                base = parser.finish(start, node);
            }
        })
    }

    /// Takes `.` or `..`, and the name after it.
    fn step_name(&mut self) -> Parsed<String> {
        let dot = self.advance();
        if self.token.kind != Kind::Name || !self.is_adjacent() {
            let fix = match self.token.kind {
                Kind::Number => "an element is written `[0]`, and a member named by digits `['0']`",
                Kind::Star => "every element of an array is written `[*]`",
                _ => "write an unusual name as `['the name']`",
            };
            return Err(self.report(Diagnostic::error(code::BAD_PATH, "a name must follow this").at(dot, "").fix(fix)));
        }
        let name = self.name();
        if self.token.kind == Kind::OpenParen && self.is_adjacent() {
            let fix = format!("write `{}(x)`, with the value as the first argument", name.text);
            return Err(
                self.report(Diagnostic::error(code::BAD_PATH, "there are no methods").at(name.span, "").fix(fix))
            );
        }
        Ok(name.text)
    }

    fn subscript(&mut self, base: Expression) -> Parsed<Node> {
        let index = self.bracketed(Kind::CloseBracket, |parser| {
            if parser.eat(Kind::Star) { Ok(None) } else { parser.expression().map(Some) }
        })?;
        let Some(index) = index else { return Ok(with_step(base, Step::Each)) };
        match index.kind {
            Node::String(name) => Ok(with_step(base, Step::Name(name.into()))),
            Node::Number(ref digits) if let Ok(position) = digits.parse() => Ok(with_step(base, Step::Index(position))),
            _ => self.deepen().map(|()| Node::Index(Box::new(base), Box::new(index))),
        }
    }

    /// `$`, `$name` or `$('/pointer')`.
    pub fn value_path(&mut self) -> Parsed<Node> {
        let root = Expression { kind: Node::Value, span: self.advance() };
        match self.token.kind {
            Kind::OpenParen if self.is_adjacent() => self.pointer(),
            Kind::OpenBrace if self.is_adjacent() => {
                let diagnostic = Diagnostic::error(code::BAD_PATH, "variables are not expanded in rules");
                let fix = "a member is written `$name`; a key for `hmac_sha256` goes in `[secrets]`";
                Err(self.report(diagnostic.at(root.span.start..self.token.span.end, "").fix(fix)))
            }
            _ => Ok(self.first_member(root)),
        }
    }

    /// `.` or `.name`.
    pub fn current_path(&mut self) -> Parsed<Node> {
        let root = Expression { kind: Node::Current, span: self.advance() };
        if self.token.kind == Kind::Number && self.is_adjacent() {
            let diagnostic = Diagnostic::error(code::BAD_NUMBER, "a number cannot start with a point");
            let span = root.span.start..self.token.span.end;
            return Err(self.report(diagnostic.at(span, "").fix("put a zero before it, as in `0.5`")));
        }
        Ok(self.first_member(root))
    }

    fn first_member(&mut self, root: Expression) -> Node {
        if self.token.kind == Kind::Name && self.is_adjacent() {
            with_step(root, Step::Name(self.name().text.into()))
        } else {
            root.kind
        }
    }

    /// `('/a/b')`, after `$` or `field`.
    pub fn pointer(&mut self) -> Parsed<Node> {
        let (span, pointer) = self.bracketed(Kind::CloseParen, |parser| match parser.token.kind {
            Kind::String | Kind::RawString => Ok((parser.token.span.clone(), parser.string())),
            _ => parser.fail("a JSON Pointer in quotes, such as '/a/b'"),
        })?;
        let steps = pointer_steps(&pointer, &span).map_err(|diagnostic| self.report(diagnostic))?;
        Ok(if steps.is_empty() {
            Node::Value
        } else {
            Node::Path(Box::new(Expression { kind: Node::Value, span }), steps)
        })
    }
}

fn with_step(base: Expression, step: Step) -> Node {
    match base.kind {
        Node::Path(root, mut steps) => {
            steps.push(step);
            Node::Path(root, steps)
        }
        _ => Node::Path(Box::new(base), vec![step]),
    }
}

/// Reads a pointer as RFC 6901 has it.
fn pointer_steps(pointer: &str, span: &Span) -> Result<Vec<Step>, Diagnostic> {
    let mistake = |message: &str, fix: &str| Diagnostic::error(code::BAD_PATH, message).at(span.clone(), "").fix(fix);
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err(mistake("a JSON Pointer starts with `/`", "write it as '/a/b'"));
    }
    if pointer.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
        return Err(mistake("`~` starts an escape in a JSON Pointer", "write `~0` for `~`, and `~1` for `/`"));
    }
    let step = |name: &str| Step::Pointer(name.replace("~1", "/").replace("~0", "~").into());
    Ok(pointer.split('/').skip(1).map(step).collect())
}
