//! The status as `/status` serves it, for the page and `weir top`. It holds no secret and no record content.

use serde::{Deserialize, Serialize};
use weir_config::{Pipeline, Topics};

use super::{Outage, Status, Subject};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub name: String,
    pub version: String,
    pub delivery: String,
    pub phase: String,
    pub ready: bool,
    /// When the counts were taken, in milliseconds since 1970.
    pub at_ms: i64,
    pub memory_budget_bytes: usize,
    pub problems: Vec<Problem>,
    pub source: SourceSnapshot,
    pub routes: Vec<RouteSnapshot>,
    pub partitions: Vec<PartitionSnapshot>,
    pub cores: Vec<CoreSnapshot>,
    #[serde(default)]
    pub caches: Vec<CacheSnapshot>,
    /// What `weir check` prints, and then the settings: titles, each with labelled rows.
    pub plan: Vec<(String, Vec<(String, String)>)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Problem {
    pub subject: String,
    pub cause: String,
    pub since_ms: Option<i64>,
    /// Whether it makes the pipeline not ready.
    pub grave: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceSnapshot {
    pub cluster: String,
    pub topics: Vec<String>,
    pub records: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RouteSnapshot {
    pub name: String,
    pub cluster: String,
    pub topic: String,
    pub tier: String,
    pub when: Option<String>,
    pub transform: Option<String>,
    pub filtered: u64,
    pub delivered: u64,
    pub delivered_bytes: u64,
    pub bad: u64,
    pub dead_letters: u64,
    pub unmatched_statements: Vec<String>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionSnapshot {
    pub topic: String,
    pub partition: i32,
    pub cpu: usize,
    pub records: u64,
    pub safe: Option<i64>,
    pub last_stable: Option<i64>,
    pub high_watermark: Option<i64>,
    pub lag_records: Option<i64>,
    pub lag_ms: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CoreSnapshot {
    pub cpu: usize,
    pub records: u64,
    pub memory_bytes: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CacheSnapshot {
    pub name: String,
    pub kind: String,
    #[serde(flatten)]
    pub counters: super::CacheCounters,
}

impl Snapshot {
    pub fn of(status: &Status) -> Self {
        let (pipeline, counters) = (&status.pipeline, &status.counters);
        let outage = |outage: &Outage| Problem {
            subject: status.describe(outage.subject),
            cause: outage.cause.clone(),
            since_ms: Some(outage.since_ms),
            grave: outage.exhausted,
        };
        let reload = status.reload_error.iter().map(|error| Problem {
            subject: "the last reload".into(),
            cause: error.to_string(),
            ..Problem::default()
        });
        let routes =
            pipeline.routes.iter().zip(&counters.routes).enumerate().map(|(index, (route, counters))| RouteSnapshot {
                name: route.name.clone(),
                cluster: pipeline.destination_name(route).to_owned(),
                topic: route.topic.clone(),
                tier: pipeline.tier(index).to_string(),
                when: route.when.clone(),
                transform: route.transform.clone(),
                filtered: counters.filtered,
                delivered: counters.delivered,
                delivered_bytes: counters.delivered_bytes,
                bad: counters.bad.values().sum(),
                dead_letters: counters.dead_letters,
                unmatched_statements: status.unmatched_on(index).map(String::from).collect(),
                error: status.outage_of(Subject::Route(index)).map(|outage| outage.cause.clone()),
            });
        let partitions = status.partitions.iter().map(|(name, shown)| PartitionSnapshot {
            topic: name.topic.to_string(),
            partition: name.partition,
            cpu: shown.cpu,
            records: shown.records,
            safe: shown.safe,
            last_stable: shown.last_stable,
            high_watermark: shown.high_watermark,
            lag_records: shown.lag_records(),
            lag_ms: shown.lag_ms,
        });
        let cores = status.cores.iter().map(|(&cpu, core)| CoreSnapshot {
            cpu,
            records: core.records,
            memory_bytes: core.memory.input_bytes + core.memory.output_bytes,
        });
        let caches = pipeline.caches.iter().zip(&counters.caches).map(|(cache, &counters)| CacheSnapshot {
            name: cache.name.clone(),
            kind: cache.kind().to_string(),
            counters,
        });
        let plan = pipeline.plan().into_iter().map(|section| {
            (section.title, section.rows.into_iter().map(|(label, text)| (label.to_owned(), text)).collect())
        });
        Self {
            name: pipeline.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            delivery: pipeline.delivery.to_string(),
            phase: status.phase.as_str().into(),
            ready: status.unreadiness().is_empty(),
            at_ms: status.updated_ms,
            memory_budget_bytes: pipeline.engine.memory_bytes,
            problems: status.outages.iter().map(outage).chain(reload).collect(),
            source: SourceSnapshot {
                cluster: pipeline.clusters[pipeline.source.cluster].name.clone(),
                topics: match &pipeline.source.topics {
                    Topics::None => pipeline
                        .listeners
                        .endpoints()
                        .iter()
                        .map(|(name, address, _)| format!("{name} at {address}"))
                        .collect(),
                    Topics::List(names) => names.clone(),
                    Topics::Pattern { include, .. } => vec![include.as_str().to_owned()],
                },
                records: counters.consumed(),
                bytes: counters.topics.values().map(|topic| topic.bytes).sum(),
            },
            routes: routes.collect(),
            partitions: partitions.collect(),
            cores: cores.collect(),
            caches: caches.collect(),
            plan: plan.chain([settings(pipeline)]).collect(),
        }
    }
}

fn settings(Pipeline { source, retry, dlq, engine, .. }: &Pipeline) -> (String, Vec<(String, String)>) {
    let rows = [
        ("retry", format!("{} attempts, from {:?} to {:?} apart", retry.attempts, retry.backoff, retry.max_backoff)),
        ("on_gap", source.on_gap.to_string()),
        ("halt_after", dlq.halt_after.to_string()),
        ("session", format!("{:?}", source.session_timeout)),
        ("drain", format!("{:?}", engine.drain_timeout)),
        ("memory", format!("{} MiB", engine.memory_bytes >> 20)),
        ("runtime", engine.runtime.to_string()),
    ];
    ("settings".into(), rows.map(|(label, text)| (label.to_owned(), text)).into())
}
