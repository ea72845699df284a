//! Rules from end to end: each family of functions at each size, filters, and many routes over one scan.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use weir_benches::{SIZES, Shape, orders, time_each};
use weir_dsl::{Evaluator, Header, Program, Record, RouteText, Settings, Truth};

const HEADERS: [Header; 3] = [
    Header { name: b"trace-id", value: Some(b"4bf92f3577b34da6") },
    Header { name: b"zone", value: Some(b"north") },
    Header { name: b"version", value: Some(b"2") },
];

/// Runs routes, each a `when` and a `transform`, as the router does.
fn router(rules: &[(&str, &str)]) -> impl FnMut(&[u8]) + use<> {
    let routes = rules.iter().map(|&(when, transform)| RouteText {
        when: Some(when).filter(|when| !when.is_empty()),
        transform: Some(transform),
        topic: "out",
        ..RouteText::default()
    });
    let settings = Settings { secrets: &[("pii", b"pepper")], ..Settings::default() };
    let program = Program::compile(&routes.collect::<Vec<_>>(), &settings).expect("the rules compile");
    let (mut evaluator, count) = (Evaluator::new(Arc::new(program)), rules.len());
    move |value| {
        let (key, value, headers) = (Some(&b"order-17"[..]), Some(value), black_box(&HEADERS));
        let record = Record { key, value, headers, timestamp: 1_800_000_000_000, topic: "in", partition: 0, offset: 0 };
        let mut pass = evaluator.start(&record, 1_800_000_000_123);
        for route in 0..count {
            if pass.when(route).expect("the condition runs") != Truth::False {
                black_box(&pass.transform(route).expect("the statements run"));
            }
        }
    }
}

/// Each rule works on the part of the record that grows, where its family has such a use.
fn families(criterion: &mut Criterion) {
    let rules = [
        ("filter", Shape::Items, "$region == 'eu' and $total >= 100", ""),
        ("redact", Shape::Items, "", "set $customer.email = sha256(.); remove $card"),
        ("tests", Shape::Text, r"contains($note, 'needle!') or matches($note, r'[0-9]{3}-x') or is_blank($note)", ""),
        ("loops", Shape::Items, "any($items, .qty > 99)", ""),
        ("text", Shape::Text, "", "set $note = replace(uppercase(trim(.)), 'QU', 'kw')"),
        ("numbers", Shape::Items, "", "set $items[*].cost = round(. * 1.2)"),
        ("shapes", Shape::Items, "", "set $ = merge({id: $id}, {skus: map(filter($items, .taxed), .sku)})"),
        ("privacy", Shape::Text, "", "set $note = hmac_sha256(., secret('pii')); set $card = mask(., 4)"),
        ("time", Shape::Items, "", "set $due = add_days(now_iso(), 3); set $day = format_date(timestamp, '%F')"),
    ];
    for (name, shape, when, transform) in rules {
        let mut group = criterion.benchmark_group(format!("rules/{name}"));
        for (size, bytes) in SIZES {
            time_each(&mut group, size, &orders(shape, bytes), router(&[(when, transform)]));
        }
    }
}

fn envelope(criterion: &mut Criterion) {
    let (mut group, records) = (criterion.benchmark_group("rules/envelope"), orders(Shape::Items, 1000));
    time_each(&mut group, "header_refuses", &records, router(&[("header('zone') == 'south' and $total > 1", "")]));
    time_each(&mut group, "header_takes", &records, router(&[("header('zone') == 'north'", "")]));
    time_each(&mut group, "sample", &records, router(&[("bucket(key, 100) == 0", "")]));
    time_each(&mut group, "set_header", &records, router(&[("", "set header('via') = 'weir'")]));
}

/// Each route has a constant of its own, which no record matches, so the difference is the cost of 99 comparisons.
fn routes(criterion: &mut Criterion) {
    for (name, condition) in [("string", "$region == 'N'"), ("number", "$total > 1000N")] {
        let whens: Vec<_> = (0..100).map(|route| condition.replace('N', &format!("{route:02}"))).collect();
        let rules: Vec<_> = whens.iter().map(|when| (when.as_str(), "")).collect();
        let mut group = criterion.benchmark_group(format!("rules/routes/{name}"));
        for (size, bytes) in SIZES {
            let records = orders(Shape::Items, bytes);
            for count in [1, 100] {
                time_each(&mut group, &format!("{count}/{size}"), &records, router(&rules[..count]));
            }
        }
    }
}

criterion_group!(name = benches; config = weir_benches::criterion(); targets = families, envelope, routes);
criterion_main!(benches);
