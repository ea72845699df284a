//! Finds LZ4 matches with AVX-512.
//!
//! The usual encoder takes one match after another, and mispredicts a branch or two for each. This one takes a few
//! kilobytes through several passes that hardly branch. A hash only proposes a match: each is compared byte for byte.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::sequences::{MATCH_COST_BYTES, Sequences};

const TABLE_BITS: u32 = 13;
const LANES: usize = 16;
/// The bytes from which one vector of samples is drawn. About one place in four is a sample.
const STEP_BYTES: usize = 56;
/// Few enough that a window's lists stay in the first-level cache.
const WINDOW_STEPS: usize = 48;
const LIST_LENGTH: usize = (WINDOW_STEPS + 2) * LANES;
/// After a window without a match, so many more are passed over.
const BARREN_WINDOWS_SKIPPED: usize = 3;

/// How far a match is followed backwards from its sample.
const LOOK_BACK_BYTES: usize = 16;
/// No vector is compared from closer to the end than this, so that a block ends in literals, as the format demands.
const TAIL_BYTES: usize = 80;

type List = [u32; LIST_LENGTH];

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
    /// For each proposal, a bit for each byte in which the two places differ.
    differences: [u64; LIST_LENGTH],
    ends: List,
    offsets: List,
}

impl Matcher {
    pub fn detect() -> Option<Box<Self>> {
        let is_present = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512cd")
            && is_x86_feature_detected!("avx512vpopcntdq")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        let [slots, samples, earlier, starts, ends, offsets] = [[0; _]; _];
        is_present.then(|| {
            Box::new(Self { table: [0; _], slots, samples, earlier, starts, differences: [0; _], ends, offsets })
        })
    }

    /// Writes `block`, of at most 4 MiB, as one LZ4 block, and gives its length.
    pub fn compress(&mut self, block: &[u8], out: &mut [u8]) -> usize {
        // SAFETY: `detect` has found these features.
        unsafe { self.run(block, out) }
    }

    #[target_feature(enable = "avx512bw,avx512cd,avx512vbmi,avx512vbmi2,avx512vpopcntdq,bmi1,bmi2,lzcnt,popcnt")]
    fn run(&mut self, block: &[u8], out: &mut [u8]) -> usize {
        self.table.fill(0);
        let mut sequences = Sequences::new(block, out);
        let mut at = LOOK_BACK_BYTES;
        while let steps @ 1.. = (block.len().saturating_sub(at + TAIL_BYTES) / STEP_BYTES).min(WINDOW_STEPS) {
            let covered = sequences.covered();
            self.sample(block, at, steps);
            self.look_up(steps);
            let count = self.propose(at, steps);
            self.compare(block, count);
            let count = self.measure(block, count, covered);
            let count = self.prune::<false>(count, covered);
            let count = self.prune::<true>(count, covered);
            let count = self.prune::<true>(count, covered);
            for ((&start, &end), &offset) in self.starts[..count].iter().zip(&self.ends).zip(&self.offsets) {
                sequences.push(start as usize..end as usize, offset as u16);
            }
            let windows = if count == 0 { 1 + BARREN_WINDOWS_SKIPPED } else { 1 };
            at = sequences.covered().max(at + windows * steps * STEP_BYTES);
        }
        sequences.finish()
    }

    /// Hashes five bytes wherever the second is the least of the first four. Since the text itself chooses the places,
    /// both copies of a repeat are sampled alike. Lanes that are left over take the step's last place.
    #[target_feature(enable = "avx512bw,avx512vbmi,avx512vbmi2")]
    fn sample(&mut self, block: &[u8], from: usize, steps: usize) {
        const LAST_PLACE: usize = STEP_BYTES - 1;
        let ramp = load(&const { pattern(1, 64) });
        let (lane_of_byte, byte_in_lane) = (load(&const { pattern(4, 64) }), load(&const { pattern(1, 4) }));
        for step in 0..steps.min(WINDOW_STEPS) {
            let at = from + step * STEP_BYTES;
            let text = &block[at..at + 64 + 3];
            let [first, second, third, fourth] = [load(text), load(&text[1..]), load(&text[2..]), load(&text[3..])];
            let is_least = _mm512_mask_cmplt_epu8_mask(!(!0 << LAST_PLACE), second, first);
            let is_least = _mm512_mask_cmple_epu8_mask(is_least, second, _mm512_min_epu8(third, fourth));
            let places = _mm512_mask_compress_epi8(_mm512_set1_epi8(LAST_PLACE as i8), is_least, ramp);
            let places = _mm512_permutexvar_epi8(lane_of_byte, places);
            let indexes = _mm512_add_epi8(places, byte_in_lane);
            let scramble = |bytes, factor: u32| {
                _mm512_mullo_epi32(_mm512_permutexvar_epi8(indexes, bytes), splat(factor as usize))
            };
            let hash = _mm512_xor_si512(scramble(first, 0x9e37_79b1), scramble(second, 0x85eb_ca77));
            let position = _mm512_add_epi16(_mm512_srli_epi16::<8>(places), _mm512_set1_epi16(at as i16));
            let tag = _mm512_srli_epi32::<{ 16 - TABLE_BITS }>(hash);
            store(&mut self.slots[step * LANES..], _mm512_srli_epi32::<{ 32 - TABLE_BITS }>(hash));
            store(&mut self.samples[step * LANES..], _mm512_mask_blend_epi16(0x5555_5555, position, tag));
        }
    }

    /// Out of line, or the compiler would turn it into gathers, which are slower.
    #[inline(never)]
    fn look_up(&mut self, steps: usize) {
        for step in 0..steps.min(WINDOW_STEPS) {
            for index in step * LANES..(step + 1) * LANES {
                let entry = &mut self.table[self.slots[index] as usize % (1 << TABLE_BITS)];
                self.earlier[index] = std::mem::replace(entry, self.samples[index]);
            }
        }
    }

    /// Lists the samples that have been seen before, but for those that carry on the match of the one before them. Each
    /// start is as far back as its match could reach, and no offset is zero or leads to before the block.
    #[target_feature(enable = "avx512bw,popcnt")]
    fn propose(&mut self, from: usize, steps: usize) -> usize {
        let (mut count, mut last) = (0, _mm512_setzero_si512());
        for step in 0..steps.min(WINDOW_STEPS) {
            let samples = load(&self.samples[step * LANES..]);
            let distances = _mm512_sub_epi32(samples, load(&self.earlier[step * LANES..]));
            let offsets = _mm512_srli_epi32::<16>(distances);
            let places = _mm512_srli_epi32::<16>(_mm512_sub_epi16(samples, _mm512_set1_epi16(from as i16)));
            let starts = _mm512_add_epi32(places, splat(from - LOOK_BACK_BYTES));
            let kept = _mm512_testn_epi32_mask(distances, splat(0xffff));
            let kept = _mm512_mask_cmpneq_epi32_mask(kept, distances, _mm512_alignr_epi32::<15>(distances, last));
            let kept = _mm512_mask_cmplt_epu32_mask(kept, _mm512_sub_epi32(offsets, splat(1)), starts);
            store(&mut self.starts[count..], _mm512_maskz_compress_epi32(kept, starts));
            store(&mut self.offsets[count..], _mm512_maskz_compress_epi32(kept, offsets));
            count += kept.count_ones() as usize;
            last = distances;
        }
        count
    }

    /// Compares the 64 bytes from each start with those at its offset.
    #[inline(never)]
    #[target_feature(enable = "avx512bw")]
    fn compare(&mut self, block: &[u8], count: usize) {
        for ((&start, &offset), differs) in self.starts[..count].iter().zip(&self.offsets).zip(&mut self.differences) {
            debug_assert!(offset <= start && start as usize + 64 <= block.len());
            // SAFETY: `propose` keeps no offset above its start, and a start lies before its sample, which lies
            // `TAIL_BYTES` before the end. Checking both loads makes this loop twice as long.
            *differs = unsafe {
                let here = block.as_ptr().add(start as usize);
                let there = here.sub(offset as usize);
                _mm512_cmpneq_epi8_mask(_mm512_loadu_si512(here.cast()), _mm512_loadu_si512(there.cast()))
            };
        }
    }

    /// Works out where each match really starts and ends, and keeps those that reach beyond all before them.
    #[target_feature(enable = "avx512bw,avx512cd,avx512vbmi2,avx512vpopcntdq,bmi1,bmi2,popcnt")]
    fn measure(&mut self, block: &[u8], count: usize, covered: usize) -> usize {
        let (mut left, mut farthest, mut followed) = (0, splat(covered), covered);
        let evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        let trailing_zeros = |bits| _mm512_popcnt_epi64(_mm512_andnot_si512(bits, _mm512_add_epi64(bits, splat(!0))));
        let ahead = |bits| trailing_zeros(_mm512_shrdi_epi64::<16>(bits, splat(!0)));
        for at in (0..count).step_by(LANES) {
            let (first, second) = (load(&self.differences[at..]), load(&self.differences[at + LANES / 2..]));
            let behind = _mm512_shrdi_epi32::<16>(splat(!0), _mm512_permutex2var_epi32(first, evens, second));
            let ahead = _mm512_permutex2var_epi32(ahead(first), evens, ahead(second));
            let samples = _mm512_add_epi32(load(&self.starts[at..]), splat(LOOK_BACK_BYTES));
            let (starts, offsets) = (_mm512_sub_epi32(samples, _mm512_lzcnt_epi32(behind)), load(&self.offsets[at..]));
            let mut ends = _mm512_add_epi32(samples, ahead);

            let mut unfinished = _mm512_mask_cmpeq_epi32_mask(lanes(count - at), ahead, splat(64 - LOOK_BACK_BYTES));
            while unfinished != 0 {
                let lane = unfinished.trailing_zeros() as usize;
                let end = self.starts[at + lane] as usize + 64;
                // Following a match inside a longer one could take quadratic time.
                if end > followed {
                    followed = follow(block, end, self.offsets[at + lane] as usize);
                    ends = _mm512_mask_mov_epi32(ends, 1 << lane, splat(followed));
                }
                unfinished &= unfinished - 1;
            }

            let mut reach = _mm512_max_epu32(ends, _mm512_alignr_epi32::<15>(ends, farthest));
            reach = _mm512_max_epu32(reach, _mm512_alignr_epi32::<14>(reach, farthest));
            reach = _mm512_max_epu32(reach, _mm512_alignr_epi32::<12>(reach, farthest));
            reach = _mm512_max_epu32(_mm512_max_epu32(reach, farthest), _mm512_alignr_epi32::<8>(reach, farthest));
            let kept =
                _mm512_mask_cmpgt_epu32_mask(lanes(count - at), ends, _mm512_alignr_epi32::<15>(reach, farthest));
            left = self.keep(left, kept, [starts, ends, offsets]);
            farthest = _mm512_permutexvar_epi32(splat(LANES - 1), reach);
        }
        left
    }

    /// Drops the matches that cover less than they cost before the next one takes over. With `CLIPS` a match counts only
    /// from the end of the last; then, of two neighbours that make each other needless, one must stay.
    #[target_feature(enable = "avx512bw,bmi2,popcnt")]
    fn prune<const CLIPS: bool>(&mut self, count: usize, covered: usize) -> usize {
        self.starts[count] = u32::MAX;
        let (mut left, mut last_ends, mut carry) = (0, splat(covered), 0);
        for at in (0..count).step_by(LANES) {
            let [starts, ends, offsets] = [load(&self.starts[at..]), load(&self.ends[at..]), load(&self.offsets[at..])];
            let from =
                if CLIPS { _mm512_max_epu32(starts, _mm512_alignr_epi32::<15>(ends, last_ends)) } else { starts };
            let until = _mm512_min_epu32(load(&self.starts[at + 1..]), _mm512_sub_epi32(ends, splat(1)));
            let mut needless = _mm512_cmplt_epu32_mask(until, _mm512_add_epi32(from, splat(MATCH_COST_BYTES)));
            if CLIPS {
                needless &= !(needless << 1 | carry);
                carry = needless >> 15;
            }
            left = self.keep(left, !needless & lanes(count - at), [starts, ends, offsets]);
            last_ends = ends;
        }
        left
    }

    /// Puts some lanes of matches behind the first `count`, and gives the new count.
    #[inline]
    #[target_feature(enable = "avx512bw,popcnt")]
    fn keep(&mut self, count: usize, kept: u16, [starts, ends, offsets]: [__m512i; 3]) -> usize {
        for (list, values) in [(&mut self.starts, starts), (&mut self.ends, ends), (&mut self.offsets, offsets)] {
            store(&mut list[count..], _mm512_maskz_compress_epi32(kept, values));
        }
        count + kept.count_ones() as usize
    }
}

/// Where a match that has come as far as `end` really ends.
#[inline]
#[target_feature(enable = "avx512bw,bmi1")]
fn follow(block: &[u8], mut end: usize, offset: usize) -> usize {
    let mut same = 64;
    while same == 64 && end + TAIL_BYTES < block.len() {
        same = _mm512_cmpneq_epi8_mask(load(&block[end..]), load(&block[end - offset..])).trailing_zeros() as usize;
        end += same;
    }
    end
}

/// The first `count` lanes, or all.
#[inline(always)]
fn lanes(count: usize) -> u16 {
    !(!0_u32 << count.min(LANES)) as u16
}

/// Counts up to `period` over and over, with each number written `repeats` times.
const fn pattern(repeats: usize, period: usize) -> [u8; 64] {
    let (mut bytes, mut index) = ([0; 64], 0);
    while index < 64 {
        bytes[index] = (index / repeats % period) as u8;
        index += 1;
    }
    bytes
}

#[inline]
#[target_feature(enable = "avx512f")]
fn splat(value: usize) -> __m512i {
    _mm512_set1_epi32(value as i32)
}

#[inline(always)]
fn load<T: bytemuck::Pod>(values: &[T]) -> __m512i {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..64 / size_of::<T>()]))
}

#[inline(always)]
fn store(list: &mut [u32], values: __m512i) {
    list[..LANES].copy_from_slice(&bytemuck::cast::<_, [u32; LANES]>(values));
}
