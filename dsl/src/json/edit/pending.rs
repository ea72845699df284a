//! The edits that are not written yet, and the choice between going straight to a place and walking to it.

use std::ops::Range;

use super::assign::{self, Compute, Gap};
use super::parents::Parents;
use super::patch::Patches;
use super::walk::{Walk, check_shape};
use super::{Change, EditError};
use crate::json::cursor::{member_start, skip_space_back};
use crate::json::path::{Path, PathId, ROOT};
use crate::json::raw::Kind;
use crate::json::scan::Document;
use crate::json::states::States;

#[derive(Debug)]
pub(super) struct Pending {
    pub patches: Patches,
    /// The places that the patches change: a path, and how many of its steps lead there.
    pub touched: Vec<(PathId, usize)>,
    parents: Parents,
    states: States,
}

/// How many steps lead to the place that an edit of `path` depends on and may change: its value, or else the array
/// that it would lengthen or the first parent that it would create. `Parents` lets paths of names share those.
#[inline]
pub(super) fn reach(document: Document, path: &Path) -> usize {
    if document.found.has_repeats {
        return 0;
    }
    if path.is_all_names() {
        return path.steps.len();
    }
    let present = document.steps_present(path);
    let start = document.found.spans[path.nodes[present]].start as usize;
    if present < path.fixed_steps() && Kind::at(document.text, start) == Kind::Object { present + 1 } else { present }
}

impl Pending {
    pub fn new(bytes_max: usize) -> Self {
        Self {
            patches: Patches::new(bytes_max),
            touched: Vec::new(),
            parents: Parents::default(),
            states: States::default(),
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.patches.clear();
        self.touched.clear();
        self.parents.clear();
    }

    /// Sets or removes one path, going straight to its place where the scan has found it.
    pub fn assign<E: From<EditError>>(
        &mut self,
        document: Document,
        target: PathId,
        compute: &mut impl Compute<E>,
    ) -> Result<bool, E> {
        let (text, targets) = (document.text, &[target]);
        if document.found.has_repeats {
            return self.walk_all(document, targets, |walk, root, states| walk.assign(None, root, states, 0, compute));
        }
        let path = document.paths.path(target);
        let present = document.steps_present(path);
        let span_at = |steps: usize| document.found.spans[path.nodes[steps]];
        let (start, end) = (span_at(present).start as usize, span_at(present).end as usize);
        let mut touched = reach(document, path);
        let matched = match path.steps.get(present) {
            None => {
                let parent = present.checked_sub(1).map(|steps| Kind::at(text, span_at(steps).start as usize));
                let child_start = || Some(if parent? == Kind::Object { member_start(text, start) } else { start });
                let change = assign::replace(&mut self.patches, text, start..end, child_start, compute)?;
                // Later elements move up.
                touched -= usize::from(change == Change::Remove && parent == Some(Kind::Array));
                true
            }
            Some(step) if path.is_all_names() => {
                let kind = Kind::at(text, start);
                check_shape(step, present, kind)?;
                let gap = match kind {
                    Kind::Null => Gap::Null { at: start },
                    _ => Gap::Object { at: skip_space_back(text, end - 1) },
                };
                self.parents.create(&mut self.patches, path, present, gap, compute)?
            }
            Some(_) => {
                let mut walk = self.walk(document, targets);
                let states = walk.begin(present);
                walk.assign(None, start, states, present, compute)?;
                walk.matches > 0
            }
        };
        if matched {
            self.touched.push((target, touched));
        }
        Ok(matched)
    }

    /// Walks the whole document, which then counts as touched.
    pub fn walk_all<E>(
        &mut self,
        document: Document,
        targets: &[PathId],
        run: impl FnOnce(&mut Walk, usize, Range<usize>) -> Result<usize, E>,
    ) -> Result<bool, E> {
        self.touched.extend(targets.first().map(|&target| (target, 0)));
        let mut walk = self.walk(document, targets);
        let states = walk.begin(0);
        run(&mut walk, document.found.spans[ROOT].start as usize, states)?;
        Ok(walk.matches > 0)
    }

    fn walk<'a>(&'a mut self, document: Document<'a>, targets: &'a [PathId]) -> Walk<'a> {
        let Self { patches, states, .. } = self;
        Walk { text: document.text, paths: document.paths, targets, states, patches, matches: 0 }
    }
}
