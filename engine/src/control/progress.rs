//! Takes in workers' reports: positions go to the committer, and the rest to the status.

use weir_kafka::Code;

use super::session::Session;
use super::sources::missing_source;
use super::units::State;
use crate::checkpoint::Checkpoint;
use crate::metrics::{Outage, Subject};
use crate::worker::Report;

/// What a record costs beyond its bytes, when cores' loads are compared.
const RECORD_LOAD_BYTES: u64 = 200;

impl Session {
    pub(super) fn handle_report(&mut self, Report { cpu, lanes, ended, counters, outages, memory, unmatched }: Report) {
        // Within one cluster, transactions commit the offsets.
        let commits = self.group.is_some()
            && (self.plan.transaction_cluster().is_none() || self.plan.checkpoint_cluster().is_some());
        for lane in &lanes {
            self.units.entry(lane.unit).and_modify(|unit| unit.finished = 0);
        }
        let mut status = self.status.lock();
        for lane in lanes {
            let Some(unit) = self.units.get_mut(&lane.unit) else { continue };
            unit.load += lane.bytes + lane.records * RECORD_LOAD_BYTES;
            unit.finished += usize::from(lane.is_finished);
            let is_current = self.sources.topic_id(&lane.partition) == Some(lane.topic_id);
            if let Some(position) = lane.safe.filter(|_| commits && is_current) {
                self.committer
                    .offer(&lane.partition, Checkpoint { position, topic_id: lane.topic_id, windows: lane.windows });
            }
            let end = self.ends.as_ref().and_then(|ends| ends.get(&lane.partition).copied());
            let shown = status.partitions.entry(lane.partition).or_default();
            (shown.cpu, shown.safe, shown.end) = (cpu, lane.safe.map(|safe| safe.offset), end);
            (shown.last_stable, shown.high_watermark) = (lane.last_stable, lane.high_watermark);
            shown.start = shown.start.or(shown.safe);
            shown.lag_ms = lane.lag_ms.unwrap_or(shown.lag_ms);
            shown.records += lane.records;
        }
        let core = status.cores.entry(cpu).or_default();
        (core.memory, core.updated_ms) = (memory, self.host.epoch_ms());
        core.records += counters.consumed();
        status.note_unmatched(unmatched);
        status.counters.add(&counters);
        status.commits += counters.transactions;
        drop(status);

        if counters.transactions > 0 && !self.units_changed && !self.is_taking && self.last_fenced.take().is_some() {
            self.take_trouble.clear();
        }
        // Workers notice a deleted topic first.
        if outages.iter().any(|outage| outage.subject == Subject::Source) {
            self.next_refresh = self.next_refresh.min(self.host.now() + std::time::Duration::from_secs(1));
        }
        self.worker_outages.insert(cpu, outages);
        for (id, failure) in ended {
            let Some(unit) = self.units.get_mut(&id) else { continue };
            unit.state = State::Ended;
            let Some(error) = failure else { continue };
            self.status.lock().commits_failed += 1;
            if self.ending.is_none() {
                tracing::warn!("a transaction is given up, and its records will be read again: {error}");
                // The shards of one cluster tend to fail together, and that is one failure.
                if self.take_trouble.waits_until(self.host.now()).is_none() {
                    self.note_take_failure(error);
                }
                self.last_fenced = Some(self.host.now());
            }
        }
    }

    /// Updates the status, and logs when an outage begins, uses up `[retry]` and ends.
    pub(super) fn publish_outages(&mut self) {
        let now_ms = self.host.epoch_ms();
        let missing = self.sources.missing(&self.plan.pipeline);
        self.missing_since_ms = missing.map(|_| self.missing_since_ms.unwrap_or(now_ms));
        let missing = missing.zip(self.missing_since_ms).map(|(topic, since_ms)| {
            let cause = missing_source(self.source(), topic, Code::UNKNOWN_TOPIC_OR_PARTITION).to_string();
            Outage { subject: Subject::Source, cause, since_ms, exhausted: true }
        });
        let own = [&self.take_trouble, &self.committer.trouble].map(|trouble| Outage::of(Subject::Offsets, trouble));
        let group = self.group.as_ref().and_then(|group| group.seat.borrow().outage.clone());
        let mut outages: Vec<_> = self
            .worker_outages
            .values()
            .flatten()
            .cloned()
            .chain(own.into_iter().chain([group, missing]).flatten())
            .collect();
        Outage::condense(&mut outages);

        let mut status = self.status.lock();
        for outage in &outages {
            let known = status.outages.iter().find(|known| known.subject == outage.subject);
            match (known.map(|known| known.exhausted), outage.exhausted) {
                (None, false) => tracing::warn!(
                    "{} is failing, and will be retried: {}",
                    status.describe(outage.subject),
                    outage.cause
                ),
                (None | Some(false), true) => {
                    tracing::error!("outage: {} has used up [retry]: {}", status.describe(outage.subject), outage.cause)
                }
                _ => {}
            }
        }
        let is_over =
            |known: &&Outage| self.ending.is_none() && outages.iter().all(|outage| outage.subject != known.subject);
        for over in status.outages.iter().filter(is_over) {
            tracing::info!(
                after_seconds = (now_ms - over.since_ms) / 1000,
                "{} has recovered",
                status.describe(over.subject)
            );
        }
        (status.outages, status.updated_ms) = (outages, now_ms);
    }
}
