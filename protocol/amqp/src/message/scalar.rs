//! Scalars as the text of a header, and back.

use std::collections::BTreeMap;
use std::io::Write;

use uuid::Uuid;

use super::decimal;
use crate::types::Value;

/// Writes a scalar as a header's value, and gives the name of its type. `None` for null and for compounds.
#[inline]
pub fn write(value: Value<'_>, out: &mut Vec<u8>) -> Option<&'static str> {
    fn integer(out: &mut Vec<u8>, number: impl itoa::Integer, kind: &'static str) -> &'static str {
        bare(out, itoa::Buffer::new().format(number).as_bytes(), kind)
    }
    fn shown(out: &mut Vec<u8>, value: impl std::fmt::Display, kind: &'static str) -> &'static str {
        write!(out, "{value}").expect("a vector takes every write");
        kind
    }
    fn bare(out: &mut Vec<u8>, bytes: &[u8], kind: &'static str) -> &'static str {
        out.extend_from_slice(bytes);
        kind
    }
    Some(match value {
        Value::String(text) => bare(out, text.as_bytes(), "string"),
        Value::Symbol(text) => bare(out, text.as_bytes(), "symbol"),
        Value::Binary(bytes) => bare(out, bytes, "binary"),
        Value::Boolean(truth) => bare(out, if truth { b"true" } else { b"false" }, "boolean"),
        Value::Ubyte(number) => integer(out, number, "ubyte"),
        Value::Ushort(number) => integer(out, number, "ushort"),
        Value::Uint(number) => integer(out, number, "uint"),
        Value::Ulong(number) => integer(out, number, "ulong"),
        Value::Byte(number) => integer(out, number, "byte"),
        Value::Short(number) => integer(out, number, "short"),
        Value::Int(number) => integer(out, number, "int"),
        Value::Long(number) => integer(out, number, "long"),
        Value::Timestamp(time) => integer(out, time, "timestamp"),
        Value::Float(number) => shown(out, number, "float"),
        Value::Double(number) => shown(out, number, "double"),
        Value::Char(character) => shown(out, character, "char"),
        Value::Uuid(bytes) => shown(out, Uuid::from_bytes(bytes), "uuid"),
        Value::Decimal(width, bits) => {
            let kind = ["decimal32", "decimal64", "decimal128"][usize::from(width / 8)];
            shown(out, decimal::to_text(width, u128::from_be_bytes(bits)), kind)
        }
        Value::Null | Value::List(_) | Value::Map(_) | Value::Array(_) | Value::Described(..) => return None,
    })
}

/// `None` if the bytes are not of the type that `kind` names.
#[inline]
pub fn parse<'a>(kind: &str, bytes: &'a [u8]) -> Option<Value<'a>> {
    if kind == "binary" {
        return Some(Value::Binary(bytes));
    }
    let text = std::str::from_utf8(bytes).ok()?;
    let decimal = |width| Some(Value::Decimal(width, decimal::from_text(width, text)?.to_be_bytes()));
    Some(match kind {
        "string" => Value::String(text),
        "symbol" if text.is_ascii() => Value::Symbol(text),
        "boolean" => Value::Boolean(text.parse().ok()?),
        "ubyte" => Value::Ubyte(text.parse().ok()?),
        "ushort" => Value::Ushort(text.parse().ok()?),
        "uint" => Value::Uint(text.parse().ok()?),
        "ulong" => Value::Ulong(text.parse().ok()?),
        "byte" => Value::Byte(text.parse().ok()?),
        "short" => Value::Short(text.parse().ok()?),
        "int" => Value::Int(text.parse().ok()?),
        "long" => Value::Long(text.parse().ok()?),
        "timestamp" => Value::Timestamp(text.parse().ok()?),
        "float" => Value::Float(text.parse().ok()?),
        "double" => Value::Double(text.parse().ok()?),
        "char" => Value::Char(text.parse().ok()?),
        "uuid" => Value::Uuid(Uuid::try_parse(text).ok()?.into_bytes()),
        "decimal32" => decimal(4)?,
        "decimal64" => decimal(8)?,
        "decimal128" => decimal(16)?,
        _ => return None,
    })
}

/// The latest `amqp.types` header, parsed. Neighbouring records mostly have the same one.
#[derive(Default)]
pub struct Types {
    header: Vec<u8>,
    kinds: BTreeMap<String, String>,
}

impl Types {
    #[inline]
    pub(crate) fn load(&mut self, header: Option<&[u8]>) {
        let header = header.unwrap_or_default();
        if self.header != header {
            self.header = header.to_vec();
            self.kinds = serde_json::from_slice(header).unwrap_or_default();
        }
    }

    #[inline]
    pub(crate) fn kind_of(&self, name: &str) -> Option<&str> {
        self.kinds.get(name).map(String::as_str)
    }

    /// The header's value in its recorded type, or else as a string if it can be one.
    #[inline]
    pub(crate) fn value<'a>(&self, name: &str, bytes: &'a [u8]) -> Value<'a> {
        let typed = self.kind_of(name).and_then(|kind| parse(kind, bytes));
        typed.or_else(|| parse("string", bytes)).unwrap_or(Value::Binary(bytes))
    }
}
