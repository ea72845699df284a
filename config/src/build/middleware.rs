//! `[[middleware]]` entries: their names, their steps and their compiled rules.

use std::sync::Arc;

use weir_dsl::{Diagnostic, Need, Part, Program, RouteText, Settings, Span};

use super::with_translation;
use crate::error::code;
use crate::keys::{FileKeys, MiddlewareKeys};
use crate::read::{Field, Literal, Reader};
use crate::{MIDDLEWARE_MAX, MiddlewareEntry, Pipeline, Serialization, Step};

fn tables(file: &FileKeys) -> &[MiddlewareKeys] {
    file.middleware.get().map_or(&[], |tables| &tables.0)
}

/// A step with a mistake is left out, which is safe as the mistake stops the load.
pub fn build(file: &FileKeys, settings: &Settings, reader: &mut Reader) -> Vec<MiddlewareEntry> {
    let all = tables(file);
    if let Some(excess) = all.get(MIDDLEWARE_MAX) {
        let message = format!("a pipeline has at most {MIDDLEWARE_MAX} middleware entries");
        let fix = "put several statements in one `transform`";
        return reader.refuse(code::LIMIT, excess.origin.span.clone(), message, fix).unwrap_or_default();
    }
    // What goes out has been through other rules, and validation that trusts its input is none.
    let settings = Settings { trusted_json: false, ..*settings };
    let mut entries = Vec::new();
    for (number, keys) in (1_usize..).zip(all) {
        let entry = MiddlewareEntry {
            name: keys.name.get().map_or_else(|| number.to_string(), |name| name.0.clone()),
            topics: keys.topics.get().into_iter().flat_map(|list| list.values()).map(|name| name.0.clone()).collect(),
            steps: steps(keys, &settings, reader),
        };
        super::caches::check_middleware(file, keys, &entry, reader);
        check_against_earlier((keys, &entry), all.iter().zip(&entries), reader);
        entries.push(entry);
    }
    entries
}

fn steps(keys: &MiddlewareKeys, settings: &Settings, reader: &mut Reader) -> Vec<Step> {
    if keys.origin.keys.iter().all(|(key, _)| matches!(*key, "name" | "topics")) {
        let fix = "add `transform`, `validate`, `schema`, `schema_file`, `serialize` or `partitioner`";
        reader.refuse::<()>(code::MISSING_KEY, keys.origin.span.clone(), "this middleware does nothing", fix);
    }
    if keys.schema.is_given() && keys.schema_file.is_given() {
        let message = "a schema is given both directly and as a file";
        reader.conflict(message, keys.schema.span(), keys.schema_file.span(), "keep one");
    }
    let one_line = |rule: &Literal| rule.0.split_whitespace().collect::<Vec<_>>().join(" ");
    let validation = compile(&keys.validate, Part::When, settings, reader).zip(keys.validate.get());
    let steps = [
        compile(&keys.transform, Part::Transform, settings, reader).map(Step::Transform),
        validation.map(|(program, rule)| Step::Validate(program, one_line(rule))),
        keys.schema.get().or(keys.schema_file.get()).map(|schema| Step::Schema(schema.0.clone())),
        keys.serialize.value.map(Step::Serialize),
        keys.partitioner.value.map(|_| Step::RoundRobin),
    ];
    steps.into_iter().flatten().collect()
}

fn compile(field: &Field<Literal>, part: Part, settings: &Settings, reader: &mut Reader) -> Option<Arc<Program>> {
    let rule = field.get()?.0.as_str();
    let mut text = RouteText { topic: "unused", ..RouteText::default() };
    *(if part == Part::When { &mut text.when } else { &mut text.transform }) = Some(rule);
    let compiled = Program::compile(&[text], settings);
    for found in compiled.as_ref().map_or_else(|mistakes| &mistakes[..], Program::warnings) {
        reader.report_in_string(field.span(), with_translation(found, rule));
    }
    compiled.ok().map(Arc::new)
}

fn check_against_earlier<'a>(
    (keys, entry): (&MiddlewareKeys, &MiddlewareEntry),
    earlier: impl Iterator<Item = (&'a MiddlewareKeys, &'a MiddlewareEntry)>,
    reader: &mut Reader,
) {
    let place = |keys: &MiddlewareKeys| -> Span { keys.name.given.clone().unwrap_or(keys.origin.span.clone()) };
    let reads_json = entry.steps.iter().any(|step| step.plan().value == Need::Json);
    for (earlier_keys, earlier) in earlier {
        if earlier.name == entry.name {
            let mistake = Diagnostic::error(code::REPEAT, "two middleware entries have the same name");
            reader.report(mistake.at(place(keys), "").at(place(earlier_keys), "first used here").fix("rename one"));
        }
        let shares_topics = entry.topics.is_empty() || entry.topics.iter().any(|topic| earlier.is_for(topic));
        if reads_json && shares_topics && earlier_keys.serialize.value == Some(Serialization::MessagePack) {
            reader.report(
                Diagnostic::error(code::CONFLICT, "this middleware needs JSON, but comes after MessagePack is written")
                    .at(keys.origin.span.clone(), "reads the value")
                    .at(earlier_keys.serialize.span(), "")
                    .fix("move it up, or give the two different `topics`"),
            );
        }
    }
}

/// A misspelt topic would turn a validation or a redaction off without a sign.
pub fn warn_of_unreached(pipeline: &Pipeline, file: &FileKeys, reader: &mut Reader) {
    let mut is_reached = vec![false; pipeline.middleware.len()];
    for route in 0..pipeline.routes.len() {
        pipeline.middleware_of(route).for_each(|(entry, _)| is_reached[entry] = true);
    }
    for (keys, _) in tables(file).iter().zip(is_reached).filter(|(_, is_reached)| !is_reached) {
        let warning = Diagnostic::warning(code::RISK, "no route writes these topics, so this middleware never runs");
        reader.report(warning.at(keys.topics.span(), "").fix("`topics` names targets, not sources"));
    }
}
