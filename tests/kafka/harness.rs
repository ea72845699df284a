//! The judge itself: if these fail, no other result can be trusted.

use kafka_protocol::messages::ApiKey;
use rdkafka::consumer::{BaseConsumer, Consumer};
use weir_tests::{Kafka, PATIENCE, Proxy, Record, Scene, assert_same, numbered};

#[test]
fn librdkafka_tells_null_from_empty_and_hides_aborted_records() {
    let scene = Scene::bare();
    let mut records = numbered(0..300, 2);
    records.push(Record::new("", "").with_header("h", None).with_header("h", Some(b"")));
    records.push(Record::tombstone("").without_key());
    let writer = scene.source.create(2, &[]).writer(&[("transactional.id", &scene.name)]);
    writer.begin().write(&records).commit();
    writer.begin().write(numbered(300..310, 2)).abort();

    assert_same(&scene.source.read(), &records);
    assert!(scene.source.batches(1)[0].count() > 0);
    scene.group.reset_to(7);
    assert_eq!(scene.group.committed(), [Some(7); 2]);
    assert_same(&scene.letters.read(), &[]);
}

#[test]
fn a_client_that_starts_at_the_proxy_stays_behind_it() {
    let scene = Scene::bare();
    scene.source.create(1, &[]).write(numbered(0..5, 1));
    let proxy = Proxy::to(Kafka::source());
    let client: BaseConsumer = Kafka::source().client().set("bootstrap.servers", &proxy.brokers()[0]).create().unwrap();

    assert_eq!(client.fetch_watermarks(&scene.source.name, 0, PATIENCE), Ok((0, 5)));
    assert!(proxy.count(ApiKey::ListOffsets) > 0);
}
