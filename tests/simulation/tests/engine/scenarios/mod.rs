//! Scripted faults. The checker watches each of them too, so a test asserts only what is its own.

mod clusters;
mod fetching;
mod formats;
mod groups;
mod policies;
mod positions;
mod producing;
mod transactions;
mod windows;

use std::cell::Cell;
use std::rc::Rc;

use kafka_protocol::messages::ApiKey;
use weir_simulation::kafka::{Call, Cluster, Profile, TopicPartition, Verdict};
use weir_simulation::runtime::random_stream;
use weir_simulation::world::{SOURCE, Setup, route_name};

/// Each seed picks its own kinds of cluster and its own schedule.
const SEEDS: u64 = 6;

/// How many requests a hook has matched.
type Count = Rc<Cell<u32>>;

fn pick<T>(purpose: &str, choices: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> T {
    random_stream(purpose).choice(choices).unwrap()
}

/// Two clusters, of any kinds that have transactions.
fn any_clusters() -> Setup {
    let target = Some(pick("target", Profile::WITH_TRANSACTIONS));
    Setup { source: pick("source", Profile::WITH_TRANSACTIONS), target, ..Setup::default() }
}

fn source(index: i32) -> TopicPartition {
    TopicPartition::new(SOURCE, index)
}

/// A partition of the first route's topic.
fn output(index: i32) -> TopicPartition {
    TopicPartition::new(&route_name(0), index)
}

/// Counts the requests for `api` from now on.
fn count(cluster: &Cluster, api: ApiKey) -> Count {
    let count = Count::default();
    let seen = count.clone();
    cluster.intercept(move |call| {
        seen.update(|seen| seen + u32::from(call.api == api));
        None
    });
    count
}

/// Passes a verdict on the next request for `api`. The count is 1 once it has.
fn once(cluster: &Cluster, api: ApiKey, verdict: impl FnOnce(&Call) -> Verdict + 'static) -> Count {
    let (count, mut verdict) = (Count::default(), Some(verdict));
    let struck = count.clone();
    cluster.intercept(move |call| {
        let verdict = verdict.take_if(|_| call.api == api)?;
        struck.set(1);
        Some(verdict(call))
    });
    count
}
