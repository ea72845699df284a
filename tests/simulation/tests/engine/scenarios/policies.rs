//! What routes do in an outage that uses up `[retry]`, and at a bad record, when they are not left at their defaults.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use weir_config::{OnError, OnOutage};
use weir_simulation::kafka::{Batch, Codec, Record, Verdict};
use weir_simulation::runtime::{for_seeds, millis, now, seconds, sleep};
use weir_simulation::world::{PIPELINE, Route, Rule, Setup, Target, World};

use super::{SEEDS, any_clusters, once, output, pick, source};

/// For half a minute the target refuses every batch, or has no brokers at all.
async fn suffer_an_outage(world: &World) {
    let end = now() + seconds(30);
    let errors = [ResponseError::NotEnoughReplicas, ResponseError::TopicAuthorizationFailed];
    match pick("outage", [Some(errors[0]), Some(errors[1]), None]) {
        Some(error) => world
            .target
            .intercept(move |call| (call.api == ApiKey::Produce && now() < end).then(|| Verdict::refuse(error))),
        None => (0..3).for_each(|broker| world.target.stop_broker(broker)),
    }
    sleep(millis(100)).await;
    while now() < end {
        world.write_to_all(2);
        sleep(seconds(1)).await;
    }
    (0..3).for_each(|broker| world.target.restart_broker(broker));
}

#[test]
fn an_outage_pauses_the_route_and_dead_letters_nothing() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { exactly_once: pick("delivery", [false, true]), ..any_clusters() });
        world.write_to_all(1);
        world.start();
        world.settle().await;
        suffer_an_outage(&world).await;
        world.finish().await;
        assert_eq!(world.checker().dead_letters(), 0);
    });
}

#[test]
fn an_outage_diverts_only_records_that_were_never_written() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { diverts_in_outages: true, ..any_clusters() });
        world.write_to_all(1);
        world.start();
        world.settle().await;

        // This batch is in the log, though the engine is not told so until the outage is over.
        once(&world.target, ApiKey::Produce, |call| call.disguise_produce(ResponseError::RequestTimedOut));
        world.write(0, 2);
        world.until("it is written", || world.checker().first_owed(&source(0)).is_none()).await;
        suffer_an_outage(&world).await;
        world.write_to_all(2);
        world.finish().await;
        assert!(world.checker().dead_letters() > 0);
    });
}

#[test]
fn a_route_whose_records_are_diverted_shows_its_outage() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { diverts_in_outages: true, ..any_clusters() });
        world.write_to_all(1);
        let instance = world.start();
        world.settle().await;

        let end = now() + seconds(60);
        let refusal = || Verdict::refuse(ResponseError::NotEnoughReplicas);
        world.target.intercept(move |call| (call.api == ApiKey::Produce && now() < end).then(refusal));
        world.write_to_all(2);
        world.settle().await;
        assert!(world.checker().dead_letters() > 0);
        assert!(instance.status().outages.iter().any(|outage| outage.exhausted));
        world.until("the outage is no longer shown", || instance.status().outages.is_empty()).await;
        world.finish().await;
    });
}

#[test]
fn an_outage_halts_a_route_that_asks_for_it() {
    for_seeds(SEEDS, async || {
        let adjust = |pipeline: &mut weir_config::Pipeline| pipeline.routes[0].on_outage = OnOutage::Halt;
        let world = World::new(Setup { adjust, exactly_once: pick("delivery", [false, true]), ..any_clusters() });
        world.write_to_all(1);
        let instance = world.start();
        world.settle().await;
        instance.allow_halt();
        suffer_an_outage(&world).await;
        let error = instance.exit().await.unwrap_err();
        assert!(error.contains("on_outage"), "{error}");
        world.start();
        world.finish().await;
    });
}

#[test]
fn a_bad_record_halts_the_copy_and_nothing_passes_it() {
    for_seeds(2 * SEEDS, async || {
        let route =
            Route { target: Target::Strict { partitions: 1 }, ..Route::new(pick("rule", [Rule::Mirror, Rule::Edit])) };
        let adjust = |pipeline: &mut weir_config::Pipeline| pipeline.routes[0].on_error = OnError::Halt;
        let exactly_once = pick("delivery", [false, true]);
        let world = World::new(Setup { partitions: 1, routes: vec![route], adjust, exactly_once, ..any_clusters() });
        world.write(0, 3);
        let instance = world.start();
        world.settle().await;

        let mut records = world.records(5);
        records[2] = Record { key: None, ..records[2].clone() };
        world.write_batch(0, Batch::new(Codec::None, records), Batch::encode);
        for _ in 0..pick("followers", [0, 1, 4]) {
            sleep(millis(1)).await;
            world.write(0, 2);
        }
        instance.allow_halt();
        let error = instance.exit().await.unwrap_err();
        assert!(error.contains("orders") && error.contains("offset 5"), "{error}");

        sleep(seconds(1)).await;
        let copied = world.target.state().log(&output(0)).committed_records().len() as i64;
        assert!(copied <= 5, "{copied} records were copied");
        assert_eq!(world.source.state().committed_offset(PIPELINE, &source(0)), Some(copied));
    });
}
