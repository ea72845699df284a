//! Finds matches with AVX2.
//!
//! The usual encoder takes one match after another, and mispredicts a branch or two for each. This one takes a few
//! kilobytes through several passes that hardly branch, each out of line so that it has the registers to itself. A hash
//! only proposes a match: each is compared byte for byte.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Format;
use super::lanes::*;
use super::sequences::Sequences;

/// A token and an offset.
const MATCH_COST_BYTES: usize = 3;
const TABLE_BITS: i32 = 13;
/// Every four bytes give one sample, so this many give a vector of them.
const STEP_BYTES: usize = 32;
/// Each pass ends in a mispredicted branch, and longer lists leave the first-level cache.
pub const WINDOW_SAMPLES: usize = 2048;
/// After a window without a match, so many more are passed over.
const BARREN_WINDOWS_SKIPPED: usize = 2;

/// How many bytes a hash may cover. With more there are fewer matches to weigh, but short ones go unseen.
pub const HASHED_BYTES: [usize; 4] = [4, 5, 6, 7];

/// How far a match is followed backwards from its sample.
const LOOK_BACK_BYTES: usize = 8;
/// No vector is compared from closer to the end than this, so that a block ends in literals, as LZ4 demands.
const TAIL_BYTES: usize = 48;

pub type List = [u32; WINDOW_SAMPLES + 2 * LANES];

/// One exists only where the processor has what it needs.
#[repr(C, align(64))]
pub struct Matcher {
    /// By hash: the low half of the last such sample's position, above 16 more bits of its hash.
    table: [u32; 1 << TABLE_BITS],
    slots: List,
    samples: List,
    /// What the table held before each sample.
    earlier: List,
    /// For each proposal, a bit for each byte in which the two places agree.
    agreements: List,
    found: Matches,
}

/// One window's matches. Picking out those to keep costs the same for each list, so two things share one.
#[repr(C)]
pub struct Matches {
    /// How far after `base` each starts, above its offset.
    pub origins: List,
    pub ends: List,
    base: usize,
}

impl Matches {
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn starts(&self, at: usize) -> __m256i {
        _mm256_add_epi32(_mm256_srli_epi32::<16>(load(&self.origins[at..])), splat(self.base))
    }

    #[inline(always)]
    pub fn start_and_offset(&self, at: usize) -> (usize, u16) {
        (self.base + (self.origins[at] >> 16) as usize, self.origins[at] as u16)
    }

    /// Moves the `kept` ones of the eight from `at` to behind the first `count`, and gives the new count.
    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    fn keep(&mut self, count: usize, at: usize, kept: u8) -> usize {
        let (origins, ends) = (load(&self.origins[at..]), load(&self.ends[at..]));
        keep(count, kept, [(&mut self.origins, origins), (&mut self.ends, ends)])
    }
}

impl Matcher {
    pub fn detect() -> Option<Box<Self>> {
        let is_present =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt");
        let [slots, samples, earlier, agreements, origins, ends] = [[0; _]; _];
        let found = Matches { origins, ends, base: 0 };
        is_present.then(|| Box::new(Self { table: [0; _], slots, samples, earlier, found, agreements }))
    }

    /// Writes `block`, of at most 4 MiB, in `format`, and gives its length.
    pub fn compress(&mut self, format: Format, hashed_bytes: usize, block: &[u8], out: &mut [u8]) -> usize {
        // SAFETY: `detect` has found these features.
        unsafe { self.run(format, hashed_bytes, block, out) }
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    fn run(&mut self, format: Format, hashed_bytes: usize, block: &[u8], out: &mut [u8]) -> usize {
        self.table.fill(0);
        let mut sequences = Sequences::new(format, block, out);
        // Where short matches are given up anyway, the time that one takes to write counts for a byte.
        let cost_bytes = MATCH_COST_BYTES + usize::from(hashed_bytes > 5);
        let mut at = LOOK_BACK_BYTES;
        while let steps @ 1.. = (block.len().saturating_sub(at + TAIL_BYTES) / STEP_BYTES).min(WINDOW_SAMPLES / LANES) {
            let covered = sequences.covered();
            match hashed_bytes {
                4 => self.sample::<4>(block, at, steps),
                5 => self.sample::<5>(block, at, steps),
                6 => self.sample::<6>(block, at, steps),
                _ => self.sample::<7>(block, at, steps),
            }
            self.look_up(steps);
            let count = self.propose(at, steps);
            self.compare(block, count);
            let unfinished = self.measure(count);
            self.finish(block, &unfinished, count, covered);
            let count = self.keep_farthest(count, covered);
            let count = self.prune::<false>(count, covered, cost_bytes);
            let count = self.prune::<true>(count, covered, cost_bytes);
            sequences.extend(count, &self.found);
            let windows = if count == 0 { 1 + BARREN_WINDOWS_SKIPPED } else { 1 };
            at = sequences.covered().max(at + windows * steps * STEP_BYTES);
        }
        sequences.finish()
    }

    /// Hashes `BYTES` at every place, and takes the least hash of each four. Since the text itself chooses, two
    /// copies of a repeat mostly have the same samples, however they lie.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn sample<const BYTES: usize>(&mut self, block: &[u8], from: usize, steps: usize) {
        let mut groups = _mm256_add_epi32(_mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28), splat(from));
        for at in (0..steps.min(WINDOW_SAMPLES / LANES)).map(|step| step * LANES) {
            let text = &block[from + 4 * at..][..STEP_BYTES + BYTES];
            let scrambled = |place: usize| _mm256_mullo_epi32(load(&text[place..]), splat(0x9e37_79b1));
            let hash = |place: usize| {
                let hash = _mm256_xor_si256(scrambled(place), _mm256_srli_epi32::<3>(scrambled(place + BYTES - 4)));
                _mm256_or_si256(_mm256_andnot_si256(splat(3), hash), splat(place))
            };
            let least = _mm256_min_epu32(_mm256_min_epu32(hash(0), hash(1)), _mm256_min_epu32(hash(2), hash(3)));
            let places = _mm256_add_epi32(groups, _mm256_and_si256(least, splat(3)));
            // The least of four has few high bits.
            let hash = _mm256_mullo_epi32(_mm256_srli_epi32::<2>(least), splat(0x85eb_ca77));
            let tags = _mm256_srli_epi32::<{ 16 - TABLE_BITS }>(hash);
            store(&mut self.slots[at..], _mm256_srli_epi32::<{ 32 - TABLE_BITS }>(hash));
            store(&mut self.samples[at..], _mm256_blend_epi16::<0x55>(_mm256_slli_epi32::<16>(places), tags));
            groups = _mm256_add_epi32(groups, splat(STEP_BYTES));
        }
    }

    /// Without AVX2, or the compiler would turn it into gathers, which are slower.
    #[inline(never)]
    fn look_up(&mut self, steps: usize) {
        for at in (0..steps.min(WINDOW_SAMPLES / LANES)).map(|step| step * LANES) {
            // Stores set the pace, so the results go two at a time.
            let slots: [u64; LANES / 2] = bytemuck::cast(load(&self.slots[at..]));
            for (at, slots) in (at..).step_by(2).zip(slots) {
                let mut swap = |slot: u64, sample| {
                    u64::from(std::mem::replace(&mut self.table[slot as usize % (1 << TABLE_BITS)], sample))
                };
                let both = swap(slots, self.samples[at]) | swap(slots >> 32, self.samples[at + 1]) << 32;
                bytemuck::cast_slice_mut(&mut self.earlier[at..at + 2]).copy_from_slice(&both.to_le_bytes());
            }
        }
    }

    /// Lists the samples that have been seen before, but for those that carry on the match of the one before them. Each
    /// start is as far back as its match could reach, and no offset is zero or leads to before the block.
    #[inline(never)]
    #[target_feature(enable = "avx2,popcnt")]
    fn propose(&mut self, from: usize, steps: usize) -> usize {
        let (mut count, mut last) = (0, splat(0));
        self.found.base = from - LOOK_BACK_BYTES;
        for at in (0..steps.min(WINDOW_SAMPLES / LANES)).map(|step| step * LANES) {
            let samples = load(&self.samples[at..]);
            let distances = _mm256_sub_epi32(samples, load(&self.earlier[at..]));
            let offsets = _mm256_srli_epi32::<16>(distances);
            let origins = _mm256_blend_epi16::<0x55>(_mm256_sub_epi32(samples, splat(from << 16)), offsets);
            let starts = _mm256_add_epi32(_mm256_srli_epi32::<16>(origins), splat(self.found.base));
            let is_known = _mm256_cmpeq_epi32(_mm256_slli_epi32::<16>(distances), splat(0));
            let is_outside =
                _mm256_or_si256(_mm256_cmpeq_epi32(offsets, splat(0)), _mm256_cmpgt_epi32(offsets, starts));
            let carries_on = _mm256_cmpeq_epi32(distances, before(distances, last));
            let kept = signs(_mm256_andnot_si256(_mm256_or_si256(is_outside, carries_on), is_known));
            count = keep(count, kept, [(&mut self.found.origins, origins)]);
            last = distances;
        }
        count
    }

    /// Compares the 32 bytes from each start with those at its offset.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn compare(&mut self, block: &[u8], count: usize) {
        for (at, agrees) in self.agreements[..count].iter_mut().enumerate() {
            let (start, offset) = self.found.start_and_offset(at);
            debug_assert!(usize::from(offset) <= start && start + 32 <= block.len());
            // SAFETY: `propose` keeps no offset above its start, and a start lies before its sample, which lies
            // `TAIL_BYTES` before the end. Checking both loads makes this loop twice as long.
            *agrees = unsafe {
                let here = block.as_ptr().add(start);
                agreement(_mm256_loadu_si256(here.cast()), _mm256_loadu_si256(here.sub(offset.into()).cast()))
            };
        }
    }

    /// Works out where each match really starts and ends, and gives a bit for each that may go on from there.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn measure(&mut self, count: usize) -> [u8; WINDOW_SAMPLES / LANES] {
        let mut unfinished = [0; _];
        for at in (0..count.min(WINDOW_SAMPLES)).step_by(LANES) {
            let (from, agrees) = (self.found.starts(at), load(&self.agreements[at..]));
            let behind = _mm256_andnot_si256(_mm256_slli_epi32::<1>(agrees), splat(!(!1 << LOOK_BACK_BYTES)));
            let ahead = _mm256_srli_epi32::<{ LOOK_BACK_BYTES as i32 }>(agrees);
            unfinished[at / LANES] = signs(_mm256_cmpeq_epi32(ahead, splat(u32::MAX as usize >> LOOK_BACK_BYTES)));
            let ahead = highest_bit(_mm256_andnot_si256(ahead, _mm256_add_epi32(ahead, splat(1))));
            let origins =
                _mm256_add_epi32(load(&self.found.origins[at..]), _mm256_slli_epi32::<16>(highest_bit(behind)));
            store(&mut self.found.origins[at..], origins);
            store(&mut self.found.ends[at..], _mm256_add_epi32(_mm256_add_epi32(from, splat(LOOK_BACK_BYTES)), ahead));
        }
        unfinished
    }

    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1")]
    fn finish(&mut self, block: &[u8], unfinished: &[u8], count: usize, mut followed: usize) {
        for (first, &word) in (0..count).step_by(64).zip(unfinished.as_chunks().0) {
            let mut word = u64::from_le_bytes(word);
            while let at = first + word.trailing_zeros() as usize
                && word != 0
                && at < count
            {
                // Following a match inside a longer one could take quadratic time.
                if self.found.ends[at] as usize > followed {
                    followed = follow(block, self.found.ends[at] as usize, self.found.start_and_offset(at).1.into());
                    self.found.ends[at] = followed as u32;
                }
                word &= word - 1;
            }
        }
    }

    /// Keeps the matches that reach beyond all before them.
    #[inline(never)]
    #[target_feature(enable = "avx2,popcnt")]
    fn keep_farthest(&mut self, count: usize, covered: usize) -> usize {
        let (mut left, mut farthest) = (0, splat(covered));
        for at in (0..count.min(WINDOW_SAMPLES)).step_by(LANES) {
            let ends = load(&self.found.ends[at..]);
            let reach = running(ends, |left, right| _mm256_max_epu32(left, right));
            let kept = signs(_mm256_cmpgt_epi32(ends, _mm256_max_epu32(before(reach, splat(0)), farthest)));
            left = self.found.keep(left, at, kept & first_lanes(count - at));
            farthest = _mm256_max_epu32(farthest, _mm256_permutevar8x32_epi32(reach, splat(LANES - 1)));
        }
        left
    }

    /// Drops the matches that cover less than they cost before the next one takes over. With `CLIPS` a match counts only
    /// from the end of the last; then, of two neighbours that make each other needless, one must stay.
    #[inline(never)]
    #[target_feature(enable = "avx2,popcnt")]
    fn prune<const CLIPS: bool>(&mut self, count: usize, covered: usize, cost_bytes: usize) -> usize {
        self.found.origins[count] = u32::MAX;
        let (mut left, mut last_ends, mut carry) = (0, splat(covered), 0);
        for at in (0..count.min(WINDOW_SAMPLES)).step_by(LANES) {
            let (starts, ends) = (self.found.starts(at), load(&self.found.ends[at..]));
            let from = if CLIPS { _mm256_max_epu32(starts, before(ends, last_ends)) } else { starts };
            let until = _mm256_min_epu32(self.found.starts(at + 1), _mm256_sub_epi32(ends, splat(1)));
            let mut needless = signs(_mm256_cmpgt_epi32(_mm256_add_epi32(from, splat(cost_bytes)), until));
            if CLIPS {
                needless &= !(needless << 1 | carry);
                carry = needless >> (LANES - 1);
            }
            left = self.found.keep(left, at, !needless & first_lanes(count - at));
            last_ends = ends;
        }
        left
    }
}

/// Puts the `kept` lanes behind the first `count` entries of each list, and gives the new count.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn keep<const LISTS: usize>(count: usize, kept: u8, lists: [(&mut List, __m256i); LISTS]) -> usize {
    let order = order_of(kept);
    for (list, values) in lists {
        store(&mut list[count % WINDOW_SAMPLES..], _mm256_permutevar8x32_epi32(values, order));
    }
    count + kept.count_ones() as usize
}

/// Where a match that has come as far as `end` really ends.
#[inline]
#[target_feature(enable = "avx2,bmi1")]
fn follow(block: &[u8], mut end: usize, offset: usize) -> usize {
    let mut same = 32;
    while same == 32 && end + TAIL_BYTES < block.len() {
        same = agreement(load(&block[end..]), load(&block[end - offset..])).trailing_ones() as usize;
        end += same;
    }
    end
}
