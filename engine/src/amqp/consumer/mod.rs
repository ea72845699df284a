//! Decides which link gets which record, and what each outcome does to it. It does no I/O.
//!
//! A stream or a subscription is a consumer with one link. A queue is one for all of an instance's links, each of which
//! is a virtual member of its group.

mod cursor;
mod dispatch;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use ahash::AHashMap;
use twox_hash::XxHash3_128;
use weir_amqp::performative::Outcome;
use weir_amqp::selector::Selector;
use weir_amqp::tag::Tagger;

pub use cursor::{Cursor, Entry, Stage, Tries};

use super::LinkKey;
use super::address::Topic;
use super::pages::Meter;
use super::taps::Stretch;

/// Names a record for as long as its consumer has it. Places sort in the order in which records are to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    order: u64,
    pub partition: i32,
    slot: u64,
}

#[derive(Clone, Default)]
pub struct Filter {
    /// With its text.
    pub selector: Option<(String, Rc<Selector>)>,
    /// The container whose own messages are left out.
    pub not_from: Option<String>,
}

impl Filter {
    pub fn selector_text(&self) -> Option<String> {
        self.selector.as_ref().map(|(text, _)| text.clone())
    }
}

/// What is known of a record, by partition and offset, from before this consumer had it.
pub type Notes = BTreeMap<(i32, i64), Note>;

#[derive(Clone, Debug)]
pub enum Note {
    Tried(Tries),
    /// A resuming link has brought its outcome.
    Decided(Outcome),
}

#[derive(Clone, Copy)]
pub struct Bounds {
    /// How many records of a partition may be entered beyond the first that is unfinished.
    pub uncommitted: usize,
    pub attempts: u32,
}

impl From<weir_config::AmqpLimits> for Bounds {
    fn from(limits: weir_config::AmqpLimits) -> Self {
        Self { uncommitted: limits.uncommitted, attempts: limits.attempts }
    }
}

type Ready = BinaryHeap<Reverse<Place>>;

#[derive(Default)]
struct Member {
    /// The records that only this link may take.
    ready: Ready,
    /// It has credit, and has found nothing.
    is_hungry: bool,
}

pub struct Consumer {
    pub topic: Topic,
    pub tagger: Tagger,
    pub filter: Filter,
    pub cursors: BTreeMap<i32, Cursor>,
    pub meter: Meter,
    pub notes: Notes,
    /// When a link last asked for a record. Until one has, nothing is fetched.
    pub pulled_at: Option<Instant>,
    /// The hungry links for which there may be something now.
    pub woken: Vec<LinkKey>,
    /// The records that need a dead letter, and why.
    pub dying: Vec<(Place, &'static str)>,
    limits: Bounds,
    orders_keys: bool,
    members: BTreeMap<LinkKey, Member>,
    /// The records that any link may take.
    ready: Ready,
    /// For each key that has a record ready or out, those behind it. Only ever looked up, so its order does not matter.
    behind: AHashMap<u64, VecDeque<Place>>,
    next_order: u64,
    /// The partition that was read last.
    rotation: i32,
}

impl Consumer {
    pub fn new(topic: Topic, filter: Filter, orders_keys: bool, limits: Bounds) -> Self {
        let reference = || XxHash3_128::oneshot(topic.name.as_bytes()) as u64;
        Self {
            tagger: if topic.id.is_nil() {
                Tagger::of_reference(reference())
            } else {
                Tagger::of_id(topic.id.into_bytes())
            },
            topic,
            filter,
            cursors: BTreeMap::new(),
            meter: Meter::default(),
            notes: Notes::new(),
            pulled_at: None,
            woken: Vec::new(),
            dying: Vec::new(),
            limits,
            orders_keys,
            members: BTreeMap::new(),
            ready: Ready::new(),
            behind: AHashMap::new(),
            next_order: 0,
            rotation: -1,
        }
    }

    pub fn links(&self) -> impl Iterator<Item = LinkKey> {
        self.members.keys().copied()
    }

    pub fn is_hungry(&self) -> bool {
        !self.woken.is_empty() || self.members.values().any(|member| member.is_hungry)
    }

    pub fn add_link(&mut self, link: LinkKey) {
        self.members.insert(link, Member::default());
        self.rehash();
    }

    /// What the link had unsettled gets `outcome`.
    pub fn remove_link(&mut self, link: LinkKey, unsettled: &[Place], outcome: &Outcome) {
        self.members.remove(&link);
        unsettled.iter().for_each(|&place| self.resolve(place, Stage::Sent, link, outcome));
        self.rehash();
    }

    /// Says whether the stretch had anything for this consumer.
    pub fn feed(&mut self, partition: i32, stretch: &Stretch, turn: u64) -> bool {
        let Some(cursor) = self.cursors.get_mut(&partition) else { return false };
        if !cursor.feed(stretch, &self.meter) {
            return false;
        }
        cursor.served = turn;
        self.wake_all();
        true
    }

    /// `None` once the record is finished, or its partition has gone.
    #[inline]
    pub fn entry(&mut self, place: Place) -> Option<&mut Entry> {
        self.cursors.get_mut(&place.partition)?.slot(place.slot)?.as_mut().filter(|entry| entry.order == place.order)
    }

    /// Says whether the record was in the stage `from`.
    pub fn shift(&mut self, place: Place, from: Stage, to: Stage) -> bool {
        self.entry(place).filter(|entry| entry.stage == from).map(|entry| entry.stage = to).is_some()
    }

    /// Applies what `link` has said of a record, if that is in the stage `from`.
    #[inline]
    pub fn resolve(&mut self, place: Place, from: Stage, link: LinkKey, outcome: &Outcome) {
        let attempts_max = self.limits.attempts;
        let Some(entry) = self.entry(place).filter(|entry| entry.stage == from) else { return };
        match *outcome {
            Outcome::Accepted => return self.finish(place),
            Outcome::Rejected(_) => return self.condemn(place, "a receiver rejected it"),
            Outcome::Modified { delivery_failed, undeliverable_here } => {
                entry.tries.attempts += 1;
                entry.tries.failed_deliveries += u32::from(delivery_failed);
                entry.refused_by.extend(undeliverable_here.then_some(link));
                if entry.tries.attempts >= attempts_max {
                    return self.condemn(place, "its last attempt at delivery failed");
                }
            }
            Outcome::Released | Outcome::Declared(_) => {}
        }
        entry.stage = Stage::Waiting;
        self.offer(place);
    }

    fn condemn(&mut self, place: Place, reason: &'static str) {
        if let Some(entry) = self.entry(place) {
            entry.stage = Stage::Dying;
            self.dying.push((place, reason));
        }
    }

    /// The record needs nothing more, and the next of its key may go.
    #[inline]
    pub fn finish(&mut self, place: Place) {
        if self.entry(place).is_none() {
            return;
        }
        let cursor = self.cursors.get_mut(&place.partition).expect("it has the entry");
        let (key, has_unread) = (cursor.finish(place.slot).and_then(|entry| entry.key), cursor.unread_bytes > 0);
        if let Some(key) = key {
            match self.behind.get_mut(&key).and_then(VecDeque::pop_front) {
                Some(next) => self.offer(next),
                None => drop(self.behind.remove(&key)),
            }
        }
        // Records that are unread while a link is hungry were kept back by the window.
        if has_unread {
            self.wake_all();
        }
    }

    /// The attempts that the next consumer of the same group should know of.
    pub fn tried(&self) -> Notes {
        let entries = self.cursors.iter().flat_map(|(&partition, cursor)| {
            let tried = cursor.entries().filter(|(_, entry)| entry.tries.attempts > 0);
            tried.map(move |(_, entry)| ((partition, entry.record.offset()), Note::Tried(entry.tries)))
        });
        let is_ahead = |(partition, offset): (i32, i64)| {
            self.cursors.get(&partition).is_none_or(|cursor| offset >= cursor.commit_point())
        };
        let unused = self.notes.iter().filter(|(at, note)| matches!(note, Note::Tried(_)) && is_ahead(**at));
        unused.map(|(at, note)| (*at, note.clone())).chain(entries).collect()
    }
}
