//! The bitmaps that the first pass hands to the second.

use super::level::Bits;

/// A cache line, which holds the bits of a whole number of any level's chunks.
const LINE_BYTES: usize = 64;
const BITMAPS: usize = 6;

/// A bit for each byte of the text. Bits outside it mean nothing.
pub(super) struct Bitmap<'a>(&'a mut [u8]);

pub(super) struct Marks<'a> {
    /// Brackets, and the colons of members that may be wanted.
    pub stops: Bitmap<'a>,
    pub openers: Bitmap<'a>,
    /// Every bracket but `[`. With `openers` it tells the three kinds apart.
    pub others: Bitmap<'a>,
    /// The brackets that must be met directly within an object.
    pub in_object: Bitmap<'a>,
    /// Opening quotes and backslashes.
    pub name_starts: Bitmap<'a>,
    /// Commas and closing brackets.
    pub value_ends: Bitmap<'a>,
}

impl<'a> Marks<'a> {
    /// Room for a text of `length` bytes, aligned so that no store straddles two cache lines.
    #[inline(always)]
    pub fn new(length: usize, space: &'a mut Vec<u8>) -> Self {
        // A line on either side lets a word be read around any place.
        let each = length.div_ceil(8).next_multiple_of(LINE_BYTES) + 2 * LINE_BYTES;
        if space.len() < BITMAPS * each + LINE_BYTES {
            space.resize(BITMAPS * each + LINE_BYTES, 0);
        }
        let misalignment = space.as_ptr().addr().wrapping_neg() % LINE_BYTES;
        let mut rest = &mut space[misalignment..];
        let mut next = || Bitmap(rest.split_off_mut(..each).expect("there is room for each"));
        Self {
            stops: next(),
            openers: next(),
            others: next(),
            in_object: next(),
            name_starts: next(),
            value_ends: next(),
        }
    }
}

impl Bitmap<'_> {
    /// Sets the bits for the chunk that begins at `start`.
    #[inline(always)]
    pub fn write<B: Bits>(&mut self, start: usize, bits: B) {
        bits.store(&mut self.0[LINE_BYTES + start / 8..]);
    }

    /// Clears the bits from `length` to the end of their word.
    #[inline(always)]
    pub fn end_at(&mut self, length: usize) {
        let byte = LINE_BYTES + length / 64 * 8;
        let word = self.word(byte) & !(!0 << (length % 64));
        self.0[byte..byte + 8].copy_from_slice(&word.to_le_bytes());
    }

    /// The words for a text of `length` bytes.
    #[inline(always)]
    pub fn words(&self, length: usize) -> &[[u8; 8]] {
        &self.0[LINE_BYTES..].as_chunks().0[..length.div_ceil(64)]
    }

    /// The last set bit below `at`. There must be one.
    #[inline(always)]
    pub fn last_before(&self, mut at: usize) -> usize {
        loop {
            let word = self.word(LINE_BYTES + at / 8 - 7) << (8 - at % 8);
            if word != 0 {
                return at - 1 - word.leading_zeros() as usize;
            }
            at -= 56;
        }
    }

    /// The first set bit at or above `at`, or `limit` if that is lower.
    #[inline(always)]
    pub fn first_from(&self, mut at: usize, limit: usize) -> usize {
        loop {
            let word = self.word(LINE_BYTES + at / 8) >> (at % 8);
            if word != 0 || at >= limit {
                return limit.min(at + word.trailing_zeros() as usize);
            }
            at += 56;
        }
    }

    #[inline(always)]
    fn word(&self, byte: usize) -> u64 {
        self.0[byte..byte + 8].try_into().map_or(0, u64::from_le_bytes)
    }
}
