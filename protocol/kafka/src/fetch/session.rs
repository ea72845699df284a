//! Fetch requests, and the sessions (KIP-227) that let them name only the partitions that have changed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use uuid::Uuid;

use crate::{Code, TopicPartition, text};

const READ_COMMITTED: i8 = 1;

/// One partition of a fetch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub partition: TopicPartition,
    pub topic_id: Uuid,
    pub offset: i64,
    pub leader_epoch: i32,
    pub bytes_max: usize,
}

pub struct FetchLimits<'a> {
    pub wait: Duration,
    /// Soft: the first batch comes whole, however large.
    pub bytes_max: usize,
    pub rack: Option<&'a str>,
}

/// From 13 on, topics are named by id alone, and a broker may offer that although its metadata gives no ids.
pub fn versions(wanted: &[Wanted]) -> RangeInclusive<i16> {
    if wanted.iter().any(|wanted| wanted.topic_id.is_nil()) { 4..=12 } else { 4..=16 }
}

/// What one broker remembers of our fetches. One request may be under way at a time.
#[derive(Default)]
pub struct FetchSession {
    /// Zero while the broker has granted none.
    id: i32,
    /// Zero makes the next request a full one, which also closes the old session.
    epoch: i32,
    version: i16,
    known: BTreeMap<TopicPartition, Wanted>,
}

impl FetchSession {
    /// A request that uses no session.
    pub fn full_request(wanted: &[Wanted], limits: &FetchLimits<'_>, version: i16) -> FetchRequest {
        request(wanted.iter(), limits, version).with_session_epoch(-1)
    }

    /// Asks for `wanted` and nothing else. Without a session, brokers serve them in this order.
    pub fn request(&mut self, wanted: &[Wanted], limits: &FetchLimits<'_>, version: i16) -> FetchRequest {
        if version < 7 {
            return Self::full_request(wanted, limits, version);
        }
        let replaced = |new: &Wanted| self.known.get(&new.partition).is_some_and(|old| old.topic_id != new.topic_id);
        if self.epoch == 0 || version != self.version || wanted.iter().any(replaced) {
            self.reset();
            self.version = version;
        }
        let mut unwanted = std::mem::take(&mut self.known);
        let changed = wanted.iter().filter(|wanted| unwanted.remove(&wanted.partition).as_ref() != Some(wanted));
        let request = request(changed, limits, version).with_session_id(self.id).with_session_epoch(self.epoch);
        self.known = wanted.iter().map(|wanted| (wanted.partition.clone(), wanted.clone())).collect();

        let unwanted: Vec<_> = unwanted.into_values().collect();
        let forgotten = unwanted.chunk_by(|left, right| left.partition.topic == right.partition.topic).map(|topic| {
            ForgottenTopic::default()
                .with_topic(text(&topic[0].partition.topic))
                .with_topic_id(topic[0].topic_id)
                .with_partitions(topic.iter().map(|unwanted| unwanted.partition.partition).collect())
        });
        request.with_forgotten_topics_data(forgotten.collect())
    }

    /// An error here is about the whole request. One about the session alone is dealt with, and is not reported.
    pub fn handle_response(&mut self, response: &FetchResponse) -> Result<(), Code> {
        match response.error_code {
            0 if response.session_id == 0 => *self = Self::default(),
            0 => (self.id, self.epoch) = (response.session_id, self.epoch.checked_add(1).unwrap_or(1)),
            70 | 71 | 106 => self.reset(),
            code => {
                self.reset();
                return Err(Code(code));
            }
        }
        Ok(())
    }

    /// After a lost response, what the broker remembers is unknown.
    pub fn reset(&mut self) {
        self.epoch = 0;
        self.known.clear();
    }
}

fn request<'a>(wanted: impl Iterator<Item = &'a Wanted>, limits: &FetchLimits<'_>, version: i16) -> FetchRequest {
    let clamp = |bytes: usize| i32::try_from(bytes).unwrap_or(i32::MAX);
    let mut topics: Vec<FetchTopic> = Vec::new();
    for wanted in wanted {
        let partition = FetchPartition::default()
            .with_partition(wanted.partition.partition)
            .with_fetch_offset(wanted.offset)
            .with_current_leader_epoch(if version >= 9 { wanted.leader_epoch } else { -1 })
            .with_partition_max_bytes(clamp(wanted.bytes_max));
        match topics.last_mut() {
            Some(topic) if topic.topic.as_str() == &*wanted.partition.topic => topic.partitions.push(partition),
            _ => topics.push(
                FetchTopic::default()
                    .with_topic(text(&wanted.partition.topic))
                    .with_topic_id(wanted.topic_id)
                    .with_partitions(vec![partition]),
            ),
        }
    }
    FetchRequest::default()
        .with_max_wait_ms(limits.wait.as_millis() as i32)
        .with_min_bytes(1)
        .with_max_bytes(clamp(limits.bytes_max))
        .with_isolation_level(READ_COMMITTED)
        .with_rack_id(text(limits.rack.filter(|_| version >= 11).unwrap_or_default()))
        .with_topics(topics)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: FetchLimits<'_> = FetchLimits { wait: Duration::ZERO, bytes_max: 1000, rack: None };

    fn wanted(partition: i32, offset: i64) -> Wanted {
        let partition = TopicPartition::new("orders", partition);
        Wanted { partition, topic_id: Uuid::from_u128(1), offset, leader_epoch: 0, bytes_max: 100 }
    }

    fn named(request: &FetchRequest) -> Vec<i32> {
        request.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.partition).collect()
    }

    #[test]
    fn a_session_names_only_what_changed_until_it_is_evicted() {
        let mut session = FetchSession::default();
        assert_eq!(named(&session.request(&[wanted(0, 0), wanted(1, 0), wanted(2, 0)], &LIMITS, 16)), [0, 1, 2]);
        session.handle_response(&FetchResponse::default().with_session_id(9)).unwrap();

        let next = [wanted(0, 0), wanted(1, 5)];
        let request = session.request(&next, &LIMITS, 16);
        assert_eq!((request.session_id, request.session_epoch, named(&request)), (9, 1, vec![1]));
        assert_eq!(request.forgotten_topics_data[0].partitions, [2]);

        session.handle_response(&FetchResponse::default().with_error_code(70)).unwrap();
        let request = session.request(&next, &LIMITS, 16);
        assert_eq!((request.session_epoch, named(&request)), (0, vec![0, 1]));
    }

    #[test]
    fn a_declined_session_leaves_every_request_full() {
        let mut session = FetchSession::default();
        session.request(&[wanted(0, 0)], &LIMITS, 16);
        session.handle_response(&FetchResponse::default()).unwrap();
        assert_eq!(named(&session.request(&[wanted(0, 0)], &LIMITS, 16)), [0]);
    }
}
