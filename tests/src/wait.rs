//! Waiting for conditions, never for a length of time.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Repeats `attempt` until it succeeds.
#[track_caller]
pub fn retry<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}: {error:?}"),
        }
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    retry(what, || condition().then_some(()).ok_or("it never held"));
}

/// Waits until `measure` has given the same value for `time`, which is the only sign that something has stopped.
#[track_caller]
pub fn until_still<T: PartialEq>(what: &str, time: Duration, mut measure: impl FnMut() -> T) {
    let mut last = (measure(), Instant::now());
    eventually(what, || {
        let value = measure();
        if value != last.0 {
            last = (value, Instant::now());
        }
        last.1.elapsed() >= time
    });
}

/// A count that a test shares with its proxy's hook.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    /// Two handles on one count: one to keep, and one to move into a hook.
    pub fn pair() -> (Self, Self) {
        let counter = Self::default();
        (counter.clone(), counter)
    }

    /// Adds one, and returns the count from before.
    pub fn bump(&self) -> usize {
        self.0.fetch_add(1, Ordering::SeqCst)
    }

    pub fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}
