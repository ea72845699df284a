//! CRC-32C, and the arithmetic that patches one.

use crc_fast::{CrcAlgorithm, Digest};

/// The polynomial, with x^0 in the top bit.
const POLYNOMIAL: u32 = 0x82f6_3b78;

/// x^(2^i) modulo the polynomial.
const POWERS: [u32; 35] = {
    let mut powers = [1 << 30; _];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = multiply(powers[index - 1], powers[index - 1]);
        index += 1;
    }
    powers
};

const fn multiply(mut left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    while left != 0 {
        product ^= right & (left >> 31).wrapping_neg();
        left <<= 1;
        right = (right >> 1) ^ (POLYNOMIAL & (right & 1).wrapping_neg());
    }
    product
}

const fn times_power(mut value: u32, mut exponent: u64) -> u32 {
    while exponent != 0 {
        value = multiply(POWERS[exponent.trailing_zeros() as usize], value);
        exponent &= exponent - 1;
    }
    value
}

/// What a difference between two checksums becomes after the same `bytes` more bytes. `crc_fast::checksum_combine`
/// gives the same, but squares matrices on every call, which costs more than reading a batch again.
pub fn shift(difference: u32, bytes: usize) -> u32 {
    times_power(difference, 8 * u64::from(bytes as u32))
}

pub fn crc32c(bytes: &[u8]) -> u32 {
    extend(0, bytes)
}

/// The checksum of the bytes that gave `checksum`, followed by `bytes`.
pub fn extend(checksum: u32, bytes: &[u8]) -> u32 {
    let state = !checksum;
    #[cfg(target_arch = "x86_64")]
    let (state, bytes) = wide::whole_blocks(state, bytes);
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, state.into());
    digest.update(bytes);
    digest.finalize() as u32
}

/// The library multiplies 256 bits at once only beside AVX-512. On processors without that, this is 1.6 times as fast.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod wide {
    use std::arch::x86_64::*;

    use super::times_power;
    use crate::batch::prefetch;

    /// The multiplier folds the first half of a block, while the CRC unit takes the second as four streams.
    const BLOCK_BYTES: usize = 8 << 10;
    const STREAM_BYTES: usize = BLOCK_BYTES / 8;
    const FOLD_BYTES: usize = 128;

    /// Gives the state after them, and the bytes that are left.
    #[inline]
    pub fn whole_blocks(state: u32, bytes: &[u8]) -> (u32, &[u8]) {
        let (blocks, rest) = bytes.as_chunks();
        let is_suited = !blocks.is_empty()
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("vpclmulqdq")
            && !is_x86_feature_detected!("avx512f");
        // SAFETY: those are the features that `run` enables.
        if is_suited { (unsafe { run(state, blocks) }, rest) } else { (state, bytes) }
    }

    /// The factor that moves a value on by `bytes`. A product and its reduction add 33 to the exponent.
    const fn factor(bytes: usize) -> i64 {
        times_power(1 << 31, 8 * bytes as u64 - 33) as i64
    }

    #[target_feature(enable = "avx2,vpclmulqdq")]
    fn run(mut state: u32, blocks: &[[u8; BLOCK_BYTES]]) -> u32 {
        let factors = _mm_set_epi64x(const { factor(FOLD_BYTES) }, const { factor(FOLD_BYTES + 8) });
        let factors = _mm256_broadcastsi128_si256(factors);
        let moved = |state: u64, factor| {
            let product = _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(state as i64), _mm_cvtsi64_si128(factor));
            _mm_crc32_u64(0, _mm_cvtsi128_si64(product) as u64)
        };
        for block in blocks {
            let (mut folded, mut streams) = ([_mm256_setzero_si256(); 4], [0; 4]);
            for step in 0..STREAM_BYTES / 32 {
                for lane in 0..4 {
                    prefetch::line(block, BLOCK_BYTES + (4 * step + lane) * 64);
                    let next = bytemuck::pod_read_unaligned(&block[step * FOLD_BYTES + lane * 32..][..32]);
                    let low = _mm256_xor_si256(_mm256_clmulepi64_epi128::<0x00>(folded[lane], factors), next);
                    folded[lane] = _mm256_xor_si256(_mm256_clmulepi64_epi128::<0x11>(folded[lane], factors), low);
                }
                for word in 0..4 {
                    for (lane, stream) in streams.iter_mut().enumerate() {
                        let at = BLOCK_BYTES / 2 + lane * STREAM_BYTES + step * 32 + word * 8;
                        *stream = _mm_crc32_u64(*stream, bytemuck::pod_read_unaligned(&block[at..][..8]));
                    }
                }
            }
            let half = bytemuck::cast::<_, [u64; 16]>(folded).into_iter().fold(0, |sum, word| _mm_crc32_u64(sum, word));
            state = (moved(state.into(), const { factor(BLOCK_BYTES) })
                ^ moved(half, const { factor(4 * STREAM_BYTES) })
                ^ moved(streams[0], const { factor(3 * STREAM_BYTES) })
                ^ moved(streams[1], const { factor(2 * STREAM_BYTES) })
                ^ moved(streams[2], const { factor(STREAM_BYTES) })
                ^ streams[3]) as u32;
        }
        state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_in_any_two_parts_has_the_librarys_checksum() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<_> = (0..70_000).map(|_| random.u8(..)).collect();
        assert_eq!(crc32c(b"123456789"), 0xe306_9283);
        for length in [0, 8191, 8192, 8193, 16_384].into_iter().chain((1..100).map(|step| step * 601)) {
            let whole = &bytes[random.usize(..64)..][..length];
            let (first, second) = whole.split_at(random.usize(..=length));
            let both = [crc32c(whole), extend(crc32c(first), second)];
            assert_eq!(both, [crc_fast::crc32_iscsi(whole); 2], "{length}");
        }
    }
}
