//! A source whose log no longer holds the position, and a follower that only seems not to.

use std::rc::Rc;

use kafka_protocol::messages::ApiKey;
use weir_simulation::kafka::Profile;
use weir_simulation::runtime::{for_seeds, journal, seconds, sleep};
use weir_simulation::world::{Setup, World};

use super::{Count, SEEDS, any_clusters, pick, source};

/// Copies offsets 0 to 9, lets `damage` change the log with the engine running or stopped, and checks the policy.
async fn meet_a_gap(damage: fn(&World), lost_offsets: &str) {
    let (resumes_after_gaps, exactly_once) = (pick("policy", [false, true]), pick("delivery", [false, true]));
    let world = World::new(Setup { partitions: 1, resumes_after_gaps, exactly_once, ..any_clusters() });
    world.write(0, 4);
    world.write(0, 6);
    let mut instance = world.start();
    world.settle().await;
    if pick("stopped", [false, true]) {
        world.finish().await;
    }
    damage(&world);
    if !instance.is_running() {
        instance = world.start();
    }

    if resumes_after_gaps {
        world.finish().await;
        assert!(journal::mentions(&["ERROR gap in", "orders", lost_offsets]));
    } else {
        instance.allow_halt();
        let error = instance.exit().await.unwrap_err();
        assert!(error.contains("orders") && error.contains(lost_offsets), "{error}");
    }
}

#[test]
fn an_unclean_election_is_reported_and_no_rewritten_offset_is_skipped() {
    let rewrite = |world: &World| {
        let leader = (world.source.state().log(&source(0)).leader + 1) % world.setup.brokers;
        world.source.state().elect(&source(0), leader, 4);
        world.checker().forgive(&source(0), 4..10);
        (0..pick("refill", [1, 2, 5])).for_each(|_| world.write(0, 3));
    };
    for_seeds(4 * SEEDS, || meet_a_gap(rewrite, "offsets 4 to 9"));
}

#[test]
fn retention_that_overtakes_the_position_is_reported() {
    let overtake = |world: &World| {
        world.write(0, 5);
        world.write(0, 5);
        // In mid-batch, as DeleteRecords can leave it.
        world.source.state().log(&source(0)).start = 17;
        world.checker().forgive(&source(0), 10..17);
    };
    for_seeds(2 * SEEDS, || meet_a_gap(overtake, "offsets 10 to 16"));
}

#[test]
fn out_of_range_from_a_lagging_follower_resets_nothing() {
    for_seeds(SEEDS, async || {
        let source_profile = pick("source", [Profile::Kafka2_8, Profile::Kafka4_3, Profile::Redpanda]);
        let world = World::new(Setup { source: source_profile, partitions: 1, has_rack: true, ..any_clusters() });
        world.source.state().elect(&source(0), 1, 0);
        let follower_fetches = Count::default();
        let seen = Rc::clone(&follower_fetches);
        world.source.intercept(move |call| {
            seen.update(|seen| seen + u32::from(call.api == ApiKey::Fetch && call.broker == 0));
            None
        });
        world.write(0, 4);
        world.write(0, 6);
        world.start();
        world.settle().await;
        assert!(follower_fetches.get() > 0, "the nearby follower is read");

        world.source.state().log(&source(0)).follower_end = Some(4);
        world.write(0, 5);
        world.settle().await;
        sleep(seconds(3)).await;
        world.finish().await;
    });
}
