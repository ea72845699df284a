//! Batches as a broker stored them, which a consumer does not show.

use std::fs;

use bytes::{Buf, Bytes};

use crate::{Topic, retry};

const HEADER_BYTES: usize = 61;
/// The offset and the length itself are not counted in a batch's length.
const UNCOUNTED_BYTES: usize = 12;

/// One record batch of format 2.
#[derive(Clone, Debug)]
pub struct Batch(pub Bytes);

impl Batch {
    /// The whole batches at the start of `bytes`.
    pub fn split(mut bytes: Bytes) -> Vec<Self> {
        let mut batches = Vec::new();
        while bytes.len() >= HEADER_BYTES {
            let size = (&bytes[8..]).get_u32() as usize + UNCOUNTED_BYTES;
            if size > bytes.len() {
                break;
            }
            batches.push(Self(bytes.split_to(size)));
        }
        batches
    }

    pub fn base_offset(&self) -> i64 {
        (&self.0[..]).get_i64()
    }

    pub fn codec(&self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][usize::from(self.0[22] & 7)]
    }

    pub fn has_delete_horizon(&self) -> bool {
        self.0[22] & 1 << 6 != 0
    }

    /// The number of offsets that it spans.
    pub fn span(&self) -> i32 {
        (&self.0[23..]).get_i32() + 1
    }

    pub fn count(&self) -> i32 {
        (&self.0[57..]).get_i32()
    }

    /// The records, still compressed.
    pub fn payload(&self) -> Bytes {
        self.0.slice(HEADER_BYTES..)
    }

    /// A copy changed by `edit`, with its checksum made right again.
    pub fn forge(&self, edit: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = self.0.to_vec();
        edit(&mut bytes);
        let length = (bytes.len() - UNCOUNTED_BYTES) as u32;
        bytes[8..12].copy_from_slice(&length.to_be_bytes());
        let checksum = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &bytes[21..]) as u32;
        bytes[17..21].copy_from_slice(&checksum.to_be_bytes());
        Self(bytes.into())
    }
}

impl Topic<'_> {
    /// A partition's batches, from the first node's segment files.
    pub fn batches(&self, partition: i32) -> Vec<Batch> {
        let directory = self.kafka.data_directory(1).join(format!("{}-{partition}", self.name));
        // The cleaner may replace a file between the listing and the reading.
        retry("the segment files", || -> std::io::Result<_> {
            let mut files =
                fs::read_dir(&directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
            files.retain(|file| file.extension().is_some_and(|extension| extension == "log"));
            files.sort();
            let segments = files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
            Ok(Batch::split(segments.concat().into()))
        })
    }
}
