use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use kafka_protocol::messages::ApiKey;
use serde_json::{Value, json};
use weir_tests::{Config, Kafka, Profile, Proxy, Record, Reply, Scene, Weir, first_arrivals, numbered, weir_binary};

use super::{Collector, json_of, listening};
use crate::operations::metric;
use crate::security::issue_certificates;

/// A pipeline from a topic on the source broker to `collector`.
fn forwarder(scene: &Scene, collector: &Collector) -> Config {
    Config::default()
        .with(&format!("name = {:?}\nsource.topics = [{:?}]", scene.name, scene.source.name))
        .with("retry = { attempts = 3, backoff = '20ms', max_backoff = '200ms' }")
        .with(&format!(
            "collectors.central.address = {:?}\nroutes = [{{ collector = 'central' }}]",
            collector.port.address()
        ))
        .cluster("source", &scene.source.kafka.brokers())
        .instance("only")
}

fn filled(partitions: i32, records: &[Record]) -> Scene<'static> {
    let scene = Scene::bare();
    scene.source.create(partitions, &[]).write(records);
    scene
}

#[test]
fn a_route_sends_typed_records_and_what_cannot_travel_is_a_dead_letter() {
    let unfit = [
        Record::new("list", "[1]"),
        Record::tombstone("gone"),
        Record::new("big", format!(r#"{{"a":"{}"}}"#, "x".repeat(3000))),
    ];
    let records = [&numbered(0..200, 1)[..], &unfit, &numbered(200..400, 1)].concat();
    let (scene, collector) = (filled(1, &records), Collector::on(Kafka::target()));
    let _collecting = listening(&collector.config().with("listeners.forward.max_frame = '2KiB'"));
    let config =
        forwarder(&scene, &collector).with("collectors.central = { max_frame = '2KiB', compression = 'zstd' }");
    let report = Weir::spawn("check", &config, &["--connect"]).wait().exits(0).output;
    assert!(report.contains("opened a session"), "{report}");
    config.run_to_end().exits(3);

    let (arrived, fit) = (collector.scene.target.read(), records.iter().filter(|record| !unfit.contains(record)));
    assert_eq!(arrived.len(), 400);
    for (arrived, sent) in arrived.iter().zip(fit) {
        assert_eq!((&arrived.key, arrived.timestamp), (&sent.key, sent.timestamp));
        assert_eq!(
            (&json_of(arrived)["Fields"], &json_of(arrived)["SourceName"]),
            (&json_of(sent), &json!(scene.source.name))
        );
    }
    let letters = scene.letters.read();
    assert_eq!(
        Vec::from_iter(letters.iter().map(|letter| letter.header("weir.error.kind"))),
        ["invalid_json", "refused", "too_large"]
    );
    let verdict = Weir::spawn("verify", &config, &[]).wait().exits(0).output;
    assert!(verdict.contains("unverifiable: it sends to a collector"), "{verdict}");

    let mended = config.with("collectors.central.format = 'raw'").when("key == 'list'");
    Weir::spawn("dlq replay", &mended, &[]).wait().exits(0);
    assert_eq!(collector.values()[400..], ["[1]"]);
}

#[test]
fn offsets_wait_for_acknowledgements_through_an_outage_of_the_collector() {
    let records = numbered(0..500, 2);
    let (scene, collector) = (filled(2, &records), Collector::on(Kafka::target()));
    let mut forwarding = forwarder(&scene, &collector).with("collectors.central.format = 'raw'").start();
    forwarding.until_logged("has used up [retry]");

    let proxy = Proxy::to(Kafka::target());
    let mut collecting = listening(&collector.config().via("source", &proxy));
    proxy.on(ApiKey::Produce, |_| Reply::HangUp);
    collecting.until("the batches to be stuck", || proxy.count(ApiKey::Produce) > 5);
    assert_eq!(scene.group.progress(), 0);
    proxy.heal();
    scene.catch_up(&mut forwarding);
    let address = forwarding.http_address();
    forwarding.until("the route to be up", || metric(&address, "route_up", "central") == 1.0);
    forwarding.stop().exits(0);
    assert_eq!(by_partition(collector.scene.target.read().iter().map(Record::number), 2), by_partition(0..500, 2));
}

#[test]
fn on_outage_applies_to_a_collector_too() {
    let (scene, absent) = (filled(1, &numbered(0..10, 1)), Collector::on(Kafka::target()));
    let config = forwarder(&scene, &absent);
    config.route("on_outage = 'halt'").run_to_end().exits(1).logs("collector \"central\"");
    assert_eq!(scene.group.progress(), 0);
    config.route("on_outage = 'dlq'").run_to_end().exits(3);
    assert_eq!(scene.letters.read().len(), 10);
}

/// The numbers of each source partition, in the order in which they come.
fn by_partition(numbers: impl Iterator<Item = u64>, partitions: i32) -> BTreeMap<u64, Vec<u64>> {
    numbers.fold(BTreeMap::new(), |mut sorted, number| {
        sorted.entry(number % partitions as u64).or_default().push(number);
        sorted
    })
}

#[test]
fn kills_on_each_side_and_of_the_broker_lose_nothing_and_under_exactly_once_repeat_nothing() {
    let (kafka, scene) = (Kafka::start(Kafka::brisk()), filled(3, &[]));
    let (exact, plain) = (Collector::on(&kafka), Collector::on(&kafka));
    let sending = forwarder(&scene, &exact)
        .with(&format!("collectors.plain.address = {:?}", plain.port.address()))
        .with("routes = [{ collector = 'central' }, { collector = 'plain' }]");
    let configs = [sending, exact.config().exactly_once(), plain.config()];
    let mut processes = configs.each_ref().map(|config| Some(config.start()));
    let records = scene.source.feed(|| {
        for victim in [0, 1, 2, 0, 1, 3, 0] {
            scene.advance(processes[0].as_mut().unwrap());
            if let Some(process) = processes.get_mut(victim) {
                *process = None;
                *process = Some(configs[victim].start());
            } else {
                kafka.kill(1).unwrap();
                kafka.restart_all().unwrap();
            }
        }
    });
    scene.finish(processes[0].take().unwrap());

    let numbers = |arrived: &[Record]| {
        by_partition(arrived.iter().map(|record| json_of(record)["Fields"]["n"].as_u64().unwrap()), 3)
    };
    let expected = by_partition(records.iter().map(Record::number), 3);
    assert!(numbers(&exact.scene.target.read()) == expected);
    assert!(numbers(&first_arrivals(&plain.scene.target.read())) == expected);
}

fn send(collector: &Collector, arguments: &[&str], input: &[u8]) -> Output {
    let mut weir = Command::new(weir_binary(Profile::Debug));
    weir.args(["send", &collector.port.address()]).args(arguments).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut process = weir.spawn().unwrap();
    process.stdin.take().unwrap().write_all(input).unwrap();
    process.wait_with_output().unwrap()
}

#[track_caller]
fn assert_ends(output: &Output, status: i32, complaint: &str) {
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && log.contains(complaint), "{}: {log}", output.status);
}

#[test]
fn weir_send_pipes_lines_and_says_what_became_of_them() {
    let (collector, folder) = (Collector::on(Kafka::target()), tempfile::tempdir().unwrap());
    assert_ends(&send(&collector, &["--attempts", "2"], b"lost\n"), 1, "cannot connect");
    issue_certificates(folder.path());
    let _weir = listening(&collector.secured(folder.path()));
    let [authority, chain, key] =
        ["ca.pem", "weir.pem", "weir.key"].map(|name| folder.path().join(name).display().to_string());
    assert_ends(&send(&collector, &["--attempts", "2", "--ca-file", &authority], b"lost\n"), 1, "not acknowledged");

    let send = |format, input: &[u8]| {
        let tls = ["--ca-file", &authority, "--cert-file", &chain, "--key-file", &key];
        send(&collector, &[&tls[..], &["--format", format, "--zstd"]].concat(), input)
    };
    assert_ends(&send("raw", "\u{feff}one\r\n\ntwo".as_bytes()), 0, "");
    assert_ends(&send("typed", b"{\"n\": 1}\nplain\n"), 3, "line 2 is left out: the value is not a JSON object");
    assert_ends(&send("text", b"\xff\nsaid \"hi\"\n"), 3, "line 1 is left out: it is not UTF-8");
    assert_eq!(collector.values()[..2], ["one", "two"]);
    let fields: Vec<Value> =
        collector.scene.target.read()[2..].iter().map(|record| json_of(record)["Fields"].clone()).collect();
    assert_eq!(fields, [json!({ "n": 1 }), json!({ "message": "said \"hi\"" })]);
}

/// The example is given the test's own broker, ports and names.
#[test]
fn the_manuals_example_runs() {
    const PAGE: &str = include_str!("../../../docs/FORWARD.md");
    let block = |opening: &str| PAGE.split_once(opening).unwrap().1.split_once("```").unwrap().0;
    let collector = Collector::on(Kafka::target());
    let config =
        Config::default().with(block("```toml\n")).route(&format!("topic = {:?}", collector.scene.target.name));
    let config = config.with(&format!(
        "name = {:?}\nlisteners.forward.listen = {:?}",
        collector.scene.name,
        collector.port.address()
    ));
    let _weir = listening(&config.cluster("local", &Kafka::target().brokers()));

    let line = block("```sh\n").lines().find(|line| line.contains("weir send")).unwrap();
    let own = format!("{} send {}", weir_binary(Profile::Debug).display(), collector.port.address());
    assert!(Command::new("sh").args(["-c", &line.replace("weir send", &own)]).status().unwrap().success());
    let [record] = collector.scene.target.read().try_into().unwrap();
    assert_eq!(json_of(&record)["Fields"], serde_json::from_str::<Value>(block("```json\n")).unwrap()["Fields"]);
}
