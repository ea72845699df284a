//! A group's offsets: OffsetCommit, TxnOffsetCommit and OffsetFetch.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    GroupId, OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, TopicName,
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::batch::Producer;
use super::server::Exchange;
use super::state::{Event, State, TopicPartition, error_code, text};
use super::transactions::Participant;
use crate::runtime::now;

const METADATA_CHARACTERS_MAX: usize = 4096;

#[derive(Clone)]
struct Commit {
    offset: i64,
    leader_epoch: i32,
    metadata: Option<StrBytes>,
    time: Duration,
    /// Its place in the offsets topic. The last one written wins, whenever its transaction ends.
    serial: i64,
}

#[derive(Default)]
pub(super) struct Offsets {
    committed: BTreeMap<TopicPartition, Commit>,
    /// By producer id.
    pending: BTreeMap<i64, BTreeMap<TopicPartition, Commit>>,
    /// The newest epoch of each producer id that the offsets topic has seen.
    epochs: BTreeMap<i64, i16>,
}

/// Builds the topics of an OffsetFetch response, whose two shapes differ only in their names.
macro_rules! fetched_topics {
    ($state:ident, $group:expr, $topics:expr, $stable:expr, $topic_type:ty, $partition_type:ty) => {{
        let named =
            $topics.map(|topics| topics.into_iter().map(|topic| (topic.name, topic.partition_indexes)).collect());
        let topics = named.unwrap_or_else(|| $state.partitions_with_offsets($group)).into_iter();
        let topics = topics.map(|(name, indexes): (TopicName, Vec<i32>)| {
            let partitions = indexes.into_iter().map(|index| {
                let found = $state.look_up_commit($group, &TopicPartition::new(&name, index), $stable);
                let answer =
                    <$partition_type>::default().with_partition_index(index).with_error_code(error_code(&found));
                match found.ok().flatten() {
                    Some(commit) => answer
                        .with_committed_offset(commit.offset)
                        .with_committed_leader_epoch(commit.leader_epoch)
                        .with_metadata(commit.metadata.clone()),
                    None => answer.with_committed_offset(-1),
                }
            });
            <$topic_type>::default().with_partitions(partitions.collect()).with_name(name)
        });
        topics.collect()
    }};
}

impl State {
    pub fn committed_offset(&self, group: &str, partition: &TopicPartition) -> Option<i64> {
        Some(self.groups.get(group)?.offsets.committed.get(partition)?.offset)
    }

    /// Drops the offsets that were last committed more than `retention` ago, unless a member reads their topic.
    pub fn expire_offsets(&mut self, retention: Duration) {
        for group in self.groups.values_mut() {
            let mut committed = std::mem::take(&mut group.offsets.committed);
            committed
                .retain(|partition, commit| group.subscribes_to(&partition.topic) || commit.time + retention >= now());
            group.offsets.committed = committed;
        }
    }

    pub(super) fn offset_commit(&mut self, exchange: &Exchange, request: OffsetCommitRequest) -> OffsetCommitResponse {
        let generation = request.generation_id_or_member_epoch;
        let admitted = self.group(exchange, &request.group_id).and_then(|group| {
            if generation < 0 && group.is_empty() {
                return Ok(());
            }
            group.recognise(&request.member_id, &request.group_instance_id, generation)?;
            if group.is_syncing() { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
        });
        let mut response = OffsetCommitResponse::default();
        for topic in request.topics {
            let answers = topic.partitions.into_iter().map(|wanted| {
                let outcome = admitted.and_then(|()| {
                    let partition = self.resolve(&topic.name, topic.topic_id, wanted.partition_index)?;
                    let commit = self.draft(
                        &partition,
                        wanted.committed_offset,
                        wanted.committed_leader_epoch,
                        wanted.committed_metadata,
                    )?;
                    self.publish(&request.group_id, partition, commit);
                    Ok(())
                });
                OffsetCommitResponsePartition::default()
                    .with_partition_index(wanted.partition_index)
                    .with_error_code(error_code(&outcome))
            });
            let answers = OffsetCommitResponseTopic::default().with_partitions(answers.collect());
            response.topics.push(answers.with_name(topic.name).with_topic_id(topic.topic_id));
        }
        response
    }

    pub(super) fn txn_offset_commit(
        &mut self,
        exchange: &Exchange,
        request: TxnOffsetCommitRequest,
    ) -> TxnOffsetCommitResponse {
        let admitted = self.admit_transactional_commit(exchange, &request);
        let mut response = TxnOffsetCommitResponse::default();
        for topic in request.topics {
            let answers = topic.partitions.into_iter().map(|wanted| {
                let partition = TopicPartition::new(&topic.name, wanted.partition_index);
                let outcome = admitted.and_then(|()| {
                    let commit = self.draft(
                        &partition,
                        wanted.committed_offset,
                        wanted.committed_leader_epoch,
                        wanted.committed_metadata,
                    )?;
                    self.offsets(&request.group_id)
                        .pending
                        .entry(request.producer_id.0)
                        .or_default()
                        .insert(partition, commit);
                    Ok(())
                });
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(wanted.partition_index)
                    .with_error_code(error_code(&outcome))
            });
            response
                .topics
                .push(TxnOffsetCommitResponseTopic::default().with_partitions(answers.collect()).with_name(topic.name));
        }
        response
    }

    fn admit_transactional_commit(
        &mut self,
        exchange: &Exchange,
        request: &TxnOffsetCommitRequest,
    ) -> Result<(), ResponseError> {
        let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
        self.check_coordinator(exchange)?;
        let participant = Participant::Group(request.group_id.to_string());
        self.admit_to_transaction(&request.transactional_id, producer, participant, exchange.version >= 5).map_err(
            |error| match error {
                ResponseError::ConcurrentTransactions if exchange.version < 5 => ResponseError::CoordinatorNotAvailable,
                ResponseError::InvalidTxnState if exchange.version >= 4 => ResponseError::TransactionAbortable,
                error => error,
            },
        )?;
        let group = self.group(exchange, &request.group_id)?;
        // A commit that names no member is not fenced by the group at all.
        if request.generation_id_or_member_epoch >= 0 || !request.member_id.is_empty() {
            group.recognise(&request.member_id, &request.group_instance_id, request.generation_id_or_member_epoch)?;
        }
        let newest = group.offsets.epochs.entry(producer.id).or_default();
        *newest = producer.epoch.max(*newest);
        if producer.epoch < *newest { Err(ResponseError::InvalidProducerEpoch) } else { Ok(()) }
    }

    /// Applies a transaction's marker to a group's offsets.
    pub(super) fn settle_offsets(&mut self, group: &str, producer: Producer, commit: bool) {
        let offsets = self.offsets(group);
        offsets.epochs.insert(producer.id, producer.epoch);
        for (partition, pending) in offsets.pending.remove(&producer.id).filter(|_| commit).unwrap_or_default() {
            self.publish(group, partition, pending);
        }
    }

    pub(super) fn offset_fetch(&mut self, exchange: &Exchange, request: OffsetFetchRequest) -> OffsetFetchResponse {
        let (error, stable) = (error_code(&self.check_coordinator(exchange)), request.require_stable);
        let mut response = OffsetFetchResponse::default();
        if exchange.version < 8 {
            if error == 0 {
                response.topics = fetched_topics!(
                    self,
                    &request.group_id,
                    request.topics,
                    stable,
                    OffsetFetchResponseTopic,
                    OffsetFetchResponsePartition
                );
            }
            return response.with_error_code(error);
        }
        for group in request.groups {
            let mut answer = OffsetFetchResponseGroup::default().with_error_code(error);
            if error == 0 {
                answer.topics = fetched_topics!(
                    self,
                    &group.group_id,
                    group.topics,
                    stable,
                    OffsetFetchResponseTopics,
                    OffsetFetchResponsePartitions
                );
            }
            response.groups.push(answer.with_group_id(group.group_id));
        }
        response
    }

    fn partitions_with_offsets(&mut self, group: &GroupId) -> Vec<(TopicName, Vec<i32>)> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for partition in self.offsets(group).committed.keys() {
            topics.entry(text(&partition.topic).into()).or_default().push(partition.index);
        }
        topics.into_iter().collect()
    }

    fn look_up_commit(
        &mut self,
        group: &str,
        partition: &TopicPartition,
        must_be_stable: bool,
    ) -> Result<Option<&Commit>, ResponseError> {
        let offsets = self.offsets(group);
        if must_be_stable && offsets.pending.values().any(|pending| pending.contains_key(partition)) {
            return Err(ResponseError::UnstableOffsetCommit);
        }
        Ok(offsets.committed.get(partition))
    }

    fn offsets(&mut self, group: &str) -> &mut Offsets {
        &mut self.groups.entry(group.to_owned()).or_default().offsets
    }

    fn draft(
        &mut self,
        partition: &TopicPartition,
        offset: i64,
        leader_epoch: i32,
        metadata: Option<StrBytes>,
    ) -> Result<Commit, ResponseError> {
        self.find_log(partition)?;
        if metadata.as_ref().is_some_and(|metadata| metadata.len() > METADATA_CHARACTERS_MAX) {
            return Err(ResponseError::OffsetMetadataTooLarge);
        }
        Ok(Commit { offset, leader_epoch, metadata, time: now(), serial: self.next_serial() })
    }

    fn publish(&mut self, group: &str, partition: TopicPartition, commit: Commit) {
        if self.offsets(group).committed.get(&partition).is_none_or(|current| current.serial < commit.serial) {
            (self.observer)(Event::Committed { partition: &partition, offset: commit.offset });
            self.offsets(group).committed.insert(partition, commit);
        }
    }
}
