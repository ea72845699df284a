//! Reads through `[*]` and `..name`.

use std::ops::Range;

use super::DEPTH_MAX;
use super::cursor::{Children, Label, Span, value_end};
use super::path::Step;
use super::raw::Raw;
use super::states::{State, States};
use super::string::unescape;

/// Scratch space for wildcard reads.
#[derive(Debug, Default)]
pub struct Selector {
    states: States,
    matches: Vec<Span>,
    /// Of the objects now open, the members that hold a match or come after one.
    members: Vec<Member>,
    /// Their names, unescaped.
    names: Vec<u8>,
}

#[derive(Debug)]
struct Member {
    name: Range<usize>,
    matches: Range<usize>,
}

impl Selector {
    /// The values that `steps` lead to, in the order of the text. Of a repeated name only the last is looked into.
    pub fn select<'a>(&mut self, value: Raw<'a>, steps: &[Step]) -> impl Iterator<Item = Raw<'a>> + use<'a, '_> {
        let text = value.bytes();
        self.matches.clear();
        self.states.stack.clear();
        self.states.stack.push(State { path: 0, taken: 0 });
        self.visit(text, 0, steps, 0..1, 0);
        self.matches.iter().filter(|span| !span.is_missing()).map(move |span| Raw::new(span.of(text)))
    }

    /// Gives the end of the value at `start`.
    fn visit(&mut self, text: &[u8], start: usize, steps: &[Step], states: Range<usize>, depth: usize) -> usize {
        let here = &self.states.stack[states.clone()];
        let goes_on = depth < DEPTH_MAX && here.first().is_some_and(|state| state.taken < steps.len());
        let own_match = here.last().is_some_and(|state| state.taken == steps.len()).then(|| {
            self.matches.push(Span::MISSING);
            self.matches.len() - 1
        });
        let end = match Children::open(text, start) {
            Some(children) if goes_on => self.visit_children(text, children, steps, states, depth),
            _ => value_end(text, start),
        };
        if let Some(place) = own_match {
            self.matches[place] = Span::new(start, end);
        }
        end
    }

    fn visit_children(
        &mut self,
        text: &[u8],
        mut children: Children,
        steps: &[Step],
        states: Range<usize>,
        depth: usize,
    ) -> usize {
        let (first_match, first_member, first_name) = (self.matches.len(), self.members.len(), self.names.len());
        while let Some(child) = children.enter() {
            let before = self.matches.len();
            let inner = self.states.enter(states.clone(), child.label, |_| steps);
            // Only a member that the path enters can repeat one that it has entered.
            let is_entered = !inner.is_empty();
            children.at = if is_entered {
                self.visit(text, child.value, steps, inner, depth + 1)
            } else {
                value_end(text, child.value)
            };
            if let Label::Name(spelling) = child.label
                && is_entered
                && self.matches.len() > first_match
            {
                let name = self.names.len();
                unescape(spelling, &mut self.names);
                self.members.push(Member { name: name..self.names.len(), matches: before..self.matches.len() });
            }
        }
        self.hide_repeats(first_member);
        self.members.truncate(first_member);
        self.names.truncate(first_name);
        children.close().unwrap_or(text.len())
    }

    fn hide_repeats(&mut self, first_member: usize) {
        let name = |member: &Member| &self.names[member.name.clone()];
        let members = &mut self.members[first_member..];
        members.sort_unstable_by_key(|member| (name(member), member.matches.start, member.matches.end));
        for pair in members.windows(2) {
            if name(&pair[0]) == name(&pair[1]) {
                self.matches[pair[0].matches.clone()].fill(Span::MISSING);
            }
        }
    }
}
