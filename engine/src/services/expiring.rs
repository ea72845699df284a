//! A credential that is fetched once for all connections, and again well before it expires.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::CredentialError;

/// After a failed fetch, the connections that queued behind it share its outcome.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Whatever the issuer claims.
const LIFETIME_MAX: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Expiring<T>(Mutex<State<T>>);

struct State<T> {
    held: Option<Held<T>>,
    failure: Option<(CredentialError, Instant)>,
}

struct Held<T> {
    value: T,
    fetched: Instant,
    lifetime: Duration,
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(Mutex::new(State { held: None, failure: None }))
    }
}

impl<T: Clone> Expiring<T> {
    /// Calls `fetch`, which gives a value and its lifetime, once two thirds of the last one's have passed: that is
    /// before any connection renews its session. While fetching fails, the last value serves until it expires.
    pub fn get(
        &self,
        clock: impl Fn() -> Instant,
        fetch: impl FnOnce() -> Result<(T, Duration), CredentialError>,
    ) -> Result<T, CredentialError> {
        let mut state = self.state();
        let now = clock();
        if let Some(held) = state.held.as_ref().filter(|held| now < held.fetched + held.lifetime * 2 / 3) {
            return Ok(held.value.clone());
        }
        let error = match state.failure.clone().filter(|(_, failed)| now < *failed + RETRY_PAUSE) {
            Some((error, _)) => error,
            None => match fetch() {
                Ok((value, lifetime)) => {
                    state.held =
                        Some(Held { value: value.clone(), fetched: now, lifetime: lifetime.min(LIFETIME_MAX) });
                    return Ok(value);
                }
                Err(error) => state.failure.insert((error, clock())).0.clone(),
            },
        };
        let held = state.held.as_ref().filter(|held| clock() < held.fetched + held.lifetime).ok_or(error.clone())?;
        tracing::warn!("going on with a credential that will soon expire: {error}");
        Ok(held.value.clone())
    }

    /// Drops a value that a broker has refused.
    pub fn forget(&self) {
        self.state().held = None;
    }

    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_renewed_early_and_outlasts_a_failing_issuer_until_it_expires() {
        let (cache, start) = (Expiring::default(), Instant::now());
        let down = || CredentialError("down".into());
        let get = |second, issued: Option<char>| {
            let fetch = || issued.map(|value| (value, Duration::from_secs(30))).ok_or_else(down);
            cache.get(|| start + Duration::from_secs(second), fetch)
        };
        assert_eq!(get(0, Some('a')), Ok('a'));
        assert_eq!(get(19, Some('b')), Ok('a'));
        assert_eq!(get(20, Some('b')), Ok('b'));
        assert_eq!(get(49, None), Ok('b'));
        assert_eq!(get(50, None), Err(down()));
        assert_eq!(get(50, Some('c')), Err(down()));
        assert_eq!(get(51, Some('c')), Ok('c'));
        cache.forget();
        assert_eq!(get(52, Some('d')), Ok('d'));
    }
}
