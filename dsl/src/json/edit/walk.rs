//! Edits that have to look through the text: wildcards, repeated names and `keep`. Each reads it once.

use std::ops::Range;

use super::EditError;
use super::assign::{self, Compute, Gap};
use super::patch::Patches;
use crate::json::DEPTH_MAX;
use crate::json::cursor::{Children, value_end};
use crate::json::path::{PathId, Paths, Step};
use crate::json::raw::Kind;
use crate::json::states::{State, States};

/// Refuses a step that meets a value, other than null, of the wrong kind.
#[inline]
pub(super) fn check_shape(step: &Step, taken: usize, found: Kind) -> Result<(), EditError> {
    match step.needs_instead_of(found) {
        Some(needed) if found != Kind::Null => Err(EditError::WrongShape { steps_taken: taken, needed, found }),
        _ => Ok(()),
    }
}

pub(super) struct Walk<'a> {
    pub text: &'a [u8],
    pub paths: &'a Paths,
    pub targets: &'a [PathId],
    pub states: &'a mut States,
    pub patches: &'a mut Patches,
    /// How many values the paths have reached or created.
    pub matches: usize,
}

impl<'a> Walk<'a> {
    /// Starts all targets with `taken` steps behind them.
    pub fn begin(&mut self, taken: usize) -> Range<usize> {
        self.states.stack.clear();
        self.states.stack.extend((0..self.targets.len()).map(|path| State { path, taken }));
        0..self.targets.len()
    }

    /// Sets or removes all that the states lead to within the value at `start`, and gives its end.
    /// Where one match holds another, only the outer is computed, since its answer replaces both.
    pub fn assign<E: From<EditError>>(
        &mut self,
        child_start: Option<usize>,
        start: usize,
        states: Range<usize>,
        depth: usize,
        compute: &mut impl Compute<E>,
    ) -> Result<usize, E> {
        if self.has_arrived(states.clone()) {
            let end = value_end(self.text, start);
            assign::replace(self.patches, self.text, start..end, || child_start, compute)?;
            return Ok(end);
        }
        // Of several ways to reach this value, the one nearest its end may create what is missing.
        let ahead = self.states.stack[states.clone()].last().map_or(&[][..], |&state| self.steps_ahead(state));
        let Some(mut children) = self.open(start, states.clone(), depth)? else {
            if !ahead.is_empty() && Kind::at(self.text, start) == Kind::Null {
                self.matches += usize::from(assign::create(self.patches, Gap::Null { at: start }, ahead, compute)?);
            }
            return Ok(value_end(self.text, start));
        };
        let mut may_create = ahead.iter().all(Step::is_fixed);
        while let Some(child) = children.enter() {
            let inner = self.states.enter(states.clone(), child.label, |path| self.paths.steps(self.targets[path]));
            may_create = may_create && (inner.is_empty() || !ahead[0].matches(child.label));
            children.at = if self.leads_nowhere(inner.clone(), child.value) {
                value_end(self.text, child.value)
            } else {
                self.assign(Some(child.start), child.value, inner, depth + 1, compute)?
            };
        }
        if may_create {
            let gap = match Kind::at(self.text, start) {
                Kind::Object => Gap::Object { at: children.at },
                _ => Gap::Array { at: children.at, length: children.count },
            };
            self.matches += usize::from(assign::create(self.patches, gap, ahead, compute)?);
        }
        Ok(children.close().unwrap_or(self.text.len()))
    }

    /// Removes from the value at `start` all that no state leads to or through, and gives its end.
    pub fn keep(&mut self, start: usize, states: Range<usize>, depth: usize) -> Result<usize, EditError> {
        let children = if self.has_arrived(states.clone()) { None } else { self.open(start, states.clone(), depth)? };
        let Some(mut children) = children else { return Ok(value_end(self.text, start)) };
        while let Some(child) = children.enter() {
            let (patches, matches) = (self.patches.list.len(), self.matches);
            let inner = self.states.enter(states.clone(), child.label, |path| self.paths.steps(self.targets[path]));
            // A container that a path names stays, even if emptied. One that `..` only searches stays if it has a match.
            let is_named = self.states.stack[inner.clone()]
                .iter()
                .any(|&state| !matches!(self.steps_ahead(state), [Step::Anywhere(_), ..]));
            children.at = self.keep(child.value, inner, depth + 1)?;
            if !is_named && self.matches == matches {
                self.patches.list.truncate(patches);
                self.patches.remove(child.start..children.at);
            }
        }
        Ok(children.close().unwrap_or(self.text.len()))
    }

    /// Whether there are no states, or only a `..` that would search a scalar. That is most values, and is worth a shortcut.
    #[inline]
    fn leads_nowhere(&self, states: Range<usize>, start: usize) -> bool {
        match self.states.stack[states] {
            [] => true,
            [state] => {
                matches!(self.steps_ahead(state), [Step::Anywhere(_), ..]) && Children::open(self.text, start).is_none()
            }
            _ => false,
        }
    }

    #[inline]
    fn steps_ahead(&self, state: State) -> &'a [Step] {
        &self.paths.steps(self.targets[state.path])[state.taken..]
    }

    /// Whether some path ends at this value, which then counts as a match.
    #[inline]
    fn has_arrived(&mut self, states: Range<usize>) -> bool {
        let has_arrived = self.states.stack[states].iter().any(|&state| self.steps_ahead(state).is_empty());
        self.matches += usize::from(has_arrived);
        has_arrived
    }

    /// The children of the value at `start`, if it has any and some state goes on into them.
    #[inline]
    fn open(&self, start: usize, states: Range<usize>, depth: usize) -> Result<Option<Children<'a>>, EditError> {
        for &state in &self.states.stack[states.clone()] {
            check_shape(&self.steps_ahead(state)[0], state.taken, Kind::at(self.text, start))?;
        }
        match Children::open(self.text, start).filter(|_| !states.is_empty()) {
            Some(_) if depth == DEPTH_MAX => Err(EditError::TooDeep),
            children => Ok(children),
        }
    }
}
