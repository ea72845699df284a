//! All that an expression can reach while it is worked out.

use super::input::{Framing, Input, Lazy};
use crate::aggregate::Sample;
use crate::fault::Fault;
use crate::functions::pattern::Searcher;
use crate::json::Selector;
use crate::limits::WORK_BYTES_MAX;
use crate::outside::nowhere;
use crate::value::{Arena, Value};
use crate::{Format, NO_TIMESTAMP, Outside, Record};

/// Scratch space that lasts from record to record.
pub struct Tools {
    pub selector: Selector,
    pub searchers: Vec<Option<Searcher>>,
    pub key_framing: Framing,
    pub now_ms: i64,
    /// Bytes read by the running rule.
    pub work: usize,
    pub sample: Sample,
}

impl Tools {
    pub fn new(regexes: usize, key_format: Format) -> Self {
        Self {
            selector: Selector::default(),
            searchers: (0..regexes).map(|_| None).collect(),
            key_framing: Framing { format: key_format, name: "key" },
            now_ms: 0,
            work: 0,
            sample: Sample::default(),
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

/// Numbered values in the arena, which take no room until one is stored.
#[derive(Default)]
pub struct Slots<'a>(&'a mut [Option<Value<'a>>]);

impl<'a> Slots<'a> {
    #[inline]
    pub fn values(&self) -> &[Option<Value<'a>>] {
        self.0
    }

    pub fn store(&mut self, slot: usize, value: Value<'a>, arena: &'a Arena) -> Result<(), Fault> {
        if slot >= self.0.len() {
            let grown = arena.filled(2 * slot + 1, None)?;
            grown[..self.0.len()].copy_from_slice(self.0);
            self.0 = grown;
        }
        self.0[slot] = Some(value);
        Ok(())
    }

    /// Copies of all that `context` has worked out or inherited, which outlive it.
    pub fn union(context: &Context, arena: &'a Arena) -> Result<Self, Fault> {
        let mut union = Self::default();
        for (slot, value) in context.inherited.iter().enumerate().chain(context.once.0.iter().enumerate()) {
            if let Some(value) = value {
                union.store(slot, arena.keep(*value)?, arena)?;
            }
        }
        Ok(union)
    }
}

pub struct Context<'a> {
    /// As earlier statements have left it. Its value is `value`'s business, unless it is a tombstone.
    pub record: &'a Record<'a>,
    pub value: Lazy<'a>,
    pub key: Lazy<'a>,
    pub arena: &'a Arena,
    pub tools: &'a mut Tools,
    pub outside: &'a mut dyn Outside,
    /// `.`
    pub current: Value<'a>,
    /// `??` and `try` stand in for what is unknown. Elsewhere that would let a fallback filter out a delete.
    pub replaces_unknown: bool,
    /// What loops have worked out once, here and in earlier turns of a wildcard `set`.
    pub once: Slots<'a>,
    pub inherited: &'a [Option<Value<'a>>],
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(
        record: &'a Record<'a>,
        value: Lazy<'a>,
        key: &'a mut Input,
        arena: &'a Arena,
        tools: &'a mut Tools,
        outside: &'a mut dyn Outside,
    ) -> Self {
        Self { value, key: Lazy::new(key, record.key), outside, ..Self::without_json(record, arena, tools) }
    }

    #[inline]
    pub fn without_json(record: &'a Record<'a>, arena: &'a Arena, tools: &'a mut Tools) -> Self {
        let (value, key, current) = (Lazy::Absent, Lazy::Absent, Value::Missing);
        Self {
            record,
            value,
            key,
            arena,
            tools,
            outside: nowhere(),
            current,
            replaces_unknown: false,
            once: Slots::default(),
            inherited: &[],
        }
    }
}

/// For expressions that read nothing but the source topic.
pub fn empty_record(topic: &str) -> Record<'_> {
    Record { key: None, value: None, headers: &[], timestamp: NO_TIMESTAMP, topic, partition: 0, offset: 0 }
}
