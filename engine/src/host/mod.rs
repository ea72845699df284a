//! Everything that the engine asks of the outside world: threads, sockets, time and randomness.
//!
//! No type is generic over these traits, and the engine reaches the world through nothing else, so a simulation
//! can run it whole.

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use futures::io::{AsyncRead, AsyncWrite};

/// A connected byte stream.
pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

/// One thread's view of the world.
pub trait Host {
    /// Resolves `host` without blocking the thread, and connects to the first of its addresses that answers.
    fn connect(&self, host: &str, port: u16) -> LocalBoxFuture<'static, io::Result<Box<dyn Stream>>>;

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

/// What a thread runs, given its host. The thread ends when the future does.
pub type ThreadMain = Box<dyn FnOnce(Rc<dyn Host>) -> LocalBoxFuture<'static, ()> + Send>;

/// Starts the engine's threads.
pub trait Platform: Send + Sync {
    /// The CPUs that workers may be pinned to: those allowed, and no more of them than a cgroup's quota pays for.
    fn cpus(&self) -> Vec<usize>;

    /// Starts a worker thread pinned to `cpu`, or with `None` an unpinned one that carries no records.
    fn start_thread(&self, name: String, cpu: Option<usize>, main: ThreadMain) -> io::Result<()>;
}
