//! Edits of the value: their order, what they leave alone, and how they fail.

use weir_dsl::Evaluator;

use crate::harness::{check, check_transforms, program, record, route, run_all, settings};

#[test]
fn edits_leave_all_else_as_it_was() {
    check_transforms(
        &record(r#"{ "z": 1.50, "s": "\u00e9", "o": { "k": 1E2 } }"#),
        &[
            ("set $z = 2", r#"{ "z": 2, "s": "\u00e9", "o": { "k": 1E2 } }"#),
            ("set $a = $s", r#"{ "z": 1.50, "s": "\u00e9", "o": { "k": 1E2 },"a":"\u00e9" }"#),
            ("set $ = {o: $o, z: $z}", r#"{"o":{ "k": 1E2 },"z":1.50}"#),
            ("set $ = $s", r#""\u00e9""#),
            ("remove $gone; set $none = $gone; set $gone.deep = sha256(.)", "same"),
            ("# nothing\n\n;", "same"),
        ],
    );
}

#[test]
fn each_statement_sees_those_before() {
    check_transforms(
        &record(r#"{"a":1,"b":2}"#),
        &[
            ("set $a = . + 1\r\nset $b = $a * 10; set $a = . + 1", r#"{"a":3,"b":20}"#),
            ("set $c = $a; remove $a", r#"{"b":2,"c":1}"#),
            ("remove $a, $b when $a == 1", "{}"),
            ("set $a = 5; drop when $a == 5", "dropped"),
            ("drop when $a == 5; set $a = 5", r#"{"a":5,"b":2}"#),
            ("set $ = {\n  n: $b,\n}\nset key = $n", r#"{"n":2} key=2"#),
            ("set key = $a; set $a = 7; set $b = key", r#"{"a":7,"b":"1"} key=1"#),
            ("drop when true; set $a = required($gone)", "dropped"),
            ("set $a = 2; tombstone; set $b = 3", "none"),
            ("tombstone; set header('t') = 1 when not is_tombstone()", "none"),
        ],
    );
}

#[test]
fn set_remove_and_keep() {
    check_transforms(
        &record(r#"{"n":null,"items":[{"q":1,"c":2},{"q":0}]}"#),
        &[
            ("keep $n; set $n.a = 1; set $x.y.z = 2", r#"{"n":{"a":1},"x":{"y":{"z":2}}}"#),
            ("set $items = $gone", r#"{"n":null}"#),
            ("set $items = null", r#"{"n":null,"items":null}"#),
            ("set $items[*].c = . * 2", r#"{"n":null,"items":[{"q":1,"c":4},{"q":0}]}"#),
            ("set $items[*].q = length($items)", r#"{"n":null,"items":[{"q":2,"c":2},{"q":2}]}"#),
            ("set $items[*].q = 9 when . == 0", r#"{"n":null,"items":[{"q":1,"c":2},{"q":9}]}"#),
            ("remove $items[*] when .q == 0", r#"{"n":null,"items":[{"q":1,"c":2}]}"#),
            ("remove $n, $items when . == null", r#"{"items":[{"q":1,"c":2},{"q":0}]}"#),
            ("remove $..q, $n", r#"{"items":[{"c":2},{}]}"#),
            ("keep $items[*].q", r#"{"items":[{"q":1},{"q":0}]}"#),
        ],
    );
}

#[test]
fn an_edit_reaches_every_spelling() {
    check_transforms(
        &record(r#"{"pin":1,"\u0070in":2,"x":0,"pin":3}"#),
        &[("remove $pin", r#"{"x":0}"#), ("set $pin = 0", r#"{"pin":0,"\u0070in":0,"x":0,"pin":0}"#)],
    );
}

#[test]
fn failures_send_nothing_and_quote_nothing() {
    check_transforms(
        &record(r#"{"s":"private","list":[1]}"#),
        &[
            ("remove $list; set $s.x = 1", "Rule: the path meets a string where it needs an object, in `set $s.x = 1`"),
            ("remove $list.x", "Rule: the path meets an array where it needs an object…"),
            ("keep $s[*]", "Rule: the path meets a string…"),
            ("set $n = to_int($s)", "Rule: the string does not spell a number, in `set $n = to_int($s)`"),
            ("set $ = $gone", "Rule: the whole value cannot be set to missing…"),
            ("set $ = $gone ?? null", "Rule: the whole value cannot be set to null…"),
        ],
    );
    check_transforms(
        &record(r#"{"a":1,"private"}"#),
        &[
            ("drop when $a == 1", "InvalidJson: the value is not JSON…"),
            ("set $ = 1", "InvalidJson…"),
            ("remove $b", "InvalidJson…"),
            ("remove key", "key=none"),
            ("tombstone", "none"),
            ("set key = try($a, try($b, 'x'))", "key=x"),
        ],
    );
}

#[test]
fn routes_never_see_each_others_edits() {
    let record = weir_dsl::Record { key: Some(br#"{"t":1}"#), ..record(r#"{"a":1}"#) };
    let routes = [
        route("key.t == 1", "set $a = 2; set $a = . + 1; set key = {t: 22}; set $t = key.t"),
        route("$a == 1 and key.t == 1", "set $b = $a"),
        route("", "set $a = 5; set $a.x = 1"),
        route("", "set $c = $a"),
    ];
    let results = run_all(&routes, &settings(), &record);
    assert_eq!(
        [&results[0], &results[1], &results[3]],
        [r#"{"a":3,"t":22} key={"t":22}"#, r#"{"a":1,"b":1}"#, r#"{"a":1,"c":1}"#]
    );
}

fn never_matched(transform: &str, values: &[&str]) -> Vec<String> {
    let mut evaluator = Evaluator::new(program(&[route("", ""), route("", transform)], &settings()));
    for value in values {
        let _failure = evaluator.start(&record(value), 0).transform(1);
    }
    let suspects = evaluator.unmatched_statements().filter(|(.., matching)| matching.is_suspect());
    suspects.inspect(|(route, ..)| assert_eq!(*route, 1)).map(|(_, statement, _)| statement.to_owned()).collect()
}

#[test]
fn statements_that_never_matched_are_named() {
    let transform = "set $emial = sha256(.)\nremove $card\nremove header('gone')\ndrop when $n == 9\nset $n = 0 when . > 5\nset $x = 1";
    let expected = ["set $emial = sha256(.)", "remove header('gone')", "drop when $n == 9", "set $n = 0 when . > 5"];
    assert_eq!(never_matched(transform, &[r#"{"email":"a","n":1}"#, r#"{"card":1}"#]), expected);
}

#[test]
fn each_target_must_match_for_itself() {
    check(
        &[
            ("remove $a, $typo, $..b", "remove $typo"),
            ("remove $typo, header('zone'), $a, header('zoen')", "remove header('zoen'); remove $typo"),
            ("remove $list[0], $list[5], $list[*].typo", "remove $list[5]; remove $list[*].typo"),
            ("remove $a, $typo when . == 1", "remove $typo"),
            ("keep $typo, $a, $list[*].b", "keep $typo"),
            ("set $new = 1; remove $a; keep $new, $a", "keep $a"),
        ],
        |transform| never_matched(transform, &[r#"{"a":1}"#, r#"{"list":[{"b":1}]}"#]).join("; "),
    );
}

#[test]
fn a_statement_that_only_ever_failed_is_not_called_unmatched() {
    let transform = "set $n = . * 2; remove $typo";
    assert_eq!(never_matched(transform, &[r#"{"n":"x"}"#, "not JSON"]), [""; 0]);
    assert_eq!(never_matched(transform, &["not JSON", "{}", r#"{"n":"x"}"#]), ["set $n = . * 2", "remove $typo"]);
}

#[test]
fn a_record_goes_unedited_only_without_the_headers_that_the_transform_sets() {
    let routes = [route("", "set header('zone') = required($x)"), route("", "set header('new') = required($x)")];
    let (mut evaluator, record) = (Evaluator::new(program(&routes, &settings())), record("{}"));
    assert_eq!([0, 1].map(|route| evaluator.start(&record, 0).unedited(route).unwrap().is_some()), [false, true]);
}
