//! Streams, subscriptions, queues, filters and redirects.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kafka_protocol::messages::{ApiKey, OffsetCommitRequest};
use local_kafka::Port;
use serde_json::Value;
use weir_tests::{Counter, Group, Kafka, Proxy, Record, Reply, Topic, Weir, eventually, numbered, padded};

use super::{Client, Listener};
use crate::operations::metric;

fn filled(records: u64, partitions: i32) -> Listener {
    let listener = Listener::new(partitions);
    listener.scene.source.write(numbered(0..records, partitions));
    listener
}

/// The latest value of a key in one of the listener's state topics, with `None` for a tombstone.
fn stored(topic: &Topic<'_>, key: &str) -> Option<Value> {
    let last = topic.read().into_iter().rfind(|record| record.key.as_deref() == Some(key.as_bytes()));
    last.expect("the key was written").value.map(|value| serde_json::from_slice(&value).unwrap())
}

/// The numbers of the records that `receiving.consume` has taken.
fn numbers(lines: &[String]) -> BTreeSet<u64> {
    lines.iter().filter(|line| line.starts_with('{')).map(|line| Record::new("", line).number()).collect()
}

#[test]
fn receivers_on_one_connection_each_get_what_they_give_credit_for() {
    let listener = Listener::new(1);
    listener.scene.source.write(padded(0..3000, 1, 1000));
    let _weir = listener.start();
    listener.run("receiving.credit");
}

#[test]
fn gauges_return_to_zero_after_a_thousand_links_and_a_killed_client() {
    let listener = filled(5, 1);
    let mut weir = listener.start();
    let gauges = |weir: &Weir| {
        ["listener_connections", "amqp_links", "amqp_unfinished_records"]
            .map(|name| metric(&weir.http_address(), name, ""))
    };
    let mut client = listener.spawn("receiving.cycles", &[]);
    client.until_it_says("holding");
    eventually("the gauges to rise", || gauges(&weir) == [1.0, 1.0, 5.0]);
    drop(client);
    eventually("the gauges to fall", || {
        gauges(&weir) == [0.0; 3] && metric(&weir.http_address(), "amqp_buffer_bytes", "") == 0.0
    });
    assert!(weir.is_running());
}

#[test]
fn a_second_attach_steals_the_link_on_any_instance_but_only_from_its_own_principal() {
    let (listener, other) = (filled(5, 1), Port::free().unwrap());
    let sessions = listener.scene.beside_source("owners");
    sessions.create(3, &[("cleanup.policy", "compact")]);
    let users = "users = [{ name = 'ada', password = 'secret' }]\nplain_without_tls = true";
    let listener = listener.with(users).with(&format!("sessions_topic = {:?}", sessions.name));
    let _instances = [listener.start(), listener.start_at(&other, "instance_id = 'second'")];
    let mut client = listener.spawn_at(&[&listener.port, &other], "receiving.stealing", &[]);
    client.until_it_says("holding");
    assert_eq!(stored(&sessions, "client/anonymous/receiver/receiver").unwrap()["owner"], "second");
    let of_client = sessions.read().into_iter().filter(|record| record.key.as_ref().unwrap().starts_with(b"client/"));
    assert_eq!(of_client.map(|record| record.partition).collect::<BTreeSet<_>>().len(), 1);
}

#[test]
fn a_subscription_goes_on_from_its_lowest_unfinished_record_even_after_its_offsets_expire() {
    let listener = filled(5, 1);
    let (weir, subscriptions) = (listener.start(), listener.scene.beside_source("amqp.subscriptions"));
    listener.run("receiving.leave_a_gap");
    weir.stop().exits(0);
    let key = "client/anonymous/receiver/receiver";
    let group =
        Group::new(stored(&subscriptions, key).unwrap()["consumer_id"].as_str().unwrap(), &listener.scene.source);
    assert_eq!(group.committed(), [Some(2)]);
    group.delete();
    listener.scene.source.write(numbered(5..7, 1));
    let _weir = listener.start();
    listener.run("receiving.resume_and_unsubscribe");
    eventually("a tombstone", || stored(&subscriptions, key).is_none());
}

#[test]
fn tags_fit_the_longest_topic_and_a_resuming_link_brings_its_outcomes() {
    let listener = Listener::new(1);
    let topic = Kafka::source().topic(&format!("{:x<249}", listener.scene.name));
    topic.create(1, &[]).write(numbered(0..3, 1));
    let address =
        format!("{{ address = {:?}, topic = {:?}, start = 'earliest' }}", listener.scene.source.name, topic.name);
    let listener = listener.with(&format!("addresses = [{address}]"));
    let _weir = listener.start();
    listener.run("raw.resumed");
}

#[test]
fn each_outcome_does_its_part_and_poison_is_dead_lettered() {
    let listener = filled(5, 1).with("limits.attempts = 3");
    let weir = listener.start();
    listener.run("receiving.outcomes");
    eventually("three letters", || listener.scene.letters.read().len() == 3);
    weir.stop().exits(0);
    let letters = listener.scene.letters.read();
    let causes: Vec<_> = letters.iter().map(|letter| (letter.number(), letter.header("weir.error"))).collect();
    assert_eq!(
        causes,
        [(1, "a receiver rejected it"), (2, "no receiver will take it"), (3, "its last attempt at delivery failed")]
    );
    assert_eq!(letters[0].header("weir.source.topic"), listener.scene.source.name);
    let subscription =
        stored(&listener.scene.beside_source("amqp.subscriptions"), "client/anonymous/receiver/receiver");
    assert_eq!(subscription.unwrap()["offsets"]["0"], 5);
}

#[test]
fn settled_receivers_and_those_that_settle_second_wait_for_the_commit() {
    let (mut listener, proxy) = (filled(1, 1), Proxy::to(Kafka::source()));
    listener.config = listener.config.via("source", &proxy);
    let _weir = listener.start();
    for mode in ["settled", "second"] {
        let ((refused, seen), is_open) = (Counter::pair(), Arc::new(AtomicBool::new(false)));
        let may_pass = is_open.clone();
        proxy.on(ApiKey::OffsetCommit, move |call| {
            let offset = call.request::<OffsetCommitRequest>().topics[0].partitions[0].committed_offset;
            if offset == 0 || may_pass.load(Ordering::SeqCst) {
                return call.forward();
            }
            seen.bump();
            Reply::HangUp
        });
        let client = listener.spawn("receiving.commit_first", &[mode]);
        eventually("several tries at the commit", || refused.get() > 3);
        assert_eq!(client.lines(), [""; 0]);
        is_open.store(true, Ordering::SeqCst);
        assert_eq!(client.finish(), ["finished"]);
        let group = Group::new(&format!("amqp.{}.{mode}", listener.scene.source.name), &listener.scene.source);
        assert_eq!(group.committed(), [Some(1)]);
    }
}

#[test]
fn selectors_and_no_local_read_the_headers_of_any_record() {
    let listener = Listener::new(1);
    let red = |n: &str| {
        Record::new("", format!("kafka{n}")).with_header("color", Some(b"red")).with_header("n", Some(n.as_bytes()))
    };
    listener.scene.source.write([red("1"), red("2")]);
    let _weir = listener.start();
    listener.run("receiving.filters");
}

#[test]
fn a_queue_keeps_each_key_in_order_with_one_member_while_links_come_and_go() {
    let (mut listener, proxy) = (Listener::new(4).with("limits.attempts = 1000"), Proxy::to(Kafka::source()));
    let record = |n: i32| Record::new((n % 100).to_string(), n.to_string()).in_partition(n % 4);
    listener.scene.source.write((0..2000).map(record));
    listener.config = listener.config.via("source", &proxy);
    let (_weir, mut client) = (listener.start(), listener.spawn("receiving.keys_in_order", &[]));
    client.until_it_says("done");
    eventually("the commit", || listener.queue().is_caught_up());
    assert_eq!((listener.queue().shares(), proxy.count(ApiKey::SyncGroup)), (vec![4], 1));
}

/// Two instances, each with a client of the queue.
fn pair(listener: &Listener, other: &Port, keys: impl Fn(&Port) -> String) -> [(Weir, Client); 2] {
    [(&listener.port, "a"), (other, "b")].map(|(port, container)| {
        let weir = listener.start_at(port, &keys(port));
        let mut client = listener.spawn_at(&[port], "receiving.consume", &[container, "queue"]);
        client.until_it_says("attached");
        eventually("the group", || !listener.queue().shares().is_empty());
        (weir, client)
    })
}

#[test]
fn a_queue_has_no_gap_when_an_instance_is_killed() {
    let (listener, other) = (Listener::new(4).with("limits.session_timeout = '6s'"), Port::free().unwrap());
    let mut clients = Vec::new();
    let written = listener.scene.source.feed(|| {
        let [(killed, first), (survivor, mut second)] = pair(&listener, &other, |_| String::new());
        second.until("a share", |lines| !numbers(lines).is_empty());
        drop(killed);
        clients.push((numbers(&first.finish()), survivor, second));
    });
    let (first, _survivor, second) = &mut clients[0];
    let all: BTreeSet<_> = written.iter().map(Record::number).collect();
    second.until("every record", |lines| &numbers(lines) | first == all);
}

#[test]
fn an_instance_leaves_the_group_with_its_last_link() {
    let (listener, other) = (Listener::new(4).with("limits.session_timeout = '10m'"), Port::free().unwrap());
    let [(_first_weir, first), (_second_weir, mut second)] = pair(&listener, &other, |_| String::new());
    eventually("equal shares", || listener.queue().shares() == [2, 2]);
    drop(first);
    eventually("one member", || listener.queue().shares() == [4]);
    listener.scene.source.grow_to(5);
    listener.scene.source.write(numbered(0..50, 5));
    second.until("every partition's records", |lines| numbers(lines).len() == 50);
}

#[test]
fn a_queue_link_is_sent_on_from_an_instance_with_no_partition() {
    let (listener, other) = (Listener::new(1).with("redirect_queues = true"), Port::free().unwrap());
    let [_first, (_weir, second)] = pair(&listener, &other, |port| format!("advertise = {:?}", port.address()));
    let ending = second.finish().pop().unwrap();
    let parts = ["amqp:link:redirect", &listener.port.number().to_string(), &listener.scene.source.name];
    assert!(parts.iter().all(|part| ending.contains(part)), "{ending}");
}

#[test]
fn balanced_ports_agree_on_each_clients_instance() {
    let (listener, [other, first_door, second_door]) = (Listener::new(1), [(); 3].map(|()| Port::free().unwrap()));
    let _instances = [(&listener.port, &first_door), (&other, &second_door)].map(|(port, door)| {
        listener.start_at(port, &format!("advertise = {:?}\nbalanced = {:?}", port.address(), door.address()))
    });
    let sessions = listener.scene.beside_source("amqp.sessions");
    let beats = |port: &Port| {
        sessions.read().iter().filter(|beat| beat.text().contains(&format!(",{}]", port.number()))).count()
    };
    eventually("both instances' heartbeats", || beats(&listener.port) > 1 && beats(&other) > 1);
    let chosen = listener.spawn_at(&[&first_door, &second_door], "receiving.redirected", &[]).finish();
    assert_eq!(BTreeSet::from_iter(chosen), [&listener.port, &other].map(|port| port.number().to_string()).into());
}

#[test]
fn an_operator_attaches_and_detaches_subscriptions() {
    let listener = filled(1, 1);
    let address = &listener.scene.source.name.clone();
    let listener = listener.with(&format!("addresses = [{{ address = {address:?} }}]"));
    let (_weir, mut guest) = (listener.start(), listener.spawn("receiving.invited", &[]));
    let command = |verb: &str, arguments: &str| {
        let arguments: Vec<_> = arguments.split_whitespace().collect();
        Weir::spawn(&format!("amqp {verb}"), &listener.config, &arguments).wait()
    };
    guest.until_it_says("connected");
    command("attach", &format!("--container guest --link news --address {address}")).exits(0);
    command("attach", &format!("--container absent --link receiver --address {address}")).exits(0);
    listener.scene.source.write([Record::new("", "since")]);
    guest.until_it_says("news since");
    let listed: Value = command("list", "--container guest").exits(0).output.parse().unwrap();
    assert!(listed["link"] == "news" && listed["owner"].is_string(), "{listed}");
    command("detach", "--container guest --link news").exits(0);
    assert_eq!(guest.finish().last().unwrap(), "amqp:link:detach-forced");
    command("detach", "--container guest --link news").exits(1).logs("no such subscription");
    let mut absent = listener.spawn("receiving.consume", &["absent", "subscription"]);
    absent.until_it_says("since");
    assert_eq!(absent.lines(), ["attached", "since"]);
}

#[test]
fn a_stream_follows_new_partitions_and_ends_with_its_topic_or_a_reload() {
    let listener = filled(1, 1);
    let (mut weir, mut client) = (listener.start(), listener.spawn("receiving.consume", &["client", "stream"]));
    client.until("the first record", |lines| numbers(lines).len() == 1);
    weir.signal(rustix::process::Signal::HUP);
    assert_eq!(client.finish().last().unwrap(), "ended amqp:connection:forced None");
    weir.until_logged("reloaded");
    super::until_ready(&mut weir);
    let mut client = listener.spawn("receiving.consume", &["client", "stream"]);
    client.until_it_says("attached");
    listener.scene.source.grow_to(2);
    listener.scene.source.write(numbered(1..3, 2));
    client.until("every record", |lines| numbers(lines).len() == 3);
    listener.scene.source.delete();
    assert_eq!(client.finish().last().unwrap(), "ended amqp:resource-deleted None");
}
