//! What the compiler says about rules, pinned as people see it.

use weir_dsl::{Part, Program, RouteText};

use crate::harness::{route, settings};

fn report(part: Part, texts: &[&str]) -> String {
    let show = |&text: &&str| {
        let texts = [text];
        let route = match part {
            Part::When => RouteText { when: Some(text), ..route("", "") },
            Part::Transform => route("", text),
            Part::Topic => RouteText { topic: text, ..route("", "") },
            Part::Aggregate(_) => RouteText { metrics: &texts, ..route("", "") },
        };
        let reports = Program::compile(&[route], &settings())
            .map_or_else(|mistakes| mistakes, |program| program.warnings().to_vec());
        assert!(reports.iter().all(|report| report.part == part));
        let shown: Vec<_> = reports.iter().map(|report| report.diagnostic.render("rule", text, false)).collect();
        if shown.is_empty() { format!("valid: {text}") } else { shown.join("\n") }
    };
    texts.iter().map(show).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn valid() {
    insta::assert_snapshot!(report(
        Part::When,
        &[
            "$and and $when in ['', [], {}] and false",
            "exists(try($a, null)) or all($a, false)",
            "header('n') != null",
            "exists(key)",
            "1 / 0 > $a",
            "regex_replace($a, '(a)', '$1x') == ''",
        ]
    ));
}

#[test]
fn invalid_conditions() {
    insta::assert_snapshot!(report(
        Part::When,
        &[
            "$a = 1 && !$b || $c <> 2 AND sha265($d) == ''",
            "region == eu",
            "1 < $n < 9",
            "$a not in [1]",
            "$a == 'open",
            "$a == ‘eu’",
            r"matches($a, '\d')",
            "$a == 007",
            "$a > .5",
            "($a == 1",
            "$a ==",
            "$a $b",
            " ",
            "$a.0 == 1",
            "$a.trim() == ''",
            "$('a') == 1",
            "$a == ${HOME}",
            "any($a, x => x)",
            "/region,==,eu",
            "KEY_PREFIX:a",
            "$a == \u{1b}[0m",
        ]
    ));
}

#[test]
fn invalid_statements() {
    let several = "sett $a = 1\nset $b = upper(.\ndelete $c\n$d = 1; set $e == 2\nset $f-g = 1\ndrop if $h\nset $i = 1 +\nremove $j $k";
    insta::assert_snapshot!(report(Part::Transform, &[several, "HASH:SHA256,/email", "drop\nremove $a"]));
}

#[test]
fn ill_typed_conditions() {
    insta::assert_snapshot!(report(
        Part::When,
        &[
            "header('n') == 5",
            "key in [1, 2]",
            "timestamp > '2026-01-01'",
            "$items[*].sku != 'a'",
            "$a < true",
            "length($a)",
            "'a' in key",
            "'a' + $b == 1",
            "uppercase(5) == ''",
            "substring($a) == ''",
            ". == 1",
            "source.topik == ''",
            "header('a').b == 1",
            "matches($a, $b)",
            "matches($a, '(')",
            "format_date($a, '%!') == ''",
            "parse_date($a, '%H') == ''",
            "header($a) == ''",
        ]
    ));
}

#[test]
fn ill_typed_statements() {
    insta::assert_snapshot!(report(
        Part::Transform,
        &[
            "set source.topic = 'a'; set key.id = 1",
            "remove $, timestamp; keep key",
            "set key = null; set timestamp = now_iso()",
            "set $a = secret('pii')",
            "set $a = hmac_sha256(., 'key')",
            "set $a = hmac_sha256(., secret('pi'))",
            "set $a = partition_for(key)",
            "set partition = partition_for(key) + 1",
            "set $a = {b: 1, b: 2}",
            "route 'a b'",
        ]
    ));
}

#[test]
fn invalid_topics() {
    insta::assert_snapshot!(report(Part::Topic, &["", "a b", "a.{$b", "a.{region}", "a.${region}", "{$a[*]}"]));
}
