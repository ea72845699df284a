//! Finds the paths by stepping through a text, without checking it.

use super::document::Found;
use crate::json::DEPTH_MAX;
use crate::json::cursor::{Children, Label, Span, value_end};
use crate::json::path::{NodeId, Paths, ROOT};

/// Which of a repeated name counts. The first allows an early stop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    First,
    Last,
}

/// Gives how many members and elements it looked at, or `None` if the text turned out not to be JSON.
pub(super) fn locate(paths: &Paths, text: &[u8], repeat: Repeat, found: &mut Found) -> Option<usize> {
    // A lone scalar is left to the full check, which tells it from text that is not JSON at all.
    let children = Children::open(text, found.spans[ROOT].start as usize)?;
    let mut locator = Locator { paths, text, repeat, found, steps: 0 };
    locator.visit(children, ROOT, true, 1).map(|_| locator.steps)
}

/// Finds the paths that go on from an array that has been found.
pub(super) fn locate_elements(paths: &Paths, text: &[u8], array: NodeId, found: &mut Found) {
    if let Some(children) = Children::open(text, found.spans[array].start as usize) {
        Locator { paths, text, repeat: Repeat::Last, found, steps: 0 }.visit(children, array, true, 1);
    }
}

struct Locator<'a> {
    paths: &'a Paths,
    text: &'a [u8],
    repeat: Repeat,
    found: &'a mut Found,
    steps: usize,
}

impl Locator<'_> {
    /// Gives the end of the container, or any later place if `may_stop` says that nothing needs it.
    fn visit(&mut self, mut children: Children, parent: NodeId, may_stop: bool, depth: usize) -> Option<usize> {
        let may_stop = may_stop && (self.repeat == Repeat::First || !children.is_object);
        let mut unseen = self.paths.nodes[parent].children.len();
        while unseen > 0 || !may_stop {
            let Some(child) = children.enter() else { return children.close() };
            self.steps += 1;
            let node = match child.label {
                Label::Name(name) if child.is_plain => self.paths.plain_child(parent, name),
                label => self.paths.child(parent, label),
            };
            let Some(node) = node.filter(|&node| self.repeat == Repeat::Last || self.found.spans[node].is_missing())
            else {
                children.at = value_end(self.text, child.value);
                continue;
            };
            self.found.forget(self.paths, node);
            unseen = unseen.saturating_sub(1);
            let place = &self.paths.nodes[node];
            children.at = match Children::open(self.text, child.value) {
                Some(inner) if !place.children.is_empty() && depth < DEPTH_MAX => {
                    // Edits need the end of every container on their way, but never follow a trusted scan.
                    let is_last = may_stop && unseen == 0 && !place.is_wanted && self.repeat == Repeat::First;
                    self.visit(inner, node, is_last, depth + 1)?
                }
                _ => value_end(self.text, child.value),
            };
            self.found.spans[node] = Span::new(child.value, children.at);
        }
        Some(self.text.len())
    }
}
