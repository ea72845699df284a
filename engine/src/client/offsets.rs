//! Questions to partition leaders about their logs.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{ListOffsetsRequest, OffsetForLeaderEpochRequest};
use weir_kafka::{TopicPartition, by_topic};

use super::{Action, Client, ClientError, Purpose};

/// Any other id claims to be a follower, whose isolation level is ignored.
const CONSUMER_REPLICA_ID: i32 = -1;

/// A place in a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Earliest,
    /// The last stable offset, where `read_committed` ends.
    Stable,
    /// The high watermark, past any open transaction.
    End,
    /// The first record stamped at or after this time, or -1 if there is none.
    Time(i64),
}

/// Each partition's own answer. One that the broker left out is absent.
pub type Listed = BTreeMap<TopicPartition, Result<i64, ClientError>>;

impl Client {
    /// Asks `node` about partitions that it leads, each with the leader epoch that we know.
    pub async fn list_offsets_at(
        &self,
        node: i32,
        partitions: &[(TopicPartition, i32)],
        bound: Bound,
    ) -> Result<Listed, ClientError> {
        let timestamp = match bound {
            Bound::Earliest => -2,
            Bound::Stable | Bound::End => -1,
            Bound::Time(time) => time.max(0),
        };
        let request = |version| {
            let partitions = partitions.iter().map(|(name, epoch)| {
                let partition = ListOffsetsPartition::default()
                    .with_partition_index(name.partition)
                    .with_current_leader_epoch(if version >= 4 { *epoch } else { -1 });
                (name, partition.with_timestamp(timestamp))
            });
            let topic = |name, partitions| ListOffsetsTopic::default().with_name(name).with_partitions(partitions);
            ListOffsetsRequest::default()
                .with_replica_id(CONSUMER_REPLICA_ID.into())
                .with_isolation_level((bound != Bound::End).into())
                .with_topics(by_topic(partitions, topic))
        };
        let response = self.call(&self.connect(node, Purpose::Control).await?, 2..=7, request).await?;
        let answers = response.topics.iter().flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions.map(|answer| self.listed(&topic.name, answer.partition_index, answer.error_code, answer.offset))
        });
        Ok(answers.collect())
    }

    /// Where each partition's `record_epoch` ends in the leader's log, or -1 where the broker cannot say. Each entry
    /// is a partition, its leader's epoch and the epoch asked about.
    pub async fn epoch_ends_at(
        &self,
        node: i32,
        partitions: &[(TopicPartition, i32, i32)],
    ) -> Result<Listed, ClientError> {
        let connection = self.connect(node, Purpose::Control).await?;
        if self.version::<OffsetForLeaderEpochRequest>(&connection, 2..=4).is_err() {
            return Ok(partitions.iter().map(|(name, ..)| (name.clone(), Ok(-1))).collect());
        }
        let request = |version| {
            let partitions = partitions.iter().map(|(name, leader_epoch, record_epoch)| {
                let partition = OffsetForLeaderPartition::default().with_partition(name.partition);
                (name, partition.with_current_leader_epoch(*leader_epoch).with_leader_epoch(*record_epoch))
            });
            let topic = |name, partitions| OffsetForLeaderTopic::default().with_topic(name).with_partitions(partitions);
            let request = OffsetForLeaderEpochRequest::default().with_topics(by_topic(partitions, topic));
            if version >= 3 { request.with_replica_id(CONSUMER_REPLICA_ID.into()) } else { request }
        };
        let response = self.call(&connection, 2..=4, request).await?;
        let answers = response.topics.iter().flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions.map(|answer| self.listed(&topic.topic, answer.partition, answer.error_code, answer.end_offset))
        });
        Ok(answers.collect())
    }

    fn listed(
        &self,
        topic: &str,
        partition: i32,
        code: i16,
        offset: i64,
    ) -> (TopicPartition, Result<i64, ClientError>) {
        (TopicPartition::new(topic, partition), self.check(code, Action::DescribeTopic(topic)).map(|()| offset))
    }

    /// Finds the leaders of `partitions`, and gives `bound` for every one of them. A time after the last record
    /// gives the last stable offset.
    pub async fn list_offsets(
        &self,
        partitions: &[TopicPartition],
        bound: Bound,
    ) -> Result<BTreeMap<TopicPartition, i64>, ClientError> {
        let mut topics: Vec<Arc<str>> = partitions.iter().map(|name| name.topic.clone()).collect();
        topics.dedup();
        self.refresh(Some(&topics)).await?;
        if !matches!(bound, Bound::Time(_)) {
            return self.ask_leaders(partitions, bound).await;
        }
        // The end comes first, so that a record written between the two questions is not skipped.
        let mut offsets = self.ask_leaders(partitions, Bound::Stable).await?;
        offsets.extend(self.ask_leaders(partitions, bound).await?.into_iter().filter(|(_, offset)| *offset >= 0));
        Ok(offsets)
    }

    async fn ask_leaders(
        &self,
        partitions: &[TopicPartition],
        bound: Bound,
    ) -> Result<BTreeMap<TopicPartition, i64>, ClientError> {
        let mut by_leader = BTreeMap::<i32, Vec<_>>::new();
        for partition in partitions {
            let leader = self.leader(partition)?;
            by_leader.entry(leader.node).or_default().push((partition.clone(), leader.epoch));
        }
        let asked = by_leader.iter().map(|(&node, partitions)| self.list_offsets_at(node, partitions, bound));
        let mut answers: Listed = try_join_all(asked).await?.into_iter().flatten().collect();
        let mut answer = |name: &TopicPartition| answers.remove(name).unwrap_or_else(|| Err(self.unanswered(name)));
        partitions.iter().map(|name| Ok((name.clone(), answer(name)?))).collect()
    }
}
