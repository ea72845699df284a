//! What `set` does at one place: replace a value, or create it with its parents.

use std::ops::Range;

use super::patch::{Action, Patches};
use super::{Change, EditError};
use crate::json::path::Step;
use crate::json::raw::Raw;
use crate::json::string::write_string;

/// Works out a new value from the current one.
pub(super) trait Compute<E>: FnMut(Option<Raw>, &mut Vec<u8>) -> Result<Change, E> {}
impl<E, F: FnMut(Option<Raw>, &mut Vec<u8>) -> Result<Change, E>> Compute<E> for F {}

/// Where a path runs out of document.
pub(super) enum Gap {
    /// A null stands where a container is needed.
    Null { at: usize },
    /// An object lacks the member. `at` is just past its last value or opening bracket.
    Object { at: usize },
    /// An array is too short.
    Array { at: usize, length: usize },
}

/// Gives the value to `compute`, and notes its answer. `child_start` says where a removal begins.
#[inline]
pub(super) fn replace<E: From<EditError>>(
    patches: &mut Patches,
    text: &[u8],
    value: Range<usize>,
    child_start: impl FnOnce() -> Option<usize>,
    compute: &mut impl Compute<E>,
) -> Result<Change, E> {
    let mark = patches.texts.len();
    let change = compute(Some(Raw::new(&text[value.clone()])), &mut patches.texts)?;
    match change {
        Change::Write => patches.push(Action::Replace, value, mark)?,
        Change::Remove => {
            patches.texts.truncate(mark);
            patches.remove(child_start().ok_or(EditError::RemovesRoot)?..value.end);
        }
    }
    Ok(change)
}

/// Fills a gap with the containers that `steps` pass through, around a computed value. Gives whether it did.
pub(super) fn create<E: From<EditError>>(
    patches: &mut Patches,
    gap: Gap,
    steps: &[Step],
    compute: &mut impl Compute<E>,
) -> Result<bool, E> {
    if !steps.iter().all(Step::is_fixed) {
        return Ok(false);
    }
    let out = &mut patches.texts;
    let mark = out.len();
    let mut past_end = None;
    let (action, old, opened) = match gap {
        Gap::Null { at } => (Action::Replace, at..at + "null".len(), steps),
        Gap::Object { at } => {
            write_name(&steps[0], out);
            (Action::Append, at..at, &steps[1..])
        }
        Gap::Array { at, length } => {
            past_end = steps[0].index().filter(|&index| index > length);
            (Action::Append, at..at, &steps[1..])
        }
    };
    for step in opened {
        if let Step::Index(index) = *step {
            past_end = past_end.or(Some(index).filter(|&index| index > 0));
            out.push(b'[');
        } else {
            out.push(b'{');
            write_name(step, out);
        }
    }
    if compute(None, out)? == Change::Remove {
        out.truncate(mark);
        return Ok(false);
    }
    if let Some(index) = past_end {
        return Err(EditError::PastEnd { index }.into());
    }
    out.extend(opened.iter().rev().map(|step| if matches!(step, Step::Index(_)) { b']' } else { b'}' }));
    patches.push(action, old, mark)?;
    Ok(true)
}

fn write_name(step: &Step, out: &mut Vec<u8>) {
    if let Step::Name(name) | Step::Pointer(name) = step {
        write_string(name.as_bytes(), out);
        out.push(b':');
    }
}
