//! Statements: what can be written to, and with what.

use super::Checker;
use super::expression::types_of_place;
use crate::syntax::ast::{Action, Expression, Kind, Statement};
use crate::syntax::place::Place;
use crate::types::Types;
use crate::{Diagnostic, check_topic_name, code};

impl Checker<'_> {
    pub(super) fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            self.current = None;
            self.action(&statement.action);
            if let Some(guard) = &statement.guard {
                self.condition(guard);
            }
        }
        let always_drops =
            |statement: &Statement| matches!(statement, Statement { action: Action::Drop, guard: None, .. });
        if let Some([drop, next]) = statements.windows(2).find(|pair| always_drops(&pair[0])) {
            let diagnostic =
                Diagnostic::warning(code::UNREACHABLE, "this statement never runs").at(next.span.clone(), "");
            self.report(diagnostic.at(drop.span.clone(), "every record ends here").fix("give `drop` a `when`"));
        }
    }

    /// Leaves `current` as the statement's guard sees it.
    fn action(&mut self, action: &Action) {
        match action {
            Action::Set(target, value) => self.set(target, value),
            Action::Remove(targets) => {
                self.current = Some(Types::ANY);
                for target in targets {
                    match Place::of(target) {
                        Some(Place::Value([])) => {
                            self.bad_target(target, "removed", "write `tombstone` to send no value")
                        }
                        Some(Place::Value(_) | Place::Key | Place::Header(_)) => {}
                        _ => self.bad_target(target, "removed", "`remove` takes `$path`, `key` and `header('name')`"),
                    }
                }
            }
            Action::Keep(targets) => {
                for target in targets.iter().filter(|target| !matches!(Place::of(target), Some(Place::Value(_)))) {
                    self.bad_target(
                        target,
                        "kept",
                        "`keep` takes paths such as `$id`, and leaves the key and headers alone",
                    );
                }
            }
            Action::Route(topic) => {
                self.assignable(topic, "a topic", Types::STRING);
                if let Some(Err(reason)) = topic.as_literal_text().map(|name| check_topic_name(name.as_bytes())) {
                    let fix = "build a name with `concat`, as in `route concat('orders.', $region)`";
                    self.report(Diagnostic::error(code::BAD_TOPIC, reason).at(topic.span.clone(), "").fix(fix));
                }
            }
            Action::Put { key, value, .. } => {
                self.assignable(key, "the key of an entry", Types::PRESENT);
                self.expression(value);
            }
            Action::Udf(call) if matches!(call.kind, Kind::Call(..)) => drop(self.expression(call)),
            Action::Udf(other) => self.bad_target(other, "a statement", "write `udf('name')`"),
            Action::Tombstone | Action::Drop => {}
        }
    }

    fn set(&mut self, target: &Expression, value: &Expression) {
        let place = Place::of(target);
        self.current = match place {
            Some(Place::Partition) => None,
            Some(place @ (Place::Key | Place::Header(_) | Place::Timestamp)) => Some(types_of_place(place)),
            _ => Some(Types::ANY),
        };
        match place {
            Some(Place::Value([])) => return self.assignable(value, "the whole value", Types::PRESENT),
            Some(Place::Key) => return self.assignable(value, "a key", Types::PRESENT),
            Some(Place::Timestamp) => return self.assignable(value, "a timestamp", Types::NUMBER),
            Some(Place::Partition) => return self.assignable(value, "a partition", Types::NUMBER.or(Types::PARTITION)),
            Some(Place::Value(_) | Place::Header(_)) => {}
            Some(Place::InKey(_)) => {
                self.bad_target(target, "set", "set the whole key: `set key = merge(parse_json(key), {name: x})`")
            }
            _ if matches!(&target.kind, Kind::Name(name) if name == "topic") => {
                self.bad_target(target, "set", "name the topic with `route 'name'`");
            }
            _ => self.bad_target(
                target,
                "set",
                "`set` takes `$path`, `key`, `header('name')`, `timestamp` or `partition`",
            ),
        }
        self.expression(value);
    }

    fn bad_target(&mut self, target: &Expression, done: &str, fix: &str) {
        let fix = match &target.kind {
            Kind::Index(..) => "an index in a target is a whole number from 0, or `*`",
            _ => fix,
        };
        self.report(
            Diagnostic::error(code::BAD_TARGET, format!("this cannot be {done}")).at(target.span.clone(), "").fix(fix),
        );
    }
}
