//! Tells a distant broker from a busy one.

use std::time::Duration;

/// Beyond this, what a request carries decides the throughput.
const SLOW: Duration = Duration::from_millis(5);

/// The quickest answer so far.
#[derive(Clone, Copy, Default)]
pub struct RoundTrip(Option<Duration>);

impl RoundTrip {
    pub fn note(&mut self, time: Duration) {
        self.0 = Some(self.0.map_or(time, |least| least.min(time)));
    }

    pub fn is_slow(self) -> bool {
        self.0.is_some_and(|least| least > SLOW)
    }
}
