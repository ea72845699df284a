//! Merges the partitions' parts of closed windows into the records that a route writes.

use std::collections::VecDeque;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::Arc;

use weir_dsl::aggregate::group_values;
use weir_dsl::{Header, Output, Partition, Record};
use weir_kafka::TopicPartition;

use super::Shape;
use super::group::{Group, write_object};
use super::tumbler::Window;

const PART_HEADER: &[u8] = b"weir.part";

/// The source partitions that a result speaks for.
#[derive(Debug)]
pub struct Part {
    /// Such as `orders:0-2,5;refunds:1`.
    text: String,
    is_whole: bool,
}

impl Part {
    /// The `partitions` are in order. The source has `source_count`.
    pub fn new(partitions: &[&TopicPartition], source_count: usize) -> Self {
        let (mut text, mut topic) = (String::new(), "");
        for run in partitions.chunk_by(|one, next| one.topic == next.topic && one.partition + 1 == next.partition) {
            let (first, last) = (run[0], run[run.len() - 1]);
            if std::mem::replace(&mut topic, &first.topic) == topic {
                text.push(',');
            } else {
                text.extend([if text.is_empty() { "" } else { ";" }, topic, ":"]);
            }
            let written = match run.len() {
                1 => write!(text, "{}", first.partition),
                _ => write!(text, "{}-{}", first.partition, last.partition),
            };
            written.expect("a string takes every write");
        }
        Self { text, is_whole: partitions.len() >= source_count }
    }
}

/// A window that every partition has closed.
pub struct Closed {
    pub shape: Arc<Shape>,
    pub part: Arc<Part>,
    /// In the order of their partitions, and never empty.
    pub pieces: Vec<Window>,
}

/// One record for one window and group.
pub struct WindowResult<'a> {
    pub route: usize,
    key: &'a [u8],
    value: &'a [u8],
    headers: [Header<'a>; 1],
    timestamp: i64,
}

impl WindowResult<'_> {
    /// It has no place in the source.
    pub fn record(&self) -> Record<'_> {
        let Self { key, value, ref headers, timestamp, .. } = *self;
        Record { key: Some(key), value: Some(value), headers, timestamp, topic: "", partition: 0, offset: 0 }
    }

    /// The record as it is, for its route's topic.
    pub fn output(&self) -> Output<'_> {
        let Record { key, value, timestamp, .. } = self.record();
        Output {
            topic: None,
            partition: Partition::Auto,
            key,
            value,
            headers: None,
            timestamp,
            untouched: true,
            is_json: false,
        }
    }
}

/// Gives results window by window, and within a window in the order of their groups.
pub struct Results {
    windows: VecDeque<Closed>,
    /// What is left of the front window, from its last group to its first, with one entry for each partition.
    groups: Vec<(Box<[u8]>, Group)>,
    end_ms: i64,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Results {
    pub fn new(windows: VecDeque<Closed>) -> Self {
        Self { windows, groups: Vec::new(), end_ms: 0, key: Vec::new(), value: Vec::new() }
    }

    pub fn next(&mut self, now_ms: i64) -> Option<WindowResult<'_>> {
        if self.groups.is_empty() {
            self.windows.pop_front_if(|window| window.pieces.is_empty());
            let pieces = std::mem::take(&mut self.windows.front_mut()?.pieces);
            self.end_ms = pieces[0].end_ms;
            self.groups.extend(pieces.into_iter().rev().flat_map(|piece| piece.groups));
            self.groups.sort_by(|(one, _), (other, _)| other.cmp(one));
        }
        let (values, mut group) = self.groups.pop()?;
        while let Some((_, other)) = self.groups.pop_if(|(next, _)| *next == values) {
            group.merge(other);
        }
        let Closed { shape, part, .. } = &self.windows[0];
        write_key(shape, &values, &mut self.key);
        write_value((shape, part, self.end_ms), &values, group, &mut self.value);
        Some(WindowResult {
            route: shape.route,
            key: &self.key,
            value: &self.value,
            headers: [Header { name: PART_HEADER, value: Some(part.text.as_bytes()) }],
            // The copy of a time range can end inside a window, and brokers refuse a time far ahead.
            timestamp: (self.end_ms - 1).min(now_ms),
        })
    }
}

fn write_key(shape: &Shape, values: &[u8], out: &mut Vec<u8>) {
    out.clear();
    out.push(b'[');
    for (index, (name, value)) in shape.group_names.iter().zip(group_values(values)).enumerate() {
        out.extend((index > 0).then_some(b','));
        write_object([(r#""name""#, &name[..]), (r#""value""#, value)].into_iter(), out, copy);
    }
    out.push(b']');
}

fn write_value((shape, part, end_ms): (&Shape, &Part, i64), values: &[u8], group: Group, out: &mut Vec<u8>) {
    const TAKES_ALL: &str = "a Vec takes every write";
    let (start_ms, seconds) = (end_ms - shape.size_ms, shape.size_ms as f64 / 1000.0);
    out.clear();
    write!(out, r#"{{"window":{{"start_ms":{start_ms},"end_ms":{end_ms},"type":"tumbling","size_seconds":{seconds}}}"#)
        .expect(TAKES_ALL);
    out.extend_from_slice(br#","group":"#);
    write_object(shape.group_names.iter().zip(group_values(values)), out, copy);
    out.extend_from_slice(br#","metrics":"#);
    group.write_json(shape, out);
    if !part.is_whole {
        // No topic's name needs an escape.
        write!(out, r#","part":"{}""#, part.text).expect(TAKES_ALL);
    }
    out.push(b'}');
}

fn copy(json: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(json);
}
