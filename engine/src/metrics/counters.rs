//! Plain numbers that one core adds to, and hands over a few times a second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_config::Pipeline;

use crate::route::FailureKind;

/// The upper bounds of [`Latencies::buckets`]. One more bucket takes the rest.
pub const LATENCY_BUCKETS_MS: [u64; 14] = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 60_000];

#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// By source topic.
    pub topics: BTreeMap<Arc<str>, TopicCounters>,
    /// In the order of the pipeline's routes.
    pub routes: Vec<RouteCounters>,
    /// In the order of the pipeline's clusters.
    pub clusters: Vec<ClusterCounters>,
    /// In the order of the pipeline's middleware.
    pub middleware: Vec<MiddlewareCounters>,
    /// By their names under `[listeners]`.
    pub listeners: BTreeMap<&'static str, ListenerCounters>,
    /// In the order of the pipeline's caches.
    pub caches: Vec<CacheCounters>,
    /// Source records that were gone before they were read, and acknowledged records that a target lost: how often.
    pub gaps: u64,
    /// Transactions committed.
    pub transactions: u64,
    pub latencies: Latencies,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TopicCounters {
    pub records: u64,
    /// As fetched, so compressed.
    pub bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct RouteCounters {
    pub filtered: u64,
    pub routed: u64,
    /// Of those routed, the records that a rule changed.
    pub transformed: u64,
    /// Of those routed, the records whose batch was never opened.
    pub forwarded: u64,
    pub delivered: u64,
    /// Before compression, except for forwarded batches.
    pub delivered_bytes: u64,
    /// Records that failed, by the kind of failure.
    pub bad: BTreeMap<&'static str, u64>,
    pub dead_letters: u64,
    /// Records that the route chose after their window had closed.
    pub late: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ClusterCounters {
    pub produce_failures: u64,
    pub retries: u64,
    pub retries_exhausted: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MiddlewareCounters {
    /// Those that reached the entry and were of its topics.
    pub records: u64,
    pub dropped: u64,
    pub failed: u64,
}

#[derive(Clone, Debug, Default)]
pub struct ListenerCounters {
    pub opened: u64,
    pub closed: u64,
    /// Connections that were turned away, or ended for breaking the protocol.
    pub refused: u64,
    /// Times that a sender was told to wait for memory.
    pub throttles: u64,
    /// What clients have sent, by what became of it.
    pub deliveries: BTreeMap<&'static str, u64>,
    /// By gauge: how far it has risen.
    pub levels: BTreeMap<&'static str, i64>,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct CacheCounters {
    pub hits: u64,
    pub misses: u64,
    /// Failures to reach the backend, and entries that are of no use.
    pub errors: u64,
    pub puts: u64,
    /// What is in memory now.
    pub entries: usize,
    pub bytes: usize,
}

impl CacheCounters {
    pub(crate) fn add(&mut self, more: &Self) {
        self.hits += more.hits;
        self.misses += more.misses;
        self.errors += more.errors;
        self.puts += more.puts;
        (self.entries, self.bytes) = (more.entries, more.bytes);
    }
}

/// Records by the time from their fetch to their acknowledgement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latencies {
    pub buckets: [u64; LATENCY_BUCKETS_MS.len() + 1],
    pub sum_seconds: f64,
}

impl RouteCounters {
    pub fn bad_of(&self, kind: FailureKind) -> u64 {
        self.bad.get(kind.as_str()).copied().unwrap_or(0)
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration, records: u32) {
        let bucket = LATENCY_BUCKETS_MS.partition_point(|&bound| Duration::from_millis(bound) < latency);
        self.buckets[bucket] += u64::from(records);
        self.sum_seconds += latency.as_secs_f64() * f64::from(records);
    }
}

impl Counters {
    pub(crate) fn new(pipeline: &Pipeline) -> Self {
        Self {
            routes: vec![RouteCounters::default(); pipeline.routes.len()],
            clusters: vec![ClusterCounters::default(); pipeline.clusters.len()],
            middleware: vec![MiddlewareCounters::default(); pipeline.middleware.len()],
            caches: vec![CacheCounters::default(); pipeline.caches.len()],
            ..Self::default()
        }
    }

    pub fn consumed(&self) -> u64 {
        self.topics.values().map(|topic| topic.records).sum()
    }

    pub fn delivered(&self) -> u64 {
        self.routes.iter().map(|route| route.delivered).sum()
    }

    pub fn bad(&self) -> u64 {
        self.routes.iter().flat_map(|route| route.bad.values()).sum()
    }

    pub(crate) fn add_listeners(&mut self, more: &BTreeMap<&'static str, ListenerCounters>) {
        for (name, more) in more {
            let listener = self.listeners.entry(name).or_default();
            listener.opened += more.opened;
            listener.closed += more.closed;
            listener.refused += more.refused;
            listener.throttles += more.throttles;
            more.levels.iter().for_each(|(gauge, rise)| *listener.levels.entry(gauge).or_default() += rise);
            more.deliveries
                .iter()
                .for_each(|(outcome, count)| *listener.deliveries.entry(outcome).or_default() += count);
        }
    }

    pub(crate) fn add(&mut self, more: &Self) {
        self.add_listeners(&more.listeners);
        for (name, more) in &more.topics {
            let topic = self.topics.entry(name.clone()).or_default();
            topic.records += more.records;
            topic.bytes += more.bytes;
        }
        for (route, more) in self.routes.iter_mut().zip(&more.routes) {
            route.filtered += more.filtered;
            route.routed += more.routed;
            route.transformed += more.transformed;
            route.forwarded += more.forwarded;
            route.delivered += more.delivered;
            route.delivered_bytes += more.delivered_bytes;
            route.dead_letters += more.dead_letters;
            route.late += more.late;
            more.bad.iter().for_each(|(kind, count)| *route.bad.entry(kind).or_default() += count);
        }
        for (cluster, more) in self.clusters.iter_mut().zip(&more.clusters) {
            cluster.produce_failures += more.produce_failures;
            cluster.retries += more.retries;
            cluster.retries_exhausted += more.retries_exhausted;
        }
        for (entry, more) in self.middleware.iter_mut().zip(&more.middleware) {
            entry.records += more.records;
            entry.dropped += more.dropped;
            entry.failed += more.failed;
        }
        self.caches.iter_mut().zip(&more.caches).for_each(|(cache, more)| cache.add(more));
        self.gaps += more.gaps;
        self.transactions += more.transactions;
        self.latencies.buckets.iter_mut().zip(more.latencies.buckets).for_each(|(bucket, more)| *bucket += more);
        self.latencies.sum_seconds += more.latencies.sum_seconds;
    }

    /// Carries the counts of routes, clusters and middleware over a reload, by their names.
    pub(crate) fn rearrange(&mut self, old: &Pipeline, new: &Pipeline) {
        let route =
            |name: &str| old.routes.iter().position(|route| route.name == name).map(|at| self.routes[at].clone());
        let routes = new.routes.iter().map(|new| route(&new.name).unwrap_or_default()).collect();
        let cluster =
            |name: &str| old.clusters.iter().position(|cluster| cluster.name == name).map(|at| self.clusters[at]);
        let clusters = new.clusters.iter().map(|new| cluster(&new.name).unwrap_or_default()).collect();
        let entry =
            |name: &str| old.middleware.iter().position(|entry| entry.name == name).map(|at| self.middleware[at]);
        self.middleware = new.middleware.iter().map(|new| entry(&new.name).unwrap_or_default()).collect();
        let cache = |name: &str| old.caches.iter().position(|cache| cache.name == name).map(|at| self.caches[at]);
        self.caches = new.caches.iter().map(|new| cache(&new.name).unwrap_or_default()).collect();
        (self.routes, self.clusters) = (routes, clusters);
    }
}
