//! `[[middleware]]`, through `weir try` and `weir check`.

use crate::Folder;

const ROUTE: &str = "[[routes]]\ntopic = 'out'\n";

/// What `weir try --envelope` prints for `input`, less the route's name.
fn output(folder: &Folder, input: &str) -> String {
    folder.feed(&["try", "--envelope", "weir.toml"], input).stdout.replace(r#""route":"out","#, "")
}

fn with_middleware(keys: &str) -> Folder {
    Folder::with_config(&format!("{ROUTE}[[middleware]]\n{keys}\n"))
}

#[test]
fn entries_run_in_order_after_the_route_and_see_the_topic_as_it_stands() {
    let folder = Folder::with_config(
        r#"
        [[routes]]
        name = "out"
        topic = "{source.topic}.copy"
        transform = "set $trail = 'route'"
        [[middleware]]
        topics = "big"
        transform = "set $trail = concat(., ' early')"
        [[middleware]]
        topics = "orders.copy"
        transform = "set $trail = concat(., ' first'); route 'big' when $n > 9"
        [[middleware]]
        topics = "big"
        transform = "set header('trail') = $trail; remove $trail"
        "#,
    );
    let input = r#"{"value": {"n":1}}
        {"value": {"n":10}, "headers": [["id", "7"]]}
        {"value": {"n":10}, "source": {"topic": "refunds"}}"#;
    let lines = output(&folder, input);
    let lines: Vec<_> = lines.lines().collect();
    assert!(lines[0].contains(r#""topic":"orders.copy","value":{"n":1,"trail":"route first"}"#), "{}", lines[0]);
    assert!(lines[1].contains(r#""topic":"big","value":{"n":10},"headers":[["id","7"],["trail","route first"]]"#));
    assert!(lines[2].contains(r#""topic":"refunds.copy","value":{"n":10,"trail":"route"}"#), "{}", lines[2]);
}

#[test]
fn validation_lets_tombstones_through_and_names_the_rule() {
    let folder = with_middleware("name = 'positive'\nvalidate = '$n > 0'\nschema = '{\"type\": \"object\"}'");
    let lines = output(&folder, "{\"value\": {\"n\": 1}}\n{\"key\": \"gone\"}\n{\"value\": {\"n\": -41}}");
    assert_eq!(lines.matches(r#""topic":"out""#).count(), 2);
    assert!(lines.contains("the record does not meet `$n > 0` (middleware `positive`)") && !lines.contains("41"));
}

#[test]
fn a_schema_names_its_keyword_and_nothing_of_the_record() {
    let schema = r##"{"required": ["id"], "additionalProperties": false, "$defs": {"id": {"type": "integer"}},
        "properties": {"id": {"$ref": "#/$defs/id"}, "mail": {"format": "email"}}}"##;
    let saved = format!("\u{feff}{}", schema.replace('\n', "\r\n"));
    let folder = with_middleware("schema_file = 'order.json'").with("order.json", saved);
    for (value, expected) in [
        (r#"{"id": 1, "mail": "a@example.com"}"#, r#""value":{"id": 1"#),
        ("{}", "`#/required` needs id"),
        (r#"{"id": "private"}"#, "`#/$defs/id/type` does not hold"),
        (r#"{"id": 1, "private": 2}"#, "`#/additionalProperties` does not hold"),
        (r#"{"id": 1, "mail": "private"}"#, "`#/properties/mail/format` does not hold"),
        (r#"{"id": 1e999}"#, "no schema can check the value"),
        (r#"{"private"#, "the value is not JSON"),
    ] {
        let line = folder.feed(&["try", "weir.toml"], value).stdout;
        assert!(line.contains(expected) && !line.contains("private"), "{value}: {line}");
    }
}

#[test]
fn validation_does_not_trust_what_routes_trust() {
    let folder = Folder::with_config(&format!("source.json = 'trusted'\n{ROUTE}[[middleware]]\nvalidate = '$a == 1'"));
    folder.feed(&["try", "weir.toml"], r#"{"a": 1, oops"#).exits(3);
}

#[test]
fn a_record_that_passes_unedited_still_meets_the_chain() {
    let route = format!("{ROUTE}on_error = 'pass'\ntransform = 'set $double = $n * 2'\n");
    let folder = Folder::with_config(&format!("{route}[[middleware]]\ntransform = 'remove $card'"));
    assert!(output(&folder, r#"{"value": {"n":"x","card":1}}"#).contains(r#""value":{"n":"x"}"#));
    assert!(output(&folder, r#"{"value_base64": "eA=="}"#).contains(r#""error""#));
}

#[test]
fn a_schema_id_stays_on_json_and_is_left_off_message_pack() {
    let written = |format: &str| {
        let tables = format!("source.value_format = 'confluent_json'\n{ROUTE}[[middleware]]\nserialize = '{format}'");
        // The id 7, and then `[1, 2]`.
        output(&Folder::with_config(&tables), r#"{"value_base64": "AAAAAAdbMSwgMl0="}"#)
    };
    assert!(written("json").contains(r#""value_base64":"AAAAAAdbMSwyXQ==""#), "{}", written("json"));
    assert!(written("MessagePack").contains(r#""value_base64":"kgEC""#));
}

#[test]
fn set_partition_wins_over_round_robin() {
    let folder = with_middleware("transform = 'set partition = $p when $p != null'\npartitioner = 'round_robin'");
    assert!(output(&folder, r#"{"value": {"p": 3}}"#).contains(r#""partition":3"#));
    assert!(output(&folder, r#"{"value": {}}"#).contains(r#""partitioner":"round_robin""#));
}

#[test]
fn middleware_cannot_feed_the_source() {
    let folder = with_middleware("transform = 'route $to'");
    assert!(output(&folder, r#"{"value": {"to": "orders"}}"#).contains("is one of the sources"));
}

#[test]
fn statements_that_never_match_and_entries_that_never_run_are_pointed_out() {
    let run = with_middleware("transform = 'remove $crad'").feed(&["try", "weir.toml"], r#"{"card": 1}"#).exits(0);
    assert!(run.stderr.contains("never matched: remove $crad"), "{}", run.stderr);
    let run = with_middleware("topics = 'orders'\nvalidate = '$a'").run(&["check", "weir.toml"]).exits(0);
    assert!(run.stderr.contains("this middleware never runs"), "{}", run.stderr);
}

#[test]
fn mistakes_are_refused() {
    let many = "validate = '$a'\n[[middleware]]\n".repeat(100) + "validate = '$a'";
    for (keys, cause) in [
        ("topics = 'out'", "this middleware does nothing"),
        ("transform = 'sett $a = 1'", "did you mean `set`?"),
        ("validate = '1 + 1'", "a condition must be a boolean"),
        ("serialize = 'avro'", "has no such choice"),
        ("schema = 'order.json'", "name a file in `schema_file`"),
        ("schema = '{'", "`schema` is not JSON"),
        ("schema = '{\"type\": 5}'", "is not a valid JSON Schema, at `#/type`"),
        ("schema = '{\"$ref\": \"weir.toml\"}'", "refers to another document, weir.toml"),
        ("schema_file = 'absent.json'", "cannot read `schema_file`"),
        ("name = 'a'\nvalidate = '$a'\n[[middleware]]\nname = 'a'\nvalidate = '$b'", "the same name"),
        ("serialize = 'messagepack'\n[[middleware]]\nvalidate = '$a'", "comes after MessagePack"),
        (&many, "at most 100 middleware entries"),
    ] {
        with_middleware(keys).run(&["check", "weir.toml"]).is_refused(cause);
    }
}
