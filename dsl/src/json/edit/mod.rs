//! `set`, `remove` and `keep`, as patches over a scanned text.
//!
//! Patches pile up while statements stay clear of each other, and are written once. A statement that reads or edits
//! what an earlier one touched first has them written and the result scanned.

mod assign;
mod parents;
mod patch;
mod pending;
mod walk;

use std::sync::Arc;

use self::pending::{Pending, reach};
use super::DEPTH_MAX;
use super::path::{NodeId, PathId, Paths};
use super::raw::{Kind, Raw};
use super::scan::{Document, Fault, Scanner};

/// What a `set` callback wants done with the value that it was shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Put in its place the one JSON value that the callback has appended.
    Write,
    /// Remove it, or leave it missing.
    Remove,
}

/// It never holds any of the record. After one, the editor must be reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("the path meets {} where it needs {}", found.described(), needed.described())]
    WrongShape { steps_taken: usize, needed: Kind, found: Kind },
    #[error("index {index} is more than one past the end of its array")]
    PastEnd { index: usize },
    #[error("the whole value cannot be removed; use `tombstone`")]
    RemovesRoot,
    #[error("`keep` needs an object or an array, and the value is {}", found.described())]
    KeepsScalar { found: Kind },
    #[error("the edited value is larger than the limit of {bytes_max} bytes")]
    TooLarge { bytes_max: usize },
    #[error("the edited value is nested deeper than the limit of {DEPTH_MAX} levels")]
    TooDeep,
    #[error("the edited value is not JSON: {0}")]
    Invalid(Fault),
}

/// Edits one record at a time, and allocates nothing once it is warm.
///
/// Every method takes the record's `source`, which must come from a full scan for the same paths, and stay the same
/// until [`reset`](Self::reset).
#[derive(Debug)]
pub struct Editor {
    paths: Arc<Paths>,
    draft: Draft,
    pending: Pending,
    output: Vec<u8>,
}

/// The text that patches refer to, once it is no longer the source.
#[derive(Debug)]
struct Draft {
    text: Vec<u8>,
    scanner: Scanner,
    is_in_use: bool,
}

impl Draft {
    #[inline]
    fn or<'a>(&'a self, source: Document<'a>) -> Document<'a> {
        if self.is_in_use { self.scanner.document(&self.text) } else { source }
    }
}

impl Editor {
    /// An edit that grows a value past `bytes_max` fails.
    pub fn new(paths: Arc<Paths>, bytes_max: usize) -> Self {
        Self {
            draft: Draft { text: Vec::new(), scanner: Scanner::new(paths.clone()), is_in_use: false },
            pending: Pending::new(bytes_max),
            output: Vec::new(),
            paths,
        }
    }

    /// Forgets all edits, for the next route or record.
    #[inline]
    pub fn reset(&mut self) {
        self.draft.is_in_use = false;
        self.pending.clear();
    }

    /// A document in which the paths in `reads` show all edits so far. Other paths may not.
    #[inline]
    pub fn read<'a>(&'a mut self, source: Document<'a>, reads: &[PathId]) -> Result<Document<'a>, EditError> {
        self.settle_reads(source, reads)?;
        Ok(self.draft.or(source))
    }

    /// Calls `compute` for each value that `target` reaches, or with `None` where it could create one. `compute` appends
    /// the new value to its buffer, and may read `reads` from its document, which is as it was before this statement.
    ///
    /// Wildcards create nothing themselves. An index may add an element at the very end. Gives whether any value was
    /// reached or created.
    pub fn set<E: From<EditError>>(
        &mut self,
        source: Document,
        target: PathId,
        reads: &[PathId],
        mut compute: impl FnMut(Document, Option<Raw>, &mut Vec<u8>) -> Result<Change, E>,
    ) -> Result<bool, E> {
        self.settle_reads(source, reads)?;
        self.settle_edit(source, target)?;
        let document = self.draft.or(source);
        self.pending
            .assign(document, target, &mut |current: Option<Raw>, out: &mut Vec<u8>| compute(document, current, out))
    }

    /// Gives whether anything was there. Indexes count the elements as they were before this statement.
    pub fn remove(&mut self, source: Document, targets: &[PathId]) -> Result<bool, EditError> {
        let remove = &mut |_: Option<Raw>, _: &mut Vec<u8>| Ok::<_, EditError>(Change::Remove);
        let may_index = |&target: &PathId| self.paths.steps(target).iter().any(|step| step.index().is_some());
        if targets.len() > 1 && targets.iter().any(may_index) {
            self.settle(source)?;
            return self.pending.walk_all(self.draft.or(source), targets, |walk, root, states| {
                walk.assign(None, root, states, 0, remove)
            });
        }
        let mut matched = false;
        for &target in targets {
            self.settle_edit(source, target)?;
            matched |= self.pending.assign(self.draft.or(source), target, remove)?;
        }
        Ok(matched)
    }

    /// Removes all but the `targets` and the containers on the way to them. Gives whether any of them was there.
    pub fn keep(&mut self, source: Document, targets: &[PathId]) -> Result<bool, EditError> {
        self.settle(source)?;
        let document = self.draft.or(source);
        let found = document.root().kind();
        let matched = self.pending.walk_all(document, targets, |walk, root, states| walk.keep(root, states, 0))?;
        // `keep $..id` has no step to refuse a lone string, which would then pass whole.
        if !matched && matches!(found, Kind::Boolean | Kind::Number | Kind::String) {
            return Err(EditError::KeepsScalar { found });
        }
        Ok(matched)
    }

    /// The edited text, or `None` if no edit changed the source.
    #[inline]
    pub fn finish(&mut self, source: Document) -> Result<Option<&[u8]>, EditError> {
        if self.pending.patches.list.is_empty() {
            return Ok(self.draft.is_in_use.then_some(&self.draft.text));
        }
        self.pending.patches.write(self.draft.or(source).text, &mut self.output)?;
        Ok(Some(&self.output))
    }

    #[inline]
    fn settle_reads(&mut self, source: Document, reads: &[PathId]) -> Result<(), EditError> {
        if reads.iter().any(|&id| self.overlaps(&self.paths.path(id).nodes)) { self.settle(source) } else { Ok(()) }
    }

    #[inline]
    fn settle_edit(&mut self, source: Document, target: PathId) -> Result<(), EditError> {
        if self.pending.touched.is_empty() {
            return Ok(());
        }
        let path = self.paths.path(target);
        let reach = reach(self.draft.or(source), path);
        if self.overlaps(&path.nodes[..=reach]) { self.settle(source) } else { Ok(()) }
    }

    /// Whether the last of `nodes` holds, or lies within, a place that is touched.
    #[inline]
    fn overlaps(&self, nodes: &[NodeId]) -> bool {
        self.pending.touched.iter().any(|&(id, steps)| {
            let shared = steps.min(nodes.len() - 1);
            self.paths.path(id).nodes[shared] == nodes[shared]
        })
    }

    /// Writes the patches into a new draft.
    fn settle(&mut self, source: Document) -> Result<(), EditError> {
        if self.pending.patches.list.is_empty() {
            return Ok(());
        }
        self.pending.patches.write(self.draft.or(source).text, &mut self.output)?;
        self.pending.clear();
        std::mem::swap(&mut self.output, &mut self.draft.text);
        self.draft.is_in_use = true;
        self.draft.scanner.scan(&self.draft.text).map_err(|error| match error.fault {
            Fault::TooDeep => EditError::TooDeep,
            fault => EditError::Invalid(fault),
        })
    }
}
