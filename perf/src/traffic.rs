//! Writes source records and reads results, both with librdkafka.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::broker::{Broker, TIMEOUT, Topics};
use crate::check::Checker;
use crate::dataset::Dataset;
use crate::workload::Job;

const BATCH_BYTES: usize = 128 << 10;

pub struct Writer<'a> {
    producer: BaseProducer,
    dataset: &'a Dataset,
    topic: &'a str,
    value: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(broker: &Broker, dataset: &'a Dataset, topic: &'a str, linger: Duration) -> Result<Self> {
        let producer = broker
            .client_config()
            .set("enable.idempotence", "true")
            .set("compression.type", dataset.source.codec)
            .set("batch.size", BATCH_BYTES.to_string())
            .set("batch.num.messages", dataset.source.batch_records_max.to_string())
            .set("linger.ms", linger.as_millis().to_string())
            .set("queue.buffering.max.messages", "1000000")
            .set("queue.buffering.max.kbytes", "262144")
            .set("delivery.report.only.error", "true")
            .create()?;
        Ok(Self { producer, dataset, topic, value: Vec::new() })
    }

    pub fn send(&mut self, index: usize) -> Result<()> {
        let key = Dataset::id(index);
        let tier = Header { key: "tier", value: Some(self.dataset.document(index).tier) };
        let mut record = BaseRecord::to(self.topic)
            .partition(self.dataset.partition(index) as i32)
            .timestamp(self.dataset.timestamp(index))
            .key(&key)
            .payload(self.dataset.value(index, Job::Copy, &mut self.value))
            .headers(OwnedHeaders::new().insert(tier));
        while let Err((error, returned)) = self.producer.send(record) {
            ensure!(error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull), error);
            self.producer.poll(Duration::from_millis(10));
            record = returned;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.producer.flush(TIMEOUT)?)
    }
}

/// Fills an empty topic with the whole dataset.
pub fn fill(broker: &Broker, dataset: &Dataset, source: &Topics) -> Result<()> {
    // So long that only its size ends a batch.
    let mut writer = Writer::new(broker, dataset, &source.names[0], Duration::from_secs(20))?;
    (0..dataset.records).try_for_each(|index| writer.send(index))?;
    writer.finish()?;
    let written = broker.record_count(source)?;
    ensure!(written == dataset.records, "only {written} of {} records reached the source", dataset.records);
    Ok(())
}

/// Reads committed records from the start, with checksums checked.
pub fn reader(broker: &Broker, topics: &Topics, reports_ends: bool) -> Result<BaseConsumer> {
    let consumer: BaseConsumer = broker
        .client_config()
        .set("group.id", "reader")
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", reports_ends.to_string())
        .set("isolation.level", "read_committed")
        .set("check.crcs", "true")
        .set("fetch.wait.max.ms", "20")
        .set("fetch.queue.backoff.ms", "5")
        .create()?;
    consumer.assign(&topics.at(Offset::Offset(0))?)?;
    Ok(consumer)
}

/// Shows `checker` every record in `topics`.
pub fn read_all(broker: &Broker, topics: &Topics, checker: &mut Checker) -> Result<()> {
    for_each(broker, topics, |record| checker.record(record).map(drop))
}

pub fn for_each(broker: &Broker, topics: &Topics, mut visit: impl FnMut(&BorrowedMessage) -> Result<()>) -> Result<()> {
    let consumer = reader(broker, topics, true)?;
    let mut unfinished = topics.names.len() * topics.partitions;
    let deadline = Instant::now() + 5 * TIMEOUT;
    while unfinished > 0 {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Err(KafkaError::PartitionEOF(_))) => unfinished -= 1,
            Some(record) => visit(&record?)?,
            None => ensure!(Instant::now() < deadline, "{unfinished} partitions could not be read to their end"),
        }
    }
    Ok(())
}
