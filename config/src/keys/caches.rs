//! The keys of `[caches.NAME]`.

use serde_json::Value as Schema;

use super::TlsKeys;
use crate::read::units::{DAY, HOUR, Interval, Size};
use crate::read::{Count, Literal, Name, Node, Reader, SecretFile, Setting, TopicName, section, text_schema};
use crate::{CacheKind, Format, OnMiss, Secret};

pub type Lifetime = Interval<1, { 36_500 * DAY }>;
pub type EntryCount = Count<1, 1_000_000_000>;
pub type CacheSize = Size<1024, { 1 << 40 }>;

section!(CacheKeys, "[caches.NAME]" {
    /// Where the entries are: `memory`, `redis` or `topic`.
    kind: CacheKind = required,
    /// What `lookup` makes of a key that has no entry.
    on_miss: OnMiss = "missing",
    /// The most entries that a `memory` cache holds.
    max_entries: EntryCount = 100000,
    /// The most that a `memory` or `topic` cache holds. It comes on top of `engine.memory`.
    max_size: CacheSize = "256MiB",
    /// How long an entry lasts after `put` has written it. The default is no limit.
    ttl: Lifetime,
    /// How long an entry of a `memory` cache lasts unused. The default is no limit.
    idle: Lifetime,
    /// The Redis server, as `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`, or `rediss://…` for TLS.
    url: Secret,
    /// A file that holds `url`.
    url_file: SecretFile,
    /// The password for Redis, where `url` has none.
    password: Secret,
    /// A file that holds `password`.
    password_file: SecretFile,
    /// Certificates for a `rediss://` server.
    tls: TlsKeys,
    /// Makes the keys in Redis `PREFIX:NAME:KEY`, in place of `NAME:KEY`.
    key_prefix: Name,
    /// How long Redis may take to answer.
    timeout: Interval<10, HOUR> = "5s",
    /// Remembers what Redis has answered. `{}` takes the defaults.
    memory: FrontKeys,
    /// The compacted topic that holds the entries.
    topic: TopicName,
    /// The cluster of `topic`. The default is the source's.
    cluster: Name,
    /// Statements that make an entry's key and value from a record of `topic`.
    transform: Literal,
    /// How a key of `topic` is framed.
    key_format: Format = "json",
    /// How a value of `topic` holds its JSON.
    value_format: Format = "json",
});

section!(FrontKeys, "a cache's `memory`" {
    /// The most entries that are remembered.
    max_entries: EntryCount = 100000,
    /// The most that is remembered. It comes on top of `engine.memory`.
    max_size: CacheSize = "256MiB",
    /// How long an answer is remembered, and so how stale it may be.
    ttl: Lifetime = "1m",
    /// How long an answer is remembered unused. The default is no limit.
    idle: Lifetime,
});

/// The value of an entry in a test.
pub struct EntryText(pub String);

impl Setting for EntryText {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        const FIX: &str = r#"write JSON text in quotes, such as '{"tier": "gold"}' or '"gold"'"#;
        reader.revealed.push(node.span());
        match node.get().as_str() {
            Some(text) if weir_dsl::json::validate(text.as_bytes()).is_ok() => Some(Self(text.to_owned())),
            _ => reader.refuse(crate::error::code::VALUE, node.span(), "an entry of a cache must be JSON text", FIX),
        }
    }

    fn schema() -> Schema {
        text_schema()
    }
}
