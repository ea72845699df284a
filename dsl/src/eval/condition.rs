//! Conditions, in three-valued logic.

use std::cmp::Ordering;

use super::context::Context;
use crate::compile::tree::{Condition, Set};
use crate::fault::Fault;
use crate::syntax::ast::Comparison;
use crate::types::Types;
use crate::value::{Value, equal, number, order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    False,
    True,
    /// It depends on the value, and the record is a tombstone.
    Unknown,
}

impl From<bool> for Truth {
    #[inline]
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Truth {
    #[inline]
    pub(super) fn of(value: Value) -> Result<Self, Fault> {
        match value {
            Value::Boolean(holds) => Ok(holds.into()),
            Value::Missing | Value::Null => Ok(Self::False),
            Value::Unknown => Ok(Self::Unknown),
            _ => Err(Fault::NotBoolean(value.types())),
        }
    }

    #[inline]
    pub(super) fn value<'a>(self) -> Value<'a> {
        if self == Self::Unknown { Value::Unknown } else { Value::Boolean(self == Self::True) }
    }

    /// Combines truths as `or` does if `decider` is true, and as `and` does if it is false, stopping early.
    #[inline]
    pub(super) fn decide(decider: bool, truths: impl Iterator<Item = Result<Self, Fault>>) -> Result<Self, Fault> {
        let mut undecided = Self::from(!decider);
        for truth in truths {
            match truth? {
                Self::Unknown => undecided = Self::Unknown,
                truth if truth == decider.into() => return Ok(truth),
                _ => {}
            }
        }
        Ok(undecided)
    }
}

impl<'a> Context<'a> {
    pub fn test(&mut self, condition: &'a Condition) -> Result<Truth, Fault> {
        Ok(match condition {
            Condition::IsText(node, wanted) => match self.evaluate(node)? {
                Value::Text(text) => (text == &**wanted).into(),
                // An escape is longer than what it stands for, so a short spelling cannot match.
                Value::String(raw) if raw.spelling().len() < wanted.len() => Truth::False,
                string @ Value::String(_) => (string.bare(self.arena)? == &**wanted).into(),
                Value::Unknown => Truth::Unknown,
                _ => Truth::False,
            },
            Condition::Compare(comparison, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                if left.is_unknown() || right.is_unknown() {
                    return Ok(Truth::Unknown);
                }
                self.compare(*comparison, left, right)?.into()
            }
            Condition::Chain { decider, operands } => {
                Truth::decide(*decider, operands.iter().map(|operand| self.test(operand)))?
            }
            Condition::Not(operand) => match self.test(operand)? {
                Truth::Unknown => Truth::Unknown,
                truth => (truth == Truth::False).into(),
            },
            Condition::InSet(node, set) => match self.evaluate(node)? {
                Value::Unknown => Truth::Unknown,
                value => self.is_in_set(value, set)?.into(),
            },
            Condition::Holds(node) => Truth::of(self.evaluate(node)?)?,
        })
    }

    #[inline]
    fn compare(&self, comparison: Comparison, left: Value<'a>, right: Value<'a>) -> Result<bool, Fault> {
        match comparison {
            Comparison::Equal | Comparison::NotEqual => {
                Ok(equal(left, right, self.arena)? == (comparison == Comparison::Equal))
            }
            Comparison::In if right.is_absent() || right.types() == Types::ARRAY => {
                self.is_among(left, right.elements())
            }
            Comparison::In => Err(Fault::WrongType { subject: "in", needed: Types::ARRAY, found: right.types() }),
            _ => Ok(order(left, right, self.arena)?.and_then(|order| comparison.holds_for(order)) == Some(true)),
        }
    }

    fn is_among(&self, value: Value<'a>, candidates: impl Iterator<Item = Value<'a>>) -> Result<bool, Fault> {
        // Unescaped once, and not once for each candidate.
        let value = if let Value::String(_) = value { Value::Text(value.bare(self.arena)?) } else { value };
        candidates
            .map(|candidate| equal(value, candidate, self.arena))
            .find(|found| *found != Ok(false))
            .unwrap_or(Ok(false))
    }

    fn is_in_set(&self, value: Value<'a>, set: &'a Set) -> Result<bool, Fault> {
        match value.types() {
            Types::STRING => {
                let text = value.bare(self.arena)?;
                Ok(set.texts.binary_search_by_key(&(text.len(), text), |member| (member.len(), member)).is_ok())
            }
            Types::NUMBER => {
                let found = set
                    .numbers
                    .binary_search_by(|member| number::compare(member.value(), value).unwrap_or(Ordering::Less));
                Ok(found.is_ok())
            }
            _ => self.is_among(value, set.others.iter().map(|member| member.value())),
        }
    }
}
