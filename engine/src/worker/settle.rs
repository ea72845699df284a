//! Brings tickets back to their lanes, and applies `on_error` to the records that a target would not take.

use weir_config::OnError;
use weir_kafka::batch::Decoder;

use super::Worker;
use super::letters::{BadRecord, Stage};
use crate::lane::{Cargo, Ticket};
use crate::route::{Failure, FailureKind};
use crate::sink::Settlement;
use crate::{EngineError, ErrorKind};

/// A record whose dead letter has yet to be made from its chunk.
struct Refused {
    ticket: Ticket,
    route: usize,
    failure: Failure,
}

impl Worker {
    /// Says whether there was anything to settle.
    pub(super) fn settle(&mut self) -> bool {
        let (now, mut refused) = (self.sink.shared.now, Vec::new());
        let settlements = std::mem::take(&mut self.sink.shared.settlements);
        let any = !settlements.is_empty();
        for settlement in settlements {
            match settlement {
                _ if let Cargo::Result(route) = settlement.ticket().origin.cargo => {
                    self.settle_result(route, settlement)
                }
                Settlement::Written(ticket) => self.settle_written(ticket),
                Settlement::Failed(ticket, failure) if ticket.origin.cargo == Cargo::Checkpoint => {
                    self.fail_shard_of(&ticket);
                    self.sink.shared.halt(EngineError::new(
                        ErrorKind::Halt,
                        format_args!("a checkpoint was refused: {}", failure.message),
                    ));
                }
                Settlement::Failed(ticket, failure) => refused.extend(self.judge(ticket, failure)),
                Settlement::Abandoned(ticket) if ticket.origin.cargo == Cargo::Checkpoint => {
                    self.fail_shard_of(&ticket)
                }
                Settlement::Abandoned(ticket) => {
                    if let Some(lane) = self.lanes.get_mut(ticket.origin.lane) {
                        lane.abandon(ticket, now);
                    }
                }
            }
        }
        // Each chunk is opened once, however many of its records were refused.
        refused.sort_by_key(|refused| {
            (refused.ticket.origin.lane, refused.ticket.origin.chunk, refused.ticket.first_offset)
        });
        let mut refused = refused.into_iter().peekable();
        while let Some(first) = refused.next() {
            let origin = first.ticket.origin;
            let same_chunk =
                |next: &Refused| (next.ticket.origin.lane, next.ticket.origin.chunk) == (origin.lane, origin.chunk);
            self.write_letters([first].into_iter().chain(std::iter::from_fn(|| refused.next_if(same_chunk))).collect());
        }
        any
    }

    fn fail_shard_of(&mut self, checkpoint: &Ticket) {
        if let Some(wiring) = self.wirings.get_mut(checkpoint.origin.lane) {
            wiring.has_overshot = true;
        }
    }

    fn settle_written(&mut self, ticket: Ticket) {
        let shared = &mut self.sink.shared;
        let Some(lane) = self.lanes.get_mut(ticket.origin.lane) else { return };
        match ticket.origin.cargo {
            Cargo::Routed(route) => {
                shared.counters.routes[route].delivered += u64::from(ticket.records);
                shared.counters.routes[route].delivered_bytes += ticket.bytes as u64;
                let arrived = lane.chunk(ticket.origin.chunk).map_or(shared.now, |chunk| chunk.arrived);
                shared.counters.latencies.record(shared.now.saturating_duration_since(arrived), ticket.records);
                self.refusal_streaks[route] = 0;
            }
            Cargo::Letter(route) => shared.counters.routes[route].dead_letters += u64::from(ticket.records),
            Cargo::Result(_) | Cargo::Checkpoint => return,
            Cargo::Own => {}
        }
        lane.settle(ticket, shared.now);
    }

    /// Gives the record back if it needs a dead letter.
    fn judge(&mut self, ticket: Ticket, failure: Failure) -> Option<Refused> {
        let shared = &mut self.sink.shared;
        let (plan, lane) = (shared.plan.clone(), self.lanes.get_mut(ticket.origin.lane)?);
        let rejection = || (ticket.origin.lane, ticket.first_offset, failure.clone());
        // A feeder hears of its own bad records, which are no reason to halt for everyone.
        let route = match ticket.origin.cargo {
            Cargo::Routed(route) => route,
            Cargo::Letter(route) if !plan.pipeline.routes[route].is_direct => route,
            cargo => {
                shared.rejections.extend((cargo == Cargo::Own).then(rejection));
                lane.settle(ticket, shared.now);
                return None;
            }
        };
        let is_direct = plan.pipeline.routes[route].is_direct;
        shared.rejections.extend(is_direct.then(rejection));
        let bad = BadRecord {
            route,
            stage: Stage::Delivery,
            source: &lane.partition,
            offset: ticket.first_offset,
            failure: &failure,
        };
        if ticket.origin.cargo == Cargo::Letter(route) {
            shared.halt(bad.halt_for_letter(&plan));
            lane.abandon(ticket, shared.now);
            return None;
        }
        self.letters.report(&bad, shared);
        if failure.kind == FailureKind::Outage {
            shared.diversions.note(route, &failure.message, shared.now, shared.now_ms);
            return Some(Refused { ticket, route, failure });
        }
        self.refusal_streaks[route] += 1;
        if self.refusal_streaks[route] >= plan.pipeline.dlq.halt_after && !is_direct {
            shared.halt(bad.halt_after_streak(&plan));
        }
        match plan.pipeline.routes[route].on_error {
            OnError::Dlq | OnError::Pass => return Some(Refused { ticket, route, failure }),
            OnError::Skip => lane.settle(ticket, shared.now),
            OnError::Halt => {
                shared.halt(bad.halt(&plan));
                lane.abandon(ticket, shared.now);
            }
        }
        None
    }

    /// Exchanges the tickets of refused records, all of one chunk and in order, for those of their letters.
    fn write_letters(&mut self, refused: Vec<Refused>) {
        let (origin, now) = (refused[0].ticket.origin, self.sink.shared.now);
        let (lane, producer) = (&mut self.lanes[origin.lane], self.wirings[origin.lane].letters);
        let batch = lane.chunk(origin.chunk).and_then(|chunk| chunk.batch.clone());
        let batch = batch.expect("a chunk is kept until its tickets are settled");
        let mut refused = refused.into_iter().peekable();
        let walked = Decoder::default().for_each(&batch, |record| {
            while let Some(Refused { ticket, route, failure }) =
                refused.next_if(|next| next.ticket.first_offset == record.offset)
            {
                let bad = BadRecord {
                    route,
                    stage: Stage::Delivery,
                    source: &lane.partition,
                    offset: record.offset,
                    failure: &failure,
                };
                match self.letters.write(&bad, &record, origin, batch.header.codec, producer, &mut self.sink) {
                    Ok(bytes) => {
                        lane.issue(origin.chunk, 1, bytes);
                        lane.settle(ticket, now);
                    }
                    Err(error) => {
                        self.sink.shared.halt(error);
                        lane.abandon(ticket, now);
                    }
                }
            }
        });
        if let (Err(corrupt), Some(unread)) = (walked, refused.peek()) {
            let message = crate::lane::describe_corrupt(&lane.partition, unread.ticket.first_offset, corrupt);
            self.sink.shared.halt(EngineError::new(ErrorKind::Halt, message));
        }
        refused.for_each(|unread| lane.abandon(unread.ticket, now));
    }
}
