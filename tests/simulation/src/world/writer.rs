//! Writes numbered records to the source, in every shape that a real log holds.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;

use super::World;
use super::routes::{REGIONS, STRICT_BYTES_MAX};
use super::setup::SOURCE;
use crate::kafka::{Batch, Codec, Producer, Record, TopicPartition};
use crate::runtime::{epoch_ms, random_stream};

const DAY_MS: i64 = 86_400_000;
/// Few, so that ids are reused, and apart from any that the cluster hands out.
const PRODUCER_IDS: std::ops::Range<i64> = 1_000_000..1_000_003;

pub(super) struct Writer {
    random: Rng,
    next_id: u64,
    /// Whether each open transaction, by partition and producer id, will commit.
    open: BTreeMap<(i32, i64), bool>,
}

impl Writer {
    pub fn new() -> Self {
        Self { random: random_stream("workload"), next_id: 0, open: BTreeMap::new() }
    }

    fn record(&mut self, padding: usize) -> Record {
        let (id, random) = (self.next_id, &mut self.random);
        self.next_id += 1;
        let (region, user) = (random.choice(REGIONS).unwrap(), random.u8(..8));
        let padding: String = std::iter::repeat_with(|| random.alphanumeric()).take(padding).collect();
        let value =
            format!(r#"{{"id":{id},"region":"{region}","card":"4111","user":"u{user}","padding":"{padding}"}}"#);
        Record {
            key: Some(format!("key-{}", random.u8(..16)).into()),
            value: Some(value.into()),
            headers: vec![("id".into(), Some(id.to_string().into()))],
            timestamp: epoch_ms() - random.i64(0..1000),
        }
    }

    /// Mostly an ordinary record.
    fn odd_record(&mut self, large_share: f32) -> Record {
        let padding = if self.random.f32() < large_share { 2 * STRICT_BYTES_MAX } else { self.random.usize(..200) };
        let mut record = self.record(padding);
        match self.random.u8(..60) {
            0 | 1 => record.value = None,
            2 => record.value = record.value.map(|value| value.slice(..value.len() - 1)),
            3 => record.value = Some(Bytes::new()),
            4 | 5 => record.key = None,
            6 => record.key = Some(Bytes::new()),
            7 => record.timestamp += DAY_MS,
            8 => record.timestamp = -1,
            9 => record.headers.extend([("trace".into(), None), ("trace".into(), Some(Bytes::new()))]),
            _ => {}
        }
        record
    }

    fn odd_batch(&mut self, large_share: f32) -> Batch {
        let count = if self.random.u8(..8) == 0 { self.random.usize(10..40) } else { self.random.usize(1..6) };
        let codec = if self.random.bool() { Codec::None } else { self.random.choice(Codec::ALL).unwrap() };
        let mut batch = Batch::new(codec, (0..count).map(|_| self.odd_record(large_share)).collect());
        match self.random.u8(..16) {
            0 => (batch.is_log_append_time, batch.max_timestamp) = (true, epoch_ms()),
            1 => batch.delete_horizon = Some(epoch_ms() + DAY_MS),
            2 | 3 => batch.records.retain(|_| self.random.bool()),
            _ => {}
        }
        batch
    }
}

impl World {
    /// New records that every rule and every target accepts.
    pub fn records(&self, count: usize) -> Vec<Record> {
        (0..count).map(|_| self.padded_record(8)).collect()
    }

    pub fn padded_record(&self, padding: usize) -> Record {
        self.writer.borrow_mut().record(padding)
    }

    /// Writes one batch of `count` ordinary records.
    pub fn write(&self, partition: i32, count: usize) {
        self.write_batch(partition, Batch::new(Codec::None, self.records(count)), Batch::encode);
    }

    pub fn write_to_all(&self, count: usize) {
        self.source_partitions().iter().for_each(|partition| self.write(partition.index, count));
    }

    pub fn write_batch(&self, partition: i32, mut batch: Batch, encode: impl FnOnce(&Batch) -> Vec<u8>) {
        let will_abort = batch.is_transactional && !self.writer.borrow().open[&(partition, batch.producer.id)];
        let partition = TopicPartition::new(SOURCE, partition);
        batch.base_offset = self.source.state().store(&partition, batch.clone(), encode);
        if !will_abort {
            self.checker().expect(&partition, &batch);
        }
    }

    /// Adds `batch` to the producer's transaction. If that opens one, `commit` says how it will end.
    pub fn write_in_transaction(&self, partition: i32, producer_id: i64, commit: bool, batch: Batch) {
        self.writer.borrow_mut().open.entry((partition, producer_id)).or_insert(commit);
        let producer = Producer { id: producer_id, epoch: 0 };
        self.write_batch(
            partition,
            Batch { is_transactional: true, producer, base_sequence: 0, ..batch },
            Batch::encode,
        );
    }

    pub fn end_transaction(&self, partition: i32, producer_id: i64) {
        let Some(commit) = self.writer.borrow_mut().open.remove(&(partition, producer_id)) else { return };
        let marker = Batch::marker(Producer { id: producer_id, epoch: 0 }, commit, epoch_ms());
        self.source.state().store(&TopicPartition::new(SOURCE, partition), marker, Batch::encode);
    }

    pub fn end_transactions(&self) {
        let open: Vec<_> = self.writer.borrow().open.keys().copied().collect();
        open.into_iter().for_each(|(partition, producer_id)| self.end_transaction(partition, producer_id));
    }

    /// Writes a batch of any shape to any partition, and may open or end a transaction there.
    pub fn write_anything(&self) {
        let mut random = self.writer.borrow_mut().random.fork();
        let partition = random.i32(0..self.source_partitions().len() as i32);
        let batch = self.writer.borrow_mut().odd_batch(self.setup.large_share);
        if random.f32() < self.setup.transactional_share {
            self.write_in_transaction(partition, random.i64(PRODUCER_IDS), random.bool(), batch);
        } else {
            self.write_batch(partition, batch, Batch::encode);
        }
        self.end_transaction(partition, random.i64(PRODUCER_IDS));
    }
}
