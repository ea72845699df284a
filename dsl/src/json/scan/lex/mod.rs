//! The first pass: checks everything but the pairing of brackets, and marks the few places that the second visits.
//!
//! A chunk is transposed into eight bit planes. A class of bytes is then a formula over the planes, "the next byte" is
//! a shift, and "the end of the run" is an addition, so one instruction applies a rule to as many as 512 bytes.

mod encoding;
mod scalars;
mod sieve;
mod stream;
mod strings;
mod structure;

pub(super) use sieve::Probe;

use self::encoding::Encoding;
use self::scalars::Scalars;
use self::sieve::Sieve;
use self::stream::Planes;
use self::strings::Strings;
use self::structure::Structure;
use super::level::Bits;

/// Bitmaps over the text. Bits past its end mean nothing.
pub(super) struct Marks<'a> {
    /// Brackets, and the colons of members that may be wanted.
    pub stops: &'a [u64],
    /// The brackets that must be met directly within an object.
    pub in_object: &'a [u64],
    /// Opening quotes and backslashes.
    pub name_starts: &'a [u64],
    /// Commas and closing brackets.
    pub value_ends: &'a [u64],
}

/// `None` if the text is not JSON. It must begin with an opening bracket.
#[inline(always)]
pub(super) fn lex<'a, B: Bits>(text: &[u8], probes: Option<&[Probe]>, space: &'a mut Vec<u64>) -> Option<Marks<'a>> {
    let words = text.len().div_ceil(B::BYTES) * B::WORDS;
    if space.len() < 4 * words {
        space.resize(4 * words, 0);
    }
    let (stops, rest) = space.split_at_mut(words);
    let (in_object, rest) = rest.split_at_mut(words);
    let (name_starts, rest) = rest.split_at_mut(words);
    let value_ends = &mut rest[..words];

    let (mut encoding, mut strings, mut structure) = (Encoding::new(), Strings::new(), Structure::new());
    let (mut scalars, mut sieve) = (Scalars::new(), Sieve::new());
    let mut faults = B::splat(0);
    let mut word = 0;
    while word < words {
        let bytes = Planes(B::planes(&text[64 * word..]));
        faults = faults | encoding.faults(&bytes);
        let quoted = strings.find(&bytes);
        faults = faults | quoted.faults;
        ((quoted.quotes & quoted.inside) | quoted.backslashes).store(&mut name_starts[word..]);
        // Deep within a string nothing else applies, and every marker that is on its way would pass through.
        if (quoted.quotes | !quoted.inside).any() {
            let tokens = structure.find(&bytes, &quoted);
            faults = faults | tokens.faults | scalars.faults(&bytes, tokens.scalars, tokens.scalar_starts);
            (tokens.brackets | sieve.sift(probes, &bytes, &quoted, tokens.colons)).store(&mut stops[word..]);
            tokens.in_object.store(&mut in_object[word..]);
            tokens.value_ends.store(&mut value_ends[word..]);
        } else {
            B::splat(0).store(&mut stops[word..]);
            B::splat(0).store(&mut value_ends[word..]);
        }
        word += B::WORDS;
    }
    if faults.any() { None } else { Some(Marks { stops, in_object, name_starts, value_ends }) }
}
