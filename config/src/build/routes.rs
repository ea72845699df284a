//! Routes: their names, their targets and their compiled rules.

use std::collections::HashMap;
use std::sync::Arc;

use weir_dsl::udf::Udf;
use weir_dsl::{Diagnostic, Part, Plan, Program, RouteText, RuleDiagnostic, Settings, Span, TopicSource};

use super::listeners::{Direct, feeds_routes};
use super::{Clusters, aggregate, collectors, middleware};
use crate::error::{code, one_of};
use crate::keys::{FileKeys, RouteKeys};
use crate::read::{Field, Literal, Reader, expand};
use crate::{Choice, Codec, Delivery, Format, JsonMode, MiddlewareEntry, OnError, Pipeline, Route, streamforge};

/// Every record is offered to each route. A topic template serves wider fan-outs at no such cost.
pub const ROUTES_MAX: usize = 10_000;

#[derive(Default)]
pub struct Routes {
    /// One for each route of the file, if it has a name.
    pub names: Vec<Option<String>>,
    pub routes: Option<Vec<Route>>,
    pub program: Option<Program>,
    pub middleware: Vec<MiddlewareEntry>,
}

pub fn build(
    file: &FileKeys,
    clusters: &Clusters,
    source_cluster: Option<usize>,
    direct: &[Direct],
    udfs: &[Arc<Udf>],
    reader: &mut Reader,
) -> Routes {
    let Some(all) = file.routes.get().map(|routes| &routes.0[..]) else { return Routes::default() };
    if !feeds_routes(file) && (direct.is_empty() || !all.is_empty()) {
        let fix = "add a `[source]` table with `topics` or `pattern`, or `[listeners.forward]`";
        reader.refuse::<()>(code::MISSING_KEY, 0..0, "`source` is missing from the top level", fix);
    }
    if all.is_empty() && (direct.is_empty() || feeds_routes(file)) {
        let fix = "add a `[[routes]]` table with a `topic`";
        return reader.refuse(code::MISSING_KEY, file.routes.span(), "there is no route", fix).unwrap_or_default();
    }
    if let Some(excess) = all.get(ROUTES_MAX) {
        let message = format!("a pipeline has at most {ROUTES_MAX} routes");
        let fix = "let one route serve many topics, as in `topic = \"orders.{$tenant}\"`";
        return reader.refuse(code::LIMIT, excess.origin.span.clone(), message, fix).unwrap_or_default();
    }
    let (program, middleware) = compile(file, all, direct, udfs, reader);
    let names = names(all, direct, reader);
    aggregate::check_count(all, reader);
    aggregate::check_source(file, all, reader);
    let targets: Vec<_> = all.iter().map(|keys| clusters.named_or(&keys.cluster, source_cluster, reader)).collect();
    if file.delivery.value == Some(Delivery::ExactlyOnce) {
        check_one_target(file, all, &targets, reader);
    }
    let mut routes = Vec::new();
    for (index, keys) in all.iter().enumerate() {
        let plan = program.as_ref().map(|program| program.plan(index));
        check_pass(keys, plan, reader);
        if let Some(cluster) = targets[index].and_then(|target| clusters.get(target)) {
            check_codec(keys, &cluster.codecs, reader);
        }
        if !keys.topic.is_given() && !keys.collector.is_given() {
            let (message, fix) = ("`topic` is missing from [[routes]]", "add `topic`: the target topic");
            reader.refuse::<()>(code::MISSING_KEY, keys.origin.span.clone(), message, fix);
        }
        let collector = collectors::of_route(file, keys, reader);
        routes.push(
            route(keys, names[index].clone(), targets[index], plan, reader).map(|route| Route { collector, ..route }),
        );
    }
    routes.extend(direct.iter().map(Direct::route));
    Routes { names, routes: routes.into_iter().collect(), program, middleware }
}

fn text(field: &Field<Literal>) -> Option<&str> {
    field.get().map(|literal| literal.0.as_str())
}

/// For a collector, records keep their source's topic unless the route names another.
fn topic_of(keys: &RouteKeys) -> Option<&str> {
    text(&keys.topic).or(keys.collector.is_given().then_some(Direct::TOPIC))
}

fn route(
    keys: &RouteKeys,
    name: Option<String>,
    cluster: Option<usize>,
    plan: Option<&Plan>,
    reader: &mut Reader,
) -> Option<Route> {
    let aggregate = aggregate::build(keys, plan, reader);
    let topic = topic_of(keys)?;
    Some(Route {
        name: name?,
        cluster: cluster?,
        topic: if is_template(topic) { topic.to_owned() } else { expand(topic, reader.variables).ok()? },
        when: text(&keys.when).map(str::to_owned),
        transform: text(&keys.transform).map(str::to_owned),
        otherwise: keys.otherwise.value?,
        on_error: keys.on_error.value?,
        on_outage: keys.on_outage.value?,
        tombstones: keys.tombstones.value?,
        partitioner: keys.partitioner.value?,
        compression: keys.compression.value?,
        create_topic: keys.create_topic.value.unwrap_or(plan?.topic != TopicSource::Content),
        is_create_topic_given: keys.create_topic.is_given(),
        rate_limit: keys.rate_limit.value,
        aggregate,
        collector: None,
        is_direct: false,
        is_unacknowledged: false,
    })
}

pub fn is_template(topic: &str) -> bool {
    topic.match_indices('{').any(|(position, _)| !topic[..position].ends_with('$'))
}

fn names(all: &[RouteKeys], direct: &[Direct], reader: &mut Reader) -> Vec<Option<String>> {
    let mut first_uses: HashMap<String, Span> = HashMap::new();
    let mut name_once = |keys: &RouteKeys| {
        let (name, span) = name(keys, reader)?;
        if direct.iter().any(|direct| direct.name == name) {
            let fix = "give this route another `name`";
            reader.refuse::<()>(code::REPEAT, span.clone(), "this name is that of a route which Weir adds itself", fix);
        }
        if let Some(first) = first_uses.get(&name) {
            let fix = if keys.name.is_given() {
                "rename one; dead letters and metrics tell routes apart by name"
            } else {
                "give this route a `name`; without one it is named after its topic"
            };
            let mistake = Diagnostic::error(code::REPEAT, "two routes have the same name");
            reader.report(mistake.at(span.clone(), "").at(first.clone(), "first used here").fix(fix));
        }
        first_uses.entry(name.clone()).or_insert(span);
        Some(name)
    };
    all.iter().map(&mut name_once).collect()
}

fn name(keys: &RouteKeys, reader: &mut Reader) -> Option<(String, Span)> {
    if keys.name.is_given() {
        return Some((keys.name.get()?.0.clone(), keys.name.span()));
    }
    if keys.collector.is_given() {
        return Some((keys.collector.get()?.0.clone(), keys.collector.span()));
    }
    let topic = text(&keys.topic)?;
    if is_template(topic) {
        let fix = "add `name = \"…\"`; dead letters and metrics tell routes apart by name";
        return reader.refuse(
            code::MISSING_KEY,
            keys.topic.span(),
            "a route with a topic template needs a `name`",
            fix,
        );
    }
    // The compiler reports a variable that is not set.
    Some((expand(topic, reader.variables).ok()?, keys.topic.span()))
}

/// Compiles whatever was read, with stand-ins for the rest, so that rules are checked beside other mistakes.
fn compile(
    file: &FileKeys,
    all: &[RouteKeys],
    direct: &[Direct],
    udfs: &[Arc<Udf>],
    reader: &mut Reader,
) -> (Option<Program>, Vec<MiddlewareEntry>) {
    let aggregated = all.iter().map(aggregate::expressions);
    let aggregated: Vec<[Vec<_>; 2]> =
        aggregated.map(|lists| lists.map(|list| list.into_iter().map(|(_, text, _)| text).collect())).collect();
    let texts: Vec<_> = all
        .iter()
        .zip(&aggregated)
        .map(|(keys, [group_by, metrics])| RouteText {
            when: text(&keys.when),
            transform: text(&keys.transform),
            topic: topic_of(keys).unwrap_or("missing"),
            group_by,
            metrics,
        })
        .chain(direct.iter().map(|_| RouteText { topic: Direct::TOPIC, ..RouteText::default() }))
        .collect();
    let source = file.source.get();
    let format = |format: Option<Format>| format.unwrap_or_default().into();
    let settings = Settings {
        key_format: format(source.and_then(|source| source.key_format.value)),
        value_format: format(source.and_then(|source| source.value_format.value)),
        trusted_json: source.and_then(|source| source.json.value) == Some(JsonMode::Trusted),
        secrets: &secrets(file, reader),
        caches: &super::caches::names(file),
        udfs,
        variables: Some(reader.variables),
    };
    let compiled = Program::compile(&texts, &settings);
    let found = compiled.as_ref().map_or_else(|mistakes| &mistakes[..], Program::warnings);
    for found in found {
        let keys = &all[found.route];
        let field = match found.part {
            Part::When => &keys.when,
            Part::Transform => &keys.transform,
            Part::Topic => &keys.topic,
            Part::Aggregate(position) => {
                let (_, _, span) = aggregate::expressions(keys).concat().swap_remove(position);
                reader.report_in_string(span, found.diagnostic.clone());
                continue;
            }
        };
        reader.report_in_string(field.span(), with_translation(found, text(field).unwrap_or_default()));
    }
    (compiled.ok(), middleware::build(file, &settings, reader))
}

/// Shows a rule that is written in StreamForge's colon style in Weir's form.
pub fn with_translation(found: &RuleDiagnostic, rule: &str) -> Diagnostic {
    const COLON_STYLE: &str = "R110";
    let translation = match (found.diagnostic.code, found.part) {
        (COLON_STYLE, Part::When) => streamforge::translate_filter(rule),
        (COLON_STYLE, Part::Transform) => streamforge::translate_transform(rule),
        _ => None,
    };
    let fix = translation.map(|rule| format!("in Weir's form, this is: {rule}"));
    Diagnostic { fix: fix.or_else(|| found.diagnostic.fix.clone()), ..found.diagnostic.clone() }
}

pub fn secrets<'a>(file: &'a FileKeys, reader: &mut Reader) -> Vec<(&'a str, &'a [u8])> {
    let mut first_uses = HashMap::new();
    let mut secrets = Vec::new();
    for entry in file.secrets.get().into_iter().flat_map(|secrets| &secrets.0) {
        let name = entry.name.strip_suffix("_file").unwrap_or(&entry.name);
        match first_uses.insert(name, entry.name_span.clone()) {
            Some(first) => {
                let message = "a secret is given both directly and as a file";
                reader.conflict(message, entry.name_span.clone(), first, "keep one");
            }
            None => secrets.push((name, entry.value.as_ref().map_or(&b"missing"[..], |key| &key.0))),
        }
    }
    secrets
}

fn check_one_target(file: &FileKeys, all: &[RouteKeys], targets: &[Option<usize>], reader: &mut Reader) {
    let mut known = all.iter().zip(targets).filter(|(_, target)| target.is_some());
    let Some((first, first_target)) = known.next() else { return };
    let place = |keys: &RouteKeys| keys.cluster.given.clone().unwrap_or(keys.origin.span.clone());
    if let Some((other, _)) = known.find(|(_, target)| *target != first_target) {
        reader.report(
            Diagnostic::error(code::CONFLICT, "`exactly_once` needs all routes to write to one cluster")
                .at(place(other), "this route writes to another")
                .at(place(first), "the first route's cluster")
                .at(file.delivery.span(), "a transaction cannot span clusters")
                .fix("make a pipeline for each target cluster, or use `at_least_once`"),
        );
    }
}

fn check_pass(keys: &RouteKeys, plan: Option<&Plan>, reader: &mut Reader) {
    if keys.on_error.value != Some(OnError::Pass) {
        return;
    }
    const FIX: &str = "use `dlq`, `skip` or `halt`";
    if !keys.transform.is_given() {
        let message = "`pass` applies to a failed `transform`, and this route has none";
        reader.refuse::<()>(code::CONFLICT, keys.on_error.span(), message, FIX);
    } else if plan.is_some_and(|plan| !plan.only_adds) {
        reader.report(
            Diagnostic::error(code::CONFLICT, "`pass` could send what this transform is there to change or hide")
                .at(keys.on_error.span(), "sends the record unedited")
                .at(keys.transform.span(), "does more than add")
                .fix(FIX),
        );
    }
}

fn check_codec(keys: &RouteKeys, accepted: &[Codec], reader: &mut Reader) {
    let codec = keys.compression.value.and_then(|compression| compression.codec());
    if codec.is_some_and(|codec| codec != Codec::None && !accepted.contains(&codec)) {
        let fix = format!("use {}", one_of(accepted.iter().map(|codec| codec.as_str()).chain(["source"])));
        let message = "the target cluster's `codecs` do not include this one";
        reader.refuse::<()>(code::CONFLICT, keys.compression.span(), message, fix);
    }
}

/// A loop is only a warning here: refusing it is the engine's part, which also knows clusters by their ids.
pub fn warn_of_targets(pipeline: &Pipeline, file: &FileKeys, reader: &mut Reader) {
    let all = file.routes.get().into_iter().flat_map(|routes| &routes.0);
    for (index, (route, keys)) in pipeline.routes.iter().zip(all).enumerate() {
        let (message, fix) = if pipeline.feeds_own_source(index) {
            ("this route would feed its own source", "write to another topic or cluster, or `exclude` the topic")
        } else if route.collector.is_none()
            && route.cluster == pipeline.dlq.cluster
            && route.topic == pipeline.dlq.topic
        {
            ("this is also the dead-letter topic, which gets unedited records", "give [dlq] a `topic` of its own")
        } else {
            continue;
        };
        reader.report(Diagnostic::warning(code::RISK, message).at(keys.topic.span(), "").fix(fix));
    }
}
