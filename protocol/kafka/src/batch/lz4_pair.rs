//! Decompresses two LZ4 blocks at once, on AVX2.
//!
//! Where a sequence starts is known only once the one before it has been read, so one block leaves the processor idle
//! for much of the time. Two blocks, taken in turns, fill each other's waits.
#![allow(unsafe_code)]

use std::hint::cold_path;

use bytes::{Buf, Bytes};

use super::codec::{LZ4_NIBBLE_MAX, MATCH_BYTES_MIN};

/// The size at which the Java client and librdkafka end a block.
pub const BLOCK_BYTES: usize = 64 << 10;
pub const BYTES: usize = 2 * BLOCK_BYTES;
type Text = [u8; BLOCK_BYTES];

/// Each piece is moved at its longest, and the next overwrites what is too much.
const LITERAL_MOVE_BYTES: usize = 16;
const MOVE_BYTES: usize = 32;
/// Closer than this to the end of a block or of its text, every access is checked.
const MARGIN_BYTES: usize = 2 * MOVE_BYTES;
const WRITTEN_LIMIT: usize = BLOCK_BYTES - MARGIN_BYTES;

/// Takes the next two blocks off a frame that has no block checksums, writes their text, and gives its length. `None`
/// leaves them to the library, whether they are sound or not.
pub fn take(frame: &mut Bytes, out: &mut [u8]) -> Option<usize> {
    let mut rest = &frame[..];
    // The word of a stored block has its top bit set, which no frame is long enough for.
    let mut block = || rest.try_get_u32_le().ok().and_then(|bytes| rest.split_off(..bytes as usize));
    let blocks = [block()?, block()?];
    // What is left of a longer block goes no quicker here.
    let is_suited = blocks[1].len() > blocks[0].len() / 2 && is_x86_feature_detected!("avx2");
    let texts = out.as_chunks_mut().0.first_chunk_mut().filter(|_| is_suited)?;
    // SAFETY: that is the feature that `both` enables.
    let [first, second] = unsafe { both(blocks, texts) }?;
    if first < BLOCK_BYTES {
        out.copy_within(BLOCK_BYTES..BLOCK_BYTES + second, first);
    }
    frame.advance(frame.len() - rest.len());
    Some(first + second)
}

#[target_feature(enable = "avx2")]
fn both(blocks: [&[u8]; 2], texts: &mut [Text; 2]) -> Option<[usize; 2]> {
    let mut cursors = blocks.map(|rest| Cursor { rest, written: 0 });
    let other = 1 - until_one_ends(&mut cursors, texts)?;
    until_one_ends(std::array::from_mut(&mut cursors[other]), std::array::from_mut(&mut texts[other]))?;
    Some(cursors.map(|cursor| cursor.written))
}

/// Gives the index of the block that has ended.
#[target_feature(enable = "avx2")]
fn until_one_ends<const N: usize>(cursors: &mut [Cursor<'_>; N], texts: &mut [Text; N]) -> Option<usize> {
    loop {
        let stuck = take_turns(cursors, texts);
        cursors[stuck].checked_step(&mut texts[stuck])?;
        if cursors[stuck].rest.is_empty() {
            return Some(stuck);
        }
    }
}

/// Gives the index of the first block whose next sequence needs checks. Out of line, to have the registers to itself.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn take_turns<const N: usize>(cursors: &mut [Cursor<'_>; N], texts: &mut [Text; N]) -> usize {
    let limits = cursors.map(|cursor| cursor.rest.as_ptr().addr() + cursor.rest.len().saturating_sub(MARGIN_BYTES));
    let mut places = cursors.map(|cursor| (cursor.rest.as_ptr(), cursor.written));
    let stuck = 'turns: loop {
        for index in 0..N {
            // SAFETY: the place starts in its block and a step leaves it there; the limit has its margin.
            let Some(place) = (unsafe { quick_step(places[index], limits[index], &mut texts[index]) }) else {
                cold_path();
                break 'turns index;
            };
            places[index] = place;
        }
    };
    for (cursor, (from, written)) in cursors.iter_mut().zip(places) {
        *cursor = Cursor { rest: &cursor.rest[from.addr() - cursor.rest.as_ptr().addr()..], written };
    }
    stuck
}

/// One sequence, if it lies well inside its block and its text, and neither length takes more than a further byte.
///
/// # Safety
/// If `from` is below `limit`, it must be readable up to [`MARGIN_BYTES`] beyond that.
#[inline(always)]
unsafe fn quick_step(
    (mut from, written): (*const u8, usize),
    limit: usize,
    text: &mut Text,
) -> Option<(*const u8, usize)> {
    (from.addr() < limit).then_some(())?;
    (written < WRITTEN_LIMIT).then_some(())?;
    let text = text.as_mut_ptr();
    // SAFETY: literals end at most 14 bytes past the limits, and a long match before its limit. No access reaches more
    // than one move further, which the margins cover, and `source` is never before the text. With bounds checks, a
    // third of the gain is lost.
    unsafe {
        let token = usize::from(*from);
        let mut literals = token >> 4;
        // One if the match has a further byte of length. That is too common, and too irregular, for a branch.
        let further = ((token + 1) >> 4) - literals;
        let mut size = 3 + ((token + 1) >> 4);
        from.add(1).copy_to_nonoverlapping(text.add(written), LITERAL_MOVE_BYTES);
        if literals == LZ4_NIBBLE_MAX {
            cold_path();
            from = from.add(1);
            let more = *from;
            (literals, size) = (literals + usize::from(more), size + usize::from(more));
            (more < u8::MAX && from.addr() + literals < limit && written + literals < WRITTEN_LIMIT).then_some(())?;
            for at in (0..literals).step_by(MOVE_BYTES) {
                from.add(1 + at).copy_to(text.add(written + at), MOVE_BYTES);
            }
        }
        let offset = usize::from(from.add(literals + 1).cast::<u16>().read_unaligned());
        let more = usize::from(*from.add(literals + 3)) & further.wrapping_neg();
        let (start, length) = (written + literals, MATCH_BYTES_MIN + (token & LZ4_NIBBLE_MAX) + more);
        let source = start.checked_sub(offset)?;
        text.add(source).copy_to(text.add(start), MOVE_BYTES);
        if length > offset.min(MOVE_BYTES) {
            cold_path();
            (more < u8::MAX.into() && offset > 0 && start + length < WRITTEN_LIMIT).then_some(())?;
            // What has been written repeats, so it can be copied from ever further back.
            let (mut at, mut distance) = (offset.min(MOVE_BYTES), offset);
            while at < length {
                distance += if distance < MOVE_BYTES { distance } else { 0 };
                text.add(start + at - distance).copy_to(text.add(start + at), MOVE_BYTES);
                at += distance.min(MOVE_BYTES);
            }
        }
        Some((from.add(size), start + length))
    }
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    rest: &'a [u8],
    written: usize,
}

impl Cursor<'_> {
    /// One sequence of any kind. Only the last, which has no match, leaves nothing of the block.
    fn checked_step(&mut self, text: &mut Text) -> Option<()> {
        let token = usize::from(*self.rest.split_off_first()?);
        let literals = self.take_length(token >> 4)?;
        text.get_mut(self.written..)?.get_mut(..literals)?.copy_from_slice(self.rest.split_off(..literals)?);
        self.written += literals;
        if self.rest.is_empty() {
            return Some(());
        }
        let offset = u16::from_le_bytes(*self.rest.split_off(..2)?.as_array()?);
        let source = self.written.checked_sub(offset.into()).filter(|_| offset > 0)?;
        let text = text.get_mut(..self.written + MATCH_BYTES_MIN + self.take_length(token & LZ4_NIBBLE_MAX)?)?;
        while self.written < text.len() {
            let bytes = (self.written - source).min(text.len() - self.written);
            text.copy_within(source..source + bytes, self.written);
            self.written += bytes;
        }
        (!self.rest.is_empty()).then_some(())
    }

    fn take_length(&mut self, nibble: usize) -> Option<usize> {
        if nibble < LZ4_NIBBLE_MAX {
            return Some(nibble);
        }
        let further = self.rest.split_off(..=self.rest.iter().position(|&byte| byte < u8::MAX)?)?;
        Some(further.iter().fold(nibble, |sum, &byte| sum + usize::from(byte)))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use lz4_flex::block::{compress, decompress};

    use super::*;
    use crate::batch::tests::text;

    /// Two texts of one kind, each of which fills its block, nearly does, or ends anywhere.
    fn blocks(random: &mut Rng) -> [Vec<u8>; 2] {
        let text = text(random, BYTES);
        let mut length = || BLOCK_BYTES - [0, random.usize(..300), random.usize(..BLOCK_BYTES)][random.usize(..3)];
        let mut blocks = [0, BLOCK_BYTES].map(|start| compress(&text[start..][..length()]));
        blocks.sort_by_key(Vec::len);
        blocks
    }

    fn read(blocks: &[Vec<u8>; 2]) -> Option<Vec<u8>> {
        let framed = blocks.iter().flat_map(|block| [&(block.len() as u32).to_le_bytes()[..], block].concat());
        let whole: Bytes = framed.chain([0; 4]).collect();
        let (mut frame, mut out) = (whole.clone(), vec![0xa5; BYTES]);
        let len = take(&mut frame, &mut out);
        assert_eq!(frame.len(), if len.is_some() { 4 } else { whole.len() });
        len.map(|len| out[..len].to_vec())
    }

    fn by_the_library([first, second]: &[Vec<u8>; 2]) -> Option<Vec<u8>> {
        Some([decompress(first, BLOCK_BYTES).ok()?, decompress(second, BLOCK_BYTES).ok()?].concat())
    }

    #[test]
    fn sound_blocks_are_read_here_and_damaged_ones_give_nothing_that_the_library_does_not() {
        for seed in 0..200 {
            let mut random = Rng::with_seed(seed);
            let mut blocks = blocks(&mut random);
            let expected = by_the_library(&blocks).filter(|_| is_x86_feature_detected!("avx2"));
            assert!(read(&blocks) == expected, "seed {seed}");
            for _ in 0..4 {
                let block = &mut blocks[random.usize(..2)];
                let at = random.usize(..block.len());
                match random.u8(..4) {
                    0 => block.truncate(at + 1),
                    1 => block[at..].iter_mut().take(2).for_each(|byte| *byte = 0),
                    2 => block[at] = u8::MAX,
                    _ => block[at] = random.u8(..),
                }
                assert!(read(&blocks).is_none_or(|text| Some(text) == by_the_library(&blocks)), "seed {seed}");
            }
        }
    }

    #[test]
    fn a_match_of_any_length_may_repeat_a_text_of_any_length() {
        let mut random = Rng::with_seed(1);
        for period in 1..70 {
            let mut text = Vec::new();
            for length in 4..300 {
                let unit: Vec<_> = (0..period).map(|_| random.u8(..)).collect();
                text.extend(unit.iter().cycle().take(period + length));
            }
            let blocks = [compress(&text), compress(&text)];
            assert!(read(&blocks) == is_x86_feature_detected!("avx2").then(|| text.repeat(2)), "period {period}");
        }
    }
}
