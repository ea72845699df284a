//! What the compiler is given, and what it says back.

use std::sync::Arc;

use crate::Diagnostic;
use crate::udf::Udf;

/// The rules of one route, as written.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteText<'a> {
    pub when: Option<&'a str>,
    pub transform: Option<&'a str>,
    /// A name, or a template such as `{source.topic}.{$region}`.
    pub topic: &'a str,
    /// The expressions of a route that aggregates, which has one metric at least.
    pub group_by: &'a [&'a str],
    pub metrics: &'a [&'a str],
}

/// One of the texts of a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    When,
    Transform,
    Topic,
    /// Counts through `group_by`, and then on through `metrics`.
    Aggregate(usize),
}

/// How a key or a value holds its JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Json,
    /// A zero byte and a four-byte schema id come first.
    ConfluentJson,
}

impl Format {
    /// What is hidden from rules, and what they see. `None` if the prefix is not there.
    #[inline]
    pub fn split(self, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        match (self, bytes) {
            (Self::Json, _) => Some((&[], bytes)),
            (Self::ConfluentJson, [0, _, _, _, _, ..]) => Some(bytes.split_at(5)),
            (Self::ConfluentJson, _) => None,
        }
    }
}

/// Gives the value of an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A cache that rules may name.
#[derive(Clone, Copy, Debug)]
pub struct CacheName<'a> {
    pub name: &'a str,
    pub is_read_only: bool,
}

/// What all routes of a pipeline share. It holds secrets, so it has no `Debug`.
#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    pub key_format: Format,
    pub value_format: Format,
    /// Routes that edit nothing may stop at their last field, without validating the value.
    pub trusted_json: bool,
    /// HMAC keys, by name.
    pub secrets: &'a [(&'a str, &'a [u8])],
    pub caches: &'a [CacheName<'a>],
    pub udfs: &'a [Arc<Udf>],
    /// Expands `${NAME}` in the literal text of a topic.
    pub variables: Option<Variables<'a>>,
}

/// A diagnostic whose spans are bytes of one text of one route.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleDiagnostic {
    pub route: usize,
    pub part: Part,
    pub diagnostic: Diagnostic,
}
