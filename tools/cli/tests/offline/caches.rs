//! Caches in `try`, `test` and `check`.

use crate::Folder;

const CONFIG: &str = r#"
[caches.customers]
kind = "redis"
url = "${UNSET_REDIS_URL}"

[caches.last]
kind = "memory"
max_entries = 2

[[routes]]
name = "out"
topic = "out"
transform = """
set $tier = lookup('customers', $id)
set $before = lookup('last', $id)
put last[$id] = $n
set $n = . + 0
"""
"#;

fn values(output: &str) -> Vec<&str> {
    output
        .lines()
        .map(|line| line.split_once(r#""value":"#).map_or("failed", |(_, value)| &value[..value.len() - 1]))
        .collect()
}

#[test]
fn try_fills_caches_from_files_and_keeps_puts_from_line_to_line() {
    let folder = Folder::with_config(CONFIG).with("customers.json", "\u{feff}{\r\n  \"1\": 1.50\r\n}\r\n");
    let input = [(1, "1"), (1, "\"x\""), (1, "2"), (2, "3"), (3, "4"), (1, "5")]
        .map(|(id, n)| format!("{{\"id\":{id},\"n\":{n}}}\n"));

    let run = folder.feed(&["try", "weir.toml", "--cache", "customers=customers.json"], input.concat()).exits(3);

    let expected = [
        r#"{"id":1,"n":1,"tier":1.50}"#,
        "failed",
        r#"{"id":1,"n":2,"tier":1.50,"before":1}"#,
        r#"{"id":2,"n":3}"#,
        r#"{"id":3,"n":4}"#,
        r#"{"id":1,"n":5,"tier":1.50}"#,
    ];
    assert_eq!(values(&run.stdout), expected);
    assert!(folder.feed(&["try", "weir.toml"], "").exits(0).stderr.contains("`customers` starts empty"));
}

#[test]
fn a_cache_file_declares_its_cache_for_rules_in_flags() {
    let folder = Folder::new().with("names.json", r#"{"a": "Ann"}"#);
    let run =
        folder.feed(&["try", "--cache", "names=names.json", "--transform", "set $ = lookup('names', $)"], "\"a\"");
    assert_eq!(values(&run.exits(0).stdout), [r#""Ann""#]);
}

#[test]
fn a_cache_file_that_cannot_be_used_is_refused() {
    let folder = Folder::with_config(CONFIG).with("lines.json", "{\"1\": 1}\n{\"2\": 2}").with("list.json", "[4111]");
    for (argument, cause) in [
        ("customers", "NAME=FILE"),
        ("custmers=list.json", r#"["customers", "last"]"#),
        ("customers=absent.json", "cannot read"),
        ("customers=lines.json", "not one JSON object, at line 2"),
        ("customers=list.json", "not one JSON object, at line 1"),
    ] {
        folder.feed(&["try", "weir.toml", "--cache", argument], "{}").is_refused(cause);
    }
}

#[test]
fn each_test_starts_with_its_own_entries() {
    let tests = r#"
[[tests]]
name = "given"
caches = { customers = { 1 = '"gold"' }, last = { 1 = "0" } }
input = { value = '{"id": 1, "n": 1}' }
output = [{ value = '{"id": 1, "n": 1, "tier": "gold", "before": 0}' }]

[[tests]]
name = "empty again"
input = { value = '{"id": 1, "n": 2}' }
output = [{ value = '{"id": 1, "n": 2}' }]
"#;
    let run = Folder::with_config(&format!("{CONFIG}{tests}")).run(&["test", "weir.toml"]).exits(0);
    assert!(run.stdout.ends_with("2 passed, 0 failed\n"));
}

#[test]
fn middleware_looks_up_what_needs_no_waiting() {
    let with = |rule: &str| Folder::with_config(&format!("{CONFIG}[[middleware]]\ntransform = {rule:?}"));
    let run = with("set $ = lookup('last', $id)").with("last.json", r#"{"1": 5}"#);
    let run = run.feed(&["try", "weir.toml", "--cache", "last=last.json"], r#"{"id":1,"n":6}"#).exits(0);
    assert_eq!(values(&run.stdout), ["5"]);
    for rule in ["set $ = lookup('customers', 1)", "put last[1] = 1"] {
        with(rule).feed(&["try", "weir.toml"], "").is_refused("middleware can look up only");
    }
}
