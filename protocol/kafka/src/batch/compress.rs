//! Compresses a batch's records, keeping each codec's state from one batch to the next.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::effort::Effort;
use super::matching::{Blocks, Format};
use super::{Codec, lz4};

// The Java client's levels, and the quicker ones that serve where their output is nearly as small.
const ZSTD_LEVEL: i32 = 3;
const QUICKER_ZSTD_LEVELS: [i32; 1] = [2];
const GZIP_LEVEL: u32 = 6;
const QUICKER_GZIP_LEVELS: [u32; 4] = [5, 4, 3, 2];

/// A buffer that one huge record has grown past this is not kept.
const KEPT_BYTES_MAX: usize = 4 << 20;

pub(super) const SIZED: &str = "the output has room for the codec's worst case";

#[derive(Default)]
pub struct Compressor {
    out: Vec<u8>,
    blocks: Option<Box<Blocks>>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    zstd_effort: Effort<{ QUICKER_ZSTD_LEVELS.len() }>,
    gzip_effort: Effort<{ QUICKER_GZIP_LEVELS.len() }>,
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
                let zstd = self.zstd.get_or_insert_default();
                let mut write = |level: Option<i32>, text: &[u8]| {
                    zstd.set_compression_level(level.unwrap_or(ZSTD_LEVEL)).expect("the level is valid");
                    zstd.compress_to_buffer(text, out).expect(SIZED)
                };
                let level = self.zstd_effort.choose(QUICKER_ZSTD_LEVELS, records, &mut write);
                write(level, records)
            }
            Codec::Gzip => {
                let mut write = |level: Option<u32>, text: &[u8]| {
                    self.out.clear();
                    let mut encoder = GzEncoder::new(&mut self.out, Compression::new(level.unwrap_or(GZIP_LEVEL)));
                    encoder.write_all(text).and_then(|()| encoder.finish()).expect("a vector takes any length").len()
                };
                let level = self.gzip_effort.choose(QUICKER_GZIP_LEVELS, records, &mut write);
                write(level, records)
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

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Long texts of few words, where the quicker levels of zstd fall furthest behind.
    fn prose(random: &mut Rng) -> String {
        const SYLLABLES: [&str; 8] = ["an", "ber", "co", "del", "gra", "ka", "ner", "sta"];
        let mut word = || (0..random.usize(1..=5)).map(|_| SYLLABLES[random.usize(..8)]).collect::<String>() + " ";
        let words: Vec<_> = (0..2000).map(|_| word()).collect();
        (0..40_000).map(|_| words[random.usize(..words.len())].as_str()).collect()
    }

    /// A schema before each short payload, where those of gzip do.
    fn changes(random: &mut Rng) -> String {
        let schema: String =
            (0..20).map(|n| format!(r#"{{"type":"int32","optional":false,"field":"c{n}"}},"#)).collect();
        (0..400).map(|id| format!(r#"{{"schema":[{schema}],"id":{id},"n":{}}}"#, random.u32(..))).collect()
    }

    #[test]
    fn zstd_and_gzip_stay_within_five_percent_of_the_java_clients_levels() {
        let zstd = |text: &[u8]| zstd::encode_all(text, 3).unwrap().len();
        let gzip = |text: &[u8]| {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::new(6));
            encoder.write_all(text).and_then(|()| encoder.finish()).unwrap().len()
        };
        for text in [prose, changes].map(|generate| generate(&mut Rng::with_seed(1))) {
            for (codec, reference) in [(Codec::Zstd, zstd as fn(&[u8]) -> usize), (Codec::Gzip, gzip)] {
                let (mut compressor, batches) = (Compressor::default(), text.as_bytes().chunks(128 << 10));
                let ours: usize = batches.clone().map(|batch| compressor.compress(codec, batch).len()).sum();
                let theirs: usize = batches.map(reference).sum();
                assert!(ours < theirs * 21 / 20, "{codec}: {ours} against {theirs}");
            }
        }
    }
}
