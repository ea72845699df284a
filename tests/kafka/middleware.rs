//! `[[middleware]]` on its way to real brokers.

use weir_tests::{Kafka, Proxy, Record, Scene, assert_same, numbered};

use crate::operations::metric;
use crate::producing::{lose_some_responses, megabytes};

const STAMP: &str = r#"{ name = "stamp", transform = "set header('via') = concat(. ?? '', 'weir')" }"#;

fn stamped(records: &[Record]) -> Vec<Record> {
    records.iter().map(|record| record.clone().with_header("via", Some(b"weir"))).collect()
}

#[test]
fn a_plain_copy_passes_the_chain_once_whatever_is_sent_again() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = megabytes(15, 1);
    let losses = lose_some_responses(&proxy, std::time::Duration::ZERO);

    let config = scene.config().via("target", &proxy).with(&format!("middleware = [{STAMP}]"));
    let weir = scene.start_after(&records, &config);

    let address = weir.http_address();
    assert_eq!(metric(&address, "middleware_records_total", "middleware=\"stamp\""), records.len() as f64);
    scene.finish(weir);
    assert!(losses.get() > 0);
    scene.assert_delivered(&stamped(&records));
}

#[test]
fn an_invalid_record_is_dead_lettered_as_it_came_and_is_replayed_through_the_chain() {
    let scene = Scene::new(1);
    let records = numbered(0..3, 1);
    scene.source.write(&records);
    let with_rule = |rule: &str| scene.config().with(&format!("middleware = [{STAMP}, {{ validate = '{rule}' }}]"));

    with_rule("$n < 2").run_to_end().exits(3);

    assert_same(&scene.target.read(), &stamped(&records[..2]));
    let [letter] = &scene.letters.read()[..] else { panic!("one letter") };
    assert_eq!((letter.header("weir.error.kind"), letter.text()), ("validation", records[2].text()));
    assert!(letter.headers.iter().all(|(name, _)| name != "via"));
    weir_tests::Weir::spawn("verify", &with_rule("$n < 2"), &[]).wait().exits(0);

    weir_tests::Weir::spawn("dlq replay", &with_rule("$n < 3"), &[]).wait().exits(0);
    assert_same(&scene.target.read(), &stamped(&records));
}

#[test]
fn a_rerouted_record_is_serialised_for_its_new_topic_which_is_created() {
    let scene = Scene::new(1);
    let records = [Record::new("a", r#"{"n": 1}"#), Record::new("b", r#"{"n": 2}"#), Record::tombstone("b")];
    scene.source.write(&records);
    let packed = scene.beside_target("packed");
    let entries = format!(
        r#"middleware = [{{ transform = "route '{0}' when key == 'b'" }}, {{ topics = "{0}", serialize = "messagepack" }}]"#,
        packed.name
    );

    scene.config().exactly_once().with(&entries).run_to_end().exits(0);

    assert_same(&scene.target.read(), &records[..1]);
    assert_same(&packed.read(), &[records[1].clone().with_value(b"\x81\xa1n\x02"), records[2].clone()]);
}

#[test]
fn a_topic_from_a_record_is_not_created_but_the_routes_own_is() {
    let scene = Scene::bare();
    let named = scene.beside_target("named");
    let records = [Record::new("a", "{}"), Record::new("b", format!(r#"{{"to": "{}"}}"#, named.name))];
    scene.source.create(1, &[]).write(&records);

    scene.config().with("middleware = [{ transform = 'route $to when $to != null' }]").run_to_end().exits(3);

    assert_same(&scene.target.read(), &records[..1]);
    assert!(!named.exists());
}

#[test]
fn round_robin_follows_a_target_that_grows() {
    let scene = Scene::bare();
    scene.source.create(1, &[]);
    scene.target.create(2, &[]);
    let mut weir = scene.config().with("middleware = [{ partitioner = 'round_robin' }]").start();

    scene.source.feed(|| {
        scene.advance(&mut weir);
        scene.target.grow_to(5);
        weir.until("records in the new partitions", || !scene.target.ends().contains(&0));
    });
    scene.source.write(numbered(1_000_000..1_000_100, 1));

    scene.finish(weir);
    let mut counts = [0; 5];
    let later = scene.target.read().into_iter().filter(|record| record.number() >= 1_000_000);
    later.for_each(|record| counts[record.partition as usize] += 1);
    assert_eq!(counts, [20; 5]);
}
