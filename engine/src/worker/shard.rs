//! The cycle of a shard's transactions: write, pause, settle, store the positions, commit.

use std::time::{Duration, Instant};

use futures::FutureExt;
use weir_kafka::batch::{Codec, encode_body};

use super::Worker;
use super::message::UnitId;
use crate::checkpoint::{Authority, Checkpoint, Key};
use crate::client::ClientError;
use crate::commit::Transactor;
use crate::lane::{Cargo, Flow, LaneId, Origin};
use crate::plan::TopicRole;
use crate::sink::{Item, Placement, ProducerId};

/// Readers see nothing until a commit, so transactions are short, unless there is a backlog to get through.
const INTERVAL_CAUGHT_UP: Duration = Duration::from_millis(100);
const INTERVAL_BEHIND: Duration = Duration::from_millis(600);
/// How long an abort may hold up a takeover or an exit.
pub const ABORT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Shard {
    pub producer: ProducerId,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Nothing has been routed since the last commit.
    Clean,
    Writing {
        since: Instant,
    },
    /// The lanes are paused, and their records are being acknowledged.
    Settling,
    /// The positions are on their way to the checkpoints topic.
    Storing,
    Committing,
    Aborting,
}

pub enum ShardEvent {
    Committed(UnitId, Result<Transactor, ClientError>),
    Aborted(UnitId, ClientError),
}

impl Shard {
    pub fn new(producer: ProducerId) -> Self {
        Self { producer, phase: Phase::Clean }
    }

    pub fn is_clean(&self) -> bool {
        self.phase == Phase::Clean
    }

    /// Whether more may be written in the current transaction.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Clean | Phase::Writing { .. })
    }
}

impl Worker {
    /// Moves every shard on as far as it can go, and says whether that left something to send.
    pub(super) fn transact(&mut self) -> bool {
        let units: Vec<_> = self.shards.keys().copied().collect();
        let mut has_moved = false;
        for unit in units {
            while let Some(phase) = self.next_phase(unit) {
                self.shards.entry(unit).and_modify(|shard| shard.phase = phase);
                has_moved |= matches!(phase, Phase::Settling | Phase::Storing);
            }
        }
        has_moved
    }

    fn next_phase(&mut self, unit: UnitId) -> Option<Phase> {
        let (Shard { producer, phase }, now) = (self.shards.get(&unit)?, self.sink.shared.now);
        let (producer_id, producer, phase) = (*producer, self.sink.producers.get(*producer)?, *phase);
        if let Some(error) = producer.broken.clone() {
            return Some(self.abort(unit, error));
        }
        let lanes = &self.units[&unit];
        let is_settled = || !self.windows.is_emitting() && lanes.iter().all(|&id| self.lanes[id].is_settled());
        let is_spoilt = || lanes.iter().any(|&id| self.wirings[id].has_overshot || self.lanes[id].has_abandoned());
        match phase {
            Phase::Clean => {
                let has_moved = lanes.iter().any(|&id| self.is_uncommitted(id));
                (has_moved || !is_settled() || is_spoilt()).then_some(Phase::Writing { since: now })
            }
            Phase::Writing { since } => {
                let is_behind =
                    lanes.iter().any(|&id| self.fetcher.readers[id].is_behind() || self.lanes[id].backlog() > 0);
                let due = since + if is_behind { INTERVAL_BEHIND } else { INTERVAL_CAUGHT_UP };
                if now < due && !self.draining.contains(&unit) {
                    self.sink.shared.alarm.set(due);
                    return None;
                }
                self.sink.producers[producer_id].flushing = true;
                self.set_flow(unit, Flow::Open, Flow::Paused);
                Some(Phase::Settling)
            }
            Phase::Settling | Phase::Storing if !is_settled() || !producer.is_idle() => None,
            Phase::Settling | Phase::Storing if is_spoilt() => {
                Some(self.abort(unit, ClientError::passing("the pipeline is halting")))
            }
            Phase::Settling if self.sink.shared.plan.checkpoint_cluster().is_some() => Some(self.store_positions(unit)),
            Phase::Settling | Phase::Storing => Some(self.commit(unit)),
            Phase::Committing | Phase::Aborting => None,
        }
    }

    fn set_flow(&mut self, unit: UnitId, from: Flow, to: Flow) {
        for &id in &self.units[&unit] {
            if self.lanes[id].flow == from {
                self.lanes[id].flow = to;
            }
        }
    }

    /// The lanes that have moved in this transaction. There is one at least, so no transaction is empty.
    fn checkpoints(&self, unit: UnitId) -> Vec<(LaneId, Checkpoint)> {
        let moved = self.units[&unit].iter().filter(|&&id| self.is_uncommitted(id));
        moved.filter_map(|&id| Some((id, self.checkpoint(id)?))).collect()
    }

    fn store_positions(&mut self, unit: UnitId) -> Phase {
        let (topic, mut body) = (self.sink.shared.plan.pipeline.checkpoints_topic(), Vec::new());
        for (lane, checkpoint) in self.checkpoints(unit) {
            let key = Key::position(&self.lanes[lane].partition).encode();
            encode_body(&mut body, Some(key.as_bytes()), Some(checkpoint.to_value().as_bytes()), std::iter::empty());
            let item = Item {
                origin: Origin { lane, chunk: 0, cargo: Cargo::Checkpoint },
                offset: checkpoint.position.offset,
                timestamp: self.sink.shared.now_ms,
                body: body[..].into(),
                placement: Placement::Exact(0),
                codec: Codec::None,
            };
            let producer = &mut self.sink.producers[self.shards[&unit].producer];
            let target = producer.target(&topic, &TopicRole::Checkpoints);
            self.wirings[lane].has_overshot |=
                target.and_then(|target| producer.append(target, &item, &mut self.sink.shared)).is_err();
        }
        Phase::Storing
    }

    fn commit(&mut self, unit: UnitId) -> Phase {
        let (plan, checkpoints) = (self.sink.shared.plan.clone(), self.checkpoints(unit));
        if checkpoints.is_empty() {
            return self.abort(unit, ClientError::passing("the source went back to where the transaction began"));
        }
        let offsets = checkpoints.iter().filter(|_| plan.checkpoint_cluster().is_none());
        let offsets = offsets
            .map(|(id, checkpoint)| (self.lanes[*id].partition.clone(), checkpoint.to_committed(Authority::Group)));
        let offsets: Vec<_> = offsets.collect();
        let (client, transactor) = self.sink.producers[self.shards[&unit].producer].transaction();
        let committed = async move { transactor.commit(&client, &plan.pipeline.name, &offsets).await };
        self.transactions.push(committed.map(move |result| ShardEvent::Committed(unit, result)).boxed_local());
        Phase::Committing
    }

    /// Drops all that the shard has under way. Control then takes it over afresh, from its stored positions.
    pub(super) fn abort(&mut self, unit: UnitId, cause: ClientError) -> Phase {
        self.end_emission();
        self.units[&unit].iter().for_each(|&id| self.lanes[id].halt());
        if let Some(producer) = self.sink.producers.remove(self.shards[&unit].producer) {
            let (client, transactor) = producer.transaction();
            let aborted = async move { client.host.timeout(ABORT_PATIENCE, transactor.give_up(&client)).await };
            self.transactions.push(aborted.map(move |_| ShardEvent::Aborted(unit, cause)).boxed_local());
        }
        Phase::Aborting
    }

    pub(super) fn handle_shard_event(&mut self, event: ShardEvent) {
        let (unit, phase) = match event {
            ShardEvent::Aborted(unit, cause) => return self.end_unit(unit, Some(cause)),
            ShardEvent::Committed(unit, Err(error)) => (unit, self.abort(unit, error)),
            ShardEvent::Committed(unit, Ok(transactor)) => {
                for (id, checkpoint) in self.checkpoints(unit) {
                    self.wirings[id].committed = Some(checkpoint);
                }
                self.sink.producers[self.shards[&unit].producer].begin_transaction(transactor);
                self.set_flow(unit, Flow::Paused, Flow::Open);
                self.sink.shared.counters.transactions += 1;
                (unit, Phase::Clean)
            }
        };
        self.shards.entry(unit).and_modify(|shard| shard.phase = phase);
    }
}
