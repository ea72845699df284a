//! Reads each partition for all of its consumers at once.
//!
//! A partition has two lanes, on two fetchers. The *tail* waits for new records, for every cursor that has caught up.
//! The *backlog* lane never waits, and serves those that are behind in turn. So links cost no connections, and a slow
//! one holds up nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::Context;
use std::time::{Duration, Instant};

use slotmap::SlotMap;
use uuid::Uuid;
use weir_amqp::{Error, condition};
use weir_config::OnGap;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Corrupt, Decoder};

use super::consumer::Consumer;
use super::pages::{Page, PageBuilder};
use super::progress::Tracked;
use super::{ConsumerId, Gateway};
use crate::checkpoint::Position;
use crate::inlet::Site;
use crate::lane::{Flow, Lane, LaneId, Lanes, describe_corrupt};
use crate::memory::{Pool, Share};
use crate::source::{Fetcher, LaneStart};

/// A partition that joins the tail waits for the fetch that is under way.
const TAIL_POLL: Duration = Duration::from_millis(100);
/// How much of one fetch is decompressed for a partition. The rest is fetched again.
const EXPANDED_BYTES_MAX: usize = 8 << 20;

const TAIL: usize = 0;
const BACKLOG: usize = 1;

/// A topic that is created again is another one.
type TapKey = (TopicPartition, Uuid);

pub struct Taps {
    taps: BTreeMap<TapKey, Tap>,
    /// The taps whose lanes may have to move.
    stale: BTreeSet<TapKey>,
    /// The tail's, and the backlog's.
    sources: [(Fetcher, Lanes); 2],
    /// The memory of pages.
    pub share: Share,
    decoder: Decoder,
    builder: PageBuilder,
    /// Counts deliveries of pages, so that the cursor served longest ago can go first.
    pub turn: u64,
}

#[derive(Default)]
struct Tap {
    readers: BTreeSet<ConsumerId>,
    last_stable: Option<i64>,
    /// Each lane, and the offset that it will bring next.
    lanes: [Option<(LaneId, i64)>; 2],
}

/// All the records of a partition from one offset to another.
pub struct Stretch {
    pub from: i64,
    pub end: Position,
    pub pages: Vec<Rc<Page>>,
}

impl Taps {
    pub fn new(site: &Site, cluster: usize) -> Self {
        let sixteenth = site.plan.pipeline.engine.memory_bytes / 16;
        let share = |sixteenths| Share { pool: Pool::new(sixteenth / 2), bytes_max: sixteenth * sixteenths };
        let fetched = share(1);
        let source = || {
            let client = site.plan.clients(&site.host, &fetched.pool)[cluster].clone();
            let mut fetcher = Fetcher::new(OnGap::Resume, client, fetched.clone());
            fetcher.long_poll = TAIL_POLL;
            (fetcher, Lanes::default())
        };
        Self {
            taps: BTreeMap::new(),
            stale: BTreeSet::new(),
            sources: [source(), source()],
            share: share(if site.plan.pipeline.has_source() { 1 } else { 3 }),
            decoder: Decoder::default(),
            builder: PageBuilder::default(),
            turn: 0,
        }
    }

    /// Notes that a consumer has come to a partition or left it, or that what it wants there has changed.
    pub fn note(&mut self, id: ConsumerId, consumer: &Consumer, partition: i32) {
        let key = (consumer.topic.partition(partition), consumer.topic.id);
        let readers = &mut self.taps.entry(key.clone()).or_default().readers;
        if consumer.cursors.contains_key(&partition) {
            readers.insert(id)
        } else {
            readers.remove(&id)
        };
        self.stale.insert(key);
    }

    /// Whether Kafka has nothing more for the consumer, as far as is known.
    pub fn has_caught_up(&self, consumer: &Consumer) -> bool {
        let end = |partition| self.taps.get(&(consumer.topic.partition(partition), consumer.topic.id))?.last_stable;
        let mut cursors = consumer.cursors.iter();
        cursors.all(|(&partition, cursor)| end(partition).is_some_and(|end| cursor.next.offset >= end))
    }

    pub fn outages(&self) -> impl Iterator<Item = crate::metrics::Outage> {
        self.sources.iter().flat_map(|(fetcher, _)| fetcher.outages())
    }

    fn aim(&mut self, key: &TapKey, consumers: &SlotMap<ConsumerId, Tracked>, now: Instant) {
        let Some(tap) = self.taps.get_mut(key) else { return };
        let cursors = tap.readers.iter().filter_map(|&id| consumers.get(id)?.core.cursors.get(&key.0.partition));
        let tail_at = tap.lanes[TAIL].map(|(_, at)| at);
        let (ahead, behind): (Vec<_>, Vec<_>) = cursors.filter(|cursor| cursor.wants_more).partition(|cursor| {
            Some(cursor.next.offset) == tail_at || tap.last_stable.is_some_and(|end| cursor.next.offset >= end)
        });
        let targets = [
            ahead.into_iter().min_by_key(|cursor| cursor.next.offset),
            behind.into_iter().min_by_key(|cursor| cursor.served),
        ];
        for ((slot, target), (fetcher, lanes)) in tap.lanes.iter_mut().zip(targets).zip(&mut self.sources) {
            let is_misplaced = |(_, at): &mut (LaneId, i64)| target.is_some_and(|cursor| cursor.next.offset != *at);
            if let Some((id, _)) = slot.take_if(|lane| is_misplaced(lane) || tap.readers.is_empty()) {
                fetcher.readers.remove(id);
                lanes.remove(id);
            }
            match (*slot, target) {
                (Some((id, _)), _) => lanes[id].flow = if target.is_some() { Flow::Open } else { Flow::Closed },
                (None, Some(cursor)) => {
                    let (partition, position) = (key.0.clone(), Some(cursor.next));
                    let id = lanes.insert(Lane::new(partition.clone(), position, now));
                    fetcher.add(id, LaneStart { partition, topic_id: key.1, position, end: None, windows: Vec::new() });
                    *slot = Some((id, cursor.next.offset));
                }
                (None, None) => {}
            }
        }
        // A tail that nobody follows must not count a cursor which returns to it as having caught up.
        if let Some((id, _)) = tap.lanes[TAIL].take_if(|_| targets[TAIL].is_none()) {
            self.sources[TAIL].0.readers.remove(id);
            self.sources[TAIL].1.remove(id);
        }
        if tap.readers.is_empty() {
            self.taps.remove(key);
        }
    }

    /// Takes the chunks off a lane that had got as far as `from`. Says too whether some were left undecoded.
    fn decode(&mut self, source: usize, id: LaneId, from: i64, now: Instant) -> Result<(Stretch, bool), Corrupt> {
        let (lane, mut expanded_bytes) = (&mut self.sources[source].1[id], 0);
        let mut stretch = Stretch { from, end: Position::at(from), pages: Vec::new() };
        while let Some((_, chunk)) = lane.next_to_route() {
            if let Some(batch) = &chunk.batch {
                self.decoder.open(batch)?;
                while let Some(mut records) = self.decoder.next_records()? {
                    while let Some(record) = records.next_record()? {
                        expanded_bytes += record.body.len();
                        if record.offset < chunk.from {
                            continue;
                        }
                        if !self.builder.takes(&record) {
                            stretch.pages.extend(self.builder.finish(&self.share.pool));
                            if expanded_bytes >= EXPANDED_BYTES_MAX || self.share.is_full() {
                                // At the first record of a chunk, it ends with the chunk before.
                                if record.offset > chunk.from {
                                    stretch.end = Position { offset: record.offset, ..chunk.end };
                                }
                                return Ok((stretch, true));
                            }
                        }
                        self.builder.push(&record, &self.share.pool);
                    }
                }
            }
            stretch.end = chunk.end;
            lane.routed_to(stretch.end.offset, now);
        }
        stretch.pages.extend(self.builder.finish(&self.share.pool));
        Ok((stretch, false))
    }
}

impl Gateway {
    pub(super) fn aim_taps(&mut self) {
        let taps = &mut self.taps;
        std::mem::take(&mut taps.stale).iter().for_each(|key| taps.aim(key, &self.consumers, self.now));
        for (fetcher, lanes) in &mut taps.sources {
            fetcher.ask(lanes, self.now, &mut self.alarm);
        }
    }

    pub(super) fn poll_taps(&mut self, context: &mut Context<'_>) -> bool {
        let mut any = false;
        for source in [TAIL, BACKLOG] {
            let (fetcher, lanes) = &mut self.taps.sources[source];
            if !fetcher.poll_answers(lanes, context) {
                continue;
            }
            any = true;
            let readers = fetcher.readers.iter().map(|(id, reader)| (id, (reader.partition.clone(), reader.topic_id)));
            readers.collect::<Vec<_>>().into_iter().for_each(|(id, key)| self.empty_lane(source, id, key));
        }
        any
    }

    fn empty_lane(&mut self, source: usize, id: LaneId, key: TapKey) {
        let (fetcher, lanes) = &mut self.taps.sources[source];
        let Some(tap) = self.taps.taps.get_mut(&key) else { return };
        let (reader, Some((_, from))) = (&fetcher.readers[id], tap.lanes[source]) else { return };
        if reader.last_stable > tap.last_stable {
            tap.last_stable = reader.last_stable;
            self.taps.stale.insert(key.clone());
        }
        let decoded = match reader.dead_end.clone() {
            _ if lanes[id].next_to_route().is_some() => {
                self.taps.decode(source, id, from, self.now).map_err(|corrupt| describe_corrupt(&key.0, from, corrupt))
            }
            Some(error) => Err(error.to_string()),
            None => return,
        };
        let taps = &mut self.taps;
        taps.decoder.close();
        taps.builder.finish(&taps.share.pool);
        taps.turn += 1;
        let tap = taps.taps.get_mut(&key).expect("it was just found");
        tap.lanes[source] =
            decoded.as_ref().ok().filter(|(_, is_cut)| !is_cut).map(|(stretch, _)| (id, stretch.end.offset));
        if tap.lanes[source].is_none() {
            taps.sources[source].0.readers.remove(id);
            taps.sources[source].1.remove(id);
        }
        // The log has been truncated.
        if decoded.as_ref().is_ok_and(|(stretch, _)| stretch.end.offset < from) {
            tap.last_stable = None;
        }
        let (readers, partition, turn) = (tap.readers.clone(), key.0.partition, taps.turn);
        taps.stale.insert(key);
        decoded.as_ref().err().inspect(|cause| tracing::error!("an AMQP receiver cannot go on: {cause}"));
        for reader in readers {
            let Some(Tracked { core: consumer, .. }) = self.consumers.get_mut(reader) else { continue };
            let is_here = consumer.cursors.get(&partition).is_some_and(|cursor| cursor.next.offset == from);
            match &decoded {
                Ok((stretch, _)) if consumer.feed(partition, stretch, turn) => self.stir(reader),
                Err(_) if is_here => {
                    self.fail_consumer(reader, &Error::new(condition::INTERNAL_ERROR, "the topic cannot be read"))
                }
                _ => {}
            }
        }
    }
}
