//! One forwarder's connection: its bytes in and out, and its time limits.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures::task::AtomicWaker;
use futures::{AsyncRead, AsyncWrite};
use weir_forward::collector::{Event, Phase, Session, Terms};
use weir_forward::{FrameReader, Violation};

use super::flights::Flights;
use crate::forward::{poll_write, random_id};
use crate::host::{Host, Stream};

pub const HELLO_PATIENCE: Duration = Duration::from_secs(10);
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);
/// A large frame holds memory that others need, so it must not trickle in.
const LARGE_FRAME_PATIENCE: Duration = Duration::from_secs(60);
/// Every connection may hold this much of a frame. For more it needs room in what they share.
const OWN_BYTES: usize = 8 << 10;
/// A client that leaves this many bytes of answers unread is not read either.
const OUTPUT_BYTES_MAX: usize = 16 << 10;

slotmap::new_key_type! {
    pub struct ConnectionId;
}

/// The connections whose sockets have news.
#[derive(Default)]
pub struct Ready {
    ids: Mutex<Vec<ConnectionId>>,
    collector: AtomicWaker,
}

struct Bell(Arc<Ready>, ConnectionId);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.ids.lock().unwrap_or_else(PoisonError::into_inner).push(self.1);
        self.0.collector.wake();
    }
}

impl Ready {
    pub fn waker(self: &Arc<Self>, id: ConnectionId) -> Waker {
        Arc::new(Bell(self.clone(), id)).into()
    }

    pub fn take(&self, context: &Context<'_>, due: &mut VecDeque<ConnectionId>) {
        self.collector.register(context.waker());
        due.extend(self.ids.lock().unwrap_or_else(PoisonError::into_inner).drain(..));
    }
}

pub struct Turn {
    pub now: Instant,
    /// In bytes, read or decoded.
    pub effort_left: usize,
    /// Whether there is room for one more large frame to be gathered.
    pub may_promise: bool,
    /// Whether there is room to hold a whole read, should its frames have to wait.
    pub may_read_ahead: bool,
}

/// The connection is over, for what the client did wrong if it did.
type Over<Cause = String> = Option<Cause>;

pub struct Connection {
    pub session: Session,
    pub peer: SocketAddr,
    pub is_starved: bool,
    /// The size of the large frame that it has been promised room for, or zero.
    pub promised_bytes: usize,
    stream: Box<dyn Stream>,
    waker: Waker,
    reader: FrameReader,
    /// The client will send no more, but may still be waiting for answers.
    has_hung_up: bool,
    last_frame: Instant,
    /// Since when it has been free to send that frame.
    promised_since: Instant,
    closing_since: Option<Instant>,
}

impl Connection {
    pub fn new(
        stream: Box<dyn Stream>,
        peer: SocketAddr,
        waker: Waker,
        host: &dyn Host,
        accepted: Instant,
        frame_bytes_max: usize,
    ) -> Self {
        Self {
            session: Session::new(random_id(host)),
            peer,
            is_starved: false,
            promised_bytes: 0,
            stream,
            waker,
            reader: FrameReader::new(frame_bytes_max),
            has_hung_up: false,
            last_frame: accepted,
            promised_since: accepted,
            closing_since: None,
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.reader.held_bytes()
    }

    /// Whether it is in the middle of a large frame, and has no room for the rest.
    pub fn needs_promise(&self) -> bool {
        self.reader.needed_bytes() > self.promised_bytes.max(OWN_BYTES).max(self.held_bytes())
    }

    /// Writes and reads as far as it can, and says whether it could go on at once.
    pub fn serve(
        &mut self,
        id: ConnectionId,
        turn: &mut Turn,
        scratch: &mut [u8],
        terms: &mut Terms,
        flights: &mut Flights,
    ) -> Result<bool, Over> {
        let waker = self.waker.clone();
        let context = &mut Context::from_waker(&waker);
        let mut is_written = self.write(context)?;
        let has_more = self.read(id, turn, scratch, terms, flights, context)?;
        if self.session.set_throttled(self.is_starved) && self.is_starved {
            flights.count_throttle();
        }
        let was_clogged = self.is_clogged();
        if !has_more && !was_clogged {
            self.session.close_if_answered();
        }
        if is_written && !self.session.output.pending().is_empty() {
            is_written = self.write(context)?;
        }
        let is_over = self.session.phase() == Phase::Closed || (self.has_hung_up && !self.session.has_unanswered());
        if is_over && is_written && Pin::new(&mut self.stream).poll_close(context).is_ready() {
            return Err(None);
        }
        Ok(has_more || (was_clogged && !self.is_clogged()))
    }

    fn is_clogged(&self) -> bool {
        self.session.output.pending().len() >= OUTPUT_BYTES_MAX
    }

    /// Says whether all is written.
    fn write(&mut self, context: &mut Context<'_>) -> Result<bool, Over> {
        match poll_write(&mut self.stream, &mut self.session.output, context) {
            Poll::Ready(written) => written.map(|()| true).or(Err(None)),
            Poll::Pending => Ok(false),
        }
    }

    fn read(
        &mut self,
        id: ConnectionId,
        turn: &mut Turn,
        scratch: &mut [u8],
        terms: &mut Terms,
        flights: &mut Flights,
        context: &mut Context<'_>,
    ) -> Result<bool, Over> {
        let mut filled = 0;
        while !self.is_starved {
            let mut input = &scratch[..filled];
            let is_hungry = self.take_frames(id, &mut input, turn, terms, flights);
            let is_hungry = is_hungry.map_err(|violation| Some(violation.to_string()))?;
            self.reader.hold(input);
            if is_hungry && self.needs_promise() && turn.may_promise {
                (self.promised_bytes, self.promised_since) = (self.reader.needed_bytes(), turn.now);
            }
            self.is_starved |= is_hungry && self.needs_promise();
            if !is_hungry || self.is_starved || self.has_hung_up || turn.effort_left == 0 {
                return Ok(turn.effort_left == 0 && !self.is_starved);
            }
            let allowed = self.promised_bytes.max(OWN_BYTES) - self.reader.held_bytes();
            let reads_ahead = turn.may_read_ahead && self.session.phase() != Phase::AwaitingHello;
            let space = if reads_ahead { scratch.len() } else { allowed.min(scratch.len()) };
            filled = match Pin::new(&mut self.stream).poll_read(context, &mut scratch[..space]) {
                Poll::Ready(Ok(filled)) => filled,
                Poll::Ready(Err(_)) => return Err(None),
                Poll::Pending => return Ok(false),
            };
            self.has_hung_up = filled == 0;
            turn.effort_left = turn.effort_left.saturating_sub(filled);
        }
        Ok(false)
    }

    /// Says whether it stopped for want of input.
    fn take_frames(
        &mut self,
        id: ConnectionId,
        input: &mut &[u8],
        turn: &mut Turn,
        terms: &mut Terms,
        flights: &mut Flights,
    ) -> Result<bool, Violation> {
        while self.session.wants_input() && !self.is_clogged() {
            if matches!(self.session.phase(), Phase::Open | Phase::Draining(_)) && !flights.has_room() {
                self.is_starved = true;
                break;
            }
            if turn.effort_left == 0 && input.is_empty() {
                break;
            }
            let Some((txnr, frame)) = self.reader.next(input)? else { return Ok(true) };
            (self.last_frame, self.promised_bytes) = (turn.now, 0);
            match self.session.handle(txnr, frame, terms)? {
                Some(Event::Batch(txnr, envelope)) => {
                    let expansion = flights.take(id, txnr, &envelope, turn.now).saturating_sub(envelope.body.len());
                    turn.effort_left = turn.effort_left.saturating_sub(expansion);
                    // Compressed batches can hide any amount of work in one read.
                    if turn.effort_left == 0 && expansion > OWN_BYTES {
                        break;
                    }
                }
                Some(Event::DeadLetter(letter)) => flights.take_letter(&letter),
                Some(Event::Refused(reason)) => flights.refuse(Some(self.peer), reason),
                None => {}
            }
        }
        Ok(false)
    }

    /// Applies the time limits, and says whether that left something to write.
    pub fn tick(&mut self, now: Instant, idle_timeout: Duration) -> Result<bool, Over<&'static str>> {
        if self.is_starved {
            self.promised_since = now;
        }
        match self.session.phase() {
            Phase::AwaitingHello if now > self.last_frame + HELLO_PATIENCE => Err(Some("it sent no Hello in 10 s")),
            _ if self.promised_bytes > 0 && now > self.promised_since + LARGE_FRAME_PATIENCE => {
                Err(Some("it took over a minute to send one frame"))
            }
            Phase::Open if now > self.last_frame + idle_timeout => {
                self.session.begin_closing();
                Ok(true)
            }
            Phase::AwaitingHello | Phase::Open => Ok(false),
            _ if self.session.has_unanswered() => Ok(false),
            _ if now > *self.closing_since.get_or_insert(now) + CLOSE_PATIENCE => Err(None),
            _ => Ok(false),
        }
    }
}
