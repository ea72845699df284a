//! Where one partition is being read, and from whom.

use std::time::{Duration, Instant};

use uuid::Uuid;
use weir_kafka::TopicPartition;
use weir_kafka::fetch::Wanted;
use weir_kafka::metadata::{Leader, is_recreated};

use crate::EngineError;
use crate::checkpoint::{Position, WindowMark};
use crate::client::{Client, Trouble};

/// A follower is read for this long before the leader is asked again which replica is nearest.
const FOLLOWER_TIME: Duration = Duration::from_secs(300);
/// Assumed until a partition has shown the size of its batches.
const FIRST_FETCH_BYTES: usize = 256 << 10;
/// However many partitions share a fetch, each may bring this much; the fetch's own limit still holds.
const SHARE_BYTES_MIN: usize = 64 << 10;

/// A partition to read, as control hands it to a worker.
#[derive(Clone, Debug)]
pub struct LaneStart {
    pub partition: TopicPartition,
    pub topic_id: Uuid,
    /// `None` for the start of the log.
    pub position: Option<Position>,
    /// Where a bounded run stops.
    pub end: Option<i64>,
    /// What was stored with the position.
    pub windows: Vec<WindowMark>,
}

/// What has to happen next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Ask where the log starts.
    Seek,
    /// Ask whether a new leader's log still has what we have read.
    Validate,
    Fetch,
}

pub struct Reader {
    pub partition: TopicPartition,
    pub topic_id: Uuid,
    pub end: Option<i64>,
    /// How many partitions its topic has.
    pub partition_count: u32,
    pub last_stable: Option<i64>,
    pub high_watermark: Option<i64>,
    /// When the last fetch was sent that a broker answered. The two above are no older.
    pub heard: Option<Instant>,
    /// The next offset to fetch.
    pub(super) position: Option<Position>,
    /// The leader has said that the position is not in its log.
    pub(super) is_out_of_range: bool,
    pub(super) leader: Option<Leader>,
    /// The leader epoch under which the position was last checked.
    pub(super) validated_epoch: i32,
    follower: Option<(i32, Instant)>,
    pub(super) is_busy: bool,
    /// The step under way, if it is not a fetch, and the leader epoch under which it was asked.
    pub(super) asked: (Step, i32),
    /// Why the partition cannot be read any further. The pipeline halts once what was read before is routed.
    pub dead_end: Option<EngineError>,
    pub(super) trouble: Trouble,
    pub(super) corrupt_fetches: u32,
    /// The turns in which it was last asked for, and last had records.
    pub(super) last_asked: u64,
    pub(super) served: u64,
    /// The largest of its recent batches.
    pub(super) batch_bytes: usize,
    bytes_max: usize,
}

impl Reader {
    pub(super) fn new(start: LaneStart) -> Self {
        Self {
            partition: start.partition,
            topic_id: start.topic_id,
            end: start.end,
            partition_count: 0,
            last_stable: None,
            high_watermark: None,
            heard: None,
            position: start.position,
            is_out_of_range: false,
            leader: None,
            validated_epoch: -1,
            follower: None,
            is_busy: false,
            asked: (Step::Seek, -1),
            dead_end: None,
            trouble: Trouble::default(),
            corrupt_fetches: 0,
            last_asked: 0,
            served: 0,
            batch_bytes: FIRST_FETCH_BYTES,
            bytes_max: FIRST_FETCH_BYTES,
        }
    }

    /// Takes the leader from the client's view, unless that is of another topic of the same name.
    pub(super) fn follow(&mut self, client: &Client) {
        let view = client.view();
        let topic = view.topic(&self.partition.topic).ok().filter(|topic| !is_recreated(self.topic_id, topic.id));
        self.partition_count = topic.map_or(self.partition_count, |topic| topic.leaders.len() as u32);
        let leader = topic.and_then(|_| view.leader(&self.partition).ok());
        let follower_is_gone = self.follower.is_some_and(|(node, _)| !view.brokers.contains_key(&node));
        if std::mem::replace(&mut self.leader, leader) != leader || follower_is_gone {
            self.return_to_leader();
        }
    }

    pub(super) fn step(&self) -> Step {
        let leader_epoch = self.leader_epoch();
        match self.position {
            Some(_) if self.is_out_of_range => Step::Seek,
            Some(position)
                if (0..leader_epoch).contains(&position.leader_epoch) && self.validated_epoch != leader_epoch =>
            {
                Step::Validate
            }
            Some(_) => Step::Fetch,
            None => Step::Seek,
        }
    }

    /// The broker to ask next.
    pub(super) fn node(&self, now: Instant) -> Option<i32> {
        let follower = self.follower.filter(|(_, until)| now < *until && self.step() == Step::Fetch);
        self.leader.map(|leader| follower.map_or(leader.node, |(node, _)| node))
    }

    pub(super) fn leader_epoch(&self) -> i32 {
        self.leader.map_or(-1, |leader| leader.epoch)
    }

    pub(super) fn prefer(&mut self, node: i32, now: Instant) {
        self.follower = Some((node, now + FOLLOWER_TIME));
    }

    pub(super) fn return_to_leader(&mut self) {
        self.follower = None;
    }

    pub(super) fn stop(&mut self, error: EngineError) {
        self.dead_end = Some(error);
    }

    pub fn is_behind(&self) -> bool {
        self.position.zip(self.last_stable).is_some_and(|(position, last_stable)| position.offset < last_stable)
    }

    /// Whether a bounded run has fetched all of this partition. It fetches at least once, to notice a gap.
    pub fn is_finished(&self) -> bool {
        self.last_stable.is_some() && self.position.zip(self.end).is_some_and(|(position, end)| position.offset >= end)
    }

    /// The broker cuts a partition's bytes off at the limit, and the cut batch is fetched again. A limit just above a
    /// whole number of batches wastes least.
    pub(super) fn limit_for(&self, share_bytes: usize) -> usize {
        let batches = (share_bytes.max(SHARE_BYTES_MIN) + self.batch_bytes / 2) / self.batch_bytes;
        batches.max(1) * self.batch_bytes + self.batch_bytes / 32
    }

    /// The limit of a quiet partition is left alone, so that a session need not name it.
    pub(super) fn start_fetch(&mut self, share_bytes: usize, turn: u64) -> Wanted {
        if self.is_behind() {
            self.bytes_max = self.limit_for(share_bytes);
        }
        (self.is_busy, self.last_asked) = (true, turn);
        Wanted {
            partition: self.partition.clone(),
            topic_id: self.topic_id,
            offset: self.position.map_or(0, |position| position.offset),
            leader_epoch: self.leader_epoch(),
            bytes_max: self.bytes_max,
        }
    }
}
