//! Record batches, read and written with no code of the product's, so that a shared mistake cannot hide.

use bytes::{Buf, BufMut, Bytes};
use crc_fast::{CrcAlgorithm, checksum};
use kafka_protocol::ResponseError;

use super::codec::Codec;

pub const HEADER_BYTES: usize = 61;
const CRC_AT: usize = 17;
const CHECKED_FROM: usize = 21;

const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;
const DELETE_HORIZON: u16 = 1 << 6;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
    pub timestamp: i64,
}

impl Record {
    /// The last header of that name, as text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(key, _)| key == name)?;
        str::from_utf8(value.as_deref()?).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    pub const NONE: Self = Self { id: -1, epoch: -1 };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub base_offset: i64,
    pub codec: Codec,
    pub is_log_append_time: bool,
    pub is_transactional: bool,
    pub is_control: bool,
    pub delete_horizon: Option<i64>,
    pub last_offset_delta: i32,
    pub max_timestamp: i64,
    pub producer: Producer,
    pub base_sequence: i32,
    /// Each with its offset delta.
    pub records: Vec<(i32, Record)>,
}

impl Batch {
    pub fn new(codec: Codec, records: Vec<Record>) -> Self {
        Self {
            base_offset: 0,
            codec,
            is_log_append_time: false,
            is_transactional: false,
            is_control: false,
            delete_horizon: None,
            last_offset_delta: records.len() as i32 - 1,
            max_timestamp: records.iter().map(|record| record.timestamp).max().unwrap_or(-1),
            producer: Producer::NONE,
            base_sequence: -1,
            records: (0..).zip(records).collect(),
        }
    }

    /// The batch that ends a transaction.
    pub fn marker(producer: Producer, commit: bool, timestamp: i64) -> Self {
        let key = Some(vec![0, 0, 0, u8::from(commit)].into());
        let record = Record { key, value: Some(vec![0; 6].into()), headers: Vec::new(), timestamp };
        Self { is_control: true, is_transactional: true, producer, ..Self::new(Codec::None, vec![record]) }
    }

    /// For a marker, whether it commits.
    pub fn verdict(&self) -> Option<bool> {
        let (_, record) = self.records.first().filter(|_| self.is_control)?;
        Some(record.key.as_ref()?[3] == 1)
    }

    pub fn last_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub fn last_sequence(&self) -> i32 {
        self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }

    /// The records as a consumer sees them, each with its offset.
    pub fn consumed(&self) -> impl Iterator<Item = (i64, Record)> {
        self.records.iter().map(|(delta, record)| {
            let timestamp = if self.is_log_append_time { self.max_timestamp } else { record.timestamp };
            (self.base_offset + i64::from(*delta), Record { timestamp, ..record.clone() })
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let first_timestamp = self.records.first().map_or(-1, |(_, record)| record.timestamp);
        let base_timestamp = self.delete_horizon.unwrap_or(first_timestamp);
        let mut plain = Vec::new();
        for (delta, record) in &self.records {
            put_field(&mut plain, Some(&encode_record(record, *delta, base_timestamp)));
        }
        let payload = if self.records.is_empty() { plain } else { self.codec.compress(&plain) };
        let flags = [
            (self.is_log_append_time, LOG_APPEND_TIME),
            (self.is_transactional, TRANSACTIONAL),
            (self.is_control, CONTROL),
            (self.delete_horizon.is_some(), DELETE_HORIZON),
        ];
        let codec = if self.records.is_empty() { Codec::None } else { self.codec };

        let mut bytes = Vec::new();
        bytes.put_i64(self.base_offset);
        bytes.put_u32(0);
        bytes.put_i32(-1);
        bytes.put_u8(2);
        bytes.put_u32(0);
        bytes.put_u16(flags.iter().filter(|(is_set, _)| *is_set).fold(codec.bits().into(), |all, (_, bit)| all | bit));
        bytes.put_i32(self.last_offset_delta);
        bytes.put_i64(base_timestamp);
        bytes.put_i64(self.max_timestamp);
        bytes.put_i64(self.producer.id);
        bytes.put_i16(self.producer.epoch);
        bytes.put_i32(self.base_sequence);
        bytes.put_i32(self.records.len() as i32);
        bytes.extend(payload);
        seal(&mut bytes);
        bytes
    }

    /// Reads exactly one batch, and fails as a broker would.
    pub fn decode(bytes: &[u8]) -> Result<Self, ResponseError> {
        let (mut header, payload) = bytes.split_at_checked(HEADER_BYTES).ok_or(ResponseError::CorruptMessage)?;
        let (base_offset, length, _leader_epoch) = (header.get_i64(), header.get_u32(), header.get_i32());
        if length as usize + 12 != bytes.len() || header.get_u8() != 2 {
            return Err(ResponseError::InvalidRecord);
        }
        if header.get_u32() != crc(bytes) {
            return Err(ResponseError::CorruptMessage);
        }
        let (attributes, last_offset_delta) = (header.get_u16(), header.get_i32());
        let (base_timestamp, max_timestamp) = (header.get_i64(), header.get_i64());
        let producer = Producer { id: header.get_i64(), epoch: header.get_i16() };
        let (base_sequence, count) = (header.get_i32(), header.get_i32());

        let codec = Codec::of(attributes as u8 & 7, payload).ok_or(ResponseError::UnknownServerError)?;
        let mut plain = Bytes::from(codec.decompress(payload).ok_or(ResponseError::UnknownServerError)?);
        let records: Option<_> = (0..count).map(|_| decode_record(&mut plain, base_timestamp)).collect();
        Ok(Self {
            base_offset,
            codec,
            is_log_append_time: attributes & LOG_APPEND_TIME != 0,
            is_transactional: attributes & TRANSACTIONAL != 0,
            is_control: attributes & CONTROL != 0,
            delete_horizon: (attributes & DELETE_HORIZON != 0).then_some(base_timestamp),
            last_offset_delta,
            max_timestamp,
            producer,
            base_sequence,
            records: records.filter(|_| plain.is_empty()).ok_or(ResponseError::InvalidRecord)?,
        })
    }
}

/// Makes a batch's length and checksum agree with its bytes.
pub fn seal(bytes: &mut [u8]) {
    let (length, crc) = (bytes.len() as u32 - 12, crc(bytes));
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[CRC_AT..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
}

fn crc(bytes: &[u8]) -> u32 {
    checksum(CrcAlgorithm::Crc32Iscsi, &bytes[CHECKED_FROM..]) as u32
}

fn encode_record(record: &Record, offset_delta: i32, base_timestamp: i64) -> Vec<u8> {
    let mut body = vec![0];
    put_varint(&mut body, record.timestamp - base_timestamp);
    put_varint(&mut body, offset_delta.into());
    put_field(&mut body, record.key.as_deref());
    put_field(&mut body, record.value.as_deref());
    put_varint(&mut body, record.headers.len() as i64);
    for (name, value) in &record.headers {
        put_field(&mut body, Some(name));
        put_field(&mut body, value.as_deref());
    }
    body
}

fn decode_record(input: &mut Bytes, base_timestamp: i64) -> Option<(i32, Record)> {
    let body = &mut get_field(input)??;
    body.try_get_u8().ok()?;
    let timestamp = base_timestamp.checked_add(get_varint(body)?)?;
    let offset_delta = get_varint(body)?.try_into().ok()?;
    let (key, value) = (get_field(body)?, get_field(body)?);
    let headers = (0..get_varint(body)?).map(|_| Some((get_field(body)??, get_field(body)?))).collect::<Option<_>>()?;
    body.is_empty().then_some((offset_delta, Record { key, value, headers, timestamp }))
}

fn put_varint(output: &mut Vec<u8>, number: i64) {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    while rest >= 0x80 {
        output.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    output.push(rest as u8);
}

fn get_varint(input: &mut Bytes) -> Option<i64> {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let byte = input.try_get_u8().ok()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}

fn put_field(output: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(output, field.map_or(-1, |bytes| bytes.len() as i64));
    output.extend_from_slice(field.unwrap_or_default());
}

/// `None` for bad input, and `Some(None)` for a null.
fn get_field(input: &mut Bytes) -> Option<Option<Bytes>> {
    match get_varint(input)? {
        -1 => Some(None),
        len => usize::try_from(len).ok().filter(|len| *len <= input.len()).map(|len| Some(input.split_to(len))),
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    fn records() -> Vec<Record> {
        let headers = vec![("trace".into(), None)];
        vec![
            Record { key: Some("k".into()), value: Some(vec![7; 5000].into()), headers, timestamp: 1000 },
            Record { key: None, value: Some("".into()), headers: Vec::new(), timestamp: 5 },
        ]
    }

    #[test]
    fn another_decoder_reads_what_the_model_writes() {
        let mut bytes = Bytes::from(Batch::new(Codec::None, records()).encode());
        let theirs = RecordBatchDecoder::decode(&mut bytes).unwrap().records;
        let theirs: Vec<_> = theirs.into_iter().map(|record| (record.key, record.value, record.timestamp)).collect();
        let ours: Vec<_> = records().into_iter().map(|record| (record.key, record.value, record.timestamp)).collect();
        assert_eq!(theirs, ours);
    }

    #[test]
    fn every_codec_round_trips_and_a_flipped_bit_is_caught() {
        for codec in Codec::ALL {
            let batch = Batch::new(codec, records());
            let mut bytes = batch.encode();
            assert_eq!(Batch::decode(&bytes), Ok(batch));
            bytes[HEADER_BYTES] ^= 1;
            assert_eq!(Batch::decode(&bytes), Err(ResponseError::CorruptMessage));
        }
    }
}
