//! What no rule names arrives byte for byte, through each tier and codec.

use weir_tests::{Batch, Record, Scene, assert_same, now_ms, numbered, padded};

use crate::{CODECS, EVERY_NUMBER, HOUR_MS};

const XERIAL_PREFIX: &[u8] = b"\x82SNAPPY\0";

/// JSON that a parse and print would respell, and enough repetition for any codec to be worth using.
fn awkward_json(members: &str) -> String {
    let pad = "pad ".repeat(50);
    format!(
        r#"{{ "big": 123456789012345678901234567890,"z":1.10, "e":-0E+2,{members}"text":"\u00e9\/é😀\n","z":[ ],"pad":"{pad}" }}"#
    )
}

/// One record for each awkward key, header list and time, all with this value.
fn awkward_envelopes(value: &[u8]) -> Vec<Record> {
    let plain = || Record::new("key", value);
    vec![
        plain().without_key(),
        Record::new("", value),
        Record::new(b"\0\xff\xfe\x80", value),
        plain().with_header("twice", Some(b"1")).with_header("other", Some(b"\xff\0")).with_header("twice", Some(b"2")),
        plain().with_header("null", None).with_header("empty", Some(b"")).with_header("", Some(b"no name")),
        plain().at(1),
        plain().at(1_000_000_000_000),
        plain().at(now_ms() + HOUR_MS / 2),
        Record::tombstone("deleted").with_header("why", Some(b"asked")),
        Record::tombstone("").without_key(),
    ]
}

fn awkward_bytes() -> Vec<Record> {
    let binary: Vec<u8> = (0..=255).collect();
    [b"", &binary[..], b"null", awkward_json("").as_bytes()].into_iter().flat_map(awkward_envelopes).collect()
}

/// A copy of `records` for each codec, in the partition of the codec's index.
fn for_each_codec(records: &[Record]) -> Vec<Vec<Record>> {
    let copy = |partition| records.iter().map(|record| record.clone().in_partition(partition)).collect();
    (0..CODECS.len() as i32).map(copy).collect()
}

fn scene_in_each_codec(records: &[Record]) -> Scene<'static> {
    let scene = Scene::new(CODECS.len() as i32);
    for (batch, codec) in for_each_codec(records).iter().zip(CODECS) {
        scene.source.write_batch(batch, codec);
    }
    scene
}

#[track_caller]
fn assert_delivered_in_each_codec(scene: &Scene, expected: &[Record]) {
    scene.assert_delivered(&for_each_codec(expected).concat());
    for (partition, codec) in (0..).zip(CODECS) {
        assert_eq!(scene.target.batches(partition)[0].codec(), codec);
    }
}

#[test]
fn a_plain_copy_forwards_batches_still_compressed() {
    let records = awkward_bytes();
    let scene = scene_in_each_codec(&records);

    scene.config().run_to_end().exits(0);

    assert_delivered_in_each_codec(&scene, &records);
    for partition in 0..CODECS.len() as i32 {
        let [source, target] = [&scene.source, &scene.target].map(|topic| topic.batches(partition)[0].payload());
        assert_eq!(source, target);
    }
}

#[test]
fn a_filter_on_headers_keeps_any_bytes() {
    let mut records = awkward_bytes();
    records.insert(3, Record::new("key", "{").with_header("skip", Some(b"yes")));
    let scene = scene_in_each_codec(&records);

    scene.config().when("header('skip') != 'yes'").run_to_end().exits(0);

    records.remove(3);
    assert_delivered_in_each_codec(&scene, &records);
}

#[test]
fn a_filter_on_values_keeps_their_spelling() {
    let mut records = awkward_envelopes(awkward_json("").as_bytes());
    records.insert(3, Record::new("key", r#"{"big":123456789012345678901234567891}"#));
    let scene = scene_in_each_codec(&records);

    scene.config().when("$big == 123456789012345678901234567890").run_to_end().exits(0);

    records.remove(3);
    assert_delivered_in_each_codec(&scene, &records);
}

#[test]
fn an_edit_changes_only_what_it_names() {
    let records = awkward_envelopes(awkward_json(r#""card":"4111","copy":0,"#).as_bytes());
    let scene = scene_in_each_codec(&records);

    scene.config().transform("remove $card\nset $copy = $big").run_to_end().exits(0);

    let edited = awkward_json(r#""copy":123456789012345678901234567890,"#);
    let edit = |record: Record| if record.value.is_some() { record.with_value(&edited) } else { record };
    assert_delivered_in_each_codec(&scene, &records.into_iter().map(edit).collect::<Vec<_>>());
}

#[test]
fn a_route_may_choose_its_codec() {
    let scene = Scene::new(1);
    let records = numbered(0..200, 1);
    scene.source.write_batch(&records, "gzip");
    let config = CODECS.iter().fold(scene.config(), |config, codec| {
        config.and_route(codec, "target", &scene.beside_target(codec).name).route(&format!("compression = '{codec}'"))
    });

    config.run_to_end().exits(0);

    for codec in CODECS {
        assert_same(&scene.beside_target(codec).read(), &records);
        assert_eq!(scene.beside_target(codec).batches(0)[0].codec(), codec);
    }
}

#[test]
fn the_java_producers_batches_are_read_in_every_codec_and_both_shapes_of_snappy() {
    let scene = Scene::new(1);
    for (index, codec) in (0..).zip(&CODECS[1..]) {
        scene.source.write_with_java(&padded(index * 500..(index + 1) * 500, 1, 300).collect::<Vec<_>>(), codec);
    }
    scene.source.write_batch(&numbered(2000..2100, 1), "snappy");
    let snappy: Vec<Batch> = scene.source.batches(0).into_iter().filter(|batch| batch.codec() == "snappy").collect();
    assert!(snappy[0].payload().starts_with(XERIAL_PREFIX));
    assert!(!snappy[snappy.len() - 1].payload().starts_with(XERIAL_PREFIX));
    let odd = scene.beside_target("odd");

    scene.config().and_route("odd", "target", &odd.name).when("$n % 2 == 1").run_to_end().exits(0);

    let mut records = scene.source.read();
    assert_eq!(records.len(), 2100);
    scene.assert_delivered(&records);
    records.retain(|record| record.number() % 2 == 1);
    assert_same(&odd.read(), &records);
}

#[test]
fn times_that_the_source_broker_stamped_are_kept() {
    let scene = Scene::bare();
    let records: Vec<_> = numbered(0..50, 1).into_iter().map(|record| record.at(1000)).collect();
    scene.source.create(1, &[("message.timestamp.type", "LogAppendTime")]).write(records);
    let read = scene.beside_target("read");

    scene.config().and_route("read", "target", &read.name).when(EVERY_NUMBER).run_to_end().exits(0);

    let stamped = scene.source.read();
    assert!(stamped.len() == 50 && stamped.iter().all(|record| record.timestamp > 1000));
    scene.assert_delivered(&stamped);
    assert_same(&read.read(), &stamped);
}
