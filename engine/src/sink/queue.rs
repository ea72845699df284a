//! The one queue of a target partition, which all routes share.

use std::time::{Duration, Instant};

use weir_kafka::TopicPartition;
use weir_kafka::batch::{Codec, Compressor};
use weir_kafka::metadata::Leader;
use weir_kafka::produce::PartitionProducer;

use super::Item;
use super::parcel::{OpenParcel, SizeHint};
use super::target::TargetId;
use crate::client::{ClientError, Trouble};
use crate::lane::{Manifest, Ticket};
use crate::memory::Pool;

/// With a backlog, a batch is worth a request of its own from this size on.
const WORTHWHILE_BYTES: usize = 96 << 10;
/// Records are compressed at this size, while they are still in the core's cache, unless batches are piling up.
const CACHED_BYTES: usize = 192 << 10;
/// How long records wait for company, while more are on their way or the broker is busy.
const LINGER: Duration = Duration::from_millis(8);

pub struct Queue {
    pub partition: TopicPartition,
    pub target: TargetId,
    pub sealed: PartitionProducer<Manifest>,
    pool: Pool,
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
    pub fn new(partition: TopicPartition, target: TargetId, pool: Pool) -> Self {
        Self {
            partition,
            target,
            sealed: PartitionProducer::default(),
            pool,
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
    pub fn append(
        &mut self,
        item: &Item<'_>,
        codec: Codec,
        bytes_max: usize,
        now: Instant,
        compressor: &mut Compressor,
    ) {
        if self
            .open
            .as_ref()
            .is_some_and(|open| open.codec != codec || !open.has_room_for(item.body.bytes(), bytes_max))
        {
            self.seal(compressor);
        }
        let open = self.open.get_or_insert_with(|| OpenParcel::new(codec, self.size_hint, now, &self.pool));
        open.push(item.ticket(), item.timestamp, &item.body, &self.pool);
        if open.bytes() >= CACHED_BYTES && codec != Codec::None && !self.sealed.fills_the_link() {
            self.seal(compressor);
        }
    }

    pub fn seal(&mut self, compressor: &mut Compressor) {
        if let Some(open) = self.open.take() {
            self.size_hint = open.size();
            let (batch, manifest) = open.seal(&self.pool, compressor);
            self.sealed.push(batch, manifest);
        }
    }

    /// Seals the open parcel if it could be sent now and has waited enough. Otherwise gives the time to ask again.
    pub fn seal_if_due(&mut self, lingers: bool, now: Instant, compressor: &mut Compressor) -> Option<Instant> {
        let open = self.open.as_ref().filter(|_| self.sealed.has_room() && self.sealed.first_unsent().is_none())?;
        let due = open.opened + if lingers && open.bytes() < WORTHWHILE_BYTES { LINGER } else { Duration::ZERO };
        if due > now {
            return Some(due);
        }
        self.seal(compressor);
        None
    }
}
