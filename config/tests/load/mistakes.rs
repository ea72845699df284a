//! What people are told of their mistakes, pinned as text.

use insta::assert_snapshot;

use crate::{MINIMAL, folder, followed_by, mistakes, with, with_cluster};

#[test]
fn keys() {
    assert_snapshot!(mistakes(
        r#"nam = "orders"
[clusters.prod]
bootstrap_servers = "localhost:9092"
[sorce]
topic = "orders"
attempts = 3
[[routes]]
filter = "true"
colour = "red"
"#
    ));
}

#[test]
fn an_empty_file() {
    assert_snapshot!(mistakes(""));
}

#[test]
fn values() {
    assert_snapshot!(mistakes(
        r#"name = "orders eu"
delivery = "exactly-once"
[clusters.prod]
brokers = ["kafka", "SSL://kafka:9093", "${UNSET}:9092", "${EMPTY}"]
[source]
topics = ["a,b", "orders.*"]
start = 2026-01-01T08:00:00
session_timeout = 45
[[routes]]
topic = "t"
otherwise = "yes"
rate_limit = "0/s"
[retry]
attempts = 0
[engine]
memory = "1MiB"
cores = [1, 1]
[http]
listen = ":9464"
"#
    ));
}

#[test]
fn keys_that_contradict_each_other() {
    assert_snapshot!(mistakes(
        r#"name = "n"
delivery = "exactly_once"
clusters.prod.brokers = "a:1"
clusters.hubs = { brokers = "b:1", codecs = ["gzip"] }
source = { cluster = "prod", topics = "n.dlq", exclude = "b" }
retry = { backoff = "2s", max_backoff = "1s" }
dlq.cluster = "prod"
[[routes]]
topic = "t"
on_error = "pass"
transform = "remove $card"
[[routes]]
topic = "t"
cluster = "hubs"
compression = "zstd"
[[routes]]
topic = "t.{$region}"
cluster = "hub"
"#
    ));
}

#[test]
fn security() {
    let cases = [
        "tls = { cert_file = 'absent.pem' }",
        "sasl = { mechanism = 'plain', password = 'p', password_file = 'password', region = 'r' }",
        "sasl = { mechanism = 'oauthbearer' }",
        "sasl = { mechanism = 'oauthbearer', token_url = 'http://example.com', client_id = 'c' }",
        "sasl = { mechanism = 'aws-msk-iam', region = 'r', session_token = 't' }",
    ];
    assert_snapshot!(cases.map(|lines| mistakes(&with_cluster(lines))).join("\n\n"));
}

#[test]
fn test_cases() {
    assert_snapshot!(mistakes(&followed_by(
        r#"[[tests]]
name = "n"
input = { value = { id = 1 }, key = "k", key_base64 = "aw==", headers = [["a", "b", "c"]] }
output = [{ route = "orders.ue", error = "rule", value = "1" }]"#
    )));
}

#[test]
fn toml_syntax() {
    let cases = [
        followed_by("name = eu\nwhen = \"matches($a, '\\d')\"\nrate_limit = 5/s"),
        followed_by("when = \"$a == \"x\"\"\ntopic = 'again'"),
        with("[source]", "exclude = [\"a\""),
        followed_by("transform = '''\nremove $a"),
    ];
    assert_snapshot!(cases.map(|text| mistakes(&text)).join("\n\n"));
}

#[test]
fn what_pasting_brings_is_named() {
    for (line, cause) in [
        ("name\u{a0}= 'a'", "no-break"),
        ("name = “a”", "curly"),
        ("```", "Markdown"),
        ("# a: b\rc = 1", "CRLF"),
        ("{\"a\": 1}", "standard input"),
        ("appid: a", "StreamForge"),
    ] {
        assert!(mistakes(&followed_by(line)).contains(cause), "{line}");
    }
}

#[test]
fn rules_are_pointed_at_in_every_kind_of_string() {
    let text = followed_by(
        r#"when = "$name == \"Zo\u00eb\" and lenght($a) > 1"
transform = '''
remove $card
set $email = sha265(.)
'''
[[routes]]
name = "second"
topic = "${STAGE} {$a}"
when = """
$a == 1 \
  && $b == 2"""
[[routes]]
topic = "third"
when = "/region,==,eu""#,
    );
    assert_snapshot!(mistakes(&text));
    assert_eq!(mistakes(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), mistakes(&text));
}

#[test]
fn control_characters_never_reach_the_terminal() {
    for text in
        [followed_by("\"\\u001b[2J\" = 1"), followed_by("name = '\u{1b}[2J'"), followed_by("name = \"\\u001b\"")]
    {
        assert!(!mistakes(&text).contains('\u{1b}'));
    }
}

#[test]
fn limits() {
    let routes = "[[routes]]\ntopic = 't'\n".repeat(weir_config::ROUTES_MAX);
    assert!(mistakes(&followed_by(&routes)).contains("at most 10000 routes"));
    assert!(mistakes(&format!("a = {}", "[".repeat(100_000))).contains("recursion"));
    let unknown: String = (0..150).map(|number| format!("k{number} = 1\n")).collect();
    assert!(mistakes(&followed_by(&unknown)).ends_with("Found 150 mistakes; only the first 100 are shown."));

    let folder = folder();
    let path = folder.path().join("weir.toml");
    let refusal = || weir_config::load(&path).unwrap_err().to_string();
    std::fs::File::create(&path).unwrap().set_len(weir_config::CONFIG_BYTES_MAX as u64 + 1).unwrap();
    assert!(refusal().contains("larger than the limit of 16 MiB"));
    std::fs::write(&path, [MINIMAL.as_bytes(), b"# caf\xe9"].concat()).unwrap();
    assert!(refusal().contains("line 8 is not UTF-8"));
}
