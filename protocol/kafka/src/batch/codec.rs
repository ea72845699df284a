use std::fmt;

/// A compression codec, numbered as in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    pub(super) fn from_attributes(attributes: u16) -> Option<Self> {
        Self::ALL.get(usize::from(attributes & 0b111)).copied()
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

pub(super) const LZ4_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
/// Set in a frame's length word when the block is stored as it is.
pub(super) const LZ4_STORED_BLOCK: u32 = 1 << 31;
/// An LZ4 length from this on continues after its token.
#[cfg(target_arch = "x86_64")]
pub(super) const LZ4_NIBBLE_MAX: usize = 15;
/// The shortest match in LZ4, and in the snappy that is written here.
#[cfg(target_arch = "x86_64")]
pub(super) const MATCH_BYTES_MIN: usize = 4;
