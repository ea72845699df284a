//! Which partition a record lands in. Other producers say where a key belongs.

use weir_tests::{Record, Scene, assert_same, numbered};

/// One source partition, so that the order within each target partition is fixed.
fn scene_into(target_partitions: i32, records: &[Record]) -> Scene<'static> {
    let scene = Scene::bare();
    scene.source.create(1, &[]).write(records);
    scene.target.create(target_partitions, &[]);
    scene
}

/// Where one of librdkafka's partitioners puts these among seven partitions.
fn placed_by_librdkafka(scene: &Scene, partitioner: &str, records: &[Record]) -> Vec<Record> {
    let reference = scene.beside_target("reference");
    let writer = reference.create(7, &[]).writer(&[("partitioner", partitioner)]);
    writer.write(records.iter().map(|record| record.clone().in_partition(-1)));
    reference.read()
}

fn placed_by(records: &[Record], partition: impl Fn(u64) -> u64) -> Vec<Record> {
    records.iter().map(|record| record.clone().in_partition(partition(record.number()) as i32)).collect()
}

#[test]
fn keys_land_where_the_java_producer_puts_them() {
    let keys = (0..300).map(|n| format!("{}{n}", "é".repeat(n % 5))).chain([String::new()]);
    let records: Vec<_> = keys.map(|key| Record::new(key, "value")).collect();
    let scene = scene_into(7, &records);
    let reference = scene.beside_target("reference");
    reference.create(7, &[]).write_with_java(&records, "none");

    scene.config().run_to_end().exits(0);

    let timeless = |records: Vec<Record>| -> Vec<_> { records.into_iter().map(|record| record.at(0)).collect() };
    assert_same(&timeless(scene.target.read()), &timeless(reference.read()));
}

#[test]
fn key_crc32_agrees_with_librdkafkas_default() {
    let records = numbered(0..300, 1);
    let scene = scene_into(7, &records);

    scene.config().route("partitioner = 'key_crc32'").run_to_end().exits(0);

    scene.assert_delivered(&placed_by_librdkafka(&scene, "consistent_random", &records));
}

#[test]
fn equal_partition_counts_do_not_keep_a_record_in_place_when_its_key_must_decide() {
    let scene = Scene::new(7);
    let records = numbered(0..300, 1);
    scene.source.write(&records);
    let rekeyed = scene.beside_target("rekeyed");
    let config = scene.config().route("partitioner = 'key'").and_route("rekeyed", "target", &rekeyed.name);

    config.transform("set key = concat('key-', to_string($n))").run_to_end().exits(0);

    let expected = placed_by_librdkafka(&scene, "murmur2_random", &records);
    scene.assert_delivered(&expected);
    assert_same(&rekeyed.read(), &expected);
}

#[test]
fn source_takes_the_partition_modulo_the_targets_count() {
    let scene = Scene::bare();
    let records = numbered(0..600, 6);
    scene.source.create(6, &[]).write(&records);
    scene.target.create(4, &[]);

    scene.config().route("partitioner = 'source'").run_to_end().exits(0);

    let copied = scene.target.read();
    assert!(copied.iter().all(|record| record.partition as u64 == record.number() % 6 % 4));
    assert_same(&placed_by(&copied, |n| n % 6), &records);
}

#[test]
fn round_robin_takes_the_next_partition_for_each_record() {
    let records = numbered(0..300, 1);
    let scene = scene_into(3, &records);

    scene.config().route("partitioner = 'round_robin'").run_to_end().exits(0);

    let first = scene.target.read().iter().find(|record| record.number() == 0).unwrap().partition as u64;
    scene.assert_delivered(&placed_by(&records, |n| (first + n) % 3));
}

#[test]
fn keyless_records_stay_together_for_a_batch_and_spread_over_time() {
    let scene = scene_into(3, &[]);
    let records: Vec<_> = numbered(0..2000, 1).into_iter().map(Record::without_key).collect();
    records.chunks(100).for_each(|batch| scene.source.write_batch(batch, "none"));

    scene.config().run_to_end().exits(0);

    let mut copied = scene.target.read();
    copied.sort_by_key(Record::number);
    assert_same(&placed_by(&copied, |_| 0), &records);
    assert!(copied.chunks(100).all(|batch| batch.iter().all(|record| record.partition == batch[0].partition)));
    assert!(copied.iter().any(|record| record.partition != copied[0].partition));
}

#[test]
fn set_partition_wins_and_a_partition_that_does_not_exist_is_a_bad_record() {
    let records = numbered(0..4, 1);
    let scene = scene_into(3, &records);

    scene.config().route("partitioner = 'key'").transform("set partition = $n").run_to_end().exits(3);

    assert_same(&scene.target.read(), &placed_by(&records[..3], |n| n));
    assert_eq!(scene.letters.read().iter().map(Record::number).collect::<Vec<_>>(), [3]);
}

#[test]
fn keys_follow_a_target_that_grows_under_a_running_pipeline() {
    let scene = scene_into(3, &[]);
    let mut weir = scene.config().start();

    scene.source.feed(|| {
        scene.advance(&mut weir);
        scene.target.grow_to(7);
        weir.until("records in the new partitions", || !scene.target.ends().contains(&0));
    });
    let later = numbered(1_000_000..1_000_300, 1);
    scene.source.write(&later);

    scene.finish(weir);
    let mut copied = scene.target.read();
    assert_eq!(copied.len() as u64, scene.source.written());
    copied.retain(|record| record.number() >= 1_000_000);
    assert_same(&copied, &placed_by_librdkafka(&scene, "murmur2_random", &later));
}
