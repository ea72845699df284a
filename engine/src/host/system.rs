//! The real platform: which runtime each thread gets, and what the two have in common.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use weir_config::Runtime;

use super::threads::{Cpus, Offloader};
use super::{Host, Listener, Platform, Stream, ThreadMain, epoll, uring};

/// Room for the largest `stack` of a UDF, so that no call needs one of its own. Only what is used takes memory.
const STACK_BYTES: usize = 20 << 20;

/// How long one address may keep the next waiting. It allows for one lost SYN.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);

/// After a restart, every client comes back at once.
const BACKLOG: i32 = 4096;

/// This machine. Workers run on io_uring, or on epoll if `runtime` says so or leaves the choice and the kernel refuses.
pub fn system(runtime: Runtime) -> io::Result<Arc<dyn Platform>> {
    let cpus = Arc::new(Cpus::of_this_thread()?);
    let offloader = Offloader::new(cpus.clone())?;
    let worker_cpus = cpus.for_workers();
    Ok(Arc::new(System(Arc::new(Machine { runtime, cpus, worker_cpus, offloader, said_epoll: false.into() }))))
}

struct System(Arc<Machine>);

struct Machine {
    runtime: Runtime,
    cpus: Arc<Cpus>,
    worker_cpus: Vec<usize>,
    offloader: Offloader,
    said_epoll: AtomicBool,
}

impl Platform for System {
    fn cpus(&self) -> Vec<usize> {
        self.0.worker_cpus.clone()
    }

    fn start_thread(&self, name: String, cpu: Option<usize>, main: ThreadMain) -> io::Result<()> {
        let machine = self.0.clone();
        let (report, outcome) = mpsc::channel();
        std::thread::Builder::new().name(name).stack_size(STACK_BYTES).spawn(move || {
            match machine.prepare_thread(cpu) {
                Ok(executor) => {
                    let _ = report.send(Ok(()));
                    executor.run(Box::new(move |reactor| main(SystemHost::new(reactor, machine))));
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        outcome.recv().map_err(io::Error::other)?
    }
}

impl Machine {
    fn prepare_thread(&self, cpu: Option<usize>) -> io::Result<Box<dyn Executor>> {
        self.cpus.unpin();
        let Some(cpu) = cpu else { return epoll::executor() };
        // Pinned last, or the executor's own helper thread would share the core.
        let executor = self.worker_executor()?;
        self.cpus.pin(cpu)?;
        Ok(executor)
    }

    fn worker_executor(&self) -> io::Result<Box<dyn Executor>> {
        let reason = match self.runtime {
            Runtime::Epoll => "`engine.runtime` says so".to_owned(),
            Runtime::Auto | Runtime::IoUring => match uring::executor() {
                Ok(executor) => return Ok(executor),
                Err(refusal) if self.runtime == Runtime::Auto => refusal.to_string(),
                Err(refusal) => {
                    return Err(io::Error::other(format!("{refusal}; allow it, or set `engine.runtime` to \"auto\"")));
                }
            },
        };
        if !self.said_epoll.swap(true, Ordering::Relaxed) {
            tracing::info!("workers run on epoll: {reason}");
        }
        epoll::executor()
    }
}

pub type ExecutorMain = Box<dyn FnOnce(Box<dyn Reactor>) -> LocalBoxFuture<'static, ()>>;

/// A runtime that is set up and has not begun.
pub trait Executor {
    /// Runs `main` to its end, and drops the tasks that are left.
    fn run(self: Box<Self>, main: ExecutorMain);
}

/// The parts of [`Host`] that differ between runtimes.
pub trait Reactor {
    fn connect(&self, address: SocketAddr) -> LocalBoxFuture<'static, io::Result<Box<dyn Stream>>>;
    fn adopt(&self, listener: TcpListener) -> io::Result<Box<dyn Listener>>;
    fn sleep_until(&self, deadline: Instant) -> LocalBoxFuture<'static, ()>;
    fn yield_now(&self) -> LocalBoxFuture<'static, ()>;
    fn spawn(&self, task: LocalBoxFuture<'static, ()>);
}

#[derive(Clone)]
struct SystemHost {
    reactor: Rc<dyn Reactor>,
    machine: Arc<Machine>,
    random: RefCell<fastrand::Rng>,
}

impl SystemHost {
    fn new(reactor: Box<dyn Reactor>, machine: Arc<Machine>) -> Rc<Self> {
        // fastrand seeds itself from the clock and thread id, which instances that start together can share.
        let seed = ahash::RandomState::new().hash_one(std::process::id());
        Rc::new(Self { reactor: reactor.into(), machine, random: fastrand::Rng::with_seed(seed).into() })
    }

    async fn connect_by_name(self, name: String, port: u16) -> io::Result<Box<dyn Stream>> {
        let host: &(dyn Host + 'static) = &self;
        let addresses = match name.parse::<IpAddr>() {
            Ok(address) => vec![SocketAddr::new(address, port)],
            Err(_) => host.unblock(move || (name, port).to_socket_addrs()).await?.collect(),
        };
        let Some((last, others)) = addresses.split_last() else {
            return Err(io::Error::other("the name has no address"));
        };
        for address in others {
            if let Some(Ok(stream)) = host.timeout(ADDRESS_TIMEOUT, self.reactor.connect(*address)).await {
                return Ok(stream);
            }
        }
        self.reactor.connect(*last).await
    }
}

impl Host for SystemHost {
    fn connect(&self, host: &str, port: u16) -> LocalBoxFuture<'static, io::Result<Box<dyn Stream>>> {
        self.clone().connect_by_name(host.to_owned(), port).boxed_local()
    }

    fn listen(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        let listener = TcpListener::bind(address)?;
        socket2::SockRef::from(&listener).listen(BACKLOG)?;
        listener.set_nonblocking(true)?;
        self.reactor.adopt(listener)
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn epoch_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
    }

    fn sleep_until(&self, deadline: Instant) -> LocalBoxFuture<'static, ()> {
        self.reactor.sleep_until(deadline)
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        self.reactor.yield_now()
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        self.reactor.spawn(task);
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        self.machine.offloader.run(work);
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }
}
