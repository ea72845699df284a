//! The fast scan: the lexer over the whole text, and then the follower over the places that it marked.

use std::hint::black_box;
use std::mem::MaybeUninit;

use super::document::Found;
use super::follow::Follower;
use super::leap::Pick;
use super::level::Bits;
use super::lex::{Probe, lex};
use super::marks::Marks;
use super::spelling::Spelling;
use crate::json::path::{Paths, ROOT};

#[derive(Debug)]
pub(super) struct Scratch {
    probes: Option<Vec<Probe>>,
    spellings: Vec<Box<[Spelling]>>,
    marks: Vec<u8>,
}

impl Scratch {
    pub fn new(paths: &Paths) -> Self {
        Self { probes: Probe::for_paths(paths), spellings: Spelling::for_paths(paths), marks: Vec::new() }
    }
}

pub(super) struct Job<'a> {
    pub paths: &'a Paths,
    pub text: &'a [u8],
    /// Already holds the root's span.
    pub found: &'a mut Found,
    pub scratch: &'a mut Scratch,
}

#[repr(align(64))]
struct CacheLine {
    _content: MaybeUninit<u8>,
}

impl Job<'_> {
    /// Gives true if the text is JSON and its paths are found. False covers what is left to the slow scan: faults, a
    /// lone scalar, and nesting deeper than 61 levels.
    #[inline(always)]
    pub fn run<B: Bits>(self, pick: Option<impl Pick>) -> bool {
        // Without an aligned local the compiler spills vectors across cache lines.
        black_box(&mut CacheLine { _content: MaybeUninit::uninit() });
        let Self { paths, text, found, scratch } = self;
        let value = found.spans[ROOT].of(text);
        if !matches!(value, [b'{' | b'[', ..]) {
            return false;
        }
        let (mut marks, probes) = (Marks::new(value.len(), &mut scratch.marks), scratch.probes.as_deref());
        let is_sound = if value.len() <= B::BYTES {
            lex::<B, true>(value, probes, &mut marks)
        } else {
            lex::<B, false>(value, probes, &mut marks)
        };
        if !is_sound {
            return false;
        }
        marks.stops.end_at(value.len());

        Follower::new(paths, &scratch.spellings, text, &marks, found).run(pick)
    }
}

/// Whether a valid value could be one that is left to the slow scan. Otherwise only its speed would show the mistake.
pub(super) fn may_decline(value: &[u8]) -> bool {
    !b"{[".contains(&value[0]) || value.iter().filter(|byte| b"{[".contains(byte)).count() > 60
}
