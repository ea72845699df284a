//! Failures that are no record's fault.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use weir_tests::{Config, Kafka, Proxy, Record, Reply, Scene, Trio, Weir, assert_same, numbered};

/// With so few attempts, an outage outlasts `[retry]` at once.
fn impatient(scene: &Scene, proxy: &Proxy) -> Config {
    scene.config().via("target", proxy).with("retry = { attempts = 3, max_backoff = '100ms' }")
}

/// Waits for many more tries of `api` than [`impatient`] allows.
fn outlast_retries(weir: &mut Weir, proxy: &Proxy, api: ApiKey) {
    let before = proxy.count(api);
    weir.until("the retries to be used up", || proxy.count(api) > before + 12);
}

#[test]
fn a_target_that_is_down_pauses_the_route_and_fills_no_dead_letter_topic() {
    let (scene, proxy) = (Scene::new(2), Proxy::to(Kafka::target()));
    let records = numbered(0..3000, 2);
    let mut weir = scene.start_after(&records[..1000], &impatient(&scene, &proxy));

    proxy.go_down();
    scene.source.write(&records[1000..]);
    outlast_retries(&mut weir, &proxy, ApiKey::ApiVersions);

    assert_eq!(scene.group.progress(), 1000);
    proxy.heal();
    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn a_withdrawn_permission_is_an_outage_too() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..1000, 1);
    let mut weir = scene.start_after(&records[..100], &impatient(&scene, &proxy));

    proxy.on(ApiKey::Produce, |call| call.refuse_produce(ResponseError::TopicAuthorizationFailed));
    scene.source.write(&records[100..]);
    outlast_retries(&mut weir, &proxy, ApiKey::Produce);

    assert_eq!(scene.group.progress(), 100);
    proxy.heal();
    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn a_source_that_is_down_is_waited_for() {
    let (scene, proxy) = (Scene::new(2), Proxy::to(Kafka::source()));
    let records = numbered(0..2000, 2);
    let config = scene.config().via("source", &proxy).with("retry = { attempts = 3, max_backoff = '100ms' }");
    let mut weir = scene.start_after(&records[..1000], &config);

    proxy.go_down();
    scene.source.write(&records[1000..]);
    outlast_retries(&mut weir, &proxy, ApiKey::ApiVersions);
    proxy.heal();

    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn one_stalled_route_holds_back_the_commit_for_all() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..200, 1);
    let healthy = scene.beside_source("healthy");
    let config = impatient(&scene, &proxy).and_route("healthy", "source", &healthy.name);
    let mut weir = scene.start_after(&records[..100], &config);

    proxy.go_down();
    scene.source.write(&records[100..]);
    weir.until("the healthy route", || healthy.written() > 100);
    outlast_retries(&mut weir, &proxy, ApiKey::ApiVersions);

    assert_eq!(scene.group.progress(), 100);
    proxy.heal();
    scene.finish(weir);
    scene.assert_delivered(&records);
    assert_same(&healthy.read(), &records);
}

#[test]
fn on_outage_halt_exits_with_what_is_safe_committed() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..200, 1);
    let config = impatient(&scene, &proxy).route("on_outage = 'halt'").with("engine.drain_timeout = '2s'");
    let weir = scene.start_after(&records[..100], &config);

    proxy.go_down();
    scene.source.write(&records[100..]);

    weir.wait().exits(1).logs("main");
    assert_eq!(scene.group.progress(), 100);
    scene.assert_delivered(&records[..100]);
}

#[test]
fn on_outage_dlq_takes_only_records_that_were_never_sent() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let mut weir = impatient(&scene, &proxy).route("on_outage = 'dlq'").start();

    let records = scene.source.feed(|| {
        scene.advance(&mut weir);
        // These batches land, but Weir cannot know it.
        proxy.on(ApiKey::Produce, |call| {
            call.forward();
            Reply::HangUp
        });
        let before = proxy.count(ApiKey::Produce);
        weir.until("a write", || proxy.count(ApiKey::Produce) > before);
        proxy.go_down();
        weir.until("letters", || scene.letters.written() > 0);
        proxy.heal();
        let before = scene.target.written();
        weir.until("the route to resume", || scene.target.written() > before + 1000);
    });

    scene.finish(weir);
    let (copied, letters) = (scene.target.read(), scene.letters.read());
    assert!(letters.iter().all(|letter| letter.header("weir.error.kind") == "outage"));
    let lettered: BTreeSet<_> = letters.iter().map(Record::number).collect();
    assert_eq!(lettered.len(), letters.len());
    assert_same(
        &copied,
        &records.into_iter().filter(|record| !lettered.contains(&record.number())).collect::<Vec<_>>(),
    );
}

#[test]
fn a_drain_that_times_out_commits_what_is_safe_and_exits_1() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..200, 1);
    let config = scene.config().via("target", &proxy).with("engine.drain_timeout = '1s'");
    let mut weir = scene.start_after(&records[..100], &config);
    proxy.on(ApiKey::Produce, |_| Reply::Silence);
    let answered = proxy.count(ApiKey::Produce);
    scene.source.write(&records[100..]);
    weir.until("a write", || proxy.count(ApiKey::Produce) > answered);

    weir.stop().exits(1).logs("drain");

    assert_eq!(scene.group.progress(), 100);
    scene.config().run_to_end().exits(0);
    scene.assert_delivered(&records);
}

#[test]
fn a_silent_broker_holds_back_only_its_own_partitions() {
    let trio = Trio::take();
    let (scene, proxy) = (Scene::bare_between(Kafka::source(), &trio), Proxy::to(&trio));
    scene.source.create(2, &[]);
    scene.target.create_on(&[&[1], &[2]], &[("min.insync.replicas", "1")]);
    let records = numbered(0..4000, 2);
    let config = scene.config().via("target", &proxy).with("clusters.target.request_timeout = '5s'");
    let mut weir = scene.start_after(&records[..100], &config);
    let members = scene.group.members();

    proxy.intercept(|call| if call.node == 1 { Reply::Silence } else { call.forward() });
    scene.source.write(&records[100..]);

    weir.until("the other broker's partition", || scene.group.committed() == [Some(50), Some(2000)]);
    proxy.heal();
    scene.catch_up(&mut weir);
    assert_eq!(scene.group.members(), members);
    scene.assert_delivered(&records);
}
