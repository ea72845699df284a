//! Where the partitions of one instance meet. Cores post here at most once a turn, and never for a record.
//!
//! Results are written one emission at a time, which keeps them in order whichever core writes them. When an emission
//! is acknowledged, all partitions move on under one lock and are committed in one request. A crash therefore rebuilds
//! a window from all of its partitions or from none, and never writes a smaller result over a whole one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_config::{Pipeline, WindowTime};
use weir_kafka::TopicPartition;

use super::results::{Closed, Part, Results};
use super::tumbler::{Tumbler, Window};
use super::{DAWN_MS, Shape};
use crate::checkpoint::WindowMark;
use crate::metrics::WindowStatus;
use crate::worker::UnitId;

pub struct SharedLedger(Mutex<Ledger>);

impl SharedLedger {
    /// `None` for a pipeline that has no windows.
    pub fn new(pipeline: &Pipeline) -> Option<Self> {
        let ledger = Ledger {
            shapes: Some(Shape::all(pipeline)).filter(|shapes| !shapes.is_empty())?,
            seats: BTreeMap::new(),
            source_count: None,
            started_ms: None,
            emission: Emission::None,
            emissions: 0,
            waiting_bytes: 0,
            waiting_bytes_max: pipeline.engine.memory_bytes / 4,
        };
        Some(Self(Mutex::new(ledger)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Ledger {
    pub(super) shapes: Vec<Arc<Shape>>,
    seats: BTreeMap<TopicPartition, Seat>,
    /// How many partitions the source has. `None` while this instance's share is changing, when nothing is emitted.
    pub source_count: Option<usize>,
    /// When this version of the pipeline began.
    pub started_ms: Option<i64>,
    emission: Emission,
    emissions: u64,
    /// In closed windows that wait for slower partitions.
    waiting_bytes: usize,
    waiting_bytes_max: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EmissionId(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Emission {
    None,
    Running(EmissionId),
    /// Its windows are gone, so none can follow until every partition has been taken afresh.
    Failed,
}

struct Seat {
    unit: UnitId,
    is_finished: bool,
    /// One for each shape.
    standings: Vec<Standing>,
}

/// How far one partition is on one route.
#[derive(Default)]
struct Standing {
    written_ms: i64,
    closed_ms: i64,
    /// What it could close through: further than `closed_ms` while it is idle.
    ready_ms: i64,
    /// The first offset that its open windows need, and the ends of the oldest and the newest.
    open_from: Option<i64>,
    open_ends_ms: Option<(i64, i64)>,
    open_groups: usize,
    /// Closed, oldest first, each with its bytes.
    waiting: VecDeque<(Window, usize)>,
    /// What the running emission will make `written_ms`, and the first offset that it needs.
    emitting: Option<(i64, Option<i64>)>,
}

impl Standing {
    fn oldest_end_ms(&self) -> Option<i64> {
        self.waiting.front().map(|(window, _)| window.end_ms).or(self.open_ends_ms.map(|(oldest, _)| oldest))
    }

    fn newest_end_ms(&self) -> Option<i64> {
        self.open_ends_ms.map(|(_, newest)| newest).or(self.waiting.back().map(|(window, _)| window.end_ms))
    }
}

/// What a partition has to say of one route.
pub(super) struct Posting<'a> {
    pub tumbler: &'a mut Tumbler,
    pub ready_ms: i64,
    /// The first offset that is yet to be read again, to rebuild its windows.
    pub unread_from: Option<i64>,
}

impl Ledger {
    /// Seats a partition. `marks` are those of its checkpoint.
    pub fn admit(&mut self, partition: &TopicPartition, unit: UnitId, marks: &[WindowMark]) {
        let standings = self.shapes.iter().map(|shape| {
            let mark = marks.iter().find(|mark| mark.route == shape.id);
            let written_ms = mark.map_or(DAWN_MS, |mark| mark.written_ms);
            let open_from = mark.map(|mark| mark.offset);
            Standing { written_ms, closed_ms: written_ms, ready_ms: written_ms, open_from, ..Standing::default() }
        });
        self.seats.insert(partition.clone(), Seat { unit, is_finished: false, standings: standings.collect() });
    }

    pub fn keep_only(&mut self, is_held: impl Fn(UnitId) -> bool) {
        for (_, seat) in self.seats.extract_if(.., |_, seat| !is_held(seat.unit)) {
            let waiting = seat.standings.iter().flat_map(|standing| &standing.waiting);
            self.waiting_bytes -= waiting.map(|(_, bytes)| bytes).sum::<usize>();
        }
        if self.seats.is_empty() {
            self.emission = Emission::None;
        }
    }

    /// A worker that has been dismissed may still post, and finds its seat gone or another's.
    pub(super) fn post<'a>(
        &mut self,
        (partition, unit): (&TopicPartition, UnitId),
        is_finished: bool,
        postings: impl Iterator<Item = Posting<'a>>,
    ) {
        let Some(seat) = self.seats.get_mut(partition).filter(|seat| seat.unit == unit) else { return };
        seat.is_finished = is_finished;
        for (standing, Posting { tumbler, ready_ms, unread_from }) in seat.standings.iter_mut().zip(postings) {
            while let Some(window) = tumbler.take_closed() {
                let bytes = window.bytes();
                self.waiting_bytes += bytes;
                standing.waiting.push_back((window, bytes));
            }
            let open = tumbler.windows();
            (standing.closed_ms, standing.ready_ms) = (tumbler.closed_ms(), ready_ms.max(tumbler.closed_ms()));
            standing.open_from = open.iter().map(|window| window.first_offset).chain(unread_from).min();
            standing.open_ends_ms =
                open.front().zip(open.back()).map(|(oldest, newest)| (oldest.end_ms, newest.end_ms));
            standing.open_groups = open.iter().map(|window| window.groups.len()).sum();
        }
    }

    /// What a checkpoint at the offset `safe` must say of the windows. All that is routed before it has been posted.
    pub fn marks(&self, partition: &TopicPartition, safe: i64) -> Option<Vec<WindowMark>> {
        let marks = self.shapes.iter().zip(&self.seats.get(partition)?.standings).map(|(shape, standing)| {
            let waiting = standing.waiting.iter().map(|(window, _)| window.first_offset);
            let needed = waiting.chain(standing.open_from).chain(standing.emitting.and_then(|(_, offset)| offset));
            WindowMark { route: shape.id, offset: needed.fold(safe, i64::min), written_ms: standing.written_ms }
        });
        Some(marks.collect())
    }

    fn standings(&self, shape: usize) -> impl Iterator<Item = &Standing> {
        self.seats.values().map(move |seat| &seat.standings[shape])
    }

    fn ready_ms(&self, shape: usize) -> i64 {
        let least = self.standings(shape).map(|standing| standing.ready_ms).min();
        least.filter(|_| self.source_count.is_some()).unwrap_or(DAWN_MS)
    }

    /// By shape: what idle partitions are to close through. It stops at the last window that has a record, since
    /// closing an empty one could only make records late.
    pub fn due_ms(&self) -> Vec<i64> {
        let newest = |shape| self.standings(shape).filter_map(Standing::newest_end_ms).max().unwrap_or(DAWN_MS);
        (0..self.shapes.len()).map(|shape| self.ready_ms(shape).min(newest(shape))).collect()
    }

    /// Takes out the windows that all partitions have closed. [`Self::end_emission`] must follow.
    pub fn begin_emission(&mut self) -> Option<(EmissionId, Results)> {
        let source_count = self.source_count.filter(|_| self.emission == Emission::None)?;
        let closed: VecDeque<_> =
            (0..self.shapes.len()).flat_map(|shape| self.take_closed(shape, source_count)).collect();
        (!closed.is_empty()).then(|| {
            self.emissions += 1;
            self.emission = Emission::Running(EmissionId(self.emissions));
            (EmissionId(self.emissions), Results::new(closed))
        })
    }

    fn take_closed(&mut self, shape: usize, source_count: usize) -> Vec<Closed> {
        let closed_ms = self.standings(shape).map(|standing| standing.closed_ms).min().unwrap_or(DAWN_MS);
        let ends = self.standings(shape).flat_map(|standing| {
            standing.waiting.iter().map(|(window, _)| window.end_ms).take_while(|&end_ms| end_ms <= closed_ms)
        });
        let Some(last_end_ms) = ends.max() else { return Vec::new() };
        let mut windows = BTreeMap::<i64, Vec<Window>>::new();
        for standing in self.seats.values_mut().map(|seat| &mut seat.standings[shape]) {
            let count = standing.waiting.partition_point(|(window, _)| window.end_ms <= closed_ms);
            let first_offset = standing.waiting.range(..count).map(|(window, _)| window.first_offset).min();
            standing.emitting = Some((last_end_ms.max(standing.written_ms), first_offset));
            for (window, bytes) in standing.waiting.drain(..count) {
                self.waiting_bytes -= bytes;
                windows.entry(window.end_ms).or_default().push(window);
            }
        }
        // A partition that has come from another instance may have had its part of a window written there.
        let mut parts = BTreeMap::new();
        let closed = windows.into_iter().map(|(end_ms, pieces)| {
            let due = self.seats.iter().filter(|(_, seat)| seat.standings[shape].written_ms < end_ms);
            let due: Vec<_> = due.map(|(partition, _)| partition).collect();
            let part = parts.entry(due.len()).or_insert_with(|| Arc::new(Part::new(&due, source_count))).clone();
            Closed { shape: self.shapes[shape].clone(), part, pieces }
        });
        closed.collect()
    }

    pub fn end_emission(&mut self, id: EmissionId, is_written: bool) {
        if self.emission != Emission::Running(id) {
            return;
        }
        self.emission = if is_written { Emission::None } else { Emission::Failed };
        for standing in self.seats.values_mut().flat_map(|seat| &mut seat.standings).filter(|_| is_written) {
            standing.written_ms = standing.emitting.take().map_or(standing.written_ms, |(written_ms, _)| written_ms);
        }
    }

    pub fn is_emitting(&self) -> bool {
        matches!(self.emission, Emission::Running(_))
    }

    /// Tells which partitions must wait, because too much is piling up behind slower ones. Those never wait themselves.
    pub fn too_far_ahead(&self) -> impl Fn(&TopicPartition) -> bool {
        let is_full = self.waiting_bytes > self.waiting_bytes_max;
        let oldest =
            |shape| self.standings(shape).filter_map(|standing| Some(standing.waiting.front()?.0.end_ms)).min();
        let oldest: Vec<_> = (0..self.shapes.len()).filter(|_| is_full && !self.is_emitting()).map(oldest).collect();
        move |partition| {
            self.seats.get(partition).filter(|_| is_full).is_some_and(|Seat { standings, .. }| {
                standings.iter().any(|standing| !standing.waiting.is_empty())
                    && standings.iter().zip(&oldest).all(|(standing, &oldest)| Some(standing.closed_ms) >= oldest)
            })
        }
    }

    /// Whether a bounded run has written all that it can. A window of processing time is waited for, since a later run
    /// would only open it again.
    pub fn is_done(&self) -> bool {
        let is_left_open = |(index, shape): (usize, &Arc<Shape>)| {
            let oldest = self.standings(index).filter_map(Standing::oldest_end_ms).min();
            oldest.is_none_or(|end_ms| shape.time == WindowTime::Record && end_ms > self.ready_ms(index))
        };
        self.source_count.is_some()
            && self.emission == Emission::None
            && self.seats.values().all(|seat| seat.is_finished)
            && self.shapes.iter().enumerate().all(is_left_open)
    }

    pub fn status(&self) -> Vec<WindowStatus> {
        let groups = |standing: &Standing| {
            standing.open_groups + standing.waiting.iter().map(|(window, _)| window.groups.len()).sum::<usize>()
        };
        let status = |(index, shape): (usize, &Arc<Shape>)| WindowStatus {
            route: shape.route,
            groups: self.standings(index).map(groups).sum(),
            oldest_end_ms: self.standings(index).filter_map(Standing::oldest_end_ms).min(),
        };
        self.shapes.iter().enumerate().map(status).collect()
    }
}
