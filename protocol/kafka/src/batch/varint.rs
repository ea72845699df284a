//! The zigzag varints inside records.

pub const BYTES_MAX: usize = 10;

/// Takes one varint off the front. `None` if it is cut off or longer than any 64-bit number.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<i64> {
    let (raw, rest) = match **bytes {
        [first, ref rest @ ..] if first < 0x80 => (u64::from(first), rest),
        [first, second, ref rest @ ..] if second < 0x80 => (u64::from(first & 0x7f) | u64::from(second) << 7, rest),
        _ => take_long(bytes)?,
    };
    *bytes = rest;
    Some((raw >> 1).cast_signed() ^ -(raw & 1).cast_signed())
}

fn take_long(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut raw = 0;
    for (index, &byte) in bytes.iter().take(BYTES_MAX).enumerate() {
        raw |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((raw, &bytes[index + 1..]));
        }
    }
    None
}

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[inline(always)]
pub fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

/// Writes `value` at `at`, and gives the position after it.
#[inline(always)]
pub fn put(out: &mut [u8], at: usize, value: i64) -> usize {
    put_unsigned(out, at, zigzag(value))
}

#[inline(always)]
pub fn put_unsigned(out: &mut [u8], mut at: usize, mut raw: u64) -> usize {
    while raw >= 0x80 {
        out[at] = raw as u8 | 0x80;
        raw >>= 7;
        at += 1;
    }
    out[at] = raw as u8;
    at + 1
}

#[inline]
pub fn push(out: &mut Vec<u8>, value: i64) {
    let mut bytes = [0; BYTES_MAX];
    let size = put(&mut bytes, 0, value);
    // A copy of fixed size is two moves; one of `size` bytes is a call.
    out.extend_from_slice(&bytes);
    out.truncate(out.len() - (BYTES_MAX - size));
}
