//! What a scan found, and how rules read it.

use crate::json::cursor::Span;
use crate::json::path::{NodeId, Path, PathId, Paths, ROOT};
use crate::json::raw::{Kind, Raw};
use crate::json::select::Selector;

#[derive(Debug)]
pub(in crate::json) struct Found {
    /// The value at each node of the trie.
    pub spans: Box<[Span]>,
    /// Some node's name came twice, so an edit has more to reach than `spans` shows.
    pub has_repeats: bool,
}

impl Found {
    pub fn new(paths: &Paths) -> Self {
        Self { spans: vec![Span::MISSING; paths.nodes.len()].into(), has_repeats: false }
    }

    #[inline]
    pub fn reset(&mut self, root: Span) {
        self.spans.fill(Span::MISSING);
        self.spans[ROOT] = root;
        self.has_repeats = false;
    }

    /// Called on meeting `node`'s name, which hides all that an earlier member of that name held.
    #[inline]
    pub fn forget(&mut self, paths: &Paths, node: NodeId) {
        if !self.spans[node].is_missing() {
            self.forget_repeat(paths, node);
        }
    }

    #[cold]
    fn forget_repeat(&mut self, paths: &Paths, node: NodeId) {
        self.has_repeats = true;
        self.spans[node] = Span::MISSING;
        for &child in &paths.nodes[node].children {
            self.forget(paths, child);
        }
    }
}

/// A scanned text.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub(in crate::json) text: &'a [u8],
    pub(in crate::json) paths: &'a Paths,
    pub(in crate::json) found: &'a Found,
}

impl<'a> Document<'a> {
    /// All of it, with any byte order mark and outer white space.
    #[inline]
    pub fn text(self) -> &'a [u8] {
        self.text
    }

    #[inline]
    pub fn root(self) -> Raw<'a> {
        Raw::new(self.found.spans[ROOT].of(self.text))
    }

    /// The value at a path, or, if it has wildcards, at the steps before the first of them.
    #[inline(always)]
    pub fn get(self, id: PathId) -> Option<Raw<'a>> {
        let path = self.paths.path(id);
        let span = self.found.spans[path.base];
        let is_there = !span.is_missing() && self.steps_present(path) == path.fixed_steps();
        is_there.then(|| Raw::new(span.of(self.text)))
    }

    /// Every value that a path leads to, in the order of the text.
    pub fn select<'s>(self, id: PathId, selector: &'s mut Selector) -> impl Iterator<Item = Raw<'a>> + use<'a, 's> {
        let path = self.paths.path(id);
        self.get(id).map(|base| selector.select(base, &path.steps[path.fixed_steps()..])).into_iter().flatten()
    }

    /// How many of a path's fixed steps lead to a value.
    #[inline(always)]
    pub(in crate::json) fn steps_present(self, path: &Path) -> usize {
        let known = if self.found.spans[path.base].is_missing() { 0 } else { path.named_steps };
        if known == path.fixed_steps() { known } else { self.steps_present_after(path, known) }
    }

    #[inline(never)]
    fn steps_present_after(self, path: &Path, known: usize) -> usize {
        let is_absent = |&step: &usize| {
            let parent = Kind::at(self.text, self.found.spans[path.nodes[step]].start as usize);
            self.found.spans[path.nodes[step + 1]].is_missing() || path.steps[step].needs_instead_of(parent).is_some()
        };
        (known..path.fixed_steps()).find(is_absent).unwrap_or(path.fixed_steps())
    }
}
