use std::net::TcpListener;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use rustix::process::Signal;
use serde_json::{Value, json};
use weir_tests::{Counter, Kafka, Proxy, Reply, Weir, numbered};

use super::{Collector, json_of, listening};
use crate::operations::metric;
use crate::security::issue_certificates;

const BATCH_ID: &str = "00112233-4455-6677-8899-aabbccddeeff";

fn numbers(collector: &Collector) -> Vec<Value> {
    collector.scene.target.read().iter().map(|record| json_of(record)["Fields"]["n"].clone()).collect()
}

#[test]
fn batches_pass_through_rules_dead_letters_and_metrics() {
    for runtime in ["auto", "epoll"] {
        let collector = Collector::on(Kafka::target());
        let config = collector.config().when("$Fields.level != 'debug'").transform("remove $Fields.card");
        let mut weir = listening(&config.with(&format!("engine.runtime = '{runtime}'")));
        collector.play("every_kind_of_batch", &[]);

        let [first, third, raw, large] = collector.scene.target.read().try_into().unwrap();
        let expected = json!({
            "DeliveryId": "d", "AgentId": "agent", "SourceType": "t", "SourceName": "s", "RecordId": "r", "HopCount": 2,
            "CreatedAt": "2026-01-02T03:04:05.25+02:00", "Fields": { "level": "warn", "in": { "é": [-3, 1.5, null] } },
        });
        assert_eq!(json_of(&first), expected);
        assert_eq!((first.key.as_deref(), first.timestamp), (Some(&b"agent"[..]), 1_767_315_845_250));
        assert_eq!([third.header("forward.batch-id"), third.header("forward.record-index")], [BATCH_ID, "2"]);
        assert_eq!((raw.text(), &raw.key, raw.headers.len()), (r#"{"raw": 1}"#, &None, 0));
        assert_eq!(large.text().len(), 900_011);
        let [letter] = collector.scene.letters.read().try_into().unwrap();
        assert_eq!([letter.text(), letter.header("weir.source.topic")], ["not JSON", "forward"]);

        let address = weir.http_address();
        weir.until("the counts", || metric(&address, "listener_deliveries_total", "committed") == 6.0);
        assert_eq!(metric(&address, "records_consumed_total", "forward"), 7.0);
        weir.stop().exits(0);
        let replay = Weir::spawn("dlq replay", &collector.config(), &[]);
        replay.wait().exits(0);
        assert_eq!(collector.values().last().unwrap(), "not JSON");
    }
}

#[test]
fn a_listener_runs_beside_a_source_and_creates_its_topics() {
    let collector = Collector::on(Kafka::target());
    let (scene, records) = (&collector.scene, numbered(0..10, 1));
    scene.source.create(1, &[]).write(&records);
    let config =
        collector.config().with(&format!("source.topics = {:?}\nlisteners.forward.ndjson = true", scene.source.name));
    let weir = listening(&config.route(&format!("topic = '{}.from.{{source.topic}}'", scene.name)));
    collector.play("lines", &[]);
    scene.finish(weir);

    assert_eq!(scene.beside_target(&format!("from.{}", scene.source.name)).read(), records);
    let lines = scene.beside_target("from.forward").read();
    let lines: Vec<_> = lines.iter().map(|line| (line.text(), line.header("forward.batch-id"))).collect();
    assert_eq!(lines, [(r#"{"n":1}"#, BATCH_ID), (r#"{"n":2}"#, BATCH_ID)]);
}

#[test]
fn a_repeat_is_noticed_in_flight_on_any_connection_and_after_a_reload() {
    let (collector, proxy) = (Collector::on(Kafka::target()), Proxy::to(Kafka::target()));
    let config = collector.config().via("source", &proxy);
    let mut weir = listening(&config);
    proxy.go_down();
    let mut scenario = collector.begin("repeats", &[]);
    scenario.meanwhile(|| proxy.heal());
    scenario.finish();
    collector.play("numbered", &["1"]);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    weir.rewrite(&config.with(&format!("listeners.forward.listen = '{}'", taken.local_addr().unwrap())));
    weir.signal(Signal::HUP);
    weir.until_logged("the old config keeps running: cannot listen");
    weir.rewrite(&config);
    weir.signal(Signal::HUP);
    weir_tests::eventually("the reload", || weir.log().matches("listening on").count() == 2);
    collector.play("numbered", &["1"]);
    assert_eq!(collector.values().len(), 2);
    config.run(&[]).exits(1).logs("change `listen` under [listeners.forward]");
}

fn check_that_a_crash_before_the_ack_repeats_nothing(kafka: &Kafka) {
    let (collector, proxy) = (Collector::on(kafka), Proxy::to(kafka));
    let config = collector.config().via("source", &proxy).exactly_once();
    for (number, step) in [("1", ApiKey::EndTxn), ("2", ApiKey::Produce)] {
        let (mut weir, (reached, count_reached)) = (listening(&config), Counter::pair());
        proxy.on(step, move |call| {
            call.forward();
            count_reached.bump();
            Reply::Silence
        });
        let scenario = collector.begin("unanswered", &[number]);
        weir.until("Kafka to have the batch", || reached.get() > 0);
        drop(weir);
        scenario.finish();
        proxy.heal();
        let weir = listening(&config);
        ["1", number].into_iter().for_each(|number| collector.play("numbered", &[number]));
        weir.stop().exits(0);
    }
    assert_eq!(numbers(&collector), [1, 2]);
}

#[test]
fn under_exactly_once_a_crash_before_the_ack_repeats_nothing() {
    check_that_a_crash_before_the_ack_repeats_nothing(Kafka::target());
}

#[test]
fn under_exactly_once_a_crash_before_the_ack_repeats_nothing_before_kip_890() {
    check_that_a_crash_before_the_ack_repeats_nothing(Kafka::with_original_transactions());
}

#[test]
fn a_batch_whose_commit_fails_or_goes_unanswered_is_written_once_when_it_comes_again() {
    for is_committed in [false, true] {
        let (collector, proxy) = (Collector::on(Kafka::target()), Proxy::to(Kafka::target()));
        let config = collector.config().via("source", &proxy).exactly_once();
        let weir = listening(&config.with("retry.attempts = 8"));
        collector.play("numbered", &["0"]);
        match is_committed {
            true => proxy.on(ApiKey::EndTxn, |call| (call.forward(), Reply::HangUp).1),
            false => proxy.on(ApiKey::Produce, |call| call.refuse_produce(ResponseError::InvalidProducerEpoch)),
        }
        let mut scenario = collector.begin("fails_and_then_succeeds", &[]);
        scenario.meanwhile(|| proxy.heal());
        scenario.finish();
        weir.stop().exits(0);
        assert_eq!(numbers(&collector), [0, 1]);
    }
}

#[test]
fn a_bad_frame_ends_only_its_connection_and_a_bad_batch_is_one_letter() {
    let collector = Collector::on(Kafka::target());
    let config = collector.config().with("listeners.forward.catalogs = '7'");
    let weir = listening(&config);
    collector.play("bad_input", &[]);
    weir.stop().exits(0).never_shows("planted");

    let letters = collector.scene.letters.read();
    let causes =
        [("undecodable", "no tag"), ("undecodable", "nested"), ("undecodable", "16 MiB"), ("forwarded", "its own")];
    assert_eq!(letters.len(), causes.len());
    for (letter, (kind, cause)) in letters.iter().zip(causes) {
        assert!(letter.header("weir.error.kind") == kind && letter.header("weir.error").contains(cause), "{letter:?}");
    }
    assert_eq!([letters[3].text(), letters[3].header("forward.batch-id")], ["hi", BATCH_ID]);
    Weir::spawn("dlq replay", &config, &[]).wait().exits(0);
    assert_eq!(collector.values(), ["still here"]);
}

#[test]
fn a_batch_that_can_be_neither_read_nor_stored_is_rejected() {
    let collector = Collector::on(Kafka::target());
    collector.scene.letters.create(1, &[("max.message.bytes", "1000")]);
    let weir = listening(&collector.config());
    collector.play("unstorable", &[]);
    weir.stop().exits(0);
    assert_eq!(collector.values(), ["still here"]);
}

#[test]
fn an_outage_throttles_the_sender_in_bounded_memory_and_its_retries_repeat_nothing() {
    const BATCHES: usize = 600;
    let (collector, proxy) = (Collector::on(Kafka::target()), Proxy::to(Kafka::target()));
    let weir = listening(&collector.config().via("source", &proxy).with("engine.memory = '16MiB'"));
    let before = weir.peak_resident_bytes();
    proxy.go_down();
    let mut scenario = collector.begin("flood", &[&BATCHES.to_string()]);
    scenario.meanwhile(|| proxy.heal());
    scenario.finish();
    assert!(weir.peak_resident_bytes() < before + (48 << 20));
    weir.stop().exits(0);

    let mut numbers = Vec::<usize>::new();
    collector
        .scene
        .target
        .for_each(|_, record| numbers.push(record.text().split(' ').next().unwrap().parse().unwrap()));
    assert_eq!(numbers, Vec::from_iter(0..BATCHES));
}

#[test]
fn a_stop_throttles_answers_and_then_closes() {
    let (collector, proxy) = (Collector::on(Kafka::target()), Proxy::to(Kafka::target()));
    let mut weir = listening(&collector.config().via("source", &proxy).with("engine.drain_timeout = '2m'"));
    proxy.go_down();
    let mut scenario = collector.begin("closed_in_order", &[]);
    scenario.meanwhile(|| weir.signal(Signal::TERM));
    scenario.meanwhile(|| proxy.heal());
    scenario.finish();
    weir.wait().exits(0);
    assert_eq!(collector.values(), ["last"]);
}

#[test]
fn connections_are_limited_in_number_and_in_idle_time() {
    let collector = Collector::on(Kafka::target());
    let weir = listening(&collector.config().with("listeners.forward = { max_connections = 2, idle_timeout = '8s' }"));
    collector.play("limits", &[]);
    weir.stop().exits(0).logs("`max_connections`");
}

#[test]
fn only_a_client_with_a_trusted_certificate_is_heard() {
    let (collector, folder) = (Collector::on(Kafka::target()), tempfile::tempdir().unwrap());
    issue_certificates(folder.path());
    let weir = listening(&collector.secured(folder.path()));
    collector.play("certificates", &[folder.path().to_str().unwrap()]);
    weir.stop().exits(0).logs("the TLS handshake failed");
    assert_eq!(collector.values(), ["trusted".repeat(50_000)]);
}

#[test]
fn commands_that_need_a_source_say_so_and_the_others_work() {
    let collector = Collector::on(Kafka::target());
    let config = collector.config().exactly_once();
    config.run_to_end().exits(2).logs("need a [source]");
    Weir::spawn("verify", &config, &[]).wait().exits(1).logs("needs a [source]");
    let report = Weir::spawn("check", &config, &["--connect"]).wait().exits(0).output;
    assert!(
        report.contains(".batches\" is missing, and Weir may create it") && !report.contains("join group"),
        "{report}"
    );
}
