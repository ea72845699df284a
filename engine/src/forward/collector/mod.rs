//! The collector. One loop holds every connection, so that what they bring in a turn travels as one load.

mod connection;
mod flights;
mod ids;
mod journal;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use slotmap::SlotMap;
use weir_config::ForwardListener;
use weir_forward::Schemas;
use weir_forward::collector::Terms;

use connection::{Connection, ConnectionId, HELLO_PATIENCE, Ready, Turn};
use flights::Flights;
pub use ids::KeptIds;

use crate::EngineError;
use crate::alarm::Alarm;
use crate::host::{Listener, Stream};
use crate::inlet::Site;
use crate::metrics::ListenerCounters;
use crate::net::Acceptor;

/// What is read at a time: small enough to be still in cache when it is copied.
const READ_BYTES: usize = 128 << 10;
/// What is read and decoded before the worker gets a turn.
const TURN_BYTES: usize = 1 << 20;
const ACCEPTS_IN_A_TURN_MAX: usize = 256;
/// How often time limits are looked at.
const TICK: Duration = Duration::from_millis(500);

type Greeting = LocalBoxFuture<'static, (SocketAddr, Instant, io::Result<Box<dyn Stream>>)>;

struct Collector {
    site: Site,
    settings: ForwardListener,
    terms: Terms,
    /// `None` once it is closing.
    listener: Option<Box<dyn Listener>>,
    acceptor: Acceptor,
    /// Accepting has failed, as for want of descriptors, and is tried again at the next tick.
    is_resting: bool,
    greetings: FuturesUnordered<Greeting>,
    connections: SlotMap<ConnectionId, Connection>,
    ready: Arc<Ready>,
    /// Those that have something to read or write, in turn.
    due: VecDeque<ConnectionId>,
    /// Those that wait for memory, in turn.
    starved: VecDeque<ConnectionId>,
    /// What connections have read and not dealt with, what they have been promised for large frames, and the limit of
    /// each. A promise never waits for what is held, or parts of frames could fill the room that all of them need.
    held_bytes: usize,
    promised_bytes: usize,
    frame_bytes_max: usize,
    scratch: Box<[u8]>,
    flights: Flights,
    alarm: Alarm,
    pause: Option<LocalBoxFuture<'static, ()>>,
}

/// Makes ready to serve, and gives the future that does so.
pub async fn collect(
    site: Site,
    settings: ForwardListener,
    (listener, acceptor): (Box<dyn Listener>, Acceptor),
    kept: KeptIds,
) -> Result<impl Future<Output = Result<(), EngineError>>, EngineError> {
    let ForwardListener { window, dedup_size, .. } = settings;
    let mut collector = Collector {
        terms: Terms { window, dedup_size, catalogs: settings.catalogs.clone(), schemas: Schemas::default() },
        listener: Some(listener),
        acceptor,
        is_resting: false,
        greetings: FuturesUnordered::new(),
        connections: SlotMap::default(),
        ready: Arc::default(),
        due: VecDeque::new(),
        starved: VecDeque::new(),
        held_bytes: 0,
        promised_bytes: 0,
        frame_bytes_max: site.plan.pipeline.engine.memory_bytes / 16,
        scratch: vec![0; READ_BYTES].into(),
        flights: Flights::open(site.clone(), &settings, kept).await?,
        alarm: Alarm::default(),
        pause: None,
        settings,
        site,
    };
    collector.alarm.set(collector.site.host.now() + TICK);
    collector.count(|_| {});
    Ok(poll_fn(move |context| collector.poll(context)))
}

impl Collector {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<(), EngineError>> {
        if self.pause.as_mut().is_some_and(|pause| pause.poll_unpin(context).is_pending()) {
            return Poll::Pending;
        }
        self.pause = None;
        let now = self.site.host.now();
        if self.listener.is_some() && self.site.closing.poll_unpin(context).is_ready() {
            self.begin_closing();
        }
        while self.alarm.poll(&*self.site.host, context) {
            self.tick(now);
        }
        let mut has_more = self.accept(now, context);
        self.flights.poll(context)?;
        self.pass_on_answers();
        self.ready.take(context, &mut self.due);
        self.feed_the_starved(context);
        self.serve(now);
        // This also sets the wakers of what has just been sent, and of room for those who have just run out.
        self.flights.dispatch();
        self.flights.poll(context)?;
        self.pass_on_answers();
        self.feed_the_starved(context);
        has_more |= !self.due.is_empty();
        if has_more {
            let mut pause = self.site.host.yield_now();
            match pause.poll_unpin(context) {
                Poll::Pending => self.pause = Some(pause),
                Poll::Ready(()) => context.waker().wake_by_ref(),
            }
        }
        let is_over = self.listener.is_none() && self.connections.is_empty() && self.flights.is_idle();
        if is_over { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn count(&self, change: impl FnOnce(&mut ListenerCounters)) {
        self.site.count(ForwardListener::NAME, change);
    }

    fn begin_closing(&mut self) {
        self.listener = None;
        self.greetings.clear();
        for (id, connection) in &mut self.connections {
            connection.session.begin_closing();
            self.due.push_back(id);
        }
    }

    fn tick(&mut self, now: Instant) {
        self.is_resting = false;
        self.alarm.set(now + TICK);
        self.flights.tick(now);
        let mut overdue = Vec::new();
        for (id, connection) in &mut self.connections {
            match connection.tick(now, self.settings.idle_timeout) {
                Ok(true) => self.due.push_back(id),
                Ok(false) => {}
                Err(cause) => overdue.push((id, cause)),
            }
        }
        overdue.into_iter().for_each(|(id, cause)| self.end(id, cause.map(str::to_owned)));
    }

    /// Says whether more clients may be waiting.
    fn accept(&mut self, now: Instant, context: &mut Context<'_>) -> bool {
        let mut accepts = 0..ACCEPTS_IN_A_TURN_MAX;
        while let Some(listener) = self.listener.as_ref().filter(|_| !self.is_resting)
            && accepts.next().is_some()
            && let Poll::Ready(accepted) = listener.poll_accept(context)
        {
            match accepted {
                Ok((_, peer)) if self.connections.len() + self.greetings.len() >= self.settings.connections_max => {
                    self.flights.refuse(Some(peer), "there are `max_connections` already");
                }
                Ok((stream, peer)) => {
                    let (host, acceptor) = (self.site.host.clone(), self.acceptor.clone());
                    let secured = async move { host.timeout(HELLO_PATIENCE, acceptor.secure(stream)).await };
                    let stream = secured.map(|secured| Ok(secured.ok_or(io::ErrorKind::TimedOut)??.0));
                    self.greetings.push(stream.map(move |stream| (peer, now, stream)).boxed_local());
                }
                // The client has left again.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotConnected | io::ErrorKind::ConnectionAborted) => {}
                Err(error) => {
                    self.is_resting = true;
                    self.flights
                        .refuse(None, &format!("{error}; raise the limit on open files, or lower `max_connections`"));
                }
            }
        }
        while let Poll::Ready(Some((peer, since, stream))) = self.greetings.poll_next_unpin(context) {
            match stream {
                Ok(stream) => {
                    let (ready, site, bytes_max) = (&self.ready, &self.site, self.settings.frame_bytes_max);
                    let open = |id| Connection::new(stream, peer, ready.waker(id), &*site.host, since, bytes_max);
                    self.due.push_back(self.connections.insert_with_key(open));
                    self.count(|counters| counters.opened += 1);
                }
                // A probe of the port says nothing.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => self.flights.refuse(Some(peer), &format!("the TLS handshake failed: {error}")),
            }
        }
        accepts.is_empty()
    }

    fn pass_on_answers(&mut self) {
        for answer in self.flights.answers.drain(..) {
            let Some(connection) = self.connections.get_mut(answer.connection) else { continue };
            if connection.session.output.pending().is_empty() {
                self.due.push_back(answer.connection);
            }
            connection.session.acknowledge(answer.txnr, answer.status, answer.detail);
        }
    }

    fn feed_the_starved(&mut self, context: &mut Context<'_>) {
        if self.starved.is_empty() || !self.flights.poll_room(context) {
            return;
        }
        let may_promise = self.promised_bytes < self.frame_bytes_max;
        self.starved.retain(|&id| {
            let Some(connection) = self.connections.get_mut(id) else { return false };
            connection.is_starved = !may_promise && connection.needs_promise();
            self.due.extend((!connection.is_starved).then_some(id));
            connection.is_starved
        });
    }

    fn serve(&mut self, now: Instant) {
        let mut turn = Turn { now, effort_left: TURN_BYTES, may_promise: true, may_read_ahead: true };
        for _ in 0..self.due.len() {
            let Some(id) = self.due.pop_front_if(|_| turn.effort_left > 0) else { break };
            let Some(connection) = self.connections.get_mut(id) else { continue };
            let was_starved = connection.is_starved;
            self.held_bytes -= connection.held_bytes();
            self.promised_bytes -= connection.promised_bytes;
            turn.may_promise = self.promised_bytes < self.frame_bytes_max;
            turn.may_read_ahead = self.held_bytes < self.frame_bytes_max;
            let served = connection.serve(id, &mut turn, &mut self.scratch, &mut self.terms, &mut self.flights);
            self.held_bytes += connection.held_bytes();
            self.promised_bytes += connection.promised_bytes;
            self.starved.extend((connection.is_starved && !was_starved).then_some(id));
            match served {
                Ok(true) => self.due.push_back(id),
                Ok(false) => {}
                Err(cause) => self.end(id, cause),
            }
        }
    }

    /// `cause` is what the client did wrong, if anything.
    fn end(&mut self, id: ConnectionId, cause: Option<String>) {
        let Some(connection) = self.connections.remove(id) else { return };
        self.held_bytes -= connection.held_bytes();
        self.promised_bytes -= connection.promised_bytes;
        self.count(|counters| counters.closed += 1);
        cause.inspect(|cause| self.flights.refuse(Some(connection.peer), cause));
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.count(|counters| counters.closed += self.connections.len() as u64);
    }
}
