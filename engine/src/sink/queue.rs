//! The one queue of a target partition, which all routes share.

use std::time::{Duration, Instant};

use weir_kafka::TopicPartition;
use weir_kafka::batch::Codec;
use weir_kafka::metadata::Leader;
use weir_kafka::produce::PartitionProducer;

use super::parcel::{OpenParcel, SizeHint, Workshop};
use super::target::TargetId;
use super::{Item, Pace};
use crate::client::{ClientError, Trouble};
use crate::lane::{Manifest, Ticket};

/// With a backlog, a batch is worth a request of its own from this size on.
const WORTHWHILE_BYTES: usize = 96 << 10;
/// How long records wait for company while more are on their way, and while only answers are. One unanswered batch is
/// no reason to wait: at a light load there nearly always is one.
const LINGER_BEHIND: Duration = Duration::from_millis(20);
const LINGER_IN_FLIGHT: Duration = Duration::from_millis(2);

pub struct Queue {
    pub partition: TopicPartition,
    pub target: TargetId,
    pub sealed: PartitionProducer<Manifest>,
    open: Option<OpenParcel>,
    size_hint: SizeHint,
    pub trouble: Trouble,
    /// The first error since the last verdict. Those after it are its echo.
    pub first_error: Option<ClientError>,
    /// Where the batches in flight went.
    pub leader: Option<Leader>,
    pub last_written: Option<Instant>,
    /// Whether the producer has it on its list of queues to look at.
    pub active: bool,
    pub in_transaction: bool,
    /// A record here has halted the pipeline, and none may pass it.
    pub halted: bool,
}

impl Queue {
    pub fn new(partition: TopicPartition, target: TargetId) -> Self {
        Self {
            partition,
            target,
            sealed: PartitionProducer::default(),
            open: None,
            size_hint: SizeHint::default(),
            trouble: Trouble::default(),
            first_error: None,
            leader: None,
            last_written: None,
            active: false,
            in_transaction: false,
            halted: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_none() && self.sealed.is_empty()
    }

    /// Whether a batch added now would have to wait for others.
    pub fn is_backed_up(&self) -> bool {
        self.open.is_some() || self.sealed.first_unsent().is_some() || !self.sealed.has_room()
    }

    pub fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.sealed.tags().chain(self.open.as_ref().map(OpenParcel::manifest)).flat_map(Manifest::tickets)
    }

    #[inline]
    pub fn append(&mut self, item: &Item<'_>, codec: Codec, bytes_max: usize, now: Instant, shop: &mut Workshop) {
        if self.open.as_ref().is_some_and(|open| open.codec != codec || !open.has_room_for(item.body, bytes_max)) {
            self.seal(shop);
        }
        let open = self.open.get_or_insert_with(|| OpenParcel::new(codec, self.size_hint, now, shop));
        open.push(item.ticket(), item.timestamp, item.body, shop);
    }

    pub fn seal(&mut self, shop: &mut Workshop) {
        if let Some(open) = self.open.take() {
            self.size_hint = open.size();
            let (batch, manifest) = open.seal(shop);
            self.sealed.push(batch, manifest);
        }
    }

    /// Seals the open parcel if it could be sent now and has waited enough. Otherwise gives the time to ask again.
    pub fn seal_if_due(&mut self, pace: Pace, now: Instant, shop: &mut Workshop) -> Option<Instant> {
        let open = self.open.as_ref().filter(|_| self.sealed.has_room() && self.sealed.first_unsent().is_none())?;
        let linger = match pace {
            _ if open.bytes() >= WORTHWHILE_BYTES => Duration::ZERO,
            Pace::Behind => LINGER_BEHIND,
            Pace::CaughtUp if self.sealed.in_flight() > 1 => LINGER_IN_FLIGHT,
            Pace::CaughtUp | Pace::Flush => Duration::ZERO,
        };
        let due = open.opened + linger;
        if due > now {
            return Some(due);
        }
        self.seal(shop);
        None
    }
}
