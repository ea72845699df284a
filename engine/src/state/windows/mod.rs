//! Tumbling windows.
//!
//! Each partition fills and closes its own windows, so what is late depends on its log alone. The parts meet in the
//! [`Ledger`], and once all partitions have closed a window, whichever core sees that merges them and writes the
//! results. Nothing is stored but positions: a window that is not written yet is rebuilt from the source.

mod group;
mod intake;
mod ledger;
mod preview;
mod results;
#[cfg(test)]
mod tests;
mod tumbler;

pub use intake::{Intake, Progress, Stretch};
pub use ledger::{EmissionId, Ledger, SharedLedger};
pub use preview::Preview;
pub use results::{Results, WindowResult};
pub use tumbler::Arrival;

use weir_config::{Pipeline, WindowTime};
use weir_dsl::aggregate::Metric;

/// One route's `aggregate`, in the terms that windows work in.
#[derive(Debug)]
pub struct Shape {
    route: usize,
    /// Names the route in checkpoints.
    id: u32,
    time: WindowTime,
    size_ms: i64,
    grace_ms: i64,
    idle_ms: i64,
    groups_max: usize,
    /// Names are JSON strings.
    group_names: Vec<Vec<u8>>,
    metrics: Vec<(Vec<u8>, Metric)>,
}

impl Shape {
    fn all(pipeline: &Pipeline) -> Vec<std::sync::Arc<Self>> {
        let quoted = |(name, _): &(String, String)| {
            let mut json = Vec::new();
            weir_dsl::json::write_string(name.as_bytes(), &mut json);
            json
        };
        let shapes = pipeline.aggregates().map(|(route, aggregate)| Self {
            route,
            id: weir_dsl::murmur2(pipeline.routes[route].name.as_bytes()),
            time: aggregate.time,
            size_ms: aggregate.window.as_millis() as i64,
            grace_ms: aggregate.grace.as_millis() as i64,
            idle_ms: aggregate.idle.as_millis() as i64,
            groups_max: aggregate.groups_max,
            group_names: aggregate.group_by.iter().map(quoted).collect(),
            metrics: aggregate
                .metrics
                .iter()
                .map(quoted)
                .zip(pipeline.program.metrics(route).iter().cloned())
                .collect(),
        });
        shapes.map(Into::into).collect()
    }

    /// The start of the window that holds `time_ms`.
    fn floor(&self, time_ms: i64) -> i64 {
        time_ms - time_ms.rem_euclid(self.size_ms)
    }
}

/// Earlier than any window. No record has a negative time.
const DAWN_MS: i64 = 0;
