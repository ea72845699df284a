//! Costs that can be counted: scans and allocations.

use weir_dsl::{Evaluator, Truth};

use crate::harness::{program, record, route, settings};

const ORDER: &str =
    r#"{"id":7,"name":" Ren\u00e9 ","at":"2026-03-01T14:05:09Z","card":"4111","items":[{"q":1.5},{"q":2}]}"#;

fn run(evaluator: &mut Evaluator, routes: usize) -> usize {
    let record = record(ORDER);
    let mut pass = evaluator.start(&record, 0);
    (0..routes)
        .filter(|&route| pass.when(route).unwrap() == Truth::True && pass.transform(route).unwrap().is_some())
        .count()
}

#[test]
fn a_hundred_routes_scan_once() {
    let whens: Vec<_> = (0..100).map(|route| format!("$id < {route} and $field{route} == null")).collect();
    let routes: Vec<_> = whens.iter().map(|when| route(when, "set $name = sha256(.); remove $card")).collect();
    let mut evaluator = Evaluator::new(program(&routes, &settings()));
    assert_eq!((run(&mut evaluator, 100), evaluator.scans()), (92, 1));
    assert_eq!((run(&mut evaluator, 100), evaluator.scans()), (92, 2));
}

#[test]
fn a_value_that_no_rule_reaches_is_not_scanned() {
    let routes = [route("header('zone') == 'east' and $id == 7", ""), route("", "remove $id when key == 'other'")];
    let mut evaluator = Evaluator::new(program(&routes, &settings()));
    assert_eq!((run(&mut evaluator, 2), evaluator.scans()), (1, 0));
}

#[test]
fn a_warm_evaluator_allocates_nothing() {
    let transform = r"
        set $name = regex_replace(uppercase(trim(.)), r'(\w)\w+', '$1.')
        set $card = hmac_sha256(mask(., 2), secret('pii'))
        set $items[*].q = round(. * 1.2, 1)
        set $ = merge($, {day: format_date(add_days($at, 1), '%F'), n: try(to_int($name), 0), qs: filter($..q, . > $id / 4)})
        set key = concat(join(split($at, ':'), '.'), to_string($id))
        set header('zone') = murmur64($items)
        set partition = partition_for(key)
        route concat('t', to_string(bucket(key, 4)))";
    let routes = [route("matches($name, 'é') and $items == [{q: 1.5}, {q: 2}] and $id in [7]", transform)];
    let mut evaluator = Evaluator::new(program(&routes, &settings()));
    let mut run_some = || (0..10).for_each(|_| assert_eq!(run(&mut evaluator, 1), 1));
    run_some();
    assert_eq!(allocation_counter::measure(run_some).count_total, 0);
}
