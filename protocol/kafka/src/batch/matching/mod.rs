//! Compresses LZ4 and snappy blocks with vector instructions, where that is quicker than the codecs' libraries.

#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(target_arch = "x86_64")]
mod layout;
#[cfg(target_arch = "x86_64")]
mod matcher;
#[cfg(target_arch = "x86_64")]
mod sequences;
#[cfg(test)]
mod tests;

use lz4_flex::block::{CompressTable, compress_into_with_table};

use super::compress::SIZED;

#[derive(Clone, Copy)]
pub enum Format {
    Lz4,
    Snappy,
}

pub struct Blocks {
    #[cfg(target_arch = "x86_64")]
    matcher: Option<Box<matcher::Matcher>>,
    /// By format.
    #[cfg(target_arch = "x86_64")]
    efforts: [super::effort::Effort<{ matcher::HASHED_BYTES.len() }>; 2],
    libraries: Libraries,
    /// By how many times the last block shrank.
    last_ratio: usize,
}

struct Libraries {
    lz4: CompressTable,
    snappy: snap::raw::Encoder,
}

impl Libraries {
    fn compress(&mut self, format: Format, block: &[u8], out: &mut [u8]) -> usize {
        match format {
            Format::Lz4 => compress_into_with_table(block, out, &mut self.lz4).expect(SIZED),
            Format::Snappy => self.snappy.compress(block, out).expect(SIZED),
        }
    }
}

impl Default for Blocks {
    fn default() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            matcher: matcher::Matcher::detect(),
            #[cfg(target_arch = "x86_64")]
            efforts: Default::default(),
            libraries: Libraries { lz4: CompressTable::large(), snappy: snap::raw::Encoder::new() },
            last_ratio: 1,
        }
    }
}

impl Blocks {
    /// Writes one block, and gives its length. `out` must have room for the library's worst case.
    pub fn compress(&mut self, format: Format, block: &[u8], out: &mut [u8]) -> usize {
        let len = self.with_matcher(format, block, out).unwrap_or_else(|| self.libraries.compress(format, block, out));
        self.last_ratio = block.len() / len;
        len
    }

    /// The matcher's time goes with the bytes, and a library's with the matches, which are few where they are long.
    #[cfg(target_arch = "x86_64")]
    fn with_matcher(&mut self, format: Format, block: &[u8], out: &mut [u8]) -> Option<usize> {
        // In a small block, the matcher's margins and the clearing of its table would count.
        let is_suited = self.last_ratio < 5 && (8 << 10..=4 << 20).contains(&block.len());
        let matcher = self.matcher.as_mut().filter(|_| is_suited)?;
        let hashed_bytes =
            self.efforts[format as usize].choose(matcher::HASHED_BYTES, block, |way, sample| match way {
                Some(hashed_bytes) => matcher.compress(format, hashed_bytes, sample, out),
                None => self.libraries.compress(format, sample, out),
            })?;
        let start = match format {
            Format::Lz4 => 0,
            Format::Snappy => super::varint::put_unsigned(out, 0, block.len() as u64),
        };
        Some(start + matcher.compress(format, hashed_bytes, block, &mut out[start..]))
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn with_matcher(&mut self, _: Format, _: &[u8], _: &mut [u8]) -> Option<usize> {
        None
    }
}
