//! A route's `aggregate`, and the settings that it rules out.

use std::time::Duration;

use weir_dsl::{Plan, Span, TopicSource};

use crate::error::code;
use crate::keys::{AggregateKeys, FileKeys, RouteKeys};
use crate::read::{Field, Literal, Named, Reader};
use crate::{Aggregate, OnError, Partitioner, WindowTime};

/// Each has its place in every checkpoint, and a group offset holds 4,096 characters.
const AGGREGATES_MAX: usize = 32;
const EXPRESSIONS_MAX: usize = 64;
/// A partition keeps open every window that its grace reaches back to.
const OPEN_WINDOWS_MAX: u32 = 1000;

/// The expressions of `group_by` and of `metrics`, each with its name and its place in the file.
pub fn expressions(route: &RouteKeys) -> [Vec<(&str, &str, Span)>; 2] {
    fn list(field: &Field<Named<Literal>>) -> Vec<(&str, &str, Span)> {
        let entries = field.get().into_iter().flat_map(|named| &named.0).take(EXPRESSIONS_MAX);
        entries.filter_map(|entry| Some((&*entry.name, &*entry.value.as_ref()?.0, entry.value_span.clone()))).collect()
    }
    route.aggregate.get().map(|keys| [list(&keys.group_by), list(&keys.metrics)]).unwrap_or_default()
}

pub fn check_count(routes: &[RouteKeys], reader: &mut Reader) {
    if let Some(excess) = routes.iter().filter_map(|route| route.aggregate.given.clone()).nth(AGGREGATES_MAX) {
        let message = format!("a pipeline has at most {AGGREGATES_MAX} routes that aggregate");
        reader.refuse::<()>(code::LIMIT, excess, message, "share them among several pipelines");
    }
}

/// An open window is rebuilt from the source after a crash, and what a listener has acknowledged cannot be read again.
pub fn check_source(file: &FileKeys, routes: &[RouteKeys], reader: &mut Reader) {
    let Some(listener) = file.listeners.get().and_then(|keys| keys.forward.given.clone()) else { return };
    for aggregate in routes.iter().filter_map(|route| route.aggregate.given.clone()) {
        let fix = "collect into a topic, and aggregate that in another pipeline";
        reader.conflict("a route that a listener feeds cannot aggregate", aggregate, listener.clone(), fix);
    }
}

/// `None` for a route that has no `aggregate`, and after a mistake.
pub fn build(route: &RouteKeys, plan: Option<&Plan>, reader: &mut Reader) -> Option<Aggregate> {
    let keys = route.aggregate.get()?;
    check_route(route, plan, keys, reader);
    check_lists(keys, reader);
    let (window, time) = (keys.window.get()?.0, keys.time.value?);
    let grace = if time == WindowTime::Record { keys.grace.get()?.0 } else { Duration::ZERO };
    if time == WindowTime::Processing {
        for span in [&keys.grace.given, &keys.idle.given].into_iter().flatten() {
            let message = "under processing time no record is late, and the clock closes every window";
            reader.conflict(message, span.clone(), keys.time.span(), "remove it, or use `time = \"record\"`");
        }
    }
    if grace > window * OPEN_WINDOWS_MAX {
        let message = format!("`grace` is longer than the limit of {OPEN_WINDOWS_MAX} windows");
        reader.refuse::<()>(code::LIMIT, keys.grace.span(), message, "shorten it, or lengthen `window`");
    }
    let owned =
        |list: Vec<(&str, &str, _)>| list.into_iter().map(|(name, text, _)| (name.into(), text.into())).collect();
    let [group_by, metrics] = expressions(route).map(owned);
    let groups_max = keys.max_groups.value?.0 as usize;
    Some(Aggregate { window, time, grace, idle: keys.idle.get()?.0, group_by, metrics, groups_max })
}

fn check_lists(keys: &AggregateKeys, reader: &mut Reader) {
    if keys.metrics.get().is_some_and(|metrics| metrics.0.is_empty()) {
        let fix = r#"name one at least, as in `metrics = { orders = "count()" }`"#;
        reader.refuse::<()>(code::VALUE, keys.metrics.span(), "`metrics` is empty", fix);
    }
    for excess in [&keys.group_by, &keys.metrics].into_iter().filter_map(|list| list.get()?.0.get(EXPRESSIONS_MAX)) {
        let message = format!("`group_by` and `metrics` take at most {EXPRESSIONS_MAX} names each");
        reader.refuse::<()>(code::LIMIT, excess.name_span.clone(), message, "share them among several routes");
    }
}

/// A result is made from many records, so nothing about it can follow from one.
fn check_route(route: &RouteKeys, plan: Option<&Plan>, keys: &AggregateKeys, reader: &mut Reader) {
    let names_topic = plan.is_some_and(|plan| plan.topic != TopicSource::Fixed);
    let is_template = route.topic.get().is_some_and(|topic| super::routes::is_template(&topic.0));
    let conflicts = [
        (
            names_topic,
            if is_template { route.topic.span() } else { route.transform.span() },
            "results go to one topic",
            "name it in `topic`, with no expression and no `route` statement",
        ),
        (
            plan.is_some_and(|plan| plan.sets_partition),
            route.transform.span(),
            "a result's partition cannot come from a record",
            "remove `set partition`; results are placed by their group",
        ),
        (
            plan.is_some_and(|plan| !plan.puts.is_empty()),
            route.transform.span(),
            "records are read again to rebuild a window, and would each `put` again",
            "move `put` to a route of its own",
        ),
        (
            route.partitioner.value == Some(Partitioner::Source),
            route.partitioner.span(),
            "a result has no source partition",
            "remove `partitioner`; results are placed by their group",
        ),
        (
            route.on_error.value == Some(OnError::Pass),
            route.on_error.span(),
            "a record cannot be passed on among results",
            "use `dlq`, `skip` or `halt`",
        ),
        (route.rate_limit.is_given(), route.rate_limit.span(), "results have no rate limit", "remove `rate_limit`"),
    ];
    for (_, span, message, fix) in conflicts.into_iter().filter(|(holds, ..)| *holds) {
        reader.conflict(message, span, keys.origin.span.clone(), fix);
    }
}
