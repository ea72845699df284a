//! Topics and their settings: CreateTopics and DescribeConfigs.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use kafka_protocol::messages::{
    CreateTopicsRequest, CreateTopicsResponse, DescribeConfigsRequest, DescribeConfigsResponse,
};
use uuid::Uuid;

use super::log::Log;
use super::profile::Profile;
use super::server::Exchange;
use super::state::{State, error_code, text};

const UNLIMITED: &str = "9223372036854775807";

pub struct Topic {
    pub id: Uuid,
    pub settings: BTreeMap<String, String>,
    pub logs: Vec<Log>,
}

impl Topic {
    pub(super) fn number(&self, setting: &str) -> Option<i64> {
        self.settings.get(setting).map(|value| value.parse().expect("the setting is a number"))
    }
}

fn default_settings(profile: Profile) -> BTreeMap<String, String> {
    let mut settings = vec![
        ("cleanup.policy", "delete"),
        ("compression.type", "producer"),
        ("delete.retention.ms", "86400000"),
        ("max.compaction.lag.ms", UNLIMITED),
        ("max.message.bytes", "1048588"),
        ("message.timestamp.type", "CreateTime"),
        ("min.cleanable.dirty.ratio", "0.5"),
        ("min.compaction.lag.ms", "0"),
        ("min.insync.replicas", "2"),
        ("retention.bytes", "-1"),
        ("retention.ms", "604800000"),
        ("segment.bytes", "1073741824"),
        ("segment.ms", "604800000"),
    ];
    if !profile.limits_future_timestamps() {
        settings.push(("message.timestamp.difference.max.ms", UNLIMITED));
    }
    if profile != Profile::Kafka2_8 {
        let ahead = if profile.limits_future_timestamps() { "3600000" } else { UNLIMITED };
        settings.extend([("message.timestamp.before.max.ms", UNLIMITED), ("message.timestamp.after.max.ms", ahead)]);
    }
    settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl State {
    pub fn create_topic(&mut self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut topic = Topic {
            id: Uuid::from_u128(self.random.u128(2..)),
            settings: default_settings(self.profile),
            logs: Vec::new(),
        };
        topic.settings.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self.topics.insert(name.to_owned(), topic);
        (0..partitions).for_each(|_| self.add_partition(name));
    }

    pub fn add_partition(&mut self, topic: &str) {
        let live = self.live_brokers();
        let leader = self.random.choice(live).expect("a broker is running");
        self.topics.get_mut(topic).expect("the topic exists").logs.push(Log::new(leader));
    }

    pub(super) fn create_topics(&mut self, exchange: &Exchange, request: CreateTopicsRequest) -> CreateTopicsResponse {
        let create = |wanted: &CreatableTopic| {
            let outcome = exchange.admit().and_then(|()| self.create_as_asked(wanted, request.validate_only));
            let id = self.topics.get(wanted.name.as_str()).filter(|_| outcome.is_ok()).map(|topic| topic.id);
            CreatableTopicResult::default()
                .with_name(wanted.name.clone())
                .with_topic_id(id.unwrap_or_default())
                .with_error_code(error_code(&outcome))
        };
        CreateTopicsResponse::default().with_topics(request.topics.iter().map(create).collect())
    }

    fn create_as_asked(&mut self, wanted: &CreatableTopic, validate_only: bool) -> Result<(), ResponseError> {
        let settings: Vec<_> =
            wanted.configs.iter().map(|config| (config.name.as_str(), config.value.as_deref().unwrap_or(""))).collect();
        let known = default_settings(self.profile);
        if self.topics.contains_key(wanted.name.as_str()) {
            return Err(ResponseError::TopicAlreadyExists);
        }
        if settings.iter().any(|(name, _)| !known.contains_key(*name)) {
            return Err(ResponseError::InvalidConfig);
        }
        if wanted.num_partitions == 0 {
            return Err(ResponseError::InvalidPartitions);
        }
        if wanted.replication_factor == 0 || wanted.replication_factor > self.live_brokers().len() as i16 {
            return Err(ResponseError::InvalidReplicationFactor);
        }
        if !validate_only {
            self.create_topic(&wanted.name, wanted.num_partitions.max(1), &settings);
        }
        Ok(())
    }

    pub(super) fn describe_configs(
        &self,
        exchange: &Exchange,
        request: DescribeConfigsRequest,
    ) -> DescribeConfigsResponse {
        const TOPIC_SOURCE: i8 = 1;
        const DEFAULT_SOURCE: i8 = 5;
        let defaults = default_settings(self.profile);
        let describe = |resource: DescribeConfigsResource| {
            let topic = self.topics.get(resource.resource_name.as_str()).ok_or(ResponseError::UnknownTopicOrPartition);
            let topic = exchange.admit().and(topic);
            let keys = resource.configuration_keys.unwrap_or_default();
            let settings = topic.iter().flat_map(|topic| &topic.settings);
            let wanted = settings.filter(|(name, _)| keys.is_empty() || keys.contains(&text(name)));
            let configs = wanted.map(|(name, value)| {
                let source = if defaults.get(name) == Some(value) { DEFAULT_SOURCE } else { TOPIC_SOURCE };
                let config = DescribeConfigsResourceResult::default().with_name(text(name));
                config.with_value(Some(text(value))).with_config_source(source)
            });
            DescribeConfigsResult::default()
                .with_error_code(error_code(&topic))
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name)
                .with_configs(configs.collect())
        };
        DescribeConfigsResponse::default().with_results(request.resources.into_iter().map(describe).collect())
    }
}
