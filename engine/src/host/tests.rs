//! What the engine relies on, on both real hosts.

use std::cell::Cell;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::{AsyncReadExt, AsyncWriteExt, FutureExt};
use rustix::thread::sched_getaffinity;
use weir_config::Runtime;

use super::{Host, system};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `test` on a pinned worker of each runtime that this machine allows.
pub fn on_each_host<Test: Future<Output = ()> + 'static>(test: fn(Rc<dyn Host>) -> Test) {
    for runtime in [Runtime::Auto, Runtime::Epoll] {
        let platform = system(runtime).unwrap();
        let (passed, outcome) = mpsc::channel();
        let main = Box::new(move |host| test(host).map(move |()| passed.send(()).unwrap()).boxed_local());
        platform.start_thread("test".into(), Some(platform.cpus()[0]), main).unwrap();
        outcome.recv_timeout(PATIENCE).unwrap_or_else(|error| panic!("on {runtime:?}: {error}"));
    }
}

#[test]
fn sleeps_end_in_order_and_never_early() {
    on_each_host(|host| async move {
        let start = host.now();
        let short = Duration::from_millis(20);
        assert_eq!(host.timeout(2 * PATIENCE, host.sleep(short)).await, Some(()));
        assert_eq!(host.timeout(short, host.sleep(2 * PATIENCE)).await, None);
        assert!(host.now() - start >= 2 * short);
    });
}

#[test]
fn another_thread_can_wake_a_sleeping_worker() {
    on_each_host(|host| async move {
        for round in 0..500 {
            assert_eq!(host.unblock(move || round).await, round);
        }
    });
}

#[test]
fn a_spawned_task_waits_for_a_yield() {
    on_each_host(|host| async move {
        let ran = Rc::new(Cell::new(false));
        let flag = ran.clone();
        host.spawn(async move { flag.set(true) }.boxed_local());
        assert!(!ran.get());
        host.yield_now().await;
        assert!(ran.get());
    });
}

#[test]
fn a_few_yields_serve_a_socket_that_was_connected_by_name() {
    on_each_host(|host| async move {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = host.connect("localhost", listener.local_addr().unwrap().port()).await.unwrap();
        let (mut peer, _) = listener.accept().unwrap();
        stream.write_all(b"?").await.unwrap();
        peer.read_exact(&mut [0]).unwrap();
        let (sender, mut read) = oneshot::channel();
        host.spawn(async move { sender.send(stream.read(&mut [0]).await.unwrap()).unwrap() }.boxed_local());
        host.yield_now().await;
        peer.write_all(b"!").unwrap();
        for _ in 0..3 {
            host.yield_now().await;
        }
        assert_eq!(read.try_recv(), Ok(Some(1)));
    });
}

#[test]
fn tasks_are_dropped_when_the_thread_ends() {
    for runtime in [Runtime::Auto, Runtime::Epoll] {
        let platform = system(runtime).unwrap();
        let (held, dropped) = mpsc::channel::<()>();
        let main = |host: Rc<dyn Host>| {
            host.spawn(host.sleep(2 * PATIENCE).map(|()| drop(held)).boxed_local());
            host.yield_now()
        };
        platform.start_thread("test".into(), Some(platform.cpus()[0]), Box::new(main)).unwrap();
        assert_eq!(dropped.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    }
}

#[test]
fn only_workers_are_pinned() {
    let allowed = sched_getaffinity(None).unwrap();
    let platform = system(Runtime::Auto).unwrap();
    let cpu = platform.cpus()[0];
    let (report, masks) = mpsc::channel();
    let starter = platform.clone();
    let worker = move |host: Rc<dyn Host>| {
        async move {
            let mask = || sched_getaffinity(None).unwrap();
            report.send(mask()).unwrap();
            report.send(host.unblock(mask).await).unwrap();
            let unpinned = move |_| async move { report.send(mask()).unwrap() }.boxed_local();
            starter.start_thread("unpinned".into(), None, Box::new(unpinned)).unwrap();
        }
        .boxed_local()
    };
    platform.start_thread("worker".into(), Some(cpu), Box::new(worker)).unwrap();
    let [worker, offloaded, unpinned] = [(); 3].map(|()| masks.recv_timeout(PATIENCE).unwrap());
    assert!(worker.is_set(cpu) && worker.count() == 1);
    assert_eq!(offloaded.is_set(cpu), allowed.count() == 1);
    assert_eq!(unpinned, allowed);
}

#[test]
fn a_cpu_that_is_not_allowed_is_named() {
    let main = Box::new(|_| async {}.boxed_local());
    let error = system(Runtime::Auto).unwrap().start_thread("test".into(), Some(100_000), main).unwrap_err();
    assert_eq!(error.to_string(), "this process may not run on CPU 100000; change `engine.cores`");
}
