//! A hand-written replication loop on librdkafka.

use std::io::{BufRead, BufReader, BufWriter, Write, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};
use weir_peers::{Customers, Settings};

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(60);

struct StopOnFailure;

impl ClientContext for StopOnFailure {}

impl ProducerContext for StopOnFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            panic!("a record was not written: {error}");
        }
    }
}

fn main() -> Result<()> {
    let settings = Settings::from_argument()?;
    if settings.lines { edit_lines(&settings) } else { replicate(&settings) }
}

fn replicate(settings: &Settings) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGTERM, stop.clone())?;
    let (consumer, producer) = clients(settings)?;
    consumer.subscribe(&[&settings.source])?;
    if settings.exactly_once {
        producer.init_transactions(TIMEOUT)?;
    }
    let mut scratch = Vec::new();
    let mut customers = settings.redis.as_deref().map(Customers::connect).transpose()?;
    while !stop.load(Ordering::Relaxed) {
        let commit_at = Instant::now() + COMMIT_INTERVAL;
        let mut has_read = false;
        while Instant::now() < commit_at && !stop.load(Ordering::Relaxed) {
            for message in std::iter::from_fn(|| consumer.poll(Duration::from_millis(50))).take(256) {
                if settings.exactly_once && !has_read {
                    producer.begin_transaction()?;
                }
                has_read = true;
                let message = message?;
                let is_gold = |customers: &mut Customers| customers.is_gold(message.payload().unwrap_or_default());
                if customers.as_mut().map_or(Ok(true), is_gold)? {
                    forward(settings, &message, &producer, &mut scratch)?;
                }
            }
        }
        if !has_read {
            continue;
        }
        // `flush` looks only every 100 ms, and would stall the loop for that long.
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::from_millis(1));
        }
        if settings.exactly_once {
            let group = consumer.group_metadata().context("no group")?;
            producer.send_offsets_to_transaction(&consumer.position()?, &group, TIMEOUT)?;
            producer.commit_transaction(TIMEOUT)?;
        } else {
            consumer.commit_consumer_state(CommitMode::Async)?;
        }
    }
    Ok(())
}

fn forward(
    settings: &Settings,
    message: &BorrowedMessage,
    producer: &BaseProducer<StopOnFailure>,
    scratch: &mut Vec<u8>,
) -> Result<()> {
    let tier = || message.headers()?.iter().find(|header| header.key == "tier")?.value;
    let Some(output) = settings.apply(tier, message.payload().unwrap_or_default(), scratch)? else {
        return Ok(());
    };
    let mut record = BaseRecord::to(&settings.targets[output.target]);
    record.partition = output.key.is_none().then(|| message.partition());
    record.key = output.key.or(message.key());
    record.payload = output.value.or(message.payload());
    record.timestamp = message.timestamp().to_millis();
    record.headers = message.headers().map(|headers| headers.detach());
    while let Err((error, returned)) = producer.send(record) {
        anyhow::ensure!(error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull), error);
        producer.poll(Duration::from_millis(1));
        record = returned;
    }
    Ok(())
}

fn clients(settings: &Settings) -> Result<(BaseConsumer, BaseProducer<StopOnFailure>)> {
    let mut common = ClientConfig::new();
    common.set("bootstrap.servers", &settings.brokers).set("socket.nagle.disable", "true");
    if let Some(file) = &settings.ca_file {
        common.set("security.protocol", "ssl").set("ssl.ca.location", file);
    }
    let consumer = common
        .clone()
        .set("group.id", &settings.group)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_committed")
        .set("max.partition.fetch.bytes", settings.fetch_bytes.to_string())
        .set("fetch.queue.backoff.ms", "5")
        .set("queued.max.messages.kbytes", "16384")
        .create()?;
    if settings.exactly_once {
        common.set("transactional.id", &settings.group);
    }
    let producer = common
        .set("enable.idempotence", "true")
        .set("linger.ms", settings.linger_ms.to_string())
        .set("compression.type", &settings.codec)
        .set("partitioner", "murmur2_random")
        .set("delivery.report.only.error", "true")
        .create_with_context(StopOnFailure)?;
    Ok((consumer, producer))
}

/// Does the job on JSON Lines, from standard input to standard output.
fn edit_lines(settings: &Settings) -> Result<()> {
    let mut input = BufReader::with_capacity(1 << 18, stdin());
    let mut out = BufWriter::with_capacity(1 << 18, stdout().lock());
    let (mut line, mut scratch) = (Vec::new(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        let value = line.trim_ascii_end();
        if let Some(output) = settings.apply(|| None, value, &mut scratch)? {
            write!(out, r#"{{"topic":"{}","value":"#, settings.targets[output.target])?;
            out.write_all(output.value.unwrap_or(value))?;
            out.write_all(b"}\n")?;
        }
        line.clear();
    }
    Ok(out.flush()?)
}
