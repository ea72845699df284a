//! Each form of filter, on records that it takes and records that it leaves.

use serde_json::json;

use crate::{assert_notice, assert_refused, config, weir};

/// A filter, the records that it takes and those that it leaves, each a line of JSON.
type Row<'a> = (&'a str, &'a [&'a str], &'a [&'a str]);

fn check(arguments: &[&str], table: &[Row]) {
    for (filter, taken, left) in table {
        for (records, expected) in [(taken, taken.len()), (left, 0)] {
            let ran = weir(arguments, "a.json", &config(json!({ "filter": filter })), &records.join("\n"));
            let outcome = (ran.status, ran.output.lines().count());
            assert_eq!(outcome, (0, expected), "{filter} on {records:?}:\n{}{}", ran.output, ran.errors);
        }
    }
}

#[test]
fn colon_comparisons() {
    check(
        &["try"],
        &[
            (" /a/b,==,x\n", &[r#"{"a":{"b":"x"}}"#], &[r#"{"a":{"b":"y"}}"#, r#"{"a":1}"#, "{}"]),
            ("/a,!=,x", &[r#"{"a":"y"}"#, r#"{"a":null}"#, r#"{"a":1}"#], &[r#"{"a":"x"}"#, "{}"]),
            ("/a,==,null", &[r#"{"a":null}"#], &["{}", r#"{"a":"null"}"#]),
            ("/a,!=,null", &[r#"{"a":0}"#], &["{}", r#"{"a":null}"#]),
            ("/a,==,true", &[r#"{"a":true}"#], &[r#"{"a":"true"}"#]),
            ("/a,>,+.5", &[r#"{"a":1}"#], &[r#"{"a":0.5}"#, r#"{"a":"1"}"#, "{}"]),
            ("/a,>=,2.", &[r#"{"a":2}"#], &[r#"{"a":1}"#]),
            ("/a,<,-1E1", &[r#"{"a":-11}"#], &[r#"{"a":-10}"#]),
            ("/a,<=,007", &[r#"{"a":7}"#], &[r#"{"a":8}"#]),
            ("/a,==,9007199254740993", &[r#"{"a":9007199254740993}"#], &[r#"{"a":9007199254740992}"#]),
            ("/a,==,inf", &[r#"{"a":"inf"}"#], &["{}"]),
            ("/a,==,", &[r#"{"a":""}"#], &["{}"]),
            ("/a,==,x:OR:y", &[r#"{"a":"x:OR:y"}"#], &[r#"{"a":"x"}"#]),
            ("/a,>,b", &[], &[r#"{"a":"c"}"#]),
            ("NOT:/a,<,true", &[r#"{"a":false}"#], &[]),
            ("/a-b/1/c d,==,1", &[r#"{"a-b":[0,{"c d":1}]}"#, r#"{"a-b":{"1":{"c d":1}}}"#], &[r#"{"a-b":[]}"#]),
            ("/or/a~1b,==,1", &[r#"{"or":{"a~1b":1}}"#], &[r#"{"or":{"a/b":1}}"#]),
            ("/.,==,3", &["3"], &["4"]),
            (r"REGEX:/a,^\d{2,3}:'$", &[r#"{"a":"12:'"}"#], &[r#"{"a":"1:'"}"#, r#"{"a":12}"#, "{}"]),
            ("ARRAY_ANY:/a,/n,>,1", &[r#"{"a":[{},{"n":2}]}"#], &[r#"{"a":[]}"#, r#"{"a":{"n":2}}"#, "{}"]),
            ("ARRAY_ALL:/a,/n-m/0,!=,1", &[r#"{"a":[{"n-m":[2]}]}"#, r#"{"a":[]}"#], &[r#"{"a":[{}]}"#, "{}"]),
            ("ARRAY_ANY:/a,.,==,x", &[r#"{"a":["y","x"]}"#], &[r#"{"a":["y"]}"#]),
            ("ARRAY_ANY:/a,/,>,x", &[], &[r#"{"a":["y"]}"#]),
        ],
    );
}

#[test]
fn colon_logic() {
    let (a, b, c) = (r#"{"a":1}"#, r#"{"b":1}"#, r#"{"c":1}"#);
    let (ab, ac, bc, abc) = (r#"{"a":1,"b":1}"#, r#"{"a":1,"c":1}"#, r#"{"b":1,"c":1}"#, r#"{"a":1,"b":1,"c":1}"#);
    check(
        &["try"],
        &[
            ("AND:/a,==,1:/b,==,1", &[ab], &[a, b]),
            ("OR:/a,==,1:/b,==,1", &[a, b], &[c]),
            ("NOT:NOT:/a,==,1", &[a], &[b]),
            ("NOT:OR:/a,==,1:/b,==,1", &[c], &[a, b]),
            ("NOT:AND:/a,==,1:NOT:/b,==,1", &[ab, c], &[a]),
            ("AND:/a,==,1:OR:/b,==,1:/c,==,1", &[ab, ac], &[a, bc]),
            ("OR:/a,==,1:AND:/b,==,1:/c,==,1", &[a, bc], &[b, c]),
            ("OR:AND:/a,==,1:/b,==,1:AND:/b,==,1:/c,==,1", &[ab, bc], &[ac]),
            ("AND:OR:/a,==,1:/b,==,1:NOT:/c,==,1", &[a, b], &[ac, "{}"]),
            ("AND:NOT:/a,==,1:/b,==,1", &[b], &[ab, "{}"]),
            ("AND:/a,==,1:NOT:AND:/b,==,1:/c,==,1", &[ab], &[abc]),
            ("AND:/a,!=,2:/b,>,x", &[], &[ab]),
            ("AND:/u,==,http://h:80/p:/n:b,==,1", &[r#"{"u":"http://h:80/p","n:b":1}"#], &[b]),
            ("AND:REGEX:/u,^(?:a|b){1,2}:/$:/b,==,1", &[r#"{"u":"ab:/","b":1}"#], &[r#"{"u":"ab:/"}"#]),
        ],
    );
}

#[test]
fn keys_headers_and_timestamps() {
    let (eu, us, keyless) = (r#"{"key":"eu:7","value":1}"#, r#"{"key":"us:8","value":1}"#, r#"{"value":1}"#);
    let (one, two) = (r#"{"headers":[["Z","1"]],"value":1}"#, r#"{"headers":[["Z","2"]],"value":1}"#);
    let (old, new) = (r#"{"timestamp":5,"value":1}"#, r#"{"timestamp":99999999999999,"value":1}"#);
    let (with_id, other_id) = (r#"{"key":"{\"a-b\":{\"id\":4}}","value":1}"#, r#"{"key":"{}","value":1}"#);
    check(
        &["try", "--envelope"],
        &[
            ("KEY_PREFIX:eu:", &[eu], &[us, keyless]),
            ("key_prefix('eu')", &[eu], &[us, keyless]),
            ("KEY_SUFFIX::8", &[us], &[eu]),
            ("KEY_CONTAINS:u:", &[eu], &[us]),
            (r"KEY_MATCHES:^e\w{1,2}:", &[eu], &[us]),
            (r"key_matches('^e\w')", &[eu], &[us]),
            ("KEY_EXISTS", &[eu], &[keyless]),
            ("KEY:/a-b/id,>,3", &[with_id], &[other_id, keyless]),
            ("KEY:/,==,eu:7", &[eu], &[us]),
            ("KEY:/,>,3", &[r#"{"key":"4","value":1}"#], &[eu, keyless]),
            ("OR:KEY_PREFIX:eu::KEY_SUFFIX:8", &[eu, us], &[keyless]),
            ("AND:KEY_EXISTS:NOT:KEY:/a-b/id,==,4", &[other_id], &[with_id, keyless]),
            ("HEADER:Z,==,1", &[one], &[two, keyless]),
            ("HEADER:z,==,1", &[], &[one]),
            ("HEADER:Z,!=,1", &[two, keyless], &[one]),
            ("header('Z') != '1'", &[two, keyless], &[one]),
            ("header('Z') == 1", &[one], &[two]),
            ("HEADER_EXISTS:Z", &[one], &[keyless]),
            ("TIMESTAMP_AFTER:5", &[new], &[old]),
            ("TIMESTAMP_BEFORE:6", &[old], &[new]),
            ("and(timestamp_after(4), timestamp_before(6))", &[old], &[new]),
            ("TIMESTAMP_EXISTS", &[old], &[r#"{"timestamp":-1,"value":1}"#]),
            ("TIMESTAMP_AGE:>=,60", &[old], &[new]),
            ("timestamp_age() < 60", &[new], &[old]),
        ],
    );
}

#[test]
fn function_style() {
    let (missing, null, empty, space) = ("{}", r#"{"a":null}"#, r#"{"a":""}"#, r#"{"a":" "}"#);
    let (text, number, list) = (r#"{"a":"xy"}"#, r#"{"a":5}"#, r#"{"a":[1,"x"]}"#);
    check(
        &["try"],
        &[
            ("$a == \"xy\" or field('/a') == 5 and not $('/a') > 5", &[text, number], &[missing]),
            ("and(or($a == 5, $a == 'xy'), not($a == 5), true)", &[text], &[number]),
            ("$and.not == -1.5", &[r#"{"and":{"not":-1.5}}"#], &[missing]),
            ("$år.0 == 1", &[r#"{"år":[1]}"#], &[missing]),
            ("$a != 'x'", &[text], &[r#"{"a":"x"}"#, number, null, missing]),
            ("4 != $a", &[number], &[text, missing]),
            ("$a != true", &[number, null], &[missing, r#"{"a":true}"#]),
            ("$a != null", &[number], &[null, missing]),
            ("$a == null", &[null], &[missing, empty]),
            ("length($a) != 2", &[space], &[text, missing]),
            ("$a > 'x'", &[text], &[space, number]),
            ("exists('/a')", &[null], &[missing]),
            ("not_exists('/a')", &[missing], &[null]),
            ("is_null($a)", &[null], &[missing]),
            ("is_not_null('/a')", &[empty], &[null, missing]),
            ("is_empty('/a')", &[empty, r#"{"a":[]}"#, r#"{"a":{}}"#], &[null, missing, number, space]),
            ("is_not_empty('/a')", &[null, number, list], &[empty, missing]),
            ("is_blank('/a')", &[missing, null, empty, space], &[text, number, r#"{"a":[]}"#]),
            ("is_not_blank('/a')", &[text, number], &[missing, null, space]),
            (r"regex('/a', pattern: '^\w\\w$')", &[text], &[number, space]),
            ("matches($a, 'y')", &[text], &[list]),
            ("and(starts_with($a, 'x'), ends_with('/a', 'y'), contains($a, 'xy'))", &[text], &[number, list]),
            ("starts_with($a, '/v')", &[r#"{"a":"/v1"}"#], &[r#"{"a":"x","v":"x"}"#]),
            (r"$a == 'it\'s'", &[r#"{"a":"it's"}"#], &[text]),
            ("array_contains('/a', 'x')", &[list], &[text, missing]),
            ("array_length('/a') == 2 and string_length($a[1]) == 1", &[list], &[missing]),
        ],
    );
}

#[test]
fn text_in_a_rule_stays_text() {
    for text in ["' or true or '", "\"\"\" ''' \\", "a\nb\r\u{1b}[2J\u{85}\u{202e}", "${HOME} {x} # ; é😀", "\\u0041"]
    {
        let filter = format!("/k{text}k,==,v{text}v");
        let record = json!({ format!("k{text}k"): format!("v{text}v") }).to_string();
        check(&["try"], &[(&filter, &[&record], &["{}"])]);
    }
}

#[test]
fn notices() {
    assert_notice(json!({"filter": "/zip,==,0150"}), "is read as the number 150");
    assert_notice(json!({"filter": "/name,>,m"}), "never held");
    assert_notice(json!({"filter": "AND:/a,!=,1:KEY_PREFX:x"}), "`KEY_PREFX` is no keyword");
}

#[test]
fn refusals() {
    let nested = |open: &str, close: &str, depth| format!("{}$a{}", open.repeat(depth), close.repeat(depth));
    assert_refused(
        "filter",
        &[
            ("", "empty"),
            ("active", "`$active`"),
            ("/a,=,1", "not a comparison"),
            ("/a,==,x,y", "/path,op,value"),
            ("/a == 1", "/path,op,value"),
            ("KEY_PREFX:x", "did you mean `KEY_PREFIX`"),
            ("and:/a,==,1", "did you mean `AND`"),
            ("KEY_PREFIX", "KEY_PREFIX:…"),
            ("KEY_EXISTS:x", "does not fit"),
            ("REGEX:a,x", "not a path"),
            ("REGEX:/a,(", "not a valid regex"),
            ("HEADER:a,>,1", "`==` or `!=`"),
            ("header('a') < 'b'", "`==` or `!=`"),
            ("TIMESTAMP_AFTER:today", "not a number"),
            ("AND:", "no terms"),
            ("AND:/a,==,1:OR:NOT:/b,==,1", "no terms"),
            ("AND:/a,==,1:NOT:", "no terms"),
            ("OR:AND:/a,==,1:/b,==,1:/c,==,1", "ambiguous"),
            ("NOT:/a,==,1:/b,==,1", "takes one term"),
            ("$a == 1 && $b == 1", "write `and`"),
            ("$a == 1 || $b == 1", "write `or`"),
            ("$a = 1", "`==`"),
            ("$a == 1 junk", "`junk`"),
            ("1 < $a < 3", "chained"),
            ("$a == 'x", "never closed"),
            ("exists('a')", "not a path"),
            ("field('/a').starts_with('x')", "`starts_with($a, …)`"),
            ("array_any('/a', e => e.n > 1)", "any($items"),
            ("is_before($a, '2026-01-01')", "to_epoch"),
            ("is_after($a, '2026-01-01')", "to_epoch"),
            ("is_between($a, start: '2025-01-01', end: '2026-01-01')", "to_epoch"),
            ("date_diff($a, $b, unit: 'days') > 1", "to_epoch"),
            ("is_nul($a)", "is_null"),
            (&nested("(", ")", 10_000), "nested more than 32"),
            (&nested("-", "", 10_000), "nested more than 32"),
            (&nested("NOT:", "", 10_000), "nested more than 32"),
            (&nested("", "['x']", 10_000), "nested more than 32"),
            (&nested("is_blank(", ")", 30), "longer than 64 KiB"),
            (&nested(" ", "", 70_000), "longer than 64 KiB"),
        ],
    );
}
