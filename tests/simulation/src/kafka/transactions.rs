//! The transaction coordinator, on the original protocol and on KIP-890's. A request's version picks between them.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse,
};

use super::batch::{Batch, Producer};
use super::cluster::Cluster;
use super::server::Exchange;
use super::state::{Event, State, TopicPartition, error_code};
use crate::runtime::{epoch_ms, journal, millis, now, spawn};

const TIMEOUTS_MS: std::ops::RangeInclusive<i32> = 1..=900_000;
/// The last epoch that is handed out. The one above it is kept for the markers that fence its holder.
const EPOCH_MAX: i16 = i16::MAX - 1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Participant {
    Partition(TopicPartition),
    Group(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Empty,
    Open { since: Duration },
    Ending { commit: bool },
    Ended { commit: bool },
}

pub(super) struct Transaction {
    producer: Producer,
    /// Who asked for the last change of epoch, and so may ask again if the answer was lost.
    predecessor: Option<Producer>,
    phase: Phase,
    timeout: Duration,
    participants: BTreeSet<Participant>,
}

impl Transaction {
    fn partitions(&self) -> Vec<TopicPartition> {
        let partitions = self.participants.iter().filter_map(|participant| match participant {
            Participant::Partition(partition) => Some(partition.clone()),
            Participant::Group(_) => None,
        });
        partitions.collect()
    }

    fn check(&self, producer: Producer) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            return Err(ResponseError::InvalidProducerIdMapping);
        }
        if producer.epoch != self.producer.epoch {
            return Err(ResponseError::ProducerFenced);
        }
        if matches!(self.phase, Phase::Ending { .. }) { Err(ResponseError::ConcurrentTransactions) } else { Ok(()) }
    }

    fn add(&mut self, producer: Producer, participant: Participant) -> Result<(), ResponseError> {
        self.check(producer)?;
        if !matches!(self.phase, Phase::Open { .. }) {
            self.phase = Phase::Open { since: now() };
        }
        self.participants.insert(participant);
        Ok(())
    }
}

/// Requests from before KIP-588 are told of fencing in other words.
fn coordinator_error_code<T>(outcome: &Result<T, ResponseError>, knows_fenced: bool) -> i16 {
    match outcome {
        Err(ResponseError::ProducerFenced) if !knows_fenced => ResponseError::InvalidProducerEpoch.code(),
        outcome => error_code(outcome),
    }
}

impl State {
    fn new_producer(&mut self) -> Producer {
        Producer { id: self.next_serial(), epoch: self.first_producer_epoch }
    }

    fn transaction(&mut self, id: &str) -> Result<&mut Transaction, ResponseError> {
        self.transactions.get_mut(id).ok_or(ResponseError::InvalidProducerIdMapping)
    }

    /// What a partition's leader or a group's coordinator asks before a transaction's first write to it.
    pub(super) fn admit_to_transaction(
        &mut self,
        id: &str,
        producer: Producer,
        participant: Participant,
        adds_itself: bool,
    ) -> Result<(), ResponseError> {
        assert!(!adds_itself || self.profile.has_transaction_version_2(), "KIP-890 is not enabled on this cluster");
        if !self.profile.verifies_transactions() {
            return Ok(());
        }
        let transaction = self.transaction(id)?;
        let outcome = match adds_itself {
            true => transaction.add(producer, participant),
            false if transaction.participants.contains(&participant) => transaction.check(producer),
            false => transaction.check(producer).and(Err(ResponseError::InvalidTxnState)),
        };
        outcome.map_err(|error| {
            if error == ResponseError::ProducerFenced { ResponseError::InvalidProducerEpoch } else { error }
        })
    }

    pub(super) fn add_partitions_to_txn(
        &mut self,
        exchange: &Exchange,
        request: AddPartitionsToTxnRequest,
    ) -> AddPartitionsToTxnResponse {
        assert!(exchange.version <= 3, "later versions of AddPartitionsToTxn are for brokers");
        let producer = Producer { id: request.v3_and_below_producer_id.0, epoch: request.v3_and_below_producer_epoch };
        let topics = &request.v3_and_below_topics;
        let mut all = topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|index| TopicPartition::new(&topic.name, *index)));
        let all_exist = all.all(|partition| self.find_log(&partition).is_ok());
        let mut add = |partition: TopicPartition| {
            self.find_log(&partition)?;
            if !all_exist {
                return Err(ResponseError::OperationNotAttempted);
            }
            self.check_coordinator(exchange)?;
            self.transaction(&request.v3_and_below_transactional_id)?.add(producer, Participant::Partition(partition))
        };
        let results = topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|index| {
                let error =
                    coordinator_error_code(&add(TopicPartition::new(&topic.name, *index)), exchange.version >= 2);
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(*index)
                    .with_partition_error_code(error)
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(results.collect())
        });
        AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
    }

    pub(super) fn add_offsets_to_txn(
        &mut self,
        exchange: &Exchange,
        request: AddOffsetsToTxnRequest,
    ) -> AddOffsetsToTxnResponse {
        let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
        let outcome = self.check_coordinator(exchange).and_then(|()| {
            self.transaction(&request.transactional_id)?.add(producer, Participant::Group(request.group_id.to_string()))
        });
        AddOffsetsToTxnResponse::default().with_error_code(coordinator_error_code(&outcome, exchange.version >= 2))
    }

    fn write_marker(&mut self, participant: &Participant, producer: Producer, commit: bool) {
        match participant {
            Participant::Group(group) => self.settle_offsets(group, producer, commit),
            Participant::Partition(partition) => {
                self.store(partition, Batch::marker(producer, commit, epoch_ms()), Batch::encode);
            }
        }
    }
}

impl Cluster {
    pub(super) fn init_producer_id(
        &self,
        exchange: &Exchange,
        request: InitProducerIdRequest,
    ) -> InitProducerIdResponse {
        let outcome = match &request.transactional_id {
            None => exchange.admit().map(|()| self.state().new_producer()),
            Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
            Some(_) if !TIMEOUTS_MS.contains(&request.transaction_timeout_ms) => {
                Err(ResponseError::InvalidTransactionTimeout)
            }
            Some(id) => self.take_over(exchange, id, &request),
        };
        let producer = outcome.unwrap_or(Producer::NONE);
        InitProducerIdResponse::default()
            .with_error_code(coordinator_error_code(&outcome, exchange.version >= 4))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch)
    }

    fn take_over(
        &self,
        exchange: &Exchange,
        id: &str,
        request: &InitProducerIdRequest,
    ) -> Result<Producer, ResponseError> {
        let claimed = Some(Producer { id: request.producer_id.0, epoch: request.producer_epoch })
            .filter(|claimed| claimed.id >= 0);
        let timeout = millis(request.transaction_timeout_ms as u64);
        let mut state = self.state();
        state.check_coordinator(exchange)?;
        let fresh = state.new_producer();
        let Ok(transaction) = state.transaction(id) else {
            let transaction = Transaction {
                producer: fresh,
                predecessor: None,
                phase: Phase::Empty,
                timeout,
                participants: BTreeSet::new(),
            };
            state.transactions.insert(id.to_owned(), transaction);
            return Ok(fresh);
        };
        let (current, is_retry) = (transaction.producer, claimed.is_some() && claimed == transaction.predecessor);
        match transaction.phase {
            _ if !is_retry && claimed.is_some_and(|claimed| claimed.id != current.id) => {
                Err(ResponseError::ProducerFenced)
            }
            Phase::Ending { .. } => Err(ResponseError::ConcurrentTransactions),
            // The claimed epoch is not looked at here, so even a zombie aborts its successor's transaction.
            Phase::Open { .. } => {
                drop(state);
                self.fence(id);
                Err(ResponseError::ConcurrentTransactions)
            }
            _ if is_retry => Ok(current),
            _ if claimed.is_some_and(|claimed| claimed != current) => Err(ResponseError::ProducerFenced),
            _ => {
                transaction.producer =
                    if current.epoch >= EPOCH_MAX { fresh } else { Producer { epoch: current.epoch + 1, ..current } };
                (transaction.predecessor, transaction.phase, transaction.timeout) = (claimed, Phase::Empty, timeout);
                Ok(transaction.producer)
            }
        }
    }

    pub(super) fn end_txn(&self, exchange: &Exchange, request: EndTxnRequest) -> EndTxnResponse {
        let outcome = self.decide(exchange, &request);
        let producer = outcome.unwrap_or(Producer::NONE);
        EndTxnResponse::default()
            .with_error_code(coordinator_error_code(&outcome, exchange.version >= 2))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch)
    }

    fn decide(&self, exchange: &Exchange, request: &EndTxnRequest) -> Result<Producer, ResponseError> {
        let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
        let (commit, bumps_epoch) = (request.committed, exchange.version >= 5);
        let mut state = self.state();
        assert!(!bumps_epoch || state.profile.has_transaction_version_2(), "KIP-890 is not enabled on this cluster");
        state.check_coordinator(exchange)?;
        let fresh = state.new_producer();
        let transaction = state.transaction(&request.transactional_id)?;

        let is_retry = Some(producer) == if bumps_epoch { transaction.predecessor } else { Some(transaction.producer) };
        match transaction.phase {
            Phase::Ending { commit: decided } | Phase::Ended { commit: decided } if is_retry && decided != commit => {
                return Err(ResponseError::InvalidTxnState);
            }
            Phase::Ending { .. } if is_retry => return Err(ResponseError::ConcurrentTransactions),
            Phase::Ended { .. } if is_retry => return Ok(transaction.producer),
            _ => transaction.check(producer)?,
        }
        if !matches!(transaction.phase, Phase::Open { .. }) && (commit || !bumps_epoch) {
            return Err(ResponseError::InvalidTxnState);
        }
        let marked = Producer { epoch: producer.epoch + i16::from(bumps_epoch), ..producer };
        if bumps_epoch {
            transaction.predecessor = Some(producer);
            transaction.producer = if marked.epoch > EPOCH_MAX { fresh } else { marked };
        }
        let (partitions, next) = (transaction.partitions(), transaction.producer);
        self.write_markers(&request.transactional_id, transaction, marked, commit);
        if commit {
            (state.observer)(Event::CommitDecided { producer_id: producer.id, partitions: &partitions });
        }
        Ok(next)
    }

    pub(super) fn abort_overdue_transactions(&self) {
        let is_overdue = |transaction: &Transaction| matches!(transaction.phase, Phase::Open { since } if now() > since + transaction.timeout);
        let overdue: Vec<_> =
            self.state().transactions.iter().filter(|(_, open)| is_overdue(open)).map(|(id, _)| id.clone()).collect();
        for id in overdue {
            journal::note(format!("the transaction of {id} times out"));
            self.fence(&id);
        }
    }

    /// Aborts an open transaction under a new epoch, which shuts its producer out.
    fn fence(&self, id: &str) {
        let mut state = self.state();
        let transaction = state.transactions.get_mut(id).unwrap();
        transaction.producer.epoch += 1;
        transaction.predecessor = None;
        self.write_markers(id, transaction, transaction.producer, false);
    }

    /// The markers follow the answer, one by one and in any order.
    fn write_markers(&self, id: &str, transaction: &mut Transaction, producer: Producer, commit: bool) {
        transaction.phase = Phase::Ending { commit };
        let mut participants = Vec::from_iter(std::mem::take(&mut transaction.participants));
        let (cluster, id) = (self.clone(), id.to_owned());
        spawn(async move {
            cluster.state().random.shuffle(&mut participants);
            for (written, participant) in participants.iter().enumerate() {
                if written == 0 || cluster.state().random.usize(..participants.len()) < 2 {
                    cluster.replication_delay().await;
                }
                cluster.state().write_marker(participant, producer, commit);
            }
            let mut state = cluster.state();
            journal::detail(|| format!("{id} has written its markers: {producer:?}, commit {commit}"));
            state.transactions.get_mut(&id).unwrap().phase = Phase::Ended { commit };
        });
    }
}
