//! Moves lanes' chunks into the sink, a slice at a time.

use std::collections::VecDeque;
use std::ops::Range;

use slotmap::SecondaryMap;
use weir_kafka::batch::{Batch, Corrupt, Decoder};

use super::dispatch::{Dispatch, Tally};
use super::letters::Letters;
use super::windows::select_for_rebuild;
use super::wiring::{HeaderList, Wiring, route_view};
use super::{Wirings, Worker};
use crate::lane::{Cargo, Flow, Lane, LaneId, Lanes, Origin, Ticket, describe_corrupt};
use crate::memory::Share;
use crate::plan::Plan;
use crate::route::Router;
use crate::sink::{Provenance, Sink};
use crate::state::windows::Intake;
use crate::{EngineError, ErrorKind, Extent};

/// Bytes read and written before sockets get a turn: a fetch's worth, which takes about a millisecond.
const TURN_BYTES: usize = 4 << 20;
/// What a record or a forwarded batch counts as, beyond its bytes.
const FIXED_EFFORT_BYTES: usize = 128;

pub struct Routing {
    pub router: Router,
    /// Each lane's windows, if the pipeline has any.
    pub intakes: SecondaryMap<LaneId, Intake>,
    decoder: Decoder,
    /// The chunk that the decoder is in the middle of.
    cursor: Option<(LaneId, u64)>,
    /// Lanes take turns in this order.
    turns: VecDeque<LaneId>,
    tally: Tally,
    /// The times that a bounded copy takes, if not all.
    times: Option<Range<i64>>,
}

/// One lane's part in routing.
pub struct Feed<'a> {
    pub id: LaneId,
    pub lane: &'a mut Lane,
    pub wiring: &'a mut Wiring,
    pub partition_count: u32,
}

impl Routing {
    pub fn new(plan: &Plan) -> Self {
        Self {
            router: Router::with_caches(&plan.pipeline, plan.caches.clone()),
            intakes: SecondaryMap::new(),
            decoder: Decoder::default(),
            cursor: None,
            turns: VecDeque::new(),
            tally: Tally::new(plan),
            times: match plan.extent {
                Extent::Range { from_ms, until_ms } => Some(from_ms..until_ms.unwrap_or(i64::MAX)),
                Extent::Forever | Extent::UntilEnd => None,
            },
        }
    }

    pub fn is_limited(&self) -> bool {
        self.tally.is_limited()
    }

    pub fn add(&mut self, id: LaneId) {
        self.turns.push_back(id);
    }

    pub fn remove(&mut self, id: LaneId) {
        self.turns.retain(|&other| other != id);
        self.intakes.remove(id);
        self.let_go_of(id);
    }

    /// Drops the decoder's hold on a lane's bytes.
    pub fn let_go_of(&mut self, id: LaneId) {
        if self.cursor.take_if(|(lane, _)| *lane == id).is_some() {
            self.decoder.close();
        }
    }

    /// The router and the decoder, for other work than routing. The next step opens its chunk anew.
    pub fn lend(&mut self) -> (&mut Router, &mut Decoder) {
        self.cursor = None;
        (&mut self.router, &mut self.decoder)
    }

    fn may_route(&self, id: LaneId, lanes: &Lanes, wirings: &Wirings, sink: &Sink, output: &Share) -> bool {
        let lane = &lanes[id];
        lane.next_to_route().is_some()
            && !output.is_full()
            && output.admits(lane.output_bytes(), lanes.len())
            && !wirings[id].is_pending(sink)
    }

    /// Routes one chunk, or `bytes_max` of a large one, and gives the effort that it took.
    fn step(&mut self, mut feed: Feed<'_>, sink: &mut Sink, letters: &mut Letters, bytes_max: usize) -> usize {
        let now = sink.shared.now;
        let intake = self.intakes.get_mut(feed.id).filter(|intake| intake.is_rebuilding());
        let rebuild_end = intake.and_then(|intake| select_for_rebuild(intake, &mut feed, &mut sink.shared));
        let Some((number, chunk)) = feed.lane.next_to_route() else { return 0 };
        let offsets = chunk.from..chunk.end.offset.min(rebuild_end.unwrap_or(i64::MAX));
        let is_begun = chunk.begun || rebuild_end.is_some();
        let is_wanted =
            |batch: &Batch| self.times.as_ref().is_none_or(|times| batch.header.max_timestamp >= times.start);
        let Some(batch) = chunk.batch.clone().filter(is_wanted) else {
            feed.lane.routed_to(offsets.end, now);
            return FIXED_EFFORT_BYTES;
        };
        let provenance = Provenance {
            partition: feed.lane.partition.partition.cast_unsigned(),
            partition_count: feed.partition_count,
            sticky: feed.wiring.sticky_offset.wrapping_add(number as u32),
        };
        if !is_begun {
            feed.wiring.bytes += batch.wire_bytes() as u64;
            let is_whole = offsets.start <= batch.header.base_offset && offsets.end == batch.header.next_offset();
            forward(
                &mut feed,
                number,
                Some(&batch).filter(|batch| is_whole && batch.header.is_forwardable()),
                provenance,
                sink,
            );
            if !feed.wiring.needs_records.contains(&true) {
                feed.wiring.records += u64::from(batch.header.record_count);
                feed.lane.routed_to(offsets.end, now);
                return FIXED_EFFORT_BYTES;
            }
        }

        let opened = if self.cursor.replace((feed.id, number)) == Some((feed.id, number)) {
            Ok(())
        } else {
            self.decoder.open(&batch)
        };
        let origin = Origin { lane: feed.id, chunk: number, cargo: Cargo::Checkpoint };
        let mut dispatch = Dispatch::new(origin, provenance, batch.header.codec, &feed, sink, letters, &mut self.tally);
        dispatch.intake = self.intakes.get_mut(feed.id);
        let mut walk = Walk { router: &mut self.router, times: self.times.as_ref(), offsets, effort: 0, bytes_max };
        let walked = opened.and_then(|()| walk.run(&mut self.decoder, &mut dispatch));
        let outcome = dispatch.finish();

        feed.wiring.records += outcome.records;
        feed.lane.issue(number, outcome.issued_records, outcome.issued_bytes);
        let (offsets, effort) = (walk.offsets, walk.effort + outcome.issued_bytes);
        let corrupt = walked.err().map(|corrupt| describe_corrupt(&feed.lane.partition, offsets.start, corrupt));
        let halt = outcome.halt.or(corrupt.map(|message| EngineError::new(ErrorKind::Halt, message)));
        feed.lane.routed_to(offsets.start, now);
        if offsets.is_empty() || halt.is_some() {
            self.let_go_of(feed.id);
        }
        if let Some(error) = halt {
            feed.wiring.has_overshot |= outcome.has_overshot || feed.lane.mid_forward;
            feed.lane.halt();
            sink.shared.halt(error);
        }
        effort
    }
}

/// Sends `batch` on unopened for the routes that can take it so, and notes which others need its records.
fn forward(feed: &mut Feed<'_>, chunk: u64, batch: Option<&Batch>, provenance: Provenance, sink: &mut Sink) {
    let Wiring { routes, needs_records, .. } = &mut *feed.wiring;
    for (index, (route, needs_records)) in routes.iter().zip(needs_records).enumerate() {
        *needs_records = route.is_chosen;
        let (Some(batch), Some(target), true) = (batch, route.target, route.may_forward) else { continue };
        let (producer, header) = (&mut sink.producers[route.producer], &batch.header);
        let Some(partition) = route.placer.for_batch(provenance, producer.targets[target].partition_count()) else {
            continue;
        };
        if route.codecs[header.codec as usize] != header.codec
            || !producer.would_forward(target, partition, batch, feed.lane.backlog() > 1)
        {
            continue;
        }
        let origin = Origin { lane: feed.id, chunk, cargo: Cargo::Routed(index) };
        let ticket = Ticket {
            origin,
            first_offset: header.base_offset,
            records: header.record_count,
            bytes: batch.wire_bytes(),
        };
        feed.lane.issue(chunk, ticket.records.into(), ticket.bytes);
        let counters = &mut sink.shared.counters.routes[index];
        counters.routed += u64::from(ticket.records);
        counters.forwarded += u64::from(ticket.records);
        producer.forward(target, partition, batch.clone(), ticket, &mut sink.shared);
        (*needs_records, feed.lane.mid_forward) = (false, true);
    }
}

/// One slice of a chunk's records on their way through the router.
struct Walk<'a> {
    router: &'a mut Router,
    times: Option<&'a Range<i64>>,
    /// Those that are left to route.
    offsets: Range<i64>,
    effort: usize,
    bytes_max: usize,
}

impl Walk<'_> {
    fn run(&mut self, decoder: &mut Decoder, dispatch: &mut Dispatch<'_>) -> Result<(), Corrupt> {
        let (source, selected, now_ms) = (dispatch.source, dispatch.selected(), dispatch.now_ms);
        'chunk: while let Some(mut records) = decoder.next_records()? {
            let mut headers = HeaderList::new();
            while let Some(view) = records.next_record()? {
                if view.offset < self.offsets.start {
                    continue;
                }
                if view.offset >= self.offsets.end {
                    break 'chunk;
                }
                if self.times.is_none_or(|times| times.contains(&view.timestamp)) {
                    route_view(
                        self.router,
                        (source, &view),
                        &mut headers,
                        now_ms,
                        selected,
                        &mut dispatch.outlet(&view),
                    );
                    if self.router.is_parked() {
                        dispatch.forget_record();
                    }
                    if dispatch.halts_at_record() || self.router.is_parked() {
                        self.offsets.start = view.offset;
                        return Ok(());
                    }
                }
                self.offsets.start = view.offset + 1;
                self.effort += view.body.len() + FIXED_EFFORT_BYTES;
                if dispatch.must_pause() || self.effort + dispatch.issued_bytes() >= self.bytes_max {
                    return Ok(());
                }
            }
        }
        self.offsets.start = self.offsets.end;
        Ok(())
    }
}

impl Worker {
    /// Routes for about a millisecond, and says whether more could be routed at once.
    pub(super) fn route(&mut self) -> bool {
        let (now, output) = (self.sink.shared.now, &self.budget.output);
        let step_bytes_max = TURN_BYTES.min(output.bytes_max / 4);
        let mut effort = 0;
        for _ in 0..self.routing.turns.len() {
            let id = self.routing.turns[0];
            while effort < TURN_BYTES
                && self.routing.may_route(id, &self.lanes, &self.wirings, &self.sink, output)
                && self.parking.lets_through(id, &self.lanes[id])
            {
                if let Err(until) = self.routing.tally.draw_allowances(&self.sink.shared.plan, now) {
                    self.sink.shared.alarm.set(until);
                    return false;
                }
                let partition_count = self.fetcher.readers.get(id).map_or(0, |reader| reader.partition_count);
                let visit =
                    self.parking.enter(id, &mut self.lanes[id], &mut self.routing.router, &mut self.sink.shared);
                let feed = Feed { id, lane: &mut self.lanes[id], wiring: &mut self.wirings[id], partition_count };
                effort += self.routing.step(feed, &mut self.sink, &mut self.letters, step_bytes_max);
                if let Some(visit) = visit {
                    let lane = (&mut self.lanes[id], &self.wirings[id].needs_records[..]);
                    effort += self.parking.leave(visit, lane, &mut self.routing, &mut self.sink.shared);
                }
                // Under a rate limit, lanes share the rate chunk by chunk.
                if self.routing.tally.is_limited() && self.routing.cursor.is_none() {
                    effort = TURN_BYTES;
                }
            }
            // Going back to a chunk means decompressing it from its start, so its lane keeps the turn unless it is stuck.
            let lane = &self.lanes[id];
            let is_mid_chunk = self.routing.cursor.is_some_and(|(lane, _)| lane == id);
            if is_mid_chunk
                && self.parking.lets_through(id, lane)
                && (lane.flow != Flow::Closed || lane.mid_forward)
                && !lane.is_stalled(now)
            {
                break;
            }
            self.routing.turns.rotate_left(1);
            if effort >= TURN_BYTES {
                break;
            }
        }
        effort >= TURN_BYTES
    }
}
