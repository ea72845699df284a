//! The AMQP bridge that one would write by hand on fe2o3-amqp and rdkafka: `amqp-bridge LISTEN BROKERS`.
//!
//! An address is a topic. A message is accepted when Kafka has it, and an offset is stored when its message is accepted.
//! Both directions keep a thousand messages under way.

use std::collections::VecDeque;
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use fe2o3_amqp::acceptor::{ConnectionAcceptor, LinkAcceptor, LinkEndpoint, SessionAcceptor};
use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::types::messaging::annotations::OwnedKey;
use fe2o3_amqp::types::messaging::{ApplicationProperties, Data, Message, MessageAnnotations};
use fe2o3_amqp::types::primitives::{Binary, SimpleValue, Value};
use fe2o3_amqp::{Receiver, Sender};
use futures::future::{Either, select};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message as _};
use tokio::net::{TcpListener, TcpStream};

const UNDER_WAY: usize = 1000;
const KEY: &str = "x-opt-kafka-key";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, listen, brokers] = &std::env::args().collect::<Vec<_>>()[..] else { anyhow::bail!("give LISTEN BROKERS") };
    let listener = TcpListener::bind(listen).await?;
    let mut kafka = ClientConfig::new();
    kafka.set("bootstrap.servers", brokers).set("socket.nagle.disable", "true");
    loop {
        tokio::spawn(serve(listener.accept().await?.0, kafka.clone()).map(|result| eprintln!("{result:?}")));
    }
}

/// One link for each connection.
async fn serve(stream: TcpStream, kafka: ClientConfig) -> Result<()> {
    let mut connection = ConnectionAcceptor::new("bridge").accept(stream).await?;
    let mut session = SessionAcceptor::new().accept(&mut connection).await?;
    match LinkAcceptor::new().accept(&mut session).await? {
        LinkEndpoint::Receiver(link) => to_kafka(link, kafka).await,
        LinkEndpoint::Sender(link) => from_kafka(link, kafka).await,
    }
}

async fn to_kafka(mut link: Receiver, mut kafka: ClientConfig) -> Result<()> {
    let topic = link.target().as_ref().and_then(|target| target.address.clone()).context("no address")?;
    let producer: FutureProducer = kafka.set("enable.idempotence", "true").set("partitioner", "murmur2").create()?;
    link.set_credit(UNDER_WAY as u32).await?;
    let (mut written, mut waiting) = (FuturesOrdered::new(), VecDeque::<DeliveryInfo>::new());
    loop {
        tokio::select! {
            biased;
            Some(first) = written.next() => {
                let rest = std::iter::from_fn(|| written.next().now_or_never().flatten());
                let reports: Vec<_> = std::iter::once(first).chain(rest).collect();
                ensure!(reports.iter().all(|report| matches!(report, Ok(Ok(_)))), "Kafka refused a record");
                link.accept_all(waiting.drain(..reports.len()).collect::<Vec<_>>()).await?;
            }
            delivery = link.recv::<Data>() => {
                let (delivery, message) = delivery?.into_parts();
                let mut headers = OwnedHeaders::new();
                for (name, value) in message.application_properties.iter().flat_map(|properties| properties.iter()) {
                    if let SimpleValue::String(value) = value {
                        headers = headers.insert(Header { key: name, value: Some(value) });
                    }
                }
                let mut record = FutureRecord::to(&topic).payload(&message.body.0[..]).headers(headers);
                if let Some(Value::Binary(key)) = message.message_annotations.as_ref().and_then(|all| all.get(&OwnedKey::from(KEY))) {
                    record = record.key(&key[..]);
                }
                written.push_back(producer.send_result(record).map_err(|(error, _)| error)?);
                waiting.push_back(delivery);
            }
        }
    }
}

async fn from_kafka(mut link: Sender, mut kafka: ClientConfig) -> Result<()> {
    let topic = link.source().as_ref().and_then(|source| source.address.clone()).context("no address")?;
    kafka.set("group.id", &topic).set("auto.offset.reset", "earliest").set("enable.auto.offset.store", "false");
    let consumer: StreamConsumer = kafka.set("fetch.queue.backoff.ms", "10").create()?;
    consumer.subscribe(&[&topic])?;
    let mut outcomes = VecDeque::new();
    loop {
        let record = match outcomes.front_mut() {
            None => Some(consumer.recv().await?),
            Some((_, _, outcome)) => match select(outcome, pin!(consumer.recv())).await {
                Either::Left((outcome, _)) => {
                    let outcome: Result<fe2o3_amqp::types::messaging::Outcome, fe2o3_amqp::link::SendError> = outcome;
                    ensure!(outcome?.is_accepted(), "the client refused a message");
                    None
                }
                Either::Right((record, _)) => Some(record?),
            },
        };
        match record {
            Some(record) => {
                let outcome = link.send_batchable(message_of(&record)).await?;
                outcomes.push_back((record.partition(), record.offset(), Box::pin(outcome)));
            }
            None => {
                let (partition, offset, _) = outcomes.pop_front().context("an outcome has a record")?;
                consumer.store_offset(&topic, partition, offset)?;
            }
        }
    }
}

fn message_of(record: &BorrowedMessage<'_>) -> Message<Data> {
    let annotations = MessageAnnotations::builder()
        .insert("x-opt-kafka-partition", record.partition())
        .insert("x-opt-kafka-offset", record.offset())
        .insert(KEY, Binary::from(record.key().unwrap_or_default()));
    let headers = record.headers().into_iter().flat_map(Headers::iter);
    let properties = headers.fold(ApplicationProperties::builder(), |properties, header| {
        properties.insert(header.key, String::from_utf8_lossy(header.value.unwrap_or_default()).into_owned())
    });
    let message = Message::builder().message_annotations(annotations.build()).application_properties(properties.build());
    message.data(Binary::from(record.payload().unwrap_or_default())).build()
}
