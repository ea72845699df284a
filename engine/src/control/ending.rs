//! How a session ends: drain, commit, leave.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use weir_kafka::TopicPartition;

use super::inlet::InletState;
use super::session::{Outcome, Session};
use super::startup::Prepared;
use super::units::{State, UnitKey};
use crate::checkpoint::safe_offset;
use crate::client::{ClientError, Committed};
use crate::metrics::Phase;
use crate::plan::Plan;
use crate::{EngineError, ErrorKind};

/// How long each last step may take, once the drain is over.
const LAST_STEP_PATIENCE: Duration = Duration::from_secs(3);
const CENSUS_GAP: Duration = Duration::from_millis(500);

pub enum Reason {
    Reload(Box<Prepared>),
    /// Asked for, or a bounded run has got there.
    Stop,
    Halt(EngineError),
}

impl Reason {
    fn gravity(&self) -> u8 {
        match self {
            Self::Reload(_) => 0,
            Self::Stop => 1,
            Self::Halt(_) => 2,
        }
    }
}

pub struct Ending {
    reason: Reason,
    deadline: Instant,
}

impl Ending {
    pub fn is_stop(&self) -> bool {
        matches!(self.reason, Reason::Stop)
    }
}

impl Session {
    /// Starts to drain. A graver reason replaces a lesser one, and the first halt is the one that is reported.
    pub(super) fn end(&mut self, reason: Reason) {
        let deadline = self
            .ending
            .as_ref()
            .map_or(self.host.now() + self.plan.pipeline.engine.drain_timeout, |ending| ending.deadline);
        if self.ending.as_ref().is_none_or(|ending| ending.reason.gravity() < reason.gravity().max(1)) {
            self.status.lock().phase = if reason.gravity() == 0 { Phase::Reloading } else { Phase::Stopping };
            self.ending = Some(Ending { reason, deadline });
        }
    }

    pub(super) fn halt(&mut self, error: EngineError) {
        self.end(Reason::Halt(error));
    }

    /// Gives the drain no more time.
    pub(super) fn hurry(&mut self) {
        self.ending.iter_mut().for_each(|ending| ending.deadline = self.host.now());
    }

    /// A bounded run ends when its own partitions are done, and the group's offsets show that the others are too.
    /// Those may yet come to this instance.
    pub(super) fn end_if_finished(&mut self, now: Instant) {
        // A named topic that has vanished is an outage, and its records are not copied yet.
        if self.sources.missing(&self.plan.pipeline).is_some() {
            return;
        }
        let Some(ends) = self.ends.as_ref().filter(|_| self.is_assigned && self.ending.is_none()) else { return };
        let is_finished = |unit: &&super::units::Unit| {
            matches!(unit.state, State::Running(_)) && unit.finished == unit.contents.len()
        };
        if self.units.values().filter(is_finished).count() < self.wanted.len().max(self.units.len()) {
            return;
        }
        let others: Vec<_> = ends.keys().filter(|partition| self.is_anothers(partition)).cloned().collect();
        if others.is_empty() {
            self.end(Reason::Stop);
        } else if self.next_census.take_if(|due| *due <= now).is_some() {
            let (source, group) = (self.source().clone(), self.plan.pipeline.name.clone());
            self.start(async move { Outcome::OthersCommitted(source.committed(&group, &others).await) });
        }
    }

    fn is_anothers(&self, partition: &TopicPartition) -> bool {
        self.sources.topic_id(partition).is_some()
            && !self.wanted.contains_key(&UnitKey::of(self.plan.sharing(), partition))
    }

    pub(super) fn handle_census(&mut self, committed: Result<BTreeMap<TopicPartition, Committed>, ClientError>) {
        self.next_census = Some(self.host.now() + CENSUS_GAP);
        for (partition, committed) in committed.unwrap_or_default() {
            let safe = safe_offset(&committed);
            let is_reached = |ends: &&mut BTreeMap<_, i64>| ends.get(&partition).is_some_and(|&end| safe >= end);
            if self.is_anothers(&partition) {
                self.ends.as_mut().filter(is_reached).and_then(|ends| ends.remove(&partition));
            }
        }
    }

    pub(super) fn take_ending(&mut self, now: Instant) -> Option<Ending> {
        self.ending.as_ref().inspect(|ending| self.alarm.set(ending.deadline));
        let is_drained = self.units.is_empty() && self.inlet == InletState::Closed;
        self.ending.take_if(|ending| is_drained || now >= ending.deadline)
    }

    pub(super) async fn conclude(
        mut self,
        Ending { reason, deadline }: Ending,
    ) -> Result<Option<Prepared>, EngineError> {
        let (host, timeout) = (self.host.clone(), self.drain_timeout_error());
        // Events that come now find the session ending, and start nothing.
        self.ending = Some(Ending { reason, deadline });
        self.tasks.clear();
        self.crew.dismiss();
        let exits = async {
            while self.crew.alive > 0
                && let Some(event) = self.next_event().await
            {
                self.handle_event(event);
            }
        };
        host.timeout(LAST_STEP_PATIENCE, exits).await;

        self.tend_windows();
        let reason = self.ending.take().map_or(Reason::Stop, |ending| ending.reason);
        if let Some(group) = self.group.clone() {
            let member = group.seat.borrow().member.clone();
            if let Some(commit) = self.committer.start_last(member)
                && let Some(result) = host.timeout(LAST_STEP_PATIENCE, commit).await
            {
                self.handle_committed(result);
            }
            group.seat.borrow_mut().held.clear();
            if !matches!(&reason, Reason::Reload(next) if shares_seat(&self.plan, &next.plan)) {
                // If this fails, the group finds out when the session times out.
                host.timeout(LAST_STEP_PATIENCE, group.leave()).await;
            }
        }
        match (reason, timeout) {
            (Reason::Halt(error), _) | (Reason::Stop, Some(error)) => Err(error),
            (Reason::Stop, None) => Ok(None),
            (Reason::Reload(next), timeout) => {
                timeout.inspect(|error| tracing::warn!("{error}"));
                Ok(Some(*next))
            }
        }
    }

    fn drain_timeout_error(&self) -> Option<EngineError> {
        let status = self.status.lock();
        let cause = status
            .outages
            .first()
            .map(|outage| format!(", because {} is failing: {}", status.describe(outage.subject), outage.cause));
        let rest = match self.units.values().flat_map(|unit| &unit.contents).next() {
            Some((partition, _)) => {
                let safe = status.partitions.get(partition).and_then(|shown| shown.safe);
                let offset = safe.map(|safe| format!(" from offset {safe}")).unwrap_or_default();
                format!("what was safe is committed, and the rest will be read again, such as {partition}{offset}")
            }
            None if self.inlet == InletState::Closed => return None,
            None => "what was not acknowledged is for its senders to send again".to_owned(),
        };
        let message = format!("the drain timed out (`engine.drain_timeout`){}; {rest}", cause.unwrap_or_default());
        Some(EngineError::new(ErrorKind::DrainTimeout, message))
    }
}

/// Whether the next version of the pipeline can go on as the same member of the same group.
pub fn shares_seat(old: &Plan, new: &Plan) -> bool {
    let seat = |plan: &Plan| {
        let pipeline = &plan.pipeline;
        (
            pipeline.name.clone(),
            (plan.sharing(), plan.has_group()),
            pipeline.source.instance_id.clone(),
            plan.cluster_ids[pipeline.source.cluster].clone(),
        )
    };
    seat(old) == seat(new)
}
