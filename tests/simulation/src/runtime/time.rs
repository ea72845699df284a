//! The virtual clock. It jumps to the next timer whenever every task waits.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{Either, select};

use super::executor::Executor;

/// The wall clock when a simulation starts: 2026-01-01T00:00:00Z.
const START_EPOCH_MS: i64 = 1_767_225_600_000;

type TimerKey = (Duration, u64);

#[derive(Default)]
pub(super) struct Clock {
    now: Cell<Duration>,
    timers: RefCell<BTreeMap<TimerKey, Waker>>,
    next_timer: Cell<u64>,
}

impl Clock {
    pub(super) fn set_timer(&self, deadline: Duration, waker: Waker) -> TimerKey {
        let key = (deadline, self.next_timer.replace(self.next_timer.get() + 1));
        self.timers.borrow_mut().insert(key, waker);
        key
    }

    pub(super) fn ring_due_timers(&self) {
        let mut timers = self.timers.borrow_mut();
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 <= self.now.get()) {
            timer.remove().wake();
        }
    }

    pub(super) fn skip_to_next_timer(&self) -> bool {
        self.timers.borrow().first_key_value().map(|((deadline, _), _)| self.now.set(*deadline)).is_some()
    }

    /// Accounts for time spent computing.
    pub(super) fn spend(&self, duration: Duration) {
        self.now.set(self.now.get() + duration);
    }
}

/// The time since the simulation started.
pub fn now() -> Duration {
    Executor::current().clock.now.get()
}

pub fn epoch_ms() -> i64 {
    START_EPOCH_MS + now().as_millis() as i64
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A random duration, to the microsecond.
pub fn between(random: &mut Rng, shortest: Duration, longest: Duration) -> Duration {
    Duration::from_micros(random.u64(shortest.as_micros() as u64..=longest.as_micros() as u64))
}

pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Unpin {
    sleep_until(now() + duration)
}

pub fn sleep_until(deadline: Duration) -> impl Future<Output = ()> + Unpin {
    Sleep { deadline, timer: None }
}

/// The future's output, or `None` if `limit` passes first.
pub async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    match select(pin!(future), sleep(limit)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

struct Sleep {
    deadline: Duration,
    timer: Option<TimerKey>,
}

impl Sleep {
    fn cancel(&mut self) {
        if let Some(key) = self.timer.take() {
            Executor::current().clock.timers.borrow_mut().remove(&key);
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.cancel();
        if now() >= self.deadline {
            return Poll::Ready(());
        }
        self.timer = Some(Executor::current().clock.set_timer(self.deadline, context.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.cancel();
    }
}
