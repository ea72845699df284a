//! Writes the message sets that Kafka stored before 0.11 (magic 0 and 1), which old logs still serve.

use bytes::BufMut;
use crc_fast::{CrcAlgorithm, checksum};

use super::batch::{Batch, Record};
use super::codec::Codec;

const LOG_APPEND_TIME: u8 = 1 << 3;

/// The records of `batch` in an old format, which has no headers, and under magic 0 no timestamps.
pub fn encode(batch: &Batch, magic: u8) -> Vec<u8> {
    let time_bit = if batch.is_log_append_time { LOG_APPEND_TIME } else { 0 };
    let mut set = Vec::new();
    if batch.codec == Codec::None {
        batch.consumed().for_each(|(offset, record)| put_message(&mut set, offset, magic, time_bit, &record));
        return set;
    }
    let first_inner_offset = if magic == 0 { batch.base_offset } else { 0 };
    for (delta, record) in &batch.records {
        put_message(&mut set, first_inner_offset + i64::from(*delta), magic, 0, record);
    }
    let mut packed = batch.codec.compress(&set);
    if (magic, batch.codec) == (0, Codec::Lz4) {
        // Those clients summed the wrong bytes for the frame's header checksum.
        packed[6] ^= 0x5a;
    }
    let wrapper = Record { value: Some(packed.into()), timestamp: batch.max_timestamp, ..Record::default() };
    set.clear();
    put_message(&mut set, batch.last_offset(), magic, batch.codec.bits() | time_bit, &wrapper);
    set
}

fn put_message(set: &mut Vec<u8>, offset: i64, magic: u8, attributes: u8, record: &Record) {
    let mut body = vec![magic, attributes];
    if magic == 1 {
        body.put_i64(record.timestamp);
    }
    for field in [&record.key, &record.value] {
        body.put_i32(field.as_ref().map_or(-1, |bytes| bytes.len() as i32));
        body.extend_from_slice(field.as_deref().unwrap_or_default());
    }
    set.put_i64(offset);
    set.put_u32(body.len() as u32 + 4);
    set.put_u32(checksum(CrcAlgorithm::Crc32IsoHdlc, &body) as u32);
    set.extend(body);
}
