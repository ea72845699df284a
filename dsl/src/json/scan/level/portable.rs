//! 64 bytes at a time, in ordinary integers.

use super::{Bits, Level, bytes_to_planes, exchange};
use crate::json::block::parity;

pub(super) const LEVEL: Level = Level { name: "portable", speed: 10, run: |job| job.run::<u64>(None::<fn(_, _) -> _>) };

impl Bits for u64 {
    const WORDS: usize = 1;

    #[inline(always)]
    fn planes(text: &[u8]) -> [Self; 8] {
        let mut rows = [0; 8];
        for (row, bytes) in rows.iter_mut().zip(text[..Self::BYTES].as_chunks().0) {
            *row = u64::from_le_bytes(*bytes);
        }
        exchange(&mut rows, 4, 32, 0x0000_0000_ffff_ffff);
        exchange(&mut rows, 2, 16, 0x0000_ffff_0000_ffff);
        exchange(&mut rows, 1, 8, 0x00ff_00ff_00ff_00ff);
        bytes_to_planes(rows)
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        word
    }

    #[inline(always)]
    fn any(self) -> bool {
        self != 0
    }

    #[inline(always)]
    fn store(self, bitmap: &mut [u8]) {
        bitmap[..8].copy_from_slice(&self.to_le_bytes());
    }

    #[inline(always)]
    fn words_before(self, earlier: Self) -> Self {
        earlier
    }

    #[inline(always)]
    fn shift_in(self, before: Self, count: u64) -> Self {
        self << count | before >> 1 >> (63 - count)
    }

    #[inline(always)]
    fn add(self, other: Self, carry: &mut u32) -> Self {
        let (sum, overflowed) = self.carrying_add(other, *carry != 0);
        *carry = overflowed.into();
        sum
    }

    #[inline(always)]
    fn parity(self, carry: &mut u32) -> Self {
        parity(self, carry)
    }
}
