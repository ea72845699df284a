//! The parts of a record that an expression can name.

use super::ast::{Expression, Kind};
use crate::json::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place<'a> {
    /// No steps mean the whole value.
    Value(&'a [Step]),
    Key,
    InKey(&'a [Step]),
    Header(&'a str),
    Timestamp,
    /// The target partition, which can only be set.
    Partition,
    SourceTopic,
    SourcePartition,
    SourceOffset,
}

impl<'a> Place<'a> {
    pub fn of(expression: &'a Expression) -> Option<Self> {
        Some(match &expression.kind {
            Kind::Value => Self::Value(&[]),
            Kind::Name(name) => match name.as_str() {
                "key" => Self::Key,
                "timestamp" => Self::Timestamp,
                "partition" => Self::Partition,
                _ => return None,
            },
            Kind::Call(name, arguments) if name.text == "header" && arguments.len() == 1 => {
                Self::Header(arguments[0].as_literal_text()?)
            }
            Kind::Path(base, steps) => match (&base.kind, steps.as_slice()) {
                (Kind::Value, _) => Self::Value(steps),
                (Kind::Name(name), _) if name == "key" => Self::InKey(steps),
                (Kind::Name(name), [Step::Name(member)]) if name == "source" => match &**member {
                    "topic" => Self::SourceTopic,
                    "partition" => Self::SourcePartition,
                    "offset" => Self::SourceOffset,
                    _ => return None,
                },
                _ => return None,
            },
            _ => return None,
        })
    }
}
