//! Tokio's current-thread runtime: for unpinned threads, and for workers where io_uring is refused.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::task::LocalSet;
use tokio_util::compat::TokioAsyncReadCompatExt;

use super::socket::Socket;
use super::system::{Executor, ExecutorMain, Reactor};
use super::{Listener, Stream};

pub fn executor() -> io::Result<Box<dyn Executor>> {
    Ok(Box::new(tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?))
}

impl Executor for tokio::runtime::Runtime {
    fn run(self: Box<Self>, main: ExecutorMain) {
        LocalSet::new().block_on(&self, async { main(Box::new(Epoll)).await });
    }
}

struct Epoll;

impl Reactor for Epoll {
    fn connect(&self, address: SocketAddr) -> LocalBoxFuture<'static, io::Result<Box<dyn Stream>>> {
        async move { Socket::tune(tokio::net::TcpStream::connect(address).await?.compat()) }.boxed_local()
    }

    fn adopt(&self, listener: std::net::TcpListener) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(tokio::net::TcpListener::from_std(listener)?))
    }

    fn sleep_until(&self, deadline: Instant) -> LocalBoxFuture<'static, ()> {
        tokio::time::sleep_until(deadline.into()).boxed_local()
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        tokio::task::yield_now().boxed_local()
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        tokio::task::spawn_local(task);
    }
}

impl Listener for tokio::net::TcpListener {
    fn poll_accept(&self, context: &mut Context<'_>) -> Poll<io::Result<(Box<dyn Stream>, SocketAddr)>> {
        let (stream, peer) = ready!(Self::poll_accept(self, context))?;
        Poll::Ready(Ok((Socket::tune(stream.compat())?, peer)))
    }
}
