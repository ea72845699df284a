//! Many routes that compare one member or header.

use weir_dsl::{Record, Settings};

use crate::harness::{record, route, run_all, settings};

/// A route alone is never part of a switch, so it says what each should do among the others.
#[test]
fn routes_on_one_subject_choose_as_each_would_alone() {
    let whens = [
        "$a == 7",
        "$a == -7",
        "$a == 0",
        "$a == 7.5",
        "$a == 'x'",
        "$a == '7'",
        "$a == ''",
        r"$a == 'x\\n'",
        "$a == 'one_that_ends_in_the_same_sixteen'",
        "$a == 'two_that_ends_in_the_same_sixteen'",
        "$a == 'x' and $b > 1",
        "$a == 'x' or $b > 1",
        "$b * 2 > 1 and $a == 'y'",
        "$a != 'x'",
        "header('zone') == 'north'",
        "header('zone') == 'south'",
        "header('zone') == 'east' and $a == 7",
        "$a == 8",
    ];
    let members = r#"7 -7 0 -0 7.0 70e-1 7.5 8 99999999999999999999 "x" "\u0078" "7" "" "x\n" "x\\n" null true [7] {} 07
        "one_that_ends_in_the_same_sixteen" "two_that_ends_in_the_same_sixteen""#;
    let values = members.split_whitespace().flat_map(|a| ["2", "\"z\""].map(|b| format!(r#"{{"a":{a},"b":{b}}}"#)));
    let values: Vec<_> = values.chain(["{}".into(), "not json".into()]).collect();
    let records = values.iter().map(|value| record(value));
    let records = records.chain([Record { value: None, ..record("") }, Record { headers: &[], ..record("{}") }]);
    let routes = whens.map(|when| route(when, ""));
    for record in records {
        for trusted_json in [false, true] {
            let settings = Settings { trusted_json, ..settings() };
            let alone: Vec<_> = routes.chunks(1).flat_map(|route| run_all(route, &settings, &record)).collect();
            assert_eq!(run_all(&routes, &settings, &record), alone, "{:?}", record.value.map(str::from_utf8));
        }
    }
    let chosen = |value| run_all(&routes[4..8], &settings(), &record(value));
    assert_eq!(chosen(r#"{"a":"x\\n"}"#), ["refused", "refused", "refused", "same"]);
    assert_eq!(chosen(r#"{"a":"x\n"}"#), ["refused"; 4]);
}
