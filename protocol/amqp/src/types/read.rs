//! Reads encoded values, checking every size and count against the bytes that are left.

use super::descriptor::{code, number_of};
use super::{Items, Malformed, Value};

const DESCRIBED: u8 = 0x00;

#[inline(always)]
fn take_bytes<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], Malformed> {
    bytes.split_off(..count).ok_or(Malformed::Size)
}

#[inline(always)]
fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Malformed> {
    let (first, rest) = bytes.split_first_chunk().ok_or(Malformed::Size)?;
    *bytes = rest;
    Ok(*first)
}

#[inline(always)]
fn take_byte(bytes: &mut &[u8]) -> Result<u8, Malformed> {
    take_array(bytes).map(|[byte]| byte)
}

/// A size or count, whose width the type code gives.
#[inline(always)]
fn take_size(code: u8, bytes: &mut &[u8]) -> Result<u32, Malformed> {
    if code & 0x10 == 0 { take_byte(bytes).map(u32::from) } else { take_array(bytes).map(u32::from_be_bytes) }
}

/// What follows a type code. Its upper half says how long that is.
#[inline(always)]
fn take_content<'a>(code: u8, bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let size = match code >> 4 {
        0x4 => 0,
        width @ 0x5..=0x9 => 1 << (width - 5),
        0xa..=0xf => take_size(code, bytes)? as usize,
        _ => return Err(Malformed::Code),
    };
    take_bytes(bytes, size)
}

#[inline(always)]
fn take_descriptor(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    let kind = take_byte(bytes)?;
    let mut content = take_content(kind, bytes)?;
    Ok(match kind {
        0x53 => take_byte(&mut content)?.into(),
        0x80 => u64::from_be_bytes(take_array(&mut content)?),
        0xa3 | 0xb3 => number_of(content),
        _ => code::UNKNOWN,
    })
}

/// The type code after any descriptors.
#[inline(always)]
fn take_constructor(bytes: &mut &[u8]) -> Result<u8, Malformed> {
    loop {
        match take_byte(bytes)? {
            DESCRIBED => take_descriptor(bytes)?,
            code => return Ok(code),
        };
    }
}

/// Takes the bytes of one value, without looking inside it.
#[inline]
pub fn split<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let start = *bytes;
    take_content(take_constructor(bytes)?, bytes)?;
    Ok(&start[..start.len() - bytes.len()])
}

/// Takes one value. The members of a compound are read only when they are asked for.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn take<'a>(bytes: &mut &'a [u8]) -> Result<Value<'a>, Malformed> {
    // With a constant for its code, each of the commonest kinds is a few instructions and no call.
    match take_byte(bytes)? {
        0x40 => decode(0x40, bytes),
        0x42 => decode(0x42, bytes),
        0x43 => decode(0x43, bytes),
        0x70 => decode(0x70, bytes),
        0xa0 => decode(0xa0, bytes),
        DESCRIBED => take_described(bytes),
        code => take_as(code, bytes),
    }
}

#[inline]
fn take_described<'a>(bytes: &mut &'a [u8]) -> Result<Value<'a>, Malformed> {
    Ok(Value::Described(take_descriptor(bytes)?, split(bytes)?))
}

#[inline(never)]
pub(super) fn take_as<'a>(code: u8, bytes: &mut &'a [u8]) -> Result<Value<'a>, Malformed> {
    decode(code, bytes)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn decode<'a>(code: u8, bytes: &mut &'a [u8]) -> Result<Value<'a>, Malformed> {
    let content = &mut take_content(code, bytes)?;
    let text = |content| std::str::from_utf8(content).map_err(|_| Malformed::Text);
    let items = |mut bytes| Ok(Items { count: take_size(code, &mut bytes)?, bytes });
    Ok(match code {
        0x40 => Value::Null,
        0x41 | 0x42 => Value::Boolean(code == 0x41),
        0x43 => Value::Uint(0),
        0x44 => Value::Ulong(0),
        0x45 => Value::List(Items::default()),
        0x50 => Value::Ubyte(take_byte(content)?),
        0x51 => Value::Byte(take_byte(content)?.cast_signed()),
        0x52 => Value::Uint(take_byte(content)?.into()),
        0x53 => Value::Ulong(take_byte(content)?.into()),
        0x54 => Value::Int(take_byte(content)?.cast_signed().into()),
        0x55 => Value::Long(take_byte(content)?.cast_signed().into()),
        0x56 => Value::Boolean(take_byte(content)? != 0),
        0x60 => Value::Ushort(u16::from_be_bytes(take_array(content)?)),
        0x61 => Value::Short(i16::from_be_bytes(take_array(content)?)),
        0x70 => Value::Uint(u32::from_be_bytes(take_array(content)?)),
        0x71 => Value::Int(i32::from_be_bytes(take_array(content)?)),
        0x72 => Value::Float(f32::from_be_bytes(take_array(content)?)),
        0x73 => Value::Char(char::from_u32(u32::from_be_bytes(take_array(content)?)).ok_or(Malformed::Text)?),
        0x74 | 0x84 | 0x94 => {
            let mut bits = [0; 16];
            bits[16 - content.len()..].copy_from_slice(content);
            Value::Decimal(content.len() as u8, bits)
        }
        0x80 => Value::Ulong(u64::from_be_bytes(take_array(content)?)),
        0x81 => Value::Long(i64::from_be_bytes(take_array(content)?)),
        0x82 => Value::Double(f64::from_be_bytes(take_array(content)?)),
        0x83 => Value::Timestamp(i64::from_be_bytes(take_array(content)?)),
        0x98 => Value::Uuid(take_array(content)?),
        0xa0 | 0xb0 => Value::Binary(content),
        0xa1 | 0xb1 => Value::String(text(content)?),
        0xa3 | 0xb3 => Value::Symbol(text(content)?),
        0xc0 | 0xd0 => Value::List(items(content)?),
        0xc1 | 0xd1 => Value::Map(items(content)?),
        0xe0 | 0xf0 => Value::Array(items(content)?),
        _ => return Err(Malformed::Code),
    })
}

/// Shows `visit` the members of an array. Of those that take no bytes, and so are all alike, it shows one.
pub(super) fn visit_array<'a>(
    Items { count, mut bytes }: Items<'a>,
    mut visit: impl FnMut(Value<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    // Some writers leave the constructor out of an empty array.
    if count == 0 && bytes.is_empty() {
        return Ok(());
    }
    let code = take_constructor(&mut bytes)?;
    for _ in 0..if code >> 4 == 0x4 { count.min(1) } else { count } {
        visit(take_as(code, &mut bytes)?)?;
    }
    if bytes.is_empty() { Ok(()) } else { Err(Malformed::Size) }
}

/// Checks all of a value, in time that is linear in its size and with no more than `depth` levels of recursion.
#[inline]
pub fn check(value: Value<'_>, depth: u32) -> Result<(), Malformed> {
    match value {
        Value::List(_) | Value::Map(_) | Value::Array(_) | Value::Described(..) => check_compound(value, depth),
        _ => Ok(()),
    }
}

fn check_compound(value: Value<'_>, depth: u32) -> Result<(), Malformed> {
    let depth = depth.checked_sub(1).ok_or(Malformed::Depth)?;
    match value {
        Value::Map(items) if !items.count.is_multiple_of(2) => Err(Malformed::Size),
        Value::List(mut items) | Value::Map(mut items) => {
            while items.count > 0 {
                check(items.take()?, depth)?;
            }
            if items.bytes.is_empty() { Ok(()) } else { Err(Malformed::Size) }
        }
        Value::Array(items) => visit_array(items, |member| check(member, depth)),
        Value::Described(_, inner) => check(Value::of(inner)?, depth),
        _ => Ok(()),
    }
}
