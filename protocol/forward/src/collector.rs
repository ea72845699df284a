//! The collector's side of one connection.

use uuid::Uuid;

use crate::frame::{COMPRESSION_NONE, COMPRESSION_ZSTD, VERSION};
use crate::frame::{Control, DeadLetter, Envelope, Frame, Hello, HelloAck, Status, Txnr};
use crate::{Output, Schemas, Violation};

/// What a collector's connections have in common.
pub struct Terms {
    pub window: u32,
    pub dedup_size: u32,
    /// `None` accepts any.
    pub catalogs: Option<Vec<String>>,
    pub schemas: Schemas,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// It is owed one call of [`Session::acknowledge`].
    Batch(Txnr, Envelope<'a>),
    DeadLetter(DeadLetter<'a>),
    /// The forwarder has been turned away for this reason.
    Refused(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    AwaitingHello,
    Open,
    /// We mean to close. This many more batches are taken, since they may have been sent before the throttle came.
    Draining(u32),
    AwaitingCloseAck,
    /// The peer's Close is answered once its batches are.
    PeerClosing(Txnr),
    /// The connection ends once the output is written.
    Closed,
}

/// After any call, write [`Self::output`].
pub struct Session {
    pub output: Output,
    id: Uuid,
    phase: Phase,
    window: u32,
    unanswered: usize,
    is_throttled: bool,
}

impl Session {
    /// `id` names the session, unless the forwarder brings a token.
    pub fn new(id: Uuid) -> Self {
        Self {
            output: Output::default(),
            id,
            phase: Phase::AwaitingHello,
            window: 0,
            unanswered: 0,
            is_throttled: false,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn wants_input(&self) -> bool {
        !matches!(self.phase, Phase::PeerClosing(_) | Phase::Closed)
    }

    pub fn has_unanswered(&self) -> bool {
        self.unanswered > 0
    }

    #[inline]
    pub fn handle<'a>(
        &mut self,
        txnr: Txnr,
        frame: Frame<'a>,
        terms: &mut Terms,
    ) -> Result<Option<Event<'a>>, Violation> {
        match (self.phase, frame) {
            (Phase::PeerClosing(_) | Phase::Closed, _) => {}
            (Phase::AwaitingHello, Frame::Hello(hello)) => {
                return Ok(self.greet(txnr, hello, terms).map(Event::Refused));
            }
            (Phase::AwaitingHello, _) => return Err(Violation::Opening),
            (_, Frame::Hello(_) | Frame::HelloAck(_)) => return Err(Violation::Reopening),
            (Phase::Draining(0) | Phase::AwaitingCloseAck, Frame::Batch(_)) => {
                self.output
                    .reply(txnr, &Frame::Ack { status: Status::UNAVAILABLE, detail: "the collector is closing" });
            }
            (_, Frame::Batch(envelope)) => {
                if let Phase::Draining(left) = &mut self.phase {
                    *left -= 1;
                }
                self.unanswered += 1;
                return Ok(Some(Event::Batch(txnr, envelope)));
            }
            (_, Frame::DeadLetter(letter)) => return Ok(Some(Event::DeadLetter(letter))),
            (_, Frame::SchemaRequest { fingerprint }) => self.output.reply(txnr, &terms.schemas.response(fingerprint)),
            (_, Frame::SchemaResponse { fingerprint, schema: Some(schema) }) => {
                terms.schemas.learn(fingerprint, schema)
            }
            (_, Frame::Close) => {
                self.phase = Phase::PeerClosing(txnr);
                self.answer_close();
            }
            (Phase::AwaitingCloseAck, Frame::CloseAck) => self.phase = Phase::Closed,
            (_, Frame::SchemaResponse { .. } | Frame::Ack { .. } | Frame::Control(_) | Frame::CloseAck) => {}
        }
        Ok(None)
    }

    /// Gives the reason, if it refuses.
    fn greet(&mut self, txnr: Txnr, hello: Hello<'_>, terms: &Terms) -> Option<&'static str> {
        let is_listed = terms.catalogs.as_ref().is_none_or(|listed| listed.iter().any(|name| name == hello.catalog));
        let refusal = (hello.version != VERSION).then_some("this collector speaks only version 1");
        let refusal = refusal.or((!is_listed).then_some("this collector does not accept that catalog version"));
        let mut unknown_schemas = hello.known_schemas;
        unknown_schemas.retain(|&fingerprint| refusal.is_none() && terms.schemas.get(fingerprint).is_none());
        self.window = hello.window.min(terms.window).max(1);
        self.phase = if refusal.is_some() { Phase::Closed } else { Phase::Open };
        let answer = HelloAck {
            accepted: refusal.is_none(),
            version: VERSION,
            session: if hello.resume_token.is_nil() { self.id } else { hello.resume_token },
            window: self.window,
            dedup_size: hello.dedup_size.min(terms.dedup_size),
            compression: if hello.compression == COMPRESSION_ZSTD { COMPRESSION_ZSTD } else { COMPRESSION_NONE },
            unknown_schemas,
            reason: refusal.unwrap_or_default(),
        };
        self.output.reply(txnr, &Frame::HelloAck(answer));
        refusal
    }

    /// Batches may be answered in any order.
    #[inline]
    pub fn acknowledge(&mut self, txnr: Txnr, status: Status, detail: &str) {
        self.unanswered -= 1;
        self.output.reply(txnr, &Frame::Ack { status, detail });
        self.answer_close();
    }

    fn answer_close(&mut self) {
        if let (Phase::PeerClosing(txnr), 0) = (self.phase, self.unanswered) {
            self.output.reply(txnr, &Frame::CloseAck);
            self.phase = Phase::Closed;
        }
    }

    /// Pauses or resumes the forwarder, and says whether that was news to it.
    pub fn set_throttled(&mut self, is_throttled: bool) -> bool {
        let is_news =
            self.phase == Phase::Open && std::mem::replace(&mut self.is_throttled, is_throttled) != is_throttled;
        if is_news {
            self.output.request(&Frame::Control(Control::Throttle(is_throttled.into())));
        }
        is_news
    }

    /// Throttles the forwarder for good. [`Self::close_if_answered`] is the next step.
    pub fn begin_closing(&mut self) {
        self.set_throttled(true);
        match self.phase {
            Phase::AwaitingHello => self.phase = Phase::Closed,
            Phase::Open => self.phase = Phase::Draining(self.window),
            _ => {}
        }
    }

    /// Call it once all input is handled: a forwarder may wait for ever for a batch that is unanswered when Close comes.
    pub fn close_if_answered(&mut self) {
        if matches!(self.phase, Phase::Draining(_)) && self.unanswered == 0 {
            self.output.request(&Frame::Close);
            self.phase = Phase::AwaitingCloseAck;
        }
    }
}
