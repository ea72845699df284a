//! The few operations that the scanner needs from a processor, and the choice among them at run time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::kernel::Job;

/// An instruction set that this processor has. All give the same results.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    name: &'static str,
    /// About how many bytes it scans while `locate` looks at one member.
    speed: usize,
    /// Safe to call on this processor.
    pub(super) run: fn(Job) -> bool,
}

impl Level {
    /// Fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let vector = [avx512::detect(), avx2::detect()];
        #[cfg(not(target_arch = "x86_64"))]
        let vector = [None];
        vector.into_iter().flatten().chain([portable::LEVEL])
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(portable::LEVEL)
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether scanning all of a text is quicker than so many `steps` through it.
    pub(super) fn outruns_stepping(self, length: usize, steps: usize) -> bool {
        const SETUP_BYTES: usize = 100;
        length + SETUP_BYTES < steps * self.speed
    }
}

/// Fills the last chunk. Closing brackets after a document break no rule that the lexer checks.
pub(super) const PADDING: u8 = b']';

/// One bit for each byte of a chunk of text, as a little-endian integer in 64-bit words.
///
/// Code that is generic over it must be `#[inline(always)]` and free of closures, or it is compiled without the
/// level's instructions.
pub(super) trait Bits:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    const WORDS: usize;
    const BYTES: usize = Self::WORDS * 64;
    /// Whether `planes` takes a text that is shorter than a chunk.
    const PADS_TEXT: bool = false;

    /// Bit `n` of each of the first `BYTES` bytes, in the `n`th result.
    fn planes(text: &[u8]) -> [Self; 8];

    fn splat(word: u64) -> Self;

    fn any(self) -> bool;

    /// Writes the start of `bitmap`.
    fn store(self, bitmap: &mut [u8]);

    /// Each word's predecessor, the first being the last of `earlier`.
    fn words_before(self, earlier: Self) -> Self;

    /// Moves each word up by fewer than 64 bits, filling it from the top of the same word in `before`.
    fn shift_in(self, before: Self, count: u64) -> Self;

    /// The sum as one long integer. `carry` is 0 or 1, and none may reach a bit that is set here and not in `other`.
    fn add(self, other: Self, carry: &mut u32) -> Self;

    /// Whether an odd number of bits is set at or below each. `carry` is 0 or 1.
    fn parity(self, carry: &mut u32) -> Self;
}

/// One round of transposing eight rows: the upper `shift` bits of each group in a row change places with the lower
/// ones of the row `distance` further on. `lower` marks the lower bits.
#[inline(always)]
fn exchange<B: Bits>(rows: &mut [B; 8], distance: usize, shift: u64, lower: u64) {
    let (zero, lower) = (B::splat(0), B::splat(lower));
    for row in 0..8 {
        if row & distance == 0 {
            let moved = (zero.shift_in(rows[row], 64 - shift) ^ rows[row + distance]) & lower;
            rows[row] = rows[row] ^ moved.shift_in(zero, shift);
            rows[row + distance] = rows[row + distance] ^ moved;
        }
    }
}

/// Turns rows that hold every eighth byte into rows that hold one bit of every byte.
#[inline(always)]
fn bytes_to_planes<B: Bits>(mut rows: [B; 8]) -> [B; 8] {
    exchange(&mut rows, 4, 4, 0x0f0f_0f0f_0f0f_0f0f);
    exchange(&mut rows, 2, 2, 0x3333_3333_3333_3333);
    exchange(&mut rows, 1, 1, 0x5555_5555_5555_5555);
    rows
}

/// Which words of a sum take a carry, given those that overflowed and those that are all ones and so pass one on.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn carried_words<B: Bits>(overflowed: u32, full: u32, carry: &mut u32) -> u32 {
    let sum = overflowed * 2 + *carry + full;
    *carry = sum >> B::WORDS;
    sum ^ full
}

/// Which words have an odd number of set bits before them, given those that hold an odd number.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn flipped_words<B: Bits>(odd: u32, carry: &mut u32) -> u32 {
    let mut through = odd ^ odd << 1;
    through ^= through << 2;
    through ^= through << 4;
    through ^= carry.wrapping_neg();
    *carry = through >> (B::WORDS - 1) & 1;
    through ^ odd
}

/// Gives a wrapper of a vector its bitwise operators.
#[cfg(target_arch = "x86_64")]
macro_rules! bitwise_operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),*) => {
        $(impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the type is private to a module that uses it only once its features are detected.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        })*

        impl std::ops::Not for $vector {
            type Output = Self;

            #[inline(always)]
            fn not(self) -> Self {
                self ^ Self::splat(!0)
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
use bitwise_operators;
