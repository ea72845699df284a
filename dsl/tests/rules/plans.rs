//! What the compiler tells the engine, and `weir check`, about a route.

use weir_dsl::{Plan, RouteText, TopicSource};

use crate::harness::{check, program, route, settings};

fn plan(route: RouteText) -> Plan {
    program(&[route], &settings()).plan(0).clone()
}

#[test]
fn a_route_needs_only_what_it_names() {
    let rows = [
        ("", "verbatim Envelope<Bytes, Bytes> [] []"),
        ("drop when key == 'a' or is_tombstone()", r#"walk Envelope<String, Bytes> ["key"] []"#),
        ("set header('t') = key.t", r#"walk Envelope<Json, Bytes> ["key.t"] ["header('t')"]"#),
        ("set key = $id", r#"scan Envelope<Bytes, Json> ["$id"] ["key"]"#),
        ("set $a = sha256(.); remove $a, $b", r#"splice Envelope<Bytes, Json> ["$a"] ["$a", "$b"]"#),
    ];
    check(&rows, |transform| {
        let plan = plan(route("", transform));
        format!("{} {} {:?} {:?}", plan.tier, plan.envelope(), plan.reads, plan.edits)
    });
    assert!(plan(route("now() > 1", "")).reads_clock && !plan(route("timestamp > 1", "")).reads_clock);
}

#[test]
fn only_a_transform_that_hides_nothing_only_adds() {
    let only_adds = |transform| plan(route("", transform)).only_adds;
    assert!(only_adds("set $gross = $net * 2; set header('via') = 'weir'"));
    for hiding in [
        "set $a = sha256(.)",
        "set $a = md5($a)",
        "set $..a = 1",
        "set $ = {}",
        "remove $a",
        "keep $a",
        "set key = 'a'",
        "drop when $a",
        "tombstone",
    ] {
        assert!(!only_adds(hiding), "{hiding}");
    }
}

#[test]
fn topics() {
    let topics = ["${STAGE}.a", "a.{uppercase(source.topic)}", "a.{source.partition}", "{header('t')}"];
    let program = program(&topics.map(|topic| RouteText { topic, ..route("", "") }), &settings());
    let found = [0, 1, 2, 3].map(|route| (program.plan(route).topic, program.source_topic_target(route, "in")));
    let expected = [
        (TopicSource::Fixed, Some("prod.a".into())),
        (TopicSource::SourceTopic, Some("a.IN".into())),
        (TopicSource::Position, None),
        (TopicSource::Content, None),
    ];
    assert_eq!(found, expected);
    assert_eq!([program.fixed_topic(0), program.fixed_topic(1)], [Some("prod.a"), None]);
    assert_eq!(plan(route("", "route $t")).topic, TopicSource::Content);
    assert_eq!(plan(route("", "route 'a' when $t")).topic, TopicSource::Position);
}

#[test]
fn tombstone_notes() {
    let rows = [
        ("set key = $id", "`set key = $id` takes the key from the value, so a tombstone is a bad record…"),
        ("drop when $test", "`drop when $test` depends on the value, so it is skipped on a tombstone"),
        ("remove $a; set $b = 1", "edits of the value are skipped on a tombstone"),
        ("set key = $id ?? key; route $t when not is_tombstone(); set header('a') = 'b'", ""),
    ];
    check(&rows, |transform| plan(route("", transform)).tombstone_notes.join("|"));
}

#[test]
fn debug_output_holds_no_secret() {
    let shown = format!("{:?}", program(&[route("", "set $a = hmac_sha256(., secret('pii'))")], &settings()));
    assert!(shown.contains("Splice") && !shown.contains("pepper") && !shown.contains("112, 101"), "{shown}");
}
