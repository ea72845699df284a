//! One consumer's place in one partition: what it has fetched, what it has handed out, and what may be committed.

use std::collections::VecDeque;
use std::time::Instant;

use crate::amqp::LinkKey;
use crate::amqp::pages::{Kept, Meter};
use crate::amqp::taps::Stretch;
use crate::checkpoint::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    /// A link has it.
    Sent,
    /// Its outcome waits for a transaction.
    Enlisted,
    /// Its dead letter is being written.
    Dying,
}

/// A record that has passed the filters, and is not finished.
pub struct Entry {
    /// Its turn among all of the consumer's records.
    pub order: u64,
    pub record: Kept,
    /// A hash of its key, if records of one key must go one at a time.
    pub key: Option<u64>,
    pub stage: Stage,
    pub tries: Tries,
    /// The links that have said that they cannot take it.
    pub refused_by: Vec<LinkKey>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tries {
    pub attempts: u32,
    /// What a client sees as `delivery-count`.
    pub failed_deliveries: u32,
}

pub struct Cursor {
    /// Where fetching goes on.
    pub next: Position,
    pub wants_more: bool,
    /// When it last got records, in the taps' turns.
    pub served: u64,
    /// The first unread record of each page.
    unread: VecDeque<Kept>,
    pub unread_bytes: usize,
    /// From the first unfinished record on, with `None` for those that are finished.
    ledger: VecDeque<Option<Entry>>,
    /// The number of the ledger's front slot.
    first_slot: u64,
    /// The group has taken the partition away, and waits for its outcomes until then.
    pub revoked_until: Option<Instant>,
}

impl Cursor {
    pub fn new(next: Position, served: u64) -> Self {
        let (unread, ledger) = Default::default();
        Self { next, wants_more: false, served, unread, unread_bytes: 0, ledger, first_slot: 0, revoked_until: None }
    }

    /// The lowest offset that is not finished.
    pub fn commit_point(&self) -> i64 {
        let first = self.ledger.front().and_then(|entry| Some(&entry.as_ref()?.record)).or(self.unread.front());
        first.map_or(self.next.offset, Kept::offset)
    }

    /// Takes the part of `stretch` that comes next, and says whether there was one.
    pub fn feed(&mut self, stretch: &Stretch, meter: &Meter) -> bool {
        // A stretch that ends before it begins says that the log has been cut back.
        let follows =
            self.next.offset == stretch.from || (stretch.from..stretch.end.offset).contains(&self.next.offset);
        if !self.wants_more || !follows {
            return false;
        }
        for first in stretch.pages.iter().filter_map(|page| Kept::first(page, self.next.offset, meter)) {
            self.unread_bytes += first.page_bytes();
            self.unread.push_back(first);
        }
        self.next = stretch.end;
        true
    }

    /// Lets go of what was read ahead, to fetch it again when it is wanted.
    pub fn rewind(&mut self) {
        if let Some(first) = self.unread.front() {
            self.next = Position::at(first.offset());
        }
        (self.unread, self.unread_bytes, self.wants_more) = Default::default();
    }

    /// The next record, unless `window` slots are taken.
    #[inline]
    pub fn read(&mut self, window: usize) -> Option<Kept> {
        let front = self.unread.front_mut().filter(|_| self.ledger.len() < window && self.revoked_until.is_none())?;
        match front.next() {
            Some(next) => Some(std::mem::replace(front, next)),
            None => self.unread.pop_front().inspect(|last| self.unread_bytes -= last.page_bytes()),
        }
    }

    /// Gives the entry's slot.
    #[inline]
    pub fn enter(&mut self, entry: Entry) -> u64 {
        self.ledger.push_back(Some(entry));
        self.first_slot + self.ledger.len() as u64 - 1
    }

    #[inline]
    pub fn slot(&mut self, slot: u64) -> Option<&mut Option<Entry>> {
        self.ledger.get_mut(slot.checked_sub(self.first_slot)? as usize)
    }

    #[inline]
    pub fn finish(&mut self, slot: u64) -> Option<Entry> {
        let entry = self.slot(slot)?.take();
        while self.ledger.pop_front_if(|entry| entry.is_none()).is_some() {
            self.first_slot += 1;
        }
        entry
    }

    pub fn entries(&self) -> impl Iterator<Item = (u64, &Entry)> {
        (self.first_slot..).zip(&self.ledger).filter_map(|(slot, entry)| Some((slot, entry.as_ref()?)))
    }

    /// Whether any outcome is still to come.
    pub fn is_busy(&self) -> bool {
        self.entries().any(|(_, entry)| entry.stage != Stage::Waiting)
    }
}
