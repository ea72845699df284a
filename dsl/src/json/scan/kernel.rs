//! The fast scan. After the lexer, a second pass pairs the brackets and follows the paths.

use std::hint::select_unpredictable;
use std::ops::ControlFlow::{self, Break, Continue};

use super::document::Found;
use super::level::Bits;
use super::lex::{Marks, Probe, lex};
use super::locate::locate_elements;
use crate::json::cursor::{Label, Span, member_start, skip_space, skip_space_back};
use crate::json::path::{NodeId, Paths, ROOT};

/// Stops are listed in batches, since a loop over each word's bits would mispredict on every word.
const BATCH: usize = 192;

#[derive(Debug)]
pub(super) struct Scratch {
    probes: Option<Vec<Probe>>,
    marks: Vec<u64>,
    stops: Box<[u32; BATCH + 64]>,
}

impl Scratch {
    pub fn new(paths: &Paths) -> Self {
        Self { probes: Probe::for_paths(paths), marks: Vec::new(), stops: Box::new([0; _]) }
    }
}

pub(super) struct Job<'a> {
    pub paths: &'a Paths,
    pub text: &'a [u8],
    /// Already holds the root's span.
    pub found: &'a mut Found,
    pub scratch: &'a mut Scratch,
}

impl Job<'_> {
    /// Gives true if the text is JSON and its paths are found. False covers what is left to the slow scan: faults, a
    /// lone scalar, and nesting deeper than about 60 levels.
    #[inline(always)]
    pub fn run<B: Bits>(self) -> bool {
        let Self { paths, text, found, scratch } = self;
        let root = found.spans[ROOT];
        let value = root.of(text);
        let Some(&opener @ (b'{' | b'[')) = value.first() else { return false };
        let Some(marks) = lex::<B>(value, scratch.probes.as_deref(), &mut scratch.marks) else { return false };

        let words = &marks.stops[..value.len().div_ceil(64)];
        let (open, node_open) = (OUTSIDE, push(OUTSIDE, opener));
        let offset = root.start as usize;
        let mut pass = Pass { paths, text, value, offset, marks, found, open, node: ROOT, node_open, faults: 0 };
        let (mut word, mut count) = (0, 0);
        while word < words.len() {
            while word < words.len() && count < BATCH {
                let is_last = word + 1 == words.len();
                let padding = select_unpredictable(is_last, value.len().wrapping_neg() % 64, 0);
                let stops = words[word] & (!0 >> padding);
                let Some(out) = scratch.stops[count..].first_chunk_mut() else { return false };
                B::places(stops, 64 * word as u32, out);
                count += stops.count_ones() as usize;
                word += 1;
            }
            for &stop in &scratch.stops[..count] {
                if let Break(is_valid) = pass.visit(stop as usize) {
                    return is_valid;
                }
            }
            count = 0;
        }
        false
    }
}

/// Whether a valid value could be one that is left to the slow scan. Otherwise only its speed would show the mistake.
pub(super) fn may_decline(value: &[u8]) -> bool {
    !b"{[".contains(&value[0]) || value.iter().filter(|byte| b"{[".contains(byte)).count() > 60
}

/// The open containers, a bit each with 1 for an object, below a leading 1. So deeper is greater, until it overflows
/// into the sign.
type Stack = i64;

/// The lexer takes the document for an element of an array.
const OUTSIDE: Stack = 0b10;

#[inline(always)]
fn push(stack: Stack, opener: u8) -> Stack {
    stack << 1 | Stack::from(opener >> 5 & 1)
}

struct Pass<'a> {
    paths: &'a Paths,
    text: &'a [u8],
    /// The part of the text that the marks cover, and where it begins.
    value: &'a [u8],
    offset: usize,
    marks: Marks<'a>,
    found: &'a mut Found,
    open: Stack,
    /// The innermost open container that is on a path, and the stack directly within it.
    node: NodeId,
    node_open: Stack,
    /// Its lowest bit is set once a bracket has been met in the wrong kind of container.
    faults: u64,
}

impl Pass<'_> {
    #[inline(always)]
    fn visit(&mut self, at: usize) -> ControlFlow<bool> {
        let byte = self.value[at];
        if byte == b':' {
            return if self.open == self.node_open { self.member(at) } else { Continue(()) };
        }
        self.faults |= self.marks.in_object[at / 64] >> (at % 64) ^ self.open as u64;
        let is_opener = byte & 2 != 0;
        self.open = select_unpredictable(is_opener, push(self.open, byte), self.open >> 1);
        if self.open < self.node_open { self.leave(at + 1) } else { Continue(()) }
    }

    #[inline(always)]
    fn member(&mut self, colon: usize) -> ControlFlow<bool> {
        let start = skip_space(self.value, colon + 1);
        let closing_quote = skip_space_back(self.value, colon) - 1;
        let mark = mark_before(self.marks.name_starts, closing_quote);
        let child = if self.value[mark] == b'"' {
            self.paths.plain_child(self.node, &self.value[mark + 1..closing_quote])
        } else {
            self.paths.child(self.node, Label::Name(&self.value[member_start(self.value, start) + 1..closing_quote]))
        };
        let Some(child) = child else { return Continue(()) };
        self.found.forget(self.paths, child);
        let end = match self.value.get(start) {
            Some(&opener @ (b'{' | b'[')) => {
                (self.node, self.node_open) = (child, push(self.open, opener));
                if self.node_open < 0 {
                    return Break(false);
                }
                self.value.len()
            }
            _ => skip_space_back(self.value, mark_from(self.marks.value_ends, start).min(self.value.len())),
        };
        self.found.spans[child] = Span::new(self.offset + start, self.offset + end);
        Continue(())
    }

    #[inline(always)]
    fn leave(&mut self, end: usize) -> ControlFlow<bool> {
        if self.open < 0 {
            return Break(false);
        }
        self.found.spans[self.node].end = (self.offset + end) as u32;
        let node = &self.paths.nodes[self.node];
        if self.node_open & 1 == 0 && !node.children.is_empty() {
            locate_elements(self.paths, self.text, self.node, self.found);
        }
        if self.node == ROOT {
            return Break(end == self.value.len() && self.faults & 1 == 0);
        }
        (self.node, self.node_open) = (node.parent, self.open);
        Continue(())
    }
}

/// The last set bit below `at`, or 0.
#[inline(always)]
fn mark_before(words: &[u64], at: usize) -> usize {
    let mut index = at / 64;
    let mut word = words[index] & !(!0 << (at % 64));
    // Most names begin in this word or the one before, and which of the two is not predictable.
    let step_back = word == 0 && index > 0;
    word = select_unpredictable(step_back, words[index.saturating_sub(1)], word);
    index -= usize::from(step_back);
    while word == 0 && index > 0 {
        index -= 1;
        word = words[index];
    }
    64 * index + (word | 1).ilog2() as usize
}

/// The first set bit at or above `at`, or a place past the end.
#[inline(always)]
fn mark_from(words: &[u64], at: usize) -> usize {
    let last = words.len() - 1;
    let mut index = last.min(at / 64);
    let mut word = words[index] & (!0 << (at % 64));
    let step_on = word == 0 && index < last;
    word = select_unpredictable(step_on, words[last.min(index + 1)], word);
    index += usize::from(step_on);
    while word == 0 && index < last {
        index += 1;
        word = words[index];
    }
    64 * index + word.trailing_zeros() as usize
}
