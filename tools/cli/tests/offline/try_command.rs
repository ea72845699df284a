//! `weir try`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use insta::assert_snapshot;

use crate::{Folder, WEIR};

const COPY: &str = "[[routes]]\ntopic = 't'";

fn written(members: &str) -> String {
    format!("{{\"route\":\"t\",\"topic\":\"t\"{members}}}\n")
}

#[test]
fn every_part_of_an_envelope_comes_back_as_it_was() {
    let envelopes = [
        r#","key":"é\n","value":{"b": 1.50, "a":"\u00e9", "n":123456789012345678901234567890}"#,
        r#","key":"","value":null"#,
        r#","key_base64":"/w==","value_base64":"AAE=""#,
        r#","value_base64":"""#,
        r#","value_base64":"ewp9""#,
        r#","headers":[["a","1"],["a",null],["",""],[{"base64":"/w=="},{"base64":"/g=="}]],"timestamp":0"#,
        r#","source":{"topic":"refunds","partition":3,"offset":9007199254740993}"#,
    ];
    let input: String = envelopes.iter().map(|members| format!("{{{}}}\n", &members[1..])).collect();
    let run = Folder::with_config(COPY).feed(&["try", "--envelope", "weir.toml"], input + "{}\n").exits(0);
    assert_eq!(run.stdout, envelopes.map(written).concat() + &written(""));
}

#[test]
fn routes_failures_and_unmatched_statements() {
    let folder = Folder::with_config(
        r#"
[[routes]]
name = "eu"
topic = "{source.topic}.{$region}"
when = "$region == 'eu'"
transform = "remove $card; remove $cvv; set partition = source.offset; set $half = $total / 2"
[[routes]]
name = "rest"
topic = "rest"
otherwise = true
transform = "route $to when exists($to)"
"#,
    );
    let input = r#"{"region": "us"}

{"region": "eu", "total": 7, "card": "4111"}
{"region": "eu", "total": "secret"}
{"region": "secret
{"to": "refunds"}
"#;
    let run = folder.feed(&["try", "weir.toml"], input).exits(3);
    assert!(!run.stdout.contains("secret"));
    assert_snapshot!(run.stdout + &run.stderr);
}

#[test]
fn a_line_that_is_no_envelope_is_reported_and_its_neighbours_run() {
    let input = r#"[1]
{"region": "eu"}
{"value": 1, "value_base64": "MQ=="}
{"key_base64": "!"}
{"headers": [["a", 1]]}
{"source": {"topic": "a b"}}
{"value": {
{"value": 1}
"#;
    assert_snapshot!(Folder::with_config(COPY).feed(&["try", "--envelope", "weir.toml"], input).exits(3).stdout);
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let folder = Folder::with_config("[[routes]]\ntopic = 't'\ntransform = 'set $at = source.offset'");
    let clean = folder.feed(&["try", "weir.toml"], "{}\n{}\n").exits(0);
    assert_eq!(clean.stdout, written(r#","value":{"at":0}"#) + &written(r#","value":{"at":1}"#));
    for input in ["{}\r\n{}\r\n", "\u{feff}{}\n\u{feff}{}\n", "\n{}\n \t\r\n{}\n\n", "{}\n{}", "\u{feff}\r\n{}\r\n{}"] {
        assert_eq!(folder.feed(&["try", "weir.toml"], input), clean, "{input:?}");
    }
    folder.feed(&["try", "weir.toml"], b"\xff\xfe{\0}\0\n\0").is_refused("UTF-16");
}

#[test]
fn a_line_past_the_limit_is_skipped() {
    let input = [b"1\n", &vec![b'2'; (64 << 20) + 1][..], b"\n3\n"].concat();
    let run = Folder::with_config(COPY).feed(&["try", "weir.toml"], input).exits(3);
    let refusal = "{\"line\":2,\"error\":\"the line is longer than the limit of 64 MiB\"}\n";
    assert_eq!(run.stdout, written(",\"value\":1") + refusal + &written(",\"value\":3"));
}

#[test]
fn a_line_is_answered_before_the_next_is_typed() {
    let folder = Folder::with_config(COPY);
    let mut weir =
        folder.command(WEIR).args(["try", "weir.toml"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    weir.stdin.as_ref().unwrap().write_all(b"1\n").unwrap();
    let mut answer = String::new();
    BufReader::new(weir.stdout.take().unwrap()).read_line(&mut answer).unwrap();
    assert_eq!(answer, written(",\"value\":1"));
    assert!(weir.wait().unwrap().success());
}

#[test]
fn flags_stand_in_for_a_file() {
    let folder = Folder::with_config(COPY);
    let run =
        folder.feed(&["try", "--when", "-$a < 0", "--transform", "set $a = . * 2"], "{\"a\":1}\n{\"a\":-1}").exits(0);
    assert_eq!(run.stdout, "{\"route\":\"output\",\"topic\":\"output\",\"value\":{\"a\":2}}\n");
    folder.run(&["try", "--when", " == 1"]).is_refused("a shell drops `$name`");
    folder.run(&["try"]).is_refused("required");
    folder.run(&["try", "weir.toml", "--when", "true"]).is_refused("cannot be used with");
    assert_snapshot!(folder.run(&["try", "--when", "$a = 1", "--transform", "EXTRACT:/user"]).exits(2).stderr);
}

#[test]
fn the_clusters_credentials_are_not_needed() {
    let login = "clusters.local.sasl = { mechanism = 'plain', username = 'u', password = '${WEIR_UNSET}' }\n";
    let folder = Folder::with_config(&format!("{login}{COPY}"));
    assert_eq!(folder.feed(&["try", "weir.toml"], "1").exits(0).stdout, written(",\"value\":1"));
    folder.run(&["check", "weir.toml"]).is_refused("WEIR_UNSET");
}
