//! Writes matches, and the literals between them, as an LZ4 or snappy block.

use std::arch::x86_64::*;

use super::Format;
use super::lanes::*;
use super::matcher::{List, Matches, WINDOW_SAMPLES};
use crate::batch::codec::MATCH_BYTES_MIN;

/// Up to so many literals are written with one move, whatever their number, and twice as many with two.
const MOVE_BYTES: usize = 16;
const SHORT_RUN_BYTES: usize = 2 * MOVE_BYTES;
/// So much that no place of one byte needs a check.
const ROOM_BYTES: usize = 256 + SHORT_RUN_BYTES;

pub struct Sequences<'a> {
    format: Format,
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
    pub fn new(format: Format, block: &'a [u8], out: &'a mut [u8]) -> Self {
        Self { format, block, out, covered: 0, written: 0, heads: [0; _], tails: [0; _], places: [0; _] }
    }

    /// Where the last match ended.
    pub fn covered(&self) -> usize {
        self.covered
    }

    /// Adds the part of each of `count` matches that is not yet covered, if enough is left. Their ends must rise.
    #[target_feature(enable = "avx2,bmi1")]
    pub fn extend(&mut self, count: usize, found: &Matches) {
        match self.format {
            Format::Lz4 => self.lay_out::<true>(count, found),
            Format::Snappy => self.lay_out::<false>(count, found),
        }
        let mut at = 0;
        while let next = self.push_short(at, &found.ends)
            && next < count
        {
            // The layout of what follows a match counts on that being written.
            let is_written = |&at: &usize| self.push(found.start_and_offset(at), found.ends[at] as usize);
            at = (next..count).find(is_written).map_or(count, |at| at + 1);
        }
    }

    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn lay_out<const IS_LZ4: bool>(&mut self, count: usize, found: &Matches) {
        let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
        let format = if IS_LZ4 { Format::Lz4 } else { Format::Snappy };
        let mut last_ends = splat(self.covered);
        for at in (0..count.min(WINDOW_SAMPLES)).step_by(LANES) {
            let ends = load(&found.ends[at..]);
            let runs = before(ends, std::mem::replace(&mut last_ends, ends));
            let starts = _mm256_max_epu32(found.starts(at), runs);
            let (literals, extras) = (sub(starts, runs), sub(sub(ends, starts), splat(MATCH_BYTES_MIN)));
            let layout = format.lay_out(literals, extras, _mm256_and_si256(load(&found.origins[at..]), splat(0xffff)));
            store(&mut self.heads[at..], layout.heads);
            store(&mut self.tails[at..], layout.tails);

            let tail_places = add(layout.head_bytes, literals);
            let sizes = add(tail_places, layout.tail_bytes);
            let places =
                add(add(layout.head_bytes, _mm256_slli_epi32::<8>(tail_places)), _mm256_slli_epi32::<16>(sizes));
            let is_long = _mm256_or_si256(_mm256_cmpgt_epi32(literals, splat(SHORT_RUN_BYTES)), layout.is_long);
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
            // Each piece is written at its longest, and the next overwrites what is too much.
            room[..4].copy_from_slice(&self.heads[at].to_le_bytes());
            let (run_place, tail_place) = (places as u8 as usize, (places >> 8) as u8 as usize);
            room[run_place..][..MOVE_BYTES].copy_from_slice(&run[..MOVE_BYTES]);
            if tail_place > MOVE_BYTES + 1 {
                room[run_place + MOVE_BYTES..][..MOVE_BYTES].copy_from_slice(&run[MOVE_BYTES..]);
            }
            room[tail_place..][..4].copy_from_slice(&self.tails[at].to_le_bytes());
            (covered, out) = (ends[at] as usize, &mut out[(places >> 16) as u8 as usize..]);
            at += 1;
        }
        let left = out.len();
        (self.covered, self.written) = (covered, self.out.len() - left);
        at
    }

    #[inline(never)]
    fn push(&mut self, (start, offset): (usize, u16), end: usize) -> bool {
        let start = start.max(self.covered);
        let Some(extra) = end.checked_sub(start + MATCH_BYTES_MIN) else { return false };
        self.written =
            self.format.write(self.out, self.written, &self.block[self.covered..start], Some((offset, extra)));
        self.covered = end;
        true
    }

    /// Writes the rest as literals, and gives the length of all.
    pub fn finish(self) -> usize {
        self.format.write(self.out, self.written, &self.block[self.covered..], None)
    }
}
