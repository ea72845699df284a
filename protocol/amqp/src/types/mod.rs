//! AMQP's type system. Values are views of the bytes that hold them, so no size or count on the wire allocates.

mod descriptor;
mod field;
mod read;
mod write;

pub use descriptor::code;
pub(crate) use field::composite;
pub use field::{Encoded, Field, ShortBytes, Symbol};
pub use read::{check, split, take};
pub use write::{Compound, put_descriptor, put_map};

/// Why bytes are not what they should be. It never holds their content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a value is cut short, or its size and count disagree")]
    Size,
    #[error("a type code is unknown")]
    Code,
    #[error("a string is not UTF-8")]
    Text,
    #[error("values are nested deeper than the limit")]
    Depth,
    #[error("a field is missing or has the wrong type")]
    Field,
    #[error("a message's sections are unknown, repeated or out of order")]
    Sections,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Ubyte(u8),
    Ushort(u16),
    Uint(u32),
    Ulong(u64),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    /// Its width in bytes, and its bits.
    Decimal(u8, [u8; 16]),
    Char(char),
    /// Milliseconds since 1970.
    Timestamp(i64),
    Uuid([u8; 16]),
    Binary(&'a [u8]),
    String(&'a str),
    Symbol(&'a str),
    List(Items<'a>),
    /// Keys and values alternate.
    Map(Items<'a>),
    /// The items begin with the constructor that they share.
    Array(Items<'a>),
    /// The numeric descriptor, or [`code::UNKNOWN`], and the encoded value.
    Described(u64, &'a [u8]),
}

/// The encoded members of a compound value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Items<'a> {
    pub count: u32,
    pub bytes: &'a [u8],
}

/// A key, its value, and the bytes of both.
pub type Entry<'a> = (Value<'a>, Value<'a>, &'a [u8]);

impl<'a> Items<'a> {
    /// The next member of a list or map. A list of fields may end early, so past the end all are null.
    #[inline(always)]
    pub fn take(&mut self) -> Result<Value<'a>, Malformed> {
        let Some(left) = self.count.checked_sub(1) else { return Ok(Value::Null) };
        self.count = left;
        take(&mut self.bytes)
    }

    /// The next entry of a map.
    pub fn take_entry(&mut self) -> Result<Option<Entry<'a>>, Malformed> {
        if self.count == 0 {
            return Ok(None);
        }
        let start = self.bytes;
        let (key, value) = (self.take()?, self.take()?);
        Ok(Some((key, value, &start[..start.len() - self.bytes.len()])))
    }
}

impl<'a> Value<'a> {
    /// The value that `bytes` start with.
    #[inline]
    pub fn of(mut bytes: &'a [u8]) -> Result<Self, Malformed> {
        take(&mut bytes)
    }

    /// An integer of any width.
    #[inline]
    pub fn integer(self) -> Option<i128> {
        Some(match self {
            Self::Ubyte(number) => number.into(),
            Self::Ushort(number) => number.into(),
            Self::Uint(number) => number.into(),
            Self::Ulong(number) => number.into(),
            Self::Byte(number) => number.into(),
            Self::Short(number) => number.into(),
            Self::Int(number) => number.into(),
            Self::Long(number) => number.into(),
            _ => return None,
        })
    }

    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::String(text) | Self::Symbol(text) => Some(text),
            _ => None,
        }
    }

    /// Text or binary.
    pub fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Binary(bytes) = self { Some(bytes) } else { self.text().map(str::as_bytes) }
    }

    #[inline]
    pub fn list(self) -> Result<Items<'a>, Malformed> {
        if let Self::List(items) = self { Ok(items) } else { Err(Malformed::Field) }
    }

    /// Null counts as an empty map.
    pub fn map(self) -> Result<Items<'a>, Malformed> {
        match self {
            Self::Map(items) => Ok(items),
            Self::Null => Ok(Items::default()),
            _ => Err(Malformed::Field),
        }
    }
}
