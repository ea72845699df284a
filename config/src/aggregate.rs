//! A route's `aggregate`.

use std::time::Duration;

use crate::WindowTime;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    /// Windows of this length follow one another, counted from the epoch.
    pub window: Duration,
    pub time: WindowTime,
    /// Zero under processing time.
    pub grace: Duration,
    pub idle: Duration,
    /// Each name with its expression, in the order of the file.
    pub group_by: Vec<(String, String)>,
    /// Never empty. [`weir_dsl::Program::metrics`] has the same order.
    pub metrics: Vec<(String, String)>,
    /// For one window of one source partition.
    pub groups_max: usize,
}
