//! Runs a scenario once for each seed, and says how to replay those that fail.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::{env, thread};

use super::executor::Executor;
use super::journal::{self, EngineLog};

const JOURNAL_LINES_SHOWN: usize = 40;

/// What came of one run.
#[derive(Debug, PartialEq)]
pub struct Run {
    /// The message of the check or assertion that failed.
    pub failure: Option<String>,
    /// A digest of every request and response, and of the time of each.
    pub fingerprint: u64,
    pub journal: Vec<String>,
}

/// Runs `scenario` to its end, or to the first panic of any task.
pub fn simulate<F: Future<Output = ()> + 'static>(seed: u64, scenario: impl FnOnce() -> F) -> Run {
    journal::open(variable("SEED").is_some());
    let executor = Executor::enter(seed);
    let outcome = tracing::subscriber::with_default(EngineLog, || {
        let outcome = catch_unwind(AssertUnwindSafe(|| executor.run(scenario())));
        executor.leave();
        outcome
    });
    let failure = outcome.err().map(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().copied().unwrap_or("a panic").to_owned(),
    });
    let journal = journal::close();
    Run { failure, fingerprint: journal.digest(), journal: journal.lines }
}

/// Runs `scenario` with seeds `0..count`, on every core, and panics if any run fails.
///
/// `SEEDS` and `FIRST_SEED` choose others. `SEED` runs that seed alone, and prints its journal with every request in it.
pub fn for_seeds<F: Future<Output = ()> + 'static>(count: u64, scenario: impl Fn() -> F + Sync) {
    if let Some(seed) = variable("SEED") {
        let run = simulate(seed, scenario);
        println!("{}", run.journal.join("\n"));
        assert_eq!(run.failure, None);
        return;
    }
    let first = variable("FIRST_SEED").unwrap_or(0);
    let failures = failing_runs(first..first + variable("SEEDS").unwrap_or(count), &scenario);
    let Some((first_seed, first_run)) = failures.first() else { return };
    let ending = &first_run.journal[first_run.journal.len().saturating_sub(JOURNAL_LINES_SHOWN)..];
    let list: Vec<_> =
        failures.iter().map(|(seed, run)| format!("SEED={seed}: {}", run.failure.as_deref().unwrap_or(""))).collect();
    panic!("seed {first_seed} ended with:\n{}\n\n{} failed:\n{}", ending.join("\n"), list.len(), list.join("\n"));
}

fn failing_runs<F: Future<Output = ()> + 'static>(
    seeds: Range<u64>,
    scenario: &(impl Fn() -> F + Sync),
) -> Vec<(u64, Run)> {
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().unwrap().next();
    let work = || -> Vec<_> {
        let runs = std::iter::from_fn(next_seed).map(|seed| (seed, simulate(seed, scenario)));
        runs.filter(|(_, run)| run.failure.is_some()).collect()
    };
    let mut failures: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    failures.sort_by_key(|(seed, _)| *seed);
    failures
}

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}
