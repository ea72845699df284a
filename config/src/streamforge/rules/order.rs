//! Decides which rules run before the value transform, and which after it.

use std::collections::HashSet;

use super::envelope::Edit;
use super::expression::{Expression, Shape};
use super::path::is_index;
use super::transform::Assignment;

/// Gives a route's statements in order. `edits` follow the transform and so read the new value, except those that read
/// a field which it certainly removes. `notice` is told the index of each edit that has something to explain.
pub(in crate::streamforge) fn arrange(
    transform: Option<&Assignment>,
    value_udf: Option<&Expression>,
    edits: &[Edit],
    mut notice: impl FnMut(usize, &str),
) -> Vec<String> {
    let statement = transform.and_then(Assignment::statement);
    let replacement = transform.filter(|transform| transform.sets_whole_value() && statement.is_some());
    let shape = value_udf.or(replacement.map(|transform| &transform.value)).map(|value| &value.shape);

    let reads_removed: Vec<_> = edits
        .iter()
        .map(|edit| shape.is_some_and(|shape| edit.fields.iter().any(|field| lacks(shape, field))))
        .collect();
    let is_early = with_earlier_header_rules(edits, &reads_removed);
    for (index, edit) in edits.iter().enumerate() {
        if reads_removed[index] {
            notice(index, "this runs before the transform, since that removes the field which it reads");
        } else if is_early[index] {
            notice(index, "this runs before the transform, to stay ahead of a later rule for the same header");
        } else if shape == Some(&Shape::Unknown) && !edit.fields.is_empty() {
            notice(index, "this reads the transformed value, not the source's: check that its path is still there");
        }
    }

    let side = |early| edits.iter().zip(&is_early).filter(move |(_, is_early)| **is_early == early);
    let texts = |early| side(early).map(|(edit, _)| edit.statement.clone());
    texts(true).chain(statement).chain(value_udf.map(|call| format!("set $ = {call}"))).chain(texts(false)).collect()
}

fn lacks(shape: &Shape, field: &String) -> bool {
    match shape {
        Shape::Unknown | Shape::Superset => false,
        Shape::Object(members) => !members.contains(field),
        Shape::Array => !is_index(field),
        Shape::Scalar => true,
    }
}

/// A rule that moves takes along each earlier one that it must not overtake.
fn with_earlier_header_rules(edits: &[Edit], moved: &[bool]) -> Vec<bool> {
    let mut moved = moved.to_vec();
    let (mut written, mut read) = (HashSet::new(), HashSet::new());
    for (edit, moves) in edits.iter().zip(&mut moved).rev() {
        *moves |= edit.writes_header.as_ref().is_some_and(|name| written.contains(name) || read.contains(name))
            || edit.reads_header.as_ref().is_some_and(|name| written.contains(name));
        if *moves {
            written.extend(&edit.writes_header);
            read.extend(&edit.reads_header);
        }
    }
    moved
}
