//! Batches on their way to Kafka, and the connections that wait to hear of each.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use uuid::Uuid;
use weir_config::ForwardListener;
use weir_forward::body::{Contents, Reading, Unpacker};
use weir_forward::frame::{DeadLetter, Envelope, Status, Txnr};

use super::connection::ConnectionId;
use super::ids::{Ids, KeptIds};
use super::journal::Journal;
use crate::inlet::{Destination, Load, Receipt, Rejected, Site, Undelivered};
use crate::plan::TopicRole;
use crate::{EngineError, LETTER_HEADERS};

const BATCH_ID_HEADER: &[u8] = b"forward.batch-id";
const RECORD_INDEX_HEADER: &[u8] = b"forward.record-index";

const KAFKA_PATIENCE: Duration = Duration::from_secs(30);
const LOG_GAP: Duration = Duration::from_secs(5);
/// A load is sent at this size, or at the end of a turn.
const LOAD_BYTES: usize = 512 << 10;
/// What is remembered of a batch under way, which may hold no record at all, and of a flight.
const BATCH_BYTES: usize = 128;
const FLIGHT_BYTES: usize = 1024;
const REASON_BYTES_MAX: usize = 1024;

pub struct Answer {
    pub connection: ConnectionId,
    pub txnr: Txnr,
    pub status: Status,
    pub detail: &'static str,
}

struct Waiter {
    connection: ConnectionId,
    txnr: Txnr,
    since: Instant,
}

/// The batches of one load.
#[derive(Default)]
struct Flight {
    ids: Vec<Uuid>,
    waiters: Vec<Waiter>,
    /// The journal's term in which it was sent, if it went in a transaction.
    term: Option<u64>,
}

type Outcome = Result<Vec<Rejected>, Undelivered>;

pub struct Flights {
    pub answers: Vec<Answer>,
    site: Site,
    source: Arc<str>,
    unpacker: Unpacker,
    ids: Ids,
    journal: Journal,
    /// The load that is being filled, and the number of its flight.
    boarding: Option<(u64, Load)>,
    last_load_bytes: usize,
    now_ms: i64,
    next_number: u64,
    flights: BTreeMap<u64, Flight>,
    receipts: FuturesUnordered<LocalBoxFuture<'static, (u64, &'static str, Outcome)>>,
    /// What `flights` take, which no load counts, and the limit of that.
    kept_bytes: usize,
    kept_bytes_max: usize,
    quiet_until: Option<Instant>,
}

impl Flights {
    pub async fn open(site: Site, settings: &ForwardListener, kept: KeptIds) -> Result<Self, EngineError> {
        let reading = match settings {
            ForwardListener { ndjson: true, .. } => Reading::Ndjson,
            ForwardListener { msgpack: true, .. } => Reading::Msgpack,
            _ => Reading::Json,
        };
        let mut ids = Ids::new(kept, settings.dedup_size as usize);
        Ok(Self {
            answers: Vec::new(),
            source: ForwardListener::NAME.into(),
            unpacker: Unpacker::new(reading, settings.frame_bytes_max),
            journal: Journal::open(site.clone(), &mut ids).await?,
            ids,
            boarding: None,
            last_load_bytes: 0,
            now_ms: 0,
            next_number: 1,
            flights: BTreeMap::new(),
            receipts: FuturesUnordered::new(),
            kept_bytes: 0,
            kept_bytes_max: site.plan.pipeline.engine.memory_bytes / 16,
            quiet_until: None,
            site,
        })
    }

    pub fn is_idle(&self) -> bool {
        self.flights.is_empty()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.journal.is_ready() && self.kept_bytes < self.kept_bytes_max && self.site.inlet.has_room()
    }

    /// Whatever else holds room back ends with a receipt or a takeover, which [`Self::poll`] waits for.
    pub fn poll_room(&self, context: &mut Context<'_>) -> bool {
        self.site.inlet.poll_room(context).is_ready() && self.has_room()
    }

    /// Takes a batch, which is then owed an [`Answer`], and gives the bytes of its records.
    pub fn take(&mut self, connection: ConnectionId, txnr: Txnr, envelope: &Envelope<'_>, now: Instant) -> usize {
        let (unpacked, waiter) = (self.unpacker.unpack(envelope), Waiter { connection, txnr, since: now });
        let id = unpacked.as_ref().map_or(envelope.id, |contents| contents.id);
        let number =
            self.boarding.as_ref().filter(|_| unpacked.is_ok()).map_or(self.next_number, |(number, _)| *number);
        let bytes =
            unpacked.as_ref().map_or(usize::MAX, |contents| contents.records().map(|record| record.value.len()).sum());
        if let Some(earlier) = self.ids.claim(id, number) {
            self.count("duplicate", 1);
            match self.flights.get_mut(&earlier) {
                Some(flight) => {
                    flight.waiters.push(waiter);
                    self.kept_bytes += BATCH_BYTES;
                }
                None => self.answers.push(waiter.answer(Status::COMMITTED, "")),
            }
            return bytes;
        }
        match unpacked {
            Ok(contents) => {
                let (_, load) = self.boarding.get_or_insert_with(|| {
                    (self.next_number, self.now_ms) = (number + 1, self.site.host.epoch_ms());
                    let room = self.last_load_bytes + self.last_load_bytes / 8;
                    (number, self.site.inlet.load_with_room(Destination::Routes { source: self.source.clone() }, room))
                });
                push_records(load, &contents, self.now_ms);
            }
            Err(error) => {
                self.warn(None, format_args!("a batch goes to the dead-letter topic whole: {error}"));
                self.send_letter(
                    "undecodable",
                    envelope.id,
                    &format!("the batch cannot be read: {error}"),
                    envelope.body,
                );
            }
        }
        let flight = self.flights.entry(number).or_default();
        flight.ids.push(id);
        flight.waiters.push(waiter);
        self.kept_bytes += BATCH_BYTES;
        if self.boarding.as_ref().is_some_and(|(_, load)| load.bytes() >= LOAD_BYTES) {
            self.dispatch();
        }
        bytes
    }

    /// The forwarder hears nothing of its own dead letters, so they are stored at most once.
    pub fn take_letter(&mut self, letter: &DeadLetter<'_>) {
        let reason = &letter.reason[..letter.reason.floor_char_boundary(REASON_BYTES_MAX)];
        self.send_letter("forwarded", letter.batch, reason, letter.bytes);
    }

    /// Begins a flight with one dead letter that is no route's.
    fn send_letter(&mut self, kind: &'static str, batch: Uuid, error: &str, bytes: &[u8]) {
        let (dlq, number) = (&self.site.plan.pipeline.dlq, self.next_number);
        let role = TopicRole::Letters { sources: Vec::new() };
        let mut load =
            self.site.inlet.load(Destination::Own { cluster: dlq.cluster, topic: dlq.topic.as_str().into(), role });
        let (batch, now_ms) = (batch.to_string(), self.site.host.epoch_ms());
        let values = [error, kind, "", &self.source, "0", "-1", "-1"];
        let added = LETTER_HEADERS.iter().zip(values).map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
        let headers: Vec<_> = [(BATCH_ID_HEADER, Some(batch.as_bytes()))].into_iter().chain(added).collect();
        load.push(now_ms, None, Some(bytes), headers.into_iter());
        self.next_number += 1;
        self.await_receipts(number, kind, None, vec![self.site.inlet.send(load)]);
    }

    /// Sends the load that is being filled.
    pub fn dispatch(&mut self) {
        let Some((number, load)) = self.boarding.take() else { return };
        self.last_load_bytes = load.bytes().min(LOAD_BYTES);
        let (term, receipts) = self.journal.send(load, &self.flights[&number].ids);
        self.await_receipts(number, "committed", term, receipts);
    }

    fn await_receipts(&mut self, number: u64, success: &'static str, term: Option<u64>, receipts: Vec<Receipt>) {
        self.flights.entry(number).or_default().term = term;
        self.kept_bytes += FLIGHT_BYTES;
        let all = futures::future::try_join_all(receipts).map(|all| all.map(|rejected| rejected.concat()));
        self.receipts.push(all.map(move |outcome| (number, success, outcome)).boxed_local());
    }

    /// Turns the receipts that have come into answers.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Result<(), EngineError> {
        while let Poll::Ready(Some((number, success, outcome))) = self.receipts.poll_next_unpin(context) {
            let flight = self.flights.remove(&number).expect("a flight has one outcome");
            self.kept_bytes -= FLIGHT_BYTES + flight.waiters.len() * BATCH_BYTES;
            let (status, detail, counted) = match outcome.as_deref() {
                Ok([]) => (Status::COMMITTED, "", success),
                Ok([Rejected { failure, .. }, ..]) => {
                    self.warn(None, format_args!("a dead letter was refused: {}", failure.message));
                    (Status::REJECTED, "the batch cannot be read, nor stored as a dead letter", "rejected")
                }
                Err(cause) => {
                    flight.term.inspect(|&term| self.journal.give_up(term, cause));
                    (Status::UNAVAILABLE, "Kafka has not taken the batch", "failed")
                }
            };
            for &id in &flight.ids {
                if status == Status::COMMITTED { self.ids.commit(id) } else { self.ids.forget(id) }
            }
            self.count(counted, flight.ids.len().max(1));
            self.answers.extend(flight.waiters.iter().map(|waiter| waiter.answer(status, detail)));
        }
        let has_all_outcomes = self.journal.is_ready() || self.flights.values().all(|flight| flight.term.is_none());
        self.journal.poll(context, has_all_outcomes, &mut self.ids)
    }

    /// Answers those who have waited too long. Their batches stay under way, so a retry waits and is not written twice.
    pub fn tick(&mut self, now: Instant) {
        let before = self.answers.len();
        for flight in self.flights.values_mut() {
            let overdue = flight.waiters.partition_point(|waiter| now >= waiter.since + KAFKA_PATIENCE);
            let answer = |waiter: Waiter| waiter.answer(Status::UNAVAILABLE, "Kafka has not taken the batch in 30 s");
            self.answers.extend(flight.waiters.drain(..overdue).map(answer));
        }
        let overdue = self.answers.len() - before;
        self.kept_bytes -= overdue * BATCH_BYTES;
        self.count("timed_out", overdue);
        self.journal.report_outage();
    }

    fn count(&self, outcome: &'static str, batches: usize) {
        self.site.count(ForwardListener::NAME, |counters| {
            *counters.deliveries.entry(outcome).or_default() += batches as u64
        });
    }

    pub fn count_throttle(&self) {
        self.site.count(ForwardListener::NAME, |counters| counters.throttles += 1);
    }

    pub fn refuse(&mut self, peer: Option<SocketAddr>, cause: &str) {
        self.site.count(ForwardListener::NAME, |counters| counters.refused += 1);
        self.warn(peer, format_args!("a connection is dropped: {cause}"));
    }

    /// Clients decide how often these happen, so they cannot be allowed to fill the log.
    fn warn(&mut self, peer: Option<SocketAddr>, message: std::fmt::Arguments<'_>) {
        let now = self.site.host.now();
        if self.quiet_until.is_none_or(|until| now >= until) {
            self.quiet_until = Some(now + LOG_GAP);
            tracing::warn!(listener = ForwardListener::NAME, peer = peer.map(tracing::field::display), "{message}");
        }
    }
}

impl Waiter {
    fn answer(&self, status: Status, detail: &'static str) -> Answer {
        Answer { connection: self.connection, txnr: self.txnr, status, detail }
    }
}

fn push_records(load: &mut Load, contents: &Contents<'_>, now_ms: i64) {
    let (mut id, mut index) = (Uuid::encode_buffer(), itoa::Buffer::new());
    let id = if contents.is_raw { "" } else { contents.id.hyphenated().encode_lower(&mut id) };
    for (number, record) in contents.records().enumerate() {
        let headers =
            [(BATCH_ID_HEADER, Some(id.as_bytes())), (RECORD_INDEX_HEADER, Some(index.format(number).as_bytes()))];
        // Kafka has no times before 1970.
        let timestamp = record.timestamp_ms.map_or(now_ms, |time| time.max(weir_dsl::NO_TIMESTAMP));
        let headers = &headers[..if contents.is_raw { 0 } else { headers.len() }];
        load.push(timestamp, record.key, Some(record.value), headers.iter().copied());
    }
}
