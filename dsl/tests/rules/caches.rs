//! `lookup` and `put`.

use weir_dsl::{Evaluator, Program, Record, RouteText, Tier, TopicSource};

use crate::harness::{Caches, check, check_expressions, program, record, route, settings};

#[test]
fn lookup_gives_the_entry_as_it_is_spelt() {
    check_expressions(
        r#"{"id":7,"text":"\u0037","none":null,"ids":[7,8,7]}"#,
        &[
            ("lookup('customers', $id)", r#"{"tier":"gold", "limit":1.50}"#),
            ("lookup('customers', $text).limit", "1.50"),
            ("lookup('customers', 8)", "missing"),
            ("lookup('customers', $absent)", "missing"),
            ("lookup('customers', $none)", "null"),
            ("map($ids, lookup('customers', .).tier)", r#"["gold","gold"]"#),
            ("lookup('customers', 'bad')", "Rule: no such entry, in…"),
            ("try(lookup('customers', 'bad'), 0)", "0"),
            ("try(lookup('customers', 'down'), 0)", "Outage: the server is down, in…"),
        ],
    );
}

fn written(transform: &str, record: &Record) -> String {
    let (mut evaluator, mut caches) =
        (Evaluator::new(program(&[route("", transform)], &settings())), Caches::default());
    let failure = evaluator.start_with(record, 0, &mut caches).transform(0).err();
    caches.written.into_iter().chain(failure.map(|error| error.message)).collect::<Vec<_>>().join(" ")
}

#[test]
fn put_stores_json_if_the_transform_succeeds() {
    check(
        &[
            ("put seen[$id] = $", r#"a={"id":"a", "n":1.0}"#),
            ("put 'seen'[[$id, 1]] = $id", r#"["a",1]="a""#),
            ("set $n = 2; put seen[key] = $n; drop", "k-1=2"),
            ("put seen[1] = header('zone'); put seen[2] = lookup('seen', 1)", r#"1="north" 2="north""#),
            ("put seen[1] = null; put seen[2] = $absent", "1=null 2=none"),
            ("put seen[1] = 1 when $n > 1", ""),
            ("put seen[1] = 1; set $n = $id * 2", "`*` needs…"),
            ("put seen[$absent] = 1", "the key of an entry cannot be set to…"),
        ],
        |transform| written(transform, &record(r#"{"id":"a", "n":1.0}"#)),
    );
}

#[test]
fn a_tombstone_evicts_what_its_key_names() {
    let tombstone = Record { value: None, ..record("") };
    let rows = [("put seen[key] = $tier", "k-1=none"), ("put seen[$id] = 1", ""), ("put seen[key] = 1", "k-1=1")];
    check(&rows, |transform| written(transform, &tombstone));
}

#[test]
fn mistakes_name_their_fix() {
    let first_mistake = |transform: &str| {
        let mistake = Program::compile(&[route("", transform)], &settings()).unwrap_err().remove(0).diagnostic;
        format!("{}: {}", mistake.code, mistake.fix.unwrap())
    };
    check(
        &[
            ("set $a = lookup('custmers', 1)", "R211: did you mean `customers`?"),
            ("set $a = lookup($name, 1)", "R208: it is prepared once…"),
            ("put customers[1] = 1", "R206: add a route that writes the topic…"),
            ("put sen[1] = 1", "R211: did you mean `seen`?"),
            ("put seen = 1", "R103: write `put cache[$id] = $`…"),
            ("put my-cache[1] = 1", "R103: write `put cache[$id] = $`…"),
        ],
        first_mistake,
    );
}

#[test]
fn the_plan_names_the_caches() {
    let by_cache = RouteText { topic: "{lookup('customers', source.topic)}", ..route("", "put seen[key] = 1") };
    let program = program(&[by_cache, route("", "")], &settings());
    let (plan, other) = (program.plan(0), program.plan(1));
    assert_eq!((&plan.lookups[..], &plan.puts[..]), (&[0][..], &[1][..]));
    assert_eq!((plan.tier, plan.topic, plan.only_adds), (Tier::Walk, TopicSource::Content, true));
    assert!(other.lookups.is_empty() && other.puts.is_empty());
}
