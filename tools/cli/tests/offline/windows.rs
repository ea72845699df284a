//! Routes that aggregate, in `check`, `try` and `import`.

use crate::Folder;

const ROUTE: &str = "[[routes]]\ntopic = 't'\n";
const COUNT: &str = "aggregate = { window = '1s', grace = '0s', metrics.n = 'count()' }\n";

#[test]
fn try_gives_results_at_the_end_and_tells_of_late_records() {
    let folder = Folder::with_config(&format!("{ROUTE}transform = 'set timestamp = $at'\n{COUNT}"));
    let run = folder.feed(&["try", "weir.toml"], "{\"at\":1}\n{\"at\":999}\n{}\n{\"at\":1000}\n{\"at\":5}\n").exits(3);
    let lines: Vec<_> = run.stdout.lines().collect();
    let expected = [r#"{"line":3,"route":"t","error""#, r#""metrics":{"n":2}}"#, r#""metrics":{"n":1}}"#];
    assert!(lines.len() == 3 && lines.iter().zip(expected).all(|(line, part)| line.contains(part)), "{lines:#?}");
    assert_eq!(run.stderr, "warning: late records, which count in no result: 1\n");
}

#[test]
fn middleware_works_on_results_and_not_on_their_records() {
    let folder =
        Folder::with_config(&format!("{ROUTE}{COUNT}[[middleware]]\ntransform = 'set $ = required($metrics.n)'"));
    let results =
        folder.feed(&["try", "--envelope", "weir.toml"], "{\"value\":{},\"timestamp\":1}\n".repeat(2)).exits(0).stdout;
    assert!(results.contains(r#""key":"[]","value":2,"headers":[["weir.part","orders:0"]]"#), "{results}");
}

#[test]
fn check_shows_the_windows() {
    let plan = Folder::with_config(&format!("{ROUTE}{COUNT}")).run(&["check", "weir.toml"]).exits(0).stdout;
    assert!(
        plan.contains("windows       1s of record time; grace 0ms; idle 30s\n  metric        n = count()\n"),
        "{plan}"
    );
}

#[test]
fn check_refuses_what_windows_cannot_do() {
    let with = |keys: &str| format!("{ROUTE}[routes.aggregate]\nwindow = '1s'\n{keys}");
    let many: String = (0..33).map(|number| format!("[[routes]]\ntopic = 't{number}'\n{COUNT}")).collect();
    for (tables, cause) in [
        (format!("[[routes]]\nname = 'n'\ntopic = 't.{{source.topic}}'\n{COUNT}"), "results go to one topic"),
        (format!("{ROUTE}transform = \"route 'u'\"\n{COUNT}"), "results go to one topic"),
        (format!("{ROUTE}transform = 'set partition = 1'\n{COUNT}"), "partition cannot come from a record"),
        (format!("{ROUTE}partitioner = 'source'\n{COUNT}"), "no source partition"),
        (format!("{ROUTE}rate_limit = '1/s'\n{COUNT}"), "no rate limit"),
        (format!("{ROUTE}transform = 'set $a = 1'\non_error = 'pass'\n{COUNT}"), "cannot be passed on"),
        (with(""), "`metrics` is missing"),
        (with("metrics = {}"), "`metrics` is empty"),
        (with("group_by.a = '$a'\nmetrics = { n = 'count()', s = 'summ($b)' }"), "did you mean `sum`?"),
        (with("group_by.a = 'lowercas($a)'\nmetrics.n = 'count()'"), "did you mean `lowercase`?"),
        (with("metrics.n = 'count()'\ngrace = '1h'"), "limit of 1000 windows"),
        (with("metrics.n = 'count()'\ntime = 'processing'\nidle = '1s'"), "no record is late"),
        (
            with(&(0..65).map(|number| format!("metrics.n{number} = 'count()'\n")).collect::<String>()),
            "at most 64 names",
        ),
        (many, "at most 32 routes"),
    ] {
        Folder::with_config(&tables).run(&["check", "weir.toml"]).is_refused(cause);
    }
}

const STREAMFORGE: &str = r#"
appid: a
bootstrap: "k:9092"
input: ships
destinations:
  - output: totals
    filter: "/kg,>,0"
    transform: "CONSTRUCT:port=/at/port:kg=/kg"
    aggregation:
      group_by: [{name: "the port", path: /port}]
      window: {type: tumbling, size_seconds: 31622400, emit_interval_seconds: 5}
      metrics:
        - {name: ships, op: count}
        - {name: mean, op: avg, path: /kg}
        - {name: loads, op: approx_distinct, path: /kg}
        - {name: kg, op: quantiles, path: /kg, percentiles: [0.50, 1.0]}
"#;

#[test]
fn a_streamforge_aggregation_runs_on_processing_time() {
    let folder = Folder::new().with("old.yaml", STREAMFORGE);
    let imported = folder.run(&["import", "old.yaml"]).exits(0);
    assert!(
        imported.stdout.contains("time = \"processing\"") && imported.stderr.contains("emit_interval_seconds: ignored")
    );
    let input = [12, 12, 0, 36].map(|kg| format!("{{\"at\":{{\"port\":\"oslo\"}},\"kg\":{kg}}}\n")).concat();
    let results = folder.feed(&["try", "old.yaml"], input).exits(0).stdout;
    let expected = r#""group":{"the port":"oslo"},"metrics":{"ships":3,"mean":20,"loads":2,"kg":{"p0.5":12,"p1":36}}}"#;
    assert!(results.contains(expected), "{results}");
}

#[test]
fn a_streamforge_aggregation_that_is_wrong_is_refused() {
    for (from, to, cause) in [
        ("type: tumbling", "type: hopping", "window.type: this is not one of the choices"),
        ("size_seconds: 31622400,", "size_seconds: 4,", "emit_interval_seconds: this is not a whole number in range"),
        ("size_seconds: 31622400,", "", "size_seconds: this is missing"),
        ("[{name: \"the port\", path: /port}]", "[]", "group_by: this is empty"),
        ("name: mean", "name: ships", "metrics[1].name: an earlier entry has this name"),
        ("op: count", "op: count, path: /kg", "metrics[0].path: this `op` does not take it"),
        ("op: avg, path: /kg", "op: avg", "metrics[1].path: this is missing"),
        ("op: avg", "op: median", "metrics[1].op: this is not one of the choices"),
        ("1.0]", "0.5]", "percentiles[1]: this is out of range, or a repeat"),
        ("output: totals", "output: totals\n    key_transform: /kg", "key_transform: beside `aggregation`"),
        ("output: totals", "output: '{source_topic}.totals'", "a result has no source topic"),
    ] {
        Folder::new().with("old.yaml", STREAMFORGE.replace(from, to)).run(&["import", "old.yaml"]).is_refused(cause);
    }
}
