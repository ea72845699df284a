//! Deliveries to clients, and their outcomes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use weir_amqp::connection::{DeliveryId, Demand};
use weir_amqp::message::Stored;
use weir_amqp::performative::{Outcome, State};
use weir_amqp::{Error, condition};

use super::attach::Request;
use super::consumer::{Note, Place, Stage};
use super::link::{Link, Role};
use super::pages::Kept;
use super::peer::TURN_BYTES;
use super::progress::{AfterCommit, NOTES_MAX};
use super::{ConsumerId, Gateway, LinkKey, PeerId};

/// A drain waits this long for records that Kafka has and we have not fetched.
const DRAIN_PATIENCE: Duration = Duration::from_secs(2);
/// How many records are committed at once for a link that takes them settled.
const RESERVED_MAX: u32 = 1000;
/// A peer's share of a turn while the connections' buffers are short of memory.
const TIGHT_TURN_BYTES: usize = 4 << 10;

/// A link on which the client receives.
pub struct Receiver {
    pub consumer: ConsumerId,
    is_settled: bool,
    settles_second: bool,
    /// For a delivery that is settled with no outcome.
    default_outcome: Outcome,
    message_bytes_max: u64,
    has_turn: bool,
    drain_deadline: Option<Instant>,
    /// How many records it has taken to send settled, which must be committed first, and those of them that are.
    pub reserved: u32,
    pub committed: VecDeque<(i32, Kept)>,
}

/// What a link has said of one delivery.
pub struct Retirement {
    pub link: LinkKey,
    consumer: ConsumerId,
    delivery: DeliveryId,
    place: Place,
    outcome: Outcome,
}

impl Gateway {
    pub(super) fn start_receiver(&mut self, key: LinkKey, id: ConsumerId, Request { attach, source, .. }: Request) {
        let consumer = &mut self.consumers[id].core;
        for (tag, state) in attach.unsettled.iter().flat_map(|unsettled| &unsettled.0) {
            if let (Some(at), Some(State { transaction: None, outcome: Some(outcome) })) =
                (consumer.tagger.read(tag), state)
                && consumer.notes.len() < NOTES_MAX
            {
                consumer.notes.insert(at, Note::Decided(outcome.clone()));
            }
        }
        consumer.add_link(key);
        self.links[key].role = Role::Receiver(Box::new(Receiver {
            consumer: id,
            is_settled: attach.is_settled(),
            settles_second: attach.settles_second(),
            default_outcome: source.default_outcome.clone().unwrap_or(Outcome::FAILED),
            message_bytes_max: attach.max_message_size.filter(|&bytes| bytes > 0).unwrap_or(u64::MAX),
            has_turn: false,
            drain_deadline: None,
            reserved: 0,
            committed: VecDeque::new(),
        }));
        if let Some((connection, link)) = self.connection_of(key) {
            connection.accept_receiver(link, source);
        }
        self.stir(id);
    }

    pub(super) fn receiver(&mut self, key: LinkKey) -> Option<&mut Receiver> {
        if let Role::Receiver(receiver) = &mut self.links.get_mut(key)?.role { Some(receiver) } else { None }
    }

    /// Gives the link a turn.
    pub(super) fn wake(&mut self, key: LinkKey) {
        if self.receiver(key).is_some_and(|receiver| !std::mem::replace(&mut receiver.has_turn, true)) {
            self.touch(self.links[key].peer).into_iter().for_each(|peer| peer.turns.push_back(key));
        }
    }

    /// Lets the peer's links take turns, a frame each, until its buffer is full.
    pub(super) fn fill(&mut self, id: PeerId) {
        let bytes_max = if self.buffers.is_tight() { TIGHT_TURN_BYTES } else { TURN_BYTES };
        while self.peers[id].connection.output_bytes() < bytes_max
            && let Some(key) = self.peers[id].turns.pop_front()
        {
            let Some(consumer) = self.receiver(key).map(|receiver| receiver.consumer) else { continue };
            if self.send_frame(key) {
                self.peers[id].turns.push_back(key);
            } else {
                self.receiver(key).into_iter().for_each(|receiver| receiver.has_turn = false);
            }
            self.stir(consumer);
        }
    }

    /// Says whether it sent one.
    #[inline]
    fn send_frame(&mut self, key: LinkKey) -> bool {
        let Link { peer, id, role: Role::Receiver(receiver), .. } = &mut self.links[key] else { return false };
        let (connection, id) = (&mut self.peers[*peer].connection, *id);
        let (credit, drain) = match connection.demand(id) {
            Demand::Blocked => return false,
            Demand::Continue => {
                connection.send_more(id);
                return true;
            }
            Demand::Messages { credit, drain } => (credit, drain),
        };
        let Some(tracked) = self.consumers.get_mut(receiver.consumer) else { return false };
        let may_take = !self.is_closing && !self.buffers.is_over() && tracked.may_dispatch(self.now);
        let commits_first = receiver.is_settled && tracked.keeps_progress();
        let (consumer, types) = (&mut tracked.core, &mut self.writer.types);
        consumer.pulled_at = Some(self.now);
        while may_take
            && commits_first
            && receiver.reserved < credit.min(RESERVED_MAX)
            && let Some((place, record, _)) = consumer.take(key, self.now_ms, types)
        {
            consumer.finish(place);
            receiver.reserved += 1;
            tracked.awaiting.push((place.partition, record.offset(), key, AfterCommit::Send(record)));
        }
        let next = match receiver.committed.pop_front().inspect(|_| receiver.reserved -= 1) {
            Some((partition, record)) => Some((partition, None, record, 0)),
            None if commits_first || !may_take => None,
            None => consumer
                .take(key, self.now_ms, types)
                .map(|(place, record, tries)| (place.partition, Some(place), record, tries.failed_deliveries)),
        };
        let Some((partition, place, record, failed_deliveries)) = next else {
            let deadline = drain.then(|| receiver.drain_deadline.unwrap_or(self.now + DRAIN_PATIENCE));
            receiver.drain_deadline = deadline;
            let is_empty = || may_take && tracked.is_placed() && self.taps.has_caught_up(&tracked.core);
            if receiver.reserved == 0 && deadline.is_some_and(|deadline| self.now >= deadline || is_empty()) {
                connection.drained(id);
                receiver.drain_deadline = None;
            } else if drain || !may_take {
                self.progress.retries.insert(key);
            }
            return false;
        };
        receiver.drain_deadline = None;

        let view = record.view();
        let (offset, timestamp, topic) = (view.offset, view.timestamp, &*consumer.topic.name);
        let stored =
            Stored { topic, partition, offset, timestamp, key: view.key, value: view.value, headers: view.headers() };
        let message = self.writer.write(stored, failed_deliveries);
        if message.len() as u64 > receiver.message_bytes_max {
            place.inspect(|&place| consumer.resolve(place, Stage::Sent, key, &Outcome::FAILED));
            connection.detach(
                id,
                Error::new(condition::MESSAGE_SIZE_EXCEEDED, "a record is above the link's max-message-size"),
            );
            return false;
        }
        connection.send(id, consumer.tagger.tag(partition, offset), place.filter(|_| !receiver.is_settled), message);
        place.filter(|_| receiver.is_settled).inspect(|&place| consumer.finish(place));
        self.upkeep.sent += 1;
        true
    }

    #[inline]
    pub(super) fn handle_disposition(
        &mut self,
        link: LinkKey,
        (delivery, place): (DeliveryId, Place),
        state: State,
        settled: bool,
    ) {
        let Link { peer, role: Role::Receiver(receiver), .. } = &self.links[link] else { return };
        let (peer, consumer) = (*peer, receiver.consumer);
        let outcome = state.outcome.unwrap_or_else(|| receiver.default_outcome.clone());
        let Some(tracked) = self.consumers.get_mut(consumer) else { return };
        let retirement = Retirement { link, consumer, delivery, place, outcome };
        match state.transaction {
            Some(id) if tracked.core.shift(place, Stage::Sent, Stage::Enlisted) => {
                self.retire_in_transaction(peer, &id, retirement)
            }
            None if settled => {
                tracked.core.resolve(place, Stage::Sent, link, &retirement.outcome);
                self.stir(consumer);
            }
            _ if tracked.core.entry(place).is_some_and(|entry| entry.stage == Stage::Enlisted) => {}
            _ => self.apply(retirement, Stage::Sent),
        }
    }

    /// Its transaction has committed.
    pub(super) fn retire(&mut self, retirement: Retirement) {
        self.apply(retirement, Stage::Enlisted);
    }

    /// Applies an outcome, and settles the delivery if the client has not.
    fn apply(&mut self, Retirement { link, consumer, delivery, place, outcome }: Retirement, from: Stage) {
        let settles_second = self.receiver(link).is_some_and(|receiver| receiver.settles_second);
        let Some(tracked) = self.consumers.get_mut(consumer) else { return };
        let offset = tracked.core.entry(place).filter(|entry| entry.stage == from).map(|entry| entry.record.offset());
        tracked.core.resolve(place, from, link, &outcome);
        let is_final = matches!(outcome, Outcome::Accepted | Outcome::Rejected(_));
        if settles_second && is_final && tracked.keeps_progress() {
            match offset {
                Some(offset) => {
                    tracked.awaiting.push((place.partition, offset, link, AfterCommit::Settle(delivery, outcome)))
                }
                // The client has repeated itself while the commit is under way.
                None if tracked.core.cursors.contains_key(&place.partition) => {}
                None => self.settle(link, delivery, Outcome::Released),
            }
        } else {
            self.settle(link, delivery, outcome);
        }
        self.stir(consumer);
    }

    pub(super) fn settle(&mut self, link: LinkKey, delivery: DeliveryId, outcome: Outcome) {
        if let Some((connection, id)) = self.connection_of(link) {
            connection.settle(id, delivery, outcome.into());
        }
    }

    /// Its transaction has been rolled back. The client keeps the delivery unless it has settled it.
    pub(super) fn undo_retirement(&mut self, Retirement { link, consumer, delivery, place, .. }: Retirement) {
        let is_kept = self.connection_of(link).is_some_and(|(connection, id)| connection.is_unsettled(id, delivery));
        let Some(tracked) = self.consumers.get_mut(consumer) else { return };
        if is_kept {
            tracked.core.shift(place, Stage::Enlisted, Stage::Sent);
        } else {
            tracked.core.resolve(place, Stage::Enlisted, link, &Outcome::FAILED);
        }
        self.stir(consumer);
    }
}
