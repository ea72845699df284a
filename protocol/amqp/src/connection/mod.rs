//! The server's side of one connection.
//!
//! Feed it bytes with [`Connection::receive`] until that gives no event, act on the events, and write out
//! [`Connection::output`]. Every link that is announced ends in exactly one [`Event::Detached`], whoever ends it.

mod handshake;
mod link;
mod receiving;
mod sending;
mod session;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use slotmap::SlotMap;

use link::Link;
pub use sending::Demand;
use session::Session;

use crate::frame::{FRAME_BYTES_MIN, Frame, HEARTBEAT, Layer, put_frame};
use crate::performative::{Attach, Close, State};
use crate::types::{Field, ShortBytes, Symbol, Value, check, code, take};
use crate::{Error, condition};

slotmap::new_key_type! {
    pub struct LinkId;
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub container_id: String,
    /// The SASL mechanisms to offer.
    pub mechanisms: Vec<Symbol>,
    pub frame_bytes_max: u32,
    pub message_bytes_max: usize,
    pub sessions_max: u16,
    pub links_max: u32,
    pub depth_max: u32,
    /// How often the peer is asked to send something.
    pub idle_ms: u32,
}

/// `T` is what the owner remembers of each delivery that it sends.
#[derive(Debug)]
pub enum Event<'a, T> {
    /// Answer with [`Connection::finish_login`].
    Login {
        mechanism: String,
        response: ShortBytes,
    },
    /// Answer with [`Connection::open`] or [`Connection::close`].
    Opened {
        container_id: String,
    },
    /// Answer with [`Connection::accept_sender`], [`Connection::accept_receiver`] or [`Connection::detach`], now or later.
    Attach(LinkId, Box<Attach>),
    Delivery(Delivery<'a>),
    /// The peer has an outcome for a delivery of ours, or has settled it.
    Disposition {
        link: LinkId,
        id: DeliveryId,
        token: T,
        state: State,
        settled: bool,
    },
    /// The link may be able to send more, or is asked to drain.
    Credit(LinkId),
    /// The link is gone, with the deliveries that it left unsettled. `closed` says that the peer ended it for good.
    Detached {
        link: LinkId,
        closed: bool,
        unsettled: Vec<T>,
    },
}

/// A whole message from the peer.
#[derive(Debug)]
pub struct Delivery<'a> {
    pub link: LinkId,
    /// `None` if the peer has settled it, and wants no answer.
    pub id: Option<u32>,
    pub transaction: Option<ShortBytes>,
    pub format: u32,
    pub payload: Cow<'a, [u8]>,
}

/// Numbers the deliveries that a session sends. Unlike its form on the wire, it never wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeliveryId(u64);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    FirstHeader,
    SaslInit,
    /// An empty challenge is out for this mechanism.
    SaslResponse(String),
    /// The owner is judging a login. It says whether the client spoke SASL.
    Judging(bool),
    SecondHeader,
    AwaitingOpen,
    Opening,
    Open,
    Closed,
}

/// What is waiting to be written.
struct Output {
    bytes: Vec<u8>,
    /// The peer's limit.
    frame_bytes_max: usize,
    /// A frame had to be left out, because it did not fit that.
    has_overflowed: bool,
}

impl Output {
    fn frame(&mut self, channel: u16, performative: &impl Field) {
        let size = put_frame(&mut self.bytes, Layer::Amqp, channel, performative, &[]);
        if size > self.frame_bytes_max || self.has_overflowed {
            self.bytes.truncate(self.bytes.len() - size);
            self.has_overflowed = true;
        }
    }
}

pub struct Connection<T> {
    settings: Settings,
    phase: Phase,
    output: Output,
    events: VecDeque<Event<'static, T>>,
    peer_idle_ms: Option<u32>,
    peer_channel_max: u16,
    /// By our channel.
    sessions: BTreeMap<u16, Session<T>>,
    /// Our channel for each of the peer's.
    channels: BTreeMap<u16, u16>,
    links: SlotMap<LinkId, Link>,
    /// In messages that have not arrived whole, or have not been sent whole.
    partial_bytes: usize,
    fault: Option<Error>,
}

impl<T: Copy> Connection<T> {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            phase: Phase::FirstHeader,
            output: Output { bytes: Vec::new(), frame_bytes_max: FRAME_BYTES_MIN as usize, has_overflowed: false },
            events: VecDeque::new(),
            peer_idle_ms: None,
            peer_channel_max: 0,
            sessions: BTreeMap::new(),
            channels: BTreeMap::new(),
            links: SlotMap::default(),
            partial_bytes: 0,
            fault: None,
        }
    }

    /// Takes whole frames off `input` until there is something to act on. With empty input it gives the events that
    /// the owner's own calls have caused.
    pub fn receive<'a>(&mut self, input: &mut &'a [u8]) -> Option<Event<'a, T>> {
        loop {
            self.close_on_overflow();
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            }
            let before = input.len();
            match self.step(input) {
                Ok(Some(delivery)) => return Some(Event::Delivery(delivery)),
                Ok(None) if input.len() == before => return None,
                Ok(None) => {}
                Err(error) => self.close(Some(error)),
            }
        }
    }

    #[inline]
    fn step<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Delivery<'a>>, Error> {
        match self.phase {
            Phase::Closed => *input = &[],
            Phase::Judging(_) | Phase::Opening => {}
            Phase::FirstHeader | Phase::SecondHeader => self.take_header(input),
            // The standard allows only 512 bytes before `open`, but tokens are longer and clients send them.
            _ => match Frame::take(input, self.settings.frame_bytes_max)? {
                Some(frame) if !frame.body.is_empty() => return self.handle(frame),
                _ => {}
            },
        }
        Ok(None)
    }

    #[inline]
    fn handle<'a>(&mut self, frame: Frame<'a>) -> Result<Option<Delivery<'a>>, Error> {
        let mut payload = frame.body;
        let body = take(&mut payload)?;
        check(body, self.settings.depth_max)?;
        let descriptor = if let Value::Described(descriptor, _) = body { descriptor } else { code::UNKNOWN };
        if self.phase != Phase::Open || frame.layer == Layer::Sasl {
            return self.handle_handshake(frame.layer, descriptor, body).map(|()| None);
        }
        if frame.channel >= self.settings.sessions_max {
            let cause = format_args!("the channel is past the limit of {} sessions", self.settings.sessions_max);
            return Err(Error::new(condition::FRAMING_ERROR, cause));
        }
        match (descriptor, self.channels.get(&frame.channel).copied()) {
            (code::CLOSE, _) => self.close(None),
            (code::BEGIN, None) => self.handle_begin(frame.channel, Field::read(body)?)?,
            (code::END, Some(channel)) => self.handle_end(frame.channel, channel),
            (code::ATTACH..=code::DETACH, Some(channel)) if self.sessions[&channel].has_ended => {}
            (code::ATTACH, Some(channel)) => self.handle_attach(channel, Field::read(body)?)?,
            (code::FLOW, Some(channel)) => self.handle_flow(channel, &Field::read(body)?),
            (code::TRANSFER, Some(channel)) => return self.handle_transfer(channel, Field::read(body)?, payload),
            (code::DISPOSITION, Some(channel)) => self.handle_disposition(channel, Field::read(body)?),
            (code::DETACH, Some(channel)) => self.handle_detach(channel, &Field::read(body)?),
            (code::OPEN..=code::CLOSE, _) => return Err(out_of_turn()),
            _ => return Err(Error::new(condition::DECODE_ERROR, "a frame holds no known performative")),
        }
        Ok(None)
    }

    /// Ends the connection. Write out what is left, and hang up.
    pub fn close(&mut self, error: Option<Error>) {
        if matches!(self.phase, Phase::AwaitingOpen | Phase::Opening) {
            self.put_open(true);
        }
        if matches!(self.phase, Phase::AwaitingOpen | Phase::Opening | Phase::Open) {
            self.sessions.iter_mut().for_each(|(&channel, session)| session.flush(channel, &mut self.output));
            self.output.has_overflowed = false;
            self.output.frame(0, &Close { error: error.clone() });
        }
        if std::mem::replace(&mut self.phase, Phase::Closed) != Phase::Closed {
            let links: Vec<_> = self.links.keys().collect();
            links.into_iter().for_each(|link| self.forget_link(link, false));
            self.sessions.clear();
            self.fault = error;
        }
    }

    fn close_on_overflow(&mut self) {
        if self.output.has_overflowed && self.phase != Phase::Closed {
            self.close(Some(Error::new(condition::FRAME_SIZE_TOO_SMALL, "an answer does not fit your max-frame-size")));
        }
    }

    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// The error that we closed it with.
    pub fn fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }

    /// The peer gives up on a connection that is silent for this long.
    pub fn peer_idle_ms(&self) -> Option<u32> {
        self.peer_idle_ms
    }

    pub fn heartbeat(&mut self) {
        if self.is_open() {
            self.output.bytes.extend_from_slice(&HEARTBEAT);
        }
    }

    /// The bytes to write. Drain what has been written.
    pub fn output(&mut self) -> &mut Vec<u8> {
        self.sessions.iter_mut().for_each(|(&channel, session)| session.flush(channel, &mut self.output));
        &mut self.output.bytes
    }

    #[inline]
    pub fn output_bytes(&self) -> usize {
        self.output.bytes.len()
    }

    /// What its buffers take.
    pub fn held_bytes(&self) -> usize {
        self.output.bytes.capacity() + self.partial_bytes
    }
}

fn out_of_turn() -> Error {
    Error::new(condition::ILLEGAL_STATE, "a frame came out of turn")
}
