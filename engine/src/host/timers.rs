//! Every sleep of a glommio thread, behind one glommio timer.
//!
//! glommio registers a timer anew each time that it is polled, scans them all on every turn, and can no longer cancel
//! any once 2^32 have been registered. A busy worker would get there in days.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures::FutureExt;
use glommio::timer::Timer;

#[derive(Clone, Default)]
pub struct Timers(Rc<RefCell<Queue>>);

/// A deadline, and a serial number to tell equal ones apart.
type Key = (Instant, u64);

#[derive(Default)]
struct Queue {
    sleepers: BTreeMap<Key, Waker>,
    serial: u64,
    /// When the driver will next look by itself.
    armed_for: Option<Instant>,
    driver: Option<Waker>,
}

impl Timers {
    pub fn sleep_until(&self, deadline: Instant) -> Sleep {
        let mut queue = self.0.borrow_mut();
        queue.serial += 1;
        Sleep { timers: self.clone(), key: (deadline, queue.serial) }
    }

    /// Wakes sleepers for as long as it runs.
    pub async fn drive(self) {
        let mut timer = Timer::new(Duration::ZERO);
        poll_fn(|cx| {
            loop {
                let now = Instant::now();
                while let Some(sleeper) = self.pop_due(now) {
                    sleeper.wake();
                }
                let mut queue = self.0.borrow_mut();
                queue.driver = Some(cx.waker().clone());
                queue.armed_for = queue.sleepers.first_key_value().map(|((deadline, _), _)| *deadline);
                let Some(deadline) = queue.armed_for else { return Poll::Pending };
                timer.reset(deadline - now);
                if timer.poll_unpin(cx).is_pending() {
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    fn pop_due(&self, now: Instant) -> Option<Waker> {
        self.0.borrow_mut().sleepers.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}

pub struct Sleep {
    timers: Timers,
    key: Key,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = self.key.0;
        if Instant::now() >= deadline {
            return Poll::Ready(());
        }
        let mut queue = self.timers.0.borrow_mut();
        queue.sleepers.entry(self.key).or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        if queue.armed_for.is_none_or(|armed_for| deadline < armed_for)
            && let Some(driver) = queue.driver.take()
        {
            driver.wake();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        // Dropping a waker can drop its task and that task's sleeps, so the borrow ends first.
        let _waker = self.timers.0.borrow_mut().sleepers.remove(&self.key);
    }
}
