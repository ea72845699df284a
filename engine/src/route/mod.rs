//! Decides where a record goes. So far only routes without rules run.

use std::sync::Arc;

use weir_config::{Pipeline, Tombstones};
pub use weir_dsl::{Output, Partition};
use weir_dsl::{Record, Tier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    InvalidJson,
    Rule,
    Topic,
    TooLarge,
    Timestamp,
    Refused,
    Outage,
}

impl FailureKind {
    pub fn as_str(self) -> &'static str {
        ["invalid_json", "rule", "topic", "too_large", "timestamp", "refused", "outage"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

pub trait Outlet {
    fn write(&mut self, route: usize, output: &Output<'_>);
    fn fail(&mut self, route: usize, failure: Failure);
}

pub struct Router(Arc<Pipeline>);

impl Router {
    pub fn new(pipeline: &Pipeline) -> Self {
        Self(Arc::new(pipeline.clone()))
    }

    pub fn reads_headers(&self) -> bool {
        false
    }

    pub fn is_verbatim(&self, route: usize) -> bool {
        self.0.program.plan(route).tier == Tier::Verbatim && self.0.routes[route].tombstones == Tombstones::Keep
    }

    pub fn route(&mut self, record: &Record<'_>, _now_ms: i64, selected: &[bool], outlet: &mut impl Outlet) {
        let Record { key, value, timestamp, .. } = *record;
        for route in (0..selected.len()).filter(|&route| selected[route]) {
            if self.is_verbatim(route) {
                let partition = Partition::Auto;
                outlet.write(
                    route,
                    &Output { topic: None, partition, key, value, headers: None, timestamp, untouched: true },
                );
            } else {
                outlet.fail(route, Failure { kind: FailureKind::Rule, message: "rules do not run yet".into() });
            }
        }
    }
}
