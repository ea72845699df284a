//! Checks numbers, `true`, `false` and `null`. Each byte is checked against what came before it.

use super::stream::{Planes, Shift, Slide};
use crate::json::scan::level::Bits;

pub(super) struct Scalars<B> {
    /// The first letters of `true`, `false` and `null`.
    words: [Shift<B>; 3],
    minus: Shift<B>,
    leading_zero: Shift<B>,
    digit: Shift<B>,
    point: Shift<B>,
    fraction: Slide,
    exponent: Shift<B>,
    exponent_sign: Shift<B>,
    exponent_digits: Slide,
}

impl<B: Bits> Scalars<B> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            words: [Shift::new(); 3],
            minus: Shift::new(),
            leading_zero: Shift::new(),
            digit: Shift::new(),
            point: Shift::new(),
            fraction: Slide::default(),
            exponent: Shift::new(),
            exponent_sign: Shift::new(),
            exponent_digits: Slide::default(),
        }
    }

    /// `scalars` are the bytes that are not strings, punctuation or white space, and `starts` begin their runs.
    #[inline(always)]
    pub fn faults(&mut self, bytes: &Planes<B>, scalars: B, starts: B) -> B {
        let may_start = bytes.digit() | bytes.is(b'-') | bytes.is(b't') | bytes.is(b'f') | bytes.is(b'n');
        (starts & !may_start) | self.word_faults(bytes, scalars, starts) | self.number_faults(bytes, scalars, starts)
    }

    #[inline(always)]
    fn word_faults(&mut self, bytes: &Planes<B>, scalars: B, starts: B) -> B {
        let yes = self.words[0].feed(starts & bytes.is(b't'));
        let no = self.words[1].feed(starts & bytes.is(b'f'));
        let null = self.words[2].feed(starts & bytes.is(b'n'));
        (yes.plus(1) & !bytes.is(b'r'))
            | (no.plus(1) & !bytes.is(b'a'))
            | ((yes.plus(2) | null.plus(1)) & !bytes.is(b'u'))
            | ((no.plus(2) | null.plus(2) | null.plus(3)) & !bytes.is(b'l'))
            | (no.plus(3) & !bytes.is(b's'))
            | ((yes.plus(3) | no.plus(4)) & !bytes.is(b'e'))
            | ((yes.plus(4) | no.plus(5) | null.plus(4)) & scalars)
    }

    #[inline(always)]
    fn number_faults(&mut self, bytes: &Planes<B>, scalars: B, starts: B) -> B {
        let (digits, points) = (bytes.digit(), bytes.is(b'.') & scalars);
        let after_minus = self.minus.next(starts & bytes.is(b'-'));
        let after_point = self.point.next(points);
        let mut faults = ((after_minus | after_point) & !digits)
            | (self.leading_zero.next((starts | after_minus) & bytes.is(b'0')) & digits)
            | (self.fraction.past(after_point, digits) & points);

        let exponents = self.digit.next(digits & scalars) & scalars & !(digits | points);
        let near = self.exponent.feed(exponents);
        if near.any_near() || self.exponent_digits.is_moving() {
            let signs = near.plus(1) & (bytes.is(b'+') | bytes.is(b'-'));
            let first_digits = (near.plus(1) & !signs) | self.exponent_sign.next(signs);
            faults = faults
                | (exponents & !bytes.is_either_case(b'e'))
                | (first_digits & !digits)
                | (self.exponent_digits.past(first_digits, digits) & scalars);
        }
        faults
    }
}
