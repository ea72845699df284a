//! Vectors of eight 32-bit lanes, on AVX2.

use std::arch::x86_64::*;

pub const LANES: usize = 8;

/// For each set of lanes, their numbers in order.
static LANES_OF: [[u8; LANES]; 256] = {
    let mut table = [[0; LANES]; 256];
    let mut cell = 0;
    while cell < 256 * LANES {
        let (set, lane) = (cell / LANES, cell % LANES);
        table[set][(set & !(!0 << lane)).count_ones() as usize] = lane as u8;
        cell += 1;
    }
    table
};

/// The permutation that brings the `kept` lanes to the front.
#[inline]
#[target_feature(enable = "avx2")]
pub fn order_of(kept: u8) -> __m256i {
    _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(LANES_OF[usize::from(kept)])))
}

/// Each lane combined with all before it. Combining with zero must change nothing.
#[inline]
#[target_feature(enable = "avx2")]
pub fn running(values: __m256i, combine: impl Fn(__m256i, __m256i) -> __m256i) -> __m256i {
    let pairs = combine(values, _mm256_slli_si256::<4>(values));
    let halves = combine(pairs, _mm256_slli_si256::<8>(pairs));
    combine(halves, _mm256_shuffle_epi32::<0xff>(_mm256_permute2x128_si256::<0x08>(halves, halves)))
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn agreement(here: __m256i, there: __m256i) -> u32 {
    _mm256_movemask_epi8(_mm256_cmpeq_epi8(here, there)).cast_unsigned()
}

/// Read from the exponent of each lane as a float, which must hold it exactly.
#[inline]
#[target_feature(enable = "avx2")]
pub fn highest_bit(values: __m256i) -> __m256i {
    _mm256_sub_epi32(_mm256_srli_epi32::<23>(_mm256_castps_si256(_mm256_cvtepi32_ps(values))), splat(127))
}

/// Each lane's predecessor, the first being the last of `earlier`.
#[inline]
#[target_feature(enable = "avx2")]
pub fn before(values: __m256i, earlier: __m256i) -> __m256i {
    _mm256_alignr_epi8::<12>(values, _mm256_permute2x128_si256::<0x21>(earlier, values))
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn signs(values: __m256i) -> u8 {
    _mm256_movemask_ps(_mm256_castsi256_ps(values)) as u8
}

/// The first `count` lanes, or all.
#[inline(always)]
pub fn first_lanes(count: usize) -> u8 {
    !(!0_u32 << count.min(LANES)) as u8
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn splat(value: usize) -> __m256i {
    _mm256_set1_epi32(value as i32)
}

#[inline(always)]
pub fn load<T: bytemuck::Pod>(values: &[T]) -> __m256i {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..32 / size_of::<T>()]))
}

#[inline(always)]
pub fn store(list: &mut [u32], values: __m256i) {
    list[..LANES].copy_from_slice(&bytemuck::cast::<_, [u32; LANES]>(values));
}
