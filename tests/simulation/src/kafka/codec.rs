//! The compression formats that Kafka's clients write.

use std::io::{Read, Write};

use bytes::{Buf, BufMut};

const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
/// Far below Java's 32 KiB, so that small batches have several chunks too.
const XERIAL_CHUNK_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None,
    Gzip,
    /// One raw block, as librdkafka writes it.
    Snappy,
    /// Chunks behind a header, as Java writes it.
    XerialSnappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub const ALL: [Self; 6] = [Self::None, Self::Gzip, Self::Snappy, Self::XerialSnappy, Self::Lz4, Self::Zstd];

    pub(super) fn bits(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Gzip => 1,
            Self::Snappy | Self::XerialSnappy => 2,
            Self::Lz4 => 3,
            Self::Zstd => 4,
        }
    }

    pub(super) fn of(bits: u8, payload: &[u8]) -> Option<Self> {
        match Self::ALL.into_iter().find(|codec| codec.bits() == bits)? {
            Self::Snappy if payload.starts_with(XERIAL_HEADER) => Some(Self::XerialSnappy),
            codec => Some(codec),
        }
    }

    pub fn compress(self, plain: &[u8]) -> Vec<u8> {
        match self {
            Self::None => plain.to_vec(),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(plain).unwrap(),
            Self::XerialSnappy => {
                let mut framed = XERIAL_HEADER.to_vec();
                for block in plain.chunks(XERIAL_CHUNK_BYTES).map(|chunk| Self::Snappy.compress(chunk)) {
                    framed.put_u32(block.len() as u32);
                    framed.extend(block);
                }
                framed
            }
            Self::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            Self::Zstd => zstd::stream::encode_all(plain, 1).unwrap(),
        }
    }

    pub(super) fn decompress(self, packed: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::None => Some(packed.to_vec()),
            Self::Gzip => read_all(flate2::read::MultiGzDecoder::new(packed)),
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(packed).ok(),
            Self::XerialSnappy => {
                let (mut rest, mut plain) = (&packed[XERIAL_HEADER.len()..], Vec::new());
                while !rest.is_empty() {
                    let len = rest.try_get_u32().ok()? as usize;
                    plain.extend(Self::Snappy.decompress(rest.split_off(..len)?)?);
                }
                Some(plain)
            }
            Self::Lz4 => {
                // Kafka reads only frames of independent blocks.
                const INDEPENDENT_BLOCKS: u8 = 0x20;
                packed.get(4).filter(|flags| *flags & INDEPENDENT_BLOCKS != 0)?;
                read_all(lz4_flex::frame::FrameDecoder::new(packed))
            }
            Self::Zstd => zstd::stream::decode_all(packed).ok(),
        }
    }
}

fn read_all(mut reader: impl Read) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    reader.read_to_end(&mut plain).ok().map(|_| plain)
}
