//! Everything that the engine asks of the outside world: threads, sockets, time and randomness.
//!
//! No type is generic over these traits, and the engine reaches the world through nothing else, so a simulation
//! can run it whole.

mod epoll;
mod socket;
mod splice;
mod system;
#[cfg(test)]
pub(crate) mod tests;
mod threads;
mod timers;
mod uring;

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use futures::future::{self, Either, LocalBoxFuture};
use futures::io::{AsyncRead, AsyncWrite};

pub use system::system;

/// A connected byte stream.
pub trait Stream: AsyncRead + AsyncWrite + Unpin {
    /// After a read that had to wait: the reader has no use for a wake-up before `bytes` more have arrived. It is only
    /// a hint, and holds until the next.
    fn wake_at(&mut self, _bytes: usize) {}

    /// A vectored write, which may leave the pieces that are lent where they lie.
    fn poll_send(&mut self, context: &mut Context<'_>, pieces: &[Piece<'_>]) -> Poll<io::Result<usize>> {
        poll_copy(self, context, pieces)
    }
}

/// Some bytes to write.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    /// They will not change until the peer has read them.
    pub is_lent: bool,
}

fn poll_copy(
    stream: &mut (impl AsyncWrite + Unpin + ?Sized),
    context: &mut Context<'_>,
    pieces: &[Piece<'_>],
) -> Poll<io::Result<usize>> {
    let slices: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece.bytes)).collect();
    Pin::new(stream).poll_write_vectored(context, &slices)
}

/// A bound port. It is let go of when this is dropped.
pub trait Listener {
    /// The next client, and where it is.
    fn poll_accept(&self, context: &mut Context<'_>) -> Poll<io::Result<(Box<dyn Stream>, SocketAddr)>>;
}

impl dyn Listener {
    pub async fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        future::poll_fn(|context| self.poll_accept(context)).await
    }
}

/// One thread's view of the world.
pub trait Host {
    /// Resolves `host` without blocking the thread, and connects to the first of its addresses that answers.
    fn connect(&self, host: &str, port: u16) -> LocalBoxFuture<'static, io::Result<Box<dyn Stream>>>;

    /// Binds `address`, which no other socket may share. A host whose world has no clients refuses.
    fn listen(&self, _address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The monotonic clock.
    fn now(&self) -> Instant;

    /// The wall clock, in milliseconds since 1970.
    fn epoch_ms(&self) -> i64;

    fn sleep_until(&self, deadline: Instant) -> LocalBoxFuture<'static, ()>;

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        self.sleep_until(self.now() + duration)
    }

    /// Lets this thread's other tasks, sockets and timers have a turn.
    fn yield_now(&self) -> LocalBoxFuture<'static, ()>;

    /// Runs `task` on this thread until it ends, or the thread's main future does.
    fn spawn(&self, task: LocalBoxFuture<'static, ()>);

    /// Runs slow or blocking work away from the pinned cores.
    fn offload(&self, work: Box<dyn FnOnce() + Send>);

    /// Random bits for jitter and placement. Not for secrets.
    fn random(&self) -> u64;
}

impl dyn Host {
    /// What `future` gives, or `None` if it takes longer than `limit`.
    pub async fn timeout<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        match future::select(pin!(future), self.sleep(limit)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// Offloads `work`, and gives its result.
    pub fn unblock<T, Work>(&self, work: Work) -> impl Future<Output = T> + use<T, Work>
    where
        T: Send + 'static,
        Work: FnOnce() -> T + Send + 'static,
    {
        let (sender, result) = oneshot::channel();
        self.offload(Box::new(move || {
            // Work that waited its turn behind a slow server may have been given up on.
            if !sender.is_canceled() {
                let _ = sender.send(work());
            }
        }));
        async { result.await.expect("offloaded work runs to its end") }
    }
}

/// What a thread runs, given its host. The thread ends when the future does.
pub type ThreadMain = Box<dyn FnOnce(Rc<dyn Host>) -> LocalBoxFuture<'static, ()> + Send>;

/// Starts the engine's threads.
pub trait Platform: Send + Sync {
    /// The CPUs that workers may be pinned to: those allowed, and no more of them than a cgroup's quota pays for.
    fn cpus(&self) -> Vec<usize>;

    /// Starts a worker thread pinned to `cpu`, or with `None` an unpinned one that carries no records.
    fn start_thread(&self, name: String, cpu: Option<usize>, main: ThreadMain) -> io::Result<()>;
}
