//! Who is waiting to hear that a batch was written.

use super::LaneId;

/// Why a record is on its way to a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cargo {
    /// This route chose it.
    Routed(usize),
    /// It is the dead letter of a record that failed on this route.
    Letter(usize),
    /// It is a window's result on this route, which no one lane waits for.
    Result(usize),
    /// It is a position, and no lane waits for it.
    Checkpoint,
    /// A feeder has sent it to a topic of Weir's own.
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub lane: LaneId,
    pub chunk: u64,
    pub cargo: Cargo,
}

/// A claim on some records of one chunk. Until it is settled the lane stays behind them, so dropping it is never success.
#[derive(Debug)]
pub struct Ticket {
    pub origin: Origin,
    pub first_offset: i64,
    pub records: u32,
    pub bytes: usize,
}

impl Ticket {
    pub fn single(origin: Origin, offset: i64, bytes: usize) -> Self {
        Self { origin, first_offset: offset, records: 1, bytes }
    }
}

/// The tickets of one outgoing batch, in the order of its records.
#[derive(Debug, Default)]
pub struct Manifest {
    tickets: Vec<Ticket>,
    /// Each record's source offset. Empty for a forwarded batch, whose offsets follow one another.
    offsets: Vec<i64>,
}

impl Manifest {
    pub fn forwarded(ticket: Ticket) -> Self {
        Self { tickets: vec![ticket], offsets: Vec::new() }
    }

    pub fn with_room_for(records: usize) -> Self {
        Self { tickets: Vec::new(), offsets: Vec::with_capacity(records) }
    }

    /// The chunk whose payload the batch shares, if it was forwarded.
    pub fn forwarded_from(&self) -> Option<Origin> {
        self.tickets.first().filter(|_| self.offsets.is_empty()).map(|ticket| ticket.origin)
    }

    /// Adds the ticket of one record.
    #[inline]
    pub fn push(&mut self, ticket: Ticket) {
        self.offsets.push(ticket.first_offset);
        match self.tickets.last_mut() {
            Some(last) if last.origin == ticket.origin => {
                last.records += 1;
                last.bytes += ticket.bytes;
            }
            _ => self.tickets.push(ticket),
        }
    }

    pub fn tickets(&self) -> &[Ticket] {
        &self.tickets
    }

    pub fn into_tickets(self) -> Vec<Ticket> {
        self.tickets
    }

    /// One ticket for each record. Together they are worth exactly what the whole was.
    pub fn into_singles(self) -> impl Iterator<Item = Ticket> {
        let singles = self.tickets.into_iter().flat_map(|ticket| {
            let count = ticket.records as usize;
            (0..count).map(move |index| {
                let bytes = ticket.bytes / count + usize::from(index < ticket.bytes % count);
                Ticket::single(ticket.origin, ticket.first_offset + index as i64, bytes)
            })
        });
        let mut offsets = self.offsets.into_iter();
        singles.map(move |single| Ticket { first_offset: offsets.next().unwrap_or(single.first_offset), ..single })
    }
}
