//! Builds a partition's part of a fetch response, damages it, and reads it as a lane does. Checksums are worked out
//! after the damage, or the fuzzer would never get past them.
#![no_main]

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};
use libfuzzer_sys::arbitrary::{self, Arbitrary};
use weir_kafka::batch::{Batch, BatchBuilder, Codec, Compressor, Corrupt, Decoder, HEADER_BYTES, Stamp, encode_body};
use weir_kafka::fetch::CommittedBatches;

#[derive(Arbitrary, Debug)]
struct Response {
    entries: Vec<Entry>,
    /// Producers and first offsets.
    aborted: Vec<(u8, u8)>,
    high_watermark: Option<i64>,
    tail: Vec<u8>,
}

#[derive(Arbitrary, Debug)]
struct Entry {
    magic: u8,
    codec: u8,
    producer: u8,
    is_transactional: bool,
    gap: u8,
    records: Vec<Record>,
    /// To the records, then to the compressed payload, then to the whole entry.
    damage: [Damage; 3],
}

type Field = Option<Vec<u8>>;

#[derive(Arbitrary, Clone, Debug, PartialEq)]
struct Record {
    timestamp: i64,
    key: Field,
    value: Field,
    headers: Vec<(Vec<u8>, Field)>,
}

#[derive(Arbitrary, Debug, PartialEq)]
enum Damage {
    None,
    Overwrite(Vec<(u8, Vec<u8>)>),
    Truncate(u8),
    Replace(Vec<u8>),
}

impl Damage {
    fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        match self {
            Self::None => {}
            Self::Overwrite(patches) => {
                for (at, patch) in patches {
                    bytes.iter_mut().skip(usize::from(*at)).zip(patch).for_each(|(old, new)| *old = *new);
                }
            }
            Self::Truncate(by) => bytes.truncate(bytes.len().saturating_sub(usize::from(*by))),
            Self::Replace(other) => bytes.clone_from(other),
        }
        bytes
    }
}

impl Entry {
    fn codec(&self) -> Codec {
        // The old formats predate zstd.
        Codec::ALL[usize::from(self.codec) % if self.magic % 3 == 2 { 5 } else { 4 }]
    }

    fn payload(&self, records: &[u8], compressor: &mut Compressor) -> Vec<u8> {
        self.damage[1].apply(compressor.compress(self.codec(), &self.damage[0].apply(records)))
    }

    /// Its bytes, and the records that they hold if they are not damaged.
    fn encode(&self, offset: i64, compressor: &mut Compressor) -> (Vec<u8>, Vec<Record>) {
        let (bytes, records) = match self.magic % 3 {
            2 => (self.encode_batch(offset, compressor), self.records.clone()),
            magic => self.encode_messages(magic, offset, compressor),
        };
        let mut bytes = self.damage[2].apply(&bytes);
        match bytes.get(16) {
            Some(2) if bytes.len() > 21 => {
                let checksum = crc_fast::crc32_iscsi(&bytes[21..]);
                bytes[17..21].copy_from_slice(&checksum.to_be_bytes());
            }
            Some(_) if self.damage[2] != Damage::None => seal_message(&mut bytes),
            _ => {}
        }
        (bytes, records)
    }

    fn encode_batch(&self, offset: i64, compressor: &mut Compressor) -> Vec<u8> {
        let (mut builder, mut body) = (BatchBuilder::new(Vec::new()), Vec::new());
        for record in &self.records {
            let headers = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
            encode_body(&mut body, record.key.as_deref(), record.value.as_deref(), headers);
            builder.push(record.timestamp, &body, |length| vec![0; length]);
        }
        let batch = builder.finish(self.codec(), |buffer, length| self.payload(&buffer[..length], compressor).into());
        let stamp = Stamp { producer_id: self.producer.into(), transactional: self.is_transactional, ..Stamp::NONE };
        [&offset.to_be_bytes(), &restamped(&batch, stamp)[8..]].concat()
    }

    fn encode_messages(&self, magic: u8, offset: i64, compressor: &mut Compressor) -> (Vec<u8>, Vec<Record>) {
        let in_format = |record: &Record| Record {
            timestamp: if magic == 0 { -1 } else { record.timestamp },
            headers: Vec::new(),
            ..record.clone()
        };
        let records: Vec<_> = self.records.iter().map(in_format).collect();
        let first = if magic == 1 && self.codec() != Codec::None { 0 } else { offset };
        let inner: Vec<_> =
            records.iter().zip(first..).flat_map(|(record, at)| message(magic, 0, at, record)).collect();
        let payload = self.payload(&inner, compressor);
        if self.codec() == Codec::None {
            return (payload, records);
        }
        let wrapper = Record { timestamp: 0, key: None, value: Some(payload), headers: Vec::new() };
        (message(magic, self.codec() as u8, offset + records.len() as i64 - 1, &wrapper), records)
    }
}

fn message(magic: u8, attributes: u8, offset: i64, record: &Record) -> Vec<u8> {
    let mut bytes = [&offset.to_be_bytes()[..], &[0; 8], &[magic, attributes]].concat();
    if magic == 1 {
        bytes.put_i64(record.timestamp);
    }
    for field in [&record.key, &record.value] {
        bytes.put_i32(field.as_ref().map_or(-1, |field| field.len() as i32));
        bytes.extend(field.iter().flatten());
    }
    seal_message(&mut bytes);
    bytes
}

fn seal_message(bytes: &mut [u8]) {
    let (length, checksum) = (bytes.len() as u32 - 12, crc_fast::crc32_iso_hdlc(&bytes[16..]));
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[12..16].copy_from_slice(&checksum.to_be_bytes());
}

fn restamped(batch: &Batch, stamp: Stamp) -> Vec<u8> {
    [&batch.header.stamped(stamp, batch.payload.len())[..], &batch.payload].concat()
}

fn decode(batch: &Batch, decoder: &mut Decoder) -> Result<Vec<(i64, Record)>, Corrupt> {
    let mut records = Vec::new();
    decoder.for_each(batch, |record| {
        let headers = record.headers().map(|(name, value)| (name.to_vec(), value.map(Vec::from))).collect();
        let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
        records.push((record.offset, Record { timestamp: record.timestamp, key, value, headers }));
    })?;
    Ok(records)
}

/// Whatever the bytes: offsets rise, and a batch that is forwarded reads the same at the target.
fn read(data: &mut PartitionData, decoder: &mut Decoder) -> Result<Vec<(i64, Record)>, Corrupt> {
    let (mut batches, mut all, mut position) = (CommittedBatches::new(data, 0), Vec::new(), 0);
    while let Some(fetched) = batches.next_batch()? {
        assert!(fetched.next_offset > position);
        position = fetched.next_offset;
        let Some(batch) = fetched.batch else { continue };
        let records = decode(&batch, decoder)?;
        assert!(records.is_sorted_by(|earlier, later| earlier.0 < later.0));
        assert!(records.iter().all(|(offset, _)| (0..position).contains(offset)));
        if batch.header.is_forwardable() {
            let mut sent = Bytes::from(restamped(&batch, Stamp::NONE));
            assert_eq!(sent.len(), HEADER_BYTES + batch.payload.len());
            let arrived = decode(&Batch::take(&mut sent).unwrap().unwrap(), decoder).unwrap();
            assert!(arrived.into_iter().eq((0..).zip(records.iter().map(|(_, record)| record.clone()))));
        }
        all.extend(records);
    }
    Ok(all)
}

thread_local! {
    /// Kept from one input to the next, as a worker keeps them, so that state left by a failure is exercised too.
    static CODECS: std::cell::RefCell<(Compressor, Decoder)> = Default::default();
}

libfuzzer_sys::fuzz_target!(|response: Response| CODECS.with_borrow_mut(|(compressor, decoder)| {
    let (mut bytes, mut expected, mut offset) = (Vec::new(), Vec::new(), 0);
    for entry in response.entries.iter().filter(|entry| !entry.records.is_empty()) {
        offset += i64::from(entry.gap);
        let (encoded, records) = entry.encode(offset, compressor);
        bytes.extend(encoded);
        let next = offset + records.len() as i64;
        // No marker ends a transaction here, so all that follows its first offset is aborted.
        let aborts = |&(producer, first): &(u8, u8)| producer == entry.producer && i64::from(first) < next;
        if !(entry.magic % 3 == 2 && entry.is_transactional && response.aborted.iter().any(aborts)) {
            expected.extend((offset..).zip(records));
        }
        offset = next;
    }
    bytes.extend(&response.tail);
    let aborted = response.aborted.iter().map(|&(producer, first)| {
        AbortedTransaction::default().with_producer_id(i64::from(producer).into()).with_first_offset(first.into())
    });
    let mut data = PartitionData::default()
        .with_records(Some(bytes.into()))
        .with_aborted_transactions(Some(aborted.collect()))
        .with_high_watermark(response.high_watermark.unwrap_or(i64::MAX));
    let outcome = read(&mut data, decoder);
    let is_whole = response.entries.iter().flat_map(|entry| &entry.damage).all(|damage| *damage == Damage::None);
    if is_whole && response.high_watermark.is_none() && response.tail.len() <= 16 {
        assert_eq!(outcome, Ok(expected));
    }
}));
