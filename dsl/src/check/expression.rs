//! The types that an expression may have.

use std::collections::BTreeMap;

use super::Checker;
use crate::diagnostic::excerpt;
use crate::json::Step;
use crate::syntax::ast::{Comparison, Expression, Kind, Name};
use crate::syntax::place::Place;
use crate::types::Types;
use crate::{Diagnostic, Span, closest, code, functions};

pub fn types_of_place(place: Place) -> Types {
    match place {
        Place::Value(steps) | Place::InKey(steps) => types_after(steps),
        Place::Key => Types::STRING.or(Types::NULL),
        Place::Header(_) => Types::STRING.or(Types::ABSENT),
        Place::Timestamp => Types::NUMBER.or(Types::NULL),
        Place::SourceTopic => Types::STRING,
        Place::Partition | Place::SourcePartition | Place::SourceOffset => Types::NUMBER,
    }
}

fn types_after(steps: &[Step]) -> Types {
    if steps.iter().all(Step::is_fixed) { Types::ANY } else { Types::ARRAY.or(Types::MISSING) }
}

impl Checker<'_> {
    pub(super) fn expression(&mut self, expression: &Expression) -> Types {
        let types = self.flowing(expression);
        if !types.meets(Types::PARTITION) {
            return types;
        }
        let diagnostic = Diagnostic::error(code::MISPLACED, "`partition_for` can only be the value of `set partition`");
        self.report(diagnostic.at(expression.span.clone(), "").fix("for a number to work with, use `bucket(x, count)`"))
    }

    /// Like `expression`, where the result may be a partition.
    pub(super) fn flowing(&mut self, expression: &Expression) -> Types {
        let span = expression.span.clone();
        match Place::of(expression) {
            Some(Place::Partition) => {
                let diagnostic = Diagnostic::error(code::MISPLACED, "`partition` can be set, but not read");
                return self.report(diagnostic.at(span, "").fix("the record came from `source.partition`"));
            }
            Some(place) => return types_of_place(place),
            None => {}
        }
        match &expression.kind {
            Kind::Null => Types::NULL,
            Kind::Boolean(_) => Types::BOOLEAN,
            Kind::Number(_) => Types::NUMBER,
            Kind::String(_) => Types::STRING,
            Kind::Value => Types::ANY,
            Kind::Current => self.current.unwrap_or_else(|| {
                let diagnostic = Diagnostic::error(code::MISPLACED, "`.` stands for nothing here");
                let fix = "it is the target of a `set` or `remove`, or the element in a loop; a member of the value is `$name`";
                self.report(diagnostic.at(span, "").fix(fix))
            }),
            Kind::Name(name) => self.report(unknown_name(name, span)),
            Kind::Array(elements) => {
                elements.iter().for_each(|element| _ = self.expression(element));
                Types::ARRAY
            }
            Kind::Object(members) => self.object(members),
            Kind::Path(base, _) if matches!(&base.kind, Kind::Name(name) if name == "source") => {
                self.report(unknown_name("source", span))
            }
            Kind::Path(base, steps) => {
                self.container(base);
                types_after(steps)
            }
            Kind::Index(base, index) => {
                self.container(base);
                self.expect(index, "an index", Types::NUMBER.or(Types::STRING));
                Types::ANY
            }
            Kind::Call(name, arguments) => self.call(name, arguments, span),
            Kind::Not(_) | Kind::And(_) | Kind::Or(_) => {
                expression.children().into_iter().for_each(|operand| self.condition(operand));
                Types::BOOLEAN
            }
            Kind::Negate(_) | Kind::Arithmetic(..) => expression.children().into_iter().fold(Types::NUMBER, |types, operand| {
                types.or(self.expect(operand, "an operand of arithmetic", Types::NUMBER).and(Types::ABSENT))
            }),
            Kind::Coalesce(operands) => self.first_present(operands),
            Kind::Compare(comparison, left, right) => self.comparison(*comparison, left, right),
        }
    }

    pub(super) fn first_present(&mut self, operands: &[Expression]) -> Types {
        operands.iter().fold(Types::NONE, |earlier, operand| earlier.without(Types::ABSENT).or(self.flowing(operand)))
    }

    fn container(&mut self, base: &Expression) {
        let found = self.expression(base).without(Types::ABSENT);
        if found != Types::NONE && !found.meets(Types::ARRAY.or(Types::OBJECT)) {
            let diagnostic = Diagnostic::error(code::WRONG_TYPE, "only an array or an object has parts");
            let fix = "read JSON text with `parse_json(x)`, and a part of text with `substring` or `split`";
            self.report(diagnostic.at(base.span.clone(), format!("this is {found}")).fix(fix));
        }
    }

    fn object(&mut self, members: &[(Name, Expression)]) -> Types {
        let mut seen = BTreeMap::new();
        for (name, value) in members {
            if let Some(first) = seen.insert(&name.text, &name.span) {
                let diagnostic = Diagnostic::error(code::REPEATED_MEMBER, "this object has two members of one name");
                self.report(
                    diagnostic.at(name.span.clone(), "").at(first.clone(), "the first").fix("remove or rename one"),
                );
            }
            self.expression(value);
        }
        Types::OBJECT
    }

    fn comparison(&mut self, comparison: Comparison, left: &Expression, right: &Expression) -> Types {
        let left_types = self.expression(left);
        let right_types = match (comparison, &right.kind) {
            (Comparison::In, Kind::Array(elements)) => {
                elements.iter().fold(Types::NONE, |types, element| types.or(self.expression(element)))
            }
            (Comparison::In, _) => {
                self.expect(right, "what follows `in`", Types::ARRAY);
                Types::ANY
            }
            _ => self.expression(right),
        };
        let present = [left_types, right_types].map(|types| types.without(Types::ABSENT));
        let is_order = !matches!(comparison, Comparison::Equal | Comparison::NotEqual | Comparison::In);
        let shared = present[0].and(present[1]);
        let can_hold = if is_order {
            shared.meets(Types::NUMBER.or(Types::STRING))
        } else {
            shared != Types::NONE || present.contains(&Types::NONE)
        };
        if can_hold {
            return Types::BOOLEAN;
        }
        let fix = match present {
            [Types::STRING, Types::NUMBER] | [Types::NUMBER, Types::STRING] => {
                "nothing converts by itself: put the number in quotes, or use `to_int(x)`, or `to_epoch(x)` for a date"
            }
            _ if present.contains(&Types::ARRAY) => "look inside a list with `x in list` or `any(list, . == x)`",
            _ if is_order => "only two numbers or two strings have an order",
            _ => "nothing converts by itself: compare values of one type",
        };
        let message = format!("this comparison is always {}", comparison == Comparison::NotEqual);
        let shown = |types: Types| {
            if types.without(Types::ABSENT) == Types::NONE { types } else { types.without(Types::ABSENT) }
        };
        let verb = if comparison == Comparison::In { "holds" } else { "is" };
        self.report(
            Diagnostic::error(code::NEVER_HOLDS, message)
                .at(left.span.clone(), format!("this is {}", shown(left_types)))
                .at(right.span.clone(), format!("this {verb} {}", shown(right_types)))
                .fix(fix),
        );
        Types::BOOLEAN
    }
}

fn unknown_name(name: &str, span: Span) -> Diagnostic {
    let shown = excerpt(name);
    let fix = match (name, functions::find(name)) {
        ("source", _) => "there are `source.topic`, `source.partition` and `source.offset`".into(),
        ("topic" | "offset", _) => format!("write `source.{name}`, or `${name}` for a member of the value"),
        ("header" | "headers", _) => "write `header('name')`".into(),
        ("value", _) => "the value is `$`, and its members are `$name`".into(),
        (_, Some(function)) => format!("call it as `{}`, or write `${name}` for a member", function.signature()),
        _ => match closest(name, ["timestamp", "true", "false", "null", "key", "source"]) {
            Some(known) => format!("did you mean `{known}`? A member of the value is written `${shown}`"),
            None => format!("write `${shown}` for a member of the value, or `'{shown}'` for text"),
        },
    };
    let message = if name == "source" {
        "this is not a part of `source`".into()
    } else {
        format!("`{shown}` is not a known name")
    };
    Diagnostic::error(code::UNKNOWN_NAME, message).at(span, "").fix(fix)
}
