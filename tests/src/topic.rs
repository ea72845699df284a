//! Creating, changing and describing topics.

use futures::executor::block_on;
use rdkafka::admin::{AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::metadata::MetadataPartition;
use rdkafka::{Offset, TopicPartitionList};

use crate::{Kafka, PATIENCE, eventually, retry};

/// Names and values of Kafka's or librdkafka's settings.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// A topic's name on a cluster. Changes return once clients can see them.
#[derive(Clone)]
pub struct Topic<'k> {
    pub kafka: &'k Kafka,
    pub name: String,
}

fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

impl Topic<'_> {
    /// Creates it with a replica on every node.
    pub fn create(&self, partitions: i32, settings: Settings) -> &Self {
        // A broker syncs files for each new partition, and on a busy disk a thousand would outlast one wait.
        const STEP: i32 = 100;
        self.create_as(NewTopic::new(&self.name, partitions.min(STEP), TopicReplication::Fixed(-1)), settings);
        (STEP..partitions).step_by(STEP as usize).for_each(|count| self.grow_to(partitions.min(count + STEP)));
        self
    }

    /// Creates it with each partition on the given nodes, the first of which leads.
    pub fn create_on(&self, replicas: &[&[i32]], settings: Settings) -> &Self {
        self.create_as(NewTopic::new(&self.name, replicas.len() as i32, TopicReplication::Variable(replicas)), settings)
    }

    fn create_as<'a>(&self, topic: NewTopic<'a>, settings: Settings<'a>) -> &Self {
        let topic = settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
        for result in block_on(self.kafka.admin().create_topics([&topic], &patiently())).unwrap() {
            result.unwrap();
        }
        self.wait_for_partitions(topic.num_partitions);
        self
    }

    pub fn grow_to(&self, partitions: i32) {
        let growth = NewPartitions::new(&self.name, partitions as usize);
        for result in block_on(self.kafka.admin().create_partitions([&growth], &patiently())).unwrap() {
            result.unwrap();
        }
        self.wait_for_partitions(partitions);
    }

    fn wait_for_partitions(&self, partitions: i32) {
        eventually("the topic's partitions", || self.partitions() == partitions);
        self.ends();
    }

    pub fn delete(&self) {
        for result in block_on(self.kafka.admin().delete_topics(&[&self.name], &patiently())).unwrap() {
            result.unwrap();
        }
        eventually("the topic to go", || !self.exists());
    }

    /// Moves a partition's first offset up to `offset`.
    pub fn delete_before(&self, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset)).unwrap();
        let result = block_on(self.kafka.admin().delete_records(&list, &patiently())).unwrap();
        result.elements()[0].error().unwrap();
    }

    /// Replaces all of the topic's own settings.
    pub fn configure(&self, settings: Settings) {
        let change = AlterConfig::new(ResourceSpecifier::Topic(&self.name));
        let change = settings.iter().fold(change, |change, (name, value)| change.set(name, value));
        for result in block_on(self.kafka.admin().alter_configs([&change], &patiently())).unwrap() {
            result.unwrap();
        }
        eventually("the new settings", || settings.iter().all(|(name, value)| self.setting(name) == *value));
    }

    pub fn setting(&self, name: &str) -> String {
        retry("the topic's settings", || {
            let topic = [ResourceSpecifier::Topic(&self.name)];
            let described = block_on(self.kafka.admin().describe_configs(&topic, &patiently())).unwrap().remove(0)?;
            described.get(name).and_then(|entry| entry.value.clone()).ok_or(RDKafkaErrorCode::InvalidConfig)
        })
    }

    pub fn exists(&self) -> bool {
        self.partitions() > 0
    }

    /// 0 if there is no such topic.
    pub fn partitions(&self) -> i32 {
        self.kafka.metadata(Some(&self.name)).topics()[0].partitions().len() as i32
    }

    /// -1 if there is none.
    pub fn leader(&self, partition: i32) -> i32 {
        self.describe(partition, MetadataPartition::leader)
    }

    pub fn in_sync(&self, partition: i32) -> Vec<i32> {
        self.describe(partition, |partition| partition.isr().to_vec())
    }

    fn describe<T>(&self, partition: i32, read: impl Fn(&MetadataPartition) -> T) -> T {
        retry("the partition", || {
            let metadata = self.kafka.metadata(Some(&self.name));
            metadata.topics()[0]
                .partitions()
                .iter()
                .find(|each| each.id() == partition)
                .map(&read)
                .ok_or("it is absent")
        })
    }

    /// Every partition, each at `offset`.
    pub(crate) fn all_at(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in 0..self.partitions() {
            list.add_partition_offset(&self.name, partition, offset).unwrap();
        }
        list
    }
}
