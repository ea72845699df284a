use weir_tests::{Config, Kafka, Proxy, Record, Scene, Topic, Weir, assert_same, numbered};

use super::{ENRICH, enriched, impatient, until_metric, until_outage};

const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact")];

fn customer(number: u64, tier: &str) -> Record {
    Record::new(number.to_string(), format!(r#"{{"tier":"{tier}"}}"#))
}

/// The cache's topic is on the target's cluster.
fn stage(partitions: i32) -> (Scene<'static>, Topic<'static>, Config) {
    let scene = Scene::new(1);
    let customers = scene.beside_target("customers");
    customers.create(partitions, COMPACTED);
    let cache = format!("caches.customers = {{ kind = 'topic', cluster = 'target', topic = {:?} }}", customers.name);
    let config = scene.config().with(&cache).transform(ENRICH);
    (scene, customers, config)
}

#[test]
fn the_topic_is_read_whole_before_the_first_record() {
    let (scene, customers, config) = stage(3);
    let customer = |number, tier| customer(number, tier).in_partition((number % 3) as i32);
    customers.write((0..20_000).rev().map(|number| customer(number, "old")));
    customers.write([customer(0, "new"), Record::tombstone("1").in_partition(1)]);
    customers.writer(&[("transactional.id", &scene.name)]).begin().write([customer(2, "aborted")]).abort();
    let records = numbered(0..3, 1);
    scene.source.write(&records);

    config.run_to_end().exits(0);

    scene.assert_delivered(&[enriched(&records[0], "new"), records[1].clone(), enriched(&records[2], "old")]);
    let sample = Weir::spawn("try", &config, &["--sample", "1"]).wait().exits(0);
    assert!(sample.output.contains(r#""tier":"old""#), "{}", sample.output);
}

#[test]
fn the_topic_is_followed_as_it_changes_grows_and_is_created_again() {
    let (scene, customers, config) = stage(1);
    customers.write([customer(0, "old"), customer(1, "old")]);
    let records = numbered(0..3, 1);
    let mut weir = scene.start_after(&records[..1], &config);

    customers.grow_to(2);
    customers.write([customer(0, "new"), Record::tombstone("1")]);
    until_metric(&mut weir, "cache_entries", 1);
    customers.write([customer(2, "added").in_partition(1)]);
    until_metric(&mut weir, "cache_entries", 2);
    scene.source.write(&records);
    scene.catch_up(&mut weir);
    customers.delete();
    customers.create(1, COMPACTED).write((2..7).map(|number| customer(number, "again")));
    until_metric(&mut weir, "cache_entries", 5);
    scene.source.write(&records);
    scene.finish(weir);

    let [zero, one, two] = records.try_into().unwrap();
    let changed = [enriched(&zero, "old"), enriched(&zero, "new"), one.clone(), enriched(&two, "added")];
    scene.assert_delivered(&[&changed[..], &[zero, one, enriched(&two, "again")]].concat());
}

#[test]
fn a_topic_that_cannot_be_followed_pauses_the_route() {
    let (scene, customers, config) = stage(1);
    let proxy = Proxy::to(Kafka::target());
    customers.write([customer(0, "old"), customer(1, "old")]);
    let config = impatient(&config).cluster("cached", &proxy.brokers()).with("caches.customers.cluster = 'cached'");
    let records = numbered(0..2, 1);
    let mut weir = scene.start_after(&records[..1], &config);

    proxy.go_down();
    until_outage(&mut weir, "customers");
    customers.write([customer(1, "new")]);
    scene.source.write(&records[1..]);
    until_metric(&mut weir, "lag_records", 1);
    proxy.heal();

    scene.finish(weir);
    scene.assert_delivered(&[enriched(&records[0], "old"), enriched(&records[1], "new")]);
}

#[test]
fn letters_of_misses_and_broken_entries_are_replayed_once_the_topic_is_mended() {
    let (scene, customers, config) = stage(1);
    customers.write([customer(0, "gold"), customer(1, "gold"), Record::new("1", "planted-4111")]);
    let (records, config) = (numbered(0..3, 1), config.with("caches.customers.on_miss = 'error'"));
    scene.source.write(&records);

    config.run_to_end().exits(3).never_shows("planted");

    let letters = scene.letters.read();
    assert!(
        letters[0].header("weir.error").contains("not JSON") && letters[1].header("weir.error").contains("no entry")
    );
    customers.write([customer(1, "gold"), customer(2, "gold")]);
    Weir::spawn("dlq replay", &config, &[]).wait().exits(0);
    assert_same(&scene.target.read(), &records.iter().map(|record| enriched(record, "gold")).collect::<Vec<_>>());
}

#[test]
fn a_transform_makes_the_entries() {
    let (scene, customers, config) = stage(1);
    let row = |id: u64| Record::new("row", format!(r#"{{"id":{id},"row":{{"tier":"gold"}}}}"#));
    customers.write([row(0), row(1), row(2), Record::tombstone("1")]);
    let records = numbered(0..3, 1);
    scene.source.write(&records);

    config.with("caches.customers.transform = 'drop when $id == 2; set key = $id; set $ = $row'").run_to_end().exits(0);

    scene.assert_delivered(&[&[enriched(&records[0], "gold")], &records[1..]].concat());
}

#[test]
fn a_topic_that_is_missing_or_too_large_stops_the_start() {
    let (scene, customers, config) = stage(1);
    customers.write((0..100).map(|number| customer(number, "gold")));
    scene.source.write(numbered(0..1, 1));
    let misspelt = config.with("caches.customers.topic = 'custmers'");

    misspelt.run_to_end().exits(1).logs("cache \"customers\"").logs("custmers");
    assert!(Weir::spawn("check", &misspelt, &["--connect"]).wait().exits(1).output.contains("custmers"));
    config.with("caches.customers.max_size = '1KiB'").run_to_end().exits(1).logs("`max_size`");

    scene.assert_delivered(&[]);
}
