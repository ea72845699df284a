//! Record batches: the unit that Kafka stores, checks and compresses.

mod body;
mod builder;
mod checksum;
mod codec;
mod compress;
mod decoder;
mod effort;
mod header;
mod inflate;
mod legacy;
mod lz4;
#[cfg(target_arch = "x86_64")]
mod lz4_pair;
mod matching;
mod prefetch;
mod record;
mod varint;

#[cfg(test)]
mod tests;

use bytes::{Buf, Bytes};

pub use body::{Body, encode_body};
pub use builder::BatchBuilder;
pub use checksum::crc32c;
pub use codec::Codec;
pub use compress::Compressor;
pub use decoder::{Decoder, Records};
pub use header::{BatchHeader, HEADER_BYTES, Stamp};
pub use record::{Headers, RecordView};

/// The largest record that is opened or built. Brokers hang up on a request of 100 MiB.
pub const RECORD_BYTES_MAX: usize = 96 << 20;

/// The offset and length fields, which the length does not count.
const PREFIX_BYTES: usize = 12;
const MAGIC_AT: usize = 16;

/// Why bytes are not a batch. It never holds their content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Corrupt {
    #[error("its checksum does not match")]
    Checksum,
    #[error("its header is impossible")]
    Header,
    #[error("its format version is {0}, and only 0 to 2 are known")]
    Magic(u8),
    #[error("its compression codec is unknown")]
    UnknownCodec,
    #[error("its {0} data cannot be decompressed")]
    Compression(Codec),
    #[error("a record in it is malformed")]
    Record,
    #[error("it does not hold the records that its header counts")]
    Count,
    #[error("its offsets do not rise")]
    Offsets,
    #[error("it holds a record or block above the limit of {} MiB", RECORD_BYTES_MAX >> 20)]
    TooLarge,
}

/// A batch whose checksum is known to be right, with its records still compressed.
#[derive(Clone, Debug)]
pub struct Batch {
    pub header: BatchHeader,
    /// What follows the header; in formats 0 and 1, the whole message.
    pub payload: Bytes,
}

impl Batch {
    /// Takes the first batch off `bytes` and checks it. `None` means that the rest is cut off, as a fetch may be.
    pub fn take(bytes: &mut Bytes) -> Result<Option<Self>, Corrupt> {
        let Some(mut prefix) = bytes.get(8..=MAGIC_AT) else { return Ok(None) };
        let length = usize::try_from(prefix.get_i32()).map_err(|_| Corrupt::Header)?;
        let magic = bytes[MAGIC_AT];
        let total_min = match magic {
            0 | 1 => legacy::MESSAGE_BYTES_MIN,
            2 => HEADER_BYTES,
            _ => return Err(Corrupt::Magic(magic)),
        };
        let total = PREFIX_BYTES + length;
        if total < total_min {
            return Err(Corrupt::Header);
        }
        let Some(whole) = bytes.get(..total) else { return Ok(None) };
        let (header, skip) = match magic {
            2 => (BatchHeader::read_checked(whole)?, HEADER_BYTES),
            _ => (legacy::read_checked(whole)?, 0),
        };
        bytes.advance(skip);
        Ok(Some(Self { header, payload: bytes.split_to(total - skip) }))
    }

    /// The size that a topic's `max.message.bytes` limits.
    pub fn wire_bytes(&self) -> usize {
        HEADER_BYTES + self.payload.len()
    }
}
