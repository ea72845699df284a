//! Routes that aggregate.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::messages::{ApiKey, ProduceRequest};
use rustix::process::Signal;
use serde_json::{Value, json};
use weir_tests::{Config, Counter, Proxy, Record, Reply, Scene, Topic, assert_same, first_arrivals, now_ms, numbered};

use crate::HOUR_MS;

const PARTITIONS: i32 = 4;
const WINDOW_MS: i64 = 10_000;
const PER_WINDOW: u64 = 100;

/// A copy, and beside it totals by `n` modulo 3. No partition falls idle, so only records close windows.
struct Totals {
    scene: Scene<'static>,
    results: Topic<'static>,
    start_ms: i64,
}

impl Totals {
    fn new() -> Self {
        let scene = Scene::new(PARTITIONS);
        Self { results: scene.beside_target("totals"), scene, start_ms: (now_ms() - HOUR_MS) / WINDOW_MS * WINDOW_MS }
    }

    fn config(&self) -> Config {
        self.scene.config().and_route("totals", "target", &self.results.name).route(
            "aggregate = { window = '10s', grace = '0s', idle = '100d', group_by.third = '$n % 3', \
             metrics = { records = 'count()', sum = 'sum($n)' } }",
        )
    }

    /// Record `n` is in window `n / 100`.
    fn records(&self, numbers: Range<u64>) -> Vec<Record> {
        let stamp = |record: Record| {
            let timestamp = self.start_ms + record.number() as i64 * WINDOW_MS / PER_WINDOW as i64;
            record.at(timestamp)
        };
        numbered(numbers, PARTITIONS).into_iter().map(stamp).collect()
    }

    /// Each result's window and group, with its value.
    fn read(&self) -> Vec<((u64, u64), Value)> {
        let parse = |record: &Record| {
            let value: Value = record.text().parse().unwrap();
            let window = (value["window"]["start_ms"].as_i64().unwrap() - self.start_ms) / WINDOW_MS;
            ((window as u64, value["group"]["third"].as_u64().unwrap()), value)
        };
        self.results.read_stable().iter().map(parse).collect()
    }

    /// Checks that the results are exactly the whole totals of these windows, and gives how many are repeats.
    #[track_caller]
    fn assert_whole(&self, windows: Range<u64>) -> usize {
        let mut results = self.read();
        for (cell, value) in &results {
            assert_eq!((&value["metrics"], value.get("part")), (&totals(*cell), None), "{value}");
        }
        results.sort_by_key(|(cell, _)| *cell);
        let count = results.len();
        results.dedup();
        let cells: Vec<_> = windows.flat_map(|window| (0..3).map(move |third| (window, third))).collect();
        assert_eq!(results.iter().map(|(cell, _)| *cell).collect::<Vec<_>>(), cells);
        count - results.len()
    }

    /// Whether every partition's offset is at the first record of `window`.
    fn is_committed_to(&self, window: u64) -> bool {
        self.scene.group.committed()
            == [Some((window * PER_WINDOW) as i64 / i64::from(PARTITIONS)); PARTITIONS as usize]
    }
}

fn totals((window, third): (u64, u64)) -> Value {
    let numbers = (window * PER_WINDOW..(window + 1) * PER_WINDOW).filter(|n| n % 3 == third);
    json!({ "records": numbers.clone().count(), "sum": numbers.sum::<u64>() })
}

#[test]
fn a_stop_or_reload_writes_no_open_window_and_repeats_nothing() {
    for delivery in ["at_least_once", "exactly_once"] {
        let totals = Totals::new();
        let (scene, config) = (&totals.scene, totals.config().with(&format!("delivery = '{delivery}'")));
        let mut records = totals.records(0..250);
        records.push(Record::new("broken", "{").at(totals.start_ms + 25_000));
        scene.source.write(&records);
        let mut weir = config.start();
        weir.until("two windows", || totals.is_committed_to(2) && scene.target.read_stable().len() == records.len());
        weir.signal(Signal::HUP);
        weir.until_logged("reloaded");
        weir.stop().exits(0);
        assert!(totals.is_committed_to(2));
        assert_eq!(totals.assert_whole(0..2), 0);

        records.extend(totals.records(250..420));
        scene.source.write(&records[251..]);
        assert!(config.run_to_end().exits(0).output.contains("totals: 6 results"));
        assert_eq!(totals.assert_whole(0..4), 0);
        assert_same(&scene.target.read(), &records);
        assert_eq!(scene.letters.read().len(), 1);

        // The open window is given up with its route, and the copy goes on from its own position.
        scene.config().with(&format!("delivery = '{delivery}'")).run_to_end().exits(0);
        assert!(scene.group.is_caught_up());
        assert_same(&scene.target.read(), &records);
    }
}

#[test]
fn a_kill_between_a_result_and_its_commit_leaves_no_undercount() {
    let totals = Totals::new();
    let (scene, source) = (&totals.scene, Proxy::to(totals.scene.source.kafka));
    let config = totals.config().instance("only");
    scene.source.write(totals.records(0..150));
    let mut weir = config.via("source", &source).start();
    weir.until("one window", || totals.is_committed_to(1));
    source.on(ApiKey::OffsetCommit, |_| Reply::Silence);
    scene.source.write(totals.records(150..350));
    weir.until("three windows", || totals.read().len() == 9);
    drop(weir);

    scene.source.write(totals.records(350..450));
    let mut weir = config.start();
    weir.until("four windows", || totals.is_committed_to(4));
    weir.stop().exits(0);
    assert_eq!(totals.assert_whole(0..4), 6);
    assert_same(&first_arrivals(&scene.target.read()), &totals.records(0..450));
}

#[test]
fn under_exactly_once_kills_repeat_no_result() {
    let totals = Totals::new();
    let (scene, target) = (&totals.scene, Proxy::to(totals.scene.target.kafka));
    let config = totals.config().exactly_once().instance("only");
    scene.source.write(totals.records(0..150));
    let mut weir = config.via("target", &target).start();
    weir.until("one window", || totals.is_committed_to(1));
    let (written, results) = (totals.results.written(), totals.results.name.clone());
    // The first transaction that holds a new result never ends.
    let (doomed, seen) = Counter::pair();
    target.intercept(move |call| match call.api {
        ApiKey::EndTxn if doomed.get() > 0 => Reply::Silence,
        ApiKey::Produce if call.request::<ProduceRequest>().topic_data.iter().any(|topic| **topic.name == *results) => {
            doomed.bump();
            call.forward()
        }
        _ => call.forward(),
    });
    scene.source.write(totals.records(150..350));
    weir.until("an uncommitted result", || seen.get() > 0 && totals.results.written() > written);
    drop(weir);

    config.run_to_end().exits(0);
    assert_eq!(totals.assert_whole(0..3), 0);
    assert_same(&scene.target.read(), &totals.records(0..350));
}

#[test]
fn results_are_the_same_on_one_core_and_on_two() {
    let totals = Totals::new();
    let mut records = totals.records(0..3000);
    // Each is late on its own partition, however far the others have been read.
    records.extend(totals.records(0..8));
    totals.scene.source.write(&records);
    let sketches =
        "aggregate.metrics = { who = 'distinct($pad)', q = 'quantiles($n / 7, [0.3])', avg = 'avg($n / 7000)' }";
    let stamp = "middleware = [{ transform = \"set header('records') = $metrics.records\" }]";
    let [one, two] = [1, 2].map(|cores| {
        let results = totals.scene.beside_target(&format!("on-{cores}"));
        let config = totals.config().with(stamp).route(sketches).route(&format!("topic = {:?}", results.name));
        let config =
            config.route("aggregate.idle = '1s'").with(&format!("name = {:?}\nengine.cores = {cores}", results.name));
        let summary = config.run_to_end().exits(0).logs("late record").output;
        assert!(summary.contains("90 results, 3000 aggregated, 8 late"), "{summary}");
        results.read()
    });
    assert_same(&one, &two);
    let first = one.iter().find(|result| result.key.as_deref() == Some(br#"[{"name":"third","value":0}]"#)).unwrap();
    assert_eq!(first.header("records"), "34");
    assert_eq!(first.timestamp, totals.start_ms + WINDOW_MS - 1);
    assert_eq!(first.header("weir.part"), format!("{}:0-3", totals.scene.source.name));
}

#[test]
fn two_instances_write_parts_that_add_up() {
    let totals = Totals::new();
    let (scene, config) = (&totals.scene, totals.config());
    scene.source.write(totals.records(0..150));
    let mut first = config.start();
    first.until("one window", || totals.is_committed_to(1));
    let mut second = config.start();
    second.until("an even share", || scene.group.shares() == [2, 2]);
    scene.source.write(totals.records(150..250));
    second.until("two windows", || totals.is_committed_to(2));
    [first, second].into_iter().for_each(|weir| drop(weir.stop().exits(0)));

    let mut sums = BTreeMap::<_, (u64, u64, Vec<String>)>::new();
    for (cell, value) in totals.read() {
        let (records, sum, parts) = sums.entry(cell).or_default();
        *records += value["metrics"]["records"].as_u64().unwrap();
        *sum += value["metrics"]["sum"].as_u64().unwrap();
        parts.extend(value["part"].as_str().map(String::from));
    }
    assert_eq!(sums.len(), 6);
    for (cell, (records, sum, parts)) in sums {
        assert_eq!(json!({ "records": records, "sum": sum }), self::totals(cell));
        assert!(if cell.0 == 0 { parts.is_empty() } else { parts.len() == 2 && parts[0] != parts[1] }, "{parts:?}");
    }
    assert_same(&scene.target.read(), &totals.records(0..250));
}

#[test]
fn idle_partitions_let_the_last_window_close_into_a_topic_that_is_not_compacted() {
    let scene = Scene::bare();
    let timestamp = now_ms() - HOUR_MS;
    scene
        .source
        .create(3, &[("cleanup.policy", "compact")])
        .write(numbered(0..7, 1).into_iter().map(|record| record.at(timestamp)));
    let mut weir =
        scene.config().route("aggregate = { window = '1s', idle = '200ms', metrics.records = 'count()' }").start();
    scene.catch_up(&mut weir);
    assert!(scene.target.read()[0].text().ends_with(r#""group":{},"metrics":{"records":7}}"#));
    assert_eq!(scene.target.setting("cleanup.policy"), "delete");

    scene.source.write([Record::new("late", "{}").at(timestamp).in_partition(2)]);
    let address = weir.http_address();
    weir.until("a late record", || crate::operations::metric(&address, "records_late_total", "route=\"main\"") == 1.0);
    scene.finish(weir);
    assert_eq!(scene.target.read().len(), 1);
}

#[test]
fn bounded_runs_end_windows_of_processing_time_and_of_a_range() {
    let totals = Totals::new();
    totals.scene.source.write(totals.records(0..200));
    let by_clock =
        totals.scene.config().route("aggregate = { window = '1s', time = 'processing', metrics.n = 'count()' }");
    by_clock.run_to_end().exits(0);
    let count = |result: &Record| result.text().parse::<Value>().unwrap()["metrics"]["n"].as_u64().unwrap();
    assert_eq!(totals.scene.target.read().iter().map(count).sum::<u64>(), 200);
    assert!(totals.scene.group.is_caught_up());

    totals.config().run(&["--from", "2001-01-01"]).exits(0);
    assert_eq!(totals.assert_whole(0..2), 0);
}

#[test]
fn a_result_that_is_refused_halts_with_its_window_still_due() {
    let totals = Totals::new();
    totals.results.create(1, &[("max.message.bytes", "100")]);
    totals.scene.source.write(totals.records(0..150));
    totals.config().run_to_end().exits(1).logs("a window's result on route \"totals\" cannot be written");
    totals.results.configure(&[("max.message.bytes", "100000")]);
    weir_tests::eventually("the new limit", || totals.config().run_to_end().status.success());
    totals.assert_whole(0..1);
    assert_same(&totals.scene.target.read(), &totals.records(0..150));
}
