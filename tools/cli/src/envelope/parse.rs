//! Reads one line of `weir try --envelope`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use weir_config::{TestPosition, TestRecord};
use weir_dsl::{NO_TIMESTAMP, check_topic_name};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(default, borrow, deserialize_with = "null_is_a_value")]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    headers: Option<Vec<(Bytes, Option<Bytes>)>>,
    timestamp: Option<i64>,
    source: Option<Position>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `topic`, `partition` and `offset`")]
struct Position {
    topic: Option<String>,
    partition: Option<i32>,
    offset: Option<i64>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = r#"a header's name or value must be text or {"base64": "…"}"#)]
enum Bytes {
    Text(String),
    Encoded { base64: String },
}

fn null_is_a_value<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// The error says what is wrong with the line.
pub fn parse(line: &[u8]) -> Result<TestRecord, String> {
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err(r#"an envelope is an object such as {"key": "k", "value": {}}"#.to_owned());
    }
    let envelope: Envelope = serde_json::from_slice(line).map_err(describe)?;
    let Position { topic, partition, offset } = envelope.source.unwrap_or_default();
    topic.iter().try_for_each(|topic| check_topic_name(topic.as_bytes()))?;
    if partition.is_some_and(i32::is_negative) || offset.is_some_and(i64::is_negative) {
        return Err("a partition or an offset cannot be negative".to_owned());
    }
    if envelope.timestamp.is_some_and(|timestamp| timestamp < NO_TIMESTAMP) {
        return Err("a timestamp is milliseconds since 1970, or -1 for none".to_owned());
    }
    let header = |(name, value): (Bytes, Option<Bytes>)| Ok((name.decode()?, value.map(Bytes::decode).transpose()?));
    let headers = envelope.headers.map(|headers| headers.into_iter().map(header).collect::<Result<_, String>>());
    Ok(TestRecord {
        key: either("key", envelope.key.map(key_bytes).transpose()?, envelope.key_base64)?,
        value: either("value", envelope.value.map(|value| value.get().into()), envelope.value_base64)?,
        headers: headers.transpose()?,
        timestamp: envelope.timestamp,
        source: TestPosition { topic, partition, offset },
    })
}

/// The parser counts lines too, but it only ever sees one.
fn describe(error: serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

/// A string is the key's text, and any other JSON is the key as spelt.
fn key_bytes(key: &RawValue) -> Result<Vec<u8>, String> {
    if !key.get().starts_with('"') {
        return Ok(key.get().into());
    }
    let text = serde_json::from_str::<String>(key.get());
    text.map(String::into_bytes).map_err(|_| "`key` is not Unicode text; give its bytes in `key_base64`".to_owned())
}

fn either(name: &str, plain: Option<Vec<u8>>, encoded: Option<String>) -> Result<Option<Vec<u8>>, String> {
    match (plain, encoded) {
        (Some(_), Some(_)) => Err(format!("give `{name}` or `{name}_base64`, not both")),
        (None, Some(encoded)) => decode(&encoded, &format!("`{name}_base64`")).map(Some),
        (plain, None) => Ok(plain),
    }
}

fn decode(encoded: &str, what: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(encoded).map_err(|_| format!("{what} is not standard base64 with padding"))
}

impl Bytes {
    fn decode(self) -> Result<Vec<u8>, String> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Encoded { base64 } => decode(&base64, "a header"),
        }
    }
}
