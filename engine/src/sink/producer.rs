//! One producer identity on one cluster, and the requests that carry its queues' batches.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use bytes::Bytes;
use futures::FutureExt;
use kafka_protocol::messages::{ApiKey, ProduceRequest, ProduceResponse};
use slotmap::SlotMap;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Batch, Codec};
use weir_kafka::frame::decode_body;
use weir_kafka::produce::{Acks, Attempt, Identity, Sequence, encode_request};

use super::queue::Queue;
use super::target::{Target, TargetId};
use super::{Pace, Shared, subject_of};
use crate::client::{Client, ClientError, Purpose, RoundTrip, Trouble};
use crate::commit::{Transactor, new_identity};
use crate::lane::{Manifest, Ticket};
use crate::memory::Pool;
use crate::metrics::Outage;
use crate::net::{Connection, Part};
use crate::plan::{PrepareError, Prepared};

/// Far below the 100 MiB at which brokers hang up. One larger batch still goes, alone.
const REQUEST_BYTES_MAX: usize = 8 << 20;
/// A broker may forget a producer that has been quiet, and would then take its batches in any order.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// Below this size, five batches a round trip is too little, and merging them costs less than their requests.
const SMALL_BATCH_BYTES: usize = 32 << 10;
/// Merging means compressing again, which on a fast link pays only below this size.
const TINY_BATCH_BYTES: usize = 2 << 10;

slotmap::new_key_type! {
    pub struct ProducerId;
}

pub struct Producer {
    pub(super) id: ProducerId,
    pub(super) cluster: usize,
    pub(super) client: Rc<Client>,
    /// For batches to this cluster, and nothing else.
    pub(super) pool: Pool,
    pub(super) identity: Option<Identity>,
    acks: Acks,
    /// Present if the producer writes in transactions.
    pub(super) transactor: Option<Transactor>,
    /// Why the current transaction cannot go on.
    pub broken: Option<ClientError>,
    /// Whether open parcels are to be sent without waiting.
    pub flushing: bool,
    /// Whether a batch has gone out since the last transaction ended.
    pub has_sent: bool,
    pub targets: SlotMap<TargetId, Target>,
    /// Only ever looked up, so its order does not matter.
    pub(super) targets_by_name: AHashMap<Arc<str>, TargetId>,
    pub(super) unusable_targets: VecDeque<TargetId>,
    pub(super) lookups: Vec<TargetId>,
    pub(super) lookups_running: usize,
    pub(super) view_version: u64,
    pub(super) queues: Vec<Queue>,
    /// The queues that hold records, or are in trouble.
    pub(super) active: Vec<usize>,
    /// What is being done so that queues can send.
    pub(super) errands: BTreeSet<Errand>,
    pub(super) round_trip: RoundTrip,
    /// The requests under way, by broker.
    unanswered: BTreeMap<i32, usize>,
}

/// Something that a queue needs before it can send.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Errand {
    Identity,
    Connect(i32),
    JoinTransaction,
}

pub enum Answer {
    LookedUp(TargetId, Result<Prepared, PrepareError>),
    /// An errand for these queues has ended.
    Errand(Errand, Vec<usize>, Result<Option<Identity>, ClientError>),
    Produced(Sent, Result<ProduceResponse, ClientError>),
    /// A request with `acks=0` has gone, or its connection has.
    Cast(Sent, Result<(), ClientError>),
}

/// What is remembered of a request under way.
pub struct Sent {
    node: i32,
    pub connection: Connection,
    pub version: i16,
    pub at: Instant,
    /// Each batch's queue, in the order of their partitions.
    pub batches: Vec<(usize, Sequence)>,
}

struct Request {
    node: i32,
    connection: Connection,
    batches: Vec<(usize, Attempt)>,
    bytes: usize,
}

enum Readiness {
    Ready(i32, Connection, Identity),
    Needs(Errand),
    Waiting,
    Failed(ClientError),
}

impl Producer {
    pub(super) fn new(
        id: ProducerId,
        cluster: usize,
        client: Rc<Client>,
        pool: Pool,
        transactor: Option<Transactor>,
    ) -> Self {
        Self {
            id,
            cluster,
            client,
            pool,
            identity: None,
            acks: Acks::All,
            transactor,
            broken: None,
            flushing: false,
            has_sent: false,
            targets: SlotMap::default(),
            targets_by_name: AHashMap::new(),
            unusable_targets: VecDeque::new(),
            lookups: Vec::new(),
            lookups_running: 0,
            view_version: 0,
            queues: Vec::new(),
            active: Vec::new(),
            errands: BTreeSet::new(),
            round_trip: RoundTrip::default(),
            unanswered: BTreeMap::new(),
        }
    }

    /// Makes a new producer write with `acks=0`. It then counts a batch as written once it is sent, and never repeats one.
    pub fn give_up_acknowledgements(&mut self) {
        (self.acks, self.identity) = (Acks::None, Some(Identity::NONE));
    }

    fn purpose(&self) -> Purpose {
        if self.acks == Acks::All { Purpose::Produce } else { Purpose::Unacknowledged }
    }

    /// Whether a source batch should go to this partition unopened. `more_follow` says that others wait behind it.
    pub fn would_forward(&mut self, id: TargetId, partition: u32, batch: &Batch, more_follow: bool) -> bool {
        let (target, codec, bytes) = (&self.targets[id], batch.header.codec, batch.wire_bytes());
        let fits = bytes <= target.batch_bytes_max && target.codec(codec) == codec;
        let is_slow = self.round_trip.is_slow();
        let is_small = bytes < if codec == Codec::None || is_slow { SMALL_BATCH_BYTES } else { TINY_BATCH_BYTES };
        let queue = self.active_queue(id, partition);
        fits && !queue.halted && !(is_small && (more_follow || queue.is_backed_up()))
    }

    /// Queues a source batch as it is, behind every record that is already there.
    pub fn forward(&mut self, id: TargetId, partition: u32, batch: Batch, ticket: Ticket, shared: &mut Shared) {
        let queue = self.active_queue(id, partition);
        queue.seal(&mut shared.compressor);
        queue.sealed.push(batch, Manifest::forwarded(ticket));
    }

    /// Whether every record has been answered for, and no request could still change a transaction.
    pub fn is_idle(&self) -> bool {
        self.active.iter().all(|&index| self.queues[index].is_empty())
            && self.targets.values().all(|target| target.waiting_tickets().next().is_none())
            && !self.errands.contains(&Errand::JoinTransaction)
    }

    /// What it takes to end the current transaction.
    pub fn transaction(&self) -> (Rc<Client>, Transactor) {
        (self.client.clone(), self.transactor.clone().expect("a shard's producer has a transactor"))
    }

    /// Starts afresh after a transaction, under the identity that its end gave.
    pub fn begin_transaction(&mut self, transactor: Transactor) {
        (self.transactor, self.flushing, self.has_sent) = (Some(transactor), false, false);
        self.queues.iter_mut().for_each(|queue| queue.in_transaction = false);
    }

    pub(super) fn parcels_mut(&mut self) -> impl Iterator<Item = (&mut Batch, &Manifest)> {
        self.queues.iter_mut().flat_map(|queue| queue.sealed.batches_mut())
    }

    pub(super) fn outages(&self) -> Vec<Outage> {
        fn blame<'a>(trouble: &Trouble, tickets: impl Iterator<Item = &'a Ticket>) -> Vec<Outage> {
            let subjects: BTreeSet<_> = tickets.map(subject_of).collect();
            subjects.into_iter().filter_map(|subject| Outage::of(subject, trouble)).collect()
        }
        let queues = self.active.iter().map(|&index| &self.queues[index]).filter(|queue| queue.trouble.failures() > 0);
        let queues = queues.flat_map(|queue| blame(&queue.trouble, queue.tickets()));
        let targets = self.targets.values().flat_map(|target| blame(&target.trouble, target.waiting_tickets()));
        queues.chain(targets).collect()
    }

    pub(super) fn send(&mut self, pace: Pace, shared: &mut Shared) {
        self.tend_targets(shared);
        if self.broken.is_some() {
            return;
        }
        let pace = if self.flushing { Pace::Flush } else { pace };
        let (mut requests, mut errands) = (Vec::new(), Vec::new());
        for position in 0..self.active.len() {
            let index = self.active[position];
            match self.readiness(index, pace, shared) {
                Readiness::Ready(node, connection, identity) => {
                    self.load(index, identity, (node, &connection), &mut requests);
                    // That may have left room for the open parcel too.
                    self.seal_if_due(index, pace, shared);
                    self.load(index, identity, (node, &connection), &mut requests);
                }
                Readiness::Needs(errand) => errands.push((errand, index)),
                Readiness::Waiting => {}
                Readiness::Failed(error) => self.stumble(index, error, shared),
            }
        }
        self.active.retain(|&index| {
            let queue = &mut self.queues[index];
            queue.active = !queue.is_empty();
            queue.active
        });
        errands.sort_unstable();
        for same in errands.chunk_by(|left, right| left.0 == right.0) {
            self.start_errand(same[0].0, same.iter().map(|&(_, index)| index).collect(), shared);
        }
        self.has_sent |= !requests.is_empty();
        requests.into_iter().for_each(|request| self.start_request(request, shared));
    }

    /// A broker serves one request at a time, so behind two a third would only queue, and slow its recovery. One is no
    /// reason to wait: at a light load there nearly always is one.
    fn seal_if_due(&mut self, index: usize, pace: Pace, shared: &mut Shared) {
        let queue = &mut self.queues[index];
        let lingers = match pace {
            Pace::Behind => true,
            Pace::CaughtUp => queue.leader.and_then(|leader| self.unanswered.get(&leader.node)) > Some(&1),
            Pace::Flush => false,
        };
        queue.seal_if_due(lingers, shared.now, &mut shared.compressor).inspect(|&due| shared.alarm.set(due));
    }

    fn readiness(&mut self, index: usize, pace: Pace, shared: &mut Shared) -> Readiness {
        if let Some(until) = self.queues[index].trouble.waits_until(shared.now) {
            shared.alarm.set(until);
            self.divert(index, shared);
            return Readiness::Waiting;
        }
        self.seal_if_due(index, pace, shared);
        let (purpose, queue) = (self.purpose(), &mut self.queues[index]);
        if !queue.sealed.has_room() || queue.sealed.first_unsent().is_none() {
            return Readiness::Waiting;
        }
        let in_flight = queue.sealed.in_flight() > 0;
        let leader = match self.client.leader(&queue.partition) {
            Ok(leader) if in_flight && queue.leader != Some(leader) => return Readiness::Waiting,
            Ok(leader) => leader,
            Err(_) if in_flight => return Readiness::Waiting,
            Err(error) => return Readiness::Failed(error),
        };
        let is_quiet = !in_flight && queue.last_written.is_some_and(|written| shared.now > written + QUIET_TIME);
        if queue.leader.replace(leader) != Some(leader) {
            queue.sealed.note_new_leader();
        } else if is_quiet {
            queue.sealed.go_slowly();
        }
        let Some(connection) = self.client.connected(leader.node, purpose) else {
            return if in_flight { Readiness::Waiting } else { Readiness::Needs(Errand::Connect(leader.node)) };
        };
        match (&self.transactor, self.identity) {
            (Some(transactor), _) if transactor.adds_partitions() && !queue.in_transaction => {
                Readiness::Needs(Errand::JoinTransaction)
            }
            (Some(transactor), _) => Readiness::Ready(leader.node, connection, transactor.identity),
            (None, Some(identity)) if !queue.sealed.has_spent(identity) => {
                Readiness::Ready(leader.node, connection, identity)
            }
            (None, _) => Readiness::Needs(Errand::Identity),
        }
    }

    /// A request holds one batch for each partition, so a queue's batches go into one request after another.
    fn load(
        &mut self,
        index: usize,
        identity: Identity,
        (node, connection): (i32, &Connection),
        requests: &mut Vec<Request>,
    ) {
        let has_queue = |request: &Request| request.batches.last().is_some_and(|(last, _)| *last == index);
        let mut earliest = requests.iter().rposition(has_queue).map_or(0, |last| last + 1);
        while let Some(attempt) = self.queues[index].sealed.poll_send(identity) {
            let bytes = attempt.payload.len();
            let fits = |request: &Request| request.node == node && request.bytes + bytes <= REQUEST_BYTES_MAX;
            let at = requests[earliest..].iter().position(fits).map_or(requests.len(), |found| earliest + found);
            if at == requests.len() {
                requests.push(Request { node, connection: connection.clone(), batches: Vec::new(), bytes: 0 });
            }
            requests[at].bytes += bytes;
            requests[at].batches.push((index, attempt));
            earliest = at + 1;
        }
    }

    fn start_request(&mut self, Request { node, connection, mut batches, .. }: Request, shared: &mut Shared) {
        batches.sort_by(|(left, _), (right, _)| self.queues[*left].partition.cmp(&self.queues[*right].partition));
        let sequences = batches.iter().map(|(index, attempt)| (*index, attempt.sequence)).collect();
        let named = batches.into_iter().map(|(index, attempt)| (self.queues[index].partition.clone(), attempt));
        let named: Vec<(TopicPartition, Attempt)> = named.collect();

        let versions = self.transactor.as_ref().map_or(3..=12, Transactor::produce_versions);
        let version = self.client.version::<ProduceRequest>(&connection, versions);
        *self.unanswered.entry(node).or_default() += 1;
        let sent =
            Sent { node, connection, version: *version.as_ref().unwrap_or(&0), at: shared.now, batches: sequences };
        let id = self.transactor.as_ref().map(|transactor| &*transactor.id);
        let body = version.map(|version| {
            let pieces = encode_request(version, id, self.acks, self.client.broker_timeout_ms(), &named);
            pieces.into_iter().map(|bytes| self.lend(bytes)).collect()
        });
        let (version, timeout) = (sent.version, self.client.settings.request_timeout);
        if self.acks == Acks::None {
            let cast = body.map(|body| sent.connection.cast(ApiKey::Produce, version, body, timeout));
            return shared
                .start(self.id, async move { Ok(cast?.await?) }.map(move |result| Answer::Cast(sent, result)));
        }
        let call = body.map(|body| sent.connection.call_raw(ApiKey::Produce, version, body, timeout));
        let response = async move { decode_body(ApiKey::Produce, version, call?.await?).map_err(ClientError::passing) };
        shared.start(self.id, response.map(move |response| Answer::Produced(sent, response)));
    }

    /// A payload was built here, or lies in a fetch response.
    fn lend(&self, bytes: Bytes) -> Part {
        let loan = [&self.pool, &self.client.fetched].into_iter().find_map(|pool| pool.lend(&bytes, self.cluster));
        Part { bytes, loan }
    }

    fn start_errand(&mut self, errand: Errand, queues: Vec<usize>, shared: &mut Shared) {
        if !self.errands.insert(errand) {
            return;
        }
        let (client, transactor, purpose) = (self.client.clone(), self.transactor.clone(), self.purpose());
        let partitions: Vec<_> = queues.iter().map(|&index| self.queues[index].partition.clone()).collect();
        shared.start(self.id, async move {
            let result = match (errand, transactor) {
                (Errand::Connect(node), _) => client.connect(node, purpose).await.map(|_| None),
                (_, Some(transactor)) => transactor.add_partitions(&client, &partitions).await.map(|()| None),
                (_, None) => new_identity(&client).await.map(Some),
            };
            Answer::Errand(errand, queues, result)
        });
    }

    pub(super) fn handle(&mut self, answer: Answer, shared: &mut Shared) {
        if let Answer::Produced(sent, _) | Answer::Cast(sent, _) = &answer {
            self.unanswered.entry(sent.node).and_modify(|count| *count -= 1);
        }
        match answer {
            Answer::LookedUp(id, result) => self.handle_lookup(id, result, shared),
            Answer::Produced(sent, response) => self.handle_produced(&sent, response, shared),
            Answer::Cast(sent, result) => self.handle_cast(&sent, result, shared),
            Answer::Errand(errand, queues, result) => {
                self.errands.remove(&errand);
                match result {
                    Ok(Some(identity)) => self.identity = Some(identity),
                    Ok(None) if errand == Errand::JoinTransaction => {
                        queues.into_iter().for_each(|index| self.queues[index].in_transaction = true);
                    }
                    Ok(None) => {}
                    Err(error) => {
                        if errand == Errand::JoinTransaction {
                            self.note_transaction_error(&error);
                        }
                        queues.into_iter().for_each(|index| self.stumble(index, error.clone(), shared));
                    }
                }
            }
        }
    }
}
