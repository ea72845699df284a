//! `weir import` itself, and StreamForge files in the other commands.

use crate::weir;

const CONFIG: &str = "\
appid: a
bootstrap: localhost:9092
input: in
security:
  protocol: SASL_PLAINTEXT
  sasl: {mechanism: PLAIN, username: u, password: hunter2}
routing:
  path: /kind
  destinations:
    - {output: big, match_value: 1, filter: 'OR:/n,>,5:/n,<,-5'}
    - {output: 'rest.{source_topic}', match_value: '*'}
";

#[test]
fn the_manual_shows_what_import_prints() {
    let page = include_str!("../../../../docs/STREAMFORGE.md");
    let block = |language: &str| page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let imported = weir(&["import"], "orders.yaml", block("yaml"), "").output;
    assert_eq!(imported.split_once("\n\n").unwrap().1, block("toml"));
    assert_eq!(weir(&["check"], "orders.toml", &imported, "").status, 0);
}

#[test]
fn match_values_choose_routes() {
    let ran =
        weir(&["try"], "a.yml", CONFIG, "{\"kind\":1,\"n\":6}\n{\"kind\":2,\"n\":-6}\n{\"kind\":\"1\",\"n\":0}\n");
    let topic = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["topic"].clone();
    assert_eq!(ran.output.lines().map(topic).collect::<Vec<_>>(), ["big", "rest.in", "rest.in"], "{}", ran.errors);
}

#[test]
fn no_command_prints_the_password() {
    let (refused, unloadable) =
        (format!("{CONFIG}filtr: x\n"), CONFIG.replace("username: u", "username: '${UNSET_NAME}'"));
    for (command, text, status) in [
        ("import", CONFIG, 0),
        ("check", CONFIG, 0),
        ("import", &refused, 2),
        ("check", &refused, 2),
        ("check", &unloadable, 2),
    ] {
        let ran = weir(&[command], "a.YAML", text, "");
        assert_eq!(ran.status, status, "{}", ran.errors);
        assert!(!ran.errors.is_empty() && !(ran.output + &ran.errors).contains("hunter2"), "{command}: {text}");
    }
}

#[test]
fn a_file_of_another_kind_is_refused() {
    let ran = weir(&["import"], "a.toml", CONFIG, "");
    assert_eq!(ran.status, 2);
    assert!(ran.errors.contains(".yaml, .yml or .json"), "{}", ran.errors);
}

#[test]
fn a_colon_style_rule_in_toml_is_shown_in_weirs_form() {
    let toml = "name = 'a'\nclusters.a.brokers = 'localhost:9092'\nsource.topics = 'in'\n\
                [[routes]]\ntopic = 'out'\nwhen = 'AND:/a,>,1:KEY_PREFIX:x'\ntransform = 'HASH:MD5,/a,h'\n";
    let ran = weir(&["check"], "a.toml", toml, "");
    assert_eq!(ran.status, 2);
    assert!(ran.errors.contains("$a > 1 and starts_with(key, 'x')"), "{}", ran.errors);
    assert!(ran.errors.contains("set $h = md5($a)"), "{}", ran.errors);
}
