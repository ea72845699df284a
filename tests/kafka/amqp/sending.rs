//! Senders, the message mapping, transactions, and clients that misbehave.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex};

use kafka_protocol::messages::{ApiKey, ProduceRequest};
use local_kafka::Port;
use weir_tests::{Config, Counter, Kafka, Proxy, Record, Reply, Topic, Weir, eventually, numbered};

use super::{CLIENTS, Client, Listener};

fn texts(topic: &Topic<'_>) -> Vec<String> {
    topic.read().iter().map(|record| record.text().to_owned()).collect()
}

/// With its store in memory, so that the proxy sees only the clients' records.
fn behind(proxy: &Proxy) -> Listener {
    let mut listener = Listener::new(1).with("store = 'memory'");
    listener.config = listener.config.via("source", proxy);
    listener
}

#[test]
fn the_manuals_example_gets_its_message_back() {
    let page = include_str!("../../../docs/AMQP.md");
    let block = |language: &str| page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let mut listener = Listener::new(1);
    let (name, address) = (listener.scene.name.clone(), listener.port.address());
    let local = |text: &str| {
        text.replace("orders-amqp", &name).replace("orders", &format!("{name}.in")).replace("127.0.0.1:5672", &address)
    };
    listener.config = Config::default().with(&local(block("toml"))).cluster("main", &Kafka::source().brokers());
    let _weir = listener.start();
    let printed = Client::spawn(Command::new("/usr/bin/python3").args(["-c", &local(block("python"))])).finish();
    assert_eq!(printed, [r#"{"id": 1}"#]);
    assert_eq!(listener.scene.source.read()[0].header("region"), "eu");
    Weir::spawn("check", &listener.config, &["--connect"]).wait().exits(0);
}

#[test]
fn every_kind_of_message_comes_back_and_reads_as_text_in_kafka() {
    let listener = Listener::new(1);
    let _weir = listener.start();
    listener.run("sending.round_trip");
    let records = listener.scene.source.read();
    let full = &records[1];
    assert_eq!((full.text(), full.key.as_deref(), full.timestamp), ("data", Some(&b"group"[..]), 1_700_000_000_000));
    let headers = ["int", "double", "boolean", "decimal32", "amqp.subject", "amqp.priority", "amqp.container-id"];
    assert_eq!(headers.map(|name| full.header(name)), ["-7", "0.1", "true", "1250E-2", "subject", "7", "client"]);
    let types: serde_json::Value = full.header("amqp.types").parse().unwrap();
    assert_eq!(
        (&types["ulong"], &types["amqp.message-id"], types.get("string")),
        (&"ulong".into(), &"uuid".into(), None)
    );
    let bodies: Vec<_> = records[2..7].iter().map(|record| record.header("amqp.body")).collect();
    assert_eq!(bodies, ["string", "binary", "encoded", "encoded", "none"]);
    let keys: Vec<_> = records[2..5].iter().map(|record| record.key.as_deref()).collect();
    assert_eq!(keys, [Some(&b"key"[..]), Some(b"hub"), None]);
    assert_eq!((records[6].text(), &records[7].value), ("", &None));
}

#[test]
fn messages_keep_their_order_whether_or_not_they_name_a_partition() {
    let listener = Listener::new(2);
    let _weir = listener.start();
    listener.run("sending.placed");
    let places: Vec<_> =
        listener.scene.source.read().iter().map(|record| (record.partition, record.number())).collect();
    assert!(places.len() == 3000 && places.is_sorted());
    assert!(places.iter().all(|&(partition, number)| number % 3 == 2 || number % 3 == partition as u64));
}

#[test]
fn a_record_from_kafka_needs_no_amqp_headers() {
    let listener = Listener::new(1);
    let headers: [(_, Option<&[u8]>); 5] = [
        ("text", Some(b"first")),
        ("bytes", Some(b"\xff")),
        ("null", None),
        ("amqp.priority", Some(b"high")),
        ("text", Some(b"last")),
    ];
    let record =
        headers.into_iter().fold(Record::new("key", "value"), |record, (name, value)| record.with_header(name, value));
    listener.scene.source.write_batch(&[record], "zstd");
    let _weir = listener.start();
    listener.run("sending.foreign");
}

#[test]
fn what_is_refused_says_why_and_the_rest_passes_through_middleware() {
    let mut listener = Listener::new(1);
    listener.scene.source.configure(&[("max.message.bytes", "10000")]);
    listener.config = listener.config.with("middleware = [{ transform = 'remove $card' }]");
    let weir = listener.start();
    listener.run("sending.refusals");
    assert_eq!(texts(&listener.scene.source), [r#"{"n": 1}"#, r#"{"n": 2}"#]);
    weir.stop().exits(0).never_shows("4111");
    assert_eq!(listener.scene.letters.read(), []);
}

#[test]
fn settled_senders_ask_kafka_for_no_acknowledgement() {
    let (proxy, acks) = (Proxy::to(Kafka::source()), Arc::new(Mutex::new(BTreeSet::new())));
    let seen = acks.clone();
    proxy.on(ApiKey::Produce, move |call| {
        seen.lock().unwrap().insert(call.request::<ProduceRequest>().acks);
        call.forward()
    });
    let listener = behind(&proxy);
    let weir = listener.start();
    listener.run("sending.settled");
    weir.stop().exits(0);
    eventually("the records", || listener.scene.source.written() == 2500);
    assert_eq!(texts(&listener.scene.source), (0..2500).map(|number| number.to_string()).collect::<Vec<_>>());
    assert_eq!((&*acks.lock().unwrap(), proxy.count(ApiKey::InitProducerId)), (&[0].into(), 0));
}

#[test]
fn nothing_is_accepted_before_kafka_has_answered() {
    let proxy = Proxy::to(Kafka::source());
    proxy.on(ApiKey::Produce, |call| {
        assert_eq!(call.request::<ProduceRequest>().acks, -1);
        call.forward();
        Reply::Silence
    });
    let listener = behind(&proxy).with("limits.send_timeout = '2s'");
    let _weir = listener.start();
    assert_eq!(listener.run("sending.one_outcome"), ["attached", "MODIFIED True"]);
    eventually("the record, which was written all the same", || listener.scene.source.written() == 1);
}

#[test]
fn a_kill_loses_nothing_that_was_accepted_and_a_stop_answers_for_all_that_it_wrote() {
    for is_killed in [true, false] {
        let listener = Listener::new(3);
        let (weir, mut client) = (listener.start(), listener.spawn("sending.flood", &[]));
        client.until("many outcomes", |lines| lines.len() > 2000);
        if is_killed {
            drop(weir)
        } else {
            drop(weir.stop().exits(0))
        }
        let accepted: BTreeSet<u64> = client.finish().iter().map(|line| line.parse().unwrap()).collect();
        let written: BTreeSet<_> = listener.scene.source.read().iter().map(Record::number).collect();
        assert!(accepted.is_subset(&written) && (is_killed || accepted == written));
    }
}

/// With a record in `NAME.in`, and the two topics that a transaction writes.
fn for_transactions(listener: &Listener) -> [Topic<'static>; 2] {
    listener.scene.source.write(numbered(0..1, 1));
    ["one", "two"].map(|suffix| listener.scene.beside_source(suffix).create(1, &[]).clone())
}

#[test]
fn a_transaction_shows_all_at_its_commit_and_otherwise_nothing() {
    let listener = Listener::new(1);
    let (topics, weir) = (for_transactions(&listener), listener.start());
    let end = |ending| listener.spawn("sending.transaction", &[ending]).finish();
    listener.spawn("sending.transaction", &["hang"]).until_it_says("sent");
    assert_eq!(end("abort"), ["aborted"]);
    assert_eq!(end("fail"), ["amqp:transaction:rollback"]);
    assert_eq!(topics.each_ref().map(texts), [[""; 0]; 2]);
    assert_eq!(end("commit"), ["committed"]);
    assert_eq!(topics.each_ref().map(texts), [["commit"]; 2]);
    weir.stop().exits(0);
    assert_eq!(listener.queue().committed(), [Some(1)]);
}

#[test]
fn a_transaction_that_takes_too_long_is_rolled_back() {
    let listener = Listener::new(1).with("limits.transaction_timeout = '100ms'");
    let (topics, _weir) = (for_transactions(&listener), listener.start());
    assert_eq!(listener.spawn("sending.transaction", &["timeout"]).finish(), ["amqp:transaction:timeout"]);
    assert_eq!(topics.each_ref().map(Topic::written), [0; 2]);
}

#[test]
fn a_commit_whose_fate_is_unknown_ends_the_connection() {
    let (proxy, (ended, seen)) = (Proxy::to(Kafka::source()), Counter::pair());
    proxy.on(ApiKey::EndTxn, move |call| {
        call.forward();
        seen.bump();
        Reply::Silence
    });
    let listener = behind(&proxy).with("limits.send_timeout = '3s'");
    let (topics, _weir) = (for_transactions(&listener), listener.start());
    assert_eq!(listener.spawn("sending.transaction", &["commit"]).finish(), ["amqp:internal-error"]);
    eventually("the commit", || ended.get() > 0);
    assert_eq!(topics.each_ref().map(texts), [["commit"]; 2]);
}

#[test]
fn protonj2_follows_a_redirect_round_trips_messages_and_transacts() {
    let (listener, balanced) = (Listener::new(1), Port::free().unwrap());
    let topics = ["one", "two"].map(|suffix| listener.scene.beside_source(suffix).create(1, &[]).clone());
    let keys = format!("advertise = {:?}\nbalanced = {:?}", listener.port.address(), balanced.address());
    let weir = listener.start_at(&listener.port, &keys);
    let jars = local_kafka::maven_jars("protonj2-1.5.0", &[("org.apache.qpid", "protonj2-client", "1.5.0")]).unwrap();
    let mut java = Command::new("java");
    java.args(local_kafka::QUICK_START).arg("-cp").arg(jars.join("*")).arg(format!("{CLIENTS}/Scenarios.java"));
    java.args([&listener.port, &balanced].map(|port| port.number().to_string())).arg(&listener.scene.name);
    Client::spawn(&java).finish();
    weir.stop().exits(0);
    assert_eq!(topics.each_ref().map(texts), [["commit"]; 2]);
    assert_eq!(listener.queue().committed(), [Some(1)]);
}

#[test]
fn frames_may_arrive_byte_by_byte_and_an_aborted_delivery_is_not_written() {
    let listener = Listener::new(1);
    let _weir = listener.start();
    listener.run("raw.split_and_aborted");
    assert_eq!(texts(&listener.scene.source), ["whole"]);
}

#[test]
fn bad_frames_and_silence_end_only_their_own_connection_in_bounded_memory() {
    let mut listener = Listener::new(1);
    listener.config = listener.config.with("engine.memory = '32MiB'");
    let weir = listener.start();
    let before = weir.peak_resident_bytes();
    listener.run("raw.hoarding");
    assert!(weir.peak_resident_bytes() < before + (32 << 20));
    weir.stop().exits(0);
    let _weir = listener.start_at(&listener.port, "limits.idle_timeout = '5s'");
    listener.run("raw.hostile");
    assert_eq!(listener.scene.source.written(), 5);
}
