//! All that an expression can reach while it is worked out.

use super::input::{Framing, Input, Lazy};
use crate::fault::Fault;
use crate::functions::pattern::Searcher;
use crate::json::Selector;
use crate::limits::WORK_BYTES_MAX;
use crate::value::{Arena, Value};
use crate::{Format, NO_TIMESTAMP, Record};

/// Scratch space that lasts from record to record.
pub struct Tools {
    pub selector: Selector,
    pub searchers: Vec<Option<Searcher>>,
    pub key_framing: Framing,
    pub now_ms: i64,
    /// Bytes read by the running rule.
    pub work: usize,
}

impl Tools {
    pub fn new(regexes: usize, key_format: Format) -> Self {
        Self {
            selector: Selector::default(),
            searchers: (0..regexes).map(|_| None).collect(),
            key_framing: Framing { format: key_format, name: "key" },
            now_ms: 0,
            work: 0,
        }
    }

    /// Counts one turn of a loop.
    #[inline]
    pub fn turn(&mut self) -> Result<(), Fault> {
        const TURN_BYTES: usize = 16;
        self.work += TURN_BYTES;
        if self.work > WORK_BYTES_MAX { Err(Fault::ReadsTooMuch) } else { Ok(()) }
    }
}

pub struct Context<'a> {
    /// As earlier statements have left it. Its value is `value`'s business, unless it is a tombstone.
    pub record: &'a Record<'a>,
    pub value: Lazy<'a>,
    pub key: Lazy<'a>,
    pub arena: &'a Arena,
    pub tools: &'a mut Tools,
    /// `.`
    pub current: Value<'a>,
    /// `??` and `try` stand in for what is unknown. Elsewhere that would let a fallback filter out a delete.
    pub replaces_unknown: bool,
    pub once: &'a mut [Option<Value<'a>>],
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(
        record: &'a Record<'a>,
        value: Lazy<'a>,
        key: &'a mut Input,
        arena: &'a Arena,
        tools: &'a mut Tools,
    ) -> Self {
        Self { value, key: Lazy::new(key, record.key), ..Self::without_json(record, arena, tools) }
    }

    #[inline]
    pub fn without_json(record: &'a Record<'a>, arena: &'a Arena, tools: &'a mut Tools) -> Self {
        let (value, key, current) = (Lazy::Absent, Lazy::Absent, Value::Missing);
        Self { record, value, key, arena, tools, current, replaces_unknown: false, once: &mut [] }
    }
}

/// For expressions that read nothing but the source topic.
pub fn empty_record(topic: &str) -> Record<'_> {
    Record { key: None, value: None, headers: &[], timestamp: NO_TIMESTAMP, topic, partition: 0, offset: 0 }
}
