//! Filling a topic, with librdkafka or with Kafka's Java producer.

use std::borrow::Borrow;
use std::io::{Seek, Write};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use local_kafka::Tool;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};

use crate::{PATIENCE, Record, Settings, Topic, numbered};

impl Topic<'_> {
    /// Writes records in batches of up to 100, and returns once all are acknowledged.
    pub fn write(&self, records: impl IntoIterator<Item: Borrow<Record>>) {
        self.writer(&[]).write(records);
    }

    /// Writes records of one partition as exactly one batch.
    pub fn write_batch(&self, records: &[Record], codec: &str) {
        let count = records.len().to_string();
        let settings = [("batch.num.messages", &*count), ("batch.size", "50000000"), ("linger.ms", "100000")];
        self.writer(&[&settings[..], &[("compression.type", codec)]].concat()).write(records);
    }

    /// Keeps writing [`numbered`] records for as long as `during` runs, and returns them all.
    pub fn feed(&self, during: impl FnOnce()) -> Vec<Record> {
        const WAVE: u64 = 200;
        let (partitions, writer) = (self.partitions(), self.writer(&[]));
        thread::scope(|scope| {
            // A panic in `during` drops the sender too, so the feeder never outlives it.
            let (running, stopped) = mpsc::channel::<()>();
            let feeder = scope.spawn(move || {
                let mut records = Vec::new();
                while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                    let next = records.len() as u64;
                    let wave = numbered(next..next + WAVE, partitions);
                    writer.write(&wave);
                    records.extend(wave);
                }
                records
            });
            during();
            drop(running);
            feeder.join().unwrap()
        })
    }

    /// A producer with these librdkafka settings. With a `transactional.id`, it is ready to begin a transaction.
    pub fn writer(&self, settings: Settings) -> Writer {
        let mut config = self.kafka.client();
        config.set("enable.idempotence", "true").set("linger.ms", "50").set("batch.num.messages", "100");
        config.set("message.max.bytes", "100000000").set("queue.buffering.max.kbytes", "131072");
        for (name, value) in settings {
            config.set(*name, *value);
        }
        let is_transactional = config.get("transactional.id").is_some();
        if is_transactional {
            config.set("transaction.timeout.ms", "600000");
        }
        let producer: BaseProducer<_> = config.create_with_context(FirstFailure::default()).unwrap();
        // Otherwise librdkafka may wait for its once-a-second scan before it looks the topic up.
        producer.client().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
        if is_transactional {
            producer.init_transactions(PATIENCE).unwrap();
        }
        Writer { producer, topic: self.name.clone() }
    }

    /// Writes keys and values, which must be lines of text, with the Java producer and its default partitioner.
    pub fn write_with_java(&self, records: &[Record], codec: &str) {
        let mut lines = tempfile::tempfile().unwrap();
        for Record { key, value, .. } in records {
            let line: [&[u8]; 4] = [key.as_deref().unwrap(), b"\t", value.as_deref().unwrap(), b"\n"];
            lines.write_all(&line.concat()).unwrap();
        }
        lines.rewind().unwrap();
        let mut java = Tool::ConsoleProducer.command(&self.kafka.bootstrap()).unwrap();
        java.args(["--topic", &self.name, "--compression-codec", codec, "--reader-property", "parse.key=true"]);
        // Batches of several snappy chunks, and time for a busy machine to acknowledge them.
        java.args(["--batch-size", "200000", "--request-timeout-ms", "60000", "--message-send-max-retries", "100"]);
        let output = java.env("LC_ALL", "C.UTF-8").stdin(lines).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

pub struct Writer {
    producer: BaseProducer<FirstFailure>,
    topic: String,
}

impl Writer {
    /// Returns once all are acknowledged. A record whose partition is -1 is placed by librdkafka.
    pub fn write(&self, records: impl IntoIterator<Item: Borrow<Record>>) -> &Self {
        for record in records {
            self.send(record.borrow());
            self.producer.poll(Duration::ZERO);
        }
        self.producer.flush(PATIENCE).unwrap();
        assert_eq!(*self.producer.context().0.lock().unwrap(), None, "a write to {} failed", self.topic);
        self
    }

    fn send(&self, record: &Record) {
        let mut message = BaseRecord::to(&self.topic).partition(record.partition).timestamp(record.timestamp);
        message.key = record.key.as_ref();
        message.payload = record.value.as_ref();
        for (key, value) in &record.headers {
            let headers = message.headers.take().unwrap_or_else(OwnedHeaders::new);
            message.headers = Some(headers.insert(Header { key, value: value.as_ref() }));
        }
        while let Err((error, unsent)) = self.producer.send(message) {
            assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
            self.producer.poll(Duration::from_millis(10));
            message = unsent;
        }
    }

    pub fn begin(&self) -> &Self {
        self.producer.begin_transaction().unwrap();
        self
    }

    pub fn commit(&self) {
        self.producer.commit_transaction(PATIENCE).unwrap();
    }

    pub fn abort(&self) {
        self.producer.abort_transaction(PATIENCE).unwrap();
    }
}

#[derive(Default)]
struct FirstFailure(Mutex<Option<KafkaError>>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().unwrap().get_or_insert_with(|| error.clone());
        }
    }
}
