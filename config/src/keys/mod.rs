//! Every key of a config file, with its type, its default and the prose that the schema shows.

mod aggregate;
mod amqp;
mod caches;
mod cases;
mod clusters;
mod collectors;
mod library;
mod listeners;
mod middleware;
mod udfs;
mod values;

use serde_json::{Value, json};

use crate::read::units::{DAY, HOUR, Interval, MIB, SECOND, Size};
use crate::read::{Count, List, Literal, Name, Named, Section, Setting, Tables, TopicName, section};
use crate::{Compression, Cores, Delivery, Format, JsonMode, OnError, OnGap, OnOutage, Partitioner, Pattern};
use crate::{RateLimit, Runtime, Start, Tombstones};

pub use aggregate::AggregateKeys;
pub use amqp::{AddressKeys, AmqpKeys, LimitKeys, UserKeys};
pub use caches::{CacheKeys, CacheSize, EntryCount, FrontKeys, Lifetime};
pub use cases::{Base64, InputKeys, OutputKeys, PositionKeys, TestKeys};
pub use clusters::{ClusterKeys, SaslKeys, TlsKeys, TlsSetting, is_loopback, parse_broker};
pub use collectors::CollectorKeys;
pub use library::LibraryKeys;
pub use listeners::{ForwardKeys, ListenersKeys, ServerTlsKeys};
pub use middleware::MiddlewareKeys;
pub use udfs::{Digest, UdfKeys};
use values::{HmacKey, Listen, PipelineName};

pub const SECTIONS: &[&Section] = &[
    &FileKeys::SECTION,
    &ClusterKeys::SECTION,
    &TlsKeys::SECTION,
    &SaslKeys::SECTION,
    &SourceKeys::SECTION,
    &ListenersKeys::SECTION,
    &ForwardKeys::SECTION,
    &AmqpKeys::SECTION,
    &AddressKeys::SECTION,
    &UserKeys::SECTION,
    &LimitKeys::SECTION,
    &ServerTlsKeys::SECTION,
    &CollectorKeys::SECTION,
    &RouteKeys::SECTION,
    &AggregateKeys::SECTION,
    &MiddlewareKeys::SECTION,
    &CacheKeys::SECTION,
    &FrontKeys::SECTION,
    &UdfKeys::SECTION,
    &LibraryKeys::SECTION,
    &RetryKeys::SECTION,
    &DlqKeys::SECTION,
    &EngineKeys::SECTION,
    &HttpKeys::SECTION,
    &TestKeys::SECTION,
    &InputKeys::SECTION,
    &OutputKeys::SECTION,
    &PositionKeys::SECTION,
];

/// Keys whose values are secrets, beside those that the user names under `[secrets]`.
pub const SECRET_KEYS: &[&str] = &[
    "key_password",
    "username",
    "password",
    "token",
    "token_key",
    "client_secret",
    "extensions",
    "secret_access_key",
    "session_token",
    "url",
];

/// What other tools call a key, and what it is called here.
pub const SYNONYMS: &[(&str, &str)] = &[
    ("appid", "name"),
    ("auto_offset_reset", "start"),
    ("bootstrap", "brokers"),
    ("bootstrap_servers", "brokers"),
    ("condition", "when"),
    ("default", "otherwise"),
    ("expect", "output"),
    ("expected", "output"),
    ("filter", "when"),
    ("group_id", "name"),
    ("if", "when"),
    ("max_attempts", "attempts"),
    ("offset", "start"),
    ("output", "topic"),
    ("regex", "pattern"),
    ("ssl", "tls"),
    ("target", "topic"),
    ("threads", "cores"),
    ("user", "username"),
    ("where", "when"),
];

/// The JSON Schema of a config file, for editors.
pub fn schema() -> Value {
    let mut schema = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "Weir pipeline" });
    if let (Value::Object(head), Value::Object(body)) = (&mut schema, FileKeys::schema()) {
        head.extend(body);
    }
    schema
}

section!(FileKeys, "the top level" {
    /// The consumer group, and the label in logs and metrics.
    name: PipelineName = required,
    /// Whether a crash may repeat records.
    delivery: Delivery = "at_least_once",
    /// The Kafka clusters, each in a table such as `[clusters.prod]` with its `brokers`.
    clusters: Named<ClusterKeys> = required,
    /// HMAC keys for `secret('NAME')` in rules, each as `NAME` or `NAME_file`.
    secrets: Named<HmacKey> = {},
    /// What to read, in a `[source]` table with `topics` or `pattern`.
    source: SourceKeys = {},
    /// Where records come in from outside Kafka, as in `[listeners.forward]`.
    listeners: ListenersKeys = {},
    /// Forward collectors that routes may send to, each in a table such as `[collectors.central]` with its `address`.
    collectors: Named<CollectorKeys> = {},
    /// Lets a Rust program that runs this pipeline send records of its own.
    library: LibraryKeys,
    /// Where records go, each in a `[[routes]]` table with a `topic`.
    routes: Tables<RouteKeys> = [],
    /// Steps that every outgoing record passes, in order, each in a `[[middleware]]` table.
    middleware: Tables<MiddlewareKeys> = [],
    /// What `lookup` reads and `put` writes, each in a table such as `[caches.customers]` with its `kind`.
    caches: Named<CacheKeys> = {},
    /// WebAssembly functions for `udf('NAME')` in rules, each in a table such as `[udfs.scrub]`.
    udfs: Named<UdfKeys> = {},
    /// How a failed request is tried again.
    retry: RetryKeys = {},
    /// Where bad records go.
    dlq: DlqKeys = {},
    /// What Weir may use of the machine.
    engine: EngineKeys = {},
    /// The endpoint for health, metrics and status.
    http: HttpKeys = {},
    /// Examples that `weir test` runs through the rules.
    tests: Tables<TestKeys> = [],
});

section!(SourceKeys, "[source]" {
    /// The topics to read.
    topics: List<TopicName>,
    /// A regex over whole topic names, in place of `topics`.
    pattern: Pattern,
    /// A regex for the whole names that `pattern` must leave out.
    exclude: Pattern,
    /// The cluster to read from. It may be left out when there is only one.
    cluster: Name,
    /// Where the pipeline's first run begins: `earliest`, `latest`, an RFC 3339 time or a UTC date.
    start: Start = "earliest",
    /// What to do when the position is outside the log, or the topic was re-created.
    on_gap: OnGap = "halt",
    /// How a value holds its JSON.
    value_format: Format = "json",
    /// How a key holds its JSON.
    key_format: Format = "json",
    /// With `trusted`, routes that edit nothing stop at their last field, and do not validate the value.
    json: JsonMode = "checked",
    /// How long the group waits for an instance that has gone silent.
    session_timeout: Interval<SECOND, HOUR> = "45s",
    /// Makes this instance a static member, which keeps its partitions over a restart.
    instance_id: TopicName,
    /// How often Weir looks for new topics and partitions.
    refresh: Interval<100, DAY> = "30s",
});

section!(RouteKeys, "[[routes]]" {
    /// The target topic. It may hold expressions, as in `{source.topic}.{$region}`.
    topic: Literal,
    /// A unique name. The default is the topic, unless that is a template.
    name: Name,
    /// The target cluster. The default is the source's.
    cluster: Name,
    /// Send to this entry of `[collectors]`, in place of a cluster.
    collector: Name,
    /// The condition that a record must meet.
    when: Literal,
    /// Statements that edit the record, one a line.
    transform: Literal,
    /// Take only the records that no other route's `when` chose.
    otherwise: bool = false,
    /// What happens to a bad record.
    on_error: OnError = "dlq",
    /// What happens when `[retry]` is used up.
    on_outage: OnOutage = "pause",
    /// Whether records with no value are sent on.
    tombstones: Tombstones = "keep",
    /// How the target partition is chosen.
    partitioner: Partitioner = "auto",
    /// The codec of the batches that are written.
    compression: Compression = "source",
    /// Create a missing topic. The default is true, but false where the name comes from a key, header or value.
    create_topic: bool,
    /// Bytes or records a second, such as `10MiB/s` or `5000/s`. It waits, and never drops.
    rate_limit: RateLimit,
    /// Write one result for each window and group, in place of the records.
    aggregate: AggregateKeys,
});

section!(RetryKeys, "[retry]" {
    /// How many times a request is tried, the first included.
    attempts: Count<1, 1_000_000_000> = 10,
    /// The wait after the first failure.
    backoff: Interval<0, HOUR> = "100ms",
    /// The longest wait between attempts.
    max_backoff: Interval<0, DAY> = "10s",
});

section!(DlqKeys, "[dlq]" {
    /// The dead-letter topic. The default is `NAME.dlq`.
    topic: TopicName,
    /// Its cluster. The default is the source's, so that unredacted data never reaches a target.
    cluster: Name,
    /// How long letters are kept, if Weir creates the topic.
    retention: Interval<SECOND, { 36_500 * DAY }> = "14d",
    /// This many bad records in a row on one route halt the pipeline.
    halt_after: Count<1, { i64::MAX as u64 }> = 1000,
});

section!(EngineKeys, "[engine]" {
    /// A count, or a list of CPUs. The default is those allowed, started as partitions need them.
    cores: Cores,
    /// One budget for every buffer.
    memory: Size<{ 8 * MIB }, { 1 << 40 }> = "256MiB",
    /// How sockets are driven. `auto` takes io_uring, or epoll where that is refused.
    runtime: Runtime = "auto",
    /// How long a stop waits for records that are under way.
    drain_timeout: Interval<1, DAY> = "25s",
});

section!(HttpKeys, "[http]" {
    /// An IP address and port. The default is skipped with a warning if it is taken; one that you set must be free.
    listen: Listen = "127.0.0.1:9464",
});
