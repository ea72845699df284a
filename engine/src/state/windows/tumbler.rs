//! The windows of one route on one partition.

use std::collections::VecDeque;
use std::sync::Arc;

use ahash::AHashMap;
use weir_config::WindowTime;
use weir_dsl::aggregate::Sample;

use super::Shape;
use super::group::Group;
use crate::route::{Failure, FailureKind};

/// One record from the far future would make all that follow it late. Kafka 4 refuses them past the same hour.
const AHEAD_MS_MAX: i64 = 3_600_000;

/// One partition's part of a window.
pub struct Window {
    pub end_ms: i64,
    /// Reading from here rebuilds it.
    pub first_offset: i64,
    /// Sorted before it is written, so its order does not matter.
    pub groups: AHashMap<Box<[u8]>, Group>,
}

impl Window {
    pub fn bytes(&self) -> usize {
        let groups = self.groups.iter().map(|(values, group)| size_of::<Box<[u8]>>() + values.len() + group.bytes());
        size_of::<Self>() + groups.sum::<usize>()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Counted,
    /// Its window has closed.
    Late,
}

pub struct Tumbler {
    pub shape: Arc<Shape>,
    /// Oldest first. Those that have closed stay until they are taken.
    windows: VecDeque<Window>,
    /// A record from before this time is late.
    closed_ms: i64,
}

impl Tumbler {
    pub fn new(shape: Arc<Shape>, closed_ms: i64) -> Self {
        Self { shape, windows: VecDeque::new(), closed_ms }
    }

    #[inline]
    pub fn add(&mut self, sample: &Sample, offset: i64, now_ms: i64) -> Result<Arrival, Failure> {
        let time_ms = self.time_of(sample, now_ms)?;
        if time_ms < self.closed_ms {
            return Ok(Arrival::Late);
        }
        let (index, shape) = (self.window_for(time_ms, offset), &*self.shape);
        let window = &mut self.windows[index];
        if let Some(group) = window.groups.get_mut(sample.group()) {
            group.add(sample);
        } else if window.groups.len() < shape.groups_max {
            window.groups.entry(sample.group().into()).or_insert_with(|| Group::new(shape)).add(sample);
        } else {
            let message =
                format!("its window has {} groups from this partition, which is `max_groups`", shape.groups_max);
            return Err(Failure { kind: FailureKind::TooLarge, message });
        }
        // After a gap, offsets can go back.
        window.first_offset = window.first_offset.min(offset);
        if time_ms - shape.grace_ms - shape.size_ms >= self.closed_ms {
            self.close_through(shape.floor(time_ms - shape.grace_ms));
        }
        Ok(Arrival::Counted)
    }

    #[inline]
    fn time_of(&self, sample: &Sample, now_ms: i64) -> Result<i64, Failure> {
        let problem = match sample.timestamp {
            // The clock may be set back.
            _ if self.shape.time == WindowTime::Processing => return Ok(now_ms.max(self.closed_ms)),
            ..0 => "the record has no timestamp; give it one with `set timestamp`, or use `time = \"processing\"`",
            timestamp if timestamp - AHEAD_MS_MAX > now_ms => "the timestamp is over an hour ahead of the clock",
            timestamp => return Ok(timestamp),
        };
        Err(Failure { kind: FailureKind::Timestamp, message: problem.into() })
    }

    #[inline]
    fn window_for(&mut self, time_ms: i64, first_offset: i64) -> usize {
        let holds = |window: &Window| (window.end_ms - self.shape.size_ms..window.end_ms).contains(&time_ms);
        if self.windows.back().is_some_and(holds) {
            return self.windows.len() - 1;
        }
        let index = self.windows.partition_point(|window| window.end_ms <= time_ms);
        if !self.windows.get(index).is_some_and(holds) {
            let end_ms = self.shape.floor(time_ms) + self.shape.size_ms;
            self.windows.insert(index, Window { end_ms, first_offset, groups: AHashMap::new() });
        }
        index
    }

    pub fn closed_ms(&self) -> i64 {
        self.closed_ms
    }

    pub fn close_through(&mut self, end_ms: i64) {
        self.closed_ms = self.closed_ms.max(end_ms);
    }

    /// The oldest window, if it has closed.
    pub fn take_closed(&mut self) -> Option<Window> {
        self.windows.pop_front_if(|window| window.end_ms <= self.closed_ms)
    }

    pub fn windows(&self) -> &VecDeque<Window> {
        &self.windows
    }
}
