//! Finding source topics, creating target topics, and refusing to feed one's own source.

use weir_tests::{Kafka, Proxy, Record, Scene, assert_same, now_ms, numbered};

use crate::HOUR_MS;

#[test]
fn a_missing_target_is_created_like_its_source() {
    let scene = Scene::bare();
    let settings = [
        ("cleanup.policy", "compact,delete"),
        ("retention.ms", "123456789"),
        ("retention.bytes", "987654321"),
        ("max.message.bytes", "3000000"),
    ];
    let far_ahead = ("message.timestamp.after.max.ms", "999999999999");
    let mut records = numbered(0..50, 5);
    records.push(Record::new("large", "x".repeat(2_500_000)));
    records.push(Record::new("next week", "x").at(now_ms() + 168 * HOUR_MS));
    scene.source.create(5, &[&settings[..], &[far_ahead]].concat()).write(&records);

    scene.config().run_to_end().exits(0);

    assert_eq!(scene.target.partitions(), 5);
    for (name, value) in settings {
        assert_eq!(scene.target.setting(name), value, "{name}");
    }
    assert_eq!(scene.target.setting("message.timestamp.type"), "CreateTime");
    scene.assert_delivered(&records);
}

#[test]
fn a_target_is_not_created_when_the_route_forbids_it() {
    let scene = Scene::bare();
    scene.source.create(1, &[]).write(numbered(0..10, 1));

    let config = scene.config().with("retry.attempts = 3").route("create_topic = false\non_outage = 'halt'");
    config.run_to_end().exits(1).logs(&scene.target.name);

    assert!(!scene.target.exists());
    assert_eq!((scene.group.progress(), scene.letters.written()), (0, 0));
}

#[test]
fn a_missing_source_is_named() {
    let scene = Scene::bare();

    scene.config().with("retry.attempts = 3").run_to_end().exits(1).logs(&scene.source.name);

    assert!(!scene.source.exists());
}

#[test]
fn a_target_that_overwrites_timestamps_is_pointed_out() {
    let scene = Scene::bare();
    scene.source.create(1, &[]).write(numbered(0..10, 1));
    scene.target.create(1, &[("message.timestamp.type", "LogAppendTime")]);

    scene.config().run_to_end().exits(0).logs("LogAppendTime");

    assert_eq!(scene.target.written(), 10);
}

#[test]
fn a_pattern_takes_whole_names_and_finds_later_topics_at_their_start() {
    let scene = Scene::bare();
    let (records, name) = (numbered(0..20, 2), &scene.name);
    scene.source.create(2, &[]).write(&records);
    for skipped in ["secret", "dlq", "in.longer"] {
        scene.beside_source(skipped).create(2, &[]).write(&records);
    }
    let config = scene.config().without("source", "topics").route("topic = 'copy.{source.topic}'");
    let copy_of = |suffix| Kafka::target().topic(&format!("copy.{name}.{suffix}"));
    let config = config.with(&format!("[source]\nstart = 'latest'\npattern = '{name}\\.[a-z]+'\nexclude = '.*secret'"));
    let mut weir = config.start();
    scene.catch_up(&mut weir);

    scene.beside_source("later").create(2, &[]).write(&records);

    weir.until("the later topic's records", || copy_of("later").written() >= 20);
    weir.stop().exits(0);
    assert_same(&copy_of("later").read(), &records);
    assert_same(&copy_of("in").read(), &[]);
    for skipped in ["secret", "dlq", "checkpoints", "in.longer"] {
        assert!(!copy_of(skipped).exists(), "{skipped} was copied");
    }
}

#[test]
fn new_partitions_are_read_from_their_start() {
    let scene = Scene::new(2);
    let config = scene.config().with("source.start = 'latest'").route("partitioner = 'source'");
    let weir = scene.start_after(&numbered(0..10, 2), &config);
    let records = numbered(10..110, 2);

    scene.source.grow_to(4);
    scene.source.write(records.iter().map(|record| record.clone().in_partition(record.partition + 2)));

    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn a_route_into_its_own_source_is_refused_under_any_address() {
    let scene = Scene::new(1);
    scene.source.write(numbered(0..10, 1));
    let alias = Proxy::to(Kafka::source());
    let config = scene.config().via("target", &alias).route(&format!("topic = '{}'", scene.source.name));

    config.run(&[]).exits(1).logs(&scene.source.name);

    assert_eq!(scene.source.written(), 10);
}

#[test]
fn a_route_into_its_own_pattern_is_refused() {
    let scene = Scene::bare();
    scene.source.create(1, &[]).write(numbered(0..10, 1));
    let alias = Proxy::to(Kafka::source());
    let config = scene.config().via("target", &alias).without("source", "topics");
    let config = config.with(&format!(r"source.pattern = '{}\..*'", scene.name));

    config.run(&[]).exits(1).logs(&scene.target.name);
    config.route("topic = '{source.topic}.copy'").run(&[]).exits(1).logs("in.copy");

    assert!(!scene.beside_source("out").exists() && !scene.beside_source("in.copy").exists());
}

#[test]
fn a_record_that_names_its_own_source_is_a_bad_record() {
    let scene = Scene::between(Kafka::source(), Kafka::source(), 1);
    let records = ["in", "out"].map(|suffix| Record::new(suffix, "value"));
    scene.source.write(&records);

    scene.config().route(&format!("topic = '{}.{{key}}'", scene.name)).run_to_end().exits(3);

    assert_eq!(scene.source.written(), 2);
    assert_same(&scene.target.read(), &records[1..]);
    assert_eq!(scene.letters.read()[0].header("weir.error.kind"), "topic");
}

#[test]
fn the_same_name_on_another_cluster_is_no_loop() {
    let scene = Scene::new(1);
    let records = numbered(0..10, 1);
    scene.source.write(&records);

    scene.config().route("topic = '{source.topic}'").run_to_end().exits(0);

    assert_same(&scene.beside_target("in").read(), &records);
}
