//! Which records go to which topics.

use weir_tests::{Record, Scene, assert_same, numbered};

fn order(region: &str) -> Record {
    Record::new(region, format!(r#"{{"region":"{region}","card":"4111"}}"#))
}

#[test]
fn every_route_that_chooses_a_record_gets_it_and_otherwise_gets_the_rest() {
    let scene = Scene::new(3);
    let records = numbered(0..3000, 3);
    scene.source.write(&records);
    let (thirds, rest, all) = (scene.beside_source("thirds"), scene.beside_target("rest"), scene.beside_source("all"));
    let config = (scene.config().when("$n % 2 == 0"))
        .and_route("thirds", "source", &thirds.name)
        .when("$n % 3 == 0")
        .and_route("rest", "target", &rest.name)
        .route("otherwise = true")
        .and_route("all", "source", &all.name);

    config.run_to_end().exits(0);

    let those =
        |chosen: fn(u64) -> bool| -> Vec<_> { records.iter().filter(|r| chosen(r.number())).cloned().collect() };
    scene.assert_delivered(&those(|n| n % 2 == 0));
    assert_same(&thirds.read(), &those(|n| n % 3 == 0));
    assert_same(&rest.read(), &those(|n| n % 2 != 0 && n % 3 != 0));
    assert_same(&all.read(), &records);
}

#[test]
fn routes_do_not_see_each_others_edits() {
    let scene = Scene::new(1);
    let record = order("eu").with_header("origin", Some(b"shop")).with_header("trace", None);
    scene.source.write([&record]);
    let untouched = scene.beside_target("untouched");
    let config = scene.config().transform("set $card = sha256(.)\nset header('origin') = 'prod'\nkeep $card");

    config.and_route("untouched", "target", &untouched.name).when("$card == '4111'").run_to_end().exits(0);

    let hashed = Record::new("eu", r#"{"card":"1f58dbec71994620de8abe61e744f76da60667b7b277ed4bead710a4b8e31ad0"}"#)
        .at(record.timestamp);
    scene.assert_delivered(&[hashed.with_header("trace", None).with_header("origin", Some(b"prod"))]);
    assert_same(&untouched.read(), &[record]);
}

#[test]
fn routes_that_share_a_topic_keep_the_sources_order() {
    let scene = Scene::new(2);
    let records = numbered(0..3000, 2);
    scene.source.write(&records);

    let config = scene.config().when("$n % 3 == 0").and_route("rest", "target", &scene.target.name).when("$n % 3 != 0");
    config.run_to_end().exits(0);

    scene.assert_delivered(&records);
}

#[test]
fn a_route_that_chooses_nothing_still_commits() {
    let scene = Scene::new(2);

    let weir = scene.start_after(&numbered(0..500, 2), &scene.config().when("$n < 0"));

    weir.stop().exits(0);
    scene.assert_delivered(&[]);
}

#[test]
fn a_template_names_the_target_after_each_source_topic() {
    let scene = Scene::bare();
    let sources = [("a", numbered(0..100, 1)), ("b", numbered(100..200, 3))];
    for (partitions, (suffix, records)) in [1, 3].into_iter().zip(&sources) {
        scene.beside_source(suffix).create(partitions, &[]).write(records);
    }

    let config = scene.config().with(&format!("source.topics = ['{0}.a', '{0}.b']", scene.name));
    config.route("topic = '{source.topic}.copy'").run_to_end().exits(0);

    for (suffix, records) in &sources {
        assert_same(&scene.beside_target(&format!("{suffix}.copy")).read(), records);
    }
}

#[test]
fn a_topic_named_by_content_must_exist_and_be_legal() {
    let scene = Scene::new(1);
    let records = ["eu", "mars", "not legal", "eu"].map(order);
    scene.source.write(&records);
    scene.beside_target("eu").create(1, &[]);

    scene.config().route(&format!("topic = '{}.{{$region}}'", scene.name)).run_to_end().exits(3);

    assert_same(&scene.beside_target("eu").read(), &[records[0].clone(), records[3].clone()]);
    assert!(!scene.beside_target("mars").exists());
    let letters = scene.letters.read();
    let mut failures: Vec<_> =
        letters.iter().map(|l| (l.header("weir.source.offset"), l.header("weir.error.kind"))).collect();
    failures.sort();
    assert_eq!(failures, [("1", "topic"), ("2", "topic")]);
}

#[test]
fn a_topic_named_by_content_is_created_when_the_route_allows_it() {
    let scene = Scene::new(1);
    let records = ["eu", "us", "ap"].map(order);
    scene.source.write(&records);
    let config = scene.config().route(&format!("topic = '{}.{{$region}}'\ncreate_topic = true", scene.name));

    config.transform(&format!("route '{}' when $region == 'ap'", scene.target.name)).run_to_end().exits(0);

    assert_same(&scene.beside_target("eu").read(), &records[..1]);
    assert_same(&scene.beside_target("us").read(), &records[1..2]);
    scene.assert_delivered(&records[2..]);
}

#[test]
fn tombstones_pass_filters_on_the_value_unless_the_route_drops_them() {
    let scene = Scene::new(1);
    let records = [order("us"), Record::tombstone("us"), Record::tombstone("internal"), order("eu")];
    scene.source.write(&records);
    let living = scene.beside_target("living");
    let config = scene.config().when("$region == 'eu' and key != 'internal'").transform("remove $card");

    config.and_route("living", "target", &living.name).route("tombstones = 'drop'").run_to_end().exits(0);

    let [us, deleted, _, eu] = records;
    scene.assert_delivered(&[deleted, eu.clone().with_value(r#"{"region":"eu"}"#)]);
    assert_same(&living.read(), &[us, eu]);
}

#[test]
fn rules_can_drop_a_record_or_make_it_a_tombstone() {
    let scene = Scene::new(1);
    let [eu, us, ap] = ["eu", "us", "ap"].map(order);
    scene.source.write([&eu, &us, &ap]);

    scene.config().transform("drop when $region == 'us'; tombstone when $region == 'ap'").run_to_end().exits(0);

    scene.assert_delivered(&[eu, Record { value: None, ..ap }]);
}
