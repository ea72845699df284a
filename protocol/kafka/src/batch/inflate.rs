//! Decompresses a payload a piece at a time, so that memory does not depend on how far it expands.

use std::io::Read;

use bytes::{Buf, Bytes};
use zstd::stream::raw::Operation;

use super::codec::{LZ4_MAGIC, LZ4_STORED_BLOCK};
use super::compress::room;
#[cfg(target_arch = "x86_64")]
use super::lz4_pair;
use super::{Codec, Corrupt, RECORD_BYTES_MAX};

/// How much a streaming codec is asked for at once: a usual batch whole, and still within a core's cache.
const PIECE_BYTES: usize = 256 << 10;

/// What the Java client puts in front of snappy blocks, followed by two version numbers.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_BYTES: usize = 16;

#[derive(Default)]
pub(super) struct Inflater {
    input: Bytes,
    stream: Stream,
    zstd: Option<zstd::stream::raw::Decoder<'static>>,
}

#[derive(Default)]
enum Stream {
    #[default]
    Ended,
    Lz4 {
        block_bytes_max: usize,
        block_checksums: bool,
    },
    SnappyBlock,
    SnappyXerial,
    Zstd,
    Reader(Codec, Box<dyn Read + Send>),
}

impl Inflater {
    pub fn open(&mut self, codec: Codec, payload: Bytes) -> Result<(), Corrupt> {
        let broken = Corrupt::Compression(codec);
        self.input = payload;
        self.stream = match codec {
            Codec::None => Stream::Reader(codec, Box::new(std::mem::take(&mut self.input).reader())),
            Codec::Gzip => {
                let input = std::mem::take(&mut self.input).reader();
                Stream::Reader(codec, Box::new(flate2::bufread::MultiGzDecoder::new(input)))
            }
            Codec::Snappy if self.input.starts_with(XERIAL_MAGIC) => {
                self.take(XERIAL_HEADER_BYTES).ok_or(broken)?;
                Stream::SnappyXerial
            }
            Codec::Snappy => Stream::SnappyBlock,
            Codec::Lz4 => self.open_lz4().ok_or(broken)?,
            Codec::Zstd => {
                match &mut self.zstd {
                    Some(decoder) => decoder.reinit().map_err(|_| broken)?,
                    None => self.zstd = Some(zstd::stream::raw::Decoder::new().map_err(|_| broken)?),
                }
                Stream::Zstd
            }
        };
        Ok(())
    }

    /// Lets go of the payload.
    pub fn close(&mut self) {
        self.input = Bytes::new();
        self.stream = Stream::Ended;
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stream, Stream::Ended)
    }

    /// Writes the next piece into `window` at `at`, growing it as needed, and gives its length, which may be zero.
    pub fn fill(&mut self, window: &mut Vec<u8>, at: usize) -> Result<usize, Corrupt> {
        let (len, more) = match &mut self.stream {
            Stream::Ended => (0, false),
            #[cfg(target_arch = "x86_64")]
            Stream::Lz4 { block_bytes_max: lz4_pair::BLOCK_BYTES, block_checksums: false }
                if let Some(len) = lz4_pair::take(&mut self.input, &mut room(window, at + lz4_pair::BYTES)[at..]) =>
            {
                (len, true)
            }
            &mut Stream::Lz4 { block_bytes_max, block_checksums } => {
                let out = &mut room(window, at + block_bytes_max)[at..][..block_bytes_max];
                self.lz4_block(out, block_checksums).ok_or(Corrupt::Compression(Codec::Lz4))?
            }
            Stream::SnappyBlock => (snappy_block(&self.input, window, at)?, false),
            Stream::SnappyXerial if self.input.is_empty() => (0, false),
            Stream::SnappyXerial => {
                let block = self.input.try_get_u32().ok().and_then(|len| self.take(len as usize));
                (snappy_block(&block.ok_or(Corrupt::Compression(Codec::Snappy))?, window, at)?, !self.input.is_empty())
            }
            Stream::Zstd => self.zstd_piece(piece(window, at)).ok_or(Corrupt::Compression(Codec::Zstd))?,
            Stream::Reader(codec, reader) => {
                let len = reader.read(piece(window, at)).map_err(|_| Corrupt::Compression(*codec))?;
                (len, len > 0)
            }
        };
        if !more {
            self.close();
        }
        Ok(len)
    }

    fn take(&mut self, len: usize) -> Option<Bytes> {
        (len <= self.input.len()).then(|| self.input.split_to(len))
    }

    /// The frame's own checksums are passed over: the batch's covers the same bytes, and format 0 wrote a wrong one.
    fn open_lz4(&mut self) -> Option<Stream> {
        let &[flags, block_size, ..] = self.input.strip_prefix(&LZ4_MAGIC)? else { return None };
        let [dictionary, content_size, block_checksums, independent] = [0, 3, 4, 5].map(|bit| flags >> bit & 1 == 1);
        let size_code = block_size >> 4 & 0b111;
        if flags >> 6 != 1 || dictionary || size_code < 4 {
            return None;
        }
        if !independent {
            // Apache Kafka refuses linked blocks, but other brokers store them unread.
            let input = std::mem::take(&mut self.input).reader();
            return Some(Stream::Reader(Codec::Lz4, Box::new(lz4_flex::frame::FrameDecoder::new(input))));
        }
        self.take(LZ4_MAGIC.len() + 3 + if content_size { 8 } else { 0 })?;
        Some(Stream::Lz4 { block_bytes_max: 1 << (8 + 2 * size_code), block_checksums })
    }

    fn lz4_block(&mut self, out: &mut [u8], block_checksums: bool) -> Option<(usize, bool)> {
        let word = self.input.try_get_u32_le().ok()?;
        if word == 0 {
            return Some((0, false));
        }
        let block = self.take((word & !LZ4_STORED_BLOCK) as usize)?;
        if block_checksums {
            self.take(4)?;
        }
        let len = if word & LZ4_STORED_BLOCK == 0 {
            lz4_flex::block::decompress_into(&block, out).ok()?
        } else {
            out.get_mut(..block.len())?.copy_from_slice(&block);
            block.len()
        };
        Some((len, !self.input.starts_with(&[0; 4])))
    }

    fn zstd_piece(&mut self, out: &mut [u8]) -> Option<(usize, bool)> {
        let status = self.zstd.as_mut()?.run_on_buffers(&self.input, out).ok()?;
        self.input.advance(status.bytes_read);
        let ended = self.input.is_empty() && status.remaining == 0;
        (ended || status.bytes_read + status.bytes_written > 0).then_some((status.bytes_written, !ended))
    }
}

fn piece(window: &mut Vec<u8>, at: usize) -> &mut [u8] {
    &mut room(window, at + PIECE_BYTES)[at..at + PIECE_BYTES]
}

fn snappy_block(block: &[u8], window: &mut Vec<u8>, at: usize) -> Result<usize, Corrupt> {
    /// Three bytes of input copy at most 64, so a larger claim is false, and is refused before it is allocated.
    const EXPANSION_MAX: usize = 22;
    let broken = Corrupt::Compression(Codec::Snappy);
    let len = snap::raw::decompress_len(block).ok().filter(|len| len / EXPANSION_MAX <= block.len()).ok_or(broken)?;
    if len > RECORD_BYTES_MAX {
        return Err(Corrupt::TooLarge);
    }
    snap::raw::Decoder::new().decompress(block, &mut room(window, at + len)[at..]).map_err(|_| broken)
}
