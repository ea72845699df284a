//! The MessagePack body of a TypedBatch.

mod cursor;
mod json;
mod read;
mod write;

pub(crate) use read::read_batch;
pub use write::{Origin, check_record, write_batch_head, write_record};

/// What comes first in a value of `Fields`.
mod tag {
    pub const BOOL: u8 = 0;
    pub const INTEGER: u8 = 1;
    pub const DOUBLE: u8 = 2;
    pub const STRING: u8 = 3;
    pub const TIME: u8 = 4;
    pub const DURATION: u8 = 5;
    pub const UUID: u8 = 6;
    pub const DECIMAL: u8 = 7;
    pub const MAP: u8 = 8;
    pub const ARRAY: u8 = 9;
}

const TIMESTAMP_EXTENSION: i8 = -1;
