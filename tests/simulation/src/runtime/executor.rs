//! Runs every task of a simulation on the calling thread, in an order drawn from the seed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::time::{self, Clock};

/// More polls than this with no wait for a timer is a busy loop.
const POLLS_WITHOUT_REST_MAX: u32 = 200_000;

thread_local! {
    static CURRENT: RefCell<Option<Rc<Executor>>> = const { RefCell::new(None) };
}

pub(super) struct Executor {
    pub(super) clock: Clock,
    seed: u64,
    tasks: RefCell<BTreeMap<u64, Task>>,
    next_task: Cell<u64>,
    ready: Arc<Mutex<Vec<u64>>>,
    running: RefCell<TaskGroup>,
}

struct Task {
    future: LocalBoxFuture<'static, ()>,
    group: TaskGroup,
    alarm: Arc<Alarm>,
}

struct Alarm {
    task: u64,
    rung: AtomicBool,
    ready: Arc<Mutex<Vec<u64>>>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        if !self.rung.swap(true, Ordering::Relaxed) {
            self.ready.lock().unwrap().push(self.task);
        }
    }
}

impl Executor {
    /// Makes a new executor this thread's own, until [`Executor::leave`].
    pub(super) fn enter(seed: u64) -> Rc<Self> {
        let executor = Rc::new(Self {
            clock: Clock::default(),
            seed,
            tasks: RefCell::default(),
            next_task: Cell::new(0),
            ready: Arc::default(),
            running: RefCell::new(TaskGroup::new("world")),
        });
        CURRENT.set(Some(executor.clone()));
        executor
    }

    pub(super) fn current() -> Rc<Self> {
        CURRENT.with_borrow(Clone::clone).expect("a simulation is running on this thread")
    }

    pub(super) fn running_group(&self) -> TaskGroup {
        self.running.borrow().clone()
    }

    /// Runs tasks until `main` ends.
    pub(super) fn run(&self, main: impl Future<Output = ()> + 'static) {
        let finished = Rc::new(Cell::new(false));
        let flag = finished.clone();
        spawn(main.map(move |()| flag.set(true)));

        let mut order = random_stream("scheduling");
        let mut polls_without_rest = 0;
        while !finished.get() {
            self.clock.ring_due_timers();
            let Some(task) = self.pick(&mut order) else {
                assert!(self.clock.skip_to_next_timer(), "every task waits, and no timer is set");
                polls_without_rest = 0;
                continue;
            };
            self.poll(task);
            polls_without_rest += 1;
            assert!(polls_without_rest < POLLS_WITHOUT_REST_MAX, "{} spins", self.running_group().name());
        }
    }

    pub(super) fn leave(&self) {
        // A destructor may spawn.
        while !self.tasks.borrow().is_empty() {
            drop(self.tasks.take());
        }
        CURRENT.set(None);
    }

    fn pick(&self, order: &mut Rng) -> Option<u64> {
        let mut ready = self.ready.lock().unwrap();
        let index = order.choice(0..ready.len())?;
        Some(ready.swap_remove(index))
    }

    fn poll(&self, id: u64) {
        let Some(mut task) = self.tasks.borrow_mut().remove(&id) else { return };
        task.alarm.rung.store(false, Ordering::Relaxed);
        let waker = Waker::from(task.alarm.clone());
        let paused_until = task.group.0.paused_until.get();
        if paused_until > time::now() {
            self.clock.set_timer(paused_until, waker);
        } else {
            self.running.replace(task.group.clone());
            if task.future.poll_unpin(&mut Context::from_waker(&waker)).is_ready() {
                return;
            }
        }
        if task.group.is_alive() {
            self.tasks.borrow_mut().insert(id, task);
        }
    }
}

/// Tasks that pause and die together, as those of one thread or one broker do.
#[derive(Clone)]
pub struct TaskGroup(Rc<GroupState>);

struct GroupState {
    name: String,
    alive: Cell<bool>,
    paused_until: Cell<Duration>,
}

impl TaskGroup {
    pub fn new(name: impl Into<String>) -> Self {
        Self(Rc::new(GroupState { name: name.into(), alive: Cell::new(true), paused_until: Cell::default() }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn is_alive(&self) -> bool {
        self.0.alive.get()
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + 'static) {
        if !self.is_alive() {
            return;
        }
        let executor = Executor::current();
        let id = executor.next_task.replace(executor.next_task.get() + 1);
        let alarm = Arc::new(Alarm { task: id, rung: AtomicBool::new(false), ready: executor.ready.clone() });
        alarm.wake_by_ref();
        executor.tasks.borrow_mut().insert(id, Task { future: future.boxed_local(), group: self.clone(), alarm });
    }

    pub fn pause(&self, duration: Duration) {
        self.0.paused_until.set(self.0.paused_until.get().max(time::now() + duration));
    }

    /// Drops every task where it stands.
    pub fn kill(&self) {
        self.0.alive.set(false);
        let executor = Executor::current();
        let dead: Vec<_> = executor.tasks.borrow_mut().extract_if(.., |_, task| !task.group.is_alive()).collect();
        drop(dead);
    }
}

/// Starts a task that lives as long as the simulation.
pub fn spawn(future: impl Future<Output = ()> + 'static) {
    TaskGroup::new("world").spawn(future);
}

/// The random numbers for one purpose. Each name has its own, so that a new draw in one place leaves the rest alone.
pub fn random_stream(name: &str) -> Rng {
    let mix = |state: u64, byte: u8| Rng::with_seed(state ^ u64::from(byte)).u64(..);
    Rng::with_seed(name.bytes().fold(Rng::with_seed(Executor::current().seed).u64(..), mix))
}
