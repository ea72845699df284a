//! 256 bytes at a time.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Bits, Job, Level, bitwise_operators, bytes_to_planes, carried_words, flipped_words};

pub(super) fn detect() -> Option<Level> {
    let is_present = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt");
    // Before Zen 3, AMD's `pext` is microcode that takes longer than the brackets that it would pass.
    let is_early_zen = is_x86_feature_detected!("sse4a") && !is_x86_feature_detected!("vpclmulqdq");
    // SAFETY: these are the features that `run` enables.
    let [stepping, leaping]: [fn(Job) -> bool; 2] = unsafe { [|job| run(job, false), |job| run(job, true)] };
    is_present.then_some(Level { name: "avx2", speed: 40, run: if is_early_zen { stepping } else { leaping } })
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
fn run(job: Job, leaps: bool) -> bool {
    job.run::<Vector>(leaps.then_some(|word, mask| _pext_u64(word, mask)))
}

/// Used only under `run`, so its methods may count on the features.
#[derive(Clone, Copy)]
struct Vector(__m256i);

bitwise_operators!(Vector: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256, BitXor bitxor _mm256_xor_si256);

impl Vector {
    /// The top bit of each word.
    #[inline(always)]
    fn signs(self) -> u32 {
        // SAFETY: see `Vector`.
        unsafe { _mm256_movemask_pd(_mm256_castsi256_pd(self.0)) as u32 }
    }

    /// All ones in each word whose bit is set.
    #[inline(always)]
    fn from_signs(signs: u32) -> Self {
        const WORDS: [[i64; 4]; 16] = {
            let mut words = [[0; 4]; 16];
            let mut place = 0;
            while place < 64 {
                words[place / 4][place % 4] = -((place as i64 / 4) >> (place % 4) & 1);
                place += 1;
            }
            words
        };
        // SAFETY: see `Vector`; a row is 32 bytes.
        Self(unsafe { _mm256_loadu_si256(WORDS[signs as usize & 15].as_ptr().cast()) })
    }
}

impl Bits for Vector {
    const WORDS: usize = 4;

    #[inline(always)]
    fn planes(text: &[u8]) -> [Self; 8] {
        let chunk = text[..Self::BYTES].as_ptr().cast::<__m128i>();
        // SAFETY: see `Vector`; the chunk holds sixteen times 16 bytes.
        unsafe {
            // Shuffles stay within a half, so each half takes 128 bytes of the text.
            let pairs =
                _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
            let mut rows = [Self::splat(0); 8];
            for (index, row) in rows.iter_mut().enumerate() {
                row.0 = _mm256_shuffle_epi8(_mm256_loadu2_m128i(chunk.add(8 + index), chunk.add(index)), pairs);
            }
            // Interleaving three times transposes the pairs.
            for _ in 0..3 {
                let old = rows;
                for index in 0..4 {
                    rows[2 * index].0 = _mm256_unpacklo_epi16(old[index].0, old[index + 4].0);
                    rows[2 * index + 1].0 = _mm256_unpackhi_epi16(old[index].0, old[index + 4].0);
                }
            }
            bytes_to_planes(rows)
        }
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        // SAFETY: see `Vector`.
        Self(unsafe { _mm256_set1_epi64x(word as i64) })
    }

    #[inline(always)]
    fn any(self) -> bool {
        // The compiler turns `testz` into a slow reduction.
        // SAFETY: see `Vector`.
        unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(self.0, _mm256_setzero_si256())) != -1 }
    }

    #[inline(always)]
    fn store(self, bitmap: &mut [u8]) {
        // SAFETY: see `Vector`; the slice is 32 bytes.
        unsafe { _mm256_storeu_si256(bitmap[..32].as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn words_before(self, earlier: Self) -> Self {
        // SAFETY: see `Vector`.
        Self(unsafe { _mm256_alignr_epi8::<8>(self.0, _mm256_permute2x128_si256::<0x21>(earlier.0, self.0)) })
    }

    #[inline(always)]
    fn shift_in(self, before: Self, count: u64) -> Self {
        let (up, down) = (Self::splat(count).0, Self::splat(64 - count).0);
        // SAFETY: see `Vector`.
        unsafe { Self(_mm256_sllv_epi64(self.0, up)) | Self(_mm256_srlv_epi64(before.0, down)) }
    }

    #[inline(always)]
    fn add(self, other: Self, carry: &mut u32) -> Self {
        // SAFETY: see `Vector`.
        unsafe {
            let sum = Self(_mm256_add_epi64(self.0, other.0));
            let overflowed = other & (self | !sum);
            let full = Self(_mm256_cmpeq_epi64(sum.0, Self::splat(!0).0));
            let carried = carried_words::<Self>(overflowed.signs(), full.signs(), carry);
            Self(_mm256_sub_epi64(sum.0, Self::from_signs(carried).0))
        }
    }

    #[inline(always)]
    fn parity(mut self, carry: &mut u32) -> Self {
        for shift in [1, 2, 4, 8, 16, 32] {
            self = self ^ self.shift_in(Self::splat(0), shift);
        }
        self ^ Self::from_signs(flipped_words::<Self>(self.signs(), carry))
    }
}
