//! Finds LZ4 matches with AVX2.
//!
//! The usual encoder takes one match after another, and mispredicts a branch or two for each. This one takes a few
//! kilobytes through several passes that hardly branch, each out of line so that it has the registers to itself. A hash
//! only proposes a match: each is compared byte for byte.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::lanes::*;
use super::sequences::{MATCH_COST_BYTES, Sequences};

const TABLE_BITS: i32 = 13;
/// Every four bytes give one sample, so this many give a vector of them.
const STEP_BYTES: usize = 32;
/// Few enough samples that a window's lists stay in the first-level cache.
pub const WINDOW_SAMPLES: usize = 512;
/// After a window without a match, so many more are passed over.
const BARREN_WINDOWS_SKIPPED: usize = 3;

/// How far a match is followed backwards from its sample.
const LOOK_BACK_BYTES: usize = 8;
/// No vector is compared from closer to the end than this, so that a block ends in literals, as the format demands.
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
    starts: List,
    /// For each proposal, a bit for each byte in which the two places agree.
    agreements: List,
    ends: List,
    offsets: List,
}

impl Matcher {
    pub fn detect() -> Option<Box<Self>> {
        let is_present =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt");
        let [slots, samples, earlier, starts, agreements, ends, offsets] = [[0; _]; _];
        is_present.then(|| Box::new(Self { table: [0; _], slots, samples, earlier, starts, agreements, ends, offsets }))
    }

    /// Writes `block`, of at most 4 MiB, as one LZ4 block, and gives its length.
    pub fn compress(&mut self, block: &[u8], out: &mut [u8]) -> usize {
        // SAFETY: `detect` has found these features.
        unsafe { self.run(block, out) }
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    fn run(&mut self, block: &[u8], out: &mut [u8]) -> usize {
        self.table.fill(0);
        let mut sequences = Sequences::new(block, out);
        let mut at = LOOK_BACK_BYTES;
        while let steps @ 1.. = (block.len().saturating_sub(at + TAIL_BYTES) / STEP_BYTES).min(WINDOW_SAMPLES / LANES) {
            let covered = sequences.covered();
            self.sample(block, at, steps);
            self.look_up(steps);
            let count = self.propose(at, steps);
            self.compare(block, count);
            let count = self.measure(block, count, covered);
            let count = self.prune::<false>(count, covered);
            let count = self.prune::<true>(count, covered);
            sequences.extend(count, [&self.starts, &self.ends, &self.offsets]);
            let windows = if count == 0 { 1 + BARREN_WINDOWS_SKIPPED } else { 1 };
            at = sequences.covered().max(at + windows * steps * STEP_BYTES);
        }
        sequences.finish()
    }

    /// Hashes five bytes at every place, and takes the least hash of each four. Since the text itself chooses, two
    /// copies of a repeat mostly have the same samples, however they lie.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn sample(&mut self, block: &[u8], from: usize, steps: usize) {
        let mut groups = _mm256_add_epi32(_mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28), splat(from));
        for at in (0..steps.min(WINDOW_SAMPLES / LANES)).map(|step| step * LANES) {
            let text = &block[from + 4 * at..][..STEP_BYTES + 4];
            let scrambled = |place: usize| _mm256_mullo_epi32(load(&text[place..]), splat(0x9e37_79b1));
            let hash = |place: usize| {
                let hash = _mm256_xor_si256(scrambled(place), _mm256_srli_epi32::<3>(scrambled(place + 1)));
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
            for index in at..at + LANES {
                let entry = &mut self.table[self.slots[index] as usize % (1 << TABLE_BITS)];
                self.earlier[index] = std::mem::replace(entry, self.samples[index]);
            }
        }
    }

    /// Lists the samples that have been seen before, but for those that carry on the match of the one before them. Each
    /// start is as far back as its match could reach, and no offset is zero or leads to before the block.
    #[inline(never)]
    #[target_feature(enable = "avx2,popcnt")]
    fn propose(&mut self, from: usize, steps: usize) -> usize {
        let (mut count, mut last) = (0, splat(0));
        for at in (0..steps.min(WINDOW_SAMPLES / LANES)).map(|step| step * LANES) {
            let samples = load(&self.samples[at..]);
            let distances = _mm256_sub_epi32(samples, load(&self.earlier[at..]));
            let offsets = _mm256_srli_epi32::<16>(distances);
            let places = _mm256_srli_epi32::<16>(_mm256_sub_epi16(samples, _mm256_set1_epi16(from as i16)));
            let starts = _mm256_add_epi32(places, splat(from - LOOK_BACK_BYTES));
            let is_known = _mm256_cmpeq_epi32(_mm256_slli_epi32::<16>(distances), splat(0));
            let is_outside =
                _mm256_or_si256(_mm256_cmpeq_epi32(offsets, splat(0)), _mm256_cmpgt_epi32(offsets, starts));
            let carries_on = _mm256_cmpeq_epi32(distances, before(distances, last));
            let kept = signs(_mm256_andnot_si256(_mm256_or_si256(is_outside, carries_on), is_known));
            count = keep(count, kept, [(&mut self.starts, starts), (&mut self.offsets, offsets)]);
            last = distances;
        }
        count
    }

    /// Compares the 32 bytes from each start with those at its offset.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn compare(&mut self, block: &[u8], count: usize) {
        for ((&start, &offset), agrees) in self.starts[..count].iter().zip(&self.offsets).zip(&mut self.agreements) {
            debug_assert!(offset <= start && start as usize + 32 <= block.len());
            // SAFETY: `propose` keeps no offset above its start, and a start lies before its sample, which lies
            // `TAIL_BYTES` before the end. Checking both loads makes this loop twice as long.
            *agrees = unsafe {
                let here = block.as_ptr().add(start as usize);
                agreement(_mm256_loadu_si256(here.cast()), _mm256_loadu_si256(here.sub(offset as usize).cast()))
            };
        }
    }

    /// Works out where each match really starts and ends, and keeps those that reach beyond all before them.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,popcnt")]
    fn measure(&mut self, block: &[u8], count: usize, covered: usize) -> usize {
        const AHEAD_BYTES: usize = 32 - LOOK_BACK_BYTES;
        let (mut left, mut farthest, mut followed) = (0, splat(covered), covered);
        for at in (0..count.min(WINDOW_SAMPLES)).step_by(LANES) {
            let (from, agrees, offsets) =
                (load(&self.starts[at..]), load(&self.agreements[at..]), load(&self.offsets[at..]));
            let behind = _mm256_andnot_si256(_mm256_slli_epi32::<1>(agrees), splat(!(!1 << LOOK_BACK_BYTES)));
            let starts = _mm256_add_epi32(from, highest_bit(behind));
            let ahead = _mm256_srli_epi32::<{ LOOK_BACK_BYTES as i32 }>(agrees);
            let ahead = highest_bit(_mm256_andnot_si256(ahead, _mm256_add_epi32(ahead, splat(1))));
            let mut ends = _mm256_add_epi32(_mm256_add_epi32(from, splat(LOOK_BACK_BYTES)), ahead);

            let mut unfinished = signs(_mm256_cmpeq_epi32(ahead, splat(AHEAD_BYTES))) & first_lanes(count - at);
            while unfinished != 0 {
                let lane = unfinished.trailing_zeros() as usize;
                let end = self.starts[at + lane] as usize + 32;
                // Following a match inside a longer one could take quadratic time.
                if end > followed {
                    followed = follow(block, end, self.offsets[at + lane] as usize);
                    let is_lane = _mm256_cmpeq_epi32(splat(lane), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
                    ends = _mm256_blendv_epi8(ends, splat(followed), is_lane);
                }
                unfinished &= unfinished - 1;
            }

            let reach = _mm256_max_epu32(running(ends, |left, right| _mm256_max_epu32(left, right)), farthest);
            let kept = signs(_mm256_cmpgt_epi32(ends, before(reach, farthest))) & first_lanes(count - at);
            left = self.keep_matches(left, kept, [starts, ends, offsets]);
            farthest = _mm256_permutevar8x32_epi32(reach, splat(LANES - 1));
        }
        left
    }

    /// Drops the matches that cover less than they cost before the next one takes over. With `CLIPS` a match counts only
    /// from the end of the last; then, of two neighbours that make each other needless, one must stay.
    #[inline(never)]
    #[target_feature(enable = "avx2,popcnt")]
    fn prune<const CLIPS: bool>(&mut self, count: usize, covered: usize) -> usize {
        self.starts[count] = u32::MAX;
        let (mut left, mut last_ends, mut carry) = (0, splat(covered), 0);
        for at in (0..count.min(WINDOW_SAMPLES)).step_by(LANES) {
            let (starts, ends, offsets) = (load(&self.starts[at..]), load(&self.ends[at..]), load(&self.offsets[at..]));
            let from = if CLIPS { _mm256_max_epu32(starts, before(ends, last_ends)) } else { starts };
            let until = _mm256_min_epu32(load(&self.starts[at + 1..]), _mm256_sub_epi32(ends, splat(1)));
            let mut needless = signs(_mm256_cmpgt_epi32(_mm256_add_epi32(from, splat(MATCH_COST_BYTES)), until));
            if CLIPS {
                needless &= !(needless << 1 | carry);
                carry = needless >> (LANES - 1);
            }
            left = self.keep_matches(left, !needless & first_lanes(count - at), [starts, ends, offsets]);
            last_ends = ends;
        }
        left
    }

    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    fn keep_matches(&mut self, count: usize, kept: u8, [starts, ends, offsets]: [__m256i; 3]) -> usize {
        keep(count, kept, [(&mut self.starts, starts), (&mut self.ends, ends), (&mut self.offsets, offsets)])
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
