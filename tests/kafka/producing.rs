//! Targets that lose responses, refuse batches, fail over or ask for patience.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, FetchResponse, ProduceResponse};
use local_kafka::Tool;
use weir_tests::{Counter, Kafka, Proxy, Record, Reply, Scene, Trio, assert_same, now_ms, numbered, padded};

use crate::{EVERY_NUMBER, HOUR_MS};

/// Enough for many requests to be in flight at once.
pub fn megabytes(count: u64, partitions: i32) -> Vec<Record> {
    padded(0..count * 200, partitions, 5000).collect()
}

/// Loses the responses to a few writes that did land, and to those in flight behind them.
pub fn lose_some_responses(proxy: &Proxy, delay: Duration) -> Counter {
    let (writes, (losses, count_loss)) = (Counter::default(), Counter::pair());
    proxy.on(ApiKey::Produce, move |call| {
        let reply = call.forward();
        if ![2, 10, 18].contains(&writes.bump()) {
            return reply;
        }
        count_loss.bump();
        thread::sleep(delay);
        Reply::Lose
    });
    losses
}

#[test]
fn lost_responses_repeat_nothing() {
    for rule in ["true", EVERY_NUMBER] {
        let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
        let records = megabytes(15, 1);
        scene.source.write(&records);
        let losses = lose_some_responses(&proxy, Duration::ZERO);

        scene.config().via("target", &proxy).when(rule).run_to_end().exits(0);

        assert!(losses.get() > 0);
        scene.assert_delivered(&records);
    }
}

#[test]
fn a_backfill_has_no_hole_when_the_broker_forgets_its_producer() {
    for is_exactly_once in [false, true] {
        let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
        let records: Vec<_> = megabytes(8, 1).into_iter().map(|record| record.at(now_ms() - 200 * HOUR_MS)).collect();
        scene.source.write(&records);
        // The broker sweeps out producers with old timestamps twice a second.
        let losses = lose_some_responses(&proxy, Duration::from_millis(1200));
        let config = scene.config().via("target", &proxy);

        if is_exactly_once {
            config.exactly_once().run_to_end().exits(0);
            scene.assert_delivered(&records);
        } else {
            config.run_to_end().exits(0);
            scene.assert_delivered_at_least_once(&records);
        }
        assert!(losses.get() > 0);
    }
}

#[test]
fn later_batches_do_not_overtake_a_refused_first_one() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = megabytes(6, 1);
    scene.source.write(&records);
    let writes = Counter::default();
    proxy.on(ApiKey::Produce, move |call| match writes.bump() {
        0 | 4 => call.refuse_produce(ResponseError::NotLeaderOrFollower),
        _ => call.forward(),
    });

    scene.config().via("target", &proxy).run_to_end().exits(0);

    scene.assert_delivered(&records);
}

#[test]
fn a_target_leader_that_is_killed_under_load_costs_nothing() {
    let trio = Trio::take();
    let scene = Scene::between(Kafka::source(), &trio, 3);
    let mut weir = scene.config().start();

    let records = scene.source.feed(|| {
        scene.advance(&mut weir);
        trio.kill(scene.target.leader(0)).unwrap();
        scene.advance(&mut weir);
        scene.advance(&mut weir);
    });

    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn too_few_replicas_in_sync_pause_the_copy_and_cost_nothing() {
    let trio = Trio::take();
    let (scene, proxy) = (Scene::bare_between(Kafka::source(), &trio), Proxy::to(&trio));
    scene.source.create(1, &[]);
    scene.target.create_on(&[&[1, 2, 3]], &[("min.insync.replicas", "3")]);
    let (refusals, count_refusal) = Counter::pair();
    proxy.on(ApiKey::Produce, move |call| {
        call.forward_and(|response: &mut ProduceResponse| {
            if response.responses[0].partition_responses[0].error_code == ResponseError::NotEnoughReplicas.code() {
                count_refusal.bump();
            }
        })
    });
    let mut weir = scene.config().via("target", &proxy).with("clusters.target.request_timeout = '8s'").start();

    let records = scene.source.feed(|| {
        scene.advance(&mut weir);
        trio.kill(3).unwrap();
        weir.until("the leader to refuse writes", || refusals.get() > 2);
        assert!(scene.group.progress() <= scene.target.written());
    });
    trio.restart(3).unwrap();

    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn batches_are_split_when_the_limit_drops_and_only_the_oversized_record_is_bad() {
    for codec in ["none", "zstd"] {
        let scene = Scene::new(1);
        let mut records: Vec<_> = padded(0..600, 1, 1000).collect();
        records[250] = padded(250..251, 1, 60_000).next().unwrap();
        let weir = scene.start_after(&records[..100], &scene.config());

        scene.target.configure(&[("max.message.bytes", "20000")]);
        scene.source.writer(&[("compression.type", codec)]).write(&records[100..]);

        scene.finish(weir);
        let oversized = records.remove(250);
        assert_same(&scene.target.read(), &records);
        let [letter] = &scene.letters.read()[..] else { panic!("there is not exactly one letter") };
        assert_eq!((letter.header("weir.error.kind"), letter.text()), ("too_large", oversized.text()));
    }
}

/// Copies batches in which a compacted target refuses one record for having no key and one for its time.
pub fn check_that_refused_records_are_isolated(scene: &Scene, config: &weir_tests::Config) {
    let mut records = numbered(0..400, 1);
    records[130].key = None;
    records[170].timestamp += 1000 * HOUR_MS;
    scene.source.create(1, &[("message.timestamp.after.max.ms", "999999999999")]).write(&records);
    scene.target.create(1, &[("cleanup.policy", "compact")]);

    config.run_to_end().exits(3);

    let mut letters = scene.letters.read();
    letters.sort_by_key(Record::number);
    let failures: Vec<_> = letters.iter().map(|letter| (letter.number(), letter.header("weir.error.kind"))).collect();
    assert_eq!(failures, [(130, "refused"), (170, "timestamp")]);
    records.retain(|record| ![130, 170].contains(&record.number()));
    assert_same(&scene.target.read(), &records);
}

#[test]
fn records_that_the_target_refuses_leave_their_neighbours_alone() {
    let scene = Scene::bare();
    check_that_refused_records_are_isolated(&scene, &scene.config());
}

#[test]
fn the_letter_for_a_refused_record_holds_the_bytes_from_before_the_edit() {
    let scene = Scene::bare();
    let records = numbered(0..3, 1);
    scene.source.create(1, &[]).write(&records);
    scene.target.create(1, &[("cleanup.policy", "compact")]);

    scene.config().transform("remove $pad\nremove key when $n == 1").run_to_end().exits(3);

    assert_eq!(scene.target.read().iter().map(Record::text).collect::<Vec<_>>(), [r#"{"n":0}"#, r#"{"n":2}"#]);
    let letter = &scene.letters.read()[0];
    assert_eq!((&letter.key, &letter.value), (&records[1].key, &records[1].value));
}

#[test]
fn a_brokers_throttle_time_is_honoured() {
    const THROTTLE: Duration = Duration::from_secs(4);
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..2, 1);
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = arrivals.clone();
    proxy.on(ApiKey::Produce, move |call| {
        noted.lock().unwrap().push(Instant::now());
        call.forward_and(|response: &mut ProduceResponse| response.throttle_time_ms = THROTTLE.as_millis() as i32)
    });
    let weir = scene.start_after(&records[..1], &scene.config().via("target", &proxy));

    scene.source.write(&records[1..]);

    scene.finish(weir);
    let arrivals = arrivals.lock().unwrap();
    assert!(arrivals[1] - arrivals[0] >= THROTTLE);
    scene.assert_delivered(&records);
}

#[test]
fn real_quotas_slow_the_copy_but_do_not_cut_it_short() {
    let (scene, proxy) = (Scene::between(Kafka::source(), Kafka::source(), 2), Proxy::to(Kafka::source()));
    let records = megabytes(13, 2);
    scene.source.write(&records);
    let quotas = "producer_byte_rate=700000,consumer_byte_rate=1000000";
    let change = ["--alter", "--entity-type", "clients", "--entity-name", &scene.name, "--add-config", quotas];
    Kafka::source().tool(Tool::Configs, change).unwrap();
    let (name, (throttles, count_throttle)) = (scene.name.clone(), Counter::pair());
    proxy.intercept(move |call| {
        call.set_client_id(&name);
        let note = |time_ms: i32| _ = (time_ms > 0).then(|| count_throttle.bump());
        match call.api {
            ApiKey::Produce => call.forward_and(|response: &mut ProduceResponse| note(response.throttle_time_ms)),
            ApiKey::Fetch => call.forward_and(|response: &mut FetchResponse| note(response.throttle_time_ms)),
            _ => call.forward(),
        }
    });

    scene.config().via("source", &proxy).run_to_end().exits(0);

    assert!(throttles.get() > 0);
    scene.assert_delivered(&records);
}

#[test]
fn a_rate_limit_waits_and_drops_nothing() {
    // Each allows a quarter of the records a second, however many cores share the work.
    for limit in ["500/s", "500KiB/s"] {
        let scene = Scene::new(4);
        let records: Vec<_> = padded(0..2000, 4, 1024).collect();
        scene.source.write(&records);
        let start = Instant::now();

        scene.config().with("engine.cores = 2").route(&format!("rate_limit = '{limit}'")).run_to_end().exits(0);

        assert!(start.elapsed() > Duration::from_millis(2500), "{limit} was passed");
        scene.assert_delivered(&records);
    }
}
