//! Values at run time: small views of the record, of the program's constants or of the arena.

mod arena;
mod compare;
pub mod decimal;
pub mod number;

pub use arena::Arena;
pub use compare::{equal, json_equal, last_members, order};

use crate::fault::Fault;
use crate::json::{Kind, Raw, write_string};
use crate::types::Types;

pub type Outcome<'a> = Result<Value<'a>, Fault>;

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Missing,
    /// Read from a tombstone.
    Unknown,
    Null,
    Boolean(bool),
    Integer(i64),
    /// Finite, and not an `Integer`.
    Float(f64),
    /// As JSON spells it.
    Number(&'a [u8]),
    /// A string with no quotes or escapes. From a key or a header, it need not be UTF-8.
    Text(&'a [u8]),
    /// A string as JSON spells it, so that a copy keeps its escapes.
    String(Raw<'a>),
    Array(Raw<'a>),
    Object(Raw<'a>),
    /// From `partition_for`.
    Modulo(&'a u128),
}

impl<'a> From<Raw<'a>> for Value<'a> {
    #[inline]
    fn from(raw: Raw<'a>) -> Self {
        match raw.kind() {
            Kind::Null => Self::Null,
            Kind::Boolean => Self::Boolean(raw.bytes().starts_with(b"t")),
            Kind::Number => Self::Number(raw.bytes()),
            Kind::String => Self::String(raw),
            Kind::Array => Self::Array(raw),
            Kind::Object => Self::Object(raw),
        }
    }
}

impl<'a> From<Option<Raw<'a>>> for Value<'a> {
    #[inline]
    fn from(raw: Option<Raw<'a>>) -> Self {
        raw.map_or(Self::Missing, Self::from)
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub fn types(self) -> Types {
        match self {
            Self::Unknown => Types::NONE,
            Self::Missing => Types::MISSING,
            Self::Null => Types::NULL,
            Self::Boolean(_) => Types::BOOLEAN,
            Self::Integer(_) | Self::Float(_) | Self::Number(_) => Types::NUMBER,
            Self::Text(_) | Self::String(_) => Types::STRING,
            Self::Array(_) => Types::ARRAY,
            Self::Object(_) => Types::OBJECT,
            Self::Modulo(_) => Types::PARTITION,
        }
    }

    #[inline]
    pub fn is_absent(self) -> bool {
        matches!(self, Self::Missing | Self::Null)
    }

    #[inline]
    pub fn is_unknown(self) -> bool {
        matches!(self, Self::Unknown)
    }

    /// The text of an array or an object.
    pub fn container(self) -> Option<Raw<'a>> {
        if let Self::Array(raw) | Self::Object(raw) = self { Some(raw) } else { None }
    }

    /// An array's elements. Nothing for other types.
    pub fn elements(self) -> impl Iterator<Item = Self> + Clone {
        self.container().unwrap_or(Raw::new(b"[]")).elements().map(Self::from)
    }

    /// About how many bytes must be read to use it.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Number(bytes) | Self::Text(bytes) => bytes.len(),
            Self::String(raw) | Self::Array(raw) | Self::Object(raw) => raw.bytes().len(),
            _ => 0,
        }
    }

    /// What goes into a key, a header or a hash: a string unescaped and unquoted, and anything else as compact JSON.
    #[inline]
    pub fn bare(self, arena: &'a Arena) -> Result<&'a [u8], Fault> {
        match self {
            Self::Text(bytes) | Self::Number(bytes) => Ok(bytes),
            Self::String(raw) if let Some(plain) = raw.plain_string() => Ok(plain),
            _ => self.build_bare(arena),
        }
    }

    fn build_bare(self, arena: &'a Arena) -> Result<&'a [u8], Fault> {
        arena.build(|out| {
            match self {
                Self::String(raw) => raw.unescape_into(out),
                Self::Array(raw) | Self::Object(raw) => raw.compact_into(out),
                _ => self.write_json(out)?,
            }
            Ok(())
        })
    }

    /// Appends it as JSON, spelt as it was found. What has no spelling is `null`.
    pub fn write_json(self, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Missing | Self::Unknown | Self::Null | Self::Modulo(_) => out.extend_from_slice(b"null"),
            Self::Boolean(holds) => out.extend_from_slice(if holds { b"true" } else { b"false" }),
            Self::Integer(integer) => out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes()),
            Self::Float(float) => number::write_float(float, out),
            Self::Number(spelling) => out.extend_from_slice(spelling),
            Self::Text(bytes) => write_string(if bytes.is_ascii() { bytes } else { utf8(bytes)?.as_bytes() }, out),
            Self::String(raw) | Self::Array(raw) | Self::Object(raw) => out.extend_from_slice(raw.bytes()),
        }
        Ok(())
    }
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    simdutf8::basic::from_utf8(bytes)
        .map_err(|_| Fault::Because("a key or header that is not UTF-8 cannot be used as text"))
}
