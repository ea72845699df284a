//! Tokio's current-thread runtime: for unpinned threads, and for workers where io_uring is refused.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::task::LocalSet;
use tokio_util::compat::TokioAsyncReadCompatExt;

use super::Stream;
use super::socket::Socket;
use super::system::{Executor, ExecutorMain, Reactor};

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
