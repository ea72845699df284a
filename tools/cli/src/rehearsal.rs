//! Runs records through the engine's own router, with no broker.

use std::time::{SystemTime, UNIX_EPOCH};

use weir_config::{CacheEntry, Pipeline};
use weir_dsl::{NO_TIMESTAMP, Record};
use weir_engine::route::{Failure, FailureKind, Outlet, Output, Partition, Router, Sample};
use weir_engine::{Arrival, Caches, Preview};

use crate::terminal;

/// What one route did with a record.
pub enum Verdict<'a> {
    /// `record` has the written content and the source's position.
    Written {
        topic: &'a str,
        partition: Partition,
        record: Record<'a>,
        /// As in [`Output`].
        is_json: bool,
    },
    Failed {
        kind: FailureKind,
        message: &'a str,
    },
}

pub struct Rehearsal<'a> {
    pipeline: &'a Pipeline,
    router: Router,
    all_routes: Vec<bool>,
    windows: Windows,
}

struct Windows {
    preview: Preview,
    late: u64,
}

impl<'a> Rehearsal<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        // Direct routes come last, so the first is tried only where the file has no route, and it shows the middleware.
        let all_routes =
            pipeline.routes.iter().enumerate().map(|(index, route)| index == 0 || !route.is_direct).collect();
        let windows = Windows { preview: Preview::new(pipeline), late: 0 };
        Self { pipeline, router: Router::new(pipeline), all_routes, windows }
    }

    /// Goes on with `caches`, after adding `entries` to them.
    pub fn use_caches(&mut self, caches: Caches, entries: &[CacheEntry], now_ms: Option<i64>) {
        caches.seed(entries, now_ms.unwrap_or_else(real_time_ms));
        self.router.replace_caches(caches);
    }

    /// Calls `observe` for each route that writes the record or fails on it.
    pub fn route(&mut self, record: &Record, now_ms: Option<i64>, observe: impl FnMut(usize, Verdict)) {
        let now_ms = now_ms.unwrap_or_else(real_time_ms);
        let mut outlet =
            Observer { pipeline: self.pipeline, source: record, windows: &mut self.windows, now_ms, observe };
        self.router.route(record, now_ms, &self.all_routes, &mut outlet);
    }

    /// Closes every window, and calls `observe` for each result. Gives the number of records that were late.
    pub fn close_windows(&mut self, now_ms: Option<i64>, mut observe: impl FnMut(usize, Verdict)) -> u64 {
        let (mut results, now_ms) = (self.windows.preview.finish(), now_ms.unwrap_or_else(real_time_ms));
        while let Some(result) = results.next(now_ms) {
            let (source, observe) = (&result.record(), &mut observe);
            let mut outlet = Observer { pipeline: self.pipeline, source, windows: &mut self.windows, now_ms, observe };
            self.router.finish(result.route, source, &result.output(), now_ms, &mut outlet);
        }
        std::mem::take(&mut self.windows.late)
    }

    /// A statement that matched no record has often a misspelt path, and then hides nothing.
    pub fn warn_of_unmatched_statements(&self) {
        for (route, statement, _) in self.router.unmatched_statements().filter(|(.., matching)| matching.is_suspect()) {
            let (route, statement) = (&self.pipeline.routes[route].name, terminal::printable(statement));
            terminal::note(format_args!("warning: in route `{route}`, this never matched: {statement}"));
        }
    }
}

fn real_time_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

struct Observer<'a, F> {
    pipeline: &'a Pipeline,
    source: &'a Record<'a>,
    windows: &'a mut Windows,
    now_ms: i64,
    observe: F,
}

impl<F: FnMut(usize, Verdict)> Outlet for Observer<'_, F> {
    fn write(&mut self, route: usize, output: &Output) {
        let program = &self.pipeline.program;
        let known = output.topic.or_else(|| program.fixed_topic(route));
        let derived = known.is_none().then(|| program.source_topic_target(route, self.source.topic)).flatten();
        let Output { key, value, timestamp, partition, is_json, .. } = *output;
        let headers = output.headers.unwrap_or(self.source.headers);
        let verdict = match known.or(derived.as_deref()) {
            None => {
                Verdict::Failed { kind: FailureKind::Topic, message: "the source topic gives no legal target topic" }
            }
            Some(topic) if route_feeds_source(self.pipeline, route, topic) => {
                Verdict::Failed { kind: FailureKind::Topic, message: "the computed topic is one of the sources" }
            }
            Some(topic) => Verdict::Written {
                topic,
                partition,
                record: Record { key, value, headers, timestamp, ..*self.source },
                is_json,
            },
        };
        (self.observe)(route, verdict);
    }

    fn aggregate(&mut self, route: usize, sample: &Sample) {
        // A producer would have stamped it.
        let mut sample = sample.clone();
        sample.timestamp = if sample.timestamp == NO_TIMESTAMP { self.now_ms } else { sample.timestamp };
        match self.windows.preview.add(route, self.source, &sample, self.now_ms) {
            Ok(arrival) => self.windows.late += u64::from(arrival == Arrival::Late),
            Err(failure) => self.fail(route, failure),
        }
    }

    fn fail(&mut self, route: usize, failure: Failure) {
        (self.observe)(route, Verdict::Failed { kind: failure.kind, message: &failure.message });
    }
}

/// The engine makes a bad record of one whose content names a source topic.
fn route_feeds_source(pipeline: &Pipeline, route: usize, topic: &str) -> bool {
    pipeline.routes[route].cluster == pipeline.source.cluster
        && pipeline.routes[route].collector.is_none()
        && pipeline.reads_topic(topic)
        && pipeline.topic_source(route) > weir_dsl::TopicSource::SourceTopic
}
