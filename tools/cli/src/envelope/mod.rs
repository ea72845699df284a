//! Records as people write and read them: one JSON object with `key`, `value`, `headers`, `timestamp` and `source`.

mod parse;
mod print;

use weir_config::{Pipeline, TestHeader, TestRecord, Topics};
use weir_dsl::{Header, NO_TIMESTAMP, Record};

pub use parse::parse;
pub use print::Line;

/// The source topic of a record that names none.
pub fn default_topic(pipeline: &Pipeline) -> &str {
    match &pipeline.source.topics {
        Topics::None => pipeline.listeners.source_names().next().unwrap_or("input"),
        Topics::List(names) => &names[0],
        Topics::Pattern { .. } => "input",
    }
}

/// Lends `written` as the record that rules see. What it leaves out of its position comes from `default`.
pub fn with_record<T>(written: &TestRecord, default: &Record, action: impl FnOnce(&Record) -> T) -> T {
    action(&Record {
        key: written.key.as_deref(),
        value: written.value.as_deref(),
        headers: &borrow_headers(written.headers.as_deref().unwrap_or_default()),
        timestamp: written.timestamp.unwrap_or(default.timestamp),
        topic: written.source.topic.as_deref().unwrap_or(default.topic),
        partition: written.source.partition.unwrap_or(default.partition),
        offset: written.source.offset.unwrap_or(default.offset),
    })
}

pub fn borrow_headers(headers: &[TestHeader]) -> Vec<Header<'_>> {
    headers.iter().map(|(name, value)| Header { name, value: value.as_deref() }).collect()
}

/// A record with nothing but a place.
pub fn bare_record(topic: &str, offset: i64) -> Record<'_> {
    Record { key: None, value: None, headers: &[], timestamp: NO_TIMESTAMP, topic, partition: 0, offset }
}
