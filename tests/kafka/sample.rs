//! `weir try --sample` on a live source.

use serde_json::{Value, json};
use weir_tests::{Scene, Weir, numbered};

#[test]
fn a_sample_shows_the_latest_records_and_leaves_no_trace() {
    let scene = Scene::bare();
    let records = numbered(0..100, 2);
    scene.source.create(2, &[]).write(&records);
    let config = scene.config().when("$n != 97").transform("remove $pad");

    let outcome = Weir::spawn("try", &config, &["--sample", "4"]).wait().exits(0);

    let mut lines: Vec<Value> = outcome.output.lines().map(|line| line.parse().unwrap()).collect();
    lines.sort_by_key(|line| line["value"]["n"].as_u64());
    let expected = [96, 98, 99].map(|n| {
        json!({
            "route": "main",
            "topic": scene.target.name,
            "key": format!("key-{n}"),
            "value": { "n": n },
            "timestamp": records[n].timestamp,
            "source": { "topic": scene.source.name, "partition": n % 2, "offset": n / 2 },
        })
    });
    assert_eq!(lines, expected);
    assert!(!scene.target.exists() && !scene.letters.exists());
    assert_eq!(scene.group.committed(), [None, None]);
}

#[test]
fn a_sample_of_an_empty_source_says_so() {
    let scene = Scene::new(1);
    let outcome = Weir::spawn("try", &scene.config(), &["--sample", "4"]).wait().exits(0).logs("no records");
    assert_eq!(outcome.output, "");
}
