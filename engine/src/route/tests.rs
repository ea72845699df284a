use weir_dsl::Record;

use super::{Failure, Outlet, Output, Router};
use crate::Extent;
use crate::memory::Audience;
use crate::plan::Plan;

fn router(routes: &[&str]) -> Router {
    Router::new(&pipeline(routes))
}

fn pipeline(routes: &[&str]) -> weir_config::Pipeline {
    let mut text = "name = 'test'\nclusters.a.brokers = 'localhost:9092'\nsource.topics = 'in'\n".to_owned();
    for (index, keys) in routes.iter().enumerate() {
        text += &format!("[[routes]]\ntopic = 'out{index}'\n{keys}\n");
    }
    weir_config::parse(&text, ".".as_ref(), &|_| None).unwrap()
}

impl Outlet for Vec<String> {
    fn write(&mut self, route: usize, output: &Output<'_>) {
        self.push(format!("{route}{}", if output.untouched { "" } else { " edited" }));
    }

    fn aggregate(&mut self, route: usize, _: &super::Sample) {
        self.push(format!("{route} aggregates"));
    }

    fn fail(&mut self, route: usize, failure: Failure) {
        self.push(format!("{route} {}", failure.kind.as_str()));
    }
}

fn outcomes(router: &mut Router, value: Option<&str>, selected: &[bool]) -> Vec<String> {
    let value = value.map(str::as_bytes);
    let record = Record { key: None, value, headers: &[], timestamp: 0, topic: "in", partition: 0, offset: 0 };
    let mut outcomes = Vec::new();
    router.route(&record, 0, selected, &mut outcomes);
    outcomes
}

#[test]
fn otherwise_takes_what_no_other_when_chose() {
    let router = &mut router(&["otherwise = true", "when = '$a'\ntransform = 'drop when $hide'", ""]);
    let all = [true; 3];
    assert_eq!(outcomes(router, Some(r#"{"a":true}"#), &all), ["1", "2"]);
    assert_eq!(outcomes(router, Some(r#"{"a":true,"hide":true}"#), &all), ["2"]);
    assert_eq!(outcomes(router, Some("{}"), &all), ["0", "2"]);
    assert_eq!(outcomes(router, None, &all), ["0", "1", "2"]);
    assert_eq!(outcomes(router, Some(r#"{"a":1}"#), &all), ["1 rule", "2"]);
    assert_eq!(outcomes(router, Some(r#"{"a":true}"#), &[true, false, false]), [""; 0]);
}

#[test]
fn an_otherwise_route_obeys_its_own_when() {
    let router = &mut router(&["when = '$a'", "otherwise = true\nwhen = '$b'"]);
    assert_eq!(outcomes(router, Some(r#"{"b":true}"#), &[true; 2]), ["1"]);
    assert_eq!(outcomes(router, Some(r#"{"a":true,"b":true}"#), &[true; 2]), ["0"]);
    assert_eq!(outcomes(router, Some("{}"), &[true; 2]), [""; 0]);
}

#[test]
fn passing_over_routes_that_want_other_values_misses_none() {
    let shop = |number: usize| format!("when = '$shop == {}'", number % 40);
    let others = [
        (3, "when = '$shop > 38'"),
        (50, "when = '$kind == 1'"),
        (51, "when = '$kind == 2'"),
        (52, "when = '$kind == 1'"),
    ];
    for last in ["", "otherwise = true"] {
        let mut routes: Vec<_> = (0..100).map(shop).collect();
        others.iter().chain(&[(99, last)]).for_each(|&(index, keys)| routes[index] = keys.into());
        let router = &mut router(&Vec::from_iter(routes.iter().map(String::as_str)));
        for (shop, kind) in (0..41).flat_map(|shop| [(shop, 0), (shop, 1)]) {
            let is_chosen = |&index: &usize| match index {
                3 => shop > 38,
                50 | 52 => kind == 1,
                51 => false,
                99 => last.is_empty(),
                _ => index % 40 == shop,
            };
            let chosen: Vec<_> = (0..100).filter(is_chosen).map(|index| index.to_string()).collect();
            let value = format!(r#"{{"shop":{shop},"kind":{kind}}}"#);
            assert_eq!(outcomes(router, Some(&value), &[true; 100]), chosen, "{value}");
        }
        let unmatched = outcomes(router, Some(r#"{"shop":-1}"#), &[true; 100]);
        assert_eq!(unmatched, ["99"]);
    }
}

#[test]
fn a_route_may_drop_the_sources_tombstones() {
    let router = &mut router(&["tombstones = 'drop'", "", "tombstones = 'drop'\ntransform = 'tombstone'"]);
    assert_eq!(outcomes(router, None, &[true; 3]), ["1"]);
    assert_eq!(outcomes(router, Some("1"), &[true; 3]), ["0", "1", "2 edited"]);
    assert_eq!([0, 1, 2].map(|route| router.is_verbatim(route)), [false, true, false]);
}

#[test]
fn pass_sends_a_record_unedited_only_if_the_transform_would_have_added_to_it() {
    let adding = "on_error = 'pass'\ntransform = 'set $seen = true; set $double = $n * 2'";
    let router = &mut router(&[adding, &format!("when = '$n == 1'\n{adding}")]);
    assert_eq!(outcomes(router, Some(r#"{"n":1}"#), &[true; 2]), ["0 edited", "1 edited"]);
    assert_eq!(outcomes(router, Some(r#"{"n":"x"}"#), &[true; 2]), ["0"]);
    assert_eq!(outcomes(router, Some("not JSON"), &[true; 2]), ["0", "1 invalid_json"]);
    assert_eq!(outcomes(router, Some(r#"{"n":"x","seen":"private"}"#), &[true; 2]), ["0 rule"]);
}

#[test]
fn pass_sends_nothing_that_may_hold_what_the_transform_would_have_overwritten() {
    let router = &mut router(&["on_error = 'pass'\ntransform = 'set $payer.card = \"hidden\"'"]);
    let held_back = [r#"{"payer":{"card":"4111""#, r#"{"payer":{"c\u0061rd":"4111"}},"#, "card=4111", "\0\u{8}4111"];
    for value in held_back {
        assert_eq!(outcomes(router, Some(value), &[true]), ["0 invalid_json"], "{value}");
    }
    assert_eq!(outcomes(router, Some(r#"{"payer":[{"card":"4111"}]}"#), &[true]), ["0 rule"]);
    for value in [r#"{"payer":{"id":1}"#, r#"{"payer":7}"#, "plain\ttext"] {
        assert_eq!(outcomes(router, Some(value), &[true]), ["0"], "{value}");
    }
}

#[test]
fn a_record_that_waits_for_redis_reaches_no_route_and_puts_nothing() {
    let caches = "[caches.far]\nkind = 'redis'\nurl = 'redis://localhost'\nmemory = {}\n[caches.near]\nkind = 'memory'";
    let first = "when = 'lookup(\"near\", 1) == null'\ntransform = 'put near[1] = 1'";
    let pipeline = pipeline(&[first, &format!("transform = 'set $a = lookup(\"far\", $)'\n{caches}")]);
    let caches = crate::Caches::detached(&pipeline).branch(&pipeline, true);
    let router = &mut Router::with_caches(&pipeline, caches);

    assert_eq!((outcomes(router, Some("{}"), &[true; 2]), router.is_parked()), (vec![], true));
    assert_eq!(router.take_cache_counters(1).misses, 0);
    assert_eq!(outcomes(router, None, &[true; 2]), ["0", "1"]);
    assert_eq!(outcomes(router, None, &[true; 2]), ["1"]);
}

#[test]
fn only_a_cluster_that_gets_every_record_whole_may_see_fetch_responses() {
    let is_shown = |routes: &[&str]| {
        let plan = Plan::new(pipeline(routes).into(), Extent::Forever).unwrap();
        plan.source_audience(&Router::new(&plan.pipeline)) != Audience::NOBODY
    };
    let partial = ["when = '$a'", "transform = 'remove $card'", "tombstones = 'drop'", "otherwise = true"];
    assert!(!is_shown(&partial));
    assert!(is_shown(&[partial[1], ""]));
    assert!(!is_shown(&["[[middleware]]\nname = 'hide'\ntransform = 'remove $card'"]));
}
