//! The payloads of protocol type `consumer`. Brokers read them to keep offsets alive, and Kafka's tools to show members.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment as assignment,
    consumer_protocol_subscription as subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::{TopicPartition, by_topic, text};

/// The first version with owned partitions and their generation.
const VERSION: i16 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    pub topics: BTreeSet<Arc<str>>,
    pub owned: BTreeSet<TopicPartition>,
    pub generation: i32,
    /// How many partitions the member sees in its topics. A change in it makes the broker start a rebalance.
    pub partition_count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    pub partitions: BTreeSet<TopicPartition>,
    /// How many partitions the assignor saw in this member's topics, by which the member can tell that it is stale.
    pub partition_count: u32,
}

impl Subscription {
    pub fn encode(&self) -> Bytes {
        let owned = by_topic(self.owned.iter().map(|owned| (owned, owned.partition)), |topic, partitions| {
            subscription::TopicPartition::default().with_topic(topic).with_partitions(partitions)
        });
        // Java's cooperative assignor reads the first four bytes of user data as the generation.
        let user_data = [self.generation.to_be_bytes(), self.partition_count.to_be_bytes()].concat();
        encode(
            &ConsumerProtocolSubscription::default()
                .with_topics(self.topics.iter().map(|topic| text(topic)).collect())
                .with_owned_partitions(owned)
                .with_generation_id(self.generation)
                .with_user_data(Some(user_data.into())),
        )
    }

    pub fn decode(bytes: Bytes) -> Option<Self> {
        let message: ConsumerProtocolSubscription = decode(bytes)?;
        let owned = message.owned_partitions.iter().flat_map(|topic| flatten(&topic.topic, &topic.partitions));
        Some(Self {
            topics: message.topics.iter().map(|topic| topic.as_str().into()).collect(),
            owned: owned.collect(),
            generation: message.generation_id,
            partition_count: last_word(message.user_data),
        })
    }
}

impl Assignment {
    pub fn encode(&self) -> Bytes {
        let partitions = by_topic(self.partitions.iter().map(|name| (name, name.partition)), |topic, partitions| {
            assignment::TopicPartition::default().with_topic(topic).with_partitions(partitions)
        });
        let user_data = Bytes::copy_from_slice(&self.partition_count.to_be_bytes());
        encode(
            &ConsumerProtocolAssignment::default().with_assigned_partitions(partitions).with_user_data(Some(user_data)),
        )
    }

    /// No bytes at all are an empty assignment.
    pub fn decode(bytes: Bytes) -> Option<Self> {
        if bytes.is_empty() {
            return Some(Self::default());
        }
        let message: ConsumerProtocolAssignment = decode(bytes)?;
        let partitions = message.assigned_partitions.iter().flat_map(|topic| flatten(&topic.topic, &topic.partitions));
        Some(Self { partitions: partitions.collect(), partition_count: last_word(message.user_data) })
    }
}

fn flatten<'a>(topic: &str, partitions: &'a [i32]) -> impl Iterator<Item = TopicPartition> + use<'a> {
    let topic: Arc<str> = topic.into();
    partitions.iter().map(move |&partition| TopicPartition::new(topic.clone(), partition))
}

fn last_word(user_data: Option<Bytes>) -> u32 {
    user_data.and_then(|data| data.last_chunk().copied()).map_or(0, u32::from_be_bytes)
}

fn encode(message: &impl Encodable) -> Bytes {
    let mut out = BytesMut::new();
    out.put_i16(VERSION);
    message.encode(&mut out, VERSION).expect("every field that is set exists in this version");
    out.freeze()
}

/// Later versions only add fields at the end.
fn decode<M: Decodable>(mut bytes: Bytes) -> Option<M> {
    let version = bytes.try_get_i16().ok()?;
    M::decode(&mut bytes, version.min(VERSION)).ok()
}
