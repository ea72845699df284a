//! The engine's third host: each of its threads is a group of tasks, and a crash drops them all.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt};
use weir_engine::host::{Host, Platform, Stream, ThreadMain};

use super::executor::{Executor, TaskGroup, random_stream};
use super::network::{Network, Socket};
use super::time::{self, between, millis};

/// The most that one reading of the clock moves it. Without this no work would take time, and no slice would end.
const WORK_MAX: Duration = Duration::from_micros(40);

/// One run of a program on a machine of its own.
pub struct Process {
    platform: Arc<Launcher>,
    threads: Rc<RefCell<Vec<TaskGroup>>>,
}

impl Process {
    /// `name` is also the machine's name on the network.
    pub fn start(name: &str, cpus: usize, network: &Network) -> Self {
        let (requests, mut requested) = unbounded::<(String, ThreadMain)>();
        let main_thread = TaskGroup::new(name);
        let threads = Rc::new(RefCell::new(vec![main_thread.clone()]));
        let (machine, network, started, origin) = (name.to_owned(), network.clone(), threads.clone(), Instant::now());
        main_thread.spawn(async move {
            while let Some((name, main)) = requested.next().await {
                let tasks = TaskGroup::new(format!("{machine}/{name}"));
                started.borrow_mut().push(tasks.clone());
                let host = Thread {
                    machine: machine.clone(),
                    tasks: tasks.clone(),
                    network: network.clone(),
                    origin,
                    random: RefCell::new(random_stream(tasks.name())),
                    pace: RefCell::new(random_stream(&format!("pace of {}", tasks.name()))),
                };
                tasks.clone().spawn(async move {
                    main(Rc::new(host)).await;
                    tasks.kill();
                });
            }
        });
        Self { platform: Arc::new(Launcher { cpus, requests }), threads }
    }

    pub fn platform(&self) -> Arc<dyn Platform> {
        self.platform.clone()
    }

    /// The threads that have not ended.
    pub fn threads(&self) -> Vec<TaskGroup> {
        self.threads.borrow().iter().filter(|thread| thread.is_alive()).cloned().collect()
    }

    pub fn freeze(&self, duration: Duration) {
        self.threads().iter().for_each(|thread| thread.pause(duration));
    }

    pub fn kill(&self) {
        self.threads().iter().for_each(TaskGroup::kill);
    }
}

impl Stream for Socket {}

struct Launcher {
    cpus: usize,
    requests: UnboundedSender<(String, ThreadMain)>,
}

impl Platform for Launcher {
    fn cpus(&self) -> Vec<usize> {
        (0..self.cpus).collect()
    }

    fn start_thread(&self, name: String, _cpu: Option<usize>, main: ThreadMain) -> io::Result<()> {
        self.requests.unbounded_send((name, main)).map_err(|_| io::Error::other("the process has ended"))
    }
}

struct Thread {
    machine: String,
    tasks: TaskGroup,
    network: Network,
    /// An `Instant` cannot be made from a number, so virtual time counts from a real one. Only differences show.
    origin: Instant,
    random: RefCell<Rng>,
    pace: RefCell<Rng>,
}

impl Thread {
    fn up_to(&self, longest: Duration) -> Duration {
        between(&mut self.pace.borrow_mut(), Duration::from_micros(1), longest)
    }
}

impl Host for Thread {
    fn connect(&self, host: &str, _port: u16) -> LocalBoxFuture<'static, io::Result<Box<dyn Stream>>> {
        let connecting = self.network.clone().connect(self.machine.clone(), host.to_owned());
        async { Ok(Box::new(connecting.await?) as Box<dyn Stream>) }.boxed_local()
    }

    fn now(&self) -> Instant {
        Executor::current().clock.spend(self.up_to(WORK_MAX));
        self.origin + time::now()
    }

    fn epoch_ms(&self) -> i64 {
        time::epoch_ms()
    }

    fn sleep_until(&self, deadline: Instant) -> LocalBoxFuture<'static, ()> {
        time::sleep_until(deadline.saturating_duration_since(self.origin)).boxed_local()
    }

    fn yield_now(&self) -> LocalBoxFuture<'static, ()> {
        time::sleep(self.up_to(WORK_MAX)).boxed_local()
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        self.tasks.spawn(task);
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        self.tasks.spawn(time::sleep(self.up_to(millis(20))).map(|()| work()));
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }
}
