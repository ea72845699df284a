//! Bad records: what becomes of them, and that their neighbours do not suffer.

use weir_tests::{Record, Scene, Weir, assert_same, now_ms, numbered};

use crate::EVERY_NUMBER;

const PLANTED: &str = "planted-record-content";

/// A hundred numbered records with invalid JSON at these offsets. Returns the good ones too.
fn scene_with_bad_records(offsets: &[u64]) -> (Scene<'static>, Vec<Record>) {
    let scene = Scene::new(1);
    let mut records = numbered(0..100, 1);
    let spoil = |record: &Record| Record::new(PLANTED, format!("{}{PLANTED}", record.text()));
    let written =
        records.iter().map(|record| if offsets.contains(&record.number()) { spoil(record) } else { record.clone() });
    scene.source.write_batch(&written.collect::<Vec<_>>(), "lz4");
    records.retain(|record| !offsets.contains(&record.number()));
    (scene, records)
}

#[test]
fn a_letter_is_the_source_record_with_the_cause_and_its_origin() {
    let scene = Scene::new(2);
    let good = numbered(0..6, 2);
    let bad = Record::new(b"\xff", b"{\"n\":\xff")
        .with_header("h", None)
        .with_header("h", Some(b"\0"))
        .at(1234)
        .in_partition(1);
    scene.source.write(good[..4].iter().chain([&bad]).chain(&good[4..]));
    let start = now_ms();

    scene.config().when(EVERY_NUMBER).transform("set header('h') = 'edited'; remove header('h')").run_to_end().exits(3);

    assert_same(&scene.target.read(), &good);
    let [letter] = &scene.letters.read()[..] else { panic!("there is not exactly one letter") };
    assert_eq!((&letter.key, &letter.value, &letter.headers[..2]), (&bad.key, &bad.value, &bad.headers[..]));
    assert!(letter.timestamp >= start);
    assert!(letter.header("weir.error").contains("JSON"));
    let names = ["error.kind", "route", "source.topic", "source.partition", "source.offset", "source.timestamp"];
    let values = names.map(|name| letter.header(&format!("weir.{name}")));
    assert_eq!(values, ["invalid_json", "main", &scene.source.name, "1", "2", "1234"]);
    assert_ne!(scene.letters.batches(letter.partition)[0].codec(), "none");
    assert!(scene.group.is_caught_up());
}

#[test]
fn the_letters_topic_has_room_for_the_largest_source_record() {
    let scene = Scene::bare();
    let mut random = fastrand::Rng::with_seed(1);
    let noise = Record::new("key", (0..1_999_900).map(|_| random.u8(..)).collect::<Vec<_>>());
    scene.source.create(1, &[("cleanup.policy", "compact"), ("max.message.bytes", "2000000")]).write([&noise]);

    scene.config().when(EVERY_NUMBER).run_to_end().exits(3);

    assert!(scene.letters.read()[0].value == noise.value);
    let settings = ["cleanup.policy", "max.message.bytes", "retention.ms"].map(|name| scene.letters.setting(name));
    assert_eq!(settings, ["delete", "2065536", "1209600000"]);
    assert!(!scene.beside_target("dlq").exists(), "unredacted data reached the target's cluster");
}

#[test]
fn letters_go_where_the_config_says() {
    let (scene, _) = scene_with_bad_records(&[7]);
    let letters = scene.beside_target("rejects");
    let config =
        scene.config().with(&format!("dlq = {{ cluster = 'target', topic = '{}', retention = '1h' }}", letters.name));

    config.when(EVERY_NUMBER).run_to_end().exits(3);

    assert_eq!(letters.read()[0].header("weir.source.offset"), "7");
    assert_eq!(letters.setting("retention.ms"), "3600000");
    assert!(!scene.letters.exists());
}

#[test]
fn a_failed_rule_sends_nothing_half_edited_and_spares_other_routes() {
    let scene = Scene::new(1);
    let records = numbered(0..3, 1);
    scene.source.write(&records);
    let copy = scene.beside_target("copy");
    let config = scene.config().transform("remove $pad\nset $inverse = 1 / ($n - 1)");

    config.and_route("copy", "target", &copy.name).run_to_end().exits(3);

    let sent = scene.target.read();
    assert_eq!(
        sent.iter().map(Record::text).collect::<Vec<_>>(),
        [r#"{"n":0,"inverse":-1}"#, r#"{"n":2,"inverse":1}"#]
    );
    assert_same(&copy.read(), &records);
    let [letter] = &scene.letters.read()[..] else { panic!("there is not exactly one letter") };
    assert_eq!((letter.text(), letter.header("weir.error.kind")), (records[1].text(), "rule"));
}

#[test]
fn no_log_level_shows_a_records_content() {
    let (scene, _) = scene_with_bad_records(&[7]);

    let weir = Weir::spawn_with("run", &scene.config().when(EVERY_NUMBER), &["--until-end"], &[("WEIR_LOG", "trace")]);

    weir.wait().exits(3).never_shows(PLANTED).never_shows("key-8");
    assert!(!scene.letters.read()[0].header("weir.error").contains(PLANTED));
}

#[test]
fn skip_writes_no_letter() {
    let (scene, good) = scene_with_bad_records(&[0, 50, 99]);

    scene.config().when(EVERY_NUMBER).route("on_error = 'skip'").run_to_end().exits(3);

    scene.assert_delivered(&good);
    assert!(scene.group.is_caught_up());
}

#[test]
fn pass_sends_the_record_unedited() {
    let scene = Scene::new(1);
    let [good, bad] = [r#"{"n":"1"}"#, "not JSON"].map(|value| Record::new("key", value));
    scene.source.write([&good, &bad]);
    let config = scene.config().transform("set header('seen') = 'yes'\nset header('n') = $n");

    config.route("on_error = 'pass'").run_to_end().exits(0);

    scene.assert_delivered(&[good.with_header("seen", Some(b"yes")).with_header("n", Some(b"1")), bad]);
}

#[test]
fn halt_stops_at_the_record_and_a_later_run_goes_on_from_it() {
    let (scene, good) = scene_with_bad_records(&[42]);
    let config = scene.config().when(EVERY_NUMBER);

    config.route("on_error = 'halt'").run(&[]).exits(1).logs_number(&scene.source.name, 42).never_shows(PLANTED);

    scene.assert_delivered(&good[..42]);
    assert_eq!(scene.group.committed(), [Some(42)]);
    config.route("on_error = 'skip'").run_to_end().exits(3);
    scene.assert_delivered(&good);
}

#[test]
fn too_many_bad_records_in_a_row_halt_the_pipeline() {
    let offsets: Vec<u64> = (10..14).chain(15..19).chain(50..70).collect();
    let (scene, good) = scene_with_bad_records(&offsets);

    scene.config().when(EVERY_NUMBER).with("dlq.halt_after = 5").run(&[]).exits(1).logs("halt_after");

    assert_same(&scene.target.read(), &good[..42]);
    let committed = scene.group.progress();
    assert!((54..=55).contains(&committed), "committed {committed}");
    assert_eq!(scene.letters.written(), committed - 42);
}

#[test]
fn a_letter_that_is_refused_halts_the_pipeline_there() {
    let (scene, _) = scene_with_bad_records(&[42]);
    scene.letters.create(1, &[("max.message.bytes", "100")]);

    scene.config().when(EVERY_NUMBER).run(&[]).exits(1).logs_number(&scene.source.name, 42);

    assert!(scene.group.progress() <= 42);
}
