//! A secret appears in no output, however the file around it is broken.

use crate::{MINIMAL, followed_by, mistakes, parse, with_cluster};

fn assert_hidden(shown: &str, text: &str) {
    assert!(!shown.contains("hunt") && !shown.contains("ter2"), "a secret shows in\n{shown}\nfor\n{text}");
}

#[test]
fn not_beside_a_mistake() {
    let in_cluster = [
        "sasl = { mechanism = 'plian', username = 'hunter2', password = 'hunter2' }",
        "sasl = { mechanism = 'plain', username = 'u', pasword = 'hunter2' }",
        "sasl = { mechanism = 'plain', username = 'u', password = ['hunter2'] }",
        "sasl = { mechanism = 'plain', username = 'u', password = 'hunter2${' }",
        "sasl = { mechanism = 'plain', username = 'u', password_file = '${A_PASSWORD}' }",
        "sasl = { mechanism = 'oauthbearer', client_key = 'hunter2', extensions = { a1 = 'hunter2' } }",
        "sasl = { mechanism = 'oauthbearer', token_url = 'https://id:hunter2@example.com' }",
        "sasl.mechanism = '${A_PASSWORD}'",
        "sasl = 'hunter2'",
        "password = 'hunter2'",
        "\"sasl.jaas.config\" = 'PlainLoginModule required password=\"hunter2\";'",
        "tls = { key_file = '''\n-----BEGIN PRIVATE KEY-----\nhunter2\n''' }",
        "rack = 7 # password = 'hunter2'",
        "sasl = { mechanism = 'plain', password = hunter2 }",
        "sasl = { mechanism = 'plain' password = 'hunter2' }",
        "sasl = \"hunter2\" x",
        "sasl.password = \"hunt\"er2\"",
        "sasl.password = \"hunter2\\q\"",
        "sasl.password: hunter2",
        "sasl.password =\nhunter2",
        "sasl.password = '''\nhunter2==\n",
        "sasl.password = 'hunter2'\nsasl.password = 'hunter2'",
    ];
    let at_the_end =
        ["[secret]\nname = hunter2", "[secrets]\ntopic = \"hunter2", "[secrets]\na = 'hunter2'\na_file = 'pii.key'"];
    let login_in_address = MINIMAL.replace("localhost", "user:hunter2@localhost");
    for text in in_cluster.map(with_cluster).into_iter().chain(at_the_end.map(followed_by)).chain([login_in_address]) {
        assert_hidden(&mistakes(&text), &text);
    }
}

const FULL_OF_SECRETS: &str = r#"name = "n" # password = "hunter2"
[clusters.a]
brokers = ["a:1"]
sasl = { mechanism = "plain", username = "u", password = "hunter2" }
[clusters.b]
brokers = ["b:1"]
tls = { cert_file = "client.pem", key_file = "client.key", key_password = 'hunter2' }
[clusters.b.sasl]
mechanism = "oauthbearer"
token = """
hunter2
"""
[secrets]
pii = "hunter2"
[source]
cluster = "a"
topics = ["t"]
[[routes]]
topic = "u"
"#;

#[test]
fn not_in_a_loaded_pipeline() {
    let pipeline = parse(FULL_OF_SECRETS).unwrap();
    assert!(pipeline.warnings[0].contains("without TLS"));
    assert_hidden(&format!("{pipeline:?} {:?}", pipeline.plan()), FULL_OF_SECRETS);
    assert!(!format!("{pipeline:?}").contains("104, 117, 110, 116"));
}

#[test]
fn not_after_any_one_slip_of_the_finger() {
    let folder = crate::folder();
    for position in 0..FULL_OF_SECRETS.len() {
        let (before, after) = FULL_OF_SECRETS.split_at(position);
        let insertions =
            ["\"", "'", "\n", "x", "=", "[", "{", "#", "'''", "é"].map(|slip| format!("{before}{slip}{after}"));
        for text in insertions.into_iter().chain([format!("{before}{}", &after[1..]), before.to_owned()]) {
            match weir_config::parse(&text, folder.path(), &crate::variable) {
                Ok(pipeline) => assert_hidden(&pipeline.warnings.concat(), &text),
                Err(error) => assert_hidden(&error.to_string(), &text),
            }
        }
    }
}
