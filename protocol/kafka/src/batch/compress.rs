//! Compresses a batch's records, keeping each codec's state from one batch to the next.

use std::io::Write;

use super::matching::{Blocks, Format};
use super::{Codec, lz4};

// The fastest levels whose output stays within 5% of the Java client's, which uses zstd 3 and gzip 6.
const ZSTD_LEVEL: i32 = 2;
const GZIP_LEVEL: u32 = 4;

/// A buffer that one huge record has grown past this is not kept.
const KEPT_BYTES_MAX: usize = 4 << 20;

pub(super) const SIZED: &str = "the output has room for the codec's worst case";

#[derive(Default)]
pub struct Compressor {
    out: Vec<u8>,
    blocks: Option<Box<Blocks>>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn compress<'a>(&'a mut self, codec: Codec, records: &'a [u8]) -> &'a [u8] {
        if self.out.len() > KEPT_BYTES_MAX {
            self.out = Vec::new();
        }
        let len = match codec {
            Codec::None => return records,
            Codec::Lz4 => lz4::frame(records, &mut self.out, self.blocks.get_or_insert_default()),
            // One raw block, as librdkafka writes. Every client reads both shapes.
            Codec::Snappy => {
                let out = room(&mut self.out, snap::raw::max_compress_len(records.len()));
                self.blocks.get_or_insert_default().compress(Format::Snappy, records, out)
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
}

/// All of `buffer`, after growing it to `len` if it was shorter.
pub(super) fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        buffer.resize(len, 0);
    }
    buffer
}
