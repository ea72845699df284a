//! One ordered input. A lane alone says which of its records are safe.

mod ticket;

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use weir_kafka::TopicPartition;
use weir_kafka::batch::{Batch, Corrupt};

pub use ticket::{Cargo, Manifest, Origin, Ticket};

use crate::checkpoint::Position;
use crate::memory::Pool;

/// A lane that has got no further for this long is set aside, so that it cannot starve the others of memory.
const STALL_TIME: Duration = Duration::from_secs(2);

slotmap::new_key_type! {
    /// Names one life of a lane: a ticket from before a partition was revoked and assigned again finds nothing.
    pub struct LaneId;
}

pub type Lanes = slotmap::SlotMap<LaneId, Lane>;

/// One source batch, still compressed. It is kept until it is settled, because a target's refusal comes after the
/// edit, and the dead letter needs the source's bytes.
pub struct Chunk {
    /// `None` for offsets that hold nothing to deliver.
    pub batch: Option<Batch>,
    /// The next offset to route.
    pub from: i64,
    pub end: Position,
    pub arrived: Instant,
    /// Whether routing has begun.
    pub begun: bool,
    unsettled: u64,
    /// The first record that was given up on. The lane never gets past it.
    abandoned: Option<i64>,
    shares_frame: bool,
}

impl Chunk {
    pub fn new(batch: Option<Batch>, from: i64, end: Position, arrived: Instant) -> Self {
        Self { batch, from, end, arrived, begun: false, unsettled: 0, abandoned: None, shares_frame: true }
    }

    /// A chunk whose buffer is its alone.
    pub fn owned(batch: Batch, from: i64, end: Position, arrived: Instant) -> Self {
        Self { shares_frame: false, ..Self::new(Some(batch), from, end, arrived) }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.batch.as_ref().map_or(0, Batch::wire_bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Open,
    /// Routing waits for a transaction to commit.
    Paused,
    /// Nothing more is read or routed.
    Closed,
}

pub struct Lane {
    pub partition: TopicPartition,
    pub flow: Flow,
    /// Some routes have had all of the chunk being routed, so a clean stop must first give it to the others.
    pub mid_forward: bool,
    /// Its closed windows are piling up behind slower partitions, so it is neither read nor routed for now.
    pub is_ahead: bool,
    chunks: VecDeque<Chunk>,
    /// The number of the front chunk.
    first_chunk: u64,
    /// How many chunks at the front have been routed whole.
    routed: usize,
    safe: Option<Position>,
    unsettled: u64,
    input_bytes: usize,
    output_bytes: usize,
    progressed: Instant,
}

impl Lane {
    pub fn new(partition: TopicPartition, start: Option<Position>, now: Instant) -> Self {
        Self {
            partition,
            flow: Flow::Open,
            mid_forward: false,
            is_ahead: false,
            chunks: VecDeque::new(),
            first_chunk: 0,
            routed: 0,
            safe: start,
            unsettled: 0,
            input_bytes: 0,
            output_bytes: 0,
            progressed: now,
        }
    }

    /// Every record before this is written on each route that chose it, is dead-lettered, or was chosen by none.
    pub fn safe(&self) -> Option<Position> {
        self.safe
    }

    pub fn push(&mut self, chunk: Chunk) {
        if self.chunks.is_empty() {
            self.progressed = chunk.arrived;
        }
        self.input_bytes += chunk.bytes();
        self.chunks.push_back(chunk);
    }

    pub fn chunk(&self, number: u64) -> Option<&Chunk> {
        self.chunks.get(number.checked_sub(self.first_chunk)? as usize)
    }

    pub fn front(&self) -> Option<&Chunk> {
        self.chunks.front()
    }

    /// How many chunks routing has yet to finish.
    pub fn backlog(&self) -> usize {
        self.chunks.len() - self.routed
    }

    /// The chunk to route next, and its number, if the lane may be routed now.
    pub fn next_to_route(&self) -> Option<(u64, &Chunk)> {
        let is_open = self.flow == Flow::Open && !self.is_ahead;
        let chunk = self.chunks.get(self.routed).filter(|_| is_open || self.mid_forward)?;
        Some((self.first_chunk + self.routed as u64, chunk))
    }

    /// Notes that tickets for `records` of a chunk are out.
    pub fn issue(&mut self, chunk: u64, records: u64, bytes: usize) {
        self.chunks[(chunk - self.first_chunk) as usize].unsettled += records;
        self.unsettled += records;
        self.output_bytes += bytes;
    }

    /// Notes that routing has dealt with every record of its chunk before `offset`. Their tickets are issued already.
    pub fn routed_to(&mut self, offset: i64, now: Instant) {
        if self.routed == 0 {
            self.progressed = now;
        }
        let chunk = &mut self.chunks[self.routed];
        (chunk.from, chunk.begun) = (offset, true);
        if offset >= chunk.end.offset {
            self.routed += 1;
            self.mid_forward = false;
        }
        self.advance(now);
    }

    /// The ticket's records need nothing more on its route.
    pub fn settle(&mut self, ticket: Ticket, now: Instant) {
        let chunk = &mut self.chunks[(ticket.origin.chunk - self.first_chunk) as usize];
        let settled_twice = "a ticket is settled once";
        chunk.unsettled = chunk.unsettled.checked_sub(ticket.records.into()).expect(settled_twice);
        self.unsettled -= u64::from(ticket.records);
        self.output_bytes -= ticket.bytes;
        if ticket.origin.chunk == self.first_chunk {
            self.progressed = now;
        }
        self.advance(now);
    }

    /// The ticket's records will not be delivered in this run.
    pub fn abandon(&mut self, ticket: Ticket, now: Instant) {
        let abandoned = &mut self.chunks[(ticket.origin.chunk - self.first_chunk) as usize].abandoned;
        *abandoned = Some(abandoned.map_or(ticket.first_offset, |earlier| earlier.min(ticket.first_offset)));
        self.halt();
        self.settle(ticket, now);
    }

    /// Stops routing at once, even in the middle of a forwarded chunk.
    pub fn halt(&mut self) {
        (self.flow, self.mid_forward) = (Flow::Closed, false);
    }

    fn advance(&mut self, now: Instant) {
        while let Some(front) = self.chunks.front().filter(|front| front.begun && front.unsettled == 0) {
            if self.routed == 0 || front.abandoned.is_some() {
                let offset = front.abandoned.unwrap_or(front.from);
                if self.safe.is_none_or(|safe| safe.offset < offset) {
                    (self.safe, self.progressed) = (Some(Position { offset, ..front.end }), now);
                }
                return;
            }
            (self.safe, self.progressed) = (Some(front.end), now);
            self.input_bytes -= front.bytes();
            self.chunks.pop_front();
            self.first_chunk += 1;
            self.routed -= 1;
        }
    }

    /// Whether nothing is on its way to a target, or has to be.
    pub fn is_settled(&self) -> bool {
        self.unsettled == 0 && !self.mid_forward
    }

    /// Whether some route has had records past [`Self::safe`], though all is settled. A transaction must not commit them.
    pub fn has_abandoned(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.abandoned.is_some())
    }

    /// Once a chunk waits for no more than `held` tickets that are the caller's own: the offset before which all that
    /// was routed of it has been delivered.
    pub fn delivered_until(&self, chunk: u64, held: u64) -> Option<i64> {
        self.chunk(chunk).filter(|chunk| chunk.unsettled == held).map(|chunk| chunk.abandoned.unwrap_or(i64::MAX))
    }

    pub fn input_bytes(&self) -> usize {
        self.input_bytes
    }

    pub fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    pub fn is_stalled(&self, now: Instant) -> bool {
        self.is_ahead || (!self.chunks.is_empty() && now.duration_since(self.progressed) > STALL_TIME)
    }

    /// Copies the chunks out of their fetch responses, which other partitions share. Says whether there were any.
    pub fn give_up_frames(&mut self, pool: &Pool) -> bool {
        let mut copied = false;
        for chunk in self.chunks.iter_mut().rev().take_while(|chunk| chunk.shares_frame) {
            if let Some(batch) = &mut chunk.batch {
                batch.payload = pool.copy(&batch.payload);
            }
            (chunk.shares_frame, copied) = (false, true);
        }
        copied
    }
}

pub fn describe_corrupt(partition: &TopicPartition, offset: i64, corrupt: Corrupt) -> String {
    format!(
        "the batch at {partition} offset {offset} is corrupt: {corrupt}; repair the log, or move the group's offset past it"
    )
}
