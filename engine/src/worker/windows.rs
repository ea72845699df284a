//! A core's side of the windows: posting its lanes' parts, and writing the results that it finds due.

use std::time::{Duration, Instant};

use weir_config::{OnError, OnGap};
use weir_kafka::batch::{Codec, RecordView, encode_body};

use super::Worker;
use super::routing::Feed;
use super::wiring::Wiring;
use crate::lane::{Cargo, LaneId, Origin};
use crate::route::{Failure, Outlet, Output, Sample};
use crate::sink::{Provenance, Settlement, Shared, Sink};
use crate::state::windows::{EmissionId, Intake, Ledger, Progress, Results, Stretch};
use crate::{EngineError, ErrorKind};

/// How often a busy core takes the ledger's lock.
const POSTING_GAP: Duration = Duration::from_millis(10);
/// Results made before sockets get a turn.
const TURN_RESULTS: usize = 1000;

#[derive(Default)]
pub struct Windows {
    next_posting: Option<Instant>,
    emission: Option<Emission>,
    /// A bounded run has no more results to write.
    pub is_done: bool,
}

struct Emission {
    id: EmissionId,
    /// Its wiring leads to the targets, and under `exactly_once` to the transaction.
    lane: LaneId,
    /// `None` once all are queued.
    results: Option<Results>,
    unsettled: u64,
    has_failed: bool,
}

impl Windows {
    pub fn is_emitting(&self) -> bool {
        self.emission.is_some()
    }
}

impl Worker {
    /// Says whether more results could be queued at once.
    pub(super) fn tend_windows(&mut self) -> bool {
        if self.routing.intakes.is_empty() {
            return false;
        }
        let now = self.sink.shared.now;
        // A transaction may store positions in any turn.
        match self.windows.next_posting.filter(|&next| now < next && self.shards.is_empty()) {
            Some(next) => self.sink.shared.alarm.set(next),
            None => self.visit_ledger(now),
        }
        self.queue_results()
    }

    fn visit_ledger(&mut self, now: Instant) {
        let (plan, ids) = (self.sink.shared.plan.clone(), self.routing.intakes.keys().collect::<Vec<_>>());
        let Some(mut ledger) = plan.ledger() else { return };
        ids.iter().for_each(|&id| self.post(id, &mut ledger, &[]));
        let due_ms = ledger.due_ms();
        ids.iter().for_each(|&id| self.post(id, &mut ledger, &due_ms));

        let may_write =
            !self.is_halting && self.draining.is_empty() && self.shards.values().all(|shard| shard.is_open());
        if let Some((id, results)) =
            (may_write && !self.windows.is_emitting()).then(|| ledger.begin_emission()).flatten()
        {
            let results = Some(results);
            self.windows.emission = Some(Emission { id, lane: ids[0], results, unsettled: 0, has_failed: false });
        }
        (self.windows.is_done, self.windows.next_posting) = (ledger.is_done(), Some(now + POSTING_GAP));
        let is_too_far_ahead = ledger.too_far_ahead();
        for lane in ids {
            let lane = &mut self.lanes[lane];
            let was_ahead = std::mem::replace(&mut lane.is_ahead, is_too_far_ahead(&lane.partition));
            if was_ahead || lane.is_ahead {
                self.sink.shared.alarm.set(if lane.is_ahead { now + POSTING_GAP } else { now });
            }
        }
    }

    /// Whatever a lane has routed must be posted before its position is reported.
    pub(super) fn post(&mut self, id: LaneId, ledger: &mut Ledger, due_ms: &[i64]) {
        let Some(intake) = self.routing.intakes.get_mut(id) else { return };
        let (lane, reader, shared) = (&self.lanes[id], &self.fetcher.readers[id], &self.sink.shared);
        let progress = Progress {
            safe: lane.safe(),
            log_end: reader.high_watermark.zip(reader.heard),
            is_finished: reader.is_finished() && lane.backlog() == 0,
            extent: shared.plan.extent,
            now: shared.now,
            now_ms: shared.now_ms,
        };
        intake.post(ledger, &progress, due_ms);
    }

    fn queue_results(&mut self) -> bool {
        let Some(emission) = &mut self.windows.emission else { return false };
        let Some(mut results) = emission.results.take() else { return false };
        let (now_ms, wiring) = (self.sink.shared.now_ms, &self.wirings[emission.lane]);
        let (mut body, mut scratch, mut queued) = (Vec::new(), Vec::new(), 0);
        while !emission.has_failed {
            if queued == TURN_RESULTS || self.budget.output.is_full() {
                emission.results = Some(results);
                break;
            }
            let Some(result) = results.next(now_ms) else { break };
            let record = result.record();
            let headers = record.headers.iter().map(|header| (header.name, header.value));
            encode_body(&mut body, record.key, record.value, headers);
            let view = RecordView::from_body(0, record.timestamp, &body).expect("it was just encoded");
            let mut outlet = ResultOutlet { emission, wiring, view, scratch: &mut scratch, sink: &mut self.sink };
            self.routing.router.finish(result.route, &record, &result.output(), now_ms, &mut outlet);
            queued += 1;
        }
        self.end_emission_if_settled();
        queued == TURN_RESULTS
    }

    pub(super) fn settle_result(&mut self, route: usize, settlement: Settlement) {
        let (ticket, shared) = (settlement.ticket(), &mut self.sink.shared);
        let Some(emission) = self.windows.emission.as_mut().filter(|emission| emission.lane == ticket.origin.lane)
        else {
            return;
        };
        emission.unsettled -= u64::from(ticket.records);
        match &settlement {
            Settlement::Written(_) => {
                shared.counters.routes[route].delivered += u64::from(ticket.records);
                shared.counters.routes[route].delivered_bytes += ticket.bytes as u64;
            }
            Settlement::Failed(_, failure) => emission.refuse(route, failure, shared),
            Settlement::Abandoned(_) => emission.has_failed = true,
        }
        self.end_emission_if_settled();
    }

    fn end_emission_if_settled(&mut self) {
        if self.windows.emission.as_ref().is_some_and(Emission::is_settled) {
            self.end_emission();
        }
    }

    /// Unless all its results are written, its windows stay due, for whoever takes their partitions next.
    pub(super) fn end_emission(&mut self) {
        let Some(emission) = self.windows.emission.take() else { return };
        let is_written = emission.is_settled() && !emission.has_failed;
        self.wirings[emission.lane].has_overshot |= !is_written;
        self.sink.shared.plan.ledger().into_iter().for_each(|mut ledger| ledger.end_emission(emission.id, is_written));
        self.windows.next_posting = None;
        self.sink.shared.alarm.set(self.sink.shared.now);
    }
}

impl Emission {
    fn is_settled(&self) -> bool {
        self.results.is_none() && self.unsettled == 0
    }

    /// A result has no source record to make a dead letter from.
    fn refuse(&mut self, route: usize, failure: &Failure, shared: &mut Shared) {
        let settings = &shared.plan.pipeline.routes[route];
        let problem = format!("a window's result on route {:?} cannot be written: {}", settings.name, failure.message);
        *shared.counters.routes[route].bad.entry(failure.kind.as_str()).or_default() += 1;
        if settings.on_error == OnError::Skip {
            return tracing::warn!("{problem}");
        }
        self.has_failed = true;
        let advice = "mend the cause, or set `on_error = \"skip\"` to go on without it";
        shared.halt(EngineError::new(ErrorKind::Halt, format_args!("{problem}; {advice}")));
    }
}

/// Queues one result, as the middleware leaves it.
struct ResultOutlet<'a> {
    emission: &'a mut Emission,
    wiring: &'a Wiring,
    view: RecordView<'a>,
    scratch: &'a mut Vec<u8>,
    sink: &'a mut Sink,
}

impl Outlet for ResultOutlet<'_> {
    fn write(&mut self, route: usize, output: &Output<'_>) {
        let origin = Origin { lane: self.emission.lane, chunk: 0, cargo: Cargo::Result(route) };
        let batch = (Provenance { partition: 0, partition_count: 0, sticky: 0 }, Codec::Lz4);
        match self.wiring.routes[route].send(origin, &self.view, output, batch, self.scratch, self.sink) {
            Ok(_) => self.emission.unsettled += 1,
            Err(failure) => self.fail(route, failure),
        }
    }

    fn aggregate(&mut self, _: usize, _: &Sample) {
        unreachable!("middleware does not aggregate");
    }

    fn fail(&mut self, route: usize, failure: Failure) {
        self.emission.refuse(route, &failure, &mut self.sink.shared);
    }
}

/// While a lane's windows are being rebuilt, chooses the routes for its next records, and gives the offset at which
/// that choice ends.
pub fn select_for_rebuild(intake: &mut Intake, feed: &mut Feed<'_>, shared: &mut Shared) -> Option<i64> {
    let (_, chunk) = feed.lane.next_to_route()?;
    let (from, until) = match intake.select(chunk, &mut feed.wiring.needs_records) {
        Stretch::New => return None,
        Stretch::Again(end) => return Some(end),
        Stretch::Rewritten { until } => (chunk.from, until),
    };
    let loss = format!(
        "gap in {}: the log was truncated, and has lost offsets {from} to {} that were already read",
        feed.lane.partition,
        until - 1
    );
    shared.counters.gaps += 1;
    if shared.plan.pipeline.source.on_gap == OnGap::Resume {
        tracing::error!("{loss}; going on from offset {from}");
        intake.stop_rebuilding();
        feed.wiring.needs_records.fill(true);
        return None;
    }
    let fix = format!("set `on_gap = \"resume\"` under [source] to go on from offset {from}");
    shared.halt(EngineError::new(ErrorKind::Gap, format_args!("{loss}; {fix}")));
    feed.lane.halt();
    Some(from)
}
