//! Message formats 0 and 1, which logs written before Kafka 0.11 still hold. They are read, never written.

use bytes::{Buf, Bytes};

use super::builder::append_record;
use super::header::LOG_APPEND_TIME;
use super::inflate::Inflater;
use super::{Batch, BatchHeader, Codec, Corrupt, RECORD_BYTES_MAX, encode_body};

/// Offset, length, checksum, magic, attributes, and a null key and value.
pub(super) const MESSAGE_BYTES_MIN: usize = 26;

struct Message<'a> {
    offset: i64,
    magic: u8,
    attributes: u16,
    timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl<'a> Message<'a> {
    fn take(bytes: &mut &'a [u8]) -> Result<Self, Corrupt> {
        let offset = bytes.try_get_i64().map_err(|_| Corrupt::Record)?;
        let mut message = take_field(bytes).flatten().ok_or(Corrupt::Record)?;
        if message.try_get_u32().ok() != Some(crc_fast::crc32_iso_hdlc(message)) {
            return Err(Corrupt::Checksum);
        }
        Self::parse(offset, message).ok_or(Corrupt::Record)
    }

    fn parse(offset: i64, mut bytes: &'a [u8]) -> Option<Self> {
        let magic = bytes.try_get_u8().ok().filter(|magic| *magic < 2)?;
        let attributes = bytes.try_get_u8().ok()?.into();
        let timestamp = if magic == 1 { bytes.try_get_i64().ok()? } else { -1 };
        let (key, value) = (take_field(&mut bytes)?, take_field(&mut bytes)?);
        let whole = bytes.is_empty() && (0..i64::MAX).contains(&offset);
        whole.then_some(Self { offset, magic, attributes, timestamp, key, value })
    }
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match bytes.try_get_i32().ok()? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

/// Describes a message as a batch of one at its offset. A compressed one carries the offset of the last inside it.
pub(super) fn read_checked(mut bytes: &[u8]) -> Result<BatchHeader, Corrupt> {
    let message = Message::take(&mut bytes)?;
    let codec = Codec::from_attributes(message.attributes).ok_or(Corrupt::UnknownCodec)?;
    Ok(BatchHeader {
        base_offset: message.offset,
        magic: message.magic,
        attributes: message.attributes & LOG_APPEND_TIME,
        ..BatchHeader::new(codec, 1, message.timestamp, message.timestamp)
    })
}

/// Rewrites a message, or those inside it, as uncompressed records of format 2.
pub(super) fn convert(
    batch: &Batch,
    inflater: &mut Inflater,
    window: &mut Vec<u8>,
) -> Result<(BatchHeader, Bytes), Corrupt> {
    let outer = Message::take(&mut &batch.payload[..])?;
    let messages = match batch.header.codec {
        Codec::None => &batch.payload[..],
        codec => {
            inflater.open(codec, batch.payload.slice_ref(outer.value.ok_or(Corrupt::Record)?))?;
            let mut len = 0;
            while !inflater.has_ended() {
                len += inflater.fill(window, len)?;
                if len > RECORD_BYTES_MAX {
                    return Err(Corrupt::TooLarge);
                }
            }
            &window[..len]
        }
    };

    let (mut rest, mut records, mut body) = (messages, Vec::new(), Vec::new());
    let (mut first_offset, mut last_offset, mut record_count) = (None, 0, 0);
    while !rest.is_empty() {
        let message = Message::take(&mut rest)?;
        encode_body(&mut body, message.key, message.value, std::iter::empty());
        let first_offset = *first_offset.get_or_insert(message.offset);
        append_record(&mut records, message.timestamp, message.offset - first_offset, &body);
        (last_offset, record_count) = (message.offset, record_count + 1);
    }

    // Inner offsets are absolute in format 0 and relative in format 1. In both, the last is the outer one.
    let span = last_offset - first_offset.ok_or(Corrupt::Count)?;
    let last_offset_delta = i32::try_from(span).ok().filter(|_| (0..=outer.offset).contains(&span));
    let last_offset_delta = last_offset_delta.ok_or(Corrupt::Offsets)?;
    let header = BatchHeader {
        base_offset: outer.offset - span,
        last_offset_delta,
        base_timestamp: 0,
        record_count,
        ..batch.header
    };
    Ok((header, records.into()))
}
