//! Why a rule failed on a record. Nothing here can hold any of the record.

use crate::Refusal;
use crate::json::{EditError, ScanError};
use crate::limits::{BUILT_BYTES_MAX, WORK_BYTES_MAX};
use crate::types::Types;
use crate::udf::UdfFault;

/// It owns no memory, so a failure that `try` catches allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the {0} is not JSON: {1}")]
    InvalidJson(&'static str, ScanError),
    #[error("the {0} lacks the five-byte prefix of `confluent_json`")]
    NoPrefix(&'static str),
    #[error("`{subject}` needs {needed}, not {found}")]
    WrongType { subject: &'static str, needed: Types, found: Types },
    #[error("a condition must be true or false, not {0}")]
    NotBoolean(Types),
    #[error("the {0} cannot be set to {1}")]
    CannotSet(&'static str, Types),
    #[error("the {0} depends on the value, and a tombstone has none")]
    Tombstone(&'static str),
    #[error("{0}")]
    IllegalTopic(&'static str),
    #[error("{0}")]
    Because(&'static str),
    #[error("the number is too large: integers have 128 bits, and fractions are doubles")]
    Overflow,
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error("the rule builds more than the limit of {} MiB for one record", BUILT_BYTES_MAX >> 20)]
    BuildsTooMuch,
    #[error("the rule's loops read more than the limit of {} GiB for one record", WORK_BYTES_MAX >> 30)]
    ReadsTooMuch,
    #[error(transparent)]
    Outside(#[from] Refusal),
    #[error(transparent)]
    Udf(#[from] UdfFault),
}

impl Fault {
    /// Whether `try` must let it through. Otherwise a result would depend on how much was built before it, or on a
    /// server being up.
    pub fn escapes_try(self) -> bool {
        matches!(self, Self::BuildsTooMuch | Self::ReadsTooMuch | Self::Outside(Refusal::Outage(_)))
    }

    /// `site` names the statement.
    #[cold]
    pub fn at(self, site: &str) -> RuleError {
        let kind = match self {
            Self::InvalidJson(..) | Self::NoPrefix(_) => RuleErrorKind::InvalidJson,
            Self::IllegalTopic(_) | Self::CannotSet("topic", _) | Self::Tombstone("topic") => RuleErrorKind::Topic,
            Self::BuildsTooMuch | Self::Edit(EditError::TooLarge { .. }) => RuleErrorKind::TooLarge,
            Self::Outside(Refusal::Outage(_)) => RuleErrorKind::Outage,
            _ => RuleErrorKind::Rule,
        };
        RuleError { kind, message: format!("{self}, in `{site}`") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleErrorKind {
    InvalidJson,
    Rule,
    Topic,
    TooLarge,
    Outage,
}

/// A rule's failure on one record. The message names the statement and the types, and never quotes the record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RuleError {
    pub kind: RuleErrorKind,
    pub message: String,
}
