//! An embedded Kafka cluster: librdkafka's mock, which speaks the real protocol on loopback.

use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaApiKey;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use weir_config::Broker;

use crate::orders::Order;

const PARTITIONS: i32 = 3;
const TIMEOUT: Duration = Duration::from_secs(60);
/// The group requests as librdkafka itself sends them. The mock offers later versions, but hangs up on a later join.
const SOUND_VERSIONS_MAX: [(RDKafkaApiKey, i16); 4] = [
    (RDKafkaApiKey::JoinGroup, 5),
    (RDKafkaApiKey::SyncGroup, 3),
    (RDKafkaApiKey::Heartbeat, 3),
    (RDKafkaApiKey::LeaveGroup, 1),
];

pub struct Cluster(MockCluster<'static, DefaultProducerContext>);

impl Cluster {
    /// The mock cannot create topics on request, so it starts with all that it will need.
    pub fn start(topics: &[&str]) -> Result<Self> {
        let mock = MockCluster::new(1)?;
        for (api, version) in SOUND_VERSIONS_MAX {
            mock.apiversion(api, Some(0), Some(version))?;
        }
        topics.iter().try_for_each(|topic| mock.create_topic(topic, PARTITIONS, 1))?;
        Ok(Self(mock))
    }

    pub fn broker(&self) -> Result<Broker> {
        let address = self.0.bootstrap_servers();
        let (host, port) = address.rsplit_once(':').context("the embedded cluster has no port")?;
        Ok(Broker { host: host.into(), port: port.parse()? })
    }

    pub fn write(&self, topic: &str, orders: &[Order]) -> Result<()> {
        let producer: BaseProducer = self.client().set("compression.type", "lz4").create()?;
        for order in orders {
            let headers = OwnedHeaders::new().insert(Header { key: "shipping", value: Some(order.shipping) });
            let record = BaseRecord::to(topic).key(&order.key).payload(&order.value).headers(headers);
            producer.send(record).map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(TIMEOUT)?)
    }

    /// Every record in `topic`, sorted by key.
    pub fn read(&self, topic: &str) -> Result<Vec<OwnedMessage>> {
        let mut config = self.client();
        config.set("group.id", "reader").set("enable.auto.commit", "false");
        let consumer: BaseConsumer =
            config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, PARTITIONS - 1);
        partitions.set_all_offsets(Offset::Offset(0))?;
        consumer.assign(&partitions)?;

        let (mut records, mut unfinished) = (Vec::new(), PARTITIONS);
        while unfinished > 0 {
            match consumer.poll(TIMEOUT).with_context(|| format!("reading {topic} timed out"))? {
                Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
                record => records.push(record?.detach()),
            }
        }
        records.sort_by(|a, b| a.key().cmp(&b.key()));
        Ok(records)
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.0.bootstrap_servers());
        config
    }
}
