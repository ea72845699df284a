//! Brings what the workers hold in line with what the group has assigned.
//!
//! A unit changes only by being drained, committed and taken again from its stored position. That one path serves a
//! rebalance, a move between cores, a new partition in a shard, a failed transaction and a reload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use uuid::Uuid;
use weir_kafka::{Code, TopicPartition};

use super::crew::best_move;
use super::session::{Outcome, Session};
use crate::checkpoint::{Checkpoint, Position};
use crate::client::ClientError;
use crate::commit::{Transactor, WINDOWS_SHARD, shard_of, stored_positions, transactional_id};
use crate::plan::{Clients, Plan, Sharing};
use crate::source::LaneStart;
use crate::worker::{Grant, Order, UnitId};

/// How often loads are compared, and the bytes in that time below which a core is not busy enough to matter.
pub const BALANCE_GAP: Duration = Duration::from_secs(5);
const BALANCE_LOAD_MIN: u64 = 5 << 20;

/// What goes to one member and one core whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnitKey {
    Partition(TopicPartition),
    Shard(u32),
}

impl UnitKey {
    pub fn of(sharing: Sharing, partition: &TopicPartition) -> Self {
        match sharing {
            Sharing::Partitions => Self::Partition(partition.clone()),
            Sharing::Shards => Self::Shard(shard_of(partition)),
            Sharing::Whole => Self::Shard(WINDOWS_SHARD),
        }
    }
}

/// A unit's partitions, each with its topic's id.
pub type Contents = Vec<(TopicPartition, Uuid)>;

pub struct Unit {
    pub key: UnitKey,
    pub contents: Contents,
    pub state: State,
    /// Its traffic since loads were last compared.
    pub load: u64,
    /// In a bounded run, how many of its partitions have reached their end.
    pub finished: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Its stored positions are being read.
    Taking,
    /// On this worker.
    Running(usize),
    Draining(usize),
    /// Its worker has let go, and its last positions are being committed.
    Ended,
}

impl Session {
    /// Works out the units that this instance should hold.
    pub(super) fn choose_units(&mut self) {
        let assigned = match &self.group {
            Some(group) => group.seat.borrow().assigned.clone(),
            None => self.sources.topic_ids().into_keys().collect(),
        };
        self.wanted.clear();
        for partition in
            assigned.into_iter().filter(|partition| self.ends.as_ref().is_none_or(|ends| ends.contains_key(partition)))
        {
            match self.sources.topic_id(&partition) {
                Some(id) => {
                    self.wanted.entry(UnitKey::of(self.plan.sharing(), &partition)).or_default().push((partition, id))
                }
                None => self.next_refresh = self.next_refresh.min(self.host.now() + Duration::from_millis(500)),
            }
        }
        self.units_changed = true;
    }

    pub(super) fn reconcile(&mut self, now: Instant) {
        let is_wanted = |unit: &Unit| self.ending.is_none() && self.wanted.get(&unit.key) == Some(&unit.contents);
        let unwanted: Vec<_> = self.units.iter().filter(|(_, unit)| !is_wanted(unit)).map(|(&id, _)| id).collect();
        unwanted.into_iter().for_each(|id| self.drain(id));

        let is_emitting = self.tend_windows();
        let is_committed = |unit: &Unit| {
            !is_emitting && unit.contents.iter().all(|(partition, _)| self.committer.is_done_with(partition))
        };
        let released: Vec<_> =
            self.units.extract_if(.., |_, unit| unit.state == State::Ended && is_committed(unit)).collect();
        for (partition, _) in released.iter().flat_map(|(_, unit)| &unit.contents) {
            self.committer.forget(partition);
            self.status.lock().partitions.remove(partition);
        }
        if !released.is_empty() {
            self.units_changed = true;
            self.release_from_windows();
        }
        if self.units_changed && self.ending.is_none() {
            self.take_new_units(now);
        }
        self.update_claims();
    }

    pub(super) fn drain(&mut self, id: UnitId) {
        let Some(unit) = self.units.get_mut(&id) else { return };
        match unit.state {
            State::Taking => unit.state = State::Ended,
            State::Running(hand) => {
                unit.state = State::Draining(hand);
                self.give_order(hand, Order::Drain(id));
            }
            State::Draining(_) | State::Ended => {}
        }
    }

    fn give_order(&mut self, hand: usize, order: Order) {
        if let Err(error) = self.crew.order(hand, order) {
            self.units.retain(
                |_, unit| !matches!(unit.state, State::Running(other) | State::Draining(other) if other == hand),
            );
            self.halt(error);
        }
    }

    fn update_claims(&mut self) {
        let Some(group) = &self.group else { return };
        let mut seat = group.seat.borrow_mut();
        let held = || self.units.values().flat_map(|unit| &unit.contents).map(|(partition, _)| partition);
        if held().count() != seat.held.len() || !held().all(|partition| seat.held.contains(partition)) {
            seat.held = held().cloned().collect();
        }
        if !seat.revoked.is_empty() && seat.revoked.is_disjoint(&seat.held) && self.ending.is_none() {
            seat.revoked.clear();
            self.rejoin();
        }
    }

    /// One takeover runs at a time, so that a slow one cannot fence its successor.
    fn take_new_units(&mut self, now: Instant) {
        let waits_until = self.take_trouble.waits_until(now).inspect(|&until| self.alarm.set(until));
        // A takeover fences the shard's owner, so it needs fresh word from the group that the owner is us.
        let is_confirmed = self.group.as_ref().is_none_or(|group| {
            let lease = self.plan.pipeline.source.session_timeout;
            group
                .seat
                .borrow()
                .confirmed
                .is_some_and(|confirmed| now < confirmed + lease && Some(confirmed) >= self.last_fenced)
        });
        if self.is_taking || waits_until.is_some() || !is_confirmed {
            return;
        }
        self.units_changed = false;
        let mut new = self.wanted.clone();
        self.units.values().for_each(|unit| drop(new.remove(&unit.key)));
        if new.is_empty() {
            return;
        }
        let mut requests = Vec::new();
        for (key, contents) in new {
            let id = UnitId(self.next_unit);
            self.next_unit += 1;
            let start = |(partition, topic_id): &(TopicPartition, Uuid)| LaneStart {
                partition: partition.clone(),
                topic_id: *topic_id,
                position: self.starts.as_ref().map(|starts| Position::at(starts[partition])),
                end: self.ends.as_ref().map(|ends| ends[partition]),
                windows: Vec::new(),
            };
            requests
                .push((key.clone(), Grant { unit: id, lanes: contents.iter().map(start).collect(), transactor: None }));
            self.units.insert(id, Unit { key, contents, state: State::Taking, load: 0, finished: 0 });
        }
        self.is_taking = true;
        let (plan, clients) = (self.plan.clone(), self.clients.clone());
        self.start(async move { Outcome::Taken(take(plan, clients, requests).await) });
    }

    pub(super) fn handle_taken(&mut self, grants: Result<Vec<Grant>, ClientError>) {
        (self.is_taking, self.units_changed) = (false, true);
        let grants = match grants {
            Ok(grants) => grants,
            Err(error) => {
                self.units.retain(|_, unit| unit.state != State::Taking);
                return self.note_take_failure(error);
            }
        };
        self.release_from_windows();
        let mut counts = vec![0; self.crew.size()];
        for unit in self.units.values() {
            if let State::Running(hand) = unit.state {
                counts[hand] += unit.contents.len();
            }
        }
        let mut orders = BTreeMap::<usize, Vec<Grant>>::new();
        for grant in grants {
            let Some(unit) = self.units.get_mut(&grant.unit).filter(|unit| unit.state == State::Taking) else {
                continue;
            };
            let moved = self.moving.take_if(|(key, _)| *key == unit.key).map(|(_, hand)| hand);
            let hand = moved.or((0..counts.len()).min_by_key(|&hand| counts[hand])).unwrap_or(0);
            counts[hand] += unit.contents.len();
            unit.state = State::Running(hand);
            self.admit_to_windows(&grant);
            orders.entry(hand).or_default().push(grant);
        }
        orders.into_iter().for_each(|(hand, grants)| self.give_order(hand, Order::Take(grants)));
        // A transaction that fails again and again is an outage, though each takeover succeeds.
        if self.last_fenced.is_none() {
            self.take_trouble.clear();
        }
    }

    pub(super) fn note_take_failure(&mut self, error: ClientError) {
        if error.is_fatal() {
            self.halt(error.clone().into());
        }
        self.take_trouble.note(&self.clients[self.plan.pipeline.source.cluster], error);
    }

    /// Moves one unit from the busiest core to the idlest, if that helps.
    pub(super) fn balance(&mut self) {
        // A move would have to read the partition's open windows again.
        if self.plan.has_windows() {
            return;
        }
        let running = self.units.iter_mut().filter_map(|(&id, unit)| match unit.state {
            State::Running(hand) => Some((id, (hand, std::mem::take(&mut unit.load)))),
            _ => None,
        });
        let (ids, loads): (Vec<_>, Vec<_>) = running.unzip();
        if let Some((unit, hand)) =
            best_move(&loads, self.crew.size(), BALANCE_LOAD_MIN).filter(|_| ids.len() == self.units.len())
        {
            self.moving = Some((self.units[&ids[unit]].key.clone(), hand));
            self.drain(ids[unit]);
        }
    }
}

/// Fences each shard's last owner, and only then reads where it stopped.
async fn take(plan: Arc<Plan>, clients: Clients, requests: Vec<(UnitKey, Grant)>) -> Result<Vec<Grant>, ClientError> {
    let fence = async |(key, mut grant): (UnitKey, Grant)| {
        if let (UnitKey::Shard(shard), Some(cluster)) = (key, plan.transaction_cluster()) {
            grant.transactor =
                Some(Transactor::take_over(&clients[cluster], &transactional_id(&plan.pipeline.name, shard)).await?);
        }
        Ok::<_, ClientError>(grant)
    };
    let mut grants = try_join_all(requests.into_iter().map(fence)).await?;
    if !plan.keeps_offsets() {
        return Ok(grants);
    }
    let partitions: Vec<_> = grants.iter().flat_map(|grant| &grant.lanes).map(|lane| lane.partition.clone()).collect();
    let stored = stored_positions(&plan, &clients, &partitions).await;
    if stored.as_ref().is_err_and(|error| error.code() == Some(Code::UNSTABLE_OFFSET_COMMIT))
        && let Some(cluster) = plan.transaction_cluster().filter(|_| plan.checkpoint_cluster().is_none())
    {
        let transactors = grants.iter().flat_map(|grant| &grant.transactor);
        join_all(transactors.map(|one| one.clear_pending_offsets(&clients[cluster], &plan.pipeline.name))).await;
    }
    let mut stored = stored?;
    if let Some(cluster) = plan.transaction_cluster() {
        let former = former_shards(&plan, &stored);
        let ids: Vec<_> = former.into_iter().map(|shard| transactional_id(&plan.pipeline.name, shard)).collect();
        if !try_join_all(ids.iter().map(|id| Transactor::take_over(&clients[cluster], id))).await?.is_empty() {
            stored = stored_positions(&plan, &clients, &partitions).await?;
        }
    }
    for lane in grants.iter_mut().flat_map(|grant| &mut grant.lanes) {
        let checkpoint = stored.get(&lane.partition);
        if let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.belongs_to(lane.topic_id)) {
            (lane.position, lane.windows) = (Some(checkpoint.position), checkpoint.windows.clone());
        }
        if checkpoint.is_some() && lane.position.is_none() {
            tracing::warn!(
                "the stored position of {} is in an earlier topic of that name; reading the new one from its start",
                lane.partition
            );
        }
    }
    Ok(grants)
}

/// The shards that last wrote these partitions, where windows have since been added to the pipeline or taken out of it.
fn former_shards(plan: &Plan, stored: &BTreeMap<TopicPartition, Checkpoint>) -> BTreeSet<u32> {
    let moved = stored.iter().filter(|(_, checkpoint)| checkpoint.windows.is_empty() == plan.has_windows());
    moved.map(|(partition, _)| if plan.has_windows() { shard_of(partition) } else { WINDOWS_SHARD }).collect()
}
