//! Reading a topic back with librdkafka, as a `read_committed` consumer that checks checksums.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers, Message};

use crate::kafka::CALL_TIME;
use crate::{PATIENCE, Record, Topic, eventually, retry};

impl Topic<'_> {
    /// All committed records, partition by partition, once no transaction is open. An absent topic has none.
    pub fn read(&self) -> Vec<Record> {
        self.wait_for_transactions();
        self.read_stable()
    }

    /// The committed records before the first open transaction.
    pub fn read_stable(&self) -> Vec<Record> {
        let mut records = Vec::new();
        self.for_each(|_, record| records.push(record));
        records.sort_by_key(|record| record.partition);
        records
    }

    /// Waits until every transaction has its markers, which a broker writes after it has answered the commit.
    pub fn wait_for_transactions(&self) {
        eventually("transactions to end", || self.offsets(Offset::End, "read_committed") == self.ends());
    }

    /// Visits each committed record with its offset, keeping none in memory.
    pub fn for_each(&self, mut visit: impl FnMut(i64, Record)) {
        let partitions = self.all_at(Offset::Beginning);
        let consumer: BaseConsumer = (self.kafka.client())
            .set("group.id", "judge")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("check.crcs", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "10")
            .create()
            .unwrap();
        consumer.assign(&partitions).unwrap();
        let mut finished = HashSet::new();
        let mut last_progress = Instant::now();
        while finished.len() < partitions.count() {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    visit(message.offset(), record_of(&message));
                    last_progress = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(finished.insert(partition)),
                Some(Err(error)) if !is_disconnection(&error) => panic!("cannot read {}: {error}", self.name),
                _ => assert!(last_progress.elapsed() < PATIENCE, "reading {} is stuck", self.name),
            }
        }
    }

    /// Each partition's high watermark.
    pub fn ends(&self) -> Vec<i64> {
        self.offsets(Offset::End, "read_uncommitted")
    }

    /// Each partition's first offset.
    pub fn starts(&self) -> Vec<i64> {
        self.offsets(Offset::Beginning, "read_uncommitted")
    }

    /// How many offsets have been used: the number of records ever written, where there are no transactions.
    pub fn written(&self) -> u64 {
        self.ends().iter().sum::<i64>() as u64
    }

    fn offsets(&self, which: Offset, isolation: &str) -> Vec<i64> {
        retry("the topic's offsets", || -> KafkaResult<_> {
            let partitions = self.all_at(which);
            if partitions.count() == 0 {
                return Ok(Vec::new());
            }
            let consumer: BaseConsumer = self.kafka.client().set("isolation.level", isolation).create()?;
            let found = consumer.offsets_for_times(partitions, CALL_TIME)?;
            let offsets = found.elements().into_iter().map(|each| match each.offset() {
                Offset::Offset(offset) => each.error().map(|()| offset),
                _ => Err(KafkaError::OffsetFetch(RDKafkaErrorCode::OffsetNotAvailable)),
            });
            offsets.collect()
        })
    }
}

fn is_disconnection(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure};
    matches!(error.rdkafka_error_code(), Some(BrokerTransportFailure | AllBrokersDown))
}

fn record_of(message: &BorrowedMessage) -> Record {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    Record {
        partition: message.partition(),
        key: message.key().map(Vec::from),
        value: message.payload().map(Vec::from),
        headers: headers.map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
        timestamp: message.timestamp().to_millis().unwrap_or(-1),
    }
}
