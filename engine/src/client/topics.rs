//! Reading topics' settings, creating topics, and writing a single record.

use std::collections::BTreeMap;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{CreateTopicsRequest, DescribeConfigsRequest, ProduceRequest};
use weir_kafka::batch::{Batch, BatchBuilder, Stamp};
use weir_kafka::{Code, TopicPartition, text};

use super::{Action, Client, ClientError, Purpose};

const TOPIC_RESOURCE: i8 = 2;
const INVALID_CONFIG: Code = Code(40);
const CLUSTER_DEFAULT_REPLICAS: i16 = -1;
/// A broker's own default is one copy, which a single disk can lose.
const REPLICAS_MIN: usize = 3;

/// The settings that make a topic accept any timestamp: since Kafka 3.6, before it, and on brokers with neither.
const TIMESTAMP_LIMITS: [&[&str]; 3] = [
    &["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"],
    &["message.timestamp.difference.max.ms"],
    &[],
];

/// By Kafka's names.
#[derive(Default)]
pub struct TopicSettings(pub BTreeMap<String, String>);

impl TopicSettings {
    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.0.get(name)?.parse().ok()
    }

    pub fn compacts(&self) -> bool {
        self.0.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"))
    }

    pub fn overwrites_timestamps(&self) -> bool {
        self.0.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime")
    }
}

pub struct NewTopic<'a> {
    pub name: &'a str,
    pub partitions: usize,
    pub settings: TopicSettings,
}

impl NewTopic<'_> {
    /// Leaves the count to the cluster.
    pub const DEFAULT_PARTITIONS: usize = 0;
}

impl Client {
    pub async fn topic_settings(&self, topic: &str) -> Result<TopicSettings, ClientError> {
        let request = |_| {
            let resource = DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE);
            let resource = resource.with_resource_name(text(topic)).with_configuration_keys(None);
            DescribeConfigsRequest::default().with_resources(vec![resource])
        };
        let response = self.call_any(1..=4, request).await?;
        let result = response.results.first().ok_or_else(|| self.unanswered("a topic's settings"))?;
        self.check(result.error_code, Action::ReadSettings(topic))?;
        let settings = result
            .configs
            .iter()
            .filter_map(|setting| Some((setting.name.to_string(), setting.value.as_ref()?.to_string())));
        Ok(TopicSettings(settings.collect()))
    }

    /// Creates a topic that keeps and accepts any timestamp. `false` means that someone else just did.
    pub async fn create_topic(&self, topic: &NewTopic<'_>) -> Result<bool, ClientError> {
        let (limits, default_replicas) = self.try_topic(topic).await?;
        // The brokers that are up now.
        self.refresh(Some(&[])).await?;
        let replicas = default_replicas.max(self.view().brokers.len().min(REPLICAS_MIN) as i16);
        let result = self.ask_to_create(topic, limits, replicas, false).await?;
        self.check_creation(&result).map(|()| result.error_code == 0)
    }

    /// Checks that a topic could be created, and creates nothing. Gives the timestamp settings that this cluster
    /// knows, and its default number of replicas.
    pub async fn try_topic(&self, topic: &NewTopic<'_>) -> Result<(&'static [&'static str], i16), ClientError> {
        let mut choices = TIMESTAMP_LIMITS.into_iter().peekable();
        loop {
            let limits = choices.next().expect("the last choice ends the loop");
            let result = self.ask_to_create(topic, limits, CLUSTER_DEFAULT_REPLICAS, true).await?;
            if Code(result.error_code) != INVALID_CONFIG || choices.peek().is_none() {
                return self.check_creation(&result).map(|()| (limits, result.replication_factor));
            }
        }
    }

    fn check_creation(&self, result: &CreatableTopicResult) -> Result<(), ClientError> {
        match Code(result.error_code) {
            Code::NONE | Code::TOPIC_ALREADY_EXISTS => Ok(()),
            code => {
                let refused = self.refused(code, Action::CreateTopic(&result.name));
                let reason = result.error_message.as_deref().unwrap_or_default();
                Err(ClientError::coded(
                    code,
                    format_args!("{refused}, or create it yourself (the broker says {reason:?})"),
                ))
            }
        }
    }

    async fn ask_to_create(
        &self,
        topic: &NewTopic<'_>,
        timestamp_limits: &[&str],
        replicas: i16,
        validate_only: bool,
    ) -> Result<CreatableTopicResult, ClientError> {
        let unlimited = i64::MAX.to_string();
        let settings = topic.settings.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let settings = settings
            .chain([("message.timestamp.type", "CreateTime")])
            .chain(timestamp_limits.iter().map(|&name| (name, unlimited.as_str())))
            .map(|(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value))));
        let creatable = CreatableTopic::default().with_name(text(topic.name)).with_configs(settings.collect());
        let request = |version| {
            // Asking for the cluster's default came with version 4.
            let replicas = if version < 4 { replicas.max(1) } else { replicas };
            let partitions = match topic.partitions {
                NewTopic::DEFAULT_PARTITIONS if version >= 4 => -1,
                count => count.max(1) as i32,
            };
            CreateTopicsRequest::default()
                .with_topics(vec![creatable.with_num_partitions(partitions).with_replication_factor(replicas)])
                .with_timeout_ms(self.broker_timeout_ms())
                .with_validate_only(validate_only)
        };
        let controller = self.view().controller;
        let connection = self.connect(controller, Purpose::Control).await?;
        let response = self.call(&connection, 2..=7, request).await?;
        response.topics.into_iter().next().ok_or_else(|| self.unanswered("a new topic"))
    }

    /// Writes one record, acknowledged by all in-sync replicas. A retry may repeat it.
    pub async fn write_record(&self, partition: &TopicPartition, key: &[u8], value: &[u8]) -> Result<(), ClientError> {
        self.write_batch(partition, &BatchBuilder::single(self.host.epoch_ms(), key, value)).await.map(drop)
    }

    /// Like [`Self::write_record`], for a batch. Gives its first offset.
    pub async fn write_batch(&self, partition: &TopicPartition, batch: &Batch) -> Result<i64, ClientError> {
        self.refresh(Some(std::slice::from_ref(&partition.topic))).await?;
        let connection = self.connect(self.leader(partition)?.node, Purpose::Produce).await?;
        let records = [&batch.header.stamped(Stamp::NONE, batch.payload.len())[..], &batch.payload].concat();
        let data = PartitionProduceData::default().with_index(partition.partition).with_records(Some(records.into()));
        let topic = TopicProduceData::default().with_name(text(&partition.topic)).with_partition_data(vec![data]);
        let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(self.broker_timeout_ms());
        let response = self.call(&connection, 3..=12, |_| request.with_topic_data(vec![topic])).await?;
        let answer = response.responses.iter().flat_map(|topic| &topic.partition_responses).next();
        let answer = answer.ok_or_else(|| self.unanswered(partition))?;
        self.check(answer.error_code, Action::WriteTopic(&partition.topic)).map(|()| answer.base_offset)
    }

    /// How long a broker may take over a request: less than we wait, so that its own error arrives first.
    pub fn broker_timeout_ms(&self) -> i32 {
        self.settings.request_timeout.mul_f32(0.8).as_millis().try_into().unwrap_or(i32::MAX)
    }
}
