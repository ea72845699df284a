//! The forwarder's side: a queue of batches that outlasts its connections.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use uuid::Uuid;

use crate::frame::{COMPRESSION_NONE, COMPRESSION_ZSTD, FRAME_BYTES_DEFAULT, VERSION};
use crate::frame::{Control, Envelope, Frame, Hello, HelloAck, Status, Txnr};
use crate::{FrameReader, Output, Schemas, Violation};

/// The protocol has no heartbeat, so silence is the only sign of a collector that is gone.
pub const ANSWER_PATIENCE: Duration = Duration::from_secs(30);
const DEDUP_SIZE: u32 = 4096;
/// Batches are copied to the output only this far ahead of the socket.
const OUTPUT_BYTES_MAX: usize = 256 << 10;
/// Above what batches alone can leave in the output, with frames of up to 16 MiB.
const UNREAD_BYTES_MAX: usize = 17 << 20;

/// What a forwarder says in its Hello.
#[derive(Clone, Debug)]
pub struct Offer {
    pub catalog: String,
    pub window: u32,
    pub compresses: bool,
    pub schemas: Schemas,
}

/// A batch as it travels, the same at every attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub is_typed: bool,
    pub is_compressed: bool,
    pub id: Uuid,
    pub body: Bytes,
}

/// Why the connection has to be replaced. A retry on the same one could be taken for a committed duplicate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error("it refused the session, saying {0:?}")]
    Refused(String),
    #[error("it does not take zstd; set `compression` to \"none\"")]
    Compression,
    /// The detail is left out, since it may quote a record.
    #[error("it answered a batch with status {0}")]
    NotCommitted(u8),
    #[error("it gave no answer in {} s", ANSWER_PATIENCE.as_secs())]
    Silence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Disconnected,
    AwaitingHelloAck,
    Open,
    AwaitingCloseAck,
    /// The connection ends once the output is written.
    Closed,
}

struct Entry<T> {
    batch: Batch,
    tag: T,
    /// Its number and time on the latest connection that carried it.
    sent: Option<(Txnr, Instant)>,
}

/// After any call, write [`Self::output`], drain [`Self::poll_committed`], and re-arm the timer.
pub struct Forwarder<T> {
    offer: Offer,
    /// In the order in which they were pushed. The first `in_flight` are out on this connection.
    queue: VecDeque<Entry<T>>,
    in_flight: usize,
    committed: VecDeque<T>,
    reader: FrameReader,
    output: Output,
    phase: Phase,
    /// When Hello or Close went out.
    asked: Option<Instant>,
    window: u32,
    is_throttled: bool,
    wants_to_close: bool,
}

impl<T> Forwarder<T> {
    pub fn new(offer: Offer) -> Self {
        Self {
            offer,
            queue: VecDeque::new(),
            in_flight: 0,
            committed: VecDeque::new(),
            reader: FrameReader::new(FRAME_BYTES_DEFAULT),
            output: Output::default(),
            phase: Phase::Disconnected,
            asked: None,
            window: 0,
            is_throttled: false,
            wants_to_close: false,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The queue's size is for the caller to limit. `tag` comes back when the batch is committed.
    pub fn push(&mut self, batch: Batch, tag: T) {
        self.queue.push_back(Entry { batch, tag, sent: None });
    }

    /// Those of the batches that are not committed yet.
    pub fn tags(&self) -> impl ExactSizeIterator<Item = &T> {
        self.queue.iter().map(|entry| &entry.tag)
    }

    /// Takes back the batches that `is_wanted`, of those that no collector has ever seen.
    pub fn withdraw_unsent(&mut self, is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
        let is_withdrawn = |entry: &Entry<T>| entry.sent.is_none() && is_wanted(&entry.tag);
        let withdrawn: VecDeque<_>;
        (withdrawn, self.queue) = std::mem::take(&mut self.queue).into_iter().partition(is_withdrawn);
        withdrawn.into_iter().map(|entry| entry.tag).collect()
    }

    /// Gives up on every batch, sent or not.
    pub fn withdraw_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        self.in_flight = 0;
        std::mem::take(&mut self.queue).into_iter().map(|entry| entry.tag)
    }

    /// Opens the conversation on a new connection.
    pub fn handle_connected(&mut self, now: Instant) {
        self.handle_disconnected();
        (self.phase, self.asked) = (Phase::AwaitingHelloAck, Some(now));
        self.output.request(&Frame::Hello(Hello {
            version: VERSION,
            resume_token: Uuid::nil(),
            catalog: &self.offer.catalog,
            window: self.offer.window,
            dedup_size: DEDUP_SIZE,
            compression: if self.offer.compresses { COMPRESSION_ZSTD } else { COMPRESSION_NONE },
            known_schemas: self.offer.schemas.fingerprints(),
        }));
    }

    /// Every batch that is not committed goes again on the next connection, in order and under the same id.
    pub fn handle_disconnected(&mut self) {
        (self.phase, self.asked, self.in_flight, self.is_throttled) = (Phase::Disconnected, None, 0, false);
        (self.reader, self.output) = (FrameReader::new(FRAME_BYTES_DEFAULT), Output::default());
    }

    pub fn handle_input(&mut self, mut input: &[u8]) -> Result<(), Fault> {
        let mut reader = std::mem::replace(&mut self.reader, FrameReader::new(0));
        while self.phase != Phase::Closed
            && let Some((txnr, frame)) = reader.next(&mut input)?
        {
            self.handle(txnr, frame)?;
        }
        self.reader = reader;
        Ok(())
    }

    fn handle(&mut self, txnr: Txnr, frame: Frame<'_>) -> Result<(), Fault> {
        match (self.phase, frame) {
            (Phase::AwaitingHelloAck, Frame::HelloAck(answer)) => self.begin(&answer)?,
            (Phase::AwaitingHelloAck, _) => return Err(Violation::Opening.into()),
            (_, Frame::Hello(_) | Frame::HelloAck(_)) => return Err(Violation::Reopening.into()),
            (_, Frame::Ack { status, .. }) => self.settle(txnr, status)?,
            (_, Frame::Control(Control::Window(window))) => self.window = window.min(self.offer.window),
            (_, Frame::Control(Control::Throttle(value))) => self.is_throttled = value != 0,
            (_, Frame::SchemaRequest { fingerprint }) => {
                self.output.reply(txnr, &self.offer.schemas.response(fingerprint))
            }
            (_, Frame::Close) => {
                self.output.reply(txnr, &Frame::CloseAck);
                self.phase = Phase::Closed;
            }
            (Phase::AwaitingCloseAck, Frame::CloseAck) => self.phase = Phase::Closed,
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, answer: &HelloAck<'_>) -> Result<(), Fault> {
        const REASON_BYTES_MAX: usize = 200;
        if !answer.accepted {
            return Err(Fault::Refused(
                answer.reason[..answer.reason.floor_char_boundary(REASON_BYTES_MAX)].to_owned(),
            ));
        } else if answer.version != VERSION {
            return Err(Violation::Version(answer.version).into());
        } else if self.offer.compresses && answer.compression != COMPRESSION_ZSTD {
            return Err(Fault::Compression);
        }
        (self.phase, self.asked, self.window) = (Phase::Open, None, answer.window.min(self.offer.window));
        let mut unknown = answer.unknown_schemas.clone();
        unknown.sort_unstable();
        unknown.dedup();
        for fingerprint in unknown {
            self.output.request(&self.offer.schemas.response(fingerprint));
        }
        Ok(())
    }

    fn settle(&mut self, txnr: Txnr, status: Status) -> Result<(), Fault> {
        let is_answered = |entry: &Entry<T>| entry.sent.is_some_and(|(sent, _)| sent == txnr);
        let Some(at) = self.queue.range(..self.in_flight).position(is_answered) else { return Ok(()) };
        if status != Status::COMMITTED {
            return Err(Fault::NotCommitted(status.0));
        }
        self.in_flight -= 1;
        self.committed.extend(self.queue.remove(at).map(|entry| entry.tag));
        Ok(())
    }

    /// Sends Close as soon as every batch is committed.
    pub fn close(&mut self) {
        self.wants_to_close = true;
    }

    /// What is to be written, with as many more batches as the collector allows.
    pub fn output(&mut self, now: Instant) -> &mut Output {
        while self.phase == Phase::Open
            && !self.is_throttled
            && self.in_flight < self.window as usize
            && self.output.pending().len() < OUTPUT_BYTES_MAX
            && let Some(Entry { batch, sent, .. }) = self.queue.get_mut(self.in_flight)
        {
            let Batch { is_typed, is_compressed, id, ref body } = *batch;
            *sent = Some((self.output.request(&Frame::Batch(Envelope { is_typed, is_compressed, id, body })), now));
            self.in_flight += 1;
        }
        if self.phase == Phase::Open && self.wants_to_close && self.queue.is_empty() {
            self.output.request(&Frame::Close);
            (self.phase, self.asked) = (Phase::AwaitingCloseAck, Some(now));
        }
        &mut self.output
    }

    /// A peer that asks and never reads must not make the output grow for ever.
    pub fn wants_input(&self) -> bool {
        self.phase != Phase::Closed && self.output.pending().len() < UNREAD_BYTES_MAX
    }

    pub fn poll_committed(&mut self) -> Option<T> {
        self.committed.pop_front()
    }

    /// When the collector's silence becomes [`Fault::Silence`].
    pub fn poll_timeout(&self) -> Option<Instant> {
        let oldest = self.queue.front().filter(|_| self.in_flight > 0).and_then(|entry| entry.sent);
        self.asked.or(oldest.map(|(_, sent)| sent)).map(|since| since + ANSWER_PATIENCE)
    }
}
