//! Compresses to an LZ4 frame.

#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(target_arch = "x86_64")]
mod matcher;
#[cfg(target_arch = "x86_64")]
mod sequences;
#[cfg(test)]
mod tests;

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

use super::codec::{LZ4_MAGIC, LZ4_STORED_BLOCK};
use super::compress::room;

/// Frame descriptors for independent blocks of each size that the format offers, with their checksum byte.
const DESCRIPTORS: [(usize, [u8; 3]); 4] = [
    (64 << 10, [0x60, 0x40, 0x82]),
    (256 << 10, [0x60, 0x50, 0xfb]),
    (1 << 20, [0x60, 0x60, 0x51]),
    (4 << 20, [0x60, 0x70, 0x73]),
];

pub struct Lz4 {
    table: CompressTable,
    #[cfg(target_arch = "x86_64")]
    matcher: Option<Box<matcher::Matcher>>,
    /// By how many times the last block shrank.
    last_ratio: usize,
}

impl Default for Lz4 {
    fn default() -> Self {
        Self {
            table: CompressTable::large(),
            #[cfg(target_arch = "x86_64")]
            matcher: matcher::Matcher::detect(),
            last_ratio: 1,
        }
    }
}

impl Lz4 {
    /// Writes the frame at the start of `out`, and gives its length.
    ///
    /// The library's frame writer would copy its input. One block a batch also finds more matches than several.
    pub fn frame(&mut self, records: &[u8], out: &mut Vec<u8>) -> usize {
        let [smaller @ .., largest] = DESCRIPTORS;
        let (block_bytes, descriptor) = smaller.into_iter().find(|(size, _)| records.len() <= *size).unwrap_or(largest);
        let start = room(out, 7);
        start[..4].copy_from_slice(&LZ4_MAGIC);
        start[4..7].copy_from_slice(&descriptor);
        let mut len = 7;
        for block in records.chunks(block_bytes) {
            let out = room(out, len + 4 + get_maximum_output_size(block.len()));
            let (length_word, data) = out[len..].split_at_mut(4);
            let compressed = self.block(block, data);
            self.last_ratio = block.len() / compressed;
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

    fn block(&mut self, block: &[u8], out: &mut [u8]) -> usize {
        // The matcher's time goes with the bytes, and the library's with the matches, which are few where they are long.
        // In a small block, the matcher's margins and the clearing of its table would count.
        #[cfg(target_arch = "x86_64")]
        if let Some(matcher) = self.matcher.as_mut().filter(|_| self.last_ratio < 5 && block.len() >= 8 << 10) {
            return matcher.compress(block, out);
        }
        compress_into_with_table(block, out, &mut self.table).expect("the output has room for the worst case")
    }
}
