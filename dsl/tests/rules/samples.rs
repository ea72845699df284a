//! What a route that aggregates takes from a record.

use weir_dsl::aggregate::{Amount, Sample, Total, group_values};
use weir_dsl::{Evaluator, Program, RouteText};

use crate::harness::{NOW_MS, check, program, record, route, settings};

fn sample(route: RouteText, value: &str) -> Result<Option<Sample>, String> {
    let (mut evaluator, record) = (Evaluator::new(program(&[route], &settings())), record(value));
    evaluator.start(&record, NOW_MS).sample(0).map(|sample| sample.cloned()).map_err(|error| error.message)
}

fn group(transform: &str, group_by: &[&str], value: &str) -> String {
    let values =
        |sample: Sample| group_values(sample.group()).map(String::from_utf8_lossy).collect::<Vec<_>>().join(" ");
    let sampled = sample(RouteText { group_by, metrics: &["count()"], ..route("", transform) }, value);
    sampled.map_or_else(|error| error, |sample| sample.map_or("nothing".into(), values))
}

fn amount(value: &str) -> Result<Amount, String> {
    sample(RouteText { metrics: &["sum($)"], ..route("", "") }, value)
        .map(|sample| sample.unwrap().amounts().last().unwrap())
}

fn spell(amount: Amount) -> String {
    let mut json = Vec::new();
    amount.write_json(&mut json);
    String::from_utf8(json).unwrap()
}

#[test]
fn equal_values_are_one_group() {
    let rows = [
        (r#""\u0065u\n""#, r#""eu\n""#),
        ("100.0", "100"),
        ("1e2", "100"),
        ("-0", "0"),
        ("-0.0", "0"),
        ("-0.00150", "-0.0015"),
        ("125e-1", "12.5"),
        ("18446744073709551615", "18446744073709551615"),
        ("1.50e300", "15e299"),
        ("null", "null"),
        (r#"{"b": [1.0, true], "a": 1, "a": 2}"#, r#"{"a":2,"b":[1,true]}"#),
    ];
    check(&rows, |value| group("", &["$"], value));
    assert!(group("", &["$"], &format!("{:?}", "x".repeat(5000))).contains("limit of 4 KiB"));
}

#[test]
fn expressions_see_the_record_after_its_transform() {
    let rows = [
        ("", r#""eu" "north" "k-1""#),
        ("set $a = uppercase(.); set header('zone') = 1; set key = $a", r#""EU" "1" "EU""#),
        ("remove $a", "the value is missing; `?? null` would count it as null, in `$a`"),
        ("drop", "nothing"),
        ("tombstone", "nothing"),
    ];
    check(&rows, |transform| group(transform, &["$a", "header('zone')", "key"], r#"{"a":"eu"}"#));
}

#[test]
fn sums_are_exact_in_decimal() {
    let rows = [
        ("0.1 0.2", "0.3"),
        ("1.5 -2", "-0.5"),
        ("-1.25 2", "0.75"),
        ("-0.75 -0.75 -0.5", "-2"),
        ("9007199254740993 2", "9007199254740995"),
        ("18446744073709551615 18446744073709551615", "36893488147419103230"),
        ("1e-18 15e-1", "1.500000000000000001"),
        ("1e30 1", "1000000000000000000000000000000"),
        ("1e-30 1e-30", "2e-30"),
        ("1e400", "the number is too large…"),
        ("1e300", "the number is above the limit of 1e280…"),
        (r#""1""#, "`sum` needs a number, not a string, in `sum($)`"),
        ("null", "`sum` needs a number, not null…"),
    ];
    check(&rows, |values| {
        let mut total = Total::default();
        let added = values.split(' ').try_for_each(|value| amount(value).map(|amount| total.add(amount)));
        added.map_or_else(|error| error, |()| spell(total.sum()))
    });
}

#[test]
fn amounts_keep_their_order_and_their_nearest_double() {
    let ascending =
        ["-1e30", "-1.5", "-1", "-0.5", "0", "1e-30", "19.99", "9007199254740992", "9007199254740993", "1e30"];
    for pair in ascending.windows(2) {
        assert!(amount(pair[0]).unwrap().compare(amount(pair[1]).unwrap()).is_lt(), "{pair:?}");
        assert_eq!(amount(pair[0]).unwrap().to_double(), pair[0].parse::<f64>().unwrap());
    }
}

#[test]
fn a_metric_that_cannot_work_is_refused() {
    let rows = [
        ("count", "valid"),
        ("$total", "a metric is one call, such as `sum($total)`: call one of count, sum…"),
        ("sum($a) + 1", "a metric is one call…"),
        ("quantile($a, [1])", "a metric is one call, such as `sum($total)`: did you mean `quantiles`?"),
        ("count($a)", "`count` takes no argument…"),
        ("sum(header('n'))", "this argument must be a number…"),
        ("quantiles($a, [50])", "the ranks are a list…"),
        ("quantiles($a, [0.5, 0.50])", "the ranks are a list…"),
        ("quantiles($a, [])", "the ranks are a list…"),
    ];
    check(&rows, |metric| match Program::compile(&[RouteText { metrics: &[metric], ..route("", "") }], &settings()) {
        Ok(_) => "valid".into(),
        Err(found) => format!("{}: {}", found[0].diagnostic.message, found[0].diagnostic.fix.as_ref().unwrap()),
    });
}
