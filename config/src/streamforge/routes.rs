//! Destinations, each of which becomes a route.

use std::collections::{HashMap, HashSet};

use weir_dsl::{CacheName, Program, RouteText, Settings};

use super::aggregation;
use super::caches::Stores;
use super::clusters::Clusters;
use super::document::Node;
use super::output::Table;
use super::report::{Problem, excerpt};
use super::rules::{self, Edit, Expression, Notes, Path, StoreUse};
use super::section::{Field, NO_COUNTERPART, Section, either, variable_length};
use super::udfs::{Calls, Modules};

const DESTINATIONS_MAX: usize = 1000;
/// The keys that [`Route::read`] takes, which stand at the top of a config with a single output.
const RULE_KEYS: [&str; 14] = [
    "aggregation",
    "filter",
    "transform",
    "key_transform",
    "headers",
    "header_transforms",
    "timestamp",
    "timestamp_transform",
    "preserve_timestamp",
    "partition",
    "partitioning",
    "partition_field",
    "error_policy",
    "udfs",
];

/// What the rest of the config says about every route.
pub(super) struct Shared<'a> {
    pub(super) compression: Option<&'a str>,
    pub(super) dead_letters: bool,
    /// What the routes say in return.
    pub(super) stores: Stores,
    pub(super) modules: Modules<'a>,
}

pub(super) fn translate<'a>(root: &Section<'a>, shared: &Shared, clusters: &mut Clusters<'a>) -> Vec<Table> {
    let routing = root.section("routing");
    routing.ignore(&["routing_type", "broadcast"], NO_COUNTERPART);
    read_extensions(root);
    let destinations = either(routing.get("destinations"), root.get("destinations"));
    let mut items = destinations.as_ref().map(Field::items).unwrap_or_default();
    if let Some(list) = destinations.filter(|_| items.len() > DESTINATIONS_MAX) {
        list.refuse(format!("there are more than {DESTINATIONS_MAX} destinations"), "split the pipeline");
        items.truncate(DESTINATIONS_MAX);
    }

    let mut routes = Vec::new();
    if items.is_empty() {
        if root.get("output").is_none() {
            root.refuse_missing("output", "name a topic in `output`, or list `routing.destinations`");
        }
        routes.push(Route { cluster: clusters.for_route(None), ..Route::read(root, root.get("output"), shared) });
    } else {
        root.ignore(&["output"], "the destinations name their own topics");
        for field in RULE_KEYS.iter().filter_map(|key| root.get(key)) {
            field.refuse("beside destinations, it is unclear which one this is for", "move it into that destination");
        }
        routes.extend(items.iter().map(|item| Route::read_destination(&item.section(), &routing, shared, clusters)));
    }
    if let Some(path) = routing.get("path") {
        if routes.iter().any(|route| route.has_match_value) {
            path.notice("StreamForge never applied `match_value`, and Weir does: a destination may get fewer records");
        } else {
            path.ignore("no destination has a `match_value`");
        }
    }
    routes.iter().flat_map(|route| &route.store).for_each(|(store, rule)| shared.stores.note(store, rule));
    let names = unique_names(&routes);
    let tables = |(route, name): (Route, String)| [route.table(&name, shared)].into_iter().chain(route.aggregate);
    routes.into_iter().zip(names).flat_map(tables).collect()
}

#[derive(Default)]
struct Route<'a> {
    name: Option<&'a str>,
    description: Option<&'a str>,
    cluster: Option<String>,
    topic: String,
    when: Option<Expression>,
    has_match_value: bool,
    otherwise: bool,
    transform: Vec<String>,
    store: Option<(StoreUse, Field<'a>)>,
    on_error: Option<&'static str>,
    partitioner: Option<&'static str>,
    aggregate: Vec<Table>,
}

impl<'a> Route<'a> {
    fn read_destination(
        destination: &Section<'a>,
        routing: &Section<'a>,
        shared: &Shared,
        clusters: &mut Clusters<'a>,
    ) -> Self {
        let output = destination.either("output", "topic");
        if output.is_none() {
            destination.refuse_missing("output", "name the topic to write to");
        }
        let mut route = Self {
            name: destination.get("name").and_then(|field| field.text()),
            description: destination.get("description").and_then(|field| field.verbatim()),
            cluster: clusters.for_route(destination.either("bootstrap", "brokers")),
            ..Self::read(destination, output, shared)
        };
        if let Some(value) = destination.get("match_value") {
            route.match_value(&value, routing.get("path"));
        }
        destination.ignore(&["dlq"], NO_COUNTERPART);
        read_extensions(destination);
        route
    }

    fn read(section: &Section<'a>, output: Option<Field<'a>>, shared: &Shared) -> Self {
        let topic = output.and_then(|field| {
            let topic = field.text()?;
            field.accept(check_topic(&topic.replace("{source_topic}", "x")))?;
            Some(topic.replace("{source_topic}", "{source.topic}"))
        });
        let when = section.get("filter").and_then(|field| {
            let filter = rule(&field, rules::filter)?;
            check(&field, Some(filter.text()), None).map(|()| filter)
        });
        let (partitioner, mut partition) = partitioning(section);
        let aggregate = aggregation::translate(section, topic.as_deref().unwrap_or_default());
        if let Some((field, _)) = partition.take_if(|_| !aggregate.is_empty()) {
            field.ignore("results are placed by their group");
        }
        let calls = shared.modules.calls(section);
        let (transform, store) = statements(section, partition, &calls);
        Self {
            topic: topic.unwrap_or_default(),
            when: rules::both(when, calls.filter.clone()),
            transform,
            store,
            on_error: section.get("error_policy").as_ref().and_then(error_policy),
            partitioner,
            aggregate,
            ..Self::default()
        }
    }

    fn match_value(&mut self, value: &Field, path: Option<Field>) {
        self.has_match_value = true;
        let Some(path) = path else {
            return value
                .refuse("there is no `routing.path` to compare it with", "add `routing.path`, or use `filter`");
        };
        match (rule(&path, |text, _| rules::any_path(text)), value.verbatim()) {
            (_, Some("*")) => self.otherwise = true,
            (Some(path), Some(text)) => self.when = Some(rules::match_value(&path, text, self.when.take())),
            _ => {}
        }
    }

    fn table(&self, name: &str, shared: &Shared) -> Table {
        let mut table = Table::new("[[routes]]");
        table.comment(self.description.unwrap_or_default());
        table.text("name", Some(name));
        table.rule("when", self.when.as_ref().map(Expression::text));
        table.set("otherwise", self.otherwise.then_some(true));
        table.text("cluster", self.cluster.as_ref());
        table.text("topic", Some(&self.topic));
        table.text("partitioner", self.partitioner);
        table.text("compression", shared.compression);
        let on_error = self.on_error.unwrap_or("dlq");
        table.text("on_error", Some(if on_error == "dlq" && !shared.dead_letters { "halt" } else { on_error }));
        let lines = self.transform.join("\n");
        let transform = if lines.contains('\n') { lines + "\n" } else { lines };
        table.rule("transform", (!transform.is_empty()).then_some(&transform));
        table
    }
}

/// Reads the keys that may stand at the top or in a destination, and that give no setting.
fn read_extensions(section: &Section) {
    section.ignore(&["routing_type", "broadcast"], NO_COUNTERPART);
    let Some(sink) = section.get("sink") else { return };
    let mut block = matches!(sink.node, Node::Map(_)).then(|| sink.section());
    let kind = block.as_ref().map_or_else(|| Some(sink.clone()), |block| block.get("type"));
    if !kind.is_some_and(|kind| kind.is("kafka")) {
        sink.refuse("Weir writes only to Kafka", "write to a topic, and let a connector carry the records on");
        block.as_mut().map(Section::rest);
    }
}

/// Checks a topic's name, in which variables may stand.
pub(super) fn check_topic(topic: &str) -> Result<(), Problem> {
    let mut plain = String::new();
    let mut rest = topic;
    while let Some(character) = rest.chars().next() {
        let variable = variable_length(rest);
        plain.push(if variable.is_some() { 'x' } else { character });
        rest = &rest[variable.unwrap_or(character.len_utf8())..];
    }
    weir_dsl::check_topic_name(plain.as_bytes())
        .map_err(|cause| Problem::new(cause, "write a name such as `orders.eu`; an output may hold `{source_topic}`"))
}

/// A name that a destination gives itself is never taken by a numbered repeat of another.
fn unique_names(routes: &[Route]) -> Vec<String> {
    let wanted = |route: &Route| match route.name {
        Some(name) => name.to_owned(),
        None => route.topic.replace("{source.topic}", "source_topic"),
    };
    let wanted: Vec<_> = routes.iter().map(wanted).collect();
    let mut taken: HashSet<_> = wanted.iter().cloned().collect();
    let mut uses = HashMap::new();
    let unique = |name: &String| {
        let count = uses.entry(name.clone()).or_insert(0);
        loop {
            *count += 1;
            let candidate = if *count == 1 { name.clone() } else { format!("{name}-{count}") };
            if *count == 1 || taken.insert(candidate.clone()) {
                return candidate;
            }
        }
    };
    wanted.iter().map(unique).collect()
}

fn error_policy(field: &Field) -> Option<&'static str> {
    if field.is("continue") {
        field.notice("a bad record goes to the dead letters, since sending it on could show what a rule was to hide");
    }
    field.choice(&[("dlq", "dlq"), ("fail", "halt"), ("skip_and_log", "skip"), ("continue", "dlq")])
}

/// Gives the partitioner, and the path that chooses a partition with the setting that named it.
fn partitioning<'a>(section: &Section<'a>) -> (Option<&'static str>, Option<(Field<'a>, Path)>) {
    let path = |field: Field<'a>, skipped: usize| {
        rule(&field, |text, _| rules::any_path(&text.trim()[skipped..])).map(|path| (field, path))
    };
    let mut paths: Vec<_> = section.get("partition").into_iter().map(|field| path(field, 0)).collect();
    let mut path_field = section.get("partition_field");
    let mut partitioner = None;
    if let Some(field) = section.get("partitioning") {
        let prefix = "field:";
        if field.text().and_then(|text| text.get(..prefix.len())).is_some_and(|text| text.eq_ignore_ascii_case(prefix))
        {
            paths.push(path(field, prefix.len()));
        } else if field.is("field") {
            paths.extend(path_field.take().map(|field| path(field, 0)));
            if paths.is_empty() {
                field.refuse("no field is named", "add `partition_field: /path`");
            }
        } else {
            let choices = [("default", "auto"), ("hash", "key"), ("random", "round_robin"), ("field", "auto")];
            partitioner = field.choice(&choices);
        }
    }
    if let Some(field) = path_field {
        field.ignore("`partitioning` is not `field`");
    }
    if let [Some((first, one)), Some((second, other))] = paths.as_slice()
        && one != other
    {
        second.refuse(format!("`{}` names another field", first.key), "keep one of them");
    }
    (partitioner, paths.into_iter().flatten().next())
}

fn statements<'a>(
    section: &Section<'a>,
    partition: Option<(Field<'a>, Path)>,
    calls: &Calls,
) -> (Vec<String>, Option<(StoreUse, Field<'a>)>) {
    let mut store = None;
    let transform = section.get("transform").and_then(|field| {
        let transform = rule(&field, rules::transform)?;
        let caches =
            Vec::from_iter(transform.store.iter().map(|store| CacheName { name: &store.name, is_read_only: false }));
        check_with(&field, None, transform.statement().as_deref(), &caches)?;
        store = transform.store.clone().map(|store| (store, field));
        Some(transform)
    });

    let mut edits: Vec<(Field, Edit)> = Vec::new();
    if let Some(field) = section.get("key_transform") {
        let edit = rule(&field, rules::key).filter(|edit| check(&field, None, Some(&edit.statement)).is_some());
        edits.extend(edit.map(|edit| (field, edit)));
    }
    for (name, field) in section.get("headers").map(|field| field.members()).unwrap_or_default() {
        edits.extend(rule(&field, |text, _| rules::constant_header(name, text)).map(|edit| (field, edit)));
    }
    for (name, field) in section.get("header_transforms").as_ref().map(header_operations).unwrap_or_default() {
        edits.extend(rule(&field, |text, notes| rules::header(name, text, notes)).map(|edit| (field, edit)));
    }
    let replaced = section.get("preserve_timestamp").filter(|field| field.boolean() == Some(false));
    if let Some(field) = section.either("timestamp", "timestamp_transform") {
        let field = field.over(replaced);
        edits.extend(rule(&field, |text, _| rules::timestamp(text)).flatten().map(|edit| (field, edit)));
    } else {
        edits.extend(replaced.map(|field| (field, rules::current_timestamp())));
    }
    if let Some(call) = &calls.envelope {
        edits.push((section.field.clone(), rules::envelope_udf(call)));
    }
    edits.extend(partition.map(|(field, path)| (field, rules::partition(&path))));

    let (fields, edits): (Vec<_>, Vec<_>) = edits.into_iter().unzip();
    (
        rules::arrange(transform.as_ref(), calls.value.as_ref(), &edits, |index, notice| fields[index].notice(notice)),
        store,
    )
}

/// Each header's name with its operation, from a list or a map.
fn header_operations<'a>(field: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
    if let Node::Map(_) = field.node {
        return field.members();
    }
    let operation = |item: &Field<'a>| {
        let entry = item.section();
        let [header, operation] = ["header", "operation"].map(|key| {
            entry.get(key).or_else(|| {
                entry.refuse_missing(key, "give each entry a `header` and an `operation`");
                None
            })
        });
        Some((header?.verbatim()?, operation?))
    };
    field.items().iter().filter_map(operation).collect()
}

/// Translates the text of a rule, reporting what `translate` finds under the rule's key.
pub(super) fn rule<T>(field: &Field, translate: impl FnOnce(&str, &mut Notes) -> Result<T, Problem>) -> Option<T> {
    let text = field.verbatim()?;
    let mut notes = Notes::new();
    let translated = field.accept(rules::check_size(text).and_then(|()| translate(text, &mut notes)));
    if text.match_indices('$').any(|(index, _)| variable_length(&text[index..]).is_some()) {
        notes.push("variables are not expanded in rules, so `${…}` stays as it is written".to_owned());
    }
    notes.into_iter().for_each(|note| field.notice(note));
    translated
}

/// Has Weir's compiler judge a translated rule, so that its mistakes are reported under the key that they came from.
fn check(field: &Field, when: Option<&str>, transform: Option<&str>) -> Option<()> {
    check_with(field, when, transform, &[])
}

fn check_with(field: &Field, when: Option<&str>, transform: Option<&str>, caches: &[CacheName]) -> Option<()> {
    let settings = Settings { caches, ..Settings::default() };
    let mistakes =
        Program::compile(&[RouteText { when, transform, topic: "topic", ..RouteText::default() }], &settings).err();
    let errors = mistakes.iter().flatten().map(|mistake| &mistake.diagnostic);
    for error in errors.filter(|error| error.severity == weir_dsl::Severity::Error) {
        let rule = excerpt(when.or(transform).unwrap_or_default());
        field.refuse(format!("{}, in {rule}", error.message), error.fix.as_deref().unwrap_or("correct the rule"));
    }
    mistakes.is_none().then_some(())
}
