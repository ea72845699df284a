//! Follows several paths, and every way that `..name` can match, in one descent.

use std::ops::Range;

use super::cursor::Label;
use super::path::Step;

/// One way in which a path has reached a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    /// Which of the caller's paths.
    pub path: usize,
    /// How many of its steps are taken.
    pub taken: usize,
}

/// The states of each value from where the descent began to where it is now.
#[derive(Debug, Default)]
pub(super) struct States {
    pub stack: Vec<State>,
}

impl States {
    /// Replaces all above `parent` with the states of its child `label`, and gives their place.
    #[inline(always)]
    pub fn enter<'s>(
        &mut self,
        parent: Range<usize>,
        label: Label,
        steps_of: impl Fn(usize) -> &'s [Step],
    ) -> Range<usize> {
        let start = parent.end;
        self.stack.truncate(start);
        for place in parent {
            let state = self.stack[place];
            let Some(step) = steps_of(state.path).get(state.taken) else { continue };
            // States are in order, so a twin can only be the last one pushed.
            if matches!(step, Step::Anywhere(_)) && self.stack[start..].last() != Some(&state) {
                self.stack.push(state);
            }
            if step.matches(label) {
                self.stack.push(State { taken: state.taken + 1, ..state });
            }
        }
        start..self.stack.len()
    }
}
