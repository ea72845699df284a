//! UTF-8, as RFC 3629 section 4 has it.

use super::stream::{Planes, Shift};
use crate::json::scan::level::Bits;

pub(super) struct Encoding<B> {
    non_ascii: Shift<B>,
    /// The first bytes of sequences of at least two, three and four bytes.
    leads: [Shift<B>; 3],
    /// The four first bytes that narrow the range of the second.
    narrowing: [Shift<B>; 4],
}

impl<B: Bits> Encoding<B> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { non_ascii: Shift::new(), leads: [Shift::new(); 3], narrowing: [Shift::new(); 4] }
    }

    #[inline(always)]
    pub fn faults(&mut self, bytes: &Planes<B>) -> B {
        let [bit0, bit1, bit2, bit3, bit4, bit5, bit6, bit7] = bytes.0;
        if !self.non_ascii.feed(bit7).any_near() {
            return B::splat(0);
        }
        let second = self.leads[0].next(bit7 & bit6);
        let later =
            self.leads[1].feed(bytes.like(0xe0, 0xe0)).plus(2) | self.leads[2].feed(bytes.like(0xf0, 0xf0)).plus(3);
        let misplaced = (second | later) ^ (bit7 & !bit6);
        let overlong = bytes.like(0xc0, 0xfe)
            | (self.narrowing[0].next(bytes.is(0xe0)) & !bit5)
            | (self.narrowing[1].next(bytes.is(0xf0)) & !(bit5 | bit4));
        let surrogate = self.narrowing[2].next(bytes.is(0xed)) & bit5;
        let beyond_unicode = (bytes.like(0xf0, 0xf0) & (bit3 | (bit2 & (bit1 | bit0))))
            | (self.narrowing[3].next(bytes.is(0xf4)) & (bit5 | bit4));
        misplaced | overlong | surrogate | beyond_unicode
    }
}
