//! Writes records into a new batch.

use std::ops::DerefMut;

use bytes::Bytes;

use super::body::field_length;
use super::{Batch, BatchHeader, Body, Codec, varint};

/// The most that a record takes beyond its body: length, attributes, time and offset.
const RECORD_PREFIX_BYTES_MAX: usize = 5 + 1 + varint::BYTES_MAX + 5;

#[inline]
fn field_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}

/// Gives the position after the field.
#[inline]
fn put_field(out: &mut [u8], at: usize, field: Option<&[u8]>) -> usize {
    let at = varint::put(out, at, field_length(field));
    let bytes = field.unwrap_or_default();
    out[at..at + bytes.len()].copy_from_slice(bytes);
    at + bytes.len()
}

/// Uncompressed records, in a buffer that the caller lends and enlarges.
pub struct BatchBuilder<B> {
    buffer: B,
    len: usize,
    record_count: u32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl<B: DerefMut<Target = [u8]>> BatchBuilder<B> {
    pub fn new(buffer: B) -> Self {
        Self { buffer, len: 0, record_count: 0, base_timestamp: -1, max_timestamp: -1 }
    }

    pub fn records(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub fn record_count(&self) -> u32 {
        self.record_count
    }

    /// An upper bound on the size of the records once one with such a body is added.
    #[inline]
    pub fn bytes_with(&self, body_bytes: usize) -> usize {
        self.len + RECORD_PREFIX_BYTES_MAX + body_bytes
    }

    /// Adds a record. If it does not fit, the records move to a buffer from `allocate`, of at least the size asked for.
    #[inline]
    pub fn push(&mut self, timestamp: i64, body: &[u8], allocate: impl FnOnce(usize) -> B) {
        self.push_body(timestamp, &body.into(), allocate);
    }

    #[inline]
    pub fn push_body(&mut self, timestamp: i64, body: &Body<'_>, allocate: impl FnOnce(usize) -> B) {
        self.push_with(timestamp, body.bytes(), allocate, |out| body.write(out));
    }

    /// Like [`Self::push`], with no copy of the body in between.
    #[inline]
    pub fn push_parts<'a>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone,
        allocate: impl FnOnce(usize) -> B,
    ) {
        let count = headers.len() as i64;
        let header_bytes: usize =
            headers.clone().map(|(name, value)| field_bytes(Some(name)) + field_bytes(value)).sum();
        let body_bytes = field_bytes(key) + field_bytes(value) + varint::size(count) + header_bytes;
        self.push_with(timestamp, body_bytes, allocate, |out| {
            let at = put_field(out, 0, key);
            let at = put_field(out, at, value);
            let at = varint::put(out, at, count);
            headers.fold(at, |at, (name, value)| {
                let at = put_field(out, at, Some(name));
                put_field(out, at, value)
            });
        });
    }

    #[inline(always)]
    fn push_with(
        &mut self,
        timestamp: i64,
        body_bytes: usize,
        allocate: impl FnOnce(usize) -> B,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let needed = self.bytes_with(body_bytes);
        if needed > self.buffer.len() {
            let mut larger = allocate(needed.max(self.len * 2));
            larger[..self.len].copy_from_slice(self.records());
            self.buffer = larger;
        }
        if self.record_count == 0 {
            self.base_timestamp = timestamp;
        }
        self.len += write_record(
            &mut self.buffer[self.len..],
            timestamp.wrapping_sub(self.base_timestamp),
            self.record_count.into(),
            body_bytes,
            fill,
        );
        self.record_count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    /// Ends the batch. `payload` is given the buffer and the length of its records, and gives them back in `codec`.
    pub fn finish(self, codec: Codec, payload: impl FnOnce(B, usize) -> Bytes) -> Batch {
        let header = BatchHeader::new(codec, self.record_count, self.base_timestamp, self.max_timestamp);
        let payload = payload(self.buffer, self.len);
        Batch { header: header.with_checksum(&payload), payload }
    }
}

impl BatchBuilder<Vec<u8>> {
    /// An uncompressed batch of one record with no headers.
    pub fn single(timestamp: i64, key: &[u8], value: &[u8]) -> Batch {
        Self::of_pairs(timestamp, [(key, Some(value))])
    }

    /// An uncompressed batch of these keys and values.
    pub fn of_pairs<'a>(timestamp: i64, pairs: impl IntoIterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> Batch {
        let mut builder = Self::new(Vec::new());
        for (key, value) in pairs {
            builder.push_parts(timestamp, Some(key), value, std::iter::empty(), |len| vec![0; len]);
        }
        builder.finish(Codec::None, |buffer, len| Bytes::from(buffer).slice(..len))
    }
}

/// Gives the number of bytes written.
#[inline(always)]
fn write_record(
    out: &mut [u8],
    timestamp_delta: i64,
    offset_delta: i64,
    body_bytes: usize,
    fill: impl FnOnce(&mut [u8]),
) -> usize {
    let length = 1 + varint::size(timestamp_delta) + varint::size(offset_delta) + body_bytes;
    let at = varint::put(out, 0, length as i64);
    out[at] = 0;
    let at = varint::put(out, at + 1, timestamp_delta);
    let at = varint::put(out, at, offset_delta);
    fill(&mut out[at..at + body_bytes]);
    at + body_bytes
}

/// Adds a record with any offset, which a batch that is sent may not have.
pub(super) fn append_record(out: &mut Vec<u8>, timestamp_delta: i64, offset_delta: i64, body: &[u8]) {
    let start = out.len();
    out.resize(start + RECORD_PREFIX_BYTES_MAX + varint::BYTES_MAX + body.len(), 0);
    let written =
        write_record(&mut out[start..], timestamp_delta, offset_delta, body.len(), |out| out.copy_from_slice(body));
    out.truncate(start + written);
}
