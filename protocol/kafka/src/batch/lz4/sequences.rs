//! Writes matches, and the literals between them, in LZ4's block format.

use std::arch::x86_64::*;

use super::lanes::*;
use super::matcher::{List, WINDOW_SAMPLES};

/// A token and an offset.
pub const MATCH_COST_BYTES: usize = 3;
const MATCH_BYTES_MIN: usize = 4;
/// A length from this on continues after its token.
const NIBBLE_MAX: usize = 15;
/// Up to so many literals are written with one move, whatever their number.
const SHORT_RUN_BYTES: usize = 32;
/// So much that no place of one byte needs a check.
const ROOM_BYTES: usize = 256 + SHORT_RUN_BYTES;

pub struct Sequences<'a> {
    block: &'a [u8],
    out: &'a mut [u8],
    covered: usize,
    written: usize,
    /// For each short sequence: what comes before its literals, and what after.
    heads: List,
    tails: List,
    /// A byte each for where its literals, its tail and the next sequence begin. Zero if it is not short.
    places: List,
}

impl<'a> Sequences<'a> {
    pub fn new(block: &'a [u8], out: &'a mut [u8]) -> Self {
        Self { block, out, covered: 0, written: 0, heads: [0; _], tails: [0; _], places: [0; _] }
    }

    /// Where the last match ended.
    pub fn covered(&self) -> usize {
        self.covered
    }

    /// Adds the part of each of `count` matches that is not yet covered, if enough is left. Their ends must rise.
    #[target_feature(enable = "avx2,bmi1")]
    pub fn extend(&mut self, count: usize, [starts, ends, offsets]: [&List; 3]) {
        self.lay_out(count, [starts, ends, offsets]);
        let mut at = 0;
        while let next = self.push_short(at, ends)
            && next < count
        {
            // The layout of what follows a match counts on that being written.
            let is_written = |&at: &usize| self.push(starts[at] as usize, ends[at] as usize, offsets[at] as u16);
            at = (next..count).find(is_written).map_or(count, |at| at + 1);
        }
    }

    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn lay_out(&mut self, count: usize, [starts, ends, offsets]: [&List; 3]) {
        let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
        let above = |values, limit| _mm256_cmpgt_epi32(values, splat(limit));
        let mut last_ends = splat(self.covered);
        for at in (0..count.min(WINDOW_SAMPLES)).step_by(LANES) {
            let ends = load(&ends[at..]);
            let runs = before(ends, std::mem::replace(&mut last_ends, ends));
            let starts = _mm256_max_epu32(load(&starts[at..]), runs);
            let (literals, extras) = (sub(starts, runs), sub(sub(ends, starts), splat(MATCH_BYTES_MIN)));
            let nibble = |lengths| _mm256_min_epu32(lengths, splat(NIBBLE_MAX));
            let further = |lengths| sub(lengths, splat(NIBBLE_MAX));
            let tokens = add(_mm256_slli_epi32::<4>(nibble(literals)), nibble(extras));
            store(&mut self.heads[at..], add(tokens, _mm256_slli_epi32::<8>(further(literals))));
            store(&mut self.tails[at..], add(load(&offsets[at..]), _mm256_slli_epi32::<16>(further(extras))));

            let run_places = sub(splat(1), above(literals, NIBBLE_MAX - 1));
            let tail_places = add(run_places, literals);
            let sizes = add(tail_places, sub(splat(2), above(extras, NIBBLE_MAX - 1)));
            let places = add(add(run_places, _mm256_slli_epi32::<8>(tail_places)), _mm256_slli_epi32::<16>(sizes));
            let is_long = _mm256_or_si256(above(literals, SHORT_RUN_BYTES), above(extras, NIBBLE_MAX + 254));
            let is_unfit = _mm256_or_si256(is_long, _mm256_srai_epi32::<31>(extras));
            store(&mut self.places[at..], _mm256_andnot_si256(is_unfit, places));
        }
        self.places[count] = 0;
    }

    /// Writes the sequences that are laid out from `at` on, and gives the first that is not.
    #[inline(never)]
    fn push_short(&mut self, mut at: usize, ends: &List) -> usize {
        let (mut covered, mut out) = (self.covered, &mut self.out[self.written..]);
        // Read ahead, since many hosts let no load pass a store whose address is still unknown.
        let mut next = self.places[at];
        while next != 0
            && at < WINDOW_SAMPLES
            && let Some(run) = self.block.get(covered..covered + SHORT_RUN_BYTES)
            && let Some(room) = out.first_chunk_mut::<ROOM_BYTES>()
        {
            let places = std::mem::replace(&mut next, self.places[at + 1]);
            // Each length's further byte is written regardless, and overwritten where it is not needed.
            room[..4].copy_from_slice(&self.heads[at].to_le_bytes());
            room[places as u8 as usize..][..SHORT_RUN_BYTES].copy_from_slice(run);
            room[(places >> 8) as u8 as usize..][..4].copy_from_slice(&self.tails[at].to_le_bytes());
            (covered, out) = (ends[at] as usize, &mut out[(places >> 16) as u8 as usize..]);
            at += 1;
        }
        let left = out.len();
        (self.covered, self.written) = (covered, self.out.len() - left);
        at
    }

    #[inline(never)]
    fn push(&mut self, start: usize, end: usize, offset: u16) -> bool {
        let start = start.max(self.covered);
        let Some(extra) = end.checked_sub(start + MATCH_BYTES_MIN) else { return false };
        self.written = write_sequence(self.out, self.written, &self.block[self.covered..start], Some((offset, extra)));
        self.covered = end;
        true
    }

    /// Writes the rest as literals, and gives the length of all.
    pub fn finish(self) -> usize {
        write_sequence(self.out, self.written, &self.block[self.covered..], None)
    }
}

/// `matched` is an offset, and how much longer the match is than the shortest. Gives the position after the sequence.
fn write_sequence(out: &mut [u8], at: usize, literals: &[u8], matched: Option<(u16, usize)>) -> usize {
    out[at] = (literals.len().min(NIBBLE_MAX) << 4 | matched.map_or(0, |(_, extra)| extra.min(NIBBLE_MAX))) as u8;
    let start = continue_length(out, at + 1, literals.len());
    let end = start + literals.len();
    out[start..end].copy_from_slice(literals);
    let Some((offset, extra)) = matched else { return end };
    out[end..][..2].copy_from_slice(&offset.to_le_bytes());
    continue_length(out, end + 2, extra)
}

fn continue_length(out: &mut [u8], at: usize, length: usize) -> usize {
    let Some(rest) = length.checked_sub(NIBBLE_MAX) else { return at };
    out[at..][..rest / 255].fill(255);
    out[at + rest / 255] = (rest % 255) as u8;
    at + rest / 255 + 1
}
