//! The mapping between AMQP messages and Kafka records.

mod decimal;
mod from_record;
mod scalar;
mod sections;
#[cfg(test)]
mod tests;
mod to_record;

pub use from_record::{Stored, Writer, expires_ms, was_sent_by};
pub use scalar::Types;
pub(crate) use scalar::parse as parse_scalar;
pub use sections::{Body, Sections};
pub use to_record::{Arrival, Mapped, Mapper};

/// A record's header: a name, and a value that may be null.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// The headers that hold what a record has no other place for.
pub(crate) mod name {
    pub const PREFIX: &str = "amqp.";
    pub const BODY: &str = "amqp.body";
    pub const TYPES: &str = "amqp.types";
    pub const CONTAINER_ID: &str = "amqp.container-id";
    pub const DURABLE: &str = "amqp.durable";
    pub const PRIORITY: &str = "amqp.priority";
    pub const TTL: &str = "amqp.ttl";
    pub const EXPIRES: &str = "amqp.expires";
    pub const ANNOTATIONS: &str = "amqp.annotations";
    pub const FOOTER: &str = "amqp.footer";
}

/// The fields of the properties section, in order, each with its type if the standard fixes that.
const PROPERTIES: [(&str, Option<&str>); 13] = [
    ("amqp.message-id", None),
    ("amqp.user-id", Some("binary")),
    ("amqp.to", Some("string")),
    ("amqp.subject", Some("string")),
    ("amqp.reply-to", Some("string")),
    ("amqp.correlation-id", None),
    ("amqp.content-type", Some("symbol")),
    ("amqp.content-encoding", Some("symbol")),
    ("amqp.absolute-expiry-time", Some("timestamp")),
    ("amqp.creation-time", Some("timestamp")),
    ("amqp.group-id", Some("string")),
    ("amqp.group-sequence", Some("uint")),
    ("amqp.reply-to-group-id", Some("string")),
];

/// The message annotations that stand for parts of a record.
mod annotation {
    pub const PREFIX: &str = "x-opt-kafka-";
    pub const KEY: &str = "x-opt-kafka-key";
    pub const TOMBSTONE: &str = "x-opt-kafka-tombstone";
    pub const TOPIC: &str = "x-opt-kafka-topic";
    pub const PARTITION: &str = "x-opt-kafka-partition";
    pub const OFFSET: &str = "x-opt-kafka-offset";
    pub const TIMESTAMP: &str = "x-opt-kafka-timestamp";
    /// Service Bus and Event Hubs clients set this.
    pub const PARTITION_KEY: &str = "x-opt-partition-key";
}

/// The value of the last header called `name`.
pub(crate) fn last<'a>(headers: impl Iterator<Item = Header<'a>>, name: &str) -> Option<&'a [u8]> {
    headers.filter(|(other, _)| *other == name.as_bytes()).last()?.1
}

/// A message with no body, that says when a login expires.
pub fn challenge(expires_ms: i64) -> Vec<u8> {
    use crate::types::{Compound, Value, code};
    let mut out = Vec::new();
    let mut properties = Compound::fields(&mut out, code::PROPERTIES);
    for (name, _) in PROPERTIES {
        let value = if name == "amqp.absolute-expiry-time" { Value::Timestamp(expires_ms) } else { Value::Null };
        properties.field(|out| value.put(out));
    }
    properties.finish();
    out
}
