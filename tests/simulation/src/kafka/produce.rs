//! Produce: what a leader checks, in the order in which it checks it, and the wait for the followers.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::batch::{Batch, Record};
use super::cluster::{Cluster, PORT};
use super::codec::Codec;
use super::server::Exchange;
use super::state::{State, TopicPartition, text};
use super::topics::Topic;
use super::transactions::Participant;
use crate::runtime::{epoch_ms, journal};

struct Appended {
    partition: TopicPartition,
    leader_epoch: i32,
    base_offset: i64,
    end_offset: i64,
}

struct Refusal {
    error: ResponseError,
    bad_records: Vec<i32>,
}

impl From<ResponseError> for Refusal {
    fn from(error: ResponseError) -> Self {
        Self { error, bad_records: Vec::new() }
    }
}

impl Cluster {
    pub(super) async fn produce(&self, exchange: &Exchange, request: ProduceRequest) -> ProduceResponse {
        assert_eq!(request.acks, -1, "only acks=all survives a change of leader");
        let transactional_id = request.transactional_id.as_ref().map(|id| id.as_str());
        let mut outcomes = Vec::new();
        for topic in &request.topic_data {
            for data in &topic.partition_data {
                let mut state = self.state();
                let partition = state.resolve(&topic.name, topic.topic_id, data.index);
                let records = data.records.as_deref().unwrap_or_default();
                let outcome = match &partition {
                    Ok(partition) => state.append(exchange, partition, records, transactional_id),
                    Err(error) => Err((*error).into()),
                };
                outcomes.push((topic, data.index, partition.ok(), outcome));
            }
        }
        if outcomes.iter().any(|(.., outcome)| outcome.is_ok()) {
            self.replication_delay().await;
        }

        let mut state = self.state();
        let mut response = ProduceResponse::default().with_throttle_time_ms(exchange.throttle_ms());
        for (topic, index, partition, outcome) in outcomes {
            let answer = match outcome.and_then(|appended| state.acknowledge(exchange, &appended)) {
                Ok(answer) => answer,
                Err(refusal) => state.explain(exchange, partition, refusal),
            };
            let leader = answer.current_leader.leader_id;
            if leader.0 >= 0 && response.node_endpoints.iter().all(|known| known.node_id != leader) {
                let endpoint = NodeEndpoint::default().with_node_id(leader).with_port(PORT);
                response.node_endpoints.push(endpoint.with_host(text(&state.host_of(leader.0))));
            }
            if response.responses.last().is_none_or(|last| (&last.name, last.topic_id) != (&topic.name, topic.topic_id))
            {
                response
                    .responses
                    .push(TopicProduceResponse::default().with_name(topic.name.clone()).with_topic_id(topic.topic_id));
            }
            response.responses.last_mut().unwrap().partition_responses.push(answer.with_index(index));
        }
        // Nothing promises the request's order.
        state.random.shuffle(&mut response.responses);
        response
    }
}

impl State {
    fn append(
        &mut self,
        exchange: &Exchange,
        partition: &TopicPartition,
        bytes: &[u8],
        transactional_id: Option<&str>,
    ) -> Result<Appended, Refusal> {
        let mut batch = Batch::decode(bytes).unwrap_or_else(|error| panic!("a batch for {partition} is bad: {error}"));
        journal::detail(|| {
            let ids: Vec<_> = batch.records.iter().filter_map(|(_, record)| record.header("id")).collect();
            format!(
                "{partition} is sent {:?} sequence {} records {}",
                batch.producer,
                batch.base_sequence,
                ids.join(" ")
            )
        });
        assert_well_formed(&batch, transactional_id.is_some());
        if !exchange.profile.accepts(batch.codec) || (batch.codec == Codec::Zstd && exchange.version < 7) {
            return Err(ResponseError::UnsupportedCompressionType.into());
        }
        let known = self.leader_log(exchange, partition, -1)?.producers.get(&batch.producer.id).cloned();
        let is_open =
            known.as_ref().is_some_and(|known| known.open_since.is_some() && known.epoch == batch.producer.epoch);
        let adds_itself = transactional_id.is_some() && exchange.version >= 12;
        if let Some(id) = transactional_id.filter(|_| !is_open) {
            let participant = Participant::Partition(partition.clone());
            self.admit_to_transaction(id, batch.producer, participant, adds_itself).map_err(|error| match error {
                ResponseError::ConcurrentTransactions if !adds_itself => ResponseError::NotEnoughReplicas,
                ResponseError::InvalidTxnState if exchange.version >= 11 => ResponseError::TransactionAbortable,
                error => error,
            })?;
        }

        let topic = &self.topics[&partition.topic];
        if Some(bytes.len() as i64) > topic.number("max.message.bytes") {
            return Err(ResponseError::MessageTooLarge.into());
        }
        check_records(topic, &batch)?;
        let overwrites_time = topic.settings["message.timestamp.type"] == "LogAppendTime";

        let duplicate = known.as_ref().and_then(|known| known.find_duplicate(&batch));
        match &known {
            Some(known) if duplicate.is_none() => known.check(&batch)?,
            None if adds_itself && batch.base_sequence != 0 => {
                return Err(ResponseError::OutOfOrderSequenceNumber.into());
            }
            _ => {}
        }
        if overwrites_time {
            (batch.is_log_append_time, batch.max_timestamp) = (true, epoch_ms());
        }
        let (log, count) = (self.log(partition), batch.records.len() as i64);
        let encode = |batch: &Batch| if overwrites_time { batch.encode() } else { bytes.to_vec() };
        let base_offset = duplicate.unwrap_or_else(|| log.append(batch, encode));
        let leader_epoch = log.leader_epoch;
        Ok(Appended { partition: partition.clone(), leader_epoch, base_offset, end_offset: base_offset + count })
    }

    fn acknowledge(&mut self, exchange: &Exchange, appended: &Appended) -> Result<PartitionProduceResponse, Refusal> {
        // A leader that was deposed meanwhile cannot say whether the batch survived.
        let log = self.leader_log(exchange, &appended.partition, appended.leader_epoch);
        let start = log.map_err(|_| ResponseError::NotLeaderOrFollower)?.start;
        self.replicate(&appended.partition, appended.end_offset);
        Ok(PartitionProduceResponse::default().with_base_offset(appended.base_offset).with_log_start_offset(start))
    }

    fn explain(
        &mut self,
        exchange: &Exchange,
        partition: Option<TopicPartition>,
        refusal: Refusal,
    ) -> PartitionProduceResponse {
        let mut answer = PartitionProduceResponse::default().with_error_code(refusal.error.code()).with_base_offset(-1);
        let name_record = |index| BatchIndexAndErrorMessage::default().with_batch_index(index);
        answer.record_errors = refusal.bad_records.into_iter().map(name_record).collect();
        if let Some(log) = partition.and_then(|partition| self.find_log(&partition).ok()) {
            answer.log_start_offset = log.start;
            if exchange.version >= 10 && refusal.error == ResponseError::NotLeaderOrFollower {
                answer.current_leader =
                    LeaderIdAndEpoch::default().with_leader_id(log.leader.into()).with_leader_epoch(log.leader_epoch);
            }
        }
        answer
    }
}

/// A broker refuses most of these faults and silently stores the rest. Either way the producer has a bug.
fn assert_well_formed(batch: &Batch, in_transaction: bool) {
    let count = batch.records.len() as i32;
    assert_eq!(batch.base_offset, 0, "a produced batch starts at offset 0");
    assert!(count > 0 && count == batch.last_offset_delta + 1, "a produced batch's count and last offset disagree");
    assert!(batch.records.iter().map(|(delta, _)| *delta).eq(0..count), "a produced batch has holes");
    assert!(!batch.is_control, "a marker was forwarded");
    assert!(!batch.is_log_append_time, "a produced batch claims the broker's time");
    assert_eq!(batch.delete_horizon, None, "a delete horizon was forwarded");
    assert_eq!(batch.is_transactional, in_transaction, "the transactional bit and the request disagree");
    assert!(
        batch.producer.id >= 0 && batch.producer.epoch >= 0 && batch.base_sequence >= 0,
        "a batch is not idempotent"
    );
}

fn check_records(topic: &Topic, batch: &Batch) -> Result<(), Refusal> {
    let needs_key = topic.settings["cleanup.policy"].contains("compact");
    let limit =
        |setting| topic.number(setting).or(topic.number("message.timestamp.difference.max.ms")).unwrap_or(i64::MAX);
    let skew_allowed = -limit("message.timestamp.before.max.ms")..=limit("message.timestamp.after.max.ms");
    let (keeps_time, now) = (topic.settings["message.timestamp.type"] == "CreateTime", epoch_ms());
    let fault = |record: &Record| {
        if needs_key && record.key.is_none() {
            return Some(ResponseError::InvalidRecord);
        }
        let is_skewed = keeps_time && record.timestamp != -1 && !skew_allowed.contains(&(record.timestamp - now));
        is_skewed.then_some(ResponseError::InvalidTimestamp)
    };
    let (bad_records, errors): (Vec<i32>, Vec<_>) =
        batch.records.iter().filter_map(|(index, record)| Some((*index, fault(record)?))).unzip();
    // One code stands for all of them, even if their faults differ.
    let error = errors.iter().find(|error| **error == ResponseError::InvalidTimestamp).or(errors.first());
    error.map_or(Ok(()), |error| Err(Refusal { error: *error, bad_records }))
}
