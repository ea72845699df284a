//! Takes what the router makes of each record, and queues it in the sink.

use std::sync::atomic::Ordering;
use std::time::Instant;

use weir_config::OnError;
use weir_dsl::Output;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Codec, RecordView};

use super::letters::{BadRecord, Letters, Stage};
use super::routing::Feed;
use super::wiring::Wiring;
use crate::EngineError;
use crate::lane::{Cargo, Origin};
use crate::plan::Plan;
use crate::route::{Failure, FailureKind, Outlet, Sample};
use crate::sink::{Provenance, Sink};
use crate::state::windows::{Arrival, Intake};

/// Scratch space and running counts that outlast a slice.
pub struct Tally {
    body: Vec<u8>,
    routes: Vec<RouteTally>,
    /// Numbers the records that this worker routes.
    serial: u64,
    is_limited: bool,
}

#[derive(Clone, Default)]
struct RouteTally {
    /// Records of this slice that were written or failed.
    handled: u64,
    /// What is left of the rate limit for this slice, and what was spent of it.
    allowance: u64,
    spent: u64,
    /// The number of the record after the last one that failed.
    after_failure: u64,
}

impl Tally {
    pub fn new(plan: &Plan) -> Self {
        let routes = vec![RouteTally::default(); plan.pipeline.routes.len()];
        Self { body: Vec::new(), routes, serial: 0, is_limited: plan.limiters.iter().any(Option::is_some) }
    }

    pub fn is_limited(&self) -> bool {
        self.is_limited
    }

    /// Any record may go to any route, so none is routed until every limit allows one. The error says when that is.
    #[inline]
    pub fn draw_allowances(&mut self, plan: &Plan, now: Instant) -> Result<(), Instant> {
        for (route, limiter) in self.routes.iter_mut().zip(&plan.limiters).filter(|_| self.is_limited) {
            route.allowance = limiter.as_ref().map_or(Ok(0), |limiter| limiter.allowance(now))?;
        }
        Ok(())
    }
}

/// What one slice did.
#[derive(Default)]
pub struct Outcome {
    pub records: u64,
    pub issued_records: u64,
    pub issued_bytes: usize,
    pub halt: Option<EngineError>,
    /// The record at which the lane halts has been written on another route.
    pub has_overshot: bool,
}

pub struct Dispatch<'a> {
    pub source: &'a TopicPartition,
    pub now_ms: i64,
    pub intake: Option<&'a mut Intake>,
    origin: Origin,
    provenance: Provenance,
    codec: Codec,
    wiring: &'a Wiring,
    sink: &'a mut Sink,
    letters: &'a mut Letters,
    tally: &'a mut Tally,
    outcome: Outcome,
    issued_before_record: u64,
    halts_at_record: bool,
    must_pause: bool,
}

impl<'a> Dispatch<'a> {
    pub fn new(
        origin: Origin,
        provenance: Provenance,
        codec: Codec,
        feed: &'a Feed<'_>,
        sink: &'a mut Sink,
        letters: &'a mut Letters,
        tally: &'a mut Tally,
    ) -> Self {
        Self {
            source: &feed.lane.partition,
            now_ms: sink.shared.now_ms,
            intake: None,
            origin,
            provenance,
            codec,
            wiring: feed.wiring,
            sink,
            letters,
            tally,
            outcome: Outcome::default(),
            issued_before_record: 0,
            halts_at_record: false,
            must_pause: false,
        }
    }

    pub fn selected(&self) -> &'a [bool] {
        &self.wiring.needs_records
    }

    /// Where the router puts what it makes of `record`.
    #[inline]
    pub fn outlet<'b>(&'b mut self, record: &'b RecordView<'b>) -> RecordOutlet<'a, 'b> {
        self.outcome.records += 1;
        self.tally.serial += 1;
        self.issued_before_record = self.outcome.issued_records;
        RecordOutlet { dispatch: self, record }
    }

    /// No route has had the last record, which will come again.
    pub fn forget_record(&mut self) {
        self.outcome.records -= 1;
        self.tally.serial -= 1;
    }

    /// The last record must be routed again, by a later run.
    #[inline]
    pub fn halts_at_record(&self) -> bool {
        self.halts_at_record
    }

    /// The slice must end after the last record.
    #[inline]
    pub fn must_pause(&self) -> bool {
        self.must_pause
    }

    #[inline]
    pub fn issued_bytes(&self) -> usize {
        self.outcome.issued_bytes
    }

    pub fn finish(self) -> Outcome {
        let shared = &mut self.sink.shared;
        for (index, route) in
            self.tally.routes.iter_mut().enumerate().filter(|(index, _)| self.wiring.needs_records[*index])
        {
            shared.counters.routes[index].filtered +=
                self.outcome.records.saturating_sub(std::mem::take(&mut route.handled));
            if let Some(limiter) = &shared.plan.limiters[index] {
                limiter.spend(std::mem::take(&mut route.spent), shared.now);
            }
            let streak = &shared.plan.bad_streaks[index];
            if self.outcome.records > 0
                && route.after_failure != self.tally.serial + 1
                && streak.load(Ordering::Relaxed) > 0
            {
                streak.store(0, Ordering::Relaxed);
            }
        }
        self.outcome
    }

    #[inline]
    fn send(&mut self, route: usize, record: &RecordView<'_>, output: &Output<'_>) -> Result<(), Failure> {
        let origin = Origin { cargo: Cargo::Routed(route), ..self.origin };
        let batch = (self.provenance, self.codec);
        let bytes = self.wiring.routes[route].send(origin, record, output, batch, &mut self.tally.body, self.sink)?;
        let shared = &mut self.sink.shared;
        self.outcome.issued_records += 1;
        self.outcome.issued_bytes += bytes;

        let (counters, tally) = (&mut shared.counters.routes[route], &mut self.tally.routes[route]);
        counters.routed += 1;
        counters.transformed += u64::from(!output.untouched);
        tally.handled += 1;
        if let Some(limiter) = &shared.plan.limiters[route] {
            tally.spent += limiter.cost(bytes);
            self.must_pause |= tally.spent >= tally.allowance;
        }
        Ok(())
    }

    #[inline]
    fn aggregate(&mut self, route: usize, record: &RecordView<'_>, sample: &Sample) -> Result<(), Failure> {
        let intake = self.intake.as_mut().expect("every lane of a pipeline that aggregates has windows");
        match intake.add(route, sample, record.offset, self.now_ms)? {
            Arrival::Counted => self.sink.shared.counters.routes[route].routed += 1,
            // It may have been counted in a window that is written.
            Arrival::Late if intake.is_rebuilding() => {}
            Arrival::Late => self.letters.report_late(route, (self.source, record.offset), &mut self.sink.shared),
        }
        self.tally.routes[route].handled += 1;
        Ok(())
    }

    #[cold]
    fn reject(&mut self, route: usize, record: &RecordView<'_>, failure: &Failure) {
        self.tally.routes[route].handled += 1;
        // It was dealt with when it was first read.
        if self.intake.as_ref().is_some_and(|intake| intake.is_rebuilding()) {
            return;
        }
        let plan = self.sink.shared.plan.clone();
        let bad = BadRecord { route, stage: Stage::Rules, source: self.source, offset: record.offset, failure };
        self.letters.report(&bad, &mut self.sink.shared);
        let tally = &mut self.tally.routes[route];
        if std::mem::replace(&mut tally.after_failure, self.tally.serial + 1) != self.tally.serial
            && self.outcome.records > 1
        {
            plan.bad_streaks[route].store(0, Ordering::Relaxed);
        }
        // Only `on_outage = "dlq"` makes a failure of an outage, and that is no record's fault.
        let is_outage = failure.kind == FailureKind::Outage;
        let streak = if is_outage { 0 } else { plan.bad_streaks[route].fetch_add(1, Ordering::Relaxed) + 1 };

        let is_direct = plan.pipeline.routes[route].is_direct;
        if is_direct {
            self.sink.shared.rejections.push((self.origin.lane, record.offset, failure.clone()));
        }
        let halt = match if is_outage { OnError::Dlq } else { plan.pipeline.routes[route].on_error } {
            OnError::Halt => Some(bad.halt(&plan)),
            OnError::Skip => None,
            OnError::Dlq | OnError::Pass => {
                let written = self.letters.write(&bad, record, self.origin, self.codec, self.wiring.letters, self.sink);
                let issue = |bytes| {
                    self.outcome.issued_records += 1;
                    self.outcome.issued_bytes += bytes;
                };
                written.map(issue).err()
            }
        };
        if halt.is_some() {
            (self.outcome.halt, self.halts_at_record) = (halt, true);
            self.outcome.has_overshot = self.outcome.issued_records > self.issued_before_record;
        } else if streak >= plan.pipeline.dlq.halt_after && !is_direct {
            (self.outcome.halt, self.must_pause) = (Some(bad.halt_after_streak(&plan)), true);
        }
    }
}

pub struct RecordOutlet<'a, 'b> {
    dispatch: &'b mut Dispatch<'a>,
    record: &'b RecordView<'b>,
}

impl Outlet for RecordOutlet<'_, '_> {
    #[inline]
    fn write(&mut self, route: usize, output: &Output<'_>) {
        if !self.dispatch.halts_at_record
            && let Err(failure) = self.dispatch.send(route, self.record, output)
        {
            self.dispatch.reject(route, self.record, &failure);
        }
    }

    #[inline]
    fn aggregate(&mut self, route: usize, sample: &Sample) {
        if !self.dispatch.halts_at_record
            && let Err(failure) = self.dispatch.aggregate(route, self.record, sample)
        {
            self.dispatch.reject(route, self.record, &failure);
        }
    }

    fn fail(&mut self, route: usize, failure: Failure) {
        if !self.dispatch.halts_at_record {
            self.dispatch.reject(route, self.record, &failure);
        }
    }
}
