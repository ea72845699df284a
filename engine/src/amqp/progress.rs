//! A consumer's dealings with Kafka: what it wants fetched, its commits, its dead letters, and its end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::lock::{Mutex, OwnedMutexGuard};
use weir_amqp::Error;
use weir_amqp::connection::DeliveryId;
use weir_amqp::performative::Outcome;
use weir_kafka::{Class, TopicPartition};

use super::address::blame_kafka;
use super::consumer::{Consumer, Cursor, Notes, Place};
use super::pages::Kept;
use super::queue::Queue;
use super::store::Subscription;
use super::{ConsumerId, Gateway, LinkKey};
use crate::checkpoint::{Authority, Checkpoint, Position};
use crate::client::{ClientError, Member};
use crate::commit::Committer;

/// How much of a partition is fetched ahead of a consumer's links.
const READ_AHEAD_BYTES: usize = 512 << 10;
/// The least time between commits that nobody waits for.
const COMMIT_GAP: Duration = Duration::from_millis(100);
/// How long a consumer with no link waits for its letters, transactions and last commit.
const LINGER: Duration = Duration::from_secs(10);
/// How soon a link that waits for something other than a record is looked at again.
const RETRY_GAP: Duration = Duration::from_millis(20);
/// How many records' attempts are remembered between consumers.
pub const NOTES_MAX: usize = 100_000;

/// Keeps the next consumer of a subscription or queue waiting until the last one has stored its progress.
pub type Turn = OwnedMutexGuard<()>;

pub enum Keeping {
    Nothing,
    Subscription { identity: String, stored: Subscription, turn: Turn },
    Queue(Box<Queue>),
}

pub enum AfterCommit {
    Send(Kept),
    Settle(DeliveryId, Outcome),
}

/// Why the last link went.
#[derive(Clone, Copy)]
pub struct Ending {
    /// The client ended it for good.
    pub closed: bool,
    /// It was not stolen.
    pub was_owner: bool,
    deadline: Instant,
}

pub struct Tracked {
    pub core: Consumer,
    pub keeping: Keeping,
    /// With the group's name.
    pub committer: Option<(String, Committer)>,
    /// What waits for the commit to pass a partition and offset.
    pub awaiting: Vec<(i32, i64, LinkKey, AfterCommit)>,
    pub ending: Option<Ending>,
    /// Why it cannot go on. No link may join it then.
    pub failure: Option<Error>,
    next_commit: Instant,
    is_stirred: bool,
}

#[derive(Default)]
pub struct Progress {
    stirred: Vec<ConsumerId>,
    /// The consumers and links to look at again at `retry_at`.
    postponed: BTreeSet<ConsumerId>,
    pub retries: BTreeSet<LinkKey>,
    retry_at: Option<Instant>,
    turns: BTreeMap<String, Weak<Mutex<()>>>,
    /// By group and topic, so that a record which makes its receiver crash still runs out of attempts.
    remembered: BTreeMap<(String, uuid::Uuid), Notes>,
    /// How many consumers keep any page.
    pub holders: usize,
}

impl Progress {
    pub fn turn_for(&mut self, name: &str) -> impl Future<Output = Turn> + use<> {
        let lock = self.turns.get(name).and_then(Weak::upgrade).unwrap_or_default();
        self.turns.insert(name.into(), Arc::downgrade(&lock));
        lock.lock_owned()
    }

    pub fn forget_free_turns(&mut self) {
        self.turns.retain(|_, lock| lock.strong_count() > 0);
    }
}

impl Tracked {
    pub fn keeps_progress(&self) -> bool {
        self.committer.is_some()
    }

    #[inline]
    pub fn may_dispatch(&self, now: Instant) -> bool {
        if let Keeping::Queue(queue) = &self.keeping { queue.lease.is_none_or(|until| now < until) } else { true }
    }

    /// Whether it has all the cursors that it is going to have.
    pub fn is_placed(&self) -> bool {
        if let Keeping::Queue(queue) = &self.keeping { queue.is_placed(&self.core) } else { true }
    }

    /// Whether the group has the partition's commit point. That must have been offered.
    pub fn has_committed(&self, partition: &TopicPartition) -> bool {
        self.committer.as_ref().is_none_or(|(_, committer)| committer.is_done_with(partition))
    }
}

impl Gateway {
    pub(super) fn add_consumer(&mut self, mut core: Consumer, keeping: Keeping, group: Option<String>) -> ConsumerId {
        let remembered = group.clone().and_then(|group| self.progress.remembered.remove(&(group, core.topic.id)));
        core.notes = remembered.unwrap_or_default();
        let committer =
            group.map(|group| (group.clone(), Committer::new(self.client.clone(), group, Authority::Group)));
        let (awaiting, next_commit) = (Vec::new(), self.now);
        self.consumers.insert(Tracked {
            core,
            keeping,
            committer,
            awaiting,
            ending: None,
            failure: None,
            next_commit,
            is_stirred: false,
        })
    }

    pub(super) fn add_cursor(&mut self, id: ConsumerId, partition: i32, position: Position) {
        let consumer = &mut self.consumers[id].core;
        consumer.cursors.insert(partition, Cursor::new(position, self.taps.turn));
        self.taps.note(id, consumer, partition);
        self.stir(id);
    }

    /// What waited for a commit there is let down: a record goes to the partition's next owner.
    pub(super) fn remove_cursor(&mut self, id: ConsumerId, partition: i32) {
        let tracked = &mut self.consumers[id];
        tracked.core.cursors.remove(&partition);
        self.taps.note(id, &tracked.core, partition);
        tracked
            .committer
            .iter_mut()
            .for_each(|(_, committer)| committer.forget(&tracked.core.topic.partition(partition)));
        for (_, _, link, step) in tracked.awaiting.extract_if(.., |(other, ..)| *other == partition).collect::<Vec<_>>()
        {
            match step {
                AfterCommit::Send(_) => self.receiver(link).into_iter().for_each(|receiver| receiver.reserved -= 1),
                AfterCommit::Settle(delivery, _) => self.settle(link, delivery, Outcome::Released),
            }
            self.wake(link);
        }
    }

    pub(super) fn leave_consumer(
        &mut self,
        link: LinkKey,
        id: ConsumerId,
        (closed, was_owner): (bool, bool),
        unsettled: &[Place],
    ) {
        let Some(tracked) = self.consumers.get_mut(id) else { return };
        // Our own stop is no fault of the records, and neither is the end of what will never be delivered again.
        let is_over = !matches!(tracked.keeping, Keeping::Queue(_)) && (closed || !tracked.keeps_progress());
        let outcome = if self.is_closing || is_over { Outcome::Released } else { Outcome::FAILED };
        tracked.core.remove_link(link, unsettled, &outcome);
        if tracked.core.links().next().is_none() {
            tracked.ending = Some(Ending { closed, was_owner, deadline: self.now + LINGER });
        }
        self.stir(id);
    }

    pub(super) fn fail_consumer(&mut self, id: ConsumerId, error: &Error) {
        let Some(tracked) = self.consumers.get_mut(id) else { return };
        tracked.failure = Some(error.clone());
        let links: Vec<_> = tracked.core.links().collect();
        links.into_iter().for_each(|link| self.detach(link, error.clone()));
    }

    /// Has the consumer looked at in this turn or the next.
    #[inline]
    pub(super) fn stir(&mut self, id: ConsumerId) {
        if self.consumers.get_mut(id).is_some_and(|tracked| !std::mem::replace(&mut tracked.is_stirred, true)) {
            self.progress.stirred.push(id);
        }
    }

    pub(super) fn tend_consumers(&mut self) {
        if self.progress.retry_at.take_if(|at| *at <= self.now).is_some() {
            std::mem::take(&mut self.progress.postponed).into_iter().for_each(|id| self.stir(id));
            std::mem::take(&mut self.progress.retries).into_iter().for_each(|link| self.wake(link));
        }
        while let Some(id) = self.progress.stirred.pop() {
            let Some(tracked) = self.consumers.get_mut(id) else { continue };
            tracked.is_stirred = false;
            self.write_letters(id);
            self.commit_progress(id);
            self.tend_queue(id);
            self.update_wants(id);
            std::mem::take(&mut self.consumers[id].core.woken).into_iter().for_each(|link| self.wake(link));
            self.end_if_done(id);
        }
        if !self.progress.postponed.is_empty() || !self.progress.retries.is_empty() {
            self.alarm.set(*self.progress.retry_at.get_or_insert(self.now + RETRY_GAP));
        }
    }

    fn update_wants(&mut self, id: ConsumerId) {
        let (Tracked { core, ending, .. }, share) = (&mut self.consumers[id], &self.taps.share);
        // One that keeps nothing always gets a page, so that those who never settle cannot starve it.
        let has_room = (core.meter.get() == 0 && core.is_hungry())
            || (!share.is_full() && share.admits(core.meter.get(), self.progress.holders));
        let is_pulled = core.pulled_at.is_some() && ending.is_none();
        if is_pulled && !has_room {
            self.progress.postponed.insert(id);
        }
        let mut changed = Vec::new();
        for (&partition, cursor) in &mut core.cursors {
            let wants_more =
                is_pulled && has_room && cursor.unread_bytes < READ_AHEAD_BYTES && cursor.revoked_until.is_none();
            changed.extend((std::mem::replace(&mut cursor.wants_more, wants_more) != wants_more).then_some(partition));
        }
        changed.into_iter().for_each(|partition| self.taps.note(id, core, partition));
    }

    fn commit_progress(&mut self, id: ConsumerId) {
        let Tracked { core, keeping, committer: Some((_, committer)), awaiting, ending, next_commit, .. } =
            &mut self.consumers[id]
        else {
            return;
        };
        let points: BTreeMap<_, _> =
            core.cursors.iter().map(|(&index, cursor)| (index, cursor.commit_point())).collect();
        let mut is_done = true;
        for (&index, &offset) in &points {
            let partition = core.topic.partition(index);
            committer.offer(
                &partition,
                Checkpoint { position: Position::at(offset), topic_id: core.topic.id, windows: Vec::new() },
            );
            is_done &= committer.is_done_with(&partition);
        }
        if is_done {
            return self.pass_commit(id, &points);
        }
        let member = if let Keeping::Queue(queue) = keeping { queue.member() } else { Member::NONE };
        let is_due = self.now >= *next_commit || !awaiting.is_empty() || ending.is_some();
        let Some(commit) = is_due.then(|| committer.start(member, self.now, &mut self.alarm)).flatten() else {
            self.progress.postponed.insert(id);
            return;
        };
        *next_commit = self.now + COMMIT_GAP;
        self.then(commit, move |gateway, result| gateway.handle_committed(id, &points, result));
    }

    fn handle_committed(&mut self, id: ConsumerId, points: &BTreeMap<i32, i64>, result: Result<(), ClientError>) {
        let Some(Tracked { committer: Some((_, committer)), .. }) = self.consumers.get_mut(id) else { return };
        committer.handle_result(result.clone());
        match result {
            Ok(()) => self.pass_commit(id, points),
            Err(error) if error.is_fatal() || error.is(Class::Access) || committer.trouble.is_exhausted() => {
                self.fail_consumer(id, &blame_kafka(error));
            }
            Err(_) => {}
        }
        self.stir(id);
    }

    /// Does what waited for the group to have these offsets.
    fn pass_commit(&mut self, id: ConsumerId, points: &BTreeMap<i32, i64>) {
        let is_passed = |(partition, offset, ..): &mut (i32, i64, _, _)| {
            points.get(partition).is_some_and(|point| *offset < *point)
        };
        for (partition, _, link, step) in self.consumers[id].awaiting.extract_if(.., is_passed).collect::<Vec<_>>() {
            match (step, self.receiver(link)) {
                (AfterCommit::Send(record), Some(receiver)) => receiver.committed.push_back((partition, record)),
                (AfterCommit::Settle(delivery, outcome), _) => self.settle(link, delivery, outcome),
                (AfterCommit::Send(_), None) => {}
            }
            self.wake(link);
        }
    }

    fn end_if_done(&mut self, id: ConsumerId) {
        let tracked = &self.consumers[id];
        let Some(ending) = tracked.ending else { return };
        let is_done = |(&index, cursor): (&i32, &Cursor)| {
            !cursor.is_busy() && tracked.has_committed(&tracked.core.topic.partition(index))
        };
        if self.now < ending.deadline && !tracked.core.cursors.iter().all(is_done) {
            self.progress.postponed.insert(id);
            return;
        }
        let points: BTreeMap<_, _> =
            tracked.core.cursors.iter().map(|(&index, cursor)| (index, cursor.commit_point())).collect();
        if let Some((group, _)) = &tracked.committer {
            let remembered = &mut self.progress.remembered;
            remembered.extend(
                Some(((group.clone(), tracked.core.topic.id), tracked.core.tried()))
                    .filter(|(_, notes)| !notes.is_empty()),
            );
            while remembered.values().map(Notes::len).sum::<usize>() > NOTES_MAX {
                remembered.pop_first();
            }
        }
        points.keys().for_each(|&partition| self.remove_cursor(id, partition));
        match self.consumers.remove(id).map(|tracked| tracked.keeping) {
            Some(Keeping::Subscription { identity, stored, turn }) => {
                self.suspend_subscription(
                    identity,
                    Subscription { offsets: points, invite: false, ..stored },
                    ending,
                    turn,
                );
            }
            Some(Keeping::Queue(queue)) => self.leave_group(*queue),
            _ => {}
        }
    }
}
