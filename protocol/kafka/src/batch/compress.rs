//! Compresses a batch's records, keeping each codec's state from one batch to the next.

use std::io::Write;

use super::Codec;
use super::codec::{LZ4_MAGIC, LZ4_STORED_BLOCK};

// The fastest levels whose output stays within 5% of the Java client's, which uses zstd 3 and gzip 6.
const ZSTD_LEVEL: i32 = 2;
const GZIP_LEVEL: u32 = 4;

/// Frame descriptors for independent blocks of each size that the format offers, with their checksum byte.
const LZ4_DESCRIPTORS: [(usize, [u8; 3]); 4] = [
    (64 << 10, [0x60, 0x40, 0x82]),
    (256 << 10, [0x60, 0x50, 0xfb]),
    (1 << 20, [0x60, 0x60, 0x51]),
    (4 << 20, [0x60, 0x70, 0x73]),
];

/// A buffer that one huge record has grown past this is not kept.
const KEPT_BYTES_MAX: usize = 4 << 20;

#[derive(Default)]
pub struct Compressor {
    out: Vec<u8>,
    lz4: Option<lz4_flex::block::CompressTable>,
    snappy: Option<Box<snap::raw::Encoder>>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn compress<'a>(&'a mut self, codec: Codec, records: &'a [u8]) -> &'a [u8] {
        const SIZED: &str = "the output has room for the codec's worst case";
        if self.out.len() > KEPT_BYTES_MAX {
            self.out = Vec::new();
        }
        let len = match codec {
            Codec::None => return records,
            Codec::Lz4 => self.lz4_frame(records),
            // One raw block, as librdkafka writes. Every client reads both shapes.
            Codec::Snappy => {
                let out = room(&mut self.out, snap::raw::max_compress_len(records.len()));
                let encoder = self.snappy.get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
                encoder.compress(records, out).expect(SIZED)
            }
            Codec::Zstd => {
                let out = room(&mut self.out, zstd::zstd_safe::compress_bound(records.len()));
                let new = || zstd::bulk::Compressor::new(ZSTD_LEVEL).expect("the level is valid");
                self.zstd.get_or_insert_with(new).compress_to_buffer(records, out).expect(SIZED)
            }
            Codec::Gzip => {
                self.out.clear();
                let mut encoder = flate2::write::GzEncoder::new(&mut self.out, flate2::Compression::new(GZIP_LEVEL));
                encoder.write_all(records).and_then(|()| encoder.finish()).expect("a vector takes any length").len()
            }
        };
        &self.out[..len]
    }

    /// Frames blocks by hand, since the library's frame writer copies its input. One block a batch also finds more
    /// matches than several.
    fn lz4_frame(&mut self, records: &[u8]) -> usize {
        let [smaller @ .., largest] = LZ4_DESCRIPTORS;
        let (block_bytes, descriptor) = smaller.into_iter().find(|(size, _)| records.len() <= *size).unwrap_or(largest);
        let table = self.lz4.get_or_insert_with(lz4_flex::block::CompressTable::large);
        let start = room(&mut self.out, 7);
        start[..4].copy_from_slice(&LZ4_MAGIC);
        start[4..7].copy_from_slice(&descriptor);
        let mut len = 7;
        for block in records.chunks(block_bytes) {
            let out = room(&mut self.out, len + 4 + lz4_flex::block::get_maximum_output_size(block.len()));
            let (length_word, data) = out[len..].split_at_mut(4);
            let word = match lz4_flex::block::compress_into_with_table(block, data, table) {
                Ok(compressed) if compressed < block.len() => compressed as u32,
                _ => {
                    data[..block.len()].copy_from_slice(block);
                    block.len() as u32 | LZ4_STORED_BLOCK
                }
            };
            length_word.copy_from_slice(&word.to_le_bytes());
            len += 4 + (word & !LZ4_STORED_BLOCK) as usize;
        }
        room(&mut self.out, len + 4)[len..len + 4].fill(0);
        len + 4
    }
}

/// All of `buffer`, after growing it to `len` if it was shorter.
pub(super) fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        buffer.resize(len, 0);
    }
    buffer
}
