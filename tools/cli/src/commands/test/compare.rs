//! Compares what the routes did with what a test expects. In a diff, `-` is expected and `+` is actual.

use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use weir_config::{Expected, Pipeline, TestHeader, TestPosition, TestRecord};
use weir_dsl::json::validate;
use weir_dsl::{NO_TIMESTAMP, Partition};

use super::json_diff;
use crate::rehearsal::Verdict;

pub struct Actual {
    route: usize,
    /// The error is a failure's kind and message.
    result: Result<Written, String>,
}

struct Written {
    topic: String,
    partition: Option<i32>,
    record: TestRecord,
}

impl Actual {
    pub fn new(route: usize, verdict: &Verdict) -> Self {
        let (topic, partition, record) = match verdict {
            Verdict::Written { topic, partition, record, .. } => (topic, partition, record),
            Verdict::Failed { kind, message } => {
                return Self { route, result: Err(format!("{}: {message}", kind.as_str())) };
            }
        };
        let headers = record.headers.iter().map(|header| (header.name.to_vec(), header.value.map(<[u8]>::to_vec)));
        let record = TestRecord {
            key: record.key.map(<[u8]>::to_vec),
            value: record.value.map(<[u8]>::to_vec),
            headers: Some(headers.collect()),
            timestamp: Some(record.timestamp).filter(|timestamp| *timestamp != NO_TIMESTAMP),
            source: TestPosition {
                topic: Some(record.topic.to_owned()),
                partition: Some(record.partition),
                offset: Some(record.offset),
            },
        };
        let partition = if let Partition::Exact(partition) = partition { Some(*partition) } else { None };
        Self { route, result: Ok(Written { topic: (*topic).to_owned(), partition, record }) }
    }
}

/// No lines mean that the test has passed.
pub fn all(pipeline: &Pipeline, expected: &[Expected], mut actual: Vec<Actual>) -> Vec<String> {
    let name = |route: usize| format!("route {}", pipeline.routes[route].name);
    // Those that name a route choose first, so that one which names none cannot take their record.
    let mut expected: Vec<_> = expected.iter().collect();
    expected.sort_by_key(|expected| expected.route.is_none());
    let mut lines = Vec::new();
    for expected in expected {
        let candidates =
            actual.iter().enumerate().filter(|(_, actual)| expected.route.is_none_or(|r| r == actual.route));
        let compared = candidates.map(|(index, actual)| (index, differences(expected, actual)));
        match compared.min_by_key(|(_, differences)| differences.len()) {
            Some((index, differences)) => {
                let route = name(actual.remove(index).route);
                lines.extend((!differences.is_empty()).then(|| format!("{route} differs (- expected, + actual):")));
                lines.extend(differences.iter().map(|line| format!("  {line}")));
            }
            None => lines.extend([
                format!("{} did not take the record:", expected.route.map_or("a further route".to_owned(), name)),
                format!("  - {}", describe_expected(expected)),
            ]),
        }
    }
    for actual in actual {
        lines.push(format!("{} was not expected to take the record:", name(actual.route)));
        lines.push(format!("  + {}", describe_actual(&actual)));
    }
    lines
}

fn differences(expected: &Expected, actual: &Actual) -> Vec<String> {
    let written = match (&expected.error, &actual.result) {
        (None, Ok(written)) => written,
        (Some(part), Err(error)) if error.contains(part) => return Vec::new(),
        _ => return vec![format!("- {}", describe_expected(expected)), format!("+ {}", describe_actual(actual))],
    };
    let (wanted, record) = (&expected.record, &written.record);
    let mut diff = Diff::default();
    diff.if_expected("topic", expected.topic.as_ref(), Some(&written.topic));
    diff.if_expected("partition", expected.partition, written.partition);
    if (wanted.key.is_some() || expected.no_key) && wanted.key != record.key {
        diff.add("key", wanted.key.as_deref().map(quote), record.key.as_deref().map(quote));
    }
    diff.value(wanted.value.as_deref(), record.value.as_deref(), expected.exact_value);
    diff.if_expected("headers", wanted.headers.as_deref().map(headers), record.headers.as_deref().map(headers));
    diff.if_expected("timestamp", wanted.timestamp, record.timestamp);
    diff.if_expected("source.topic", wanted.source.topic.as_ref(), record.source.topic.as_ref());
    diff.if_expected("source.partition", wanted.source.partition, record.source.partition);
    diff.if_expected("source.offset", wanted.source.offset, record.source.offset);
    diff.0
}

#[derive(Default)]
struct Diff(Vec<String>);

impl Diff {
    fn add<T: Display>(&mut self, part: &str, expected: Option<T>, actual: Option<T>) {
        for (sign, side) in [('-', expected), ('+', actual)] {
            self.0.push(format!("{sign} {part}: {}", side.map_or("none".to_owned(), |side| side.to_string())));
        }
    }

    fn if_expected<T: Display + PartialEq>(&mut self, part: &str, expected: Option<T>, actual: Option<T>) {
        if expected.is_some() && expected != actual {
            self.add(part, expected, actual);
        }
    }

    fn value(&mut self, expected: Option<&[u8]>, actual: Option<&[u8]>, exact: bool) {
        match (expected.map(validate), actual.map(validate)) {
            _ if expected == actual => {}
            (Some(Ok(expected)), Some(Ok(actual))) if !exact => self.0.extend(json_diff::lines(expected, actual)),
            _ => self.0.extend([format!("- {}", describe_value(expected)), format!("+ {}", describe_value(actual))]),
        }
    }
}

fn describe_expected(expected: &Expected) -> String {
    let failure = expected.error.as_ref().map(|part| format!("an error that holds {part:?}"));
    failure.unwrap_or_else(|| describe_value(expected.record.value.as_deref()))
}

fn describe_actual(actual: &Actual) -> String {
    match &actual.result {
        Ok(written) => describe_value(written.record.value.as_deref()),
        Err(error) => format!("error: {error}"),
    }
}

fn describe_value(value: Option<&[u8]>) -> String {
    match value.map(|value| (value, validate(value))) {
        None => "a tombstone (no `value`)".to_owned(),
        Some((value, Ok(_))) => format!("value: {}", String::from_utf8_lossy(value)),
        Some((value, Err(_))) => format!("value, which is not JSON: {}", quote(value)),
    }
}

/// As a test would spell it.
fn quote(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => format!("{text:?}"),
        Err(_) => format!("{{ base64 = {:?} }}", BASE64_STANDARD.encode(bytes)),
    }
}

fn headers(headers: &[TestHeader]) -> String {
    let pair = |(name, value): &TestHeader| match value {
        Some(value) => format!("[{}, {}]", quote(name), quote(value)),
        None => format!("[{}]", quote(name)),
    };
    format!("[{}]", headers.iter().map(pair).collect::<Vec<_>>().join(", "))
}
