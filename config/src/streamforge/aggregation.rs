//! A destination's `aggregation`, which becomes its route's `aggregate`.

use std::collections::HashSet;

use toml_writer::ToTomlKey;

use super::output::Table;
use super::report::Problem;
use super::routes::rule;
use super::rules;
use super::section::{Field, Section};

const WINDOW_SECONDS_MAX: u32 = 366 * 24 * 3600;
const RECORD_RULES: [&str; 5] = ["key_transform", "headers", "header_transforms", "timestamp", "timestamp_transform"];

/// The tables that follow the route's own: none if the destination does not aggregate.
pub(super) fn translate(destination: &Section, topic: &str) -> Vec<Table> {
    let Some(field) = destination.get("aggregation") else { return Vec::new() };
    refuse_neighbours(destination, &field, topic);
    let aggregation = field.section();
    let mut table = Table::new("[routes.aggregate]");
    table.text("window", window_seconds(&aggregation).map(|seconds| format!("{seconds}s")));
    table.text("time", Some("processing"));
    let group_by = named(&aggregation, "group_by", path);
    vec![table, group_by, named(&aggregation, "metrics", metric)]
}

fn refuse_neighbours(destination: &Section, aggregation: &Field, topic: &str) {
    let replaces_timestamp = destination.get("preserve_timestamp").filter(|field| field.is("false"));
    let udfs = destination.get("udfs").filter(|udfs| udfs.is_map()).map(|udfs| udfs.members()).unwrap_or_default();
    let envelope_udf = udfs.into_iter().find(|(name, _)| *name == "envelope_transform").map(|(_, field)| field);
    let rules = RECORD_RULES.iter().filter_map(|key| destination.get(key));
    for field in rules.chain(replaces_timestamp).chain(envelope_udf).filter(|field| !field.is_empty()) {
        field.refuse("beside `aggregation`, results replace the records that this would edit", "remove it");
    }
    if topic.contains("{source.topic}") {
        aggregation.refuse("a result has no source topic", "name the output without `{source_topic}`");
    }
}

fn required<'a>(section: &Section<'a>, key: &'static str, fix: &str) -> Option<Field<'a>> {
    let field = section.get(key);
    if field.is_none() {
        section.refuse_missing(key, fix);
    }
    field
}

fn window_seconds(aggregation: &Section) -> Option<u32> {
    let window = required(aggregation, "window", "add it, with `type: tumbling` and `size_seconds`")?.section();
    required(&window, "type", "write `type: tumbling`").and_then(|field| field.choice(&[("tumbling", ())]));
    let seconds = required(&window, "size_seconds", "give the length of a window")
        .and_then(|field| field.integer(1..=WINDOW_SECONDS_MAX));
    if let Some(field) = window.get("emit_interval_seconds") {
        field.integer(1..=seconds.unwrap_or(WINDOW_SECONDS_MAX));
        field.ignore("a window's results are written as soon as it closes");
    }
    seconds
}

/// A list of entries with distinct names, as a table of their expressions.
fn named(aggregation: &Section, key: &'static str, expression: fn(&Section) -> Option<String>) -> Table {
    let (mut table, mut names) = (Table::new(format!("[routes.aggregate.{key}]")), HashSet::new());
    let list = required(aggregation, key, "list one entry at least");
    if let Some(list) = list.as_ref().filter(|list| list.is_empty()) {
        list.refuse("this is empty", "list one entry at least");
    }
    for item in list.map(|list| list.items()).unwrap_or_default() {
        let entry = item.section();
        let name = required(&entry, "name", "give the name that results are to use").and_then(|field| {
            let name = Some(field.text()?).filter(|name| names.insert(*name));
            field.accept(name.ok_or_else(|| Problem::new("an earlier entry has this name", "rename one")))
        });
        if let (Some(name), Some(text)) = (name, expression(&entry)) {
            table.rule(&name.to_toml_key(), Some(&text));
        }
    }
    table
}

fn path(entry: &Section) -> Option<String> {
    let field = required(entry, "path", "name a field, as in `path: /amount`")?;
    rule(&field, |text, _| rules::any_path(text)).map(|path| path.on_value().text().to_owned())
}

fn metric(entry: &Section) -> Option<String> {
    const FUNCTIONS: [(&str, &str); 5] = [
        ("count", "count"),
        ("sum", "sum"),
        ("avg", "avg"),
        ("approx_distinct", "distinct"),
        ("quantiles", "quantiles"),
    ];
    let function = required(entry, "op", "write one, such as `op: count`").and_then(|field| field.choice(&FUNCTIONS));
    let (path_field, percentiles) = (entry.get("path"), entry.get("percentiles"));
    let function = function?;
    let unused = [path_field.filter(|_| function == "count"), percentiles.filter(|_| function != "quantiles")];
    unused.into_iter().flatten().for_each(|field| field.refuse("this `op` does not take it", "remove it"));
    match function {
        "count" => Some("count()".into()),
        "quantiles" => path(entry).zip(ranks(entry)).map(|(path, ranks)| format!("quantiles({path}, [{ranks}])")),
        _ => path(entry).map(|path| format!("{function}({path})")),
    }
}

fn ranks(entry: &Section) -> Option<String> {
    const FIX: &str = "list different numbers from 0 to 1, as in `percentiles: [0.5, 0.99]`";
    let (list, mut ranks) = (required(entry, "percentiles", FIX)?, Vec::new());
    for item in list.items().iter().take(weir_dsl::limits::RANKS_MAX + 1) {
        let rank = item.text()?.parse().ok().filter(|rank| (0.0..=1.0).contains(rank));
        let rank = rank.map(|rank: f64| rank.abs().to_string()).filter(|rank| !ranks.contains(rank));
        ranks.push(item.accept(rank.ok_or_else(|| Problem::new("this is out of range, or a repeat", FIX)))?);
    }
    list.accept(if list.is_empty() { Err(Problem::new("this is empty", FIX)) } else { Ok(ranks.join(", ")) })
}
