//! Clusters that throttle, stall, change their brokers, or are not Apache Kafka.

use std::cell::Cell;
use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, MetadataResponse};
use weir_simulation::kafka::{Profile, TopicPartition, Verdict};
use weir_simulation::runtime::{for_seeds, millis, now, seconds, sleep};
use weir_simulation::world::{PIPELINE, Route, Rule, Setup, Target, World, route_name};

use super::{SEEDS, any_clusters, once, output, pick, source};

#[test]
fn a_throttle_longer_than_the_request_timeout_is_waited_out() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        world.write(0, 1);
        world.start();
        world.settle().await;

        let (cluster, api) = pick("throttled", [(&world.source, ApiKey::Fetch), (&world.target, ApiKey::Produce)]);
        let (requests, reconnected) = (Rc::new(Cell::new(None)), Rc::new(Cell::new(false)));
        let (throttled_at, too_soon) = (requests.clone(), reconnected.clone());
        // A muted connection reads nothing, so a request in that time has come by a new one.
        cluster.intercept(move |call| match throttled_at.get() {
            _ if call.api != api => None,
            None => throttled_at.replace(Some(now())).is_none().then_some(Verdict::throttle(seconds(8))),
            Some(start) => {
                too_soon.update(|too_soon| too_soon || now() < start + seconds(8));
                None
            }
        });
        for _ in 0..10 {
            world.write(0, 1);
            sleep(millis(300)).await;
        }
        world.finish().await;
        assert!(requests.get().is_some() && !reconnected.get());
    });
}

#[test]
fn a_silent_target_broker_holds_up_neither_other_routes_nor_the_group() {
    for_seeds(SEEDS, async || {
        let route = Route { target: Target::Lenient { partitions: 1 }, ..Route::new(Rule::Mirror) };
        let world = World::new(Setup { partitions: 1, routes: vec![route, route], ..any_clusters() });
        let (stalled, flowing) = (output(0), TopicPartition::new(&route_name(1), 0));
        world.target.state().elect(&stalled, 1, 0);
        world.target.state().elect(&flowing, 2, 0);
        world.write(0, 1);
        let instance = world.start();
        world.settle().await;
        let membership = world.source.state().stable_generation(PIPELINE);

        world.network.cut(instance.name(), "target-1");
        world.write(0, 5);
        sleep(seconds(90)).await;
        assert_eq!(world.target.state().log(&flowing).end, 6);
        assert_eq!(world.source.state().committed_offset(PIPELINE, &source(0)), Some(1));
        assert_eq!(world.source.state().stable_generation(PIPELINE), membership);
        world.network.mend_all();
        world.write(0, 5);
        world.finish().await;
    });
}

#[test]
fn stale_metadata_does_not_stop_the_copy() {
    for_seeds(SEEDS, async || {
        let world = World::new(any_clusters());
        world.write_to_all(1);
        world.start();
        world.settle().await;
        world.clusters().iter().for_each(|cluster| cluster.state().freeze_metadata(seconds(3600)));
        for _ in 0..4 {
            for mut state in world.clusters().iter().map(|cluster| cluster.state()) {
                state.partitions().iter().for_each(|partition| state.move_leader(partition));
            }
            world.write_to_all(3);
            world.settle().await;
        }
        world.finish().await;
    });
}

#[test]
fn a_broker_that_denies_the_source_for_a_moment_does_not_end_the_copy() {
    for_seeds(SEEDS, async || {
        let adjust = |pipeline: &mut weir_config::Pipeline| pipeline.source.refresh = seconds(1);
        let world = World::new(Setup { adjust, ..any_clusters() });
        world.write_to_all(1);
        world.start();
        world.settle().await;

        let (end, denials) = (now() + millis(2500), Rc::new(Cell::new(0)));
        let counted = denials.clone();
        world.source.intercept(move |call| {
            (call.api == ApiKey::Metadata && now() < end).then(|| {
                counted.set(counted.get() + 1);
                call.rewrite(|response: &mut MetadataResponse| {
                    for topic in &mut response.topics {
                        (topic.error_code, topic.partitions) = (ResponseError::UnknownTopicOrPartition.code(), vec![]);
                    }
                })
            })
        });
        for _ in 0..10 {
            world.write_to_all(2);
            sleep(seconds(1)).await;
        }
        world.finish().await;
        assert!(denials.get() > 0);
    });
}

#[test]
fn brokers_may_all_be_replaced_by_other_versions_at_other_addresses() {
    for_seeds(SEEDS, async || {
        let versions = [Profile::Kafka2_8, Profile::Kafka3_9, Profile::Kafka4_0];
        let (before, after) = (pick("before", versions), pick("after", versions));
        let world = World::new(Setup { source: before, target: Some(before), ..Setup::default() });
        world.write_to_all(1);
        world.start();
        world.settle().await;

        // Only the name in the config still leads anywhere, and to a broker with another id.
        for cluster in world.clusters() {
            (0..3).for_each(|broker| cluster.stop_broker(broker));
            cluster.start_broker(1, &format!("new-{}-1", cluster.name()), after);
            cluster.start_broker(7, &format!("{}-0", cluster.name()), after);
            [0, 2].into_iter().for_each(|broker| cluster.stop_broker(broker));
        }
        world.write_to_all(3);
        world.finish().await;
    });
}

#[test]
fn another_cluster_behind_the_same_addresses_is_refused() {
    for_seeds(SEEDS, async || {
        let world = World::new(any_clusters());
        world.write_to_all(1);
        let instance = world.start();
        world.settle().await;

        let swapped = pick("swapped", world.clusters());
        (0..3).for_each(|broker| swapped.stop_broker(broker));
        swapped.state().id = "an-impostor".to_owned();
        world.write_to_all(3);
        sleep(seconds(pick("downtime", [0, 10]))).await;
        (0..3).for_each(|broker| swapped.restart_broker(broker));
        instance.allow_halt();
        let error = instance.exit().await.unwrap_err();
        assert!(error.contains("an-impostor"), "{error}");
        assert_eq!(world.target.state().log(&output(0)).end, 1, "nothing is copied from it or to it");
    });
}

/// Copies records of every shape through a lost response and a handover.
async fn copy_between(source: Profile, target: Option<Profile>, exactly_once: bool) {
    let route = |rule| Route { target: Target::Lenient { partitions: 2 }, ..Route::new(rule) };
    let routes = vec![route(Rule::Mirror), route(Rule::Edit)];
    let world = World::new(Setup { source, target, routes, exactly_once, ..Setup::default() });
    if source == Profile::EventHubs {
        world.source.state().create_topic(weir_simulation::world::DEAD_LETTERS, 1, &[]);
    }
    let lost = once(&world.target, ApiKey::Produce, |_| Verdict::lose_response(millis(0)));
    for _ in 0..2 {
        (0..40).for_each(|_| world.write_anything());
        world.start();
        world.finish().await;
    }
    assert_eq!(lost.get(), 1);
}

#[test]
fn redpanda_serves_as_source_and_as_target() {
    let (redpanda, kafka) = (Profile::Redpanda, Profile::Kafka4_3);
    for (source, target) in [(redpanda, None), (redpanda, Some(kafka)), (kafka, Some(redpanda))] {
        for exactly_once in [false, true] {
            for_seeds(2, || copy_between(source, target, exactly_once));
        }
    }
}

#[test]
fn event_hubs_serves_as_source_and_as_target() {
    let (event_hubs, kafka) = (Profile::EventHubs, Profile::Kafka4_3);
    for (source, target) in [(event_hubs, None), (event_hubs, Some(kafka)), (kafka, Some(event_hubs))] {
        for_seeds(4, || copy_between(source, target, false));
    }
}

#[test]
fn a_topic_is_created_although_a_broker_was_missing_at_the_first_try() {
    for_seeds(SEEDS, async || {
        let world = World::new(any_clusters());
        let refused =
            once(&world.source, ApiKey::CreateTopics, |_| Verdict::refuse(ResponseError::InvalidReplicationFactor));
        world.write_to_all(3);
        world.start();
        world.finish().await;
        assert_eq!(refused.get(), 1);
    });
}
