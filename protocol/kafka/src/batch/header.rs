//! The 61 bytes in front of a batch's records, and its checksum.

use bytes::{Buf, BufMut};

use super::checksum::{crc32c, extend, shift};
use super::{Codec, Corrupt, PREFIX_BYTES};

pub const HEADER_BYTES: usize = 61;

const CRC_AT: usize = 17;
/// The checksum covers everything from here on.
const ATTRIBUTES_AT: usize = 21;

pub(super) const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: i64,
    /// -1 where the broker keeps no epochs.
    pub leader_epoch: i32,
    pub magic: u8,
    pub codec: Codec,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub record_count: u32,
    pub(super) attributes: u16,
    pub(super) producer_epoch: i16,
    pub(super) base_sequence: i32,
    pub(super) crc: u32,
}

/// Who sends a batch, and its place in their sequence.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub transactional: bool,
}

impl Stamp {
    /// A producer without idempotence.
    pub const NONE: Self = Self { producer_id: -1, producer_epoch: -1, base_sequence: -1, transactional: false };
}

impl BatchHeader {
    /// The header of `record_count` records numbered from zero, before its checksum is known.
    pub(super) fn new(codec: Codec, record_count: u32, base_timestamp: i64, max_timestamp: i64) -> Self {
        Self {
            base_offset: 0,
            leader_epoch: -1,
            magic: 2,
            codec,
            last_offset_delta: record_count.cast_signed() - 1,
            base_timestamp,
            max_timestamp,
            producer_id: -1,
            record_count,
            attributes: codec as u16,
            producer_epoch: -1,
            base_sequence: -1,
            crc: 0,
        }
    }

    /// Reads the header of a whole batch in format 2, and checks the batch against it.
    pub(super) fn read_checked(batch: &[u8]) -> Result<Self, Corrupt> {
        let mut bytes = &batch[..HEADER_BYTES];
        let base_offset = bytes.get_i64();
        bytes.advance(4);
        let (leader_epoch, magic, crc) = (bytes.get_i32(), bytes.get_u8(), bytes.get_u32());
        if crc != crc32c(&batch[ATTRIBUTES_AT..]) {
            return Err(Corrupt::Checksum);
        }
        let attributes = bytes.get_u16();
        let header = Self {
            base_offset,
            leader_epoch,
            magic,
            crc,
            attributes,
            codec: Codec::from_attributes(attributes).ok_or(Corrupt::UnknownCodec)?,
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer_id: bytes.get_i64(),
            producer_epoch: bytes.get_i16(),
            base_sequence: bytes.get_i32(),
            record_count: bytes.get_u32(),
        };
        let span = i64::from(header.last_offset_delta) + 1;
        let possible = base_offset >= 0 && base_offset.checked_add(span).is_some();
        (possible && span >= i64::from(header.record_count)).then_some(header).ok_or(Corrupt::Header)
    }

    /// Where reading goes on after this batch, whatever compaction has left of it.
    pub fn next_offset(&self) -> i64 {
        self.base_offset + (i64::from(self.last_offset_delta) + 1)
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether every record's time is `max_timestamp`, whatever its own field says.
    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    /// Whether a broker takes the payload as it is, and its readers then see the same records.
    pub fn is_forwardable(&self) -> bool {
        let dense = self.record_count > 0 && i64::from(self.record_count) == i64::from(self.last_offset_delta) + 1;
        self.magic == 2 && dense && !self.is_control() && !self.has_log_append_time()
    }

    pub(super) fn with_checksum(mut self, payload: &[u8]) -> Self {
        self.crc = extend(crc32c(&self.encode(payload.len())[ATTRIBUTES_AT..]), payload);
        self
    }

    /// The header to send in front of a payload of `payload_bytes`.
    ///
    /// The checksum is patched, not recomputed: the payload is not read again, and damage to it since it was checked
    /// still fails at the broker. Every attribute but the codec is cleared, so that the source's deadline for
    /// tombstones does not apply on the target.
    pub fn stamped(&self, stamp: Stamp, payload_bytes: usize) -> [u8; HEADER_BYTES] {
        let stamped = Self {
            base_offset: 0,
            leader_epoch: -1,
            attributes: self.codec as u16 | if stamp.transactional { TRANSACTIONAL } else { 0 },
            producer_id: stamp.producer_id,
            producer_epoch: stamp.producer_epoch,
            base_sequence: stamp.base_sequence,
            ..*self
        };
        let (old, mut new) = (self.encode(payload_bytes), stamped.encode(payload_bytes));
        let difference = crc32c(&old[ATTRIBUTES_AT..]) ^ crc32c(&new[ATTRIBUTES_AT..]);
        let crc = self.crc ^ shift(difference, payload_bytes);
        new[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&crc.to_be_bytes());
        new
    }

    pub(crate) fn encode(&self, payload_bytes: usize) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset);
        out.put_u32((HEADER_BYTES - PREFIX_BYTES + payload_bytes) as u32);
        out.put_i32(self.leader_epoch);
        out.put_u8(self.magic);
        out.put_u32(self.crc);
        out.put_u16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_u32(self.record_count);
        bytes
    }
}
