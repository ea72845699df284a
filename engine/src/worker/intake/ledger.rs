//! The cycle of a transactional inlet: admit all that waits, settle it, commit, answer.
//!
//! A feeder waits for the commit, so nothing is gained by keeping a transaction open. Under load they grow by
//! themselves, since loads gather while one commits.

use futures::FutureExt;

use super::{Event, Intake};
use crate::client::ClientError;
use crate::commit::Transactor;
use crate::inlet::{LedgerKey, Shipment, Undelivered};
use crate::lane::{Flow, LaneId};
use crate::plan::Plan;
use crate::sink::ProducerId;
use crate::worker::Worker;
use crate::worker::shard::ABORT_PATIENCE;

pub struct Ledger {
    key: LedgerKey,
    cluster: usize,
    pub producer: ProducerId,
    phase: Phase,
    /// The next transaction's.
    pub waiting: Vec<Shipment>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Clean,
    Writing,
    Committing,
}

impl Ledger {
    pub fn new(key: LedgerKey, cluster: usize, producer: ProducerId) -> Self {
        Self { key, cluster, producer, phase: Phase::Clean, waiting: Vec::new() }
    }
}

impl Intake {
    pub(super) fn producer_on(&self, plan: &Plan, ledger: Option<u64>, cluster: usize) -> ProducerId {
        let ledger = ledger.map(|number| &self.ledgers[&number]);
        ledger
            .filter(|ledger| plan.is_same_cluster(ledger.cluster, cluster))
            .map_or(self.producers[cluster], |own| own.producer)
    }

    fn lanes_of(&self, ledger: u64) -> Vec<LaneId> {
        self.channels.iter().filter(|(_, channel)| channel.ledger == Some(ledger)).map(|(&id, _)| id).collect()
    }
}

impl Worker {
    /// Says whether a transaction has begun.
    pub(super) fn tend_ledgers(&mut self, intake: &mut Intake) -> bool {
        let mut has_begun = false;
        for number in intake.ledgers.keys().copied().collect::<Vec<_>>() {
            if intake.ledgers[&number].phase == Phase::Writing {
                self.commit_if_settled(intake, number);
            }
            let Some(ledger) = intake.ledgers.get_mut(&number).filter(|ledger| ledger.phase == Phase::Clean) else {
                continue;
            };
            if !ledger.waiting.is_empty() {
                (ledger.phase, has_begun) = (Phase::Writing, true);
                for shipment in std::mem::take(&mut ledger.waiting) {
                    self.admit(intake, Some(number), shipment);
                }
            } else if ledger.key.holders.strong_count() == 0 && !intake.site.inlet.has_messages() {
                self.close_ledger(intake, number, &Undelivered::stopped());
            }
        }
        has_begun
    }

    fn commit_if_settled(&mut self, intake: &mut Intake, number: u64) {
        let (lanes, producer) = (intake.lanes_of(number), &mut self.sink.producers[intake.ledgers[&number].producer]);
        let rejection = lanes.iter().find_map(|id| intake.channels[id].first_rejection());
        let has_halted = lanes.iter().any(|&id| self.lanes[id].flow == Flow::Closed);
        let failure = (producer.broken.as_ref().map(Undelivered::new))
            .or(rejection.map(|failure| Undelivered::new(&failure.message)))
            .or(has_halted.then(Undelivered::stopped));
        if let Some(cause) = failure {
            return self.abort_transaction(intake, number, &cause.aborted());
        }
        producer.flushing = lanes.iter().all(|&id| self.lanes[id].backlog() == 0);
        if lanes.iter().any(|&id| self.lanes[id].front().is_some()) || !producer.is_idle() {
            return;
        }
        let (client, transactor) = producer.transaction();
        // A coordinator refuses to end a transaction that it has never heard of.
        if !producer.has_sent {
            return self.end_transaction(intake, number, Ok(transactor));
        }
        let committed = async move { Event::Committed(number, transactor.commit(&client, "", &[]).await) };
        intake.start(committed.boxed_local());
        intake.ledgers.entry(number).and_modify(|ledger| ledger.phase = Phase::Committing);
    }

    pub(super) fn end_transaction(
        &mut self,
        intake: &mut Intake,
        number: u64,
        result: Result<Transactor, ClientError>,
    ) {
        let transactor = match result {
            Ok(transactor) => transactor,
            Err(error) => return self.abort_transaction(intake, number, &Undelivered::new(error)),
        };
        let Some(ledger) = intake.ledgers.get_mut(&number) else { return };
        ledger.phase = Phase::Clean;
        self.sink.producers[ledger.producer].begin_transaction(transactor);
        self.sink.shared.counters.transactions += 1;
        for (&id, channel) in intake.channels.iter_mut().filter(|(_, channel)| channel.ledger == Some(number)) {
            channel.answer(&self.lanes[id]);
        }
    }

    fn abort_transaction(&mut self, intake: &mut Intake, number: u64, cause: &Undelivered) {
        let (client, transactor) = self.sink.producers[intake.ledgers[&number].producer].transaction();
        let aborted = async move { client.host.timeout(ABORT_PATIENCE, transactor.give_up(&client)).await };
        intake.start(aborted.map(|_| Event::Aborted).boxed_local());
        self.close_ledger(intake, number, cause);
    }

    fn close_ledger(&mut self, intake: &mut Intake, number: u64, cause: &Undelivered) {
        intake.lanes_of(number).into_iter().for_each(|id| self.close_channel(intake, id, cause));
        let Some(ledger) = intake.ledgers.remove(&number) else { return };
        self.sink.producers.remove(ledger.producer);
        ledger.waiting.into_iter().for_each(|shipment| drop(shipment.reply.send(Err(cause.clone()))));
    }
}
