//! The status as Prometheus reads it. No label comes from a record, so their number is bounded by the config and
//! the source's partitions.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use weir_dsl::Tier;
use weir_dsl::udf::Udf;

use super::{CacheCounters, ClusterCounters, LATENCY_BUCKETS_MS, MiddlewareCounters, RouteCounters, Status, Subject};
use crate::route::FailureKind;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
/// A metric's name, its help, and where its value is.
type Figure<T> = (&'static str, &'static str, fn(&T) -> u64);

const ROUTE_COUNTERS: [Figure<RouteCounters>; 7] = [
    ("records_filtered", "Records that the route did not choose.", |route| route.filtered),
    ("records_routed", "Records that the route chose.", |route| route.routed),
    ("records_transformed", "Records that the route changed.", |route| route.transformed),
    ("records_delivered", "Records that all in-sync replicas of the target acknowledged.", |route| route.delivered),
    ("bytes_delivered", "Their bytes: compressed where batches were forwarded, otherwise not.", |route| {
        route.delivered_bytes
    }),
    ("dead_letters", "Dead letters that were acknowledged.", |route| route.dead_letters),
    ("parse_failures", "Records that a rule needed as JSON, and that were not.", |route| {
        route.bad_of(FailureKind::InvalidJson)
    }),
];

const CLUSTER_COUNTERS: [Figure<ClusterCounters>; 3] = [
    ("produce_failures", "Batches that a broker refused, or did not answer for.", |cluster| cluster.produce_failures),
    ("retries", "Failures after which a partition or topic was tried again.", |cluster| cluster.retries),
    ("retries_exhausted", "Times that one of them used up [retry].", |cluster| cluster.retries_exhausted),
];

const MIDDLEWARE_COUNTERS: [Figure<MiddlewareCounters>; 3] = [
    ("middleware_records", "Records that the middleware ran on.", |entry| entry.records),
    ("middleware_dropped", "Records that it left out.", |entry| entry.dropped),
    ("middleware_failures", "Records that it made bad ones.", |entry| entry.failed),
];

const CACHE_COUNTERS: [Figure<CacheCounters>; 4] = [
    ("cache_hits", "Lookups that found an entry.", |cache| cache.hits),
    ("cache_misses", "Lookups that found none.", |cache| cache.misses),
    ("cache_errors", "Failures to reach the cache's backend, and entries that are of no use.", |cache| cache.errors),
    ("cache_puts", "Entries that rules wrote or evicted.", |cache| cache.puts),
];

const UDF_COUNTERS: [Figure<Udf>; 2] = [
    ("udf_calls", "Calls of the function since the config was loaded.", Udf::calls),
    ("udf_failures", "Those that gave an error, trapped or passed a limit.", Udf::failures),
];

const PIPELINE_COUNTERS: [Figure<Status>; 5] = [
    ("commits", "Offset commits and transactions that succeeded.", |status| status.commits),
    ("commits_failed", "Offset commits and transactions that failed.", |status| status.commits_failed),
    ("reloads", "Reloads that took effect.", |status| status.reloads),
    ("reloads_failed", "Reloads that were refused.", |status| status.reloads_failed),
    ("source_gaps", "Times that records were found to be gone from a source or a target.", |status| {
        status.counters.gaps
    }),
];

pub fn encode(status: Status) -> String {
    let mut registry = Registry::with_prefix_and_labels(
        "weir",
        [("pipeline".into(), status.pipeline.name.clone().into())].into_iter(),
    );
    registry.register_collector(Box::new(Metrics(status)));
    let mut out = String::new();
    text::encode(&mut out, &registry).expect("a string takes every write");
    out
}

#[derive(Debug)]
struct Metrics(Status);

struct Out<'a>(DescriptorEncoder<'a>);

impl Out<'_> {
    /// OpenMetrics, which the library writes, leaves `_total` off a counter's help and type. Every scraper reads the
    /// older text format, where the names are the same.
    fn counter(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) -> fmt::Result {
        self.family(&format!("{name}_total"), help, MetricType::Counter, series)
    }

    fn gauge(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) -> fmt::Result {
        self.family(name, help, MetricType::Gauge, series)
    }

    fn family(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels, impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => family.encode_gauge(&value),
            false => family.encode_family(&labels)?.encode_gauge(&value),
        })
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (status, out) = (&self.0, &mut Out(encoder));
        self.encode_source(out)?;
        self.encode_listeners(out)?;
        self.encode_routes(out)?;
        self.encode_caches(out)?;
        for (name, help, value) in CLUSTER_COUNTERS {
            let clusters = status.pipeline.clusters.iter().zip(&status.counters.clusters);
            out.counter(
                name,
                help,
                clusters.map(|(cluster, counters)| (vec![("cluster", cluster.name.clone())], value(counters))),
            )?;
        }
        for (name, help, value) in MIDDLEWARE_COUNTERS.into_iter().filter(|_| !status.pipeline.middleware.is_empty()) {
            let entries = status.pipeline.middleware.iter().zip(&status.counters.middleware);
            out.counter(
                name,
                help,
                entries.map(|(entry, counts)| (vec![("middleware", entry.name.clone())], value(counts))),
            )?;
        }
        for (name, help, value) in UDF_COUNTERS.into_iter().filter(|_| !status.pipeline.udfs.is_empty()) {
            out.counter(
                name,
                help,
                status.pipeline.udfs.iter().map(|udf| (vec![("udf", udf.name.clone())], value(udf))),
            )?;
        }
        for (name, help, value) in PIPELINE_COUNTERS {
            out.counter(name, help, [(Vec::new(), value(status))])?;
        }

        let pools = status.cores.iter().flat_map(|(cpu, core)| {
            let pools = [("input", core.memory.input_bytes), ("output", core.memory.output_bytes)];
            pools.map(|(pool, bytes)| (vec![("core", cpu.to_string()), ("pool", pool.into())], bytes as f64))
        });
        out.gauge("memory_used_bytes", "Buffers in use.", pools)?;
        out.gauge(
            "memory_budget_bytes",
            "The setting engine.memory.",
            [(Vec::new(), status.pipeline.engine.memory_bytes as f64)],
        )?;

        let latencies = &status.counters.latencies;
        let bounds = LATENCY_BUCKETS_MS.iter().map(|&bound| bound as f64 / 1000.0).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(latencies.buckets).collect();
        let help = "Records by the time from their fetch to their acknowledgement.";
        let mut histogram = out.0.encode_descriptor("delivery_latency_seconds", help, None, MetricType::Histogram)?;
        histogram.encode_histogram::<NoLabelSet>(latencies.sum_seconds, latencies.buckets.iter().sum(), &buckets, None)
    }
}

impl Metrics {
    fn encode_source(&self, out: &mut Out<'_>) -> fmt::Result {
        let topics = || self.0.counters.topics.iter().map(|(name, topic)| (vec![("topic", name.to_string())], topic));
        out.counter(
            "records_consumed",
            "Committed records read from the source.",
            topics().map(|(labels, topic)| (labels, topic.records)),
        )?;
        out.counter(
            "bytes_consumed",
            "Their bytes as fetched, so compressed.",
            topics().map(|(labels, topic)| (labels, topic.bytes)),
        )?;

        let partitions = || {
            self.0.partitions.iter().map(|(name, shown)| {
                (vec![("topic", name.topic.to_string()), ("partition", name.partition.to_string())], shown)
            })
        };
        let lags = partitions().filter_map(|(labels, shown)| Some((labels, shown.lag_records()? as f64)));
        out.gauge("lag_records", "Offsets up to the last stable one that are not yet safe on the targets.", lags)?;
        let ages = partitions().map(|(labels, shown)| (labels, shown.lag_ms as f64 / 1000.0));
        out.gauge("lag_seconds", "The age of the oldest batch that is not yet safe on the targets.", ages)?;
        let hidden = partitions()
            .filter_map(|(labels, shown)| Some((labels, (shown.high_watermark? - shown.last_stable?) as f64)));
        out.gauge(
            "source_unstable_records",
            "Offsets that an open transaction on the source keeps from being read.",
            hidden,
        )
    }

    fn encode_listeners(&self, out: &mut Out<'_>) -> fmt::Result {
        let listeners =
            || self.0.counters.listeners.iter().map(|(name, counts)| (vec![("listener", name.to_string())], counts));
        if listeners().next().is_none() {
            return Ok(());
        }
        let open = listeners().map(|(labels, counts)| (labels, counts.opened.saturating_sub(counts.closed) as f64));
        out.gauge("listener_connections", "Connections that are open.", open)?;
        for (name, help) in crate::amqp::GAUGES {
            if let Some(level) = listeners().find_map(|(_, counts)| counts.levels.get(name)) {
                out.gauge(name, help, [(Vec::new(), *level as f64)])?;
            }
        }
        let refused = listeners().map(|(labels, counts)| (labels, counts.refused));
        out.counter("listener_refused", "Connections that were turned away, or broke the protocol.", refused)?;
        let throttles = listeners().map(|(labels, counts)| (labels, counts.throttles));
        out.counter("listener_throttles", "Times that a sender was told to wait for memory.", throttles)?;
        let deliveries = listeners().flat_map(|(labels, counts)| {
            let outcomes = counts.deliveries.iter();
            outcomes.map(move |(outcome, count)| {
                ([labels.clone(), vec![("outcome", outcome.to_string())]].concat(), *count)
            })
        });
        out.counter("listener_deliveries", "What clients have sent, by what became of it.", deliveries)
    }

    fn encode_caches(&self, out: &mut Out<'_>) -> fmt::Result {
        let caches = || {
            let labels = self.0.pipeline.caches.iter().map(|cache| vec![("cache", cache.name.clone())]);
            labels.zip(&self.0.counters.caches)
        };
        for (name, help, value) in CACHE_COUNTERS {
            out.counter(name, help, caches().map(|(labels, cache)| (labels, value(cache))))?;
        }
        out.gauge(
            "cache_entries",
            "Entries in memory.",
            caches().map(|(labels, cache)| (labels, cache.entries as f64)),
        )?;
        out.gauge(
            "cache_bytes",
            "The memory that they take.",
            caches().map(|(labels, cache)| (labels, cache.bytes as f64)),
        )
    }

    fn encode_routes(&self, out: &mut Out<'_>) -> fmt::Result {
        let status = &self.0;
        let labels = |route: usize, more: Option<(&'static str, &str)>| -> Labels {
            [("route", status.pipeline.routes[route].name.as_str())]
                .into_iter()
                .chain(more)
                .map(|(name, value)| (name, value.to_owned()))
                .collect()
        };
        let routes = || status.counters.routes.iter().enumerate();
        for (name, help, value) in ROUTE_COUNTERS {
            out.counter(name, help, routes().map(|(index, route)| (labels(index, None), value(route))))?;
        }
        let tiers = routes().flat_map(|(index, route)| {
            let opened = route.routed - route.forwarded + route.filtered;
            let tiers = [(Tier::Verbatim, route.forwarded), (status.pipeline.tier(index).max(Tier::Walk), opened)];
            tiers.map(|(tier, records)| (labels(index, Some(("tier", &tier.to_string()))), records))
        });
        out.counter("records_by_tier", "Records by the most work that the route does on one.", tiers)?;
        let bad = routes().flat_map(|(index, route)| {
            FailureKind::ALL.map(|kind| (labels(index, Some(("kind", kind.as_str()))), route.bad_of(kind)))
        });
        out.counter("bad_records", "Records that failed on the route.", bad)?;

        if !status.windows.is_empty() {
            let windows = || status.windows.iter().map(|windows| (labels(windows.route, None), windows));
            let late = windows().map(|(labels, windows)| (labels, status.counters.routes[windows.route].late));
            out.counter("records_late", "Records whose window had closed, and that count in no result.", late)?;
            let groups = windows().map(|(labels, windows)| (labels, windows.groups as f64));
            out.gauge("window_groups", "Groups held, once for each window and partition that has them.", groups)?;
            let overdue = windows().map(|(labels, windows)| {
                (labels, windows.oldest_end_ms.map_or(0, |end_ms| (status.updated_ms - end_ms).max(0)) as f64 / 1000.0)
            });
            out.gauge("window_delay_seconds", "How long ago the oldest window that is not written ended.", overdue)?;
        }

        let unmatched = routes().map(|(index, _)| (labels(index, None), status.unmatched_on(index).count() as f64));
        out.gauge("statements_unmatched", "Statements that have matched no record so far.", unmatched)?;
        let is_up = |route| status.outage_of(Subject::Route(route)).is_none_or(|outage| !outage.exhausted);
        out.gauge(
            "route_up",
            "0 while the route has used up [retry].",
            routes().map(|(index, _)| (labels(index, None), f64::from(is_up(index)))),
        )
    }
}
