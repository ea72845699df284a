//! Keys, headers, timestamps, partitions, topics and formats.

use weir_dsl::{Format, Record, RouteText, Settings};

use crate::harness::{check, check_expressions, check_transforms, evaluate, record, route, run, run_all, settings};

#[test]
fn reads() {
    check_expressions(
        "{}",
        &[
            ("[key, timestamp, source.topic, source.partition, source.offset]", r#"["k-1",1000,"in",3,42]"#),
            ("[header('zone'), header('empty'), exists(header('Zone'))]", r#"["north",null,false]"#),
            ("key.tenant", "InvalidJson: the key is not JSON…"),
        ],
    );
    let with_key = |key, expression: &str| evaluate(expression, &Record { key, timestamp: -1, ..record("{}") });
    assert_eq!(with_key(Some(br#"{"t":1,"a-b":[2]}"#), "[key.t, key['a-b'][0]]"), "[1,2]");
    assert_eq!(with_key(None, "[key, timestamp, exists(key.t)]"), "[null,null,false]");
    assert_eq!(
        with_key(Some(b"a\xff"), "[key > 'a', starts_with(key, 'a'), matches(key, '^a'), length(md5(key))]"),
        "[true,true,true,32]"
    );
    assert!(with_key(Some(b"a\xff"), "key").starts_with("Rule: a key or header that is not UTF-8"));
}

#[test]
fn edits() {
    check_transforms(
        &record(r#"{"s":"\u0061","o":{ "n": 1.0 },"nil":null,"n":-7}"#),
        &[
            ("set key = $s", "key=a"),
            ("set key = $o", r#"key={"n":1.0}"#),
            ("set key = uppercase(.)", "key=K-1"),
            ("remove key", "key=none"),
            ("set header('zone') = uppercase(.)", "headers=empty:none,zone:NORTH"),
            ("set header('n') = $n", "headers=zone:south,empty:none,zone:north,n:-7"),
            ("set header('zone') = $nil", "headers=empty:none,zone:none"),
            ("set header('zone') = $gone", "headers=empty:none"),
            ("remove header('zone'), header('empty') when . == null", "headers=zone:south,zone:north"),
            ("remove header('gone')", "same"),
            ("set timestamp = . + 5", "timestamp=1005"),
            ("set timestamp = now()", "timestamp=1800000000000"),
            ("set partition = 2", "Exact(2)"),
            ("set partition = partition_for($n)", "Modulo(7)"),
            ("set partition = partition_for('-12')", "Modulo(12)"),
            ("set partition = partition_for('abc')", "Modulo(479470107)"),
            ("set partition = partition_for($gone) ?? 0", "Exact(0)"),
            ("set key = $gone", "Rule: the key cannot be set to missing…"),
            ("set key = $nil", "Rule: the key cannot be set to null…"),
            ("set timestamp = $nil", "Rule: the timestamp cannot be set to null…"),
            ("set timestamp = $n", "Rule: a timestamp is a whole…"),
            ("set partition = $gone", "Rule: the partition cannot be set to missing…"),
            ("set partition = 0.5", "Rule: a partition is a whole…"),
            ("route concat('t.', $s)", "topic=t.a"),
            ("route 'a'; route 'b' when $n < 0", "topic=b"),
            ("route $nil", "Topic: the topic cannot be set to null…"),
            ("route to_string($o)", "Topic: a topic name holds only…"),
        ],
    );
}

#[test]
fn a_topic_is_worked_out_from_the_source_record() {
    let rows = [
        ("{source.topic}.{$r}", "{} key=none topic=in.eu"),
        ("${STAGE}-{key}-{source.partition}", "{} key=none topic=prod-k-1-3"),
        ("{ {a: 'x'}.a }{$gone ?? $r}", "{} key=none topic=xeu"),
        ("copy.{source.topic}", "{} key=none"),
        ("t.{$gone}", "Topic: the topic cannot be set to missing, in `topic t.{$gone}`"),
        ("{pad_left($r, 250, 'x')}", "Topic: a topic name has at most 249 characters…"),
    ];
    check(&rows, |topic| run(RouteText { topic, ..route("", "remove $r, key") }, &record(r#"{"r":"eu"}"#)));
    assert_eq!(run(RouteText { topic: "{$gone}", ..route("", "route 'named'") }, &record("{}")), "topic=named");
}

#[test]
fn prefixes_are_checked_hidden_and_written_back() {
    let settings = Settings { value_format: Format::ConfluentJson, key_format: Format::ConfluentJson, ..settings() };
    let framed = Record { key: Some(b"\0KKKK{\"t\":1}"), ..record("\0VVVV{\"a\":1}") };
    let rows = [
        ("set $a = key.t + 1", "\0VVVV{\"a\":2}"),
        ("set $ = [key]", "\0VVVV[\"{\\\"t\\\":1}\"]"),
        ("set key = {u: $a}", "key=\0KKKK{\"u\":1}"),
    ];
    check(&rows, |transform| run_all(&[route("", transform)], &settings, &framed).remove(0));
    let bare = run_all(&[route("$a == 1", ""), route("", "")], &settings, &record(r#"{"a":1}"#));
    assert_eq!(
        bare,
        ["InvalidJson: the value lacks the five-byte prefix of `confluent_json`, in `when $a == 1`", "same"]
    );
    check_transforms(
        &record("\u{feff}{\"a\":1}"),
        &[("set $a = . + 1", "\u{feff}{\"a\":2}"), ("set $ = $a", "\u{feff}1")],
    );
}

#[test]
fn only_routes_that_edit_nothing_trust_the_value() {
    let settings = Settings { trusted_json: true, ..settings() };
    let routes = [route("$a == 1", ""), route("$a == 2", "remove $a")];
    assert_eq!(run_all(&routes, &settings, &record(r#"{"a":1,"a":2}"#)), ["same", "{}"]);
    let broken = run_all(&routes, &settings, &record(r#"{"a":1,"b":oops"#));
    assert!(broken[0] == "same" && broken[1].starts_with("InvalidJson"), "{broken:?}");
}
