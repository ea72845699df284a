//! Keeps the checked-in schema and the reference page in step with the loader.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::parse;

const REFERENCE: &str = include_str!("../../../docs/CONFIG_REFERENCE.md");

#[test]
fn the_checked_in_schema_is_current() {
    let current = format!("{:#}\n", weir_config::schema());
    assert!(include_str!("../../schema.json") == current, "run `weir schema > config/schema.json`");
}

/// Every key below `schema` by its dotted path, with its own schema.
fn collect_keys<'a>(path: &str, schema: &'a Value, keys: &mut BTreeMap<String, &'a Value>) {
    for (name, key) in schema["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        collect_keys(&path, key, keys);
        keys.insert(path, key);
    }
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    for inner in alternatives.chain(schema.get("items")).chain(schema.get("additionalProperties")) {
        collect_keys(path, inner, keys);
    }
}

/// The rows of each table that follows a `<!-- keys: PATH … -->` line, by the dotted path of each key that they name.
fn documented_keys() -> BTreeMap<String, &'static str> {
    let mut keys = BTreeMap::new();
    for part in REFERENCE.split("<!-- keys:").skip(1) {
        let (paths, rest) = part.split_once("-->").unwrap();
        for row in rest.trim_start().lines().take_while(|line| line.starts_with('|')).skip(2) {
            for name in row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2) {
                let prefixed = paths.split_whitespace().map(|path| format!("{path}.{name}"));
                keys.extend(prefixed.map(|key| (key.trim_start_matches('.').to_owned(), row)));
            }
        }
    }
    keys
}

#[test]
fn the_reference_has_every_key_with_its_default_and_choices() {
    let schema = weir_config::schema();
    let mut keys = BTreeMap::new();
    collect_keys("", &schema, &mut keys);
    let rows = documented_keys();
    assert_eq!(rows.keys().collect::<Vec<_>>(), keys.keys().collect::<Vec<_>>());
    for (path, key) in keys {
        let row = rows[&path];
        if let Some(default) = key.get("default").filter(|default| !default.is_object() && !default.is_array()) {
            assert_eq!(row.split('|').nth(2).unwrap().trim(), format!("`{default}`"), "the default of {path}");
        }
        for choice in key["anyOf"][0]["enum"].as_array().into_iter().flatten() {
            assert!(row.contains(&format!("`{choice}`")), "{path} can be {choice}");
        }
    }
}

/// A block that is no whole config is added to one.
#[test]
fn the_examples_in_the_reference_load() {
    let blocks = REFERENCE.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let frame = crate::with("[source]", "cluster = 'prod'");
    let loaded =
        blocks.map(|block| parse(&if block.starts_with("name") { block.to_owned() } else { frame.clone() + block }));
    let warnings: Vec<_> = loaded.map(|pipeline| pipeline.unwrap().warnings.concat()).collect();
    assert!(warnings.len() > 1 && warnings.iter().all(String::is_empty), "{warnings:#?}");
}
