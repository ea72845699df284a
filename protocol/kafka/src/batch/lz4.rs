//! Wraps LZ4 blocks in a frame. The library's frame writer would copy its input.

use lz4_flex::block::get_maximum_output_size;

use super::codec::{LZ4_MAGIC, LZ4_STORED_BLOCK};
use super::compress::room;
use super::matching::{Blocks, Format};

/// Frame descriptors for independent blocks of each size that the format offers, with their checksum byte.
const DESCRIPTORS: [(usize, [u8; 3]); 4] = [
    (64 << 10, [0x60, 0x40, 0x82]),
    (256 << 10, [0x60, 0x50, 0xfb]),
    (1 << 20, [0x60, 0x60, 0x51]),
    (4 << 20, [0x60, 0x70, 0x73]),
];

/// Writes the frame at the start of `out`, and gives its length. One block a batch finds more matches than several.
pub fn frame(records: &[u8], out: &mut Vec<u8>, blocks: &mut Blocks) -> usize {
    let [smaller @ .., largest] = DESCRIPTORS;
    let (block_bytes, descriptor) = smaller.into_iter().find(|(size, _)| records.len() <= *size).unwrap_or(largest);
    let start = room(out, 7);
    start[..4].copy_from_slice(&LZ4_MAGIC);
    start[4..7].copy_from_slice(&descriptor);
    let mut len = 7;
    for block in records.chunks(block_bytes) {
        let out = room(out, len + 4 + get_maximum_output_size(block.len()));
        let (length_word, data) = out[len..].split_at_mut(4);
        let compressed = blocks.compress(Format::Lz4, block, data);
        let word = if compressed < block.len() {
            compressed as u32
        } else {
            data[..block.len()].copy_from_slice(block);
            block.len() as u32 | LZ4_STORED_BLOCK
        };
        length_word.copy_from_slice(&word.to_le_bytes());
        len += 4 + (word & !LZ4_STORED_BLOCK) as usize;
    }
    room(out, len + 4)[len..len + 4].fill(0);
    len + 4
}
