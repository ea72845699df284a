//! How LZ4 and snappy spell a run of literals and the match after it.

use std::arch::x86_64::*;

use super::Format;
use super::lanes::*;
use crate::batch::codec::{LZ4_NIBBLE_MAX as NIBBLE_MAX, MATCH_BYTES_MIN};

/// The longest snappy copy, and the limits of those that take two bytes and not three.
const COPY_BYTES_MAX: usize = 64;
const NEAR_COPY_BYTES_MAX: usize = 11;
const NEAR_OFFSET_MAX: usize = 2047;

/// Eight sequences, if their literals are few: the up to four bytes before those, and after them.
pub struct Layout {
    pub heads: __m256i,
    pub head_bytes: __m256i,
    pub tails: __m256i,
    pub tail_bytes: __m256i,
    /// The match needs a longer tail.
    pub is_long: __m256i,
}

impl Format {
    /// `extras` is how much longer each match is than the shortest.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn lay_out(self, literals: __m256i, extras: __m256i, offsets: __m256i) -> Layout {
        let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
        // True is minus one.
        let above = |values, limit| _mm256_cmpgt_epi32(values, splat(limit));
        match self {
            Self::Lz4 => {
                let nibble = |lengths| _mm256_min_epu32(lengths, splat(NIBBLE_MAX));
                let further = |lengths| sub(lengths, splat(NIBBLE_MAX));
                let tokens = add(_mm256_slli_epi32::<4>(nibble(literals)), nibble(extras));
                Layout {
                    heads: add(tokens, _mm256_slli_epi32::<8>(further(literals))),
                    head_bytes: sub(splat(1), above(literals, NIBBLE_MAX - 1)),
                    tails: add(offsets, _mm256_slli_epi32::<16>(further(extras))),
                    tail_bytes: sub(splat(2), above(extras, NIBBLE_MAX - 1)),
                    is_long: above(extras, NIBBLE_MAX + 254),
                }
            }
            Self::Snappy => {
                let is_far = _mm256_or_si256(
                    above(extras, NEAR_COPY_BYTES_MAX - MATCH_BYTES_MIN),
                    above(offsets, NEAR_OFFSET_MAX),
                );
                let both = add(_mm256_slli_epi32::<8>(offsets), _mm256_slli_epi32::<2>(extras));
                let near = add(add(both, splat(0b01)), _mm256_slli_epi32::<5>(_mm256_srli_epi32::<8>(offsets)));
                let far = add(both, splat((MATCH_BYTES_MIN - 1) << 2 | 0b10));
                Layout {
                    heads: _mm256_slli_epi32::<2>(sub(literals, splat(1))),
                    head_bytes: _mm256_min_epu32(literals, splat(1)),
                    tails: _mm256_blendv_epi8(near, far, is_far),
                    tail_bytes: sub(splat(2), is_far),
                    is_long: above(extras, COPY_BYTES_MAX - MATCH_BYTES_MIN),
                }
            }
        }
    }

    /// Writes a sequence of any size at `at`, and gives the position after it. `matched` is an offset and an extra.
    pub(super) fn write(self, out: &mut [u8], at: usize, literals: &[u8], matched: Option<(u16, usize)>) -> usize {
        match self {
            Self::Lz4 => {
                let extra = matched.map_or(0, |(_, extra)| extra);
                out[at] = (literals.len().min(NIBBLE_MAX) << 4 | extra.min(NIBBLE_MAX)) as u8;
                let start = continue_length(out, at + 1, literals.len());
                let end = put(out, start, literals);
                let Some((offset, _)) = matched else { return end };
                let end = put(out, end, &offset.to_le_bytes());
                continue_length(out, end, extra)
            }
            Self::Snappy => {
                let [low, middle, high, _] = (literals.len().wrapping_sub(1) as u32).to_le_bytes();
                let start = match literals.len() {
                    0 => at,
                    1..=60 => put(out, at, &[low << 2]),
                    61..=256 => put(out, at, &[60 << 2, low]),
                    _ => put(out, at, &[62 << 2, low, middle, high]),
                };
                let end = put(out, start, literals);
                let Some((offset, extra)) = matched else { return end };
                let (length, [low, high]) = (extra + MATCH_BYTES_MIN, offset.to_le_bytes());
                let copies = (0..length).step_by(COPY_BYTES_MAX).map(|done| (length - done).min(COPY_BYTES_MAX));
                copies.fold(end, |at, bytes| put(out, at, &[(bytes as u8 - 1) << 2 | 0b10, low, high]))
            }
        }
    }
}

#[inline(always)]
fn put(out: &mut [u8], at: usize, bytes: &[u8]) -> usize {
    out[at..at + bytes.len()].copy_from_slice(bytes);
    at + bytes.len()
}

fn continue_length(out: &mut [u8], at: usize, length: usize) -> usize {
    let Some(rest) = length.checked_sub(NIBBLE_MAX) else { return at };
    out[at..][..rest / 255].fill(255);
    out[at + rest / 255] = (rest % 255) as u8;
    at + rest / 255 + 1
}
