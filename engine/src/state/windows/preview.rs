//! Windows over a few records and no broker, as `weir try` and `weir test` need them.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_config::Pipeline;
use weir_dsl::Record;
use weir_dsl::aggregate::Sample;
use weir_kafka::TopicPartition;

use super::results::{Closed, Part, Results};
use super::tumbler::{Arrival, Tumbler};
use super::{DAWN_MS, Shape};
use crate::route::Failure;

/// Records are late, and are refused, as they are in a run. Every window ends with the input.
pub struct Preview {
    shapes: Vec<Arc<Shape>>,
    partitions: BTreeMap<TopicPartition, Vec<Tumbler>>,
}

impl Preview {
    pub fn new(pipeline: &Pipeline) -> Self {
        Self { shapes: Shape::all(pipeline), partitions: BTreeMap::new() }
    }

    /// `sample` is what `route` took from `source`.
    pub fn add(&mut self, route: usize, source: &Record, sample: &Sample, now_ms: i64) -> Result<Arrival, Failure> {
        let new = || self.shapes.iter().map(|shape| Tumbler::new(shape.clone(), DAWN_MS)).collect();
        let tumblers = self.partitions.entry(TopicPartition::new(source.topic, source.partition)).or_insert_with(new);
        let tumbler = tumblers.iter_mut().find(|tumbler| tumbler.shape.route == route);
        tumbler.expect("only a route that aggregates gives samples").add(sample, source.offset, now_ms)
    }

    /// Closes every window, and starts afresh.
    pub fn finish(&mut self) -> Results {
        let partitions = std::mem::take(&mut self.partitions);
        let part = Arc::new(Part::new(&partitions.keys().collect::<Vec<_>>(), partitions.len()));
        let mut windows = BTreeMap::<_, Closed>::new();
        for mut tumbler in partitions.into_values().flatten() {
            tumbler.close_through(i64::MAX);
            while let Some(window) = tumbler.take_closed() {
                let new = || Closed { shape: tumbler.shape.clone(), part: part.clone(), pieces: Vec::new() };
                windows.entry((tumbler.shape.route, window.end_ms)).or_insert_with(new).pieces.push(window);
            }
        }
        Results::new(windows.into_values().collect())
    }
}
