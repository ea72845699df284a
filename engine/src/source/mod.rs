//! Fills lanes from Kafka partitions, with one fetch under way to each broker.

mod position;
mod reader;
mod response;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use slotmap::SecondaryMap;
use weir_config::OnGap;
use weir_kafka::fetch::{self, FetchLimits, FetchSession, Wanted};

use reader::Step;
pub use reader::{LaneStart, Reader};

use crate::EngineError;
use crate::alarm::Alarm;
use crate::client::{Client, ClientError, Listed, Purpose, RoundTrip};
use crate::lane::{Flow, LaneId, Lanes};
use crate::memory::Share;
use crate::metrics::{Outage, Subject};
use crate::net::Connection;

/// Small enough to be still in cache when it is routed, and large enough that a wake-up is a small part of its cost.
const FETCH_BYTES: usize = 4 << 20;
/// On a slow link, throughput is the size of a fetch for each round trip.
const SLOW_LINK_FETCH_BYTES: usize = 8 << 20;
/// How much is read ahead of the targets while they keep up. More would only leave the cache.
const WORKING_BYTES_MIN: usize = 16 << 20;

const LONG_POLL: Duration = Duration::from_millis(500);
/// While a partition is left out of a fetch, it cannot be read until that fetch returns.
const SHORT_POLL: Duration = Duration::from_millis(20);

const FIRST_VIEW_POLL: Duration = Duration::from_millis(5);

pub struct Fetcher {
    on_gap: OnGap,
    /// How long a broker may wait for records.
    pub long_poll: Duration,
    client: Rc<Client>,
    input: Share,
    pub readers: SecondaryMap<LaneId, Reader>,
    brokers: BTreeMap<i32, Broker>,
    tasks: FuturesUnordered<LocalBoxFuture<'static, Answer>>,
    view_version: u64,
    /// Counts responses, so that the partitions served longest ago can go first.
    turn: u64,
    /// What the fetches under way may bring.
    reserved_bytes: usize,
    /// Whether some partition has records that are not fetched yet.
    pub is_behind: bool,
    /// Whether a fetch has been put off for want of memory.
    pub is_held_back: bool,
    pub gaps: u64,
    pub halt: Option<EngineError>,
    /// A source topic is not the one that its lanes were started on.
    pub topic_replaced: bool,
}

#[derive(Default)]
struct Broker {
    session: FetchSession,
    is_busy: bool,
    round_trip: RoundTrip,
}

/// What is remembered of a fetch under way.
struct Asked {
    node: i32,
    connection: Connection,
    lanes: Vec<(LaneId, Wanted)>,
    bytes_max: usize,
    at: Instant,
}

enum Answer {
    Connected(i32, Vec<LaneId>, Result<(), ClientError>),
    Fetched(Asked, Result<FetchResponse, ClientError>),
    Listed(Vec<LaneId>, Result<Listed, ClientError>),
}

/// The lanes that want something of one broker.
#[derive(Default)]
struct Errands {
    fetch: Vec<LaneId>,
    seek: Vec<LaneId>,
    validate: Vec<LaneId>,
    /// Some lane could be fetched from here very soon, but not now.
    is_partial: bool,
}

impl Fetcher {
    pub fn new(on_gap: OnGap, client: Rc<Client>, input: Share) -> Self {
        Self {
            on_gap,
            long_poll: LONG_POLL,
            client,
            input,
            readers: SecondaryMap::new(),
            brokers: BTreeMap::new(),
            tasks: FuturesUnordered::new(),
            view_version: 0,
            turn: 0,
            reserved_bytes: 0,
            is_behind: false,
            is_held_back: false,
            gaps: 0,
            halt: None,
            topic_replaced: false,
        }
    }

    pub fn add(&mut self, id: LaneId, start: LaneStart) {
        self.client.watch(&start.partition.topic);
        let mut reader = Reader::new(start);
        reader.follow(&self.client);
        if reader.node(self.client.host.now()).is_none() {
            self.client.refresh_soon();
        }
        self.readers.insert(id, reader);
    }

    /// Takes in the answers that have arrived, and says whether there were any.
    pub fn poll_answers(&mut self, lanes: &mut Lanes, context: &mut Context<'_>) -> bool {
        let mut any = false;
        while let Poll::Ready(Some(answer)) = self.tasks.poll_next_unpin(context) {
            any = true;
            match answer {
                Answer::Fetched(asked, response) => self.handle_fetched(asked, response, lanes),
                Answer::Listed(ids, listed) => self.handle_listed(&ids, &listed, lanes),
                Answer::Connected(node, ids, result) => {
                    self.brokers.entry(node).or_default().is_busy = false;
                    if let Err(error) = result {
                        ids.into_iter().for_each(|id| self.stumble(id, error.clone()));
                    }
                }
            }
        }
        any
    }

    /// Sends what is due, and says whether that included a fetch.
    pub fn ask(&mut self, lanes: &Lanes, now: Instant, alarm: &mut Alarm) -> bool {
        if std::mem::replace(&mut self.view_version, self.client.view_version()) != self.view_version {
            self.readers.values_mut().for_each(|reader| reader.follow(&self.client));
        }
        let (mut errands, mut lost) = (BTreeMap::<i32, Errands>::new(), Vec::new());
        let mut stalled_bytes = 0;
        (self.is_behind, self.is_held_back) = (false, false);
        for (id, reader) in &self.readers {
            let lane = &lanes[id];
            let is_stalled = lane.is_stalled(now);
            stalled_bytes += if is_stalled { lane.input_bytes() } else { 0 };
            if let Some(error) = &reader.dead_end {
                if lane.backlog() == 0 || is_stalled {
                    self.halt.get_or_insert_with(|| error.clone());
                }
                continue;
            }
            if lane.flow == Flow::Closed || is_stalled || reader.is_finished() {
                continue;
            }
            if let Some(until) = reader.trouble.waits_until(now) {
                alarm.set(until);
                if let Some(node) = reader.node(now) {
                    errands.entry(node).or_default().is_partial |= until < now + self.long_poll;
                }
                continue;
            }
            self.is_behind |= reader.is_behind();
            let Some(node) = reader.node(now) else {
                lost.extend((!reader.is_busy).then_some(id));
                continue;
            };
            let broker_is_busy = self.brokers.get(&node).is_some_and(|broker| broker.is_busy);
            if broker_is_busy && (reader.is_busy || reader.step() == Step::Fetch) {
                continue;
            }
            let errands = errands.entry(node).or_default();
            match reader.step() {
                _ if reader.is_busy => errands.is_partial = true,
                Step::Fetch if self.input.admits(lane.input_bytes(), lanes.len()) => errands.fetch.push(id),
                Step::Fetch => (errands.is_partial, self.is_held_back) = (true, true),
                Step::Seek => errands.seek.push(id),
                Step::Validate => errands.validate.push(id),
            }
        }
        lost.into_iter().for_each(|id| self.find_leader(id, now, alarm));

        let working_bytes = (self.input.bytes_max / 8).max(WORKING_BYTES_MIN) + stalled_bytes;
        let mut errands: Vec<_> = errands.into_iter().collect();
        // Where memory allows only some fetches, the broker whose partitions have waited longest gets one.
        errands.sort_by_cached_key(|(_, errands)| errands.fetch.iter().map(|&id| self.readers[id].served).min());
        let mut fetched = false;
        for (node, errands) in errands {
            let is_partial = errands.is_partial || !errands.seek.is_empty() || !errands.validate.is_empty();
            self.start_seek(node, errands.seek);
            self.start_validation(node, errands.validate);
            let used_bytes = self.input.pool.used_bytes();
            let has_room = used_bytes < working_bytes && used_bytes + self.reserved_bytes < self.input.bytes_max;
            self.is_held_back |= !has_room;
            if has_room && !errands.fetch.is_empty() {
                fetched |= self.start_fetch(node, errands.fetch, is_partial, now);
            }
        }
        fetched
    }

    fn start_fetch(&mut self, node: i32, mut ids: Vec<LaneId>, is_partial: bool, now: Instant) -> bool {
        let broker_count = self.client.view().brokers.len().max(1);
        let broker = self.brokers.entry(node).or_default();
        broker.is_busy = true;
        let Some(connection) = self.client.connected(node, Purpose::Fetch) else {
            let client = self.client.clone();
            let connected =
                async move { Answer::Connected(node, ids, client.connect(node, Purpose::Fetch).await.map(drop)) };
            self.tasks.push(connected.boxed_local());
            return false;
        };

        let is_slow = broker.round_trip.is_slow();
        let bytes =
            if is_slow { SLOW_LINK_FETCH_BYTES } else { FETCH_BYTES }.min(self.input.bytes_max / 3 / broker_count);
        let share = bytes / ids.iter().filter(|&&id| self.readers[id].is_behind()).count().max(1);
        // A partition's first answer comes at once and in full, since it also checks the position.
        let is_first = ids.iter().any(|&id| self.readers[id].last_stable.is_none());
        if is_first {
            broker.session.reset();
        }
        // Shares are rounded to whole batches, and the sum must not cut the last one short.
        let bytes_max = bytes + bytes / 2;
        // A broker reads the index of every partition that is named, even once the response is full. So those with a
        // backlog take turns.
        let (offered, mut room_bytes) = (ids.len(), bytes_max);
        ids.sort_by_key(|&id| (self.readers[id].last_asked, self.readers[id].served));
        ids.retain(|&id| {
            let reader = &self.readers[id];
            let needed_bytes = if reader.is_behind() { reader.limit_for(share).min(bytes_max) } else { 0 };
            let fits = needed_bytes <= room_bytes;
            room_bytes = room_bytes.saturating_sub(needed_bytes);
            fits
        });
        ids.sort_by_key(|&id| self.readers[id].served);
        let wanted: Vec<_> = ids.iter().map(|&id| self.readers[id].start_fetch(share, self.turn)).collect();

        let wait = if is_first {
            Duration::ZERO
        } else if is_partial || ids.len() < offered {
            SHORT_POLL
        } else {
            self.long_poll
        };
        let limits = FetchLimits { wait, bytes_max, rack: self.client.settings.rack.as_deref() };
        let call = self.client.version::<FetchRequest>(&connection, fetch::versions(&wanted)).map(|version| {
            let request = broker.session.request(&wanted, &limits, version);
            connection.call(&request, version, self.client.settings.request_timeout + wait)
        });
        let asked = Asked {
            node,
            connection,
            lanes: ids.into_iter().zip(wanted).collect(),
            bytes_max: limits.bytes_max,
            at: now,
        };
        self.reserved_bytes += asked.bytes_max;
        let response = async move { Ok(call?.await?) };
        self.tasks.push(response.map(|response| Answer::Fetched(asked, response)).boxed_local());
        true
    }

    /// A partition has no leader that we know of, or its topic has been replaced.
    fn find_leader(&mut self, id: LaneId, now: Instant, alarm: &mut Alarm) {
        // Before the first metadata has come, that is no failure.
        if self.client.is_awaiting_first_view() {
            return alarm.set(now + FIRST_VIEW_POLL);
        }
        let reader = &self.readers[id];
        let error = self.client.leader(&reader.partition).err().unwrap_or_else(|| {
            self.topic_replaced = true;
            ClientError::passing(format_args!("topic {:?} has been deleted and created again", reader.partition.topic))
        });
        self.stumble(id, error);
        self.readers[id].trouble.waits_until(now).inspect(|&until| alarm.set(until));
    }

    fn stumble(&mut self, id: LaneId, error: ClientError) {
        let Some(reader) = self.readers.get_mut(id) else { return };
        if error.is_fatal() {
            self.halt.get_or_insert_with(|| error.clone().into());
        }
        self.client.learn_from(&error);
        reader.return_to_leader();
        reader.trouble.note(&self.client, error);
    }

    pub fn outages(&self) -> impl Iterator<Item = Outage> {
        self.readers.values().filter_map(|reader| Outage::of(Subject::Source, &reader.trouble))
    }
}
