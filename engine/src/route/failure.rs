//! Why a record did not reach a route's target.

use weir_dsl::{RuleError, RuleErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    InvalidJson,
    Rule,
    Validation,
    Topic,
    TooLarge,
    Timestamp,
    Refused,
    Outage,
}

impl FailureKind {
    pub const ALL: [Self; 8] = [
        Self::InvalidJson,
        Self::Rule,
        Self::Validation,
        Self::Topic,
        Self::TooLarge,
        Self::Timestamp,
        Self::Refused,
        Self::Outage,
    ];

    /// Its name in dead letters and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidJson => "invalid_json",
            Self::Rule => "rule",
            Self::Validation => "validation",
            Self::Topic => "topic",
            Self::TooLarge => "too_large",
            Self::Timestamp => "timestamp",
            Self::Refused => "refused",
            Self::Outage => "outage",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// It never holds any of the record.
    pub message: String,
}

impl From<RuleError> for Failure {
    fn from(RuleError { kind, message }: RuleError) -> Self {
        let kind = match kind {
            RuleErrorKind::InvalidJson => FailureKind::InvalidJson,
            RuleErrorKind::Rule => FailureKind::Rule,
            RuleErrorKind::Topic => FailureKind::Topic,
            RuleErrorKind::TooLarge => FailureKind::TooLarge,
            RuleErrorKind::Outage => FailureKind::Outage,
        };
        Self { kind, message }
    }
}
