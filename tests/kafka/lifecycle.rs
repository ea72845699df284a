//! Where a run starts, how it ends, and what its successor finds.

use kafka_protocol::messages::ApiKey;
use local_kafka::Port;
use rustix::process::Signal;
use weir_tests::{Kafka, Proxy, Record, Reply, Scene, numbered};

use crate::{EVERY_NUMBER, HOUR_MS};

const NEW_YEAR_2024_MS: i64 = 1_704_067_200_000;

/// One record an hour, from the start of 2024.
fn hourly(hours: u64, partitions: i32) -> Vec<Record> {
    let stamp = |record: Record| Record { timestamp: NEW_YEAR_2024_MS + record.number() as i64 * HOUR_MS, ..record };
    numbered(0..hours, partitions).into_iter().map(stamp).collect()
}

#[test]
fn until_end_commits_and_the_next_run_takes_only_what_is_new() {
    let scene = Scene::new(3);
    let records = numbered(0..2000, 2);
    scene.config().run_to_end().exits(0);

    for half in records.chunks(1000) {
        scene.source.write(half);
        scene.config().run_to_end().exits(0);
        assert!(scene.group.is_caught_up());
    }

    scene.assert_delivered(&records);
}

#[test]
fn until_end_stops_although_the_source_keeps_growing() {
    let scene = Scene::new(2);

    let records = scene.source.feed(|| {
        weir_tests::eventually("some records", || scene.source.written() > 500);
        scene.config().run_to_end().exits(0);
        assert!(scene.target.written() > 500);
    });

    scene.config().run_to_end().exits(0);
    scene.assert_delivered(&records);
}

#[test]
fn a_stop_and_restart_under_load_repeats_nothing() {
    let scene = Scene::new(4);

    let records = scene.source.feed(|| {
        for signal in [Signal::TERM, Signal::INT, Signal::TERM] {
            let mut weir = scene.config().when(EVERY_NUMBER).start();
            scene.advance(&mut weir);
            weir.signal(signal);
            weir.wait().exits(0);
            assert_eq!(scene.group.progress(), scene.target.written());
        }
    });

    scene.config().run_to_end().exits(0);
    scene.assert_delivered(&records);
}

#[test]
fn kill_9_under_load_loses_nothing() {
    let scene = Scene::new(4);
    let config = scene.config().instance("only");

    let records = scene.source.feed(|| (0..4).for_each(|_| scene.advance(&mut config.start())));

    config.run_to_end().exits(0);
    scene.assert_delivered_at_least_once(&records);
}

#[test]
fn kill_9_with_writes_unanswered_loses_nothing() {
    let scene = Scene::new(2);
    let records = numbered(0..2000, 2);
    let proxy = Proxy::to(Kafka::target());
    let config = scene.config().instance("only");
    let mut weir = scene.start_after(&records[..500], &config.via("target", &proxy));
    proxy.on(ApiKey::Produce, |_| Reply::Silence);
    let answered = proxy.count(ApiKey::Produce);
    scene.source.write(&records[500..]);
    weir.until("a write", || proxy.count(ApiKey::Produce) > answered);

    drop(weir);

    assert_eq!(scene.group.progress(), 500);
    config.run_to_end().exits(0);
    scene.assert_delivered(&records);
}

#[test]
fn the_epoll_runtime_does_the_same_job() {
    let scene = Scene::new(4);
    let records = numbered(0..5000, 4);
    let config = scene.config().when(EVERY_NUMBER).with("engine = { runtime = 'epoll', cores = 2 }");

    scene.start_after(&records, &config).stop().exits(0);

    scene.assert_delivered(&records);
}

#[test]
fn the_result_does_not_depend_on_the_number_of_cores() {
    let scene = Scene::new(5);
    let records = numbered(0..3000, 5);

    for (cores, third) in ["1", "2", "1"].into_iter().zip(records.chunks(1000)) {
        scene.source.write(third);
        scene.config().with(&format!("engine.cores = {cores}")).run_to_end().exits(0);
    }

    scene.assert_delivered(&records);
}

#[test]
fn start_latest_skips_only_once_even_if_the_offsets_are_lost() {
    let scene = Scene::new(2);
    let records = numbered(0..300, 2);
    let config = scene.config().with("source.start = 'latest'");
    scene.source.write(&records[..100]);
    config.run_to_end().exits(0);
    assert_eq!(scene.group.committed(), [Some(50); 2]);
    scene.source.write(&records[100..200]);
    config.run_to_end().exits(0);
    scene.assert_delivered(&records[100..200]);

    scene.source.write(&records[200..]);
    scene.group.delete();
    config.run_to_end().exits(0);

    let copied = scene.target.read();
    assert!(records[200..].iter().all(|record| copied.contains(record)), "data was skipped a second time");
}

#[test]
fn start_may_be_a_time() {
    let scene = Scene::new(3);
    let records = hourly(48, 2);
    scene.source.write(&records);

    scene.config().with("source.start = '2024-01-02T00:00:00Z'").run_to_end().exits(0);

    scene.assert_delivered(&records[24..]);
}

#[test]
fn a_range_copies_by_each_records_time_and_leaves_the_group_alone() {
    let scene = Scene::new(2);
    let mut records = hourly(72, 2);
    // Times are out of order: one record of the range comes last, and one from outside sits within it.
    records.swap(26, 70);
    scene.source.write(&records);
    let proxy = Proxy::to(Kafka::source());

    let range = ["--from", "2024-01-02", "--until", "2024-01-02T13:00:00+01:00"];
    scene.config().via("source", &proxy).run(&range).exits(0);

    records.retain(|record| (24..36).contains(&record.number()));
    scene.assert_delivered(&records);
    assert_eq!((proxy.count(ApiKey::JoinGroup), proxy.count(ApiKey::OffsetCommit)), (0, 0));
}

#[test]
fn a_range_that_retention_has_cut_is_copied_with_a_warning() {
    let scene = Scene::new(1);
    let records = hourly(48, 1);
    scene.source.write(&records);
    scene.source.delete_before(0, 30);

    scene.config().run(&["--from", "2024-01-02"]).exits(0).logs("retention");

    scene.assert_delivered(&records[30..]);
}

#[test]
fn a_cluster_that_cannot_be_reached_at_start_is_exit_1() {
    let scene = Scene::new(1);
    let closed = Port::free().unwrap();

    for cluster in ["source", "target"] {
        let config = scene.config().with("retry.attempts = 2").cluster(cluster, &[closed.address()]);
        config.run(&[]).exits(1).logs(&closed.address());
    }
}

#[test]
fn one_dead_address_among_the_brokers_does_no_harm() {
    let scene = Scene::new(1);
    let records = numbered(0..10, 1);
    scene.source.write(&records);
    let closed = Port::free().unwrap();

    scene.config().cluster("source", &[closed.address(), Kafka::source().bootstrap()]).run_to_end().exits(0);

    scene.assert_delivered(&records);
}

#[test]
fn mistakes_in_the_config_or_the_arguments_are_exit_2() {
    let config = Scene::bare().config();

    config.route("partitoner = 'key'").run_to_end().exits(2).logs("pipeline.toml:").logs("partitioner");
    config.when("$n >").run_to_end().exits(2).logs("pipeline.toml:");
    config.run(&["--from", "yesterday"]).exits(2);
    config.run(&["--until", "2024-01-01"]).exits(2);
    config.run(&["--from", "2024-01-02", "--until", "2024-01-01"]).exits(2);
}
