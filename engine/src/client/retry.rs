//! Waiting between attempts, and telling a passing fault from an outage.

use std::time::{Duration, Instant};

use weir_config::Retry;
use weir_kafka::{Class, Code};

use super::{Client, ClientError};
use crate::host::Host;

/// Even `backoff = "0ms"` must not spin.
const BACKOFF_MIN: Duration = Duration::from_millis(5);
/// A coordinator that is loading, or ending a transaction, needs about this long.
const BUSY_BACKOFF: Duration = Duration::from_millis(20);
/// After this many such answers in a row, they count as failures.
const BUSY_ANSWERS_MAX: u32 = 250;

/// A run of failures of one thing.
#[derive(Default)]
pub struct Trouble {
    failures: u32,
    busy_answers: u32,
    not_before: Option<Instant>,
    since_ms: i64,
    exhausted: bool,
    cause: Option<ClientError>,
}

impl Trouble {
    pub fn note(&mut self, client: &Client, cause: ClientError) {
        self.note_on(&*client.host, client.retry, cause);
    }

    /// Like [`Self::note`], for what is no cluster.
    pub fn note_on(&mut self, host: &dyn Host, retry: Retry, cause: ClientError) {
        let now = host.now();
        if cause.code().is_some_and(|code| code.is_busy()) && self.busy_answers < BUSY_ANSWERS_MAX {
            self.busy_answers += 1;
            self.not_before = Some(now + BUSY_BACKOFF);
            return;
        }
        if self.failures == 0 {
            self.since_ms = host.epoch_ms();
        }
        let backoff = retry.backoff.max(BACKOFF_MIN).saturating_mul(1 << self.failures.min(20));
        let jitter = 0.8 + (host.random() % 200) as f64 / 1000.0;
        self.not_before = Some(now + backoff.min(retry.max_backoff.max(BACKOFF_MIN)).mul_f64(jitter));
        self.failures = self.failures.saturating_add(1);
        self.exhausted = self.failures >= retry.attempts;
        self.cause = Some(cause);
    }

    pub fn clear(&mut self) {
        if self.not_before.is_some() {
            *self = Self::default();
        }
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Whether `[retry]` is used up.
    pub fn is_exhausted(&self) -> bool {
        self.exhausted
    }

    /// The latest cause, and when the first came.
    pub fn cause(&self) -> Option<(&ClientError, i64)> {
        Some((self.cause.as_ref()?, self.since_ms))
    }

    /// When the next attempt is due, if that is later than `now`.
    pub fn waits_until(&self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|&not_before| not_before > now)
    }

    /// Notes `cause` and waits for the next attempt.
    pub async fn wait(&mut self, client: &Client, cause: ClientError) {
        self.note(client, cause);
        if let Some(not_before) = self.not_before {
            client.host.sleep_until(not_before).await;
        }
    }
}

impl Client {
    /// A missing topic or permission is most likely a mistake, which the user should hear of soon.
    fn attempts_for(&self, error: &ClientError) -> u32 {
        const BRIEF_ATTEMPTS_MAX: u32 = 6;
        let is_definite = error.is(Class::Access) || error.code() == Some(Code::UNKNOWN_TOPIC_OR_PARTITION);
        if is_definite { self.retry.attempts.min(BRIEF_ATTEMPTS_MAX) } else { self.retry.attempts }
    }

    /// Repeats `attempt` until it succeeds, fails for good or uses up `[retry]`.
    pub async fn persist<T>(&self, attempt: impl AsyncFn() -> Result<T, ClientError>) -> Result<T, ClientError> {
        let mut trouble = Trouble::default();
        loop {
            let error = match attempt().await {
                Err(error) if !error.is_fatal() && trouble.failures + 1 < self.attempts_for(&error) => error,
                Err(error) if error.code().is_some_and(|code| code.is_busy()) && trouble.failures == 0 => error,
                result => return result,
            };
            // The first failures are usual: a new topic or coordinator takes a moment to be known.
            if trouble.failures == 2 {
                tracing::warn!("{error}; retrying");
            }
            trouble.wait(self, error).await;
        }
    }
}
