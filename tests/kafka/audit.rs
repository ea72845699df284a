//! `weir verify`, `weir dlq list` and `weir dlq replay`.

use weir_tests::{Config, Outcome, Record, Scene, Weir, assert_same, now_ms, numbered, padded};

fn weir(command: &str, config: &Config, arguments: &[&str]) -> Outcome {
    Weir::spawn(command, config, arguments).wait()
}

#[track_caller]
fn assert_counts(outcome: &Outcome, counts: &[&str]) {
    for count in counts {
        assert!(outcome.output.lines().any(|line| line.trim() == *count), "no {count:?} in\n{}", outcome.output);
    }
}

fn stamped(records: Vec<Record>) -> Vec<Record> {
    let start = now_ms() - 1_000_000;
    (0..).zip(records).map(|(index, record)| record.at(start + index)).collect()
}

#[test]
fn verify_passes_a_true_copy_and_counts_letters_apart() {
    let scene = Scene::new(3);
    scene.source.write(numbered(0..300, 3));
    scene.source.write([Record::new("bad", "{")]);
    let config = scene.config().when("$n % 2 == 0").transform("set key = sha256(key)");
    config.run_to_end().exits(3);
    assert_counts(&weir("verify", &config, &[]).exits(0), &["150 matched", "0 missing", "1 dead-lettered"]);

    let changed = config.transform("set key = sha256(key); set $more = 1");
    assert_counts(&weir("verify", &changed, &[]).exits(1), &["0 matched", "150 different"]);
}

#[test]
fn verify_finds_a_planted_missing_repeated_reordered_and_altered_record() {
    let scene = Scene::new(1);
    let records = stamped(numbered(0..100, 1));
    let mut planted = records.clone();
    planted[80] = planted[80].clone().with_value("{}");
    planted.swap(60, 61);
    planted.insert(40, records[39].clone());
    planted.remove(20);
    planted.push(Record::new("stranger", "{}"));
    scene.source.write(&records);
    scene.target.write(&planted);

    let outcome = weir("verify", &scene.config(), &[]).exits(1);
    assert_counts(&outcome, &["98 matched", "1 missing", "1 repeated", "1 reordered", "1 different", "1 foreign"]);
    assert_counts(&outcome, &[&format!("topic {} partition 0 offset 20", scene.source.name)]);
}

#[test]
fn repeats_fail_an_audit_only_under_exactly_once() {
    let scene = Scene::new(1);
    let records = stamped(numbered(0..10, 1));
    scene.source.write(&records);
    scene.target.write(records.iter().chain(&records[5..]));
    assert_counts(&weir("verify", &scene.config(), &[]).exits(0), &["5 repeated", "0 reordered"]);
    weir("verify", &scene.config().exactly_once(), &[]).exits(1);
}

#[test]
fn verify_keeps_to_its_range_of_times_and_names_what_it_cannot_check() {
    let scene = Scene::new(1);
    let day = 86_400_000;
    let records: Vec<_> =
        (0..).zip(numbered(0..4, 1)).map(|(index, record)| record.at(1_767_225_600_000 + index * day)).collect();
    scene.source.write(&records);
    scene.target.write(&records[1..3]);
    assert_counts(
        &weir("verify", &scene.config(), &["--from", "2026-01-02", "--until", "2026-01-04"]).exits(0),
        &["2 matched"],
    );
    assert_counts(&weir("verify", &scene.config(), &["--from", "2026-01-02"]).exits(1), &["1 missing"]);

    let outcome = weir("verify", &scene.config().transform("set $at = now()"), &[]).exits(0);
    assert!(outcome.output.contains("\"main\" is unverifiable"), "{}", outcome.output);
}

#[test]
fn verify_sorts_on_disk_when_the_topics_outgrow_its_memory() {
    let scene = Scene::new(2);
    scene.source.write(padded(0..60_000, 2, 300));
    let config = scene.config().with("engine.memory = '8MiB'");
    config.run_to_end().exits(0);
    assert_counts(&weir("verify", &config, &[]).exits(0), &["60000 matched"]);
    Weir::spawn_with("verify", &config, &[], &[("TMPDIR", "/nonexistent")]).wait().exits(1).logs("set TMPDIR");
}

/// A scene whose two routes have both failed on every record, and the config that mends them.
fn with_letters(scene: &Scene, records: &[Record]) -> Config {
    scene.source.write(records);
    let other = scene.beside_target("other");
    let config = |rule| scene.config().transform(rule).and_route("other", "target", &other.name).transform(rule);
    config("set $x = required($absent)").run_to_end().exits(3);
    config("remove $absent")
}

#[test]
fn letters_are_listed_without_their_content_unless_it_is_asked_for() {
    let scene = Scene::new(1);
    let config = with_letters(&scene, &[Record::new("k", r#"{"card":"4111"}"#)]);
    let listed = weir("dlq list", &config, &[]).exits(0).never_shows("4111");
    assert_eq!(listed.output.lines().count(), 2);
    assert_eq!(weir("dlq list", &config, &["--kind", "invalid_json"]).exits(0).output, "");

    let shown = weir("dlq list", &config, &["--values", "--route", "other"]).exits(0).output;
    let expected = format!(
        r#""source":{{"topic":"{}","partition":0,"offset":0}},"key":"k","value":{{"card":"4111"}}"#,
        scene.source.name
    );
    assert!(
        shown.lines().count() == 1 && shown.contains(r#""route":"other","kind":"rule""#) && shown.contains(&expected),
        "{shown}"
    );
}

#[test]
fn a_replay_reaches_only_the_failed_route_and_only_once() {
    let scene = Scene::new(2);
    let records: Vec<_> = stamped(numbered(0..20, 2))
        .into_iter()
        .map(|record| record.with_header("weir.route", Some(b"theirs")))
        .collect();
    let (config, other) = (with_letters(&scene, &records), scene.beside_target("other"));

    assert!(weir("dlq replay", &config, &["--dry-run"]).exits(0).output.contains("Would replay 40 letters"));
    assert_eq!((scene.target.written(), other.written()), (0, 0));

    weir("dlq replay", &config, &["--route", "other"]).exits(0);
    assert_eq!((scene.target.written(), other.written()), (0, 20));
    for _ in 0..2 {
        weir("dlq replay", &config, &[]).exits(0);
        assert_same(&scene.target.read(), &records);
        assert_same(&other.read(), &records);
    }
    weir("dlq list", &config, &[]).exits(0).logs("0 to replay, 40 replayed");
    assert_counts(&weir("verify", &config, &[]).exits(0), &["20 matched"]);
}

#[test]
fn a_letter_that_fails_again_is_kept_for_the_next_replay() {
    let scene = Scene::new(1);
    let records = numbered(0..3, 1);
    let config = with_letters(&scene, &records);
    weir("dlq replay", &scene.config().transform("set $x = required($absent)"), &["--route", "main"]).exits(3);
    weir("dlq replay", &scene.config(), &[]).exits(1).logs("route \"other\"");
    weir("dlq replay", &config, &[]).exits(0);
    assert_same(&scene.target.read(), &records);
}

#[test]
fn a_compacted_target_takes_old_records_only_when_told_to() {
    let scene = Scene::new(1);
    scene.target.configure(&[("cleanup.policy", "compact")]);
    let records = numbered(0..3, 1);
    let config = with_letters(&scene, &records);
    weir("dlq replay", &config, &[]).exits(1).logs("--allow-stale");
    assert_eq!(scene.target.written(), 0);
    weir("dlq replay", &config, &["--allow-stale"]).exits(0);
    assert_same(&scene.target.read(), &records);
}
