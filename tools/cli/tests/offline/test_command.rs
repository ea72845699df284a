//! `weir test`.

use insta::assert_snapshot;

use crate::Folder;

#[test]
fn values_compare_as_parsed_and_numbers_exactly() {
    let passes = |input: &str, output: &str| {
        let test = format!("[[tests]]\nname = 'n'\ninput.value = '{input}'\noutput = [{{ value = '{output}' }}]");
        let status =
            Folder::with_config(&format!("[[routes]]\ntopic = 't'\n{test}")).run(&["test", "weir.toml"]).status;
        assert!(status < 2);
        status == 0
    };
    assert!(passes(r#"{"a": [1.50, 1e2], "\u0062": "\u00e9"}"#, r#"{"b":"é","a":[1.5,100]}"#));
    assert!(passes("not json", "not json"));
    assert!(!passes("123456789012345678901234567890", "123456789012345678901234567891"));
    assert!(!passes("0.1", "0.10000000000000000001"));
    assert!(!passes("[1, 2]", "[2, 1]"));
    assert!(!passes(r#"{"a": null}"#, "{}"));
    assert!(!passes(r#""1""#, "1"));
}

#[test]
fn each_kind_of_failure_shows_a_diff() {
    let folder = Folder::with_config(
        r#"
[[routes]]
topic = "eu"
when = "$region == 'eu'"
transform = "set $at = now(); remove $cart"

[[tests]]
name = "passes"
now = 1970-01-01T00:00:01Z
input = { key = "k", value = '{"region": "eu"}' }
output = [{ route = "eu", value = '{"region": "eu", "at": 1000}' }]

[[tests]]
name = "parts differ"
now = 1970-01-01
input = { key = "k", value = '{"region": "eu", "card": "4111", "a-b": [1, {"c": 2}]}', headers = [["h"]], timestamp = 5 }
[[tests.output]]
topic = "us"
no_key = true
value = '{"region": "eu", "at": 0, "a-b": [1, {"c": 3}, 4]}'
headers = [["h", ""]]
timestamp = 6

[[tests]]
name = "not taken"
input.value = '{"region": "us"}'
output = [{ route = "eu", value = '{}' }]

[[tests]]
name = "taken"
input.key = "k"
output = []

[[tests]]
name = "no value means a tombstone"
now = 1970-01-01
input.value = '{"region": "eu"}'
output = [{ route = "eu" }]

[[tests]]
name = "a bad record is not a filtered one"
input.value = '{'
output = []

[[tests]]
name = "an expected failure passes"
input.value = '{'
output = [{ error = "invalid_json" }]
"#,
    );
    let run = folder.run(&["test", "weir.toml"]).exits(1);
    assert_snapshot!(run.stdout + &run.stderr);
}

#[test]
fn a_file_with_no_tests_does_not_pass() {
    Folder::with_config("[[routes]]\ntopic = 't'").run(&["test", "weir.toml"]).is_refused("has no [[tests]]");
}
