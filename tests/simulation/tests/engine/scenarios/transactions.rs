//! Exactly-once delivery through crashes, zombies and requests that arrive late.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures::FutureExt;
use kafka_protocol::messages::ApiKey;
use weir_simulation::kafka::{Batch, Codec, Producer, Profile, Record, TopicPartition, Verdict};
use weir_simulation::runtime::{epoch_ms, for_seeds, millis, seconds, sleep};
use weir_simulation::world::{CHECKPOINTS, Route, Rule, Setup, World};

use super::{Count, SEEDS, once, output, pick};

/// No verification by leaders, the original protocol with it, and KIP-890.
const PROTOCOLS: [Profile; 3] = [Profile::Kafka2_8, Profile::Kafka3_9, Profile::Kafka4_3];

fn exactly_once(profile: Profile, across_clusters: bool) -> Setup {
    let routes = vec![Route::new(Rule::Mirror), Route::new(Rule::Edit)];
    Setup {
        source: profile,
        target: across_clusters.then_some(profile),
        routes,
        exactly_once: true,
        ..Setup::default()
    }
}

fn any_exactly_once() -> Setup {
    exactly_once(pick("protocol", PROTOCOLS), pick("clusters", [false, true]))
}

#[test]
fn the_producer_epoch_rolls_over_with_no_gap() {
    for_seeds(SEEDS, async || {
        let world = World::new(any_exactly_once());
        world.target.state().first_producer_epoch = i16::MAX - 3;
        for _ in 0..5 {
            world.start();
            world.write_to_all(2);
            world.settle().await;
            world.write_to_all(2);
            world.finish().await;
        }
        let mut state = world.target.state();
        let ids: BTreeSet<_> = state.log(&output(0)).entries.iter().map(|entry| entry.batch.producer.id).collect();
        assert!(ids.len() > 1, "the epochs of one id ran out");
    });
}

/// Kills the engine at the given request of a transaction, and says whether the transaction had that many.
async fn crash_at(setup: Setup, step: u32, is_served: bool) -> bool {
    const STEPS: [ApiKey; 5] =
        [ApiKey::AddPartitionsToTxn, ApiKey::Produce, ApiKey::AddOffsetsToTxn, ApiKey::TxnOffsetCommit, ApiKey::EndTxn];
    let world = World::new(Setup { partitions: 1, ..setup });
    world.write(0, 2);
    let instance = world.start();
    world.settle().await;

    // While it is open, the newest checkpoint is hidden from a `read_committed` reader.
    let (stranger, checkpoints) = (Producer { id: 999_999, epoch: 0 }, TopicPartition::new(CHECKPOINTS, 0));
    if world.setup.target.is_some() {
        let batch = Batch::new(Codec::None, vec![Record { key: Some("foreign".into()), ..Record::default() }]);
        let open = Batch { is_transactional: true, producer: stranger, base_sequence: 0, ..batch };
        world.target.state().store(&checkpoints, open, Batch::encode);
    }
    let steps = Count::default();
    let (seen, victim) = (Rc::clone(&steps), instance.clone());
    world.target.intercept(move |call| {
        if !STEPS.contains(&call.api) || call.client != victim.name() || seen.replace(seen.get() + 1) != step {
            return None;
        }
        victim.crash();
        (!is_served).then_some(Verdict::hang_up())
    });
    world.write(0, 2);
    sleep(seconds(2)).await;
    if instance.is_running() {
        instance.crash();
    }

    world.start();
    world.write(0, 2);
    sleep(seconds(15)).await;
    if world.setup.target.is_some() {
        world.target.state().store(&checkpoints, Batch::marker(stranger, false, epoch_ms()), Batch::encode);
    }
    world.finish().await;
    assert_eq!(world.target.state().log(&output(0)).committed_records().len(), 6);
    steps.get() > step
}

#[test]
fn a_crash_at_any_step_of_a_transaction_loses_and_repeats_nothing() {
    const STEPS_MAX: u32 = 8;
    for (profile, across_clusters) in PROTOCOLS.into_iter().flat_map(|profile| [(profile, false), (profile, true)]) {
        for (step, is_served) in (0..=STEPS_MAX).flat_map(|step| [(step, false), (step, true)]) {
            for_seeds(1, || async move {
                let has_struck = crash_at(exactly_once(profile, across_clusters), step, is_served).await;
                assert!(has_struck || step >= 3, "a transaction has at least three requests");
                assert!(!has_struck || step < STEPS_MAX, "a later step is left untried");
            });
        }
    }
}

#[test]
fn a_frozen_owner_commits_nothing_after_a_takeover() {
    for_seeds(3 * SEEDS, async || {
        let world = World::new(any_exactly_once());
        world.write_to_all(2);
        let zombie = world.start();
        world.settle().await;

        let (frozen, is_held) = (zombie.clone(), pick("held", [false, true]));
        let thawed = sleep(seconds(30)).shared();
        let release = thawed.clone();
        let struck = once(&world.target, pick("step", [ApiKey::Produce, ApiKey::EndTxn]), move |_| {
            frozen.freeze(seconds(30));
            if is_held { Verdict::hold(release) } else { Verdict::default() }
        });
        world.write_to_all(2);
        world.until("the owner is frozen", || struck.get() == 1).await;
        world.start();
        world.write_to_all(2);
        world.settle().await;

        // The successor keeps a transaction open while the zombie and its requests come back.
        while thawed.clone().now_or_never().is_none() {
            world.write_to_all(1);
            sleep(millis(200)).await;
        }
        for _ in 0..20 {
            world.write_to_all(1);
            sleep(millis(200)).await;
        }
        world.finish().await;
    });
}

#[test]
fn a_request_that_arrives_after_its_own_retry_tears_no_later_transaction() {
    for_seeds(3 * SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_exactly_once() });
        world.write(0, 2);
        let instance = world.start();
        world.settle().await;

        let (release, released) = futures::channel::oneshot::channel();
        let late = pick("late", [ApiKey::Produce, ApiKey::EndTxn]);
        let held = once(&world.target, late, |_| Verdict::hold(released.map(drop)));
        world.write(0, 2);
        world.settle().await;
        assert_eq!(held.get(), 1);

        // It lands in the middle of the next transaction, which its writer then fails to finish.
        let victim = instance.clone();
        once(&world.target, ApiKey::Produce, |_| {
            Verdict::hold_response(async move {
                release.send(()).unwrap();
                victim.crash();
            })
        });
        world.write(0, 2);
        instance.exit().await.unwrap_err();
        world.start();
        world.finish().await;
        let has_six = || world.target.state().log(&output(0)).committed_records().len() == 6;
        world.until("no transaction is left hanging", has_six).await;
    });
}

#[test]
fn offsets_that_arrive_after_their_transaction_do_not_block_the_next_owner() {
    for_seeds(SEEDS, async || {
        let setup =
            Setup { source: Profile::Kafka2_8, target: None, exactly_once: true, partitions: 1, ..Setup::default() };
        let world = World::new(setup);
        let late = once(&world.source, ApiKey::TxnOffsetCommit, |_| Verdict::hold(sleep(seconds(10))));
        world.write(0, 3);
        let first = world.start();
        world.settle().await;
        sleep(seconds(15)).await;
        first.crash();
        world.write(0, 3);
        world.start();
        world.finish().await;
        assert_eq!(late.get(), 1);
    });
}
