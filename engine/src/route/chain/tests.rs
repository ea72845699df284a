use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use weir_config::{Middleware, Outgoing, Pipeline, Rejection};
use weir_dsl::{Header, Output, Record, Tier};

use crate::metrics::MiddlewareCounters;
use crate::route::{Failure, Outlet, Router};

fn pipeline(tables: &str) -> Pipeline {
    let text = format!("name = 'test'\nclusters.a.brokers = 'localhost:9092'\nsource.topics = 'in'\n{tables}");
    weir_config::parse(&text, ".".as_ref(), &|_| None).unwrap()
}

/// Shows only what differs from the source.
#[derive(Default)]
struct Shown(Vec<String>);

impl Outlet for Shown {
    fn write(&mut self, _: usize, output: &Output<'_>) {
        let text = |bytes: Option<&[u8]>| bytes.unwrap_or(b"-").escape_ascii().to_string();
        let headers = output.headers.into_iter().flatten();
        let headers: String =
            headers.map(|header| format!(" {}={}", text(Some(header.name)), text(header.value))).collect();
        let content = if output.untouched { "untouched".into() } else { text(output.value) };
        self.0.push(format!("{} {:?} {content}{headers}", output.topic.unwrap_or("own"), output.partition));
    }

    fn aggregate(&mut self, _: usize, _: &crate::route::Sample) {
        self.0.push("aggregated".into());
    }

    fn fail(&mut self, _: usize, failure: Failure) {
        self.0.push(format!("{}: {}", failure.kind.as_str(), failure.message));
    }
}

fn route(router: &mut Router, value: &str) -> String {
    let (value, headers) = (Some(value.as_bytes()), &[Header { name: b"id", value: None }]);
    let record = Record { key: None, value, headers, timestamp: 0, topic: "in", partition: 0, offset: 0 };
    let mut shown = Shown::default();
    router.route(&record, 0, &[true; 2], &mut shown);
    shown.0.join("\n")
}

struct Calls<F>(F);

impl<F: FnMut(&mut Outgoing) -> Result<(), Rejection> + 'static> Middleware for Calls<F> {
    fn call(&mut self, record: &mut Outgoing<'_>) -> Result<(), Rejection> {
        self.0(record)
    }
}

fn with_rust(tables: &str, call: fn(&mut Outgoing) -> Result<(), Rejection>) -> Router {
    Router::new(pipeline(tables).append("mine", move || Calls(call)))
}

const ONE_ROUTE: &str = "routes = [{ topic = 'out' }]\n";

#[test]
fn a_route_that_meets_no_middleware_stays_verbatim() {
    let tables = "routes = [{ topic = 'a' }, { topic = 'b' }]\nmiddleware = [{ topics = 'b', serialize = 'json' }]";
    let pipeline = pipeline(tables);
    let router = &mut Router::new(&pipeline);
    assert_eq!((router.is_verbatim(0), router.is_verbatim(1), pipeline.tier(1)), (true, false, Tier::Splice));
    assert_eq!(route(router, "[1, 2]"), "own Auto untouched\nown Auto [1,2]");
}

#[test]
fn a_record_that_no_step_changes_stays_untouched() {
    let tables = "middleware = [{ transform = 'remove $a', validate = 'true', schema = '{}', serialize = 'json' }]";
    let router = &mut with_rust(&format!("{ONE_ROUTE}{tables}"), |record| {
        record.value = record.value.as_deref().map(|value| value.to_vec().into());
        Ok(())
    });
    assert_eq!(route(router, "{}"), "own Auto untouched");
}

#[test]
fn entries_are_counted() {
    let tables =
        "middleware = [{ transform = 'drop when $ == 1', validate = '$ != 2' }, { partitioner = 'round_robin' }]";
    let router = &mut Router::new(&pipeline(&format!("{ONE_ROUTE}{tables}")));
    ["1", "2", "3", "4"].iter().for_each(|value| drop(route(router, value)));
    let counts = |records, dropped, failed| MiddlewareCounters { records, dropped, failed };
    assert_eq!(router.take_middleware_counters(), [counts(4, 1, 1), counts(2, 0, 0)]);
    assert_eq!(router.take_middleware_counters(), [counts(0, 0, 0); 2]);
}

#[test]
fn rust_middleware_runs_before_or_after_that_of_the_file() {
    let mark = |letter: &'static str| {
        move || {
            Calls(move |record: &mut Outgoing| {
                record.set_header("trail", [record.header("trail").unwrap_or_default(), letter.as_bytes()].concat());
                Ok(())
            })
        }
    };
    let tables = r#"middleware = [{ transform = "set header('trail') = concat(., 'c')" }]"#;
    let mut pipeline = pipeline(&format!("{ONE_ROUTE}{tables}"));
    pipeline.append("mark", mark("d")).prepend("mark", mark("b")).prepend("mark", mark("a"));
    assert_eq!(route(&mut Router::new(&pipeline), "1"), "own Auto 1 id=- trail=abcd");
    let names: Vec<_> = pipeline.middleware.iter().map(|entry| entry.name.as_str()).collect();
    assert_eq!(names, ["mark-3", "mark-2", "1", "mark"]);
}

#[test]
fn each_router_has_an_instance_of_its_own() {
    let made = Arc::new(AtomicUsize::new(0));
    let (mut pipeline, counter) = (pipeline(ONE_ROUTE), made.clone());
    pipeline.append("count", move || {
        counter.fetch_add(1, Ordering::Relaxed);
        let mut seen = 0;
        Calls(move |record: &mut Outgoing| {
            seen += 1;
            record.set_json(&seen)
        })
    });
    let mut routers = [Router::new(&pipeline), Router::new(&pipeline)];
    assert_eq!([0, 0, 1].map(|core| route(&mut routers[core], "0")), ["own Auto 1", "own Auto 2", "own Auto 1"]);
    assert_eq!(made.load(Ordering::Relaxed), 2);
}

#[test]
fn rust_middleware_may_reroute_drop_and_reject() {
    let router = &mut with_rust(ONE_ROUTE, |record| {
        match record.json::<i32>()? {
            Some(0) => record.is_dropped = true,
            Some(1) => (record.topic, record.partition) = (format!("{}.2", record.topic).into(), Some(2)),
            Some(2) => record.topic = "no such/name".into(),
            Some(3) => record.partition = Some(-1),
            _ => return Err(Rejection::new("too\nlarge")),
        }
        Ok(())
    });
    assert_eq!(route(router, "0"), "");
    assert_eq!(route(router, "1"), "out.2 Exact(2) untouched");
    assert!(route(router, "2").starts_with("topic: "));
    assert_eq!(route(router, "3"), "rule: a partition or timestamp cannot be negative (middleware `mine`)");
    assert_eq!(route(router, "4"), "validation: too large (middleware `mine`)");
    assert!(!route(router, r#""private""#).contains("private"));
}

#[test]
fn a_topic_that_middleware_takes_from_a_record_is_created_only_if_the_route_says_so() {
    let creates = |route: &str, rule: &str| {
        let pipeline =
            pipeline(&format!("routes = [{{ topic = 'out'{route} }}]\n[[middleware]]\ntransform = {rule:?}"));
        (pipeline.routes[0].create_topic, pipeline.creates_named_topics(0))
    };
    assert_eq!(creates("", "route 'other' when $a"), (true, true));
    assert_eq!(creates("", "route $a"), (true, false));
    assert_eq!(creates(", create_topic = true", "route $a"), (true, true));
}
