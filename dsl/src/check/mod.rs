//! Finds what is wrong with a rule that parses: unknown names, wrong types and comparisons that can never hold.

mod call;
mod expression;
mod statement;

pub use call::secret_name;

use crate::limits::MISTAKES_MAX;
use crate::syntax::ast::{Expression, Kind, Statement, TopicPiece};
use crate::types::Types;
use crate::{Diagnostic, check_topic_name, code};

struct Checker<'a> {
    /// What `.` may be, where it means anything.
    current: Option<Types>,
    diagnostics: &'a mut Vec<Diagnostic>,
}

pub fn when(condition: &Expression, diagnostics: &mut Vec<Diagnostic>) {
    Checker { current: None, diagnostics }.condition(condition);
}

pub fn transform(statements: &[Statement], diagnostics: &mut Vec<Diagnostic>) {
    Checker { current: None, diagnostics }.statements(statements);
}

/// An expression of `group_by`, or the argument of a metric.
pub fn sampled(expression: &Expression, needed: Types, diagnostics: &mut Vec<Diagnostic>) {
    Checker { current: None, diagnostics }.expect(expression, "this argument", needed);
}

/// `length` is that of the template's text.
pub fn topic(pieces: &[TopicPiece], length: usize, diagnostics: &mut Vec<Diagnostic>) {
    let mut checker = Checker { current: None, diagnostics };
    let mut shortest = String::new();
    for piece in pieces {
        match piece {
            TopicPiece::Text(text) => shortest += text,
            TopicPiece::Expression(expression) => {
                checker.assignable(expression, "a part of a topic", Types::SCALAR);
                shortest.push('x');
            }
        }
    }
    if let (Err(reason), true) = (check_topic_name(shortest.as_bytes()), checker.diagnostics.is_empty()) {
        checker.report(Diagnostic::error(code::BAD_TOPIC, reason).at(0..length, "").fix("choose another name"));
    }
}

impl Checker<'_> {
    /// Gives the types to carry on with, which cause no further report.
    fn report(&mut self, diagnostic: Diagnostic) -> Types {
        // Warnings must not use up the room for errors.
        let alike = self.diagnostics.iter().filter(|earlier| earlier.severity == diagnostic.severity);
        if alike.count() <= MISTAKES_MAX {
            self.diagnostics.push(diagnostic);
        }
        Types::ANY
    }

    fn condition(&mut self, expression: &Expression) {
        self.expect(expression, "a condition", Types::BOOLEAN);
    }

    /// Reports an expression that can only be of other types than `needed`, unless it is absent.
    fn expect(&mut self, expression: &Expression, subject: &str, needed: Types) -> Types {
        let found = self.expression(expression);
        self.refuse_other_types(expression, subject, needed, found.without(Types::ABSENT));
        found
    }

    /// Like `expect`, where missing and null will not do.
    fn assignable(&mut self, expression: &Expression, subject: &str, needed: Types) {
        let found = if needed.meets(Types::PARTITION) { self.flowing(expression) } else { self.expression(expression) };
        let present = found.without(Types::ABSENT);
        self.refuse_other_types(expression, subject, needed, if present == Types::NONE { found } else { present });
    }

    fn refuse_other_types(&mut self, expression: &Expression, subject: &str, needed: Types, found: Types) {
        if found == Types::NONE || found.meets(needed) {
            return;
        }
        let fix = match (needed.without(Types::PARTITION), found) {
            (Types::PRESENT, _) => "write `remove key` for no key, or `tombstone` for no value",
            (Types::BOOLEAN, _) => "compare it with something, or ask `x != null`",
            (_, Types::ARRAY) if matches!(expression.kind, Kind::Path(..)) => {
                "a wildcard gives a list: use `any`, `all` or `map`, or `set $list[*] = f(.)`"
            }
            (Types::NUMBER, Types::STRING) => {
                "read a number with `to_int(x)` or a date with `to_epoch(x)`; join text with `concat(a, b)`"
            }
            (Types::ARRAY, Types::STRING) => {
                "look inside text with `contains(text, part)`, or make a list with `split`"
            }
            _ if needed.meets(Types::STRING) && !Types::ABSENT.meets(found) => "convert it with `to_string(x)`",
            _ => "give it a value of that type",
        };
        let needed =
            if needed == Types::PRESENT { "a value".into() } else { needed.without(Types::PARTITION).to_string() };
        let diagnostic = Diagnostic::error(code::WRONG_TYPE, format!("{subject} must be {needed}"));
        self.report(diagnostic.at(expression.span.clone(), format!("this is {found}")).fix(fix));
    }
}
