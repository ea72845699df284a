//! Outages whose records became dead letters. Nothing is stuck in them, so no queue would show them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::metrics::{Outage, Subject};

/// Only records probe a target, so without any, nobody knows whether it is back.
const SHOWN_FOR: Duration = Duration::from_secs(15);

/// By route: its outage, and when a record was last diverted.
#[derive(Default)]
pub struct Diversions(BTreeMap<usize, (Outage, Instant)>);

impl Diversions {
    pub fn note(&mut self, route: usize, cause: &str, now: Instant, now_ms: i64) {
        let current = self.0.get(&route).filter(|(_, last)| now < *last + SHOWN_FOR);
        let since_ms = current.map_or(now_ms, |(outage, _)| outage.since_ms);
        let outage = Outage { subject: Subject::Route(route), cause: cause.into(), since_ms, exhausted: true };
        self.0.insert(route, (outage, now));
    }

    pub fn outages(&self, now: Instant) -> impl Iterator<Item = Outage> {
        self.0.values().filter(move |(_, last)| now < *last + SHOWN_FOR).map(|(outage, _)| outage.clone())
    }
}
