//! The random world, and proof that it replays and that its checker can fail.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, OffsetCommitRequest, ProduceResponse};
use weir_simulation::kafka::Verdict;
use weir_simulation::runtime::{for_seeds, seconds, simulate, sleep};
use weir_simulation::world::{Setup, World, chaos};

#[test]
fn every_promise_holds_under_random_faults() {
    for_seeds(200, || chaos(|_| {}));
}

#[test]
fn a_seed_replays_exactly() {
    let run = |seed| simulate(seed, || chaos(|_| {}));
    let first_runs: Vec<_> = (0..4).map(run).collect();
    for (seed, first_run) in (0..).zip(&first_runs) {
        assert_eq!(&run(seed), first_run, "seed {seed}");
    }
    assert!(first_runs.windows(2).all(|pair| pair[0].fingerprint != pair[1].fingerprint));
}

/// The failure of a quiet copy, with `shim` between the engine and the brokers.
fn failure_with(setup: Setup, shim: fn(&World)) -> String {
    let run = simulate(0, async move || {
        let world = World::new(setup);
        shim(&world);
        world.write_to_all(3);
        world.start();
        world.finish().await;
    });
    run.failure.expect("the checker objects")
}

/// Tells the engine that batches are written which never were, so that it commits too early.
fn acknowledge_unwritten_batches(world: &World) {
    world.target.intercept(|call| {
        let pretend = |response: &mut ProduceResponse| {
            let answers = response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
            answers.for_each(|answer| (answer.error_code, answer.base_offset) = (0, 0));
        };
        (call.api == ApiKey::Produce)
            .then(|| Verdict::refuse(ResponseError::NotEnoughReplicas).and(call.rewrite(pretend)))
    });
}

#[test]
fn the_checker_catches_a_commit_of_records_that_were_never_written() {
    let failure = failure_with(Setup::default(), acknowledge_unwritten_batches);
    assert!(failure.contains("the commit of orders/") && failure.contains("has not delivered"), "{failure}");
}

#[test]
fn the_checker_catches_a_commit_that_is_one_record_ahead() {
    let advance_commits = |world: &World| {
        world.target.intercept(|call| (call.api == ApiKey::Produce).then(|| Verdict::hold(sleep(seconds(1)))));
        world.source.intercept(|call| {
            let mut request = call.request::<OffsetCommitRequest>()?;
            request
                .topics
                .iter_mut()
                .flat_map(|topic| &mut topic.partitions)
                .for_each(|commit| commit.committed_offset += 1);
            Some(call.substitute(&request))
        });
    };
    let failure = failure_with(Setup::default(), advance_commits);
    assert!(failure.contains("the commit of orders/") && failure.contains("has not delivered"), "{failure}");
}

#[test]
fn the_checker_catches_a_repeat() {
    let forget_producer_and_answer = |world: &World| {
        let (target, mut has_struck) = (world.target.clone(), false);
        world.target.intercept(move |call| {
            let mut state = target.state();
            state.partitions().iter().for_each(|partition| state.log(partition).expire_producers(i64::MAX));
            let strikes = call.api == ApiKey::Produce && !std::mem::replace(&mut has_struck, true);
            strikes.then(|| call.disguise_produce(ResponseError::RequestTimedOut))
        });
    };
    let failure = failure_with(Setup::default(), forget_producer_and_answer);
    assert!(failure.contains("out0 repeated record"), "{failure}");
}
