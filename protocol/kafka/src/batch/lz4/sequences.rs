//! Writes matches, and the literals between them, in LZ4's block format.

use std::ops::Range;

/// A token and an offset.
pub const MATCH_COST_BYTES: usize = 3;
const MATCH_BYTES_MIN: usize = 4;
/// A length from this on continues after its token.
const NIBBLE_MAX: usize = 15;
/// Up to so many literals are written with one move, whatever their number.
const SHORT_RUN_BYTES: usize = 32;
/// Room for a token, the literals, an offset and a further byte for each length.
const SHORT_SEQUENCE_BYTES: usize = SHORT_RUN_BYTES + 5;

pub struct Sequences<'a> {
    block: &'a [u8],
    /// Has [`SHORT_SEQUENCE_BYTES`] of room beyond the format's worst case.
    out: &'a mut [u8],
    covered: usize,
    written: usize,
}

impl<'a> Sequences<'a> {
    pub fn new(block: &'a [u8], out: &'a mut [u8]) -> Self {
        Self { block, out, covered: 0, written: 0 }
    }

    /// Where the last match ended.
    pub fn covered(&self) -> usize {
        self.covered
    }

    /// Adds the part of a match that is not yet covered, if enough is left.
    #[inline(always)]
    pub fn push(&mut self, Range { start, end }: Range<usize>, offset: u16) {
        let start = start.max(self.covered);
        let (literals, extra) = (start - self.covered, end.wrapping_sub(start + MATCH_BYTES_MIN));
        let rest = &self.block[self.covered..];
        if let (..=SHORT_RUN_BYTES, true, Some(run)) =
            (literals, extra < NIBBLE_MAX + 255, rest.first_chunk::<SHORT_RUN_BYTES>())
        {
            // Each length's further byte is written regardless, and overwritten where it is not needed.
            let out = &mut self.out[self.written..][..SHORT_SEQUENCE_BYTES];
            out[..2].copy_from_slice(&[token(literals, extra), literals.wrapping_sub(NIBBLE_MAX) as u8]);
            let at = 1 + usize::from(literals >= NIBBLE_MAX);
            out[at..][..SHORT_RUN_BYTES].copy_from_slice(run);
            out[at + literals..][..2].copy_from_slice(&offset.to_le_bytes());
            out[at + literals + 2] = extra.wrapping_sub(NIBBLE_MAX) as u8;
            self.written += at + literals + 2 + usize::from(extra >= NIBBLE_MAX);
        } else if end >= start + MATCH_BYTES_MIN {
            self.written = write_sequence(self.out, self.written, &rest[..literals], Some((offset, extra)));
        } else {
            return;
        }
        self.covered = end;
    }

    /// Writes the rest as literals, and gives the length of all.
    pub fn finish(self) -> usize {
        write_sequence(self.out, self.written, &self.block[self.covered..], None)
    }
}

/// `matched` is an offset, and how much longer the match is than the shortest. Gives the position after the sequence.
#[inline(never)]
fn write_sequence(out: &mut [u8], at: usize, literals: &[u8], matched: Option<(u16, usize)>) -> usize {
    out[at] = token(literals.len(), matched.map_or(0, |(_, extra)| extra));
    let start = continue_length(out, at + 1, literals.len());
    let end = start + literals.len();
    out[start..end].copy_from_slice(literals);
    let Some((offset, extra)) = matched else { return end };
    out[end..][..2].copy_from_slice(&offset.to_le_bytes());
    continue_length(out, end + 2, extra)
}

fn continue_length(out: &mut [u8], at: usize, length: usize) -> usize {
    let Some(rest) = length.checked_sub(NIBBLE_MAX) else { return at };
    out[at..][..rest / 255].fill(255);
    out[at + rest / 255] = (rest % 255) as u8;
    at + rest / 255 + 1
}

#[inline(always)]
fn token(literals: usize, extra: usize) -> u8 {
    (literals.min(NIBBLE_MAX) << 4 | extra.min(NIBBLE_MAX)) as u8
}
