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
use super::level::{Bits, PADDING};
use super::marks::Marks;

/// The largest chunk of a level that does not pad a text itself.
const COPIED_BYTES_MAX: usize = 256;

/// Gives false if the text is not JSON. It must begin with an opening bracket.
///
/// With `IS_ONE_CHUNK` the compiler drops all that is kept from one chunk for the next.
#[inline(always)]
pub(super) fn lex<B: Bits, const IS_ONE_CHUNK: bool>(text: &[u8], probes: Option<&[Probe]>, marks: &mut Marks) -> bool {
    let (mut encoding, mut strings, mut structure) = (Encoding::new(), Strings::new(), Structure::new());
    let (mut scalars, mut sieve) = (Scalars::new(), Sieve::new());
    let mut faults = B::splat(0);
    // Copied ahead of its turn, since a load that closely follows the copy stalls.
    let (whole_bytes, mut tail) = (text.len() / B::BYTES * B::BYTES, [PADDING; COPIED_BYTES_MAX]);
    if !B::PADS_TEXT {
        tail[..text.len() - whole_bytes].copy_from_slice(&text[whole_bytes..]);
    }
    let mut start = 0;
    loop {
        let bytes = Planes(B::planes(if B::PADS_TEXT || start < whole_bytes { &text[start..] } else { &tail }));
        let quoted = strings.find(&bytes);
        faults = faults | quoted.faults | encoding.faults(&bytes);
        marks.name_starts.write(start, (quoted.quotes & quoted.inside) | quoted.backslashes);
        // Deep within a string nothing else applies, and every marker that is on its way would pass through.
        if IS_ONE_CHUNK || (quoted.quotes | !quoted.inside).any() {
            let tokens = structure.find(&bytes, &quoted);
            marks.openers.write(start, tokens.openers);
            marks.others.write(start, tokens.others);
            marks.in_object.write(start, tokens.in_object);
            marks.value_ends.write(start, tokens.value_ends);
            faults = faults | tokens.faults | scalars.faults(&bytes, tokens.scalars, tokens.scalar_starts);
            marks.stops.write(start, tokens.brackets | sieve.sift(probes, &bytes, &quoted, tokens.colons));
        } else {
            marks.stops.write(start, B::splat(0));
            marks.openers.write(start, B::splat(0));
            marks.others.write(start, B::splat(0));
            marks.value_ends.write(start, B::splat(0));
        }
        start += B::BYTES;
        if IS_ONE_CHUNK || start >= text.len() {
            return !faults.any();
        }
    }
}
