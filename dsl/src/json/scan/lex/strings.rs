//! Finds the strings and checks what is in them.

use super::stream::{Planes, Shift, Slide};
use crate::json::scan::level::Bits;

pub(super) struct Strings<B> {
    backslash: Shift<B>,
    backslash_run: Slide,
    escape: Shift<B>,
    unicode_escape: Shift<B>,
    escaped_string: Slide,
    is_inside: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Quoted<B> {
    /// Those that open or close a string.
    pub quotes: B,
    /// From each opening quote up to the closing one, which is left out.
    pub inside: B,
    pub backslashes: B,
    /// The closing quotes of strings with escapes.
    pub escaped_ends: B,
    pub faults: B,
}

impl<B: Bits> Strings<B> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            backslash: Shift::new(),
            backslash_run: Slide::default(),
            escape: Shift::new(),
            unicode_escape: Shift::new(),
            escaped_string: Slide::default(),
            is_inside: 0,
        }
    }

    #[inline(always)]
    pub fn find(&mut self, bytes: &Planes<B>) -> Quoted<B> {
        let (mut quotes, backslashes) = (bytes.is(b'"'), bytes.is(b'\\'));
        let (mut faults, mut escaped_ends) = (B::splat(0), B::splat(0));
        let near = self.backslash.feed(backslashes);
        let inside;
        if near.any_near() || self.escaped_string.is_moving() {
            // In a run of backslashes every other one escapes. The sum clears the runs that begin at an odd place.
            let odd = B::splat(0xaaaa_aaaa_aaaa_aaaa);
            let odd_starts = backslashes & !near.plus(1) & odd;
            let escaped =
                self.escape.next(backslashes & (odd_starts.add(backslashes, &mut self.backslash_run.carry) ^ odd));
            quotes = quotes & !escaped;
            inside = quotes.parity(&mut self.is_inside);
            faults = self.escape_faults(bytes, escaped);
            escaped_ends = self.escaped_string.past(backslashes & inside, inside);
        } else {
            inside = quotes.parity(&mut self.is_inside);
        }
        Quoted { quotes, inside, backslashes, escaped_ends, faults: faults | (inside & bytes.control()) }
    }

    #[inline(always)]
    fn escape_faults(&mut self, bytes: &Planes<B>, escaped: B) -> B {
        let punctuation = bytes.is(b'"') | bytes.is(b'\\') | bytes.is(b'/');
        let letters =
            bytes.is(b'b') | bytes.is(b'f') | bytes.is(b'n') | bytes.is(b'r') | bytes.is(b't') | bytes.is(b'u');
        let unicode = self.unicode_escape.feed(escaped & bytes.is(b'u'));
        let faults = escaped & !(punctuation | letters);
        if !unicode.any_near() {
            return faults;
        }
        let code = unicode.plus(1) | unicode.plus(2) | unicode.plus(3) | unicode.plus(4);
        // `@` to `G` in either case, less the first and the last.
        let hex_letters = bytes.like(b'@', 0xd8) & !bytes.like(0, 7) & !bytes.like(7, 7);
        faults | (code & !(bytes.digit() | hex_letters))
    }
}
