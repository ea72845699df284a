//! Fetch: long polls, soft byte limits, cut-off batches, aborted lists, divergence and preferred replicas.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::cluster::{Cluster, PORT};
use super::fetch_sessions::{Interest, Session};
use super::log::{Entry, Log};
use super::metadata::rack_of;
use super::server::Exchange;
use super::state::{State, text};
use crate::runtime::{millis, now, timeout};

const READ_COMMITTED: i8 = 1;

impl Cluster {
    pub(super) async fn fetch(&self, exchange: &Exchange, request: FetchRequest) -> FetchResponse {
        let deadline = now() + millis(request.max_wait_ms as u64);
        let mut session = match self.state().begin_fetch(exchange, &request) {
            Ok(session) => session,
            Err(error) => return FetchResponse::default().with_error_code(error.code()),
        };
        let mut response =
            FetchResponse::default().with_session_id(session.id).with_throttle_time_ms(exchange.throttle_ms());
        while exchange.throttle.is_zero() {
            let answers = self.state().read_all(exchange, &request, &session);
            let is_enough = answers.iter().map(record_bytes).sum::<usize>() >= request.min_bytes as usize;
            if is_enough || answers.is_empty() || answers.iter().any(is_urgent) || now() >= deadline {
                response.responses = report(&mut session, answers);
                break;
            }
            let changed = self.state().logs_changed.next();
            timeout(deadline - now(), changed).await;
        }
        let mut state = self.state();
        state.brokers.get_mut(&exchange.broker).unwrap().sessions.keep(session);
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partitions);
        if answers.any(|answer| answer.current_leader.leader_id.0 >= 0) {
            let endpoint =
                |id: i32| NodeEndpoint::default().with_node_id(id.into()).with_host(text(&state.host_of(id)));
            response.node_endpoints = state.live_brokers().into_iter().map(|id| endpoint(id).with_port(PORT)).collect();
        }
        response
    }
}

impl State {
    fn begin_fetch(&mut self, exchange: &Exchange, request: &FetchRequest) -> Result<Session, ResponseError> {
        let is_declined = exchange.version < 7 || self.random.u8(..8) == 0;
        let granted = if is_declined { 0 } else { self.next_serial() as i32 };
        self.brokers.get_mut(&exchange.broker).unwrap().sessions.begin(request, granted)
    }

    fn read_all(&mut self, exchange: &Exchange, request: &FetchRequest, session: &Session) -> Vec<PartitionData> {
        let mut bytes_read = 0;
        let read = |interest: &Interest| {
            let answer = self.read(exchange, request, interest, bytes_read);
            let answer = answer.unwrap_or_else(|error| self.refusal(exchange, interest, error));
            bytes_read += record_bytes(&answer);
            answer.with_partition_index(interest.position.partition)
        };
        session.interests.iter().map(read).collect()
    }

    fn read(
        &mut self,
        exchange: &Exchange,
        request: &FetchRequest,
        Interest { topic: (name, id), position, .. }: &Interest,
        bytes_read: usize,
    ) -> Result<PartitionData, ResponseError> {
        let partition = self.resolve(name, *id, position.partition)?;
        let is_nearby = |broker: &i32| !request.rack_id.is_empty() && request.rack_id == *rack_of(*broker);
        let nearby =
            self.brokers.iter().find(|(id, broker)| is_nearby(id) && broker.tasks.is_alive()).map(|(id, _)| *id);
        let log = match exchange.version {
            11.. => self.replica_log(exchange, &partition, position.current_leader_epoch)?,
            _ => self.leader_log(exchange, &partition, position.current_leader_epoch)?,
        };
        let (offset, is_leader) = (position.fetch_offset, log.leader == exchange.broker);
        let own_end = log.follower_end.filter(|_| !is_leader).unwrap_or(log.end);
        let answer = PartitionData::default()
            .with_log_start_offset(log.start)
            .with_last_stable_offset(log.last_stable_offset().min(own_end))
            .with_high_watermark(log.high_watermark.min(own_end))
            .with_aborted_transactions(None);

        let is_in_log = (log.start..=own_end).contains(&offset);
        if let Some(replica) = nearby.filter(|replica| is_leader && is_in_log && *replica != log.leader)
            && log.follower_end.is_none_or(|end| offset <= end)
        {
            return Ok(answer.with_preferred_read_replica(replica.into()));
        }
        if position.last_fetched_epoch >= 0 {
            let (epoch, end) = log.end_of_epoch(position.last_fetched_epoch);
            let end = end.min(own_end);
            if epoch < 0 || offset < log.start {
                return Err(ResponseError::OffsetOutOfRange);
            }
            if epoch < position.last_fetched_epoch || end < offset {
                return Ok(
                    answer.with_diverging_epoch(EpochEndOffset::default().with_epoch(epoch).with_end_offset(end))
                );
            }
        }
        if !is_in_log {
            return Err(ResponseError::OffsetOutOfRange);
        }

        let is_isolated = request.isolation_level == READ_COMMITTED;
        let entries = log.range(offset, if is_isolated { answer.last_stable_offset } else { answer.high_watermark });
        let room = (request.max_bytes as usize).saturating_sub(bytes_read).min(position.partition_max_bytes as usize);
        let (records, last_offset) = slice(entries, room, bytes_read == 0);
        let mut aborted = is_isolated.then(|| aborted_within(log, offset, last_offset));
        self.random.shuffle(aborted.as_deref_mut().unwrap_or_default());
        Ok(answer.with_records(Some(records.into())).with_aborted_transactions(aborted))
    }

    fn refusal(&mut self, exchange: &Exchange, interest: &Interest, error: ResponseError) -> PartitionData {
        let mut answer = PartitionData::default().with_error_code(error.code()).with_high_watermark(-1);
        if exchange.version >= 16
            && matches!(error, ResponseError::NotLeaderOrFollower | ResponseError::FencedLeaderEpoch)
            && let Ok(partition) = self.resolve(&interest.topic.0, interest.topic.1, interest.position.partition)
            && let Ok(log) = self.find_log(&partition)
        {
            answer.current_leader =
                LeaderIdAndEpoch::default().with_leader_id(log.leader.into()).with_leader_epoch(log.leader_epoch);
        }
        answer
    }
}

/// Up to `room` bytes, cut wherever that falls, and the last offset that they touch.
/// The first batch of a response is sent whole, whatever its size.
fn slice(entries: &[Entry], room: usize, is_first: bool) -> (Vec<u8>, i64) {
    let first_len = entries.first().map_or(0, |entry| entry.bytes.len());
    let room = match first_len > room {
        true if is_first => first_len,
        true => 0,
        false => room,
    };
    let (mut records, mut last_offset) = (Vec::new(), -1);
    for entry in entries {
        if records.len() == room {
            break;
        }
        records.extend_from_slice(&entry.bytes[..entry.bytes.len().min(room - records.len())]);
        last_offset = entry.batch.last_offset();
    }
    (records, last_offset)
}

fn aborted_within(log: &Log, first: i64, last: i64) -> Vec<AbortedTransaction> {
    let overlapping =
        log.aborted.iter().filter(|aborted| aborted.marker_offset >= first && aborted.first_offset <= last);
    overlapping
        .map(|aborted| {
            AbortedTransaction::default()
                .with_producer_id(aborted.producer_id.into())
                .with_first_offset(aborted.first_offset)
        })
        .collect()
}

fn record_bytes(answer: &PartitionData) -> usize {
    answer.records.as_ref().map_or(0, |records| records.len())
}

fn is_urgent(answer: &PartitionData) -> bool {
    answer.error_code != 0 || answer.preferred_read_replica.0 >= 0 || answer.diverging_epoch.epoch >= 0
}

/// Leaves out the partitions that have no news, and sends those that were served to the back of the session.
fn report(session: &mut Session, answers: Vec<PartitionData>) -> Vec<FetchableTopicResponse> {
    let (mut topics, mut served) = (Vec::<FetchableTopicResponse>::new(), Vec::new());
    for (mut interest, answer) in std::mem::take(&mut session.interests).into_iter().zip(answers) {
        let bounds = [answer.log_start_offset, answer.last_stable_offset, answer.high_watermark];
        let has_records = record_bytes(&answer) > 0;
        if interest.reported.replace(bounds) != Some(bounds) || has_records || is_urgent(&answer) {
            let (name, id) = interest.topic.clone();
            if topics.last().is_none_or(|last| (&last.topic, last.topic_id) != (&name, id)) {
                topics.push(FetchableTopicResponse::default().with_topic(name).with_topic_id(id));
            }
            topics.last_mut().unwrap().partitions.push(answer);
        }
        if has_records { &mut served } else { &mut session.interests }.push(interest);
    }
    session.interests.extend(served);
    topics
}
