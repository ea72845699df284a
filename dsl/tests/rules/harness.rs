//! Text in, text out.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_dsl::json::validate;
use weir_dsl::{CacheName, Outside, Refusal};
use weir_dsl::{Evaluator, Header, Output, Partition, Program, Record, RouteText, RuleError, Settings, Truth};

pub const NOW_MS: i64 = 1_800_000_000_000;

pub fn settings() -> Settings<'static> {
    let variables = &|name: &str| (name == "STAGE").then(|| "prod".to_owned());
    let caches =
        &[CacheName { name: "customers", is_read_only: true }, CacheName { name: "seen", is_read_only: false }];
    Settings {
        secrets: &[("pii", b"pepper")],
        caches,
        udfs: &crate::udfs::UDFS,
        variables: Some(variables),
        ..Settings::default()
    }
}

/// Every cache holds customer 7, and refuses the keys `bad` and `down`.
#[derive(Default)]
pub struct Caches {
    staged: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// What transforms that succeeded have put.
    pub written: Vec<String>,
}

impl Outside for Caches {
    fn lookup(&mut self, _: usize, key: &[u8]) -> Result<Option<&[u8]>, Refusal> {
        match key {
            b"7" => Ok(Some(br#"{"tier":"gold", "limit":1.50}"#)),
            b"bad" => Err(Refusal::Failed("no such entry")),
            b"down" => Err(Refusal::Outage("the server is down")),
            _ => Ok(self.staged.get(key).and_then(Option::as_deref)),
        }
    }

    fn put(&mut self, _: usize, key: &[u8], value: Option<&[u8]>) -> Result<(), Refusal> {
        self.staged.insert(key.to_vec(), value.map(Vec::from));
        Ok(())
    }

    fn end_transform(&mut self, has_succeeded: bool) {
        let staged = std::mem::take(&mut self.staged).into_iter().filter(|_| has_succeeded);
        self.written.extend(staged.map(|(key, value)| format!("{}={}", text(Some(&key)), text(value.as_deref()))));
    }

    fn is_guessing(&self) -> bool {
        false
    }
}

fn text(bytes: Option<&[u8]>) -> String {
    bytes.map_or("none".into(), |bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// An empty `when` or `transform` is left out.
pub fn route<'a>(when: &'a str, transform: &'a str) -> RouteText<'a> {
    let given = |text: &'a str| Some(text).filter(|text| !text.is_empty());
    RouteText { when: given(when), transform: given(transform), topic: "out", ..RouteText::default() }
}

pub fn record(value: &str) -> Record<'_> {
    const HEADERS: &[Header] = &[
        Header { name: b"zone", value: Some(b"south") },
        Header { name: b"empty", value: None },
        Header { name: b"zone", value: Some(b"north") },
    ];
    let (key, value) = (Some(&b"k-1"[..]), Some(value.as_bytes()));
    Record { key, value, headers: HEADERS, timestamp: 1000, topic: "in", partition: 3, offset: 42 }
}

#[track_caller]
pub fn program(routes: &[RouteText], settings: &Settings) -> Arc<Program> {
    Arc::new(Program::compile(routes, settings).unwrap_or_else(|mistakes| panic!("{mistakes:#?}")))
}

/// What each route makes of the record.
#[track_caller]
pub fn run_all(routes: &[RouteText], settings: &Settings, record: &Record) -> Vec<String> {
    let mut evaluator = Evaluator::new(program(routes, settings));
    let mut caches = Caches::default();
    let mut pass = evaluator.start_with(record, NOW_MS, &mut caches);
    let mut run = |route| -> Result<_, RuleError> {
        if pass.when(route)? == Truth::False {
            return Ok("refused".to_owned());
        }
        Ok(pass.transform(route)?.map_or("dropped".to_owned(), |output| changes(record, &output)))
    };
    (0..routes.len()).map(|route| run(route).unwrap_or_else(|error| format!("{:?}: {error}", error.kind))).collect()
}

#[track_caller]
pub fn run(route: RouteText, record: &Record) -> String {
    run_all(&[route], &settings(), record).remove(0)
}

/// The value, and after it each other part that differs from the source's.
fn changes(source: &Record, output: &Output) -> String {
    let header = |header: &Header| format!("{}:{}", text(Some(header.name)), text(header.value));
    let parts = [
        (output.value != source.value).then(|| text(output.value)),
        (output.key != source.key).then(|| format!("key={}", text(output.key))),
        output.headers.map(|headers| format!("headers={}", headers.iter().map(header).collect::<Vec<_>>().join(","))),
        (output.timestamp != source.timestamp).then(|| format!("timestamp={}", output.timestamp)),
    ];
    assert!(!output.untouched || parts.iter().all(Option::is_none), "{parts:?} is called untouched");
    assert!(!output.is_json || output.value.is_none_or(|value| validate(value).is_ok()), "{parts:?} is called JSON");
    let topic = output.topic.map(|topic| format!("topic={topic}"));
    let partition = (output.partition != Partition::Auto).then(|| format!("{:?}", output.partition));
    let parts: Vec<_> = parts.into_iter().chain([topic, partition]).flatten().collect();
    if parts.is_empty() { "same".into() } else { parts.join(" ") }
}

/// An expression's JSON, or `missing`, or its failure.
#[track_caller]
pub fn evaluate(expression: &str, record: &Record) -> String {
    let result = run(route("", &format!("set $ = {{it: {expression}}}")), record);
    match result.strip_prefix(r#"{"it":"#) {
        Some(json) => json[..json.len() - 1].to_owned(),
        None if result == "{}" => "missing".into(),
        None => result,
    }
}

/// Reports every row that differs. An expectation that ends in `…` is the start of a message.
#[track_caller]
pub fn check(rows: &[(&str, &str)], run: impl Fn(&str) -> String) {
    let differences: Vec<_> = rows
        .iter()
        .map(|&(input, expected)| (input, expected, run(input)))
        .filter(|(_, expected, found)| {
            expected.strip_suffix('…').map_or(found != expected, |start| !found.starts_with(start))
        })
        .map(|(input, expected, found)| format!("{input}\n  expected {expected}\n  found    {found}"))
        .collect();
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[track_caller]
pub fn check_expressions(value: &str, rows: &[(&str, &str)]) {
    check(rows, |expression| evaluate(expression, &record(value)));
}

#[track_caller]
pub fn check_transforms(record: &Record, rows: &[(&str, &str)]) {
    check(rows, |transform| run(route("", transform), record));
}
