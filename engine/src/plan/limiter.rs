//! A route's `rate_limit`. All cores share it, and touch it once for a slice of records.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use weir_config::RateLimit;

/// How much of the rate may be spent at once.
const BURST: Duration = Duration::from_millis(50);

pub struct Limiter {
    limit: RateLimit,
    /// When what has been sent so far would have finished, at the limit.
    paid_until: Mutex<Option<Instant>>,
}

impl Limiter {
    pub fn new(limit: RateLimit) -> Self {
        Self { limit, paid_until: Mutex::default() }
    }

    fn per_second(&self) -> f64 {
        let (RateLimit::BytesPerSecond(rate) | RateLimit::RecordsPerSecond(rate)) = self.limit;
        rate.get() as f64
    }

    /// What a record of this size costs.
    pub fn cost(&self, bytes: usize) -> u64 {
        if matches!(self.limit, RateLimit::BytesPerSecond(_)) { bytes as u64 } else { 1 }
    }

    /// What may be spent now, or when to ask again.
    pub fn allowance(&self, now: Instant) -> Result<u64, Instant> {
        match *self.paid_until.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(paid_until) if paid_until > now => Err(paid_until),
            _ => Ok((self.per_second() * BURST.as_secs_f64()).ceil() as u64),
        }
    }

    pub fn spend(&self, cost: u64, now: Instant) {
        let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        let from = paid_until.map_or(now, |paid_until| paid_until.max(now.checked_sub(BURST).unwrap_or(now)));
        *paid_until = Some(from + Duration::from_secs_f64(cost as f64 / self.per_second()));
    }
}
