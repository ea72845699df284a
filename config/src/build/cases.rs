//! The file's `[[tests]]`.

use std::collections::HashMap;

use weir_dsl::Diagnostic;

use crate::error::{code, suggest};
use crate::keys::{Base64, FileKeys, InputKeys, OutputKeys, PositionKeys, TestKeys};
use crate::read::{Field, Reader};
use crate::{Expected, Test, TestPosition, TestRecord};

struct RouteNames<'a> {
    names: &'a [Option<String>],
    indices: HashMap<&'a str, usize>,
}

pub fn build(file: &FileKeys, names: &[Option<String>], reader: &mut Reader) -> Option<Vec<Test>> {
    let indices = names.iter().enumerate().filter_map(|(index, name)| Some((name.as_deref()?, index))).collect();
    let routes = RouteNames { names, indices };
    let tests: Vec<_> = file.tests.get()?.0.iter().map(|keys| test(file, keys, &routes, reader)).collect();
    tests.into_iter().collect()
}

fn test(file: &FileKeys, keys: &TestKeys, routes: &RouteNames, reader: &mut Reader) -> Option<Test> {
    let inputs = keys.input.get().map(|list| list.values().map(|keys| input(keys, reader)).collect());
    let caches = super::caches::test_entries(file, keys, reader);
    let output = keys.output.get()?.0.iter().map(|keys| expected(keys, routes, reader)).collect();
    Some(Test {
        name: keys.name.value.clone()?,
        inputs: inputs?,
        now_ms: keys.now.get().map(|now| now.0),
        caches,
        output,
    })
}

fn input(keys: &InputKeys, reader: &mut Reader) -> TestRecord {
    TestRecord {
        key: bytes(&keys.key, |key| &key.0, &keys.key_base64, reader),
        value: bytes(&keys.value, |value| &value.0, &keys.value_base64, reader),
        headers: keys.headers.get().map(|headers| headers.0.clone()),
        timestamp: keys.timestamp.value.map(|timestamp| timestamp.0 as i64),
        source: keys.source.get().map(position).unwrap_or_default(),
    }
}

fn expected(keys: &OutputKeys, routes: &RouteNames, reader: &mut Reader) -> Expected {
    check_expectation(keys, reader);
    Expected {
        route: route(keys, routes, reader),
        topic: keys.topic.get().map(|topic| topic.0.clone()),
        partition: keys.partition.value.map(|partition| partition.0 as i32),
        no_key: keys.no_key.value == Some(true),
        exact_value: keys.value_base64.is_given(),
        error: keys.error.get().map(|error| error.0.clone()),
        record: TestRecord {
            key: bytes(&keys.key, |key| &key.0, &keys.key_base64, reader),
            value: bytes(&keys.value, |value| &value.0, &keys.value_base64, reader),
            headers: keys.headers.get().map(|headers| headers.0.clone()),
            timestamp: keys.timestamp.value.map(|timestamp| timestamp.0 as i64),
            source: keys.source.get().map(position).unwrap_or_default(),
        },
    }
}

/// Refuses what no record could meet.
fn check_expectation(keys: &OutputKeys, reader: &mut Reader) {
    let other_than_route = keys.origin.keys.iter().find(|(name, _)| !matches!(*name, "route" | "error"));
    if let (Some(error), Some((name, span))) = (keys.error.given.clone(), other_than_route) {
        reader.conflict(format!("a route that fails writes no `{name}`"), span.clone(), error, "keep one of them");
    }
    if let (Some(true), Some(key)) = (keys.no_key.value, keys.key.given.clone().or(keys.key_base64.given.clone())) {
        reader.conflict("a key is both expected and ruled out", keys.no_key.span(), key, "keep one of them");
    }
}

fn route(keys: &OutputKeys, routes: &RouteNames, reader: &mut Reader) -> Option<usize> {
    let name = keys.route.get()?.0.as_str();
    let index = routes.indices.get(name).copied();
    // A route whose own name is wrong has been reported, and may be the one that is meant.
    if index.is_none() && !routes.names.is_empty() && !routes.names.contains(&None) {
        let fix = suggest(name, routes.names.iter().flatten().map(String::as_str));
        reader
            .report(Diagnostic::error(code::UNKNOWN_NAME, "no route has this name").at(keys.route.span(), "").fix(fix));
    }
    index
}

fn bytes<T>(
    field: &Field<T>,
    text: fn(&T) -> &String,
    encoded: &Field<Base64>,
    reader: &mut Reader,
) -> Option<Vec<u8>> {
    if field.is_given() && encoded.is_given() {
        reader.conflict("this is given both as text and as base64", encoded.span(), field.span(), "keep one of them");
    }
    field.get().map(|field| text(field).clone().into_bytes()).or_else(|| encoded.get().map(|bytes| bytes.0.clone()))
}

fn position(keys: &PositionKeys) -> TestPosition {
    TestPosition {
        topic: keys.topic.get().map(|topic| topic.0.clone()),
        partition: keys.partition.value.map(|partition| partition.0 as i32),
        offset: keys.offset.value.map(|offset| offset.0 as i64),
    }
}
