//! Past each limit there is a refusal, and below it no overflow of the stack.

use weir_dsl::limits::{MISTAKES_MAX, NESTING_MAX, PATHS_MAX, RULE_BYTES_MAX, STATEMENTS_MAX};
use weir_dsl::{Program, json};

use crate::harness::{check_expressions, record, route, run, settings};

fn mistakes(when: &str, transform: &str) -> Vec<String> {
    let mistakes = Program::compile(&[route(when, transform)], &settings()).err().unwrap_or_default();
    mistakes.into_iter().map(|mistake| mistake.diagnostic.message).collect()
}

#[test]
fn rules_past_a_limit_are_refused() {
    let nested = "this is nested more than 64 deep";
    let paths: Vec<_> = (0..=PATHS_MAX).map(|index| format!("$a{index}")).collect();
    let rows = [
        (" ".repeat(RULE_BYTES_MAX) + "true", "this rule is longer than the limit of 1 MiB"),
        ("(".repeat(100_000), nested),
        ("not ".repeat(100_000) + "true", nested),
        ("-".repeat(100_000) + "$a", nested),
        ("{a:[abs(".repeat(100_000), nested),
        ("$a".to_owned() + &"[$i]".repeat(100_000), nested),
        ("$a".to_owned() + &".b".repeat(100_000), "this path has more than 64 steps"),
        (paths.join(" or "), "the rules of a pipeline name at most 4096 different paths"),
        (
            r"matches($a, r'(\w{100}){100}')".into(),
            "this regex cannot be used: compiled, it is larger than the limit of 4 MiB",
        ),
        (
            format!("matches($a, '{}')", "a".repeat(20_000)),
            "this regex cannot be used: it is longer than the limit of 16 KiB",
        ),
    ];
    for (when, message) in rows {
        assert_eq!(mistakes(&when, ""), [message]);
    }
    assert_eq!(
        mistakes("", &"remove $a\n".repeat(STATEMENTS_MAX + 1)),
        ["a transform has at most 1024 statements and targets"]
    );
    assert_eq!(mistakes(&("nope or ".repeat(20_000) + "true"), "").len(), MISTAKES_MAX);
}

#[test]
fn long_chains_and_deep_nesting_run() {
    let list: Vec<_> = (0..20_000).map(|index| format!("'id{index}'")).collect();
    let depth = NESTING_MAX - 1;
    check_expressions(
        r#"{"n":1,"id":"id19999"}"#,
        &[
            (&("$n + ".repeat(20_000) + "0"), "20000"),
            (&("$n == 2 or ".repeat(20_000) + "$n == 1"), "true"),
            (&("$gone ?? ".repeat(20_000) + "3"), "3"),
            (&format!("$id in [{}]", list.join(",")), "true"),
            (&format!("{}$n{}", "abs(0 + 1 * ".repeat(depth), ")".repeat(depth)), "1"),
        ],
    );
}

#[test]
fn deep_json_is_compared_up_to_its_limit_and_refused_past_it() {
    let nest = |depth: usize, inside: &str| "[".repeat(depth) + inside + &"]".repeat(depth);
    let pair = format!("[{},{}]", nest(json::DEPTH_MAX - 1, "1"), nest(json::DEPTH_MAX - 1, "1.0"));
    check_expressions(&pair, &[("$[0] == $[1]", "true")]);
    check_expressions(&nest(100_000, ""), &[("$[0]", "InvalidJson…")]);
}

#[test]
fn a_rule_cannot_build_without_bound() {
    const REFUSAL: &str = "TooLarge: the rule builds more than the limit of 64 MiB…";
    let value = format!(r#"{{"s":"{}","list":[{}0]}}"#, "x".repeat(100_000), "0,".repeat(1000));
    check_expressions(
        &value,
        &[
            ("pad_left($s, 1e18, '0')", REFUSAL),
            ("try(pad_left('', 1e30), 1)", REFUSAL),
            ("replace($s, 'x', $s)", REFUSAL),
            ("regex_replace($s, 'x', $s)", REFUSAL),
            ("map($list, $s)", REFUSAL),
            ("join(split($s, ''), $s)", REFUSAL),
        ],
    );
    assert!(run(route("", "set $list[*] = $s"), &record(&value)).starts_with("TooLarge"));
}

#[test]
fn loops_work_out_once_what_their_element_does_not_change() {
    let value = format!(r#"{{"list":[{}0]}}"#, "0,".repeat(50_000));
    assert_eq!(run(route("any($list, . > length($list))", ""), &record(&value)), "refused");
    for transform in ["set $list[*] = length($list)", "set $list[*] = . + length($list) when . < length($list)"] {
        assert!(run(route("", transform), &record(&value)).starts_with(r#"{"list":[50001,50001,"#), "{transform}");
    }
    let rereading = run(route("any($list, [.][0] == $list)", ""), &record(&value));
    assert!(rereading.starts_with("Rule: the rule's loops read more than the limit of 1 GiB"), "{rereading}");
}

/// If each search read on to the end of the text, this would take hours.
#[test]
fn regex_replace_is_linear_where_a_search_reads_far_past_its_match() {
    const LETTERS: usize = 200_000;
    let value = format!(r#"{{"text":"{}"}}"#, "é".repeat(LETTERS));
    for (regex, to, each) in [(".*x|é", "b", "b"), (r"(?:éé)*\bx|(é)", "${1}-", "é-")] {
        let replaced = crate::harness::evaluate(&format!("regex_replace($text, r'{regex}', '{to}')"), &record(&value));
        assert!(replaced == format!(r#""{}""#, each.repeat(LETTERS)), "{regex} gives {replaced:.80}");
    }
}
