//! The workloads: what the source topic holds, what is done to it, and under which conditions.

use serde::Serialize;

use crate::caches::Kind;
use crate::document::{SHOPS, Shape};
use crate::forward::Feed;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Copy,
    /// Keeps the half whose header `tier` is `gold`.
    Header,
    /// Keeps the half chosen by an early member and the last.
    Filter,
    /// Filters, hashes one member and removes another.
    Redact,
    /// Sends each record to its shop's topic.
    Routes,
    /// Keys each record by its customer.
    Rekey,
    /// Counts, sums and finds the largest of each shop's orders, in tumbling windows.
    Windows,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Default,
    TrustedJson,
    Tls,
    ExactlyOnce,
    Epoll,
    SlowLink,
    TwoWorkers,
    /// Records arrive at a fixed rate instead of waiting in a backlog.
    FixedRate,
    /// Records come from a file of JSON Lines instead of a broker.
    Lines,
    /// Records come from forwarders instead of a broker.
    Forward(Feed),
    /// Each record's customer is looked up first.
    Lookup(Kind),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Source {
    pub shape: Shape,
    pub record_bytes: usize,
    pub codec: &'static str,
    pub partitions: usize,
    pub batch_records_max: usize,
    /// The record count, as a multiple of `--records`.
    pub scale: f64,
}

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    pub group: &'static str,
    pub source: Source,
    pub job: Job,
    pub condition: Condition,
}

impl Workload {
    pub fn target_count(&self) -> usize {
        if self.job == Job::Routes { SHOPS } else { 1 }
    }

    pub fn target_partitions(&self) -> usize {
        if self.job == Job::Rekey { 64 } else { self.source.partitions }
    }
}

/// Workloads with the same source are neighbours, so that it is filled once.
pub fn all() -> Vec<Workload> {
    use {Condition::*, Job::*};
    let plain = Source {
        shape: Shape::Items,
        record_bytes: 1000,
        codec: "none",
        partitions: 8,
        batch_records_max: 10_000,
        scale: 1.0,
    };
    let lz4 = Source { codec: "lz4", ..plain };
    let half = Source { scale: 0.5, ..plain };
    let feed = |is_typed, connections, window| Forward(Feed { is_typed, connections, window });
    let table = [
        ("main", "copy", plain, Copy, Default),
        ("main", "header", plain, Header, Default),
        ("main", "filter", plain, Filter, Default),
        ("main", "redact", plain, Redact, Default),
        ("width", "trusted", plain, Filter, TrustedJson),
        ("width", "20-routes", plain, Routes, Default),
        ("width", "rekey", plain, Rekey, Default),
        ("width", "windows", plain, Windows, Default),
        ("width", "tls", plain, Filter, Tls),
        ("width", "exactly-once", plain, Filter, ExactlyOnce),
        ("width", "epoll", plain, Filter, Epoll),
        ("scaling", "two-workers", plain, Filter, TwoWorkers),
        ("caches", "no-lookup", plain, Filter, Default),
        ("caches", "memory-lookup", plain, Filter, Lookup(Kind::Memory)),
        ("caches", "topic-lookup", plain, Filter, Lookup(Kind::Topic)),
        ("caches", "redis-lookup", plain, Filter, Lookup(Kind::Redis)),
        ("caches", "redis-and-memory", plain, Filter, Lookup(Kind::RedisBehindMemory)),
        ("main", "lz4-copy", lz4, Copy, Default),
        ("main", "lz4-header", lz4, Header, Default),
        ("main", "lz4-filter", lz4, Filter, Default),
        ("main", "lz4-redact", lz4, Redact, Default),
        ("width", "50ms-link", lz4, Filter, SlowLink),
        ("width", "200B", Source { record_bytes: 200, scale: 2.0, ..plain }, Filter, Default),
        ("width", "10KB", Source { record_bytes: 10_000, scale: 0.08, ..plain }, Filter, Default),
        ("width", "500KB", Source { record_bytes: 500_000, scale: 0.0016, ..plain }, Filter, Default),
        ("width", "1-record-batches", Source { batch_records_max: 1, scale: 0.25, ..plain }, Filter, Default),
        ("width", "1-partition", Source { partitions: 1, ..half }, Filter, Default),
        ("width", "1000-partitions", Source { partitions: 1000, ..plain }, Filter, Default),
        ("width", "zstd", Source { codec: "zstd", ..half }, Filter, Default),
        ("width", "snappy", Source { codec: "snappy", ..half }, Filter, Default),
        ("width", "gzip", Source { codec: "gzip", scale: 0.25, ..plain }, Filter, Default),
        ("width", "text", Source { shape: Shape::Text, ..half }, Filter, Default),
        ("width", "numbers", Source { shape: Shape::Numbers, ..half }, Filter, Default),
        ("width", "escapes", Source { shape: Shape::Escapes, ..half }, Filter, Default),
        ("width", "try", half, Redact, Lines),
        ("scaling", "10x-backlog", Source { scale: 10.0, ..lz4 }, Filter, Default),
        ("forward", "raw-1", plain, Copy, feed(false, 1, 64)),
        ("forward", "raw-1-wide", plain, Copy, feed(false, 1, 4096)),
        ("forward", "raw-500", plain, Copy, feed(false, 500, 64)),
        ("forward", "typed-1", plain, Filter, feed(true, 1, 64)),
        ("forward", "typed-500", plain, Filter, feed(true, 500, 64)),
        ("latency", "latency", plain, Filter, FixedRate),
    ];
    Vec::from(table.map(|(group, name, source, job, condition)| Workload {
        name: name.into(),
        group,
        source,
        job,
        condition,
    }))
}

/// The workloads that `names` give, by their own name or their group's.
pub fn select(names: &[String]) -> anyhow::Result<Vec<Workload>> {
    let is_named = |workload: &Workload, name: &str| ["all", workload.group, &workload.name].contains(&name);
    let mut workloads = all();
    if let Some(unknown) = names.iter().find(|name| !workloads.iter().any(|workload| is_named(workload, name))) {
        let known: Vec<_> = workloads.iter().map(|workload| workload.name.as_str()).collect();
        anyhow::bail!(
            "no workload is called {unknown:?}; choose all, main, width, scaling, caches, forward or {}",
            known.join(", ")
        );
    }
    workloads.retain(|workload| names.iter().any(|name| is_named(workload, name)));
    Ok(workloads)
}
