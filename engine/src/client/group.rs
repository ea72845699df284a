//! A consumer group's committed offsets.

use std::collections::BTreeMap;

use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{OffsetCommitRequest, OffsetFetchRequest};
use weir_kafka::{Code, TopicPartition, by_topic, text};

use super::{Client, ClientError, Purpose};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    /// The next offset to read.
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

/// Who commits. The broker refuses a member that has missed a rebalance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: String,
    pub generation: i32,
    pub instance_id: Option<String>,
}

impl Member {
    /// May commit only while the group is empty.
    pub const NONE: Self = Self { id: String::new(), generation: -1, instance_id: None };
}

impl Client {
    /// The offsets that `group` has for any of `partitions`. It fails while a transaction is about to change one.
    pub async fn committed(
        &self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Committed>, ClientError> {
        let coordinator = self.group(group);
        let request = |version| {
            let topics = by_topic(partitions.iter().map(|name| (name, name.partition)), |name, partitions| {
                OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(partitions)
            });
            OffsetFetchRequest::default()
                .with_group_id(text(group))
                .with_topics(Some(topics))
                .with_require_stable(version >= 7)
        };
        let response = coordinator.call(Purpose::Control, 2..=7, request).await?;
        if Code(response.error_code) == Code::GROUP_ID_NOT_FOUND {
            return Ok(BTreeMap::new());
        }
        coordinator.check(response.error_code)?;
        let mut answers = BTreeMap::new();
        for topic in &response.topics {
            for answer in &topic.partitions {
                coordinator.check(answer.error_code)?;
                let committed = Committed {
                    offset: answer.committed_offset,
                    leader_epoch: answer.committed_leader_epoch,
                    metadata: answer.metadata.as_deref().unwrap_or_default().to_owned(),
                };
                answers.insert(TopicPartition::new(topic.name.as_str(), answer.partition_index), committed);
            }
        }
        // Silence must not pass for "no offset", which would start the partition again.
        if let Some(missing) = partitions.iter().find(|partition| !answers.contains_key(partition)) {
            return Err(self.unanswered(missing));
        }
        answers.retain(|_, committed| committed.offset >= 0);
        Ok(answers)
    }

    pub async fn commit(
        &self,
        group: &str,
        member: &Member,
        offsets: &[(TopicPartition, Committed)],
    ) -> Result<(), ClientError> {
        let coordinator = self.group(group);
        let request = |version| {
            let partitions = offsets.iter().map(|(name, committed)| {
                let partition = OffsetCommitRequestPartition::default()
                    .with_partition_index(name.partition)
                    .with_committed_offset(committed.offset)
                    .with_committed_leader_epoch(if version >= 6 { committed.leader_epoch } else { -1 })
                    .with_committed_metadata(Some(text(&committed.metadata)));
                (name, partition)
            });
            let topic =
                |name, partitions| OffsetCommitRequestTopic::default().with_name(name).with_partitions(partitions);
            OffsetCommitRequest::default()
                .with_group_id(text(group))
                .with_member_id(text(&member.id))
                .with_generation_id_or_member_epoch(member.generation)
                .with_group_instance_id(member.instance_id.as_deref().filter(|_| version >= 7).map(text))
                .with_topics(by_topic(partitions, topic))
        };
        let response = coordinator.call(Purpose::Control, 2..=9, request).await?;
        let codes = response.topics.iter().flat_map(|topic| &topic.partitions).map(|answer| answer.error_code);
        coordinator.check_each(codes.collect(), offsets.len())
    }
}
