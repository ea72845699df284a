//! The second pass: pairs the brackets, and follows the trie through the members that the lexer picked.

use std::hint::select_unpredictable;

use super::document::Found;
use super::leap::{Pick, Stack, leap};
use super::locate::locate_elements;
use super::marks::Marks;
use super::spelling::Spelling;
use crate::json::cursor::{Label, Span, member_start, skip_space, skip_space_back};
use crate::json::path::{NodeId, Paths, ROOT};

/// The lexer takes the document for an element of an array.
const OUTSIDE: Stack = 0b10;

#[inline(always)]
fn push(stack: Stack, opener: u8) -> Stack {
    stack << 1 | Stack::from(opener >> 5 & 1)
}

pub(super) struct Follower<'a> {
    paths: &'a Paths,
    spellings: &'a [Box<[Spelling]>],
    text: &'a [u8],
    /// The part of the text that the marks cover, and where it begins.
    value: &'a [u8],
    offset: usize,
    marks: &'a Marks<'a>,
    found: &'a mut Found,
    /// The innermost open container that is on a path, and the stack directly within it.
    node: NodeId,
    node_open: Stack,
}

impl<'a> Follower<'a> {
    /// The root must be a container that the lexer has passed.
    #[inline(always)]
    pub fn new(
        paths: &'a Paths,
        spellings: &'a [Box<[Spelling]>],
        text: &'a [u8],
        marks: &'a Marks,
        found: &'a mut Found,
    ) -> Self {
        let (value, offset) = (found.spans[ROOT].of(text), found.spans[ROOT].start as usize);
        Self { paths, spellings, text, value, offset, marks, found, node: ROOT, node_open: push(OUTSIDE, value[0]) }
    }

    /// Goes through the stops, 64 bytes at a time, and says whether the brackets pair up.
    ///
    /// Its rarer steps are kept out of line, so that the loop has the registers to itself.
    #[inline(always)]
    pub fn run(&mut self, pick: Option<impl Pick>) -> bool {
        let (marks, length) = (self.marks, self.value.len());
        let (stops, in_object) = (marks.stops.words(length), marks.in_object.words(length));
        let (openers, others) = (marks.openers.words(length), marks.others.words(length));
        let mut open = OUTSIDE;
        for index in 0..stops.len() {
            let (openers, others) = (u64::from_le_bytes(openers[index]), u64::from_le_bytes(others[index]));
            let (mut stops, in_object) = (u64::from_le_bytes(stops[index]), u64::from_le_bytes(in_object[index]));
            if let Some(pick) = pick
                && let Some(after) = leap(open, self.node_open, [openers, others, in_object], pick)
            {
                open = after;
                continue;
            }
            while stops != 0 {
                let place = stops.trailing_zeros() as usize;
                let stop = 64 * index + place;
                stops &= stops - 1;
                if (openers | others) >> place & 1 == 0 {
                    if open == self.node_open && !self.member(stop) {
                        return false;
                    }
                    continue;
                }
                if (in_object >> place ^ open as u64) & 1 != 0 {
                    return false;
                }
                let deeper = open << 1 | (others >> place & 1) as Stack;
                open = select_unpredictable(openers >> place & 1 != 0, deeper, open >> 1);
                if open < self.node_open && (open < 0 || !self.leave(stop + 1)) {
                    return open == OUTSIDE && stop + 1 == length;
                }
            }
        }
        false
    }

    /// Notes a member of `node`, if it is on a path. Gives false if it is too deep for the stack.
    #[inline(never)]
    fn member(&mut self, colon: usize) -> bool {
        let value = self.value;
        let usual = self.spellings[self.node].iter().find(|spelling| spelling.ends_at(value, colon));
        let Some(child) = usual.map(|spelling| spelling.node).or_else(|| self.look_up(colon)) else { return true };
        let start = skip_space(value, colon + 1);
        self.found.forget(self.paths, child);
        let end = if let Some(&opener @ (b'{' | b'[')) = value.get(start) {
            (self.node, self.node_open) = (child, push(self.node_open, opener));
            value.len()
        } else {
            skip_space_back(value, self.marks.value_ends.first_from(start, value.len()))
        };
        self.found.spans[child] = Span::new(self.offset + start, self.offset + end);
        self.node_open > 0
    }

    #[inline(never)]
    fn look_up(&self, colon: usize) -> Option<NodeId> {
        let value = self.value;
        let closing_quote = skip_space_back(value, colon) - 1;
        match &value[self.marks.name_starts.last_before(closing_quote)..closing_quote] {
            [b'"', name @ ..] => self.paths.plain_child(self.node, name),
            _ => self.paths.child(self.node, Label::Name(&value[member_start(value, colon + 1) + 1..closing_quote])),
        }
    }

    /// Notes the end of `node`. Gives false if that was the root.
    #[inline(never)]
    fn leave(&mut self, end: usize) -> bool {
        self.found.spans[self.node].end = (self.offset + end) as u32;
        let node = &self.paths.nodes[self.node];
        if self.node_open & 1 == 0 && !node.children.is_empty() {
            locate_elements(self.paths, self.text, self.node, self.found);
        }
        let is_inner = self.node != ROOT;
        (self.node, self.node_open) = (node.parent, self.node_open >> 1);
        is_inner
    }
}
