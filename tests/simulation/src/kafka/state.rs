//! Everything that a cluster knows, and the events by which a checker follows it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{MetadataResponse, TopicName};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::batch::Batch;
use super::fetch_sessions::Sessions;
use super::groups::Group;
use super::log::Log;
use super::profile::Profile;
use super::server::Exchange;
use super::topics::Topic;
use super::transactions::Transaction;
use crate::runtime::{Signal, TaskGroup, millis, now, random_stream};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: String,
    pub index: i32,
}

impl TopicPartition {
    pub fn new(topic: &str, index: i32) -> Self {
        Self { topic: topic.to_owned(), index }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.topic, self.index)
    }
}

pub enum Event<'a> {
    /// Every in-sync replica now holds `batch`, which may be a marker.
    Replicated { partition: &'a TopicPartition, batch: &'a Batch },
    /// A group's offset has changed.
    Committed { partition: &'a TopicPartition, offset: i64 },
    /// A transaction is now sure to commit, though its markers are yet to be written.
    CommitDecided { producer_id: i64, partitions: &'a [TopicPartition] },
    /// A new coordinator took over in mid-rebalance, and knows only the generation before.
    GenerationForgotten,
}

pub(super) type Observer = Box<dyn Fn(Event<'_>)>;

pub(super) struct Broker {
    pub host: String,
    pub profile: Profile,
    pub tasks: TaskGroup,
    pub sessions: Sessions,
}

pub struct State {
    pub id: String,
    pub topics: BTreeMap<String, Topic>,
    /// The longest that followers take to copy a batch, and a coordinator to write a marker.
    pub replication_lag: Duration,
    /// The epoch that new producer ids start at.
    pub first_producer_epoch: i16,
    pub(super) profile: Profile,
    pub(super) brokers: BTreeMap<i32, Broker>,
    /// Coordinates every group and every transaction.
    pub(super) coordinator: i32,
    pub(super) coordinator_loads_until: Duration,
    pub(super) groups: BTreeMap<String, Group>,
    pub(super) transactions: BTreeMap<String, Transaction>,
    /// What brokers answer with while their caches lag, and until when.
    pub(super) stale_metadata: Option<(MetadataResponse, Duration)>,
    pub(super) logs_changed: Signal,
    pub(super) random: Rng,
    pub(super) observer: Observer,
    serial: i64,
}

impl State {
    pub(super) fn new(name: &str, profile: Profile) -> Self {
        Self {
            id: format!("id-of-{name}"),
            topics: BTreeMap::new(),
            replication_lag: millis(5),
            first_producer_epoch: 0,
            profile,
            brokers: BTreeMap::new(),
            coordinator: 0,
            coordinator_loads_until: Duration::ZERO,
            groups: BTreeMap::new(),
            transactions: BTreeMap::new(),
            stale_metadata: None,
            logs_changed: Signal::default(),
            random: random_stream(&format!("cluster {name}")),
            observer: Box::new(|_| {}),
            serial: 0,
        }
    }

    /// A number that is greater each time.
    pub(super) fn next_serial(&mut self) -> i64 {
        self.serial += 1;
        self.serial
    }

    pub fn live_brokers(&self) -> Vec<i32> {
        self.brokers.iter().filter(|(_, broker)| broker.tasks.is_alive()).map(|(id, _)| *id).collect()
    }

    pub fn host_of(&self, broker: i32) -> String {
        self.brokers[&broker].host.clone()
    }

    pub fn partitions(&self) -> Vec<TopicPartition> {
        let of_topic = |(name, topic): (&String, &Topic)| -> Vec<_> {
            (0..topic.logs.len() as i32).map(|index| TopicPartition::new(name, index)).collect()
        };
        self.topics.iter().flat_map(of_topic).collect()
    }

    pub fn log(&mut self, partition: &TopicPartition) -> &mut Log {
        self.find_log(partition).unwrap_or_else(|_| panic!("there is no partition {partition}"))
    }

    pub(super) fn find_log(&mut self, partition: &TopicPartition) -> Result<&mut Log, ResponseError> {
        let topic = self.topics.get_mut(&partition.topic);
        topic
            .and_then(|topic| topic.logs.get_mut(partition.index as usize))
            .ok_or(ResponseError::UnknownTopicOrPartition)
    }

    /// The partition that a request means. Its version gives either a name or an id, and leaves the other empty.
    pub(super) fn resolve(&self, name: &TopicName, id: Uuid, index: i32) -> Result<TopicPartition, ResponseError> {
        if !name.is_empty() {
            return Ok(TopicPartition::new(name, index));
        }
        let (name, _) = self.topics.iter().find(|(_, topic)| topic.id == id).ok_or(ResponseError::UnknownTopicId)?;
        Ok(TopicPartition::new(name, index))
    }

    /// The log, if the client's idea of the leader epoch is right. It sends -1 when it has none.
    pub(super) fn replica_log(
        &mut self,
        exchange: &Exchange,
        partition: &TopicPartition,
        leader_epoch: i32,
    ) -> Result<&mut Log, ResponseError> {
        exchange.admit()?;
        match self.find_log(partition)? {
            log if leader_epoch > log.leader_epoch => Err(ResponseError::UnknownLeaderEpoch),
            log if (0..log.leader_epoch).contains(&leader_epoch) => Err(ResponseError::FencedLeaderEpoch),
            log => Ok(log),
        }
    }

    pub(super) fn leader_log(
        &mut self,
        exchange: &Exchange,
        partition: &TopicPartition,
        leader_epoch: i32,
    ) -> Result<&mut Log, ResponseError> {
        let log = self.replica_log(exchange, partition, leader_epoch)?;
        if log.leader == exchange.broker { Ok(log) } else { Err(ResponseError::NotLeaderOrFollower) }
    }

    pub(super) fn check_coordinator(&self, exchange: &Exchange) -> Result<(), ResponseError> {
        exchange.admit()?;
        if exchange.broker != self.coordinator {
            return Err(ResponseError::NotCoordinator);
        }
        if now() < self.coordinator_loads_until { Err(ResponseError::CoordinatorLoadInProgress) } else { Ok(()) }
    }

    /// Lets the followers catch up to `offset`.
    pub(super) fn replicate(&mut self, partition: &TopicPartition, offset: i64) {
        let Ok(log) = self.find_log(partition) else { return };
        let (from, until) = (log.high_watermark, offset.clamp(log.high_watermark, log.end));
        log.high_watermark = until;
        for entry in self.topics[&partition.topic].logs[partition.index as usize].range(from, until) {
            (self.observer)(Event::Replicated { partition, batch: &entry.batch });
        }
        self.logs_changed.raise();
    }

    /// Stores and replicates a batch with no checks, and returns its offset.
    pub fn store(&mut self, partition: &TopicPartition, batch: Batch, encode: impl FnOnce(&Batch) -> Vec<u8>) -> i64 {
        let offset = self.log(partition).append(batch, encode);
        self.replicate(partition, i64::MAX);
        offset
    }

    /// Gives the partition to `leader`, whose copy of the log ends at `end`. Below the high watermark that is unclean.
    pub fn elect(&mut self, partition: &TopicPartition, leader: i32, end: i64) {
        let log = self.log(partition);
        log.truncate(end);
        log.elect(leader);
        self.replicate(partition, i64::MAX);
    }

    /// A clean election. The new leader may lack any part of what was not yet acknowledged.
    pub fn move_leader(&mut self, partition: &TopicPartition) {
        let log = self.log(partition);
        let (old_leader, unreplicated) = (log.leader, log.high_watermark..=log.end);
        let (leader, end) = (self.another_broker(old_leader), self.random.i64(unreplicated));
        self.elect(partition, leader, end);
    }

    pub fn move_coordinator(&mut self) {
        self.coordinator = self.another_broker(self.coordinator);
        self.coordinator_loads_until = now() + millis(self.random.u64(..300));
        for group in self.groups.values_mut() {
            if group.reload() {
                (self.observer)(Event::GenerationForgotten);
            }
        }
    }

    fn another_broker(&mut self, current: i32) -> i32 {
        let others: Vec<_> = self.live_brokers().into_iter().filter(|broker| *broker != current).collect();
        self.random.choice(others).unwrap_or(current)
    }
}

pub(super) fn text(value: &str) -> StrBytes {
    StrBytes::from_string(value.to_owned())
}

pub(super) fn error_code<T>(result: &Result<T, ResponseError>) -> i16 {
    result.as_ref().err().map_or(0, ResponseError::code)
}
