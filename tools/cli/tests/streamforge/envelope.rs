//! Rules for keys, headers, timestamps and partitions, and their order around the transform.

use serde_json::{Value, json};

use crate::{assert_notice, assert_refused, config, run, weir};

const RECORD: &str = r#"{"key":"k","value":{"id":7,"s":"abc","in":{"id":8}},"headers":[["h","v"]],"timestamp":5000}"#;

/// Each row is a destination, and the parts of the record that it must write.
fn check(record: &str, table: &[(Value, Value)]) {
    for (destination, expected) in table {
        let written = run(destination, record).unwrap();
        for (part, expected) in expected.as_object().unwrap() {
            assert_eq!(&written[part], expected, "{part} of {destination}: {written}");
        }
    }
}

#[test]
fn keys() {
    let rows = [
        ("/id", "7"),
        ("$s", "abc"),
        ("field('/in')", r#"{"id":8}"#),
        ("HASH:MD5,/s", "900150983cd24fb0d6963f7d28e17f72"),
        ("hash('md5', '/s')", "900150983cd24fb0d6963f7d28e17f72"),
        ("CONSTRUCT:z=/s:a=/id:g=/gone", r#"{"z":"abc","a":7}"#),
        ("construct(a=$id)", r#"{"a":7}"#),
        ("{\"a\": $id}", r#"{"a":7}"#),
        ("uppercase($s)", "ABC"),
        ("'u-' + $s", "u-abc"),
        ("u-{/id}:{/in/id}'s", "u-7:8's"),
        ("TEMPLATE:{/id}", "7"),
        ("CONSTANT:${/id}", "${/id}"),
        ("2026-01", "2026-01"),
    ];
    check(RECORD, &rows.map(|(rule, key)| (json!({ "key_transform": rule }), json!({ "key": key }))));
    for rule in ["/gone", "u-{/gone}"] {
        assert!(run(&json!({ "key_transform": rule }), RECORD).unwrap()["error"].is_string(), "{rule}");
    }
    assert_notice(json!({"key_transform": "hash:md5,/s"}), "every record gets it as constant text");
    assert_refused(
        "key_transform",
        &[
            ("$id +", "found the end"),
            ("upper($s", "expected"),
            ("u-{/id", "text-{/path}"),
            ("HASH:MD5,/s,h", "output"),
        ],
    );
}

#[test]
fn headers() {
    let rule = |operation| json!({"header_transforms": [{"header": "h", "operation": operation}]});
    check(
        RECORD,
        &[
            (
                json!({"headers": {"a'": "REMOVE", "n": 1}}),
                json!({"headers": [["h", "v"], ["a'", "REMOVE"], ["n", "1"]]}),
            ),
            (rule("FROM:/in/id"), json!({"headers": [["h", "8"]]})),
            (rule("COPY:absent"), json!({"headers": [["h", "v"]]})),
            (rule("plain"), json!({"headers": [["h", "plain"]]})),
            (json!({"header_transforms": {"c": "COPY:h", "h": "REMOVE"}}), json!({"headers": [["c", "v"]]})),
        ],
    );
    assert!(run(&rule("FROM:/gone"), RECORD).unwrap()["error"].is_string());
}

#[test]
fn timestamps_and_partitions() {
    let rows = [("PRESERVE", 5000), ("FROM:/id", 7), ("/in/id", 8), ("ADD:2", 7000), ("subtract:2", 3000)];
    check(RECORD, &rows.map(|(rule, time)| (json!({ "timestamp_transform": rule }), json!({ "timestamp": time }))));
    for destination in [json!({"timestamp": "CURRENT"}), json!({"preserve_timestamp": false})] {
        assert!(run(&destination, RECORD).unwrap()["timestamp"].as_i64().unwrap() > 1_700_000_000_000);
    }
    assert_refused("timestamp", &[("NOW", "CURRENT"), ("ADD:1h", "not a number")]);

    for destination in [
        json!({"partition": "/id"}),
        json!({"partitioning": "FIELD:/id"}),
        json!({"partitioning": "field", "partition_field": "$id"}),
    ] {
        let imported = weir(&["import"], "a.json", &config(destination.clone()), "").output;
        assert!(imported.contains("set partition = partition_for($id) when $id != null"), "{imported}");
        check(r#"{"value":{}}"#, &[(destination, json!({"value": {}}))]);
    }
    assert_refused("partitioning", &[("field", "partition_field"), ("sticky", "`hash`")]);
}

#[test]
fn tombstones_pass_unless_a_rule_needs_their_value() {
    let destination = json!({
        "filter": "/id,>,1",
        "transform": "CONSTRUCT:id=/id",
        "header_transforms": {"id": "FROM:/id", "via": "weir"},
        "timestamp": "FROM:/id",
    });
    let expected = json!({"key": "k", "headers": [["via", "weir"]], "timestamp": 5});
    check(r#"{"key":"k","timestamp":5}"#, &[(destination, expected)]);
    assert!(run(&json!({"key_transform": "/id"}), r#"{"key":"k"}"#).unwrap()["error"].is_string());
}

#[test]
fn rules_read_the_new_value_unless_their_field_is_certainly_gone() {
    let rows = [
        ("/in", "8"),
        ("CONSTRUCT:id=/in/id", "8"),
        ("ADD:/id,2,id", "9"),
        ("CONSTRUCT:s=/s", "7"),
        ("{\"s\": $s}", "7"),
        ("EXTRACT:/in,inner", "7"),
        ("HASH:MD5,/s", "7"),
        ("MUL:/id,2", "7"),
        ("length($s)", "7"),
    ];
    check(RECORD, &rows.map(|(rule, key)| (json!({"transform": rule, "key_transform": "/id"}), json!({ "key": key }))));
    let mapped = json!({"transform": "ARRAY_MAP:/l,/n", "key_transform": "/id", "timestamp": "/0"});
    check(r#"{"value":{"id":7,"l":[{"n":1}]}}"#, &[(mapped, json!({"key": "7", "timestamp": 1}))]);

    // The static `h` must not overwrite the rule that moves, and `old` must still see what the static one set.
    let headers = json!({
        "transform": "CONSTRUCT:s=/s",
        "headers": {"h": "static"},
        "header_transforms": {"old": "COPY:h", "h": "FROM:/id"},
    });
    check(RECORD, &[(headers, json!({"headers": [["old", "static"], ["h", "7"]], "value": {"s": "abc"}}))]);

    assert_notice(json!({"transform": "/in", "key_transform": "/id"}), "reads the transformed value");
    assert_notice(json!({"transform": "CONSTRUCT:s=/s", "partition": "/id"}), "runs before the transform");
}
