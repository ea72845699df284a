//! `weir check --connect`. Logins and permissions are in `security`.

use kafka_protocol::messages::ApiKey;
use weir_tests::{Config, Kafka, Outcome, Proxy, Scene, Weir};

fn check(config: &Config) -> Outcome {
    let outcome = Weir::spawn("check", config, &["--connect"]).wait();
    eprintln!("{}", outcome.output);
    outcome
}

#[track_caller]
fn assert_reports(outcome: &Outcome, label: &str, text: &str) {
    let has = |line: &str| line.trim_start().starts_with(label) && line.contains(text);
    assert!(outcome.output.lines().any(has), "no `{label}` line has `{text}`");
}

#[test]
fn missing_topics_are_tried_and_not_created() {
    let scene = Scene::bare();
    assert_reports(&check(&scene.config()).exits(1), "FAILED", &format!("has no topic {:?}", scene.source.name));

    scene.source.create(2, &[]);
    let outcome = check(&scene.config().exactly_once().with("source.start = 'latest'")).exits(0);
    for topic in
        [&scene.target, &scene.letters, &scene.beside_target("checkpoints"), &scene.beside_source("checkpoints")]
    {
        assert_reports(&outcome, "ok", &format!("{:?} is missing, and Weir may create it", topic.name));
        assert!(!topic.exists());
    }
    assert_eq!(scene.group.committed(), [None, None]);
    assert_reports(&check(&scene.config().route("create_topic = false")).exits(1), "FAILED", "`create_topic = true`");
}

#[test]
fn nothing_is_written_joined_or_fenced() {
    let (scene, proxy) = (Scene::between(Kafka::target(), Kafka::target(), 2), Proxy::to(Kafka::target()));
    assert_reports(&check(&scene.config().via("source", &proxy).exactly_once()).exits(0), "ok", "transactional ids");
    assert!(proxy.count(ApiKey::Metadata) > 0);
    for api in [ApiKey::Produce, ApiKey::JoinGroup, ApiKey::OffsetCommit, ApiKey::InitProducerId] {
        assert_eq!(proxy.count(api), 0, "{api:?}");
    }
}

#[test]
fn a_loop_through_a_second_name_for_the_source_fails() {
    let scene = Scene::new(1);
    let config = scene.config().cluster("alias", &scene.source.kafka.brokers());
    assert_reports(&check(&config.and_route("back", "alias", &scene.source.name)).exits(1), "FAILED", "loop");
}

#[test]
fn a_target_that_overwrites_timestamps_is_noted() {
    let scene = Scene::new(1);
    scene.target.configure(&[("message.timestamp.type", "LogAppendTime")]);
    assert_reports(&check(&scene.config()).exits(0), "note", "LogAppendTime");
}

#[test]
fn each_cluster_is_reported_although_one_is_down() {
    let (scene, closed) = (Scene::new(1), local_kafka::Port::free().unwrap());
    let outcome = check(&scene.config().cluster("source", &[closed.address()])).exits(1);
    assert_reports(&outcome, "FAILED", &format!("cluster \"source\": broker {}: cannot connect", closed.address()));
    assert_reports(&outcome, "ok", "cluster \"target\": connected");
}
