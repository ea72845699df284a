//! The task that moves one connection's bytes and keeps its time.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, LocalBoxFuture, select};
use kafka_protocol::messages::ApiKey;

use super::dialer::Link;
use super::error::{Fault, NetError};
use super::wire::Part;
use crate::host::Host;

/// Each step of this size restarts the timeout, or a large batch on a slow link would time out on every attempt.
const PROGRESS_STEP_BYTES: usize = 1 << 20;

pub struct Call {
    pub api: ApiKey,
    pub version: i16,
    pub body: Vec<Part>,
    pub timeout: Duration,
    /// Dropped when the connection fails; the reason is in the mailbox. `None` if the broker will not answer.
    pub reply: Option<oneshot::Sender<Bytes>>,
}

/// All that a connection's handles share with its task.
pub struct Mailbox {
    place: Arc<str>,
    calls: RefCell<VecDeque<Call>>,
    held_until: Cell<Instant>,
    failure: OnceCell<NetError>,
    pump: Cell<Option<Waker>>,
}

impl Mailbox {
    pub fn new(place: Arc<str>, now: Instant) -> Self {
        Self { place, calls: RefCell::default(), held_until: now.into(), failure: OnceCell::new(), pump: None.into() }
    }

    pub fn post(&self, call: Call) {
        if self.failure().is_none() {
            self.calls.borrow_mut().push_back(call);
            self.wake_pump();
        }
    }

    pub fn hold_until(&self, until: Instant) {
        self.held_until.set(self.held_until.get().max(until));
    }

    pub fn failure(&self) -> Option<&NetError> {
        self.failure.get()
    }

    /// Ends the connection, and gives the first reason that it was ended for.
    pub fn close(&self, fault: Fault) -> NetError {
        let failure = self.failure.get_or_init(|| NetError::new(self.place.clone(), fault)).clone();
        self.calls.take();
        self.wake_pump();
        failure
    }

    /// Also arranges for the task to be woken by the next call.
    fn poll_closed(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.pump.set(Some(cx.waker().clone()));
        if self.failure().is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn wake_pump(&self) {
        if let Some(pump) = self.pump.take() {
            pump.wake();
        }
    }
}

pub struct Pump {
    host: Rc<dyn Host>,
    link: Link,
    mailbox: Rc<Mailbox>,
    /// Oldest first, without their bodies.
    in_flight: VecDeque<Call>,
    /// When the oldest call's timeout began to run.
    waiting_since: Instant,
    progress_steps: usize,
    answered: bool,
    /// Left running when a call is answered, and moved only when it rings or is too late, so most calls never touch it.
    alarm: Option<(Instant, LocalBoxFuture<'static, ()>)>,
}

impl Pump {
    pub fn new(host: Rc<dyn Host>, link: Link, mailbox: Rc<Mailbox>) -> Self {
        let waiting_since = host.now();
        let in_flight = VecDeque::new();
        Self { host, link, mailbox, in_flight, waiting_since, progress_steps: 0, answered: false, alarm: None }
    }

    pub async fn run(mut self) {
        let mailbox = self.mailbox.clone();
        // The mailbox is asked first, so that nothing is written once it is closed.
        let fault = match select(poll_fn(|cx| mailbox.poll_closed(cx)), pin!(self.serve())).await {
            Either::Left(((), _)) => Fault::Closed,
            Either::Right((Err(fault), _)) => fault,
        };
        let first_call_failed = !self.answered && !self.in_flight.is_empty();
        let failure = self.mailbox.close(if first_call_failed { self.link.explain_first(fault) } else { fault });
        tracing::debug!("{failure}");
    }

    async fn serve(&mut self) -> Result<!, Fault> {
        loop {
            poll_fn(|cx| self.poll_calls(cx)).await?;
            self.link.renew(&self.host).await?;
            tracing::debug!("{}: the session is renewed", self.mailbox.place);
        }
    }

    /// Serves calls until one has to wait for the session to be renewed, and none is in flight.
    fn poll_calls(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        loop {
            let now = self.host.now();
            let held_until = self.mailbox.held_until.get();
            let has_calls = !self.mailbox.calls.borrow().is_empty();
            if has_calls && now >= held_until {
                if self.link.renew_at.is_none_or(|renew_at| now < renew_at) {
                    self.admit(now)?;
                } else if self.in_flight.is_empty() {
                    return Poll::Ready(Ok(()));
                }
            }
            let half_time = self.in_flight.front().map(|oldest| self.waiting_since + oldest.timeout / 2);
            self.link.wire.hurry(half_time.is_some_and(|time| now >= time));
            if let Poll::Ready(body) = self.link.wire.poll_response(cx)? {
                self.answer(body);
                continue;
            }
            let deadline = self.check_deadline(now, held_until)?;
            let release = (has_calls && now < held_until).then_some(held_until);
            let half_time = half_time.filter(|&time| now < time);
            let Some(next) = release.or(half_time).or(deadline) else { return Poll::Pending };
            ready!(self.poll_alarm(cx, next));
        }
    }

    /// Moves every waiting call to the wire, so that they leave in one write.
    fn admit(&mut self, now: Instant) -> Result<(), Fault> {
        if self.in_flight.is_empty() {
            self.waiting_since = now;
        }
        for mut call in self.mailbox.calls.borrow_mut().drain(..) {
            self.link.wire.send(call.api, call.version, std::mem::take(&mut call.body))?;
            if call.reply.is_some() { self.in_flight.push_back(call) } else { self.link.wire.expect_no_response() }
        }
        Ok(())
    }

    fn answer(&mut self, body: Bytes) {
        let call = self.in_flight.pop_front().expect("every request on the wire is a call");
        // A caller that has gone wants no answer.
        let _ = call.reply.map(|reply| reply.send(body));
        self.waiting_since = self.host.now();
        self.progress_steps = 0;
        self.answered = true;
    }

    /// When the oldest call times out, or the fault if it has.
    fn check_deadline(&mut self, now: Instant, held_until: Instant) -> Result<Option<Instant>, Fault> {
        let Some(oldest) = self.in_flight.front() else { return Ok(None) };
        let progress_steps = self.link.wire.progress_bytes() / PROGRESS_STEP_BYTES;
        if progress_steps > self.progress_steps {
            (self.progress_steps, self.waiting_since) = (progress_steps, now);
        }
        let deadline = self.waiting_since.max(held_until) + oldest.timeout;
        if now < deadline { Ok(Some(deadline)) } else { Err(Fault::Timeout { api: oldest.api, limit: oldest.timeout }) }
    }

    /// Ready at `time` or before.
    fn poll_alarm(&mut self, cx: &mut Context<'_>, time: Instant) -> Poll<()> {
        self.alarm.take_if(|(set_for, _)| *set_for > time);
        let (_, sleep) = self.alarm.get_or_insert_with(|| (time, self.host.sleep_until(time)));
        ready!(sleep.poll_unpin(cx));
        self.alarm = None;
        Poll::Ready(())
    }
}
