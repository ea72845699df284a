//! The bitmaps that the first pass hands to the second.

use super::level::Bits;

/// How much text the second pass takes at a time: a whole number of any level's chunks.
pub(super) const WINDOW_BYTES: usize = 4096;

const LINE_BYTES: usize = 64;

/// A bit for each byte of the text. Bits outside it mean nothing.
pub(super) struct Bitmap<'a>(&'a mut [u8]);

pub(super) struct Marks<'a> {
    /// Brackets, and the colons of members that may be wanted.
    pub stops: Bitmap<'a>,
    /// The brackets that must be met directly within an object.
    pub in_object: Bitmap<'a>,
    /// Opening quotes and backslashes.
    pub name_starts: Bitmap<'a>,
    /// Commas and closing brackets.
    pub value_ends: Bitmap<'a>,
}

impl<'a> Marks<'a> {
    /// Room for a text of `length` bytes, in whole windows, aligned so that no store straddles two cache lines.
    #[inline(always)]
    pub fn new(length: usize, space: &'a mut Vec<u8>) -> Self {
        // A line on either side lets a word be read around any place.
        let each = length.next_multiple_of(WINDOW_BYTES) / 8 + 2 * LINE_BYTES;
        if space.len() < 4 * each + LINE_BYTES {
            space.resize(4 * each + LINE_BYTES, 0);
        }
        let misalignment = space.as_ptr().addr().wrapping_neg() % LINE_BYTES;
        let (stops, rest) = space[misalignment..].split_at_mut(each);
        let (in_object, rest) = rest.split_at_mut(each);
        let (name_starts, rest) = rest.split_at_mut(each);
        let value_ends = Bitmap(&mut rest[..each]);
        Self { stops: Bitmap(stops), in_object: Bitmap(in_object), name_starts: Bitmap(name_starts), value_ends }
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

    /// The words of the window that begins at `start`.
    #[inline(always)]
    pub fn window(&self, start: usize) -> &[[u8; 8]; WINDOW_BYTES / 64] {
        self.0[LINE_BYTES + start / 8..].as_chunks().0.first_chunk().expect("bitmaps hold whole windows")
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
