//! A pipeline's consumer group, seen from outside.

use bytes::Buf;
use futures::executor::block_on;
use kafka_protocol::messages::ConsumerProtocolAssignment;
use kafka_protocol::protocol::Decodable;
use rdkafka::Offset;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::groups::GroupMemberInfo;

use crate::kafka::CALL_TIME;
use crate::{Topic, retry};

/// A group's standing on one topic.
pub struct Group<'k> {
    name: String,
    topic: Topic<'k>,
    /// It never subscribes, so it is no member.
    consumer: BaseConsumer,
}

impl<'k> Group<'k> {
    pub fn new(name: &str, topic: &Topic<'k>) -> Self {
        let mut client = topic.kafka.client();
        client.set("group.id", name).set("enable.auto.commit", "false").set("isolation.level", "read_uncommitted");
        Self { name: name.into(), topic: topic.clone(), consumer: client.create().unwrap() }
    }

    /// Each partition's committed offset.
    pub fn committed(&self) -> Vec<Option<i64>> {
        let partitions = self.topic.all_at(Offset::Invalid);
        let found = retry("committed offsets", || self.consumer.committed_offsets(partitions.clone(), CALL_TIME));
        found.elements().iter().map(|each| each.offset().to_raw().filter(|offset| *offset >= 0)).collect()
    }

    /// The sum of the committed offsets.
    pub fn progress(&self) -> u64 {
        self.committed().into_iter().flatten().sum::<i64>() as u64
    }

    /// Whether every partition is committed up to its end.
    pub fn is_caught_up(&self) -> bool {
        self.committed().into_iter().map(|offset| offset.unwrap_or(0)).eq(self.topic.ends())
    }

    /// Commits `offset` for every partition, as an operator's reset would.
    pub fn reset_to(&self, offset: i64) {
        let partitions = self.topic.all_at(Offset::Offset(offset));
        retry("a commit", || self.consumer.commit(&partitions, CommitMode::Sync));
    }

    /// Deletes the group with its offsets, as their expiry would.
    pub fn delete(&self) {
        retry("the group to be deleted", || {
            block_on(self.topic.kafka.admin().delete_groups(&[&self.name], &AdminOptions::new())).unwrap().remove(0)
        });
    }

    /// The members' ids in order, or none unless the group is stable.
    pub fn members(&self) -> Vec<String> {
        self.each_member(|member| member.id().into())
    }

    /// How many partitions each member has, in rising order, or nothing unless the group is stable.
    pub fn shares(&self) -> Vec<usize> {
        self.each_member(|member| {
            let mut bytes = member.assignment().unwrap_or_default();
            let Ok(version) = bytes.try_get_i16() else { return 0 };
            let assignment = ConsumerProtocolAssignment::decode(&mut bytes, version).expect("a consumer's assignment");
            assignment.assigned_partitions.iter().map(|topic| topic.partitions.len()).sum()
        })
    }

    fn each_member<T: Ord>(&self, read: impl Fn(&GroupMemberInfo) -> T) -> Vec<T> {
        let list = retry("the group", || self.consumer.fetch_group_list(Some(&self.name), CALL_TIME));
        let stable = list.groups().iter().filter(|group| group.state() == "Stable");
        let mut values: Vec<_> = stable.flat_map(|group| group.members()).map(read).collect();
        values.sort();
        values
    }
}
