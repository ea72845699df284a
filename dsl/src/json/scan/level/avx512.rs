//! 512 bytes at a time, from Ice Lake and Zen 4 on.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Bits, Job, Level, PADDING, avx2, bitwise_operators, carried_words, flipped_words};

pub(super) fn detect() -> Option<Level> {
    let is_present = avx2::detect().is_some()
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("gfni")
        && is_x86_feature_detected!("vpclmulqdq");
    // SAFETY: these and the AVX2 level's are the features that `run` enables.
    is_present.then_some(Level { name: "avx512", speed: 60, run: |job| unsafe { run(job) } })
}

#[target_feature(enable = "avx512bw,avx512dq,avx512vbmi,avx512vbmi2,gfni,vpclmulqdq,bmi1,bmi2,lzcnt,popcnt")]
fn run(job: Job) -> bool {
    job.run::<Vector>(Some(|word, mask| _pext_u64(word, mask)))
}

/// Used only under `run`, so its methods may count on the features.
#[derive(Clone, Copy)]
struct Vector(__m512i);

bitwise_operators!(Vector: BitAnd bitand _mm512_and_si512, BitOr bitor _mm512_or_si512, BitXor bitxor _mm512_xor_si512);

const fn progression(first: u8, step: u8) -> __m512i {
    let mut bytes = [0; 64];
    let mut index = 0;
    while index < 64 {
        bytes[index] = first + step * index as u8;
        index += 1;
    }
    // SAFETY: any 64 bytes are a vector.
    unsafe { std::mem::transmute::<[u8; 64], __m512i>(bytes) }
}

/// Row `n` is 504 + `n` ones and then zeros, so that the mask for any length lies at a whole byte.
static PRESENT: [[u8; 128]; 8] = {
    let mut rows = [[0; 128]; 8];
    let mut place = 0;
    while place < 8 * 64 {
        let (row, byte) = (place / 64, place % 64);
        rows[row][byte] = if byte < 63 { 0xff } else { (1 << row) - 1 };
        place += 1;
    }
    rows
};

impl Bits for Vector {
    const WORDS: usize = 8;
    const PADS_TEXT: bool = true;

    #[inline(always)]
    fn planes(text: &[u8]) -> [Self; 8] {
        let mut rows = [Self::splat(0); 8];
        // SAFETY: see `Vector`; each load is within a whole chunk, or masked to the bytes that the text has.
        unsafe {
            if text.len() >= Self::BYTES {
                for (index, row) in rows.iter_mut().enumerate() {
                    row.0 = _mm512_loadu_si512(text.as_ptr().add(64 * index).cast());
                }
            } else {
                let padding = _mm512_set1_epi8(PADDING as i8);
                // Looked up, since branches on the length would mispredict.
                let masks = PRESENT[text.len() % 8][63 - text.len() / 8..].as_chunks().0;
                for (index, row) in rows.iter_mut().enumerate() {
                    let start = text.as_ptr().wrapping_add(64 * index);
                    row.0 = _mm512_mask_loadu_epi8(padding, u64::from_le_bytes(masks[index]), start.cast());
                }
            }
            // What follows is the next chunk, or most likely the next record.
            for line in 0..8 {
                _mm_prefetch::<_MM_HINT_T0>(text.as_ptr().wrapping_add(2 * Self::BYTES + 64 * line).cast());
            }
            // The first transform transposes each 8 x 8 bits and mirrors them, and the second mirrors them back.
            let diagonal = Self::splat(0x8040_2010_0804_0201).0;
            for row in &mut rows {
                row.0 =
                    _mm512_gf2p8affine_epi64_epi8::<0>(_mm512_gf2p8affine_epi64_epi8::<0>(diagonal, row.0), diagonal);
            }
            // Parting even from odd bytes three times collects every eighth.
            for _ in 0..3 {
                let old = rows;
                for index in 0..4 {
                    let (first, second) = (old[2 * index].0, old[2 * index + 1].0);
                    rows[index].0 = _mm512_permutex2var_epi8(first, const { progression(0, 2) }, second);
                    rows[index + 4].0 = _mm512_permutex2var_epi8(first, const { progression(1, 2) }, second);
                }
            }
        }
        rows
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        // SAFETY: see `Vector`.
        Self(unsafe { _mm512_set1_epi64(word as i64) })
    }

    #[inline(always)]
    fn any(self) -> bool {
        // SAFETY: see `Vector`.
        unsafe { _mm512_test_epi64_mask(self.0, self.0) != 0 }
    }

    #[inline(always)]
    fn store(self, bitmap: &mut [u8]) {
        // SAFETY: see `Vector`; the slice is 64 bytes.
        unsafe { _mm512_storeu_si512(bitmap[..64].as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn words_before(self, earlier: Self) -> Self {
        // SAFETY: see `Vector`.
        Self(unsafe { _mm512_alignr_epi64::<7>(self.0, earlier.0) })
    }

    #[inline(always)]
    fn shift_in(self, before: Self, count: u64) -> Self {
        // SAFETY: see `Vector`.
        Self(unsafe { _mm512_shldv_epi64(self.0, before.0, Self::splat(count).0) })
    }

    #[inline(always)]
    fn add(self, other: Self, carry: &mut u32) -> Self {
        let ones = Self::splat(!0).0;
        // SAFETY: see `Vector`.
        unsafe {
            let sum = _mm512_add_epi64(self.0, other.0);
            let (overflowed, full) = (_mm512_cmplt_epu64_mask(sum, other.0), _mm512_cmpeq_epi64_mask(sum, ones));
            let carried = carried_words::<Self>(overflowed.into(), full.into(), carry);
            Self(_mm512_mask_sub_epi64(sum, carried as u8, sum, ones))
        }
    }

    #[inline(always)]
    fn parity(self, carry: &mut u32) -> Self {
        let ones = Self::splat(!0).0;
        // SAFETY: see `Vector`.
        unsafe {
            let even = _mm512_clmulepi64_epi128::<0>(self.0, ones);
            let within = _mm512_unpacklo_epi64(even, _mm512_clmulepi64_epi128::<1>(self.0, ones));
            let flipped = flipped_words::<Self>(_mm512_movepi64_mask(within).into(), carry);
            Self(_mm512_mask_xor_epi64(within, flipped as u8, within, ones))
        }
    }
}
