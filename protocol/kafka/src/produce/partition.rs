//! The idempotent producer's rules for one partition.
//!
//! A broker knows a retry by its producer, epoch and exact first and last sequence, never by its content. So a batch
//! that may have been written is sent again only as it was, and numbers are reused only when none can still arrive.

use std::collections::VecDeque;

use super::Attempt;
use crate::Code;
use crate::batch::{Batch, Stamp};

/// A broker remembers five batches per producer and partition. With six under way, a retry of the oldest could be
/// refused as out of order although it was written.
const BATCHES_IN_FLIGHT_MAX: usize = 5;
/// A broker may at any moment forget a producer whose last batch is stamped a day ago. An hour allows for its clock.
const FORGETTABLE_AGE_MS: i64 = 23 * 3_600_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence(pub i32);

impl Sequence {
    /// Kafka wraps from `i32::MAX` to zero, never to a negative number.
    pub fn after(self, records: u32) -> Self {
        Self(self.0.wrapping_add_unsigned(records) & i32::MAX)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: i64,
    pub epoch: i16,
    pub transactional: bool,
}

impl Identity {
    /// Of a producer that is not idempotent, whose batches are not numbered.
    pub const NONE: Self = Self { id: -1, epoch: -1, transactional: false };
}

/// What became of one attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Written,
    /// This attempt is certainly not in the log, and a later one may succeed.
    NotWritten,
    /// It may be in the log.
    Unknown,
    Refused(Refusal),
    /// The broker does not expect this sequence or epoch.
    OutOfStep(Code),
}

/// The broker will not take a batch as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: Code,
    /// The indexes of the records at fault, rising, where the broker names them.
    pub records: Vec<u32>,
}

/// What the owner of a [`PartitionProducer`] must act on.
#[derive(Debug)]
pub enum Verdict<T> {
    Written(T),
    /// Nothing is under way any more. Wait before sending again.
    Retry,
    /// Answer at once with [`PartitionProducer::replace_refused`].
    Refused(Batch, T, Refusal),
    /// The broker has lost batches that it acknowledged, or its memory of this producer, or has fenced it. What is
    /// queued goes out under the next identity; a transaction must be given up.
    OutOfStep(Code),
}

struct Slot<T> {
    batch: Batch,
    tag: T,
    /// Given at the first send.
    sequence: Option<Sequence>,
    /// The answer to the latest attempt, kept until those before it are known.
    outcome: Option<Outcome>,
    /// Never cleared by a later refusal, because brokers validate before they look for a duplicate.
    maybe_written: bool,
}

impl<T> Slot<T> {
    fn new((batch, tag): (Batch, T)) -> Self {
        Self { batch, tag, sequence: None, outcome: None, maybe_written: false }
    }
}

/// A refused batch had an earlier attempt that may have landed. Its first piece is sent under the same first
/// sequence, which the broker takes only if it did not. With no pieces, the next batch tells the same.
#[derive(Clone, Copy)]
struct Doubt {
    sequence: Sequence,
    record_count: u32,
    /// How many slots at the front are its pieces.
    pieces: usize,
}

/// The batches for one partition, each with a tag that comes back when it is settled.
pub struct PartitionProducer<T> {
    slots: VecDeque<Slot<T>>,
    /// How many slots at the front have been sent since the last failure.
    sent: usize,
    in_flight: usize,
    failed: bool,
    /// A broker with no memory of us takes any first sequence, so a second batch could pass a refused first one.
    known_to_broker: bool,
    /// The newest timestamp in the last batch that was written.
    written_timestamp: i64,
    /// Whether the leader has changed since then, which is the only way for that batch to be lost.
    has_new_leader: bool,
    identity: Option<Identity>,
    /// An identity whose numbers may not be used again here.
    spent: Option<Identity>,
    next_sequence: Sequence,
    doubt: Option<Doubt>,
}

impl<T> Default for PartitionProducer<T> {
    fn default() -> Self {
        Self {
            slots: VecDeque::new(),
            sent: 0,
            in_flight: 0,
            failed: false,
            known_to_broker: false,
            written_timestamp: i64::MAX,
            has_new_leader: false,
            identity: None,
            spent: None,
            next_sequence: Sequence(0),
            doubt: None,
        }
    }
}

impl<T> PartitionProducer<T> {
    pub fn push(&mut self, batch: Batch, tag: T) {
        self.slots.push_back(Slot::new((batch, tag)));
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Whether it holds as many batches as may ever be in flight.
    pub fn fills_the_link(&self) -> bool {
        self.slots.len() >= BATCHES_IN_FLIGHT_MAX
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// The next batch to send, whether or not there is room for it.
    pub fn first_unsent(&self) -> Option<&Batch> {
        self.slots.get(self.sent).map(|slot| &slot.batch)
    }

    /// Whether one more batch may be sent now.
    pub fn has_room(&self) -> bool {
        !self.failed && self.sent < if self.known_to_broker { BATCHES_IN_FLIGHT_MAX } else { 1 }
    }

    /// Whether this partition has given `identity` up, and needs a new one from the cluster.
    pub fn has_spent(&self, identity: Identity) -> bool {
        self.spent == Some(identity)
    }

    pub fn batches_mut(&mut self) -> impl Iterator<Item = (&mut Batch, &T)> {
        self.slots.iter_mut().map(|slot| (&mut slot.batch, &slot.tag))
    }

    pub fn tags(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().map(|slot| &slot.tag)
    }

    /// Sends one batch at a time until one is written, since the broker may have forgotten us.
    pub fn go_slowly(&mut self) {
        self.known_to_broker = false;
    }

    pub fn note_new_leader(&mut self) {
        (self.known_to_broker, self.has_new_leader) = (false, true);
    }

    /// The next attempt, if there is room. `newest` is used where no batch is tied to an older identity.
    pub fn poll_send(&mut self, newest: Identity) -> Option<Attempt> {
        if !self.has_room() || self.sent == self.slots.len() || self.has_spent(newest) {
            return None;
        }
        if self.identity != Some(newest) && self.doubt.is_none() && self.slots[0].sequence.is_none() {
            (self.identity, self.next_sequence, self.known_to_broker) = (Some(newest), Sequence(0), false);
        }
        let identity = self.identity?;
        let slot = &mut self.slots[self.sent];
        let sequence = *slot.sequence.get_or_insert_with(|| match self.doubt {
            Some(doubt) if doubt.pieces > 0 => doubt.sequence,
            _ => {
                let after = self.next_sequence.after(slot.batch.header.record_count);
                std::mem::replace(&mut self.next_sequence, after)
            }
        });
        self.sent += 1;
        self.in_flight += 1;
        let stamp = Stamp {
            producer_id: identity.id,
            producer_epoch: identity.epoch,
            base_sequence: if identity == Identity::NONE { -1 } else { sequence.0 },
            transactional: identity.transactional,
        };
        let Batch { header, payload } = &slot.batch;
        Some(Attempt { sequence, header: header.stamped(stamp, payload.len()), payload: payload.clone() })
    }

    /// Takes the outcome of an attempt, in any order. Afterwards, drain [`Self::poll_verdict`].
    pub fn handle_outcome(&mut self, sequence: Sequence, outcome: Outcome) {
        let slot = self.slots.iter_mut().take(self.sent).find(|slot| slot.sequence == Some(sequence));
        let slot = slot.expect("an attempt's batch stays queued until its outcome is known");
        slot.maybe_written |= matches!(outcome, Outcome::Written | Outcome::Unknown);
        self.failed |= outcome != Outcome::Written;
        slot.outcome = Some(outcome);
        self.in_flight -= 1;
    }

    /// `now_ms` is the wall clock, by which a broker judges the age of records.
    pub fn poll_verdict(&mut self, now_ms: i64) -> Option<Verdict<T>> {
        if let Some(written) = self.slots.pop_front_if(|slot| slot.outcome == Some(Outcome::Written)) {
            self.sent -= 1;
            (self.known_to_broker, self.has_new_leader) = (true, false);
            self.written_timestamp = written.batch.header.max_timestamp;
            if self.doubt.take().is_some_and(|doubt| doubt.pieces > 0) {
                self.spend_identity();
            }
            return Some(Verdict::Written(written.tag));
        }
        if !self.failed || self.in_flight > 0 {
            return None;
        }
        // Only the oldest failure says anything. Those behind it are its echo, and a success behind it is sent again.
        let outcome = self.slots.front_mut()?.outcome.take()?;
        self.slots.iter_mut().take(self.sent).for_each(|slot| slot.outcome = None);
        (self.sent, self.failed, self.known_to_broker) = (0, false, false);
        match outcome {
            Outcome::Refused(refusal) => self.take_refused(refusal),
            Outcome::OutOfStep(code) => self.fall_out_of_step(code, now_ms),
            _ => Some(Verdict::Retry),
        }
    }

    fn take_refused(&mut self, refusal: Refusal) -> Option<Verdict<T>> {
        let any_unknown = self.slots.iter().take(BATCHES_IN_FLIGHT_MAX).any(|slot| slot.maybe_written);
        if any_unknown && self.identity?.transactional {
            self.spend_identity();
            return Some(Verdict::OutOfStep(refusal.code));
        }
        let slot = self.slots.pop_front()?;
        let sequence = slot.sequence?;
        match &mut self.doubt {
            Some(doubt) if doubt.pieces > 0 && !slot.maybe_written => doubt.pieces -= 1,
            None if slot.maybe_written => {
                self.doubt = Some(Doubt { sequence, record_count: slot.batch.header.record_count, pieces: 0 });
            }
            None if !any_unknown => {
                self.next_sequence = sequence;
                self.slots.iter_mut().for_each(|slot| slot.sequence = None);
            }
            // An old request may still arrive, and must not meet numbers that now mean other records.
            _ => self.spend_identity(),
        }
        Some(Verdict::Refused(slot.batch, slot.tag, refusal))
    }

    fn fall_out_of_step(&mut self, code: Code, now_ms: i64) -> Option<Verdict<T>> {
        let is_about_order = code == Code::OUT_OF_ORDER_SEQUENCE_NUMBER;
        let is_overtaken = is_about_order && self.may_be_overtaken(now_ms);
        let verdict = match self.doubt.take().filter(|_| is_about_order) {
            Some(Doubt { pieces: pieces @ 1.., .. }) if !is_overtaken => {
                self.slots.iter_mut().take(pieces).for_each(|slot| slot.outcome = Some(Outcome::Written));
                self.sent = pieces;
                return self.poll_verdict(now_ms);
            }
            Some(_) => Verdict::Retry,
            None if is_overtaken && !self.has_new_leader => Verdict::Retry,
            None => Verdict::OutOfStep(code),
        };
        self.spend_identity();
        Some(verdict)
    }

    /// Whether the broker may have forgotten us between two batches, and so know only of one behind the oldest. Its
    /// complaint about the oldest then says neither that this one was written nor that others were lost.
    fn may_be_overtaken(&self, now_ms: i64) -> bool {
        let numbered = self.slots.iter().filter(|slot| slot.sequence.is_some());
        let oldest = numbered.map(|slot| slot.batch.header.max_timestamp).fold(self.written_timestamp, i64::min);
        self.identity.is_some_and(|identity| !identity.transactional)
            && self.slots.iter().skip(1).any(|slot| slot.maybe_written)
            && oldest < now_ms - FORGETTABLE_AGE_MS
    }

    fn spend_identity(&mut self) {
        (self.spent, self.doubt) = (self.identity.take(), None);
        self.slots.iter_mut().for_each(|slot| (slot.sequence, slot.maybe_written) = (None, false));
    }

    /// Puts what is left of a refused batch, in order, in its place.
    pub fn replace_refused(&mut self, pieces: Vec<(Batch, T)>) {
        let count = pieces.len();
        pieces.into_iter().rev().for_each(|piece| self.slots.push_front(Slot::new(piece)));
        let Some(doubt) = &mut self.doubt else { return };
        doubt.pieces += count;
        // The same records in another codec have the same numbers, so the broker can tell by itself.
        if doubt.pieces == 1 && self.slots[0].batch.header.record_count == doubt.record_count {
            (self.slots[0].sequence, self.slots[0].maybe_written) = (Some(doubt.sequence), true);
            self.doubt = None;
        }
    }

    /// Takes back the batches at the end of the queue that are certainly not in the log.
    pub fn take_unwritten(&mut self) -> Vec<(Batch, T)> {
        let unknown = self.slots.iter().rposition(|slot| slot.maybe_written).map_or(0, |last| last + 1);
        let kept = unknown.max(self.sent).max(self.doubt.map_or(0, |doubt| doubt.pieces));
        if let Some(sequence) = self.slots.get(kept).and_then(|slot| slot.sequence) {
            self.next_sequence = sequence;
        }
        self.slots.drain(kept..).map(|slot| (slot.batch, slot.tag)).collect()
    }

    /// Gives up on every batch. Nothing may be under way.
    pub fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        assert_eq!(self.in_flight, 0, "an attempt is under way");
        let slots = std::mem::take(&mut self.slots);
        *self = Self { spent: self.identity.or(self.spent), ..Self::default() };
        slots.into_iter().map(|slot| slot.tag)
    }

    #[cfg(test)]
    pub(super) fn starting_at(identity: Identity, next_sequence: Sequence) -> Self {
        Self { identity: Some(identity), next_sequence, ..Self::default() }
    }
}
