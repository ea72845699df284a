//! One lane's side of the windows: filling them, rebuilding them after a takeover, and noticing that it is idle.

use std::time::{Duration, Instant};

use weir_config::WindowTime;
use weir_dsl::aggregate::Sample;
use weir_kafka::TopicPartition;

use super::DAWN_MS;
use super::ledger::{Ledger, Posting};
use super::tumbler::{Arrival, Tumbler};
use crate::Extent;
use crate::checkpoint::{Position, WindowMark};
use crate::lane::Chunk;
use crate::route::Failure;
use crate::worker::UnitId;

pub struct Intake {
    partition: TopicPartition,
    unit: UnitId,
    routes: Vec<RouteIntake>,
    rebuild: Option<Rebuild>,
    /// A high watermark that the lane has yet to reach, and a time at which the log was no longer.
    milestone: Option<(i64, Instant)>,
    /// The lane has had all that its log held at this time.
    caught_up: Option<Instant>,
}

struct RouteIntake {
    tumbler: Tumbler,
    /// The route has no use for earlier records.
    from: i64,
    /// When the route last got a record. `None` if one has come since the last posting.
    last_record: Option<Instant>,
}

/// Records are being read again for the windows alone. All else that they called for was done by an earlier owner.
struct Rebuild {
    /// Where that owner's safe position was.
    until: Position,
    reached: i64,
}

/// How far a lane has got.
pub struct Progress {
    pub safe: Option<Position>,
    /// Its partition's high watermark, and a time at which that was current.
    pub log_end: Option<(i64, Instant)>,
    /// A bounded run needs no more of it.
    pub is_finished: bool,
    pub extent: Extent,
    pub now: Instant,
    pub now_ms: i64,
}

/// What the next records of a chunk are.
#[derive(Debug, PartialEq, Eq)]
pub enum Stretch {
    New,
    /// Those before this offset are for windows alone.
    Again(i64),
    /// The log has lost the offsets that the last owner read from here on, and has other records in their place.
    Rewritten {
        until: i64,
    },
}

impl Intake {
    /// `safe` and `marks` are those of the partition's checkpoint.
    pub fn new(
        ledger: &Ledger,
        (partition, unit): (TopicPartition, UnitId),
        safe: Option<Position>,
        marks: &[WindowMark],
    ) -> Self {
        let routes = ledger.shapes.iter().map(|shape| {
            let mark = marks.iter().find(|mark| mark.route == shape.id);
            RouteIntake {
                tumbler: Tumbler::new(shape.clone(), mark.map_or(DAWN_MS, |mark| mark.written_ms)),
                from: mark.map_or(i64::MAX, |mark| mark.offset),
                last_record: None,
            }
        });
        let routes: Vec<_> = routes.collect();
        let reached = routes.iter().map(|route| route.from).fold(i64::MAX, i64::min);
        let rebuild = safe.filter(|safe| reached < safe.offset).map(|until| Rebuild { until, reached });
        Self { partition, unit, routes, rebuild, milestone: None, caught_up: None }
    }

    /// Where the lane must start, if that is before its safe position.
    pub fn rewound(&self) -> Option<Position> {
        self.rebuild.as_ref().map(|rebuild| Position { offset: rebuild.reached, ..rebuild.until })
    }

    /// What is safe on the other routes, which a lane that is reading again has not got back to.
    pub fn safe(&self, lane: Option<Position>) -> Option<Position> {
        match &self.rebuild {
            Some(Rebuild { until, .. }) if lane.is_none_or(|lane| lane.offset < until.offset) => Some(*until),
            _ => lane,
        }
    }

    #[inline]
    pub fn is_rebuilding(&self) -> bool {
        self.rebuild.is_some()
    }

    /// While windows are being rebuilt, chooses the routes that get the next records of `chunk`.
    pub fn select(&mut self, chunk: &Chunk, selected: &mut [bool]) -> Stretch {
        let Some(Rebuild { until, reached }) = &mut self.rebuild else { return Stretch::New };
        let is_rewritten = (0..chunk.end.leader_epoch).contains(&until.leader_epoch)
            && chunk.batch.as_ref().is_some_and(|batch| batch.header.base_offset < until.offset);
        // Offsets go back only at a gap, which has been reported.
        let is_over = chunk.from >= until.offset || chunk.from < std::mem::replace(reached, chunk.from);
        selected.fill(is_over);
        if is_over {
            self.rebuild = None;
            return Stretch::New;
        } else if is_rewritten {
            return Stretch::Rewritten { until: until.offset };
        }
        self.routes.iter().for_each(|route| selected[route.tumbler.shape.route] = route.from <= chunk.from);
        let starts = self.routes.iter().map(|route| route.from).filter(|&from| from > chunk.from);
        Stretch::Again(starts.fold(until.offset, i64::min))
    }

    /// Takes all further records as new.
    pub fn stop_rebuilding(&mut self) {
        self.rebuild = None;
    }

    #[inline]
    pub fn add(&mut self, route: usize, sample: &Sample, offset: i64, now_ms: i64) -> Result<Arrival, Failure> {
        let intake = self.routes.iter_mut().find(|intake| intake.tumbler.shape.route == route);
        let intake = intake.expect("only a route that aggregates gives samples");
        intake.last_record = None;
        intake.tumbler.add(sample, offset, now_ms)
    }

    /// Closes windows through `due_ms`, by shape, and hands over those that have closed.
    pub fn post(&mut self, ledger: &mut Ledger, progress: &Progress, due_ms: &[i64]) {
        let offset = progress.safe.map(|safe| safe.offset);
        self.milestone = self.milestone.or(progress.log_end);
        if let Some((_, time)) = self.milestone.take_if(|(end, _)| offset >= Some(*end)) {
            self.caught_up = Some(time);
        }
        let (started_ms, caught_up) = (ledger.started_ms.unwrap_or(DAWN_MS), self.caught_up);
        let unread = self.rebuild.as_ref().map(|rebuild| offset.unwrap_or(rebuild.reached));
        let postings = self.routes.iter_mut().enumerate().map(|(index, route)| {
            let ready_ms = route.ready_ms(progress, started_ms, caught_up);
            let is_by_clock = route.tumbler.shape.time == WindowTime::Processing && !progress.ends_range();
            let due_ms = if is_by_clock { ready_ms } else { due_ms.get(index).copied().unwrap_or(DAWN_MS) };
            route.tumbler.close_through(due_ms.min(ready_ms));
            Posting { ready_ms, unread_from: unread.map(|offset| offset.max(route.from)), tumbler: &mut route.tumbler }
        });
        ledger.post((&self.partition, self.unit), progress.is_finished, postings);
    }
}

impl Progress {
    fn ends_range(&self) -> bool {
        self.is_finished && matches!(self.extent, Extent::Range { .. })
    }
}

impl RouteIntake {
    /// What could be closed without waiting for a record to close it.
    fn ready_ms(&mut self, progress: &Progress, started_ms: i64, caught_up: Option<Instant>) -> i64 {
        let (shape, last_record) = (&self.tumbler.shape, *self.last_record.get_or_insert(progress.now));
        let idle_from = last_record + Duration::from_millis(shape.idle_ms.cast_unsigned());
        let clock_ms = match (shape.time, progress.extent, caught_up) {
            _ if progress.ends_range() => return i64::MAX,
            (WindowTime::Processing, ..) => progress.now_ms,
            (_, Extent::UntilEnd, _) if progress.is_finished => started_ms - shape.idle_ms,
            (_, Extent::Forever, Some(caught_up)) if caught_up >= idle_from => {
                progress.now_ms - progress.now.saturating_duration_since(caught_up).as_millis() as i64
            }
            _ => return DAWN_MS,
        };
        shape.floor(clock_ms - shape.grace_ms)
    }
}
