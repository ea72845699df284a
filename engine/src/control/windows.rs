//! Control's side of the windows: who takes part in them, and what the offsets that it commits say of them.

use super::session::Session;
use super::units::{State, Unit};
use crate::worker::Grant;

impl Session {
    pub(super) fn admit_to_windows(&self, grant: &Grant) {
        if let Some(mut ledger) = self.plan.ledger() {
            grant.lanes.iter().for_each(|lane| ledger.admit(&lane.partition, grant.unit, &lane.windows));
        }
    }

    /// It is not called when the group drops us: a worker that has yet to hear of that may still store a position.
    pub(super) fn release_from_windows(&self) {
        self.plan.ledger().into_iter().for_each(|mut ledger| ledger.keep_only(|unit| self.units.contains_key(&unit)));
    }

    /// Allows results only while this instance has exactly its share, and brings all its positions to one moment of the
    /// windows. Says whether results are being written: no partition may be handed on until they are.
    pub(super) fn tend_windows(&mut self) -> bool {
        let plan = self.plan.clone();
        let Some(mut ledger) = plan.ledger() else { return false };
        let commits = self.group.is_some() && plan.transaction_cluster().is_none();
        // One that had no position yet would be left out of the commit that follows the results.
        let is_ready = |unit: &Unit| {
            matches!(unit.state, State::Running(_))
                && self.wanted.get(&unit.key) == Some(&unit.contents)
                && unit.contents.iter().all(|(partition, _)| !commits || self.committer.has(partition))
        };
        let is_steady = self.ending.is_none()
            && self.is_assigned
            && self.units.len() == self.wanted.len()
            && self.units.values().all(is_ready);
        ledger.started_ms.get_or_insert(self.host.epoch_ms());
        ledger.source_count = is_steady.then(|| self.sources.partition_count());
        if commits {
            self.committer.revise_windows(|partition, safe| ledger.marks(partition, safe));
        }
        self.status.lock().windows = ledger.status();
        ledger.is_emitting()
    }
}
