//! Several instances in one consumer group.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kafka_protocol::messages::{ApiKey, OffsetCommitRequest, OffsetCommitResponse};
use local_kafka::Tool;
use weir_tests::{Config, Counter, Kafka, Proxy, Reply, Scene, Trio, Weir, chaos, numbered};

/// Starts an instance and waits until the group is stable with `members` in it.
fn join(scene: &Scene, config: &Config, members: usize) -> Weir {
    let mut weir = config.start();
    weir.until("the group to settle", || scene.group.members().len() == members);
    weir
}

#[test]
fn kafkas_own_tool_shows_the_members_and_their_lag() {
    let scene = Scene::new(4);
    let mut first = scene.start_after(&numbered(0..400, 4), &scene.config());
    let second = join(&scene, &scene.config(), 2);
    let describe = || -> Vec<Vec<String>> {
        let table = Kafka::source().tool(Tool::ConsumerGroups, ["--describe", "--group", &scene.name]).unwrap();
        let rows = table.lines().filter(|line| line.contains(&scene.source.name));
        rows.map(|row| row.split_whitespace().map(String::from).collect()).collect()
    };
    // The columns are group, topic, partition, offset, end, lag and member.
    first.until("two members with two partitions each and no lag", || {
        let rows = describe();
        let members: BTreeSet<_> = rows.iter().map(|row| &row[6]).collect();
        let has_two = |member: &&String| *member != "-" && rows.iter().filter(|row| row[6] == **member).count() == 2;
        members.len() == 2 && members.iter().all(has_two) && rows.iter().all(|row| row[3..6] == ["100", "100", "0"])
    });

    first.stop().exits(0);
    second.stop().exits(0);
    scene.source.write(numbered(400..428, 4));

    assert_eq!(describe().iter().map(|row| &*row[5]).collect::<Vec<_>>(), ["7"; 4]);
}

#[test]
fn instances_come_and_go_under_load_and_nothing_is_repeated() {
    let scene = Scene::new(6);
    let config = scene.config();

    let records = scene.source.feed(|| {
        let mut first = join(&scene, &config, 1);
        scene.advance(&mut first);
        let mut second = join(&scene, &config, 2);
        scene.advance(&mut second);
        let mut third = join(&scene, &config, 3);
        first.stop().exits(0);
        scene.advance(&mut third);
        third.stop().exits(0);
        scene.advance(&mut second);
        second.stop().exits(0);
    });

    config.run_to_end().exits(0);
    scene.assert_delivered(&records);
}

#[test]
fn killed_instances_are_replaced_and_nothing_is_lost_or_reordered() {
    let scene = Scene::new(chaos::PARTITIONS);

    let report = chaos::run(&[(&scene, scene.config())], 30_000, 2, &mut fastrand::Rng::with_seed(1));

    assert_eq!((report.tallies[0].lost, report.tallies[0].reordered), (0, 0));
}

#[test]
fn a_static_member_restarts_without_a_rebalance() {
    let scene = Scene::new(4);
    let records = numbered(0..800, 4);
    let proxy = Proxy::to(Kafka::source());
    let mut staying = scene.start_after(&records[..400], &scene.config().instance("a").via("source", &proxy));
    let leaving = join(&scene, &scene.config().instance("b"), 2);
    // Handing over takes a second round of joining, which is over once the newcomer has its partitions.
    staying.until("the handover", || scene.group.shares() == [2, 2]);
    let joins = proxy.count(ApiKey::JoinGroup);

    leaving.stop().exits(0);
    scene.source.write(&records[400..]);
    let mut returned = scene.config().instance("b").start();

    scene.catch_up(&mut returned);
    assert_eq!(proxy.count(ApiKey::JoinGroup), joins);
    scene.assert_delivered(&records);
}

#[test]
fn a_second_process_with_the_same_instance_id_stops_the_first() {
    let scene = Scene::new(1);
    let config = scene.config().instance("twin");
    let first = join(&scene, &config, 1);

    let second = config.start();

    first.wait().exits(1).logs("instance_id");
    let records = numbered(0..100, 1);
    scene.source.write(&records);
    scene.finish(second);
    scene.assert_delivered(&records);
}

#[test]
fn membership_survives_a_blocked_target() {
    const SESSION: Duration = Duration::from_secs(8);
    let scene = Scene::new(2);
    let records = numbered(0..5000, 2);
    let proxy = Proxy::to(Kafka::target());
    let config = scene.config().via("target", &proxy).with(&format!("source.session_timeout = '{SESSION:?}'"));
    let mut weir = scene.start_after(&records[..100], &config);
    let members = scene.group.members();

    proxy.intercept(|_| Reply::Silence);
    scene.source.write(&records[100..]);
    let blocked = Instant::now();
    weir.until("more than a session to pass", || blocked.elapsed() > SESSION * 3 / 2);

    assert_eq!((members.len(), scene.group.members()), (1, members));
    proxy.heal();
    proxy.cut();
    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn commits_never_go_back_when_the_coordinator_dies_amid_rebalances() {
    let trio = Trio::take();
    let scene = Scene::between(&trio, Kafka::target(), 4);
    let proxy = Proxy::to(&trio);
    let (regressions, count_regression) = Counter::pair();
    let accepted = Arc::new(Mutex::new(HashMap::new()));
    proxy.on(ApiKey::OffsetCommit, move |call| {
        let mut accepted = accepted.lock().unwrap();
        call.forward_and(|response: &mut OffsetCommitResponse| {
            let results = response.topics.iter().flat_map(|topic| &topic.partitions);
            for commit in call.request::<OffsetCommitRequest>().topics.iter().flat_map(|topic| &topic.partitions) {
                let (partition, offset) = (commit.partition_index, commit.committed_offset);
                if results.clone().any(|result| (result.partition_index, result.error_code) == (partition, 0))
                    && accepted.insert(partition, offset) > Some(offset)
                {
                    count_regression.bump();
                }
            }
        })
    });
    let config = scene.config().via("source", &proxy).with("engine.drain_timeout = '100s'");

    let records = scene.source.feed(|| {
        let mut first = join(&scene, &config, 1);
        scene.advance(&mut first);
        let mut second = join(&scene, &config, 2);
        trio.kill(trio.topic("__consumer_offsets").leader(0)).unwrap();
        scene.advance(&mut second);
        first.stop().exits(0);
        scene.advance(&mut second);
        second.stop().exits(0);
    });

    config.run_to_end().exits(0);
    scene.assert_delivered(&records);
    assert_eq!(regressions.get(), 0);
}
