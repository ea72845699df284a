//! ApiVersions, Metadata and FindCoordinator: how a client learns what is where.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, BrokerId, FindCoordinatorRequest, FindCoordinatorResponse,
    MetadataRequest, MetadataResponse,
};

use super::cluster::PORT;
use super::log::Log;
use super::server::Exchange;
use super::state::{State, error_code, text};
use crate::runtime::now;

pub(super) fn api_versions(exchange: &Exchange, _: ApiVersionsRequest) -> ApiVersionsResponse {
    let apis = exchange.profile.apis().map(|(api, versions)| {
        ApiVersion::default()
            .with_api_key(api as i16)
            .with_min_version(*versions.start())
            .with_max_version(*versions.end())
    });
    let response = ApiVersionsResponse::default().with_api_keys(apis.collect());
    if !exchange.profile.has_transaction_version_2() || exchange.version < 3 {
        return response;
    }
    let feature = FinalizedFeatureKey::default().with_name(text("transaction.version"));
    response
        .with_finalized_features_epoch(1)
        .with_finalized_features(vec![feature.with_min_version_level(2).with_max_version_level(2)])
}

pub(super) fn unsupported_handshake() -> ApiVersionsResponse {
    let own_versions = ApiVersion::default().with_api_key(ApiKey::ApiVersions as i16).with_max_version(3);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(vec![own_versions])
}

pub(super) fn rack_of(broker: i32) -> String {
    format!("rack-{broker}")
}

impl State {
    /// For `duration`, two answers in three describe the cluster as it is now.
    pub fn freeze_metadata(&mut self, duration: Duration) {
        self.stale_metadata = Some((self.describe_cluster(), now() + duration));
    }

    pub(super) fn metadata(&mut self, exchange: &Exchange, request: MetadataRequest) -> MetadataResponse {
        let mut response = match &self.stale_metadata {
            Some((stale, until)) if now() < *until && self.random.u8(..3) > 0 => stale.clone(),
            _ => self.describe_cluster(),
        };
        let Some(wanted) = request.topics else { return response };
        assert!(wanted.is_empty() || !request.allow_auto_topic_creation, "a Metadata request could create topics");
        let describe = |wanted: MetadataRequestTopic| {
            let is_wanted =
                |topic: &&MetadataResponseTopic| topic.name == wanted.name || topic.topic_id == wanted.topic_id;
            let unknown = match wanted.name {
                Some(_) => ResponseError::UnknownTopicOrPartition,
                None => ResponseError::UnknownTopicId,
            };
            match exchange.admit().and(response.topics.iter().find(is_wanted).ok_or(unknown)) {
                Ok(topic) => topic.clone(),
                Err(error) => MetadataResponseTopic::default()
                    .with_name(wanted.name)
                    .with_topic_id(wanted.topic_id)
                    .with_error_code(error.code()),
            }
        };
        response.topics = wanted.into_iter().map(describe).collect();
        response
    }

    fn describe_cluster(&self) -> MetadataResponse {
        let live: Vec<_> = self.live_brokers().into_iter().map(BrokerId).collect();
        let brokers = live.iter().map(|id| {
            let broker = MetadataResponseBroker::default().with_node_id(*id).with_rack(Some(text(&rack_of(id.0))));
            broker.with_host(text(&self.host_of(id.0))).with_port(PORT)
        });
        let describe_partition = |(index, log): (i32, &Log)| {
            MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(log.leader.into())
                .with_leader_epoch(self.profile.shown_epoch(log.leader_epoch))
                .with_replica_nodes(self.brokers.keys().copied().map(BrokerId).collect())
                .with_isr_nodes(live.clone())
        };
        let topics = self.topics.iter().map(|(name, topic)| {
            MetadataResponseTopic::default()
                .with_name(Some(text(name).into()))
                .with_topic_id(topic.id)
                .with_partitions((0..).zip(&topic.logs).map(describe_partition).collect())
        });
        MetadataResponse::default()
            .with_cluster_id(Some(text(&self.id)))
            .with_controller_id(self.coordinator.into())
            .with_brokers(brokers.collect())
            .with_topics(topics.collect())
    }

    pub(super) fn find_coordinator(
        &self,
        exchange: &Exchange,
        request: FindCoordinatorRequest,
    ) -> FindCoordinatorResponse {
        let (error, host) = (error_code(&exchange.admit()), text(&self.host_of(self.coordinator)));
        let (response, node) = (FindCoordinatorResponse::default(), BrokerId(self.coordinator));
        if exchange.version < 4 {
            return response.with_error_code(error).with_node_id(node).with_host(host).with_port(PORT);
        }
        let found = Coordinator::default().with_error_code(error).with_node_id(node).with_host(host).with_port(PORT);
        response
            .with_coordinators(request.coordinator_keys.into_iter().map(|key| found.clone().with_key(key)).collect())
    }
}
