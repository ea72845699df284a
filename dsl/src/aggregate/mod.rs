//! What a route that aggregates takes from each record. The windows themselves are the engine's.

mod amount;
mod identity;

use std::ops::Range;

pub use amount::{Amount, Total};

use crate::fault::Fault;
use crate::limits::GROUP_BYTES_MAX;
use crate::types::Types;
use crate::value::{Arena, Value};

/// One figure of a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Metric {
    Count,
    Sum,
    Average,
    Min,
    Max,
    Distinct,
    /// At these ranks, each from 0 to 1.
    Quantiles(Vec<f64>),
}

/// What the value of one expression is needed as.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Group,
    /// By the function of this name.
    Amount(&'static str),
    Identity,
}

/// What one record adds to its window.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// As the route's statements have left it.
    pub timestamp: i64,
    group: Vec<u8>,
    amounts: Vec<Amount>,
    identities: Vec<Range<usize>>,
    identity_bytes: Vec<u8>,
}

/// No identity holds it, as JSON escapes it in a string.
const GROUP_END: u8 = b'\n';

impl Sample {
    /// The same bytes for any two records whose `group_by` values are equal. [`group_values`] takes them apart.
    #[inline]
    pub fn group(&self) -> &[u8] {
        &self.group
    }

    /// One for each metric that needs a number, in their order.
    #[inline]
    pub fn amounts(&self) -> impl Iterator<Item = Amount> {
        self.amounts.iter().copied()
    }

    /// One for each `distinct`, in their order. Equal values have the same bytes.
    #[inline]
    pub fn identities(&self) -> impl Iterator<Item = &[u8]> {
        self.identities.iter().map(|range| &self.identity_bytes[range.clone()])
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.group.clear();
        self.amounts.clear();
        self.identities.clear();
        self.identity_bytes.clear();
    }

    #[inline]
    pub(crate) fn take<'a>(&mut self, purpose: Purpose, value: Value<'a>, arena: &'a Arena) -> Result<(), Fault> {
        match (purpose, value.types()) {
            (Purpose::Amount(_), Types::NUMBER) => self.amounts.push(Amount::of(value)?),
            (Purpose::Amount(subject), found) => {
                return Err(Fault::WrongType { subject, needed: Types::NUMBER, found });
            }
            (_, Types::MISSING) => {
                return Err(Fault::Because("the value is missing; `?? null` would count it as null"));
            }
            (Purpose::Identity, _) => {
                let start = self.identity_bytes.len();
                identity::write(value, arena, &mut self.identity_bytes)?;
                self.identities.push(start..self.identity_bytes.len());
            }
            (Purpose::Group, _) => {
                identity::write(value, arena, &mut self.group)?;
                self.group.push(GROUP_END);
                if self.group.len() > GROUP_BYTES_MAX {
                    return Err(Fault::Because("the group's values are above the limit of 4 KiB; group by their hash"));
                }
            }
        }
        Ok(())
    }
}

/// The JSON of each value in a [`Sample::group`].
pub fn group_values(group: &[u8]) -> impl Iterator<Item = &[u8]> {
    group.split(|&byte| byte == GROUP_END).filter(|value| !value.is_empty())
}
