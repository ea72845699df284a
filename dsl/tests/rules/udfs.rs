//! `udf`, with guests that are plain Rust.

use std::sync::{Arc, LazyLock};

use weir_dsl::udf::{Answer, Guest, Replacement, Udf, UdfFault, World};
use weir_dsl::{Format, Program, Record, Settings, Tier, TopicSource};

use crate::harness::{program, record, route, run, run_all, settings};

impl Guest for Plain {
    fn call(&self, record: &Record<'_>) -> Result<Answer, UdfFault> {
        self.0(record.key, record.value.unwrap())
    }
}

type Body = fn(Option<&[u8]>, &[u8]) -> Result<Answer, UdfFault>;
struct Plain(Body);

pub static UDFS: LazyLock<Vec<Arc<Udf>>> = LazyLock::new(|| {
    let udf = |name, world, guest| Arc::new(Udf::new(name, world, Some(Box::new(guest))));
    let swap = Plain(|key, value| {
        let (key, value) = (Some(value.to_vec()), key.unwrap_or(value).to_vec());
        Ok(Answer::Envelope(Replacement { key, value, headers: Vec::new(), timestamp: None }))
    });
    vec![
        udf("is_empty", World::Filter, Plain(|_, value| Ok(Answer::Holds(value == b"{}")))),
        udf("wrap", World::Value, Plain(|_, value| Ok(Answer::Value([b" [", value, b"]\n"].concat())))),
        udf("broken", World::Value, Plain(|_, _| Err(UdfFault::Trap))),
        udf("swap", World::Envelope, swap),
    ]
});

#[test]
fn a_function_sees_earlier_edits_and_later_statements_see_its_own() {
    let source = Record { key: Some(br#"{"k":1}"#), headers: &[], ..record(r#"{"a":1,"b":2}"#) };
    assert_eq!(run(route("", "remove $a; set $ = udf('wrap'); set $[0].c = 3"), &source), r#"[{"b":2,"c":3}]"#);
    assert_eq!(run(route("", "remove $a, $b; drop when udf('is_empty')"), &source), "dropped");
    let swapped = run(route("", "remove $a; udf('swap') when $b == 2; set $from = key.b + $k"), &source);
    assert!(swapped.starts_with(r#"{"k":1,"from":3}"#) && swapped.contains(r#"{"b":2}"#), "{swapped}");
    assert_eq!(run(route("", "set $ = try(udf('broken'), 0)"), &source), "0");
}

#[test]
fn prefixes_are_hidden_and_written_back() {
    let settings = Settings { key_format: Format::ConfluentJson, value_format: Format::ConfluentJson, ..settings() };
    let source = Record { key: Some(b"\0keys1"), headers: &[], ..record("\0text2") };
    let [swapped] = &run_all(&[route("", "udf('swap')")], &settings, &source)[..] else { unreachable!() };
    assert!(swapped.starts_with("\0text1") && swapped.contains("\0keys2"), "{swapped:?}");
}

#[test]
fn the_plan_covers_all_that_a_function_may_touch() {
    let plan = |when, transform| program(&[route(when, transform)], &settings()).plan(0).clone();
    let (filter, envelope) = (plan("udf('is_empty')", ""), plan("", "udf('swap')"));
    assert!(filter.tier == Tier::Scan && filter.uses_headers && !filter.edits_key);
    assert!(envelope.tier == Tier::Splice && envelope.uses_headers && envelope.edits_key && envelope.edits_timestamp);
    assert_eq!(plan("", "route udf('wrap')[0]").topic, TopicSource::Content);
    let may_pass = ["udf('swap')", "set $ = udf('wrap')", "udf('swap'); set $a = 1", "set $a = udf('wrap')"];
    assert_eq!(may_pass.map(|transform| plan("", transform).only_adds), [true, true, false, true]);
}

#[test]
fn a_function_must_exist_and_stand_where_its_world_fits() {
    for (transform, fix) in [
        ("udf('swop')", "did you mean `swap`?"),
        ("udf('wrap')", "write `set $ = udf('wrap')`"),
        ("udf('is_empty')", "write `drop when not udf('is_empty')`"),
        ("set $ = udf('swap')", "put it on a line of its own"),
        ("udf($name)", "it is prepared once, so write it in quotes"),
        ("udf()", "write `udf(name)`"),
        ("udf('swap').a", "write `udf('name')`"),
        ("udf", "write `udf('name')`"),
    ] {
        let mistakes = Program::compile(&[route("", transform)], &settings()).unwrap_err();
        assert_eq!(mistakes[0].diagnostic.fix.as_deref(), Some(fix), "{transform}");
    }
}
