//! Byte streams that behave as TCP does: ordered, but late, in pieces, and liable to stall or be reset.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use fastrand::Rng;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::io::{AsyncRead, AsyncWrite};

use super::executor::{Executor, random_stream};
use super::time::{between, millis, now, sleep};

/// What a socket takes before its writer must wait for the reader.
const WINDOW_BYTES: usize = 256 * 1024;
const SYN_RETRY: Duration = millis(500);

#[derive(Clone)]
pub struct Network(Rc<RefCell<Wires>>);

struct Wires {
    listeners: BTreeMap<String, UnboundedSender<Socket>>,
    /// Pairs of hosts, sender first, between which nothing moves.
    cuts: BTreeSet<(String, String)>,
    pipes: Vec<Weak<RefCell<Pipe>>>,
    latency_max: Duration,
    random: Rng,
}

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    route: (String, String),
    /// Each with the time when it arrives.
    segments: VecDeque<(Duration, Bytes)>,
    bytes: usize,
    is_cut: bool,
    is_reset: bool,
    writer_left: bool,
    reader_left: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl Pipe {
    fn wake_both(&mut self) {
        self.reader.take().into_iter().chain(self.writer.take()).for_each(Waker::wake);
    }
}

impl Network {
    pub fn new(latency_max: Duration) -> Self {
        let random = random_stream("network");
        let wires = Wires { listeners: BTreeMap::new(), cuts: BTreeSet::new(), pipes: Vec::new(), latency_max, random };
        Self(Rc::new(RefCell::new(wires)))
    }

    /// Takes connections to any port of `host`, until the receiver is dropped.
    pub fn listen(&self, host: &str) -> UnboundedReceiver<Socket> {
        let (sender, receiver) = unbounded();
        self.0.borrow_mut().listeners.insert(host.to_owned(), sender);
        receiver
    }

    pub async fn connect(self, from: String, to: String) -> io::Result<Socket> {
        sleep(self.latency()).await;
        let (outward, homeward) = ((from.clone(), to.clone()), (to.clone(), from));
        while [&outward, &homeward].into_iter().any(|route| self.0.borrow().cuts.contains(route)) {
            sleep(SYN_RETRY).await;
        }
        let (outward, homeward) = (self.lay_pipe(outward), self.lay_pipe(homeward));
        let server = Socket { network: self.clone(), incoming: outward.clone(), outgoing: homeward.clone() };
        let listener = self.0.borrow().listeners.get(&to).cloned();
        listener.and_then(|listener| listener.unbounded_send(server).ok()).ok_or(ErrorKind::ConnectionRefused)?;
        Ok(Socket { network: self, incoming: homeward, outgoing: outward })
    }

    /// Holds back what `from` sends to `to`. It arrives once the cut is mended, even if the sender has given up.
    pub fn cut(&self, from: &str, to: &str) {
        self.0.borrow_mut().cuts.insert((from.to_owned(), to.to_owned()));
        self.apply_cuts();
    }

    pub fn mend(&self, from: &str, to: &str) {
        self.0.borrow_mut().cuts.remove(&(from.to_owned(), to.to_owned()));
        self.apply_cuts();
    }

    pub fn mend_all(&self) {
        self.0.borrow_mut().cuts.clear();
        self.apply_cuts();
    }

    /// Breaks every connection of `host`, losing what is under way.
    pub fn reset(&self, host: &str) {
        self.change_pipes(|pipe| pipe.is_reset |= pipe.route.0 == host || pipe.route.1 == host);
    }

    fn apply_cuts(&self) {
        let cuts = self.0.borrow().cuts.clone();
        self.change_pipes(|pipe| pipe.is_cut = cuts.contains(&pipe.route));
    }

    fn change_pipes(&self, change: impl Fn(&mut Pipe)) {
        let pipes = &mut self.0.borrow_mut().pipes;
        pipes.retain(|pipe| pipe.strong_count() > 0);
        for pipe in pipes.iter().filter_map(Weak::upgrade) {
            let mut pipe = pipe.borrow_mut();
            change(&mut pipe);
            pipe.wake_both();
        }
    }

    fn lay_pipe(&self, route: (String, String)) -> Rc<RefCell<Pipe>> {
        let pipe = Rc::new(RefCell::new(Pipe { route, ..Pipe::default() }));
        self.0.borrow_mut().pipes.push(Rc::downgrade(&pipe));
        pipe
    }

    fn latency(&self) -> Duration {
        let wires = &mut *self.0.borrow_mut();
        between(&mut wires.random, wires.latency_max / 10, wires.latency_max)
    }

    /// How many of `len` bytes one call moves.
    fn fragment(&self, len: usize) -> usize {
        let random = &mut self.0.borrow_mut().random;
        match random.u8(..16) {
            0 => random.usize(1..=len.min(8)),
            1 => random.usize(1..=len),
            _ => len,
        }
    }
}

/// One end of a connection.
pub struct Socket {
    network: Network,
    incoming: Rc<RefCell<Pipe>>,
    outgoing: Rc<RefCell<Pipe>>,
}

impl Socket {
    pub fn peer(&self) -> String {
        self.incoming.borrow().route.0.clone()
    }

    fn shut_down(&self) {
        let mut pipe = self.outgoing.borrow_mut();
        pipe.writer_left = true;
        pipe.wake_both();
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let pipe = &mut *self.incoming.borrow_mut();
        if pipe.is_reset {
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        }
        match pipe.segments.front_mut() {
            _ if buffer.is_empty() => return Poll::Ready(Ok(0)),
            _ if pipe.is_cut => {}
            None if pipe.writer_left => return Poll::Ready(Ok(0)),
            None => {}
            Some((arrival, _)) if *arrival > now() => {
                Executor::current().clock.set_timer(*arrival, context.waker().clone());
            }
            Some((_, segment)) => {
                let len = segment.len().min(buffer.len());
                segment.copy_to_slice(&mut buffer[..len]);
                if segment.is_empty() {
                    pipe.segments.pop_front();
                }
                pipe.bytes -= len;
                pipe.writer.take().into_iter().for_each(Waker::wake);
                return Poll::Ready(Ok(len));
            }
        }
        pipe.reader = Some(context.waker().clone());
        Poll::Pending
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        let pipe = &mut *self.outgoing.borrow_mut();
        if pipe.is_reset || (pipe.reader_left && !pipe.is_cut) {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        if buffer.is_empty() {
            return Poll::Ready(Ok(0));
        }
        if pipe.bytes == WINDOW_BYTES {
            pipe.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        let len = self.network.fragment(buffer.len().min(WINDOW_BYTES - pipe.bytes));
        pipe.segments.push_back((now() + self.network.latency(), Bytes::copy_from_slice(&buffer[..len])));
        pipe.bytes += len;
        pipe.reader.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(len))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_write(context, &buffers.iter().map(|buffer| &**buffer).collect::<Vec<_>>().concat())
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shut_down();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.shut_down();
        let mut pipe = self.incoming.borrow_mut();
        pipe.reader_left = true;
        pipe.wake_both();
    }
}
