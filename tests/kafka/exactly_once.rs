//! `delivery = "exactly_once"`, within one cluster and across two, on both transaction protocols.

use std::sync::{Arc, OnceLock};

use kafka_protocol::messages::ApiKey;
use rustix::process::Signal;
use weir_tests::{Config, Counter, Kafka, Proxy, Record, Reply, Scene, Tally, chaos, numbered};

use crate::EVERY_NUMBER;
use crate::producing::check_that_refused_records_are_isolated;

const STEPS: [ApiKey; 6] = [
    ApiKey::InitProducerId,
    ApiKey::AddPartitionsToTxn,
    ApiKey::Produce,
    ApiKey::AddOffsetsToTxn,
    ApiKey::TxnOffsetCommit,
    ApiKey::EndTxn,
];

/// Makes each of the functions below a test for one pair of clusters.
macro_rules! layout {
    ($name:ident, $source:ident, $target:ident) => {
        mod $name {
            layout!(@tests $source, $target:
                a_kill_at_any_step_of_a_transaction_repeats_nothing
                a_lost_response_at_any_step_of_a_transaction_repeats_nothing
                a_frozen_owner_commits_nothing_after_a_takeover
                refused_records_become_letters_once
            );
        }
    };
    (@tests $source:ident, $target:ident: $($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::$test(super::Kafka::$source(), super::Kafka::$target());
        }
    )*};
}

layout!(one_cluster, target, target);
layout!(two_clusters, source, target);
layout!(one_cluster_before_kip_890, with_original_transactions, with_original_transactions);
layout!(two_clusters_before_kip_890, source, with_original_transactions);

fn config(scene: &Scene) -> Config {
    scene.config().exactly_once().when(EVERY_NUMBER)
}

/// Copies a first few records, and returns them with the steps that Weir's transactions take on this cluster.
fn learn_steps(scene: &Scene, config: &Config, proxy: &Proxy) -> (Vec<Record>, Vec<ApiKey>) {
    let records = numbered(0..20, 2);
    scene.source.write(&records);
    config.run_to_end().exits(0);
    let steps: Vec<_> = STEPS.into_iter().filter(|step| proxy.count(*step) > 0).collect();
    assert!(steps.contains(&ApiKey::EndTxn));
    (records, steps)
}

fn write_more(scene: &Scene, records: &mut Vec<Record>) {
    let more = numbered(records.len() as u64..records.len() as u64 + 20, 2);
    scene.source.write(&more);
    records.extend(more);
}

fn a_kill_at_any_step_of_a_transaction_repeats_nothing(source: &Kafka, target: &Kafka) {
    let (scene, proxy) = (Scene::between(source, target, 2), Proxy::to(target));
    let config = config(&scene).instance("only").via(scene.target_cluster(), &proxy);
    let (mut records, steps) = learn_steps(&scene, &config, &proxy);

    for (step, is_served) in steps.into_iter().flat_map(|step| [(step, false), (step, true)]) {
        write_more(&scene, &mut records);
        let (reached, count_reached) = Counter::pair();
        proxy.on(step, move |call| {
            if is_served {
                call.forward();
            }
            count_reached.bump();
            Reply::Silence
        });
        config.start().until(&format!("{step:?}"), || reached.get() > 0);
    }

    proxy.heal();
    config.run_to_end().exits(0);
    scene.assert_delivered(&records);
}

fn a_lost_response_at_any_step_of_a_transaction_repeats_nothing(source: &Kafka, target: &Kafka) {
    let (scene, proxy) = (Scene::between(source, target, 2), Proxy::to(target));
    let config = config(&scene).via(scene.target_cluster(), &proxy);
    let (mut records, steps) = learn_steps(&scene, &config, &proxy);

    for step in steps {
        write_more(&scene, &mut records);
        let (calls, count_call) = Counter::pair();
        proxy.on(step, move |call| {
            let reply = call.forward();
            if count_call.bump() == 0 { Reply::HangUp } else { reply }
        });
        config.run_to_end().exits(0);
        assert!(calls.get() > 0);
    }

    scene.assert_delivered(&records);
}

fn a_frozen_owner_commits_nothing_after_a_takeover(source: &Kafka, target: &Kafka) {
    for step in [ApiKey::Produce, ApiKey::EndTxn] {
        let (scene, proxy) = (Scene::between(source, target, 2), Proxy::to(target));
        let config = config(&scene).with("source.session_timeout = '5s'");
        let mut records = numbered(0..20, 2);
        let mut zombie = scene.start_after(&records, &config.via(scene.target_cluster(), &proxy));
        scene.target.wait_for_transactions();
        // The zombie's request is held up in the network, and reaches the broker after the takeover.
        let (gate, (held, count_held)) = (Arc::new(OnceLock::new()), Counter::pair());
        let opened = gate.clone();
        proxy.on(step, move |call| {
            count_held.bump();
            opened.wait();
            call.forward()
        });
        write_more(&scene, &mut records);
        zombie.until(&format!("{step:?}"), || held.get() > 0);
        zombie.signal(Signal::STOP);

        let mut successor = config.start();
        scene.catch_up(&mut successor);
        write_more(&scene, &mut records);
        gate.get_or_init(|| ());
        zombie.signal(Signal::CONT);

        zombie.until("the zombie to rejoin", || scene.group.members().len() == 2);
        write_more(&scene, &mut records);
        scene.finish(successor);
        zombie.stop().exits(0);
        scene.assert_delivered(&records);
    }
}

fn refused_records_become_letters_once(source: &Kafka, target: &Kafka) {
    let scene = Scene::bare_between(source, target);
    check_that_refused_records_are_isolated(&scene, &config(&scene));
}

#[test]
fn another_writers_open_transaction_does_not_hide_the_newest_checkpoint() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..300, 1);
    let weir = scene.start_after(&records[..100], &config(&scene));
    let checkpoints = scene.beside_target("checkpoints");
    let stranger = checkpoints.writer(&[("transactional.id", &format!("{}-stranger", scene.name))]);
    let noise = (0..checkpoints.partitions()).map(|partition| Record::new("stranger", "noise").in_partition(partition));
    stranger.begin().write(noise);
    scene.source.write(&records[100..200]);
    scene.finish(weir);
    // Across clusters the group's offsets are only for display.
    scene.group.reset_to(0);
    scene.source.write(&records[200..]);

    let mut successor = config(&scene).via("target", &proxy).start();
    successor.until("it to wait for the stranger", || proxy.count(ApiKey::Fetch) > 3);
    stranger.abort();

    scene.finish(successor);
    scene.assert_delivered(&records);
}

#[test]
fn a_pipeline_that_turns_to_exactly_once_and_back_goes_on_where_it_was() {
    let scene = Scene::new(2);
    let records = numbered(0..300, 2);

    for (config, third) in [scene.config(), config(&scene), scene.config()].iter().zip(records.chunks(100)) {
        scene.source.write(third);
        config.run_to_end().exits(0);
    }

    scene.assert_delivered(&records);
}

#[test]
fn two_instances_that_are_killed_at_random_deliver_each_record_once() {
    for source in [Kafka::source(), Kafka::target()] {
        let scene = Scene::between(source, Kafka::target(), chaos::PARTITIONS);

        let report = chaos::run(&[(&scene, config(&scene))], 30_000, 2, &mut fastrand::Rng::with_seed(1));

        assert_eq!(report.tallies, [Tally::perfect(30_000)]);
    }
}
