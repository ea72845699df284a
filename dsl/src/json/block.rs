//! Looks for a few bytes in a short stretch of text, with instructions that need no detection and so can be inlined.

/// Up to 64 bytes of a text, and how many of them lie before the stretch that is meant.
pub(super) struct Block<'a, const BYTES: usize>(&'a [u8; BYTES], usize);

impl<'a, const BYTES: usize> Block<'a, BYTES> {
    /// A text that is shorter than a block is copied to `spare`.
    #[inline(always)]
    pub fn at(text: &'a [u8], start: usize, spare: &'a mut Option<[u8; BYTES]>) -> Self {
        match (text[start..].first_chunk(), text.last_chunk()) {
            (Some(bytes), _) => Self(bytes, 0),
            // Near the end it begins earlier, since reading back a padded copy stalls the processor.
            (None, Some(bytes)) => Self(bytes, start + BYTES - text.len()),
            (None, None) => Self(Self::padded(&text[start..], spare), 0),
        }
    }

    #[inline(never)]
    fn padded(rest: &[u8], spare: &'a mut Option<[u8; BYTES]>) -> &'a [u8; BYTES] {
        let bytes = spare.insert([0; BYTES]);
        bytes[..rest.len()].copy_from_slice(rest);
        bytes
    }

    /// A bit for each byte that is one of `wanted`.
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    #[inline(always)]
    pub fn any_of<const COUNT: usize>(&self, wanted: [u8; COUNT]) -> u64 {
        use std::arch::x86_64::*;
        let mut found = 0;
        for (index, bytes) in self.0.as_chunks::<16>().0.iter().enumerate() {
            // SAFETY: every x86-64 processor has SSE2, and the load is of those 16 bytes.
            let mask = unsafe {
                let (bytes, mut equal) = (_mm_loadu_si128(bytes.as_ptr().cast()), _mm_setzero_si128());
                for byte in wanted {
                    equal = _mm_or_si128(equal, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8)));
                }
                _mm_movemask_epi8(equal)
            };
            found |= (mask as u64) << (16 * index);
        }
        found >> self.1
    }

    /// Like `any_of`, for callers that have AVX2.
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn wide_places_of(&self, byte: u8) -> u64 {
        use std::arch::x86_64::*;
        let mut found = 0;
        for (index, bytes) in self.0.as_chunks::<32>().0.iter().enumerate() {
            // SAFETY: the load is of those 32 bytes.
            let bytes = unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) };
            found |= u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte as i8))) as u32)
                << (32 * index);
        }
        found >> self.1
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    pub fn any_of<const COUNT: usize>(&self, wanted: [u8; COUNT]) -> u64 {
        self.any_of_portably(wanted)
    }

    #[cfg(any(test, not(target_arch = "x86_64")))]
    #[inline(always)]
    fn any_of_portably<const COUNT: usize>(&self, wanted: [u8; COUNT]) -> u64 {
        let flags = self.0.map(|byte| wanted.iter().fold(0, |flag, &one| flag | u8::from(byte == one)));
        // The product gathers the lowest bit of each byte in the top one.
        let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        flags.as_chunks().0.iter().rfold(0, |found, flags| found << 8 | gather(flags)) >> self.1
    }
}

/// Whether an odd number of bits is set at or below each. `carry` is 0 or 1, and goes on to the next word.
#[inline(always)]
pub(super) fn parity(mut word: u64, carry: &mut u32) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        word ^= word << shift;
    }
    word ^= u64::from(*carry).wrapping_neg();
    *carry = (word >> 63) as u32;
    word
}

#[cfg(test)]
mod tests {
    use super::Block;

    #[test]
    fn both_searches_find_each_place() {
        for place in 0..64 {
            for start in [0, 40] {
                let text = [&b",".repeat(start)[..], &b"x".repeat(place), b",]"].concat();
                let mut spare = None;
                let block = Block::<64>::at(&text, start, &mut spare);
                assert_eq!([block.any_of(*b",]"), block.any_of_portably(*b",]")], [3 << place; 2]);
            }
        }
    }
}
