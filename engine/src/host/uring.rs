//! glommio on io_uring: what pinned workers run on.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::FutureExt;
use futures::future::{AbortHandle, LocalBoxFuture, abortable};
use glommio::io::PollableFd;
use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};
use rustix::event::{EventfdFlags, eventfd};

use super::socket::Socket;
use super::system::{Executor, ExecutorMain, Reactor};
use super::timers::Timers;
use super::{Listener, Stream};

/// glommio's least. This memory is locked, and is only for files: its default is more than an ordinary user may lock.
const IO_MEMORY_BYTES: usize = 64 << 10;

/// The rings carry only readiness, two entries a connection at most, and more than fit wait their turn.
const RING_DEPTH: usize = 128;

pub fn executor() -> io::Result<Box<dyn Executor>> {
    let builder = LocalExecutorBuilder::new(Placement::Unbound).io_memory(IO_MEMORY_BYTES).ring_depth(RING_DEPTH);
    let executor = builder.make().map_err(|error| io::Error::other(format!("io_uring is refused here ({error})")))?;
    Ok(Box::new(Prepared { executor, always_writable: eventfd(0, EventfdFlags::CLOEXEC)? }))
}

struct Prepared {
    executor: LocalExecutor,
    always_writable: OwnedFd,
}

impl Executor for Prepared {
    fn run(self: Box<Self>, main: ExecutorMain) {
        let Self { executor, always_writable } = *self;
        executor.run(async {
            let always_writable = PollableFd::new(always_writable).expect("an executor is running");
            let uring =
                Uring { timers: Timers::default(), tasks: Rc::default(), always_writable: always_writable.into() };
            uring.spawn(uring.timers.clone().drive().boxed_local());
            main(Box::new(uring.clone())).await;
            uring.end_tasks().await;
        });
    }
}

#[derive(Clone)]
struct Uring {
    timers: Timers,
    tasks: Rc<RefCell<Vec<Task>>>,
    always_writable: Rc<PollableFd<OwnedFd>>,
}

struct Task {
    abort: AbortHandle,
    alive: Weak<()>,
}

impl Uring {
    /// glommio leaks the tasks that are waiting when it stops, and their sockets would stay open.
    async fn end_tasks(&self) {
        while !self.tasks.borrow().is_empty() {
            self.tasks.take().iter().for_each(|task| task.abort.abort());
            self.yield_now().await;
        }
    }
}

impl Reactor for Uring {
    fn connect(&self, address: SocketAddr) -> LocalBoxFuture<'static, io::Result<Box<dyn Stream>>> {
        async move { Socket::tune(glommio::net::TcpStream::connect(address).await?) }.boxed_local()
    }

    #[expect(
        unsafe_code,
        reason = "glommio's own `bind` sets SO_REUSEPORT, so a second Weir would share the port unnoticed"
    )]
    fn adopt(&self, listener: std::net::TcpListener) -> io::Result<Box<dyn Listener>> {
        // SAFETY: `into_raw_fd` gives up an open listening socket, which then has no other owner.
        Ok(Box::new(unsafe { glommio::net::TcpListener::from_raw_fd(listener.into_raw_fd()) }))
    }

    fn sleep_until(&self, deadline: Instant) -> LocalBoxFuture<'static, ()> {
        self.timers.sleep_until(deadline).boxed_local()
    }

    /// glommio's own yield looks at sockets and timers only every 100 ms. Waiting on the ring for something that is
    /// always ready makes it look now.
    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        let always_writable = self.always_writable.clone();
        async move { drop(always_writable.writable().await) }.boxed_local()
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        let (task, abort) = abortable(task);
        let alive = Rc::new(());
        let mut tasks = self.tasks.borrow_mut();
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| task.alive.strong_count() > 0);
        }
        tasks.push(Task { abort, alive: Rc::downgrade(&alive) });
        drop(tasks);
        let task = task.map(move |_| drop(alive));
        // `spawn_local` would run the task at once, inside a caller that may hold a borrow which the task needs.
        glommio::spawn_local_into(task, glommio::executor().current_task_queue())
            .expect("the queue is running")
            .detach();
    }
}

impl Listener for glommio::net::TcpListener {
    fn poll_accept(&self, context: &mut Context<'_>) -> Poll<io::Result<(Box<dyn Stream>, SocketAddr)>> {
        let stream = ready!(Self::poll_accept(self, context))?;
        let peer = stream.peer_addr()?;
        Poll::Ready(Ok((Socket::tune(stream)?, peer)))
    }
}
