//! `CACHE_PUT` and `CACHE_LOOKUP`.

use super::Notes;
use super::colon::{arguments, misfit};
use super::expression::{Expression, Shape, quote};
use super::path::{Path, is_plain_name};
use super::transform::Assignment;
use crate::streamforge::report::{Problem, excerpt};

/// How a rule uses a store.
#[derive(Clone)]
pub(in crate::streamforge) struct StoreUse {
    pub(in crate::streamforge) name: String,
    /// For a `put`, what stands in the place of an assignment's target.
    pub(in crate::streamforge) entry: Option<String>,
}

fn cache_name(store: &str, notes: &mut Notes) -> Result<String, Problem> {
    if store.is_empty() {
        return Err(Problem::new("the name of the store is empty", "name it, as in `CACHE_PUT:/id,users`"));
    }
    let name = store.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    if name != store {
        notes.push(format!("the store {} is the cache `{name}`, which also begins its keys in Redis", excerpt(store)));
    }
    Ok(name)
}

pub(super) fn put(text: &str, notes: &mut Notes) -> Result<Assignment, Problem> {
    let (key, store, value) = match text.split(',').collect::<Vec<_>>()[..] {
        [key, store] => (key, store, Path::default()),
        [key, store, value] => (key, store, Path::parse(value)?),
        _ => return Err(misfit(text, "CACHE_PUT:/key,store[,/value]")),
    };
    let (key, name) = (Path::parse(key)?.on_value(), cache_name(store, notes)?);
    let spelt = if is_plain_name(&name) { name.clone() } else { quote(&name, '\'') };
    let entry = Some(format!("{spelt}[{}]", key.clone().apply("to_string")));
    let (condition, store) = (Some(key.not_null()), Some(StoreUse { name, entry }));
    Ok(Assignment { condition, store, ..Assignment::whole(value.on_value()) })
}

pub(super) fn lookup(text: &str, notes: &mut Notes) -> Result<Assignment, Problem> {
    let [key, store, out] = arguments(text, "CACHE_LOOKUP:/key,store,out` or `CACHE_LOOKUP:/key,store,MERGE")?;
    let name = cache_name(store, notes)?;
    let found =
        Expression::call("lookup", [Expression::string(&name), Path::parse(key)?.on_value().apply("to_string")]);
    let assignment = match out {
        "MERGE" => Assignment::whole(
            Expression::call("merge", [Path::default().on_value(), found.clone()]).shaped(Shape::Superset),
        ),
        _ => Assignment::into_member(Some(out), found.clone(), notes)?,
    };
    Ok(Assignment { condition: Some(found.not_null()), store: Some(StoreUse { name, entry: None }), ..assignment })
}

/// The statements that make an entry from a record of a cache's topic. A tombstone evicts by its own key.
pub(in crate::streamforge) fn entry_transform(key: Option<Path>, value: Option<Path>) -> String {
    let key = key.map(|key| format!("set key = {} when not is_tombstone()", key.on_value().apply("to_string")));
    let value = value.and_then(|value| Assignment::whole(value.on_value()).statement());
    key.into_iter().chain(value).collect::<Vec<_>>().join("; ")
}
