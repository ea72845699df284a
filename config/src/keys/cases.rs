//! The keys of `[[tests]]`, which follow the envelope of `weir try`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Schema, json};
use toml::de::DeValue;

use super::caches::EntryText;
use crate::TestHeader;
use crate::read::units::Moment;
use crate::read::{Count, List, Literal, Name, Named, Node, Reader, Setting, Tables, TopicName, section, text_schema};

type Int32 = Count<0, { i32::MAX as u64 }>;
type Int64 = Count<0, { i64::MAX as u64 }>;

section!(TestKeys, "[[tests]]" {
    /// What the test shows.
    name: String = required,
    /// The source record, such as `{ value = '{"id": 1}' }`, or a list of them.
    input: List<InputKeys> = required,
    /// What each route writes, such as `[{ route = "eu", value = '{"id": 1}' }]`. `[]` means that no route takes it.
    output: Tables<OutputKeys> = required,
    /// The time that rules see, as RFC 3339 or a UTC date. The default is the real time.
    now: Moment,
    /// What the caches hold, such as `{ customers = { 7 = '{"tier": "gold"}' } }`. Each test starts with no more.
    caches: Named<Named<EntryText>>,
});

section!(InputKeys, "a test's `input`" {
    /// The value, as JSON text. With no value, the record is a tombstone.
    value: ValueText,
    /// The value, as any bytes.
    value_base64: Base64,
    /// The key, as text.
    key: Literal,
    /// The key, as any bytes.
    key_base64: Base64,
    /// Pairs of name and value. A value is text or `{ base64 = "…" }`, and a name alone has a null value.
    headers: Headers,
    /// Milliseconds since the epoch.
    timestamp: Int64,
    /// Where the record was read.
    source: PositionKeys,
});

section!(OutputKeys, "a test's `output`" {
    /// The route that writes the record.
    route: Name,
    /// The topic that it goes to.
    topic: TopicName,
    /// The partition that `set partition` gives it.
    partition: Int32,
    /// The value, as JSON text, compared as parsed. With no value, the record must be a tombstone.
    value: ValueText,
    /// The value, as exact bytes.
    value_base64: Base64,
    /// The key, as text.
    key: Literal,
    /// The key, as any bytes.
    key_base64: Base64,
    /// The record must have no key.
    no_key: bool = false,
    /// All of the headers, in order.
    headers: Headers,
    /// Milliseconds since the epoch.
    timestamp: Int64,
    /// Where the record was read.
    source: PositionKeys,
    /// The route must fail, with a kind or a message that holds this text.
    error: Literal,
});

section!(PositionKeys, "a test's `source`" {
    /// The source topic. The default is the first of `source.topics`.
    topic: TopicName,
    /// The source partition.
    partition: Int32,
    /// The offset in that partition.
    offset: Int64,
});

pub struct ValueText(pub String);

impl Setting for ValueText {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        reader.revealed.push(node.span());
        let text = node.get().as_str().map(|text| Self(text.to_owned()));
        text.or_else(|| reader.wrong_type(node, "JSON text in quotes", r#"write it as `value = '{"id": 1}'`"#))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

pub struct Base64(pub Vec<u8>);

impl Setting for Base64 {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(Literal::read(node, reader)?.0).ok();
        bytes.map(Self).or_else(|| reader.bad_value(node, "is not base64", "use the standard alphabet, with padding"))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

pub struct Headers(pub Vec<TestHeader>);

const HEADERS_FIX: &str = r#"write `headers = [["name", "text"], ["bytes", { base64 = "AAE=" }], ["null"]]`"#;

impl Setting for Headers {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let DeValue::Array(pairs) = node.get() else { return reader.wrong_type(node, "a list of pairs", HEADERS_FIX) };
        Some(Self(pairs.iter().filter_map(|pair| read_header(node.element(pair), reader)).collect()))
    }

    fn schema() -> Schema {
        let part = json!({ "type": ["string", "object"] });
        json!({ "type": "array", "items": { "type": "array", "items": part, "minItems": 1, "maxItems": 2 } })
    }
}

fn read_header(pair: Node, reader: &mut Reader) -> Option<TestHeader> {
    let parts = pair.get().as_array().map_or(&[][..], |parts| parts);
    let mut parts: Vec<_> = parts.iter().map(|part| read_bytes(pair.element(part), reader)).collect();
    match &mut parts[..] {
        [name] => Some((name.take()?, None)),
        [name, value] => Some((name.take()?, Some(value.take()?))),
        _ => {
            reader.revealed.push(pair.span());
            reader.bad_value(pair, "holds something that is no pair of name and value", HEADERS_FIX)
        }
    }
}

fn read_bytes(node: Node, reader: &mut Reader) -> Option<Vec<u8>> {
    match node.get().as_table().filter(|table| table.len() == 1).and_then(|table| table.get("base64")) {
        Some(encoded) => Base64::read(node.element(encoded), reader).map(|bytes| bytes.0),
        None => Literal::read(node, reader).map(|text| text.0.into_bytes()),
    }
}
