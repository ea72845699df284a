//! What control and a worker tell each other. Neither ever waits for an answer, and no record is among it.

use std::time::Instant;

use uuid::Uuid;
use weir_kafka::TopicPartition;

use crate::EngineError;
use crate::checkpoint::{Position, WindowMark};
use crate::client::ClientError;
use crate::commit::Transactor;
use crate::inlet::Feeds;
use crate::metrics::{Counters, MemoryUse, Outage};
use crate::source::LaneStart;

/// Names one spell of ownership of some partitions: one partition, or under `exactly_once` one shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitId(pub u64);

pub struct Grant {
    pub unit: UnitId,
    pub lanes: Vec<LaneStart>,
    pub transactor: Option<Transactor>,
}

/// A worker whose orders have ended drops all that it has, and exits.
pub enum Order {
    Take(Vec<Grant>),
    /// Read no more, settle what is under way, and report the unit as ended.
    Drain(UnitId),
    /// The group will not give our partitions to anyone else before this time. After it, nothing may be sent.
    Lease(Instant),
    /// Topics may have changed.
    Refresh,
    /// Take loads from the inlet, and start the listeners if `listens`.
    OpenInlet {
        feeds: Feeds,
        listens: bool,
    },
    /// Close the listeners, and settle what has been sent.
    CloseInlet,
}

pub enum Notice {
    Report(Box<Report>),
    Halt(EngineError),
    /// A source topic is not the one that its lanes were started on.
    TopicReplaced,
    InletOpened,
    InletClosed,
    Exited,
}

pub struct Report {
    pub cpu: usize,
    pub lanes: Vec<LaneReport>,
    /// Units that are gone from the worker, each with the reason if its transaction failed. Their last positions
    /// are among `lanes`.
    pub ended: Vec<(UnitId, Option<ClientError>)>,
    /// Since the last report.
    pub counters: Counters,
    pub outages: Vec<Outage>,
    pub memory: MemoryUse,
    /// The statements that have matched nothing here, each with its route.
    pub unmatched: Vec<(usize, String, weir_dsl::Matching)>,
}

pub struct LaneReport {
    pub unit: UnitId,
    pub partition: TopicPartition,
    pub topic_id: Uuid,
    pub safe: Option<Position>,
    pub windows: Vec<WindowMark>,
    /// A bounded run needs nothing more of it.
    pub is_finished: bool,
    pub last_stable: Option<i64>,
    pub high_watermark: Option<i64>,
    /// `None` where it has not changed.
    pub lag_ms: Option<i64>,
    /// Since the last report.
    pub records: u64,
    pub bytes: u64,
}
