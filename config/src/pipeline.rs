//! A pipeline as the engine sees it: validated, with every default filled in.

use std::net::SocketAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use weir_dsl::udf::Udf;
use weir_dsl::{Program, TopicSource};

use crate::{Aggregate, Codec, Collector, Listeners, MiddlewareEntry, Sasl, Tls};
use crate::{Compression, Delivery, Format, JsonMode, OnError, OnGap, OnOutage, Partitioner, Runtime, Tombstones};

/// Everything that one config file says.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// The consumer group, and the label in logs and metrics.
    pub name: String,
    pub delivery: Delivery,
    /// In the order of the file. Other parts name a cluster by its index here.
    pub clusters: Vec<Cluster>,
    /// Where the file has none, it has [`Topics::None`] and the cluster of the dead letters.
    pub source: Source,
    pub listeners: Listeners,
    /// In the order of the file.
    pub collectors: Vec<Collector>,
    /// In the order of the file, and then the direct ones; never empty.
    pub routes: Vec<Route>,
    /// The compiled rules. It numbers routes as `routes` does.
    pub program: Arc<Program>,
    /// In order. Add to it with [`Self::prepend`] and [`Self::append`], which keep the routes' plans in step.
    pub middleware: Vec<MiddlewareEntry>,
    /// In the order of the file. Rules name a cache by its index here.
    pub caches: Vec<crate::Cache>,
    /// Compiled, and bound to the rules that name them.
    pub udfs: Vec<Arc<Udf>>,
    pub retry: Retry,
    pub dlq: Dlq,
    pub engine: EngineSettings,
    pub http: Http,
    pub tests: Vec<Test>,
    /// What the user should hear of although the file is valid, ready to print.
    pub warnings: Vec<String>,
}

impl Pipeline {
    /// The topic that notes a first run, and holds positions for exactly-once delivery across clusters.
    pub fn checkpoints_topic(&self) -> String {
        format!("{}.checkpoints", self.name)
    }

    /// The routes that aggregate, each with its number.
    pub fn aggregates(&self) -> impl Iterator<Item = (usize, &Aggregate)> {
        self.routes.iter().enumerate().filter_map(|(index, route)| Some((index, route.aggregate.as_ref()?)))
    }

    /// The cluster or the collector that a route sends to.
    pub fn destination_name(&self, route: &Route) -> &str {
        route.collector.map_or(&self.clusters[route.cluster].name, |collector| &self.collectors[collector].name)
    }

    /// Whether this is one of Kafka's own topics, or holds this pipeline's letters or state.
    pub fn is_internal_topic(&self, topic: &str) -> bool {
        topic.starts_with("__")
            || topic == self.dlq.topic
            || topic == self.checkpoints_topic()
            || (self.listeners.forward.is_some() && topic == self.batches_topic())
            || self.listeners.amqp.iter().any(|amqp| topic == amqp.sessions_topic || topic == amqp.subscriptions_topic)
    }

    /// Whether the source takes this topic. A pattern never takes Kafka's own topics, nor this pipeline's.
    pub fn reads_topic(&self, topic: &str) -> bool {
        match &self.source.topics {
            Topics::None => false,
            Topics::List(names) => names.iter().any(|name| name == topic),
            Topics::Pattern { include, exclude } => {
                include.is_match(topic)
                    && !exclude.as_ref().is_some_and(|exclude| exclude.is_match(topic))
                    && !self.is_internal_topic(topic)
            }
        }
    }

    /// Whether the file alone shows that a route writes to a topic that the source reads. Two names for one
    /// cluster, and the topics that a pattern finds, can only be judged once connected.
    pub fn feeds_own_source(&self, route: usize) -> bool {
        if self.routes[route].cluster != self.source.cluster
            || self.routes[route].is_direct
            || self.routes[route].collector.is_some()
            || self.program.plan(route).topic > TopicSource::SourceTopic
        {
            return false;
        }
        if let Some(topic) = self.program.fixed_topic(route) {
            return self.reads_topic(topic);
        }
        let target = |topic: &str| self.program.source_topic_target(route, topic);
        match &self.source.topics {
            Topics::None => false,
            Topics::List(names) => names.iter().filter_map(|name| target(name)).any(|topic| names.contains(&topic)),
            Topics::Pattern { .. } => self.routes[route].topic == "{source.topic}",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    /// Empty only in a pipeline that was loaded for its rules alone.
    pub brokers: Vec<Broker>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    /// Where Weir runs, so that a broker can point it to a nearer replica.
    pub rack: Option<String>,
    pub request_timeout: Duration,
    /// The codecs that this cluster accepts as a target. Uncompressed batches are always accepted.
    pub codecs: Vec<Codec>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Broker {
    /// A name or an address; an IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

impl std::fmt::Display for Broker {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub cluster: usize,
    pub topics: Topics,
    pub start: Start,
    pub on_gap: OnGap,
    pub key_format: Format,
    pub value_format: Format,
    pub json: JsonMode,
    pub session_timeout: Duration,
    /// Makes this process a static member of its group (KIP-345).
    pub instance_id: Option<String>,
    /// How often metadata, and so the pattern, is looked at again.
    pub refresh: Duration,
}

#[derive(Clone, Debug)]
pub enum Topics {
    /// The pipeline is fed only from outside Kafka.
    None,
    /// Never empty, and free of repeats.
    List(Vec<String>),
    /// Both match whole names. Ask [`Pipeline::reads_topic`], which also knows what is always skipped.
    Pattern { include: Pattern, exclude: Option<Pattern> },
}

/// A regex that matches whole topic names.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    anchored: Regex,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, regex::Error> {
        // Alone first, or `a)|(b` would pass by closing the group around it.
        Regex::new(text)?;
        Ok(Self { text: text.to_owned(), anchored: Regex::new(&format!(r"\A(?:{text})\z"))? })
    }

    pub fn is_match(&self, topic: &str) -> bool {
        self.anchored.is_match(topic)
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// Where a pipeline's first run begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    /// Milliseconds since the epoch.
    Time(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub name: String,
    pub cluster: usize,
    /// A name with its variables expanded, or a template as written. The router says where a record goes.
    pub topic: String,
    pub when: Option<String>,
    pub transform: Option<String>,
    pub otherwise: bool,
    pub on_error: OnError,
    pub on_outage: OnOutage,
    pub tombstones: Tombstones,
    pub partitioner: Partitioner,
    pub compression: Compression,
    pub create_topic: bool,
    /// `create_topic` is the file's word, and no default.
    pub is_create_topic_given: bool,
    pub rate_limit: Option<RateLimit>,
    pub aggregate: Option<Aggregate>,
    /// It sends to this collector and not to `cluster`, and its topic is only a name that records carry there.
    pub collector: Option<usize>,
    /// It is not in the file, and takes only records from outside Kafka that name their own topic.
    pub is_direct: bool,
    /// Its feeders want no acknowledgement, so it writes with `acks=0`, and never twice.
    pub is_unacknowledged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RateLimit {
    BytesPerSecond(NonZeroU64),
    RecordsPerSecond(NonZeroU64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// At least 1; the first try counts.
    pub attempts: u32,
    pub backoff: Duration,
    /// Never less than `backoff`.
    pub max_backoff: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dlq {
    pub topic: String,
    pub cluster: usize,
    pub retention: Duration,
    /// This many bad records in a row on one route halt the pipeline. At least 1.
    pub halt_after: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineSettings {
    pub cores: Cores,
    pub memory_bytes: usize,
    pub runtime: Runtime,
    pub drain_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cores {
    /// Those that the process is allowed, started as partitions need them.
    Auto,
    Count(NonZeroUsize),
    /// CPU numbers; never empty, and free of repeats.
    List(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Http {
    pub listen: SocketAddr,
    /// An address that the file sets must be free; the default is skipped with a warning if it is taken.
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Test {
    pub name: String,
    /// Never empty.
    pub inputs: Vec<TestRecord>,
    /// What `now()` gives, in milliseconds since the epoch; `None` for the real time.
    pub now_ms: Option<i64>,
    /// What the caches hold at the start.
    pub caches: Vec<crate::CacheEntry>,
    /// Every record written and every failure, in any order.
    pub output: Vec<Expected>,
}

pub type TestHeader = (Vec<u8>, Option<Vec<u8>>);

/// A record as a test spells it. `None` is a part that is left out; no value is a tombstone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestRecord {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Option<Vec<TestHeader>>,
    pub timestamp: Option<i64>,
    pub source: TestPosition,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestPosition {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    /// `None` takes any route.
    pub route: Option<usize>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// Parts that are left out are not compared, but for the value.
    pub record: TestRecord,
    pub no_key: bool,
    /// The value is compared as bytes, not as parsed JSON.
    pub exact_value: bool,
    /// The route must fail, with a message or kind that holds this text.
    pub error: Option<String>,
}
