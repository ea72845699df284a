//! Membership and committed offsets.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use weir_simulation::kafka::Verdict;
use weir_simulation::runtime::{between, for_seeds, millis, random_stream, seconds, sleep};
use weir_simulation::world::{PIPELINE, Setup, World};

use super::{SEEDS, any_clusters, count, once, pick, source};

async fn write_for_a_while(world: &World) {
    for _ in 0..20 {
        world.write_to_all(2);
        sleep(millis(100)).await;
    }
}

#[test]
fn rebalances_and_coordinator_moves_under_load_repeat_nothing() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 4, cores: 2, replication_lag: millis(80), ..any_clusters() });
        let members = || world.source.state().stable_generation(PIPELINE).map(|(_, members)| members);
        let first = world.start();
        for expected in [2, 1] {
            write_for_a_while(&world).await;
            let cluster = world.source.clone();
            let moved = once(&world.source, ApiKey::OffsetCommit, move |_| {
                Verdict::hold_response(async move { cluster.state().move_coordinator() })
            });
            write_for_a_while(&world).await;
            assert_eq!(moved.get(), 1);
            if expected == 2 {
                drop(world.start())
            } else {
                first.stop()
            }
            while members() != Some(expected) {
                write_for_a_while(&world).await;
            }
            (0..3).for_each(|_| world.write_to_all(2));
            sleep(seconds(10)).await;
        }
        world.finish().await;
        assert!(!world.checker().is_disturbed(), "nothing excused a repeat or a commit that went back");
    });
}

#[test]
fn an_offset_is_committed_within_a_second_of_its_delivery() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { exactly_once: pick("delivery", [false, true]), ..any_clusters() });
        let mut random = random_stream("pauses");
        world.write_to_all(1);
        world.start();
        world.settle().await;
        for _ in 0..5 {
            sleep(between(&mut random, millis(0), seconds(1))).await;
            world.write(0, 1);
            world.until("it arrives", || world.checker().first_owed(&source(0)).is_none()).await;
            sleep(seconds(1)).await;
            assert_eq!(world.lag(), None);
        }
    });
}

#[test]
fn a_static_member_restarts_without_a_rebalance() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 4, static_members: true, ..any_clusters() });
        let restarted = pick("member", [world.start(), world.start()]);
        write_for_a_while(&world).await;
        sleep(seconds(10)).await;
        let membership = world.source.state().stable_generation(PIPELINE);
        restarted.stop();
        assert_eq!(restarted.exit().await, Ok(()));
        world.start();
        write_for_a_while(&world).await;
        world.settle().await;
        assert_eq!(world.source.state().stable_generation(PIPELINE), membership);
    });
}

#[test]
fn a_static_member_that_restarts_in_mid_handover_leaves_no_partition_unowned() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 4, static_members: true, ..any_clusters() });
        world.write_to_all(1);
        let owner = world.start();
        world.settle().await;

        // Its first join learns what to release, and its second would hand that on.
        let (victim, mut joins) = (owner.clone(), 0);
        world.source.intercept(move |call| {
            let is_its_join = call.api == ApiKey::JoinGroup && call.client == victim.name();
            joins += u32::from(is_its_join);
            (is_its_join && joins == 2).then(|| {
                victim.crash();
                Verdict::hang_up()
            })
        });
        world.start();
        owner.exit().await.unwrap_err();
        world.start();
        world.write_to_all(1);
        world.finish().await;
    });
}

#[test]
fn an_idle_partition_keeps_its_offset_past_the_retention_of_offsets() {
    for_seeds(2, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        world.write(0, 3);
        world.start();
        world.settle().await;
        sleep(seconds(90)).await;
        world.source.state().expire_offsets(seconds(60));
        assert_eq!(world.source.state().committed_offset(PIPELINE, &source(0)), Some(3));
    });
}

#[test]
fn a_static_member_outlives_a_fencing_that_is_meant_for_no_live_process() {
    for api in [ApiKey::SyncGroup, ApiKey::OffsetCommit] {
        for_seeds(SEEDS, || async move {
            let world = World::new(Setup { static_members: true, ..any_clusters() });
            let fenced = once(&world.source, api, |_| Verdict::refuse(ResponseError::FencedInstanceId));
            world.write_to_all(3);
            let instance = world.start();
            world.settle().await;
            assert!(fenced.get() == 1 && instance.is_running());
        });
    }
}

#[test]
fn partitions_that_the_assignor_did_not_see_are_asked_for_until_they_come() {
    for_seeds(SEEDS, async || {
        let world = World::new(any_clusters());
        let (joins, syncs) = (count(&world.source, ApiKey::JoinGroup), count(&world.source, ApiKey::SyncGroup));
        world.source.intercept(move |call| {
            let is_blind = call.api == ApiKey::Metadata && joins.get() > 0 && syncs.get() < 3;
            is_blind.then(|| Verdict::refuse(ResponseError::LeaderNotAvailable))
        });
        world.write_to_all(3);
        world.start();
        world.finish().await;
    });
}

#[test]
fn a_commit_that_arrives_behind_a_later_one_is_made_good() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        world.write(0, 1);
        world.start();
        world.settle().await;
        world.checker().disturb();
        once(&world.source, ApiKey::OffsetCommit, |_| Verdict::hold(sleep(seconds(10))));
        write_for_a_while(&world).await;
        world.until("the later commit", || world.lag().is_none()).await;
        world.until("the late one", || world.lag().is_some()).await;
        world.finish().await;
    });
}

#[test]
fn a_static_member_outlives_its_own_first_join_arriving_late() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { static_members: true, ..any_clusters() });
        world.checker().disturb();
        let late = once(&world.source, ApiKey::JoinGroup, |_| Verdict::hold(sleep(seconds(10))));
        let instance = world.start();
        world.until("the first join", || late.get() == 1).await;
        world.network.reset(instance.name());
        sleep(seconds(20)).await;
        world.write_to_all(3);
        world.settle().await;
        assert!(instance.is_running());
    });
}
