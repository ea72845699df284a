//! Clients' sockets: accepting them, and moving their bytes.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::task::AtomicWaker;
use futures::{AsyncRead, AsyncWrite, FutureExt, StreamExt};
use slotmap::SecondaryMap;
use weir_amqp::Error;
use weir_amqp::connection::{Connection, LinkId, Settings};
use weir_config::AmqpListener;

use super::consumer::Place;
use super::guard::{self, Login};
use super::{Gateway, LinkKey, PeerId};
use crate::EngineError;
use crate::host::Listener;
use crate::inlet::Site;
use crate::net::{Acceptor, Secured};

/// One client's share of a turn, each way.
pub const TURN_BYTES: usize = 256 << 10;
/// A client that does not read its answers is not read either.
const BACKLOG_BYTES_MAX: usize = 4 * TURN_BYTES;
/// Accepting fails while the process is out of descriptors, and must not spin.
const ACCEPT_RETRY_GAP: Duration = Duration::from_millis(100);

pub struct Peer {
    pub connection: Connection<Place>,
    pub address: SocketAddr,
    /// It came through the load balancer.
    pub is_balanced: bool,
    /// The name in its certificate.
    pub certified: Option<String>,
    pub login: Login,
    /// The expiry that it has been told of.
    pub challenged: Option<i64>,
    pub container_id: String,
    pub links: SecondaryMap<LinkId, LinkKey>,
    /// The links that may have something to send, in the order of their turns.
    pub turns: VecDeque<LinkKey>,
    /// Whether it has had a link to send on, so that it must not be read while the inlet is full.
    pub sends: bool,
    pub accepted_at: Instant,
    pub read_at: Instant,
    pub written_at: Instant,
    pub closed_at: Option<Instant>,
    /// What its buffers took when they were last counted.
    pub weight: usize,
    pub socket: Socket,
}

pub struct Socket {
    stream: Box<dyn crate::host::Stream>,
    waker: Waker,
    /// The start of a frame.
    pub unread: Vec<u8>,
    /// TLS may hold back bytes that it has accepted.
    is_unflushed: bool,
    is_shut: bool,
    /// It has woken us, or was not read to its end.
    may_have_input: bool,
    is_due: bool,
}

/// The peers whose sockets are ready. Each has a waker of its own, so that a turn costs nothing for the idle ones.
#[derive(Default)]
struct Woken {
    peers: Mutex<Vec<PeerId>>,
    gateway: AtomicWaker,
}

struct PeerWaker(PeerId, Arc<Woken>);

impl Wake for PeerWaker {
    fn wake(self: Arc<Self>) {
        self.1.peers.lock().unwrap_or_else(PoisonError::into_inner).push(self.0);
        self.1.gateway.wake();
    }
}

/// A client that has been through TLS, if it got that far in time.
type Arrival = (SocketAddr, bool, Instant, Option<io::Result<Secured>>);

pub struct Doors {
    /// Each with whether it is the load balancer's.
    listeners: Vec<(Box<dyn Listener>, Acceptor, bool)>,
    handshakes: FuturesUnordered<LocalBoxFuture<'static, Arrival>>,
    paused_until: Option<Instant>,
    woken: Arc<Woken>,
    due: Vec<PeerId>,
    /// Lent to each peer for its turn.
    buffer: Vec<u8>,
}

impl Doors {
    pub async fn open(site: &Site, settings: &AmqpListener) -> Result<Self, EngineError> {
        let mut listeners = Vec::new();
        for (address, is_balanced) in settings.ports().zip([false, true]) {
            let (listener, acceptor) = site.listen(AmqpListener::NAME, address, settings.tls.as_ref()).await?;
            listeners.push((listener, acceptor, is_balanced));
        }
        let buffer = vec![0; TURN_BYTES + settings.limits.frame_bytes as usize];
        let (handshakes, woken) = Default::default();
        Ok(Self { listeners, handshakes, paused_until: None, woken, due: Vec::new(), buffer })
    }

    pub fn shut(&mut self) {
        self.listeners.clear();
        self.handshakes.clear();
    }
}

impl Gateway {
    pub(super) fn poll_doors(&mut self, context: &mut Context<'_>) -> bool {
        self.doors.woken.gateway.register(context.waker());
        let woken = std::mem::take(&mut *self.doors.woken.peers.lock().unwrap_or_else(PoisonError::into_inner));
        woken.into_iter().for_each(|id| self.resume(id));
        self.doors.paused_until.take_if(|until| *until <= self.now);
        if self.doors.paused_until.is_none() {
            self.accept(context);
        }
        while let Poll::Ready(Some((address, is_balanced, at, secured))) =
            self.doors.handshakes.poll_next_unpin(context)
        {
            match secured {
                Some(Ok(secured)) => self.admit(address, is_balanced, at, secured),
                Some(Err(error)) => self.turn_away(address, error),
                None => self.turn_away(address, "its TLS handshake took too long"),
            }
        }
        !self.doors.due.is_empty()
    }

    fn accept(&mut self, context: &mut Context<'_>) {
        for door in 0..self.doors.listeners.len() {
            while let Poll::Ready(accepted) = self.doors.listeners[door].0.poll_accept(context) {
                let (stream, address) = match accepted {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!("the AMQP listener cannot accept a connection: {error}");
                        self.doors.paused_until = Some(self.now + ACCEPT_RETRY_GAP);
                        return;
                    }
                };
                if self.peers.len() + self.doors.handshakes.len() >= self.settings.limits.connections {
                    self.turn_away(address, "`limits.connections` is reached");
                    continue;
                }
                let (_, acceptor, is_balanced) = &self.doors.listeners[door];
                let (host, acceptor, is_balanced) = (self.site.host.clone(), acceptor.clone(), *is_balanced);
                let (patience, at) = (self.settings.limits.open_timeout, self.now);
                let secured = async move { host.timeout(patience, acceptor.secure(stream)).await };
                self.doors
                    .handshakes
                    .push(secured.map(move |secured| (address, is_balanced, at, secured)).boxed_local());
            }
        }
    }

    fn admit(&mut self, address: SocketAddr, is_balanced: bool, accepted_at: Instant, (stream, certificate): Secured) {
        let (limits, certified) = (self.settings.limits, certificate.and_then(|der| guard::common_name(&der)));
        let connection = Connection::new(Settings {
            container_id: self.instances.name(),
            mechanisms: guard::mechanisms(&self.settings, certified.is_some()),
            frame_bytes_max: limits.frame_bytes,
            message_bytes_max: limits.message_bytes,
            sessions_max: limits.sessions,
            links_max: limits.links,
            depth_max: limits.nesting,
            idle_ms: limits.idle_timeout.as_millis() as u32 / 2,
        });
        let id = self.peers.insert_with_key(|id| Peer {
            connection,
            address,
            is_balanced,
            certified,
            login: Login::default(),
            challenged: None,
            container_id: String::new(),
            links: SecondaryMap::new(),
            turns: VecDeque::new(),
            sends: false,
            accepted_at,
            read_at: self.now,
            written_at: self.now,
            closed_at: None,
            weight: 0,
            socket: Socket {
                stream,
                waker: Arc::new(PeerWaker(id, self.doors.woken.clone())).into(),
                unread: Vec::new(),
                is_unflushed: false,
                is_shut: false,
                may_have_input: true,
                is_due: false,
            },
        });
        self.site.count(AmqpListener::NAME, |counts| counts.opened += 1);
        self.resume(id);
    }

    /// Has the peer read in its next turn.
    pub(super) fn resume(&mut self, id: PeerId) {
        if let Some(peer) = self.touch(id) {
            peer.socket.may_have_input = true;
        }
    }

    /// A peer that is about to be changed, and so is given a turn.
    #[inline]
    pub(super) fn touch(&mut self, id: PeerId) -> Option<&mut Peer> {
        let peer = self.peers.get_mut(id)?;
        if !std::mem::replace(&mut peer.socket.is_due, true) {
            self.doors.due.push(id);
            self.has_more = true;
        }
        Some(peer)
    }

    pub(super) fn close(&mut self, id: PeerId, error: Error) {
        if let Some(peer) = self.touch(id) {
            peer.connection.close(Some(error));
        }
    }

    pub(super) fn serve_peers(&mut self) {
        for id in std::mem::take(&mut self.doors.due) {
            if self.peers.contains_key(id) && self.serve(id).is_err() {
                self.hang_up(id);
            }
            self.relieve_buffers();
        }
    }

    fn serve(&mut self, id: PeerId) -> io::Result<()> {
        let read = self.read(id);
        self.hear(id, &[]);
        self.fill(id);
        self.hear(id, &[]);
        let peer = &mut self.peers[id];
        peer.socket.is_due = false;
        if peer.connection.is_closed() {
            peer.closed_at.get_or_insert(self.now);
        }
        let has_room = peer.write(self.now)?;
        let has_more = read? || (has_room && (peer.socket.may_have_input || !peer.turns.is_empty()));
        self.weigh(id);
        if has_more {
            self.touch(id);
        }
        Ok(())
    }

    /// Reads once, and says whether there may be more.
    fn read(&mut self, id: PeerId) -> io::Result<bool> {
        let peer = &mut self.peers[id];
        if !peer.socket.may_have_input || peer.connection.output_bytes() > BACKLOG_BYTES_MAX {
            return Ok(false);
        }
        let may_wait = peer.sends && !peer.connection.is_closed();
        let is_paused = may_wait && !self.site.inlet.has_room();
        if is_paused || (may_wait && self.buffers.holds_back(id)) {
            self.inbound.paused.extend(is_paused.then_some(id));
            peer.socket.may_have_input = false;
            return Ok(false);
        }
        let Socket { stream, waker, unread, may_have_input, .. } = &mut peer.socket;
        let room = &mut self.doors.buffer[unread.len()..];
        let Poll::Ready(count) = Pin::new(stream).poll_read(&mut Context::from_waker(waker), room)? else {
            *may_have_input = false;
            return Ok(false);
        };
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut buffer = std::mem::take(&mut self.doors.buffer);
        buffer[..unread.len()].copy_from_slice(unread);
        let input = &buffer[..unread.len() + count];
        peer.read_at = self.now;
        self.peers[id].socket.unread = self.hear(id, input).to_vec();
        self.doors.buffer = buffer;
        Ok(true)
    }

    /// Acts on the whole frames in `input`, and on what our own calls have caused. Gives the rest.
    fn hear<'a>(&mut self, id: PeerId, mut input: &'a [u8]) -> &'a [u8] {
        while let Some(event) = self.peers[id].connection.receive(&mut input) {
            self.handle_event(id, event);
        }
        input
    }

    pub(super) fn hang_up(&mut self, id: PeerId) {
        self.peers[id].connection.close(None);
        self.hear(id, &[]);
        let Some(peer) = self.peers.remove(id) else { return };
        self.inbound.paused.remove(&id);
        self.buffers.bytes -= peer.weight;
        self.site.count(AmqpListener::NAME, |counts| counts.closed += 1);
        let is_planned = |fault: &&Error| {
            [weir_amqp::condition::CONNECTION_FORCED, weir_amqp::condition::CONNECTION_REDIRECT]
                .contains(&&*fault.condition.0)
        };
        if let Some(fault) = peer.connection.fault().filter(|fault| !is_planned(fault)) {
            self.turn_away(peer.address, fault.description.as_deref().unwrap_or_default());
        }
    }
}

impl Peer {
    /// Says whether all was written. Otherwise the socket wakes us.
    pub fn write(&mut self, now: Instant) -> io::Result<bool> {
        let is_closed = self.connection.is_closed();
        let (output, socket) = (self.connection.output(), &mut self.socket);
        let (mut stream, context) = (Pin::new(&mut socket.stream), &mut Context::from_waker(&socket.waker));
        let mut written = 0;
        while written < output.len()
            && let Poll::Ready(count) = stream.as_mut().poll_write(context, &output[written..])?
        {
            if count == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            (written, socket.is_unflushed, self.written_at) = (written + count, true, now);
        }
        output.drain(..written);
        socket.is_unflushed = socket.is_unflushed && stream.as_mut().poll_flush(context)?.is_pending();
        // Hanging up with input unread would reset the connection, and the client might never see why it ended.
        if is_closed && output.is_empty() && !socket.is_shut {
            socket.is_shut = stream.poll_close(context)?.is_ready();
        }
        Ok(output.is_empty())
    }
}
