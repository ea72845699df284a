//! The idempotent producer, when a target's answers are lost, wrong or late.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use weir_simulation::kafka::{Batch, Codec, Record, Verdict};
use weir_simulation::runtime::{epoch_ms, for_seeds, journal, millis, seconds, sleep};
use weir_simulation::world::{Route, Rule, Setup, World};

use super::{SEEDS, any_clusters, count, once, output, pick};

const DAY_MS: i64 = 86_400_000;

#[test]
fn five_batches_whose_answers_are_lost_are_stored_once() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        world.write(0, 1);
        let instance = world.start();
        world.settle().await;

        let sent = count(&world.target, ApiKey::Produce);
        world.target.hosts().iter().for_each(|host| world.network.cut(host, instance.name()));
        for _ in 0..10 {
            world.write(0, 3);
            sleep(millis(100)).await;
        }
        assert_eq!(sent.get(), 5, "as many are under way as a broker can remember");
        world.network.reset(instance.name());
        world.network.mend_all();
        world.finish().await;
        assert_eq!(world.target.state().log(&output(0)).end, 31);
    });
}

#[test]
fn no_batch_overtakes_a_refused_first_one() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        let slow_refusal = || Verdict::refuse(ResponseError::NotLeaderOrFollower).and(Verdict::hold(sleep(seconds(1))));
        let refused = once(&world.target, ApiKey::Produce, move |_| slow_refusal());
        world.start();
        for _ in 0..40 {
            world.write(0, 2);
            sleep(millis(50)).await;
        }
        world.finish().await;
        assert_eq!(refused.get(), 1);
    });
}

#[test]
fn a_target_that_loses_acknowledged_records_is_reported_and_its_neighbour_gets_no_repeats() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { resumes_after_gaps: pick("policy", [false, true]), ..any_clusters() });
        let instance = world.start();
        for _ in 0..2 {
            world.write_to_all(3);
            world.settle().await;
        }

        let lost = once(&world.target, ApiKey::Produce, |_| Verdict::lose_response(seconds(2)));
        world.write(1, 3);
        world.until("the neighbour's outcome is unknown", || lost.get() == 1).await;
        let other_broker = (world.target.state().log(&output(1)).leader + 1) % world.setup.brokers;
        world.target.state().elect(&output(0), other_broker, 3);
        world.write_to_all(3);

        if !world.setup.resumes_after_gaps {
            instance.allow_halt();
            instance.exit().await.unwrap_err();
            world.start();
        }
        world.finish().await;
        assert!(journal::mentions(&["has lost records", r#""out0"#, "partition 0"]));
        assert_eq!(world.target.state().log(&output(1)).end, 12);
    });
}

#[test]
fn a_backfill_that_outlives_the_brokers_memory_of_it_has_no_hole() {
    for_seeds(2 * SEEDS, async || {
        let world =
            World::new(Setup { partitions: 1, exactly_once: pick("delivery", [false, true]), ..any_clusters() });
        let write_old = || {
            let age = |record| Record { timestamp: epoch_ms() - 7 * DAY_MS, ..record };
            world.write_batch(
                0,
                Batch::new(Codec::None, world.records(3).into_iter().map(age).collect()),
                Batch::encode,
            );
        };
        write_old();
        world.start();
        world.settle().await;

        // The broker forgets the producer before every request, and fails one in three, before or after the append.
        world.checker().disturb();
        let (target, mut requests) = (world.target.clone(), 0);
        world.target.intercept(move |call| {
            target.state().log(&output(0)).expire_producers(epoch_ms() - DAY_MS);
            requests += u32::from(call.api == ApiKey::Produce);
            match (call.api, requests % 6) {
                (ApiKey::Produce, 2) => Some(Verdict::lose_response(Duration::ZERO)),
                (ApiKey::Produce, 5) => Some(Verdict::hang_up()),
                _ => None,
            }
        });
        for _ in 0..40 {
            write_old();
            sleep(millis(40)).await;
        }
        world.finish().await;
    });
}

#[test]
fn a_broker_that_forgets_the_producer_between_unanswered_batches_has_lost_nothing() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        world.checker().disturb();
        // Large enough to travel as batches of their own.
        for _ in 0..6 {
            let record = Record { timestamp: epoch_ms() - 7 * DAY_MS, ..world.padded_record(40_000) };
            world.write_batch(0, Batch::new(Codec::None, vec![record]), Batch::encode);
        }
        let (target, mut requests) = (world.target.clone(), 0);
        world.target.intercept(move |call| {
            requests += u32::from(call.api == ApiKey::Produce);
            match (call.api, requests) {
                (ApiKey::Produce, 2) => return Some(Verdict::lose_response(seconds(2))),
                (ApiKey::Produce, 3) => target.state().log(&output(0)).expire_producers(epoch_ms() - DAY_MS),
                _ => {}
            }
            None
        });
        world.start();
        world.finish().await;
        assert!(world.target.state().log(&output(0)).end > 6, "no batch was sent again under a new identity");
    });
}

#[test]
fn records_of_many_partitions_share_a_request_while_the_broker_is_busy() {
    for_seeds(SEEDS, async || {
        let (routes, latency_max) = (vec![Route::new(Rule::Edit)], Duration::from_micros(100));
        let world = World::new(Setup {
            brokers: 1,
            partitions: 8,
            routes,
            latency_max,
            replication_lag: Duration::ZERO,
            ..Setup::default()
        });
        world.start();
        world.write_to_all(1);
        world.settle().await;

        let sent = count(&world.target, ApiKey::Produce);
        once(&world.target, ApiKey::Produce, |_| Verdict::hold(sleep(millis(6))));
        for partition in 0..8 {
            world.write(partition, 1);
            sleep(Duration::from_micros(600)).await;
        }
        world.settle().await;
        assert!(sent.get() <= 4, "{} requests", sent.get());
        world.finish().await;
    });
}
