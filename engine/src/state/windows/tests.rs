use std::time::{Duration, Instant};

use weir_config::Pipeline;
use weir_dsl::{Output, Record};
use weir_kafka::TopicPartition;

use super::results::Part;
use super::*;
use crate::Extent;
use crate::checkpoint::{Position, WindowMark};
use crate::lane::Chunk;
use crate::route::{Failure, Outlet, Router, Sample};
use crate::worker::UnitId;

const NOW_MS: i64 = 1_000_000;
const COUNT: &str = "window = '10s'\ngrace = '2s'\nidle = '5s'\nmetrics.n = 'count()'";

/// Partitions of one instance, fed by hand.
struct Bench {
    router: Router,
    ledger: SharedLedger,
    lanes: Vec<(Intake, i64)>,
    start: Instant,
}

fn pipeline(aggregate: &str) -> Pipeline {
    let text = format!(
        "name = 'p'\nclusters.c.brokers = 'localhost:9092'\nsource.topics = 'in'\n\
         [[routes]]\ntopic = 'out'\n[routes.aggregate]\n{aggregate}"
    );
    weir_config::parse(&text, ".".as_ref(), &|_| None).unwrap_or_else(|error| panic!("{error}"))
}

fn partition(index: usize) -> TopicPartition {
    TopicPartition::new("in", index as i32)
}

impl Outlet for Option<Result<Sample, Failure>> {
    fn write(&mut self, _: usize, _: &Output<'_>) {
        panic!("the route aggregates");
    }

    fn aggregate(&mut self, _: usize, sample: &Sample) {
        *self = Some(Ok(sample.clone()));
    }

    fn fail(&mut self, _: usize, failure: Failure) {
        *self = Some(Err(failure));
    }
}

impl Bench {
    fn new(aggregate: &str, partitions: usize) -> Self {
        Self::resumed(&pipeline(aggregate), &vec![(0, Vec::new()); partitions])
    }

    /// Each partition has its safe offset and its marks.
    fn resumed(pipeline: &Pipeline, checkpoints: &[(i64, Vec<WindowMark>)]) -> Self {
        let ledger = SharedLedger::new(pipeline).unwrap();
        let lanes = checkpoints.iter().enumerate().map(|(index, (safe, marks))| {
            ledger.lock().admit(&partition(index), UnitId(0), marks);
            let intake = Intake::new(&ledger.lock(), (partition(index), UnitId(0)), Some(Position::at(*safe)), marks);
            let offset = intake.rewound().map_or(*safe, |position| position.offset);
            (intake, offset)
        });
        let lanes = lanes.collect();
        ledger.lock().source_count = Some(checkpoints.len());
        Self { router: Router::new(pipeline), ledger, lanes, start: Instant::now() }
    }

    fn feed(&mut self, partition: usize, timestamp: i64, value: &str) -> Result<Arrival, String> {
        let (intake, next) = &mut self.lanes[partition];
        let (value, offset, mut outcome) = (Some(value.as_bytes()), std::mem::replace(next, *next + 1), None);
        let record = Record { key: None, value, headers: &[], timestamp, topic: "in", partition: 0, offset };
        self.router.route(&record, NOW_MS, &[true], &mut outcome);
        outcome.unwrap().and_then(|sample| intake.add(0, &sample, offset, NOW_MS)).map_err(|failure| failure.message)
    }

    fn stamp(&mut self, partition: usize, timestamps: &[i64]) -> Vec<Arrival> {
        timestamps.iter().map(|&timestamp| self.feed(partition, timestamp, "{}").unwrap()).collect()
    }

    /// Every lane is caught up, this long after the start.
    fn post(&mut self, elapsed_ms: u64) {
        let (now, mut ledger) = (self.start + Duration::from_millis(elapsed_ms), self.ledger.lock());
        for _ in 0..2 {
            let due_ms = ledger.due_ms();
            for (intake, next) in &mut self.lanes {
                let (safe, log_end, now_ms) =
                    (Some(Position::at(*next)), Some((*next, now)), NOW_MS + elapsed_ms as i64);
                let progress = Progress { safe, log_end, is_finished: false, extent: Extent::Forever, now, now_ms };
                intake.post(&mut ledger, &progress, &due_ms);
            }
        }
    }

    /// The values of the results that are due.
    fn emit(&mut self, elapsed_ms: u64) -> Vec<String> {
        self.post(elapsed_ms);
        let Some((id, mut results)) = self.ledger.lock().begin_emission() else { return Vec::new() };
        self.ledger.lock().end_emission(id, true);
        let text = |result: WindowResult| String::from_utf8(result.record().value.unwrap().to_vec()).unwrap();
        std::iter::from_fn(|| results.next(NOW_MS).map(text)).collect()
    }

    /// Each result that is due, as its start in seconds and its count.
    fn counts(&mut self, elapsed_ms: u64) -> Vec<(i64, i64)> {
        let results = self.emit(elapsed_ms).into_iter().map(|text| text.parse::<serde_json::Value>().unwrap());
        let number = |value: &serde_json::Value| value.as_i64().unwrap();
        results.map(|result| (number(&result["window"]["start_ms"]) / 1000, number(&result["metrics"]["n"]))).collect()
    }

    fn checkpoint(&self, index: usize) -> (i64, Vec<WindowMark>) {
        let safe = self.lanes[index].1;
        (safe, self.ledger.lock().marks(&partition(index), safe).unwrap())
    }

    /// Ends all windows by falling idle.
    fn flush(&mut self) -> Vec<String> {
        self.post(0);
        self.emit(5000)
    }
}

#[test]
fn a_result_has_every_metric_of_all_partitions() {
    let metrics = "n = 'count()', sum = 'sum($x)', avg = 'avg($x)', min = 'min($x)', max = 'max($x)', \
                   who = 'distinct($who)', q = 'quantiles($x, [0, 0.5, 1])'";
    let mut bench = Bench::new(&format!("window = '1m'\ngroup_by.port = '$port'\nmetrics = {{ {metrics} }}"), 2);
    for (partition, x, who) in [(0, "0.1", "1"), (1, "0.2", "1.0"), (0, "5.7", r#""1""#)] {
        bench.feed(partition, 61_000, &format!(r#"{{"port":"oslo","x":{x},"who":{who}}}"#)).unwrap();
    }
    let expected = r#"{"window":{"start_ms":60000,"end_ms":120000,"type":"tumbling","size_seconds":60},"group":{"port":"oslo"},"metrics":{"n":3,"sum":6,"avg":2,"min":0.1,"max":5.7,"who":2,"q":{"p0":0.1,"p0.5":0.2,"p1":5.7}}}"#;
    bench.post(0);
    assert_eq!(bench.emit(30_000), [expected]);
}

#[test]
fn sketches_stay_close_when_they_are_merged() {
    let metrics = "metrics = { who = 'distinct($x)', q = 'quantiles($x, [0.5, 0.99])' }";
    let mut bench = Bench::new(&format!("window = '1m'\nidle = '5s'\n{metrics}"), 3);
    for index in 0..40_000 {
        bench.feed(index % 3, 0, &format!(r#"{{"x":{}}}"#, index * 7919 % 20_000)).unwrap();
    }
    let result: serde_json::Value = bench.flush()[0].parse().unwrap();
    for (path, exact, error) in [("/who", 20_000.0, 0.05), ("/q/p0.5", 10_000.0, 0.02), ("/q/p0.99", 19_800.0, 0.005)] {
        let found = result["metrics"].pointer(path).unwrap().as_f64().unwrap();
        assert!((found / exact - 1.0).abs() < error, "{path} is {found}");
    }
}

#[test]
fn a_record_is_late_by_its_own_partition_and_a_window_waits_for_all() {
    use Arrival::{Counted, Late};
    let mut bench = Bench::new(COUNT, 2);
    assert_eq!(
        bench.stamp(0, &[9999, 11_999, 0, 12_000, 9999, 10_000]),
        [Counted, Counted, Counted, Counted, Late, Counted]
    );
    assert_eq!(bench.counts(0), []);
    assert_eq!(bench.stamp(1, &[5000, 35_000]), [Counted; 2]);
    assert_eq!(bench.counts(0), [(0, 3)]);
}

#[test]
fn an_idle_partition_follows_the_others_and_the_clock_closes_the_last_window() {
    let mut bench = Bench::new(COUNT, 2);
    bench.stamp(0, &[0, 12_000]);
    assert_eq!([bench.counts(0), bench.counts(4999)], [[], []]);
    bench.stamp(0, &[13_000]);
    assert_eq!(bench.counts(5000), [(0, 1)]);
    assert_eq!(bench.stamp(1, &[9000, 14_000]), [Arrival::Late, Arrival::Counted]);
    assert_eq!([bench.counts(6000), bench.counts(10_999)], [[], []]);
    assert_eq!(bench.counts(11_000), [(10, 3)]);
    assert_eq!(bench.stamp(1, &[20_000]), [Arrival::Counted], "empty windows stay open");
}

#[test]
fn the_clock_does_not_close_a_window_before_its_end() {
    let mut bench = Bench::new(COUNT, 1);
    bench.stamp(0, &[NOW_MS]);
    assert_eq!([bench.counts(0), bench.counts(11_999)], [[], []]);
    assert_eq!(bench.counts(12_000), [(1000, 1)]);
}

#[test]
fn processing_time_ignores_timestamps() {
    let mut bench = Bench::new("window = '10s'\ntime = 'processing'\nmetrics.n = 'count()'", 2);
    bench.stamp(0, &[-1, i64::MAX]);
    assert_eq!(bench.counts(9999), []);
    assert_eq!(bench.counts(10_000), [(1000, 2)]);
    assert_eq!(bench.stamp(0, &[0]), [Arrival::Counted], "the clock has gone back");
    assert_eq!(bench.counts(20_000), [(1010, 1)]);
}

#[test]
fn records_without_a_usable_time_or_past_the_bound_are_bad_and_change_nothing() {
    let mut bench = Bench::new(&format!("{COUNT}\nmax_groups = 2\ngroup_by.k = '$'"), 1);
    let records = [(-1, "1"), (NOW_MS + 3_600_001, "1"), (i64::MAX, "1"), (0, "1"), (0, "2"), (0, "3"), (0, "1")];
    let outcomes = records.map(|(timestamp, value)| format!("{:?}", bench.feed(0, timestamp, value)));
    let expected = ["no timestamp", "ahead", "ahead", "Counted", "Counted", "`max_groups`", "Counted"];
    assert!(outcomes.iter().zip(expected).all(|(outcome, part)| outcome.contains(part)), "{outcomes:?}");
    bench.post(0);
    assert_eq!(bench.counts(5000), [(0, 2), (0, 1)]);
}

#[test]
fn offsets_stay_behind_a_window_until_its_results_are_written() {
    let mut bench = Bench::new(COUNT, 1);
    let mark = |bench: &Bench| bench.checkpoint(0).1.iter().map(|mark| (mark.offset, mark.written_ms)).next().unwrap();
    bench.stamp(0, &[0, 10_000, 9000, 12_000]);
    bench.post(0);
    let (id, _) = bench.ledger.lock().begin_emission().unwrap();
    assert_eq!(mark(&bench), (0, 0));
    bench.ledger.lock().end_emission(id, true);
    assert_eq!(mark(&bench), (1, 10_000));

    bench.stamp(0, &[22_000]);
    bench.post(0);
    let (id, _) = bench.ledger.lock().begin_emission().unwrap();
    bench.ledger.lock().end_emission(id, false);
    bench.stamp(0, &[32_000]);
    assert_eq!(bench.counts(0), [], "later results would pass those that failed");
    assert_eq!(mark(&bench), (1, 10_000));
}

#[test]
fn a_restart_at_any_record_changes_no_result() {
    let (pipeline, mut random) = (pipeline(COUNT), fastrand::Rng::with_seed(1));
    let log: Vec<i64> = (0..80).map(|index| index * 700 + random.i64(0..9000)).collect();
    let run = |stop: usize| {
        let mut first = Bench::resumed(&pipeline, &[(0, Vec::new())]);
        first.stamp(0, &log[..stop]);
        let mut counts = first.counts(0);
        let mut second = Bench::resumed(&pipeline, &[first.checkpoint(0)]);
        second.stamp(0, &log[second.lanes[0].1 as usize..]);
        counts.extend([second.counts(0), second.counts(5000)].concat());
        counts
    };
    let unbroken = run(0);
    assert!((40..80).contains(&unbroken.iter().map(|(_, count)| count).sum::<i64>()), "some records are late");
    (1..=log.len()).for_each(|stop| assert_eq!(run(stop), unbroken, "after {stop} records"));
}

#[test]
fn records_that_are_read_again_go_to_windows_alone() {
    let route = weir_dsl::murmur2(b"out");
    let mut bench = Bench::resumed(&pipeline(COUNT), &[(9, vec![WindowMark { route, offset: 4, written_ms: 0 }])]);
    bench.post(0);
    assert_eq!(bench.ledger.lock().marks(&partition(0), 9).unwrap()[0].offset, 4);
    let (intake, mut selected) = (&mut bench.lanes[0].0, [true; 2]);
    let chunk = |from| Chunk::new(None, from, Position::at(20), Instant::now());
    assert_eq!((intake.select(&chunk(4), &mut selected), selected), (Stretch::Again(9), [true, false]));
    assert_eq!(intake.safe(Some(Position::at(6))), Some(Position::at(9)));
    assert_eq!((intake.select(&chunk(9), &mut selected), selected), (Stretch::New, [true, true]));
}

#[test]
fn a_partition_whose_part_was_written_elsewhere_is_left_out() {
    let written = vec![WindowMark { route: weir_dsl::murmur2(b"out"), offset: 0, written_ms: 10_000 }];
    let mut bench = Bench::resumed(&pipeline(COUNT), &[(0, Vec::new()), (0, written)]);
    bench.stamp(0, &[0, 10_000]);
    let results = bench.flush();
    assert!(results[0].ends_with(r#""metrics":{"n":1},"part":"in:0"}"#), "{results:?}");
    assert!(results[1].ends_with(r#""metrics":{"n":1}}"#), "{results:?}");

    let partitions =
        [("a", 0), ("a", 1), ("a", 2), ("a", 5), ("b", 6)].map(|(topic, index)| TopicPartition::new(topic, index));
    assert!(format!("{:?}", Part::new(&partitions.each_ref(), 9)).contains(r#""a:0-2,5;b:6""#));
}

#[test]
fn only_partitions_that_are_ahead_wait_for_memory() {
    let mut pipeline = pipeline(COUNT);
    pipeline.engine.memory_bytes = 4000;
    let mut bench = Bench::resumed(&pipeline, &vec![(0, Vec::new()); 2]);
    let waiting = |bench: &Bench| [0, 1].map(|index| bench.ledger.lock().too_far_ahead()(&partition(index)));
    bench.stamp(0, &(0..50).map(|window| window * 10_000).collect::<Vec<_>>());
    bench.post(0);
    assert_eq!(waiting(&bench), [true, false]);
    bench.stamp(1, &[500_000]);
    assert_eq!(bench.counts(0).len(), 48);
    assert_eq!(waiting(&bench), [false, false]);
}
