//! Gathers values into batches that fit a frame.

use bytes::Bytes;
use serde::de::IgnoredAny;
use uuid::Uuid;

use crate::body::{NESTING_MAX, Undecodable};
use crate::forwarder::Batch;
use crate::frame::ENVELOPE_BYTES;
use crate::typed::{self, Origin};

/// Larger batches save nothing more, and a window of them is held for every connection.
const BATCH_BYTES_MAX: usize = 256 << 10;
const BATCH_RECORDS_MAX: u32 = 10_000;
/// The most that a typed batch takes beyond its records.
const HEAD_BYTES_MAX: usize = 96;
const ZSTD_LEVEL: i32 = 1;

/// What a value is, and so how it travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A JSON object, which becomes the fields of a typed record.
    Typed,
    /// Any bytes, in an envelope of their own.
    Raw,
    /// A line, in a TypedBatch whose body is lines.
    Ndjson,
    /// A typed record's own bytes.
    Msgpack,
}

/// Why a value cannot be sent. It never holds any of the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("the value is not a JSON object")]
    NotAnObject,
    #[error("the value is nested more than {NESTING_MAX} deep")]
    Nesting,
    #[error("the value is blank, or has a line break and is not JSON")]
    NotALine,
    #[error("the value is not a typed record: {0}")]
    NotARecord(Undecodable),
    #[error("the record does not fit a frame of {0} bytes")]
    TooLarge(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub format: Format,
    pub frame_bytes_max: usize,
}

/// A batch that is still taking records.
#[derive(Default)]
pub struct Draft {
    records: Vec<u8>,
    count: u32,
    created_ms: i64,
}

impl Draft {
    /// `record` comes from [`Packing::encode`].
    pub fn push(&mut self, record: &[u8], created_ms: i64) {
        self.records.extend_from_slice(record);
        (self.count, self.created_ms) = (self.count + 1, created_ms);
    }

    pub fn records(&self) -> &[u8] {
        &self.records
    }
}

impl Packing {
    fn records_bytes_max(self) -> usize {
        let is_typed = matches!(self.format, Format::Typed | Format::Msgpack);
        self.frame_bytes_max.saturating_sub(ENVELOPE_BYTES + if is_typed { HEAD_BYTES_MAX } else { 0 })
    }

    /// The bytes that stand for `value` in a batch.
    pub fn encode<'a>(self, origin: &Origin<'_>, value: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<&'a [u8], Unfit> {
        let fitting = |record: &'a [u8]| {
            (record.len() <= self.records_bytes_max()).then_some(record).ok_or(Unfit::TooLarge(self.frame_bytes_max))
        };
        scratch.clear();
        match self.format {
            Format::Raw => return fitting(value),
            Format::Msgpack => {
                typed::check_record(fitting(value)?, scratch).map_err(Unfit::NotARecord)?;
                return Ok(value);
            }
            Format::Typed => typed::write_record(scratch, origin, value)?,
            Format::Ndjson => write_line(scratch, value)?,
        }
        fitting(scratch)
    }

    /// Whether `record` may join a draft that has some already.
    pub fn has_room(self, draft: &Draft, record: &[u8]) -> bool {
        self.format != Format::Raw
            && draft.count < BATCH_RECORDS_MAX
            && draft.records.len() + record.len() <= self.records_bytes_max().min(BATCH_BYTES_MAX)
    }
}

/// JSON has line breaks only between its tokens, where a space means the same.
fn write_line(out: &mut Vec<u8>, value: &[u8]) -> Result<(), Unfit> {
    out.extend_from_slice(value);
    let has_break = memchr::memchr2(b'\n', b'\r', value).is_some();
    if value.trim_ascii_start().is_empty() || (has_break && serde_json::from_slice::<IgnoredAny>(value).is_err()) {
        return Err(Unfit::NotALine);
    }
    memchr::memchr2_iter(b'\n', b'\r', value).for_each(|at| out[at] = b' ');
    out.push(b'\n');
    Ok(())
}

/// Ends drafts, and keeps its buffers and codec state for the next.
pub struct Sealer {
    format: Format,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    body: Vec<u8>,
    compressed: Vec<u8>,
}

impl Sealer {
    pub fn new(format: Format, compresses: bool) -> Self {
        let zstd = compresses.then(|| zstd::bulk::Compressor::new(ZSTD_LEVEL).expect("the level is valid"));
        Self { format, zstd, body: Vec::new(), compressed: Vec::new() }
    }

    /// `id` is both the envelope's and the `BatchId`. `store` makes the copy of the body that is kept.
    pub fn seal(&mut self, draft: &Draft, id: Uuid, store: impl FnOnce(&[u8]) -> Bytes) -> Batch {
        let mut body = draft.records();
        if matches!(self.format, Format::Typed | Format::Msgpack) {
            self.body.clear();
            typed::write_batch_head(&mut self.body, id, draft.created_ms, draft.count);
            self.body.extend_from_slice(body);
            body = &self.body;
        }
        self.compressed.clear();
        self.compressed.reserve(body.len());
        // A body that does not shrink goes as it is, and so fits its frame either way.
        let compressed = self.zstd.as_mut().and_then(|zstd| zstd.compress_to_buffer(body, &mut self.compressed).ok());
        let is_compressed = compressed.is_some_and(|bytes| bytes < body.len());
        let body = store(if is_compressed { &self.compressed } else { body });
        Batch { is_typed: self.format != Format::Raw, is_compressed, id, body }
    }
}
