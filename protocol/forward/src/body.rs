//! What a batch holds: its records, and the id by which a repeat is known.

use std::io::Read;
use std::ops::Range;

use uuid::Uuid;

use crate::frame::Envelope;
use crate::typed;

pub const EXPANDED_BYTES_MAX: usize = 16 << 20;
/// JSON can be six times as long as the text that it escapes.
pub const JSON_BYTES_MAX: usize = 2 * EXPANDED_BYTES_MAX;
pub const RECORDS_MAX: usize = 100_000;
/// Maps and arrays, inside one value of a record.
pub const NESTING_MAX: usize = 64;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// No batch within the limit has a use for more history, and the decoder reserves all that a frame asks for.
const ZSTD_WINDOW_LOG_MAX: u32 = 25;
/// Buffers that one large batch has grown past this are not kept.
const KEPT_BYTES_MAX: usize = 2 << 20;

/// Why a batch gives no records. It never holds any of the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecodable {
    #[error("it is not zstd with a window of at most 32 MiB")]
    Zstd,
    #[error("it expands past the limit of {} MiB", .0 >> 20)]
    Expansion(usize),
    #[error("a record in it is above the limit of {0} bytes")]
    RecordSize(usize),
    #[error("it has more than {RECORDS_MAX} records")]
    RecordCount,
    #[error("a value in it is nested more than {NESTING_MAX} deep")]
    Nesting,
    #[error("its MessagePack is cut short or malformed")]
    Malformed,
    #[error("a string in it is not UTF-8")]
    Text,
    #[error("it lacks `{0}`")]
    Missing(&'static str),
    #[error("{0}")]
    Shape(&'static str),
}

/// How a collector is told to read bodies. Nothing is guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// A typed record becomes JSON, and a raw envelope is one record.
    Json,
    /// A typed record keeps its bytes, and a raw envelope is one record.
    Msgpack,
    /// Every body is lines, and each that is not blank is a record.
    Ndjson,
}

/// Where a record's parts are.
pub(crate) struct Place {
    pub key: Option<Range<usize>>,
    pub value: Range<usize>,
    pub timestamp_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// A typed record's `AgentId`.
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
    /// A typed record's `CreatedAt`, since 1970.
    pub timestamp_ms: Option<i64>,
}

pub struct Contents<'a> {
    /// `BatchId` if there is one, which an agent keeps over its retries; else the envelope's id.
    pub id: Uuid,
    /// Whether the one record is the whole body.
    pub is_raw: bool,
    keys: &'a [u8],
    values: &'a [u8],
    places: &'a [Place],
}

impl<'a> Contents<'a> {
    #[inline]
    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'a>> + use<'a> {
        let Self { keys, values, places, .. } = *self;
        places.iter().map(move |place| Record {
            key: place.key.clone().map(|key| &keys[key]),
            value: &values[place.value.clone()],
            timestamp_ms: place.timestamp_ms,
        })
    }
}

/// Opens one batch at a time, and keeps its buffers for the next.
pub struct Unpacker {
    reading: Reading,
    record_bytes_max: usize,
    zstd: Option<zstd::zstd_safe::DCtx<'static>>,
    expanded: Vec<u8>,
    json: Vec<u8>,
    places: Vec<Place>,
}

impl Unpacker {
    pub fn new(reading: Reading, record_bytes_max: usize) -> Self {
        Self { reading, record_bytes_max, zstd: None, expanded: Vec::new(), json: Vec::new(), places: Vec::new() }
    }

    /// All of the batch's records, or none.
    #[inline]
    pub fn unpack<'a>(&'a mut self, envelope: &Envelope<'a>) -> Result<Contents<'a>, Undecodable> {
        let Self { reading, record_bytes_max, zstd, expanded, json, places } = self;
        places.clear();
        places.shrink_to(KEPT_BYTES_MAX / size_of::<Place>());
        for buffer in [&mut *expanded, &mut *json] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES_MAX);
        }
        let mut body = envelope.body;
        // No MessagePack map begins so, and some forwarders compress without setting the flag.
        if envelope.is_compressed || (envelope.is_typed && body.starts_with(&ZSTD_MAGIC)) {
            expand(zstd.get_or_insert_default(), body, expanded)?;
            body = expanded;
        }
        let (mut id, mut values) = (envelope.id, body);
        let is_raw = !envelope.is_typed && *reading != Reading::Ndjson;
        if is_raw {
            places.push(Place { key: None, value: 0..body.len(), timestamp_ms: None });
        } else if *reading == Reading::Ndjson {
            split_lines(body, places)?;
        } else {
            let keeps_bytes = *reading == Reading::Msgpack;
            id = typed::read_batch(body, *record_bytes_max, keeps_bytes, json, places)?;
            values = if keeps_bytes { body } else { json };
        }
        if places.iter().any(|place| place.value.len() + place.key.as_ref().map_or(0, Range::len) > *record_bytes_max) {
            return Err(Undecodable::RecordSize(*record_bytes_max));
        }
        Ok(Contents { id, is_raw, keys: body, values, places })
    }
}

fn expand(context: &mut zstd::zstd_safe::DCtx<'static>, body: &[u8], out: &mut Vec<u8>) -> Result<(), Undecodable> {
    context.reset(zstd::zstd_safe::ResetDirective::SessionOnly).map_err(|_| Undecodable::Zstd)?;
    let mut decoder = zstd::Decoder::with_context(body, context);
    decoder.window_log_max(ZSTD_WINDOW_LOG_MAX).map_err(|_| Undecodable::Zstd)?;
    match decoder.take(EXPANDED_BYTES_MAX as u64 + 1).read_to_end(out) {
        Ok(0..=EXPANDED_BYTES_MAX) => Ok(()),
        Ok(_) => Err(Undecodable::Expansion(EXPANDED_BYTES_MAX)),
        Err(_) => Err(Undecodable::Zstd),
    }
}

fn split_lines(body: &[u8], places: &mut Vec<Place>) -> Result<(), Undecodable> {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let mut start = if body.starts_with(BOM) { BOM.len() } else { 0 };
    for end in memchr::memchr_iter(b'\n', body).chain([body.len()]) {
        let line = &body[start..end];
        if !line.trim_ascii_start().is_empty() {
            if places.len() == RECORDS_MAX {
                return Err(Undecodable::RecordCount);
            }
            places.push(Place {
                key: None,
                value: start..end - usize::from(line.ends_with(b"\r")),
                timestamp_ms: None,
            });
        }
        start = end + 1;
    }
    Ok(())
}
