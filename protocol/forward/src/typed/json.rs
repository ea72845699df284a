//! Writes the scalars of a typed record as JSON.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::cursor::Text;
use crate::body::Undecodable;

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// Sets the top bit of the first byte that JSON escapes or that is not ASCII, and of none before it.
#[inline(always)]
fn special_bytes(word: u64) -> u64 {
    let is_below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound));
    // With its second bit flipped, a quote comes just after the control characters, which stay among themselves.
    (word | is_below(word ^ (ONES * 2), 0x21) | is_below(word ^ (ONES * u64::from(b'\\')), 1)) & (ONES * 0x80)
}

/// How many bytes at the front of `block` can stand in a JSON string as they are.
#[inline(always)]
fn plain_bytes(block: &[u8; 16]) -> usize {
    let whole = u128::from_le_bytes(*block);
    let special = u128::from(special_bytes(whole as u64)) | u128::from(special_bytes((whole >> 64) as u64)) << 64;
    special.trailing_zeros() as usize / 8
}

/// Most strings are short and plain, and a copy of fixed size is much cheaper than one of their own.
#[inline(always)]
pub fn write_text(out: &mut Vec<u8>, text: Text<'_>) -> Result<(), Undecodable> {
    let start = out.len();
    out.push(b'"');
    let mut left = text.len;
    for block in text.onward.as_chunks::<16>().0 {
        let plain = plain_bytes(block);
        out.extend_from_slice(block);
        if plain >= left {
            out.truncate(start + 1 + text.len);
            out.push(b'"');
            return Ok(());
        } else if plain < block.len() {
            break;
        }
        left -= block.len();
    }
    out.truncate(start);
    write_escaped(out, text.bytes())
}

fn write_escaped(out: &mut Vec<u8>, bytes: &[u8]) -> Result<(), Undecodable> {
    let text = str::from_utf8(bytes).map_err(|_| Undecodable::Text)?;
    serde_json::to_writer(out, text).map_err(|_| Undecodable::Text)
}

#[inline(always)]
pub fn write_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// JSON has no numbers for the last three, so they get .NET's names.
pub fn write_double(out: &mut Vec<u8>, number: f64) {
    match number {
        _ if number.is_finite() => out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes()),
        f64::INFINITY => out.extend_from_slice(br#""Infinity""#),
        f64::NEG_INFINITY => out.extend_from_slice(br#""-Infinity""#),
        _ => out.extend_from_slice(br#""NaN""#),
    }
}

/// A reading of a local clock, and how far that is ahead of UTC.
#[derive(Clone, Copy)]
pub struct Time {
    pub seconds: i64,
    pub nanoseconds: u32,
    pub offset_minutes: i32,
}

impl Time {
    /// The years 1 to 9999, which are .NET's.
    pub const SECONDS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

    pub fn epoch_ms(self) -> i64 {
        (self.seconds - i64::from(self.offset_minutes) * 60) * 1000 + i64::from(self.nanoseconds / 1_000_000)
    }

    /// RFC 3339, with the offset kept and no zeros at the end of the fraction.
    pub fn write(self, out: &mut Vec<u8>) {
        // jiff's instants end a day before its dates do.
        const CYCLE_SECONDS: i64 = 146_097 * 86_400;
        let earlier = Timestamp::from_second(self.seconds - CYCLE_SECONDS).expect("its year has been checked");
        let clock = Offset::UTC.to_datetime(earlier);
        let mut text = *b"\"0000-00-00T00:00:00.000000000";
        put_digits(&mut text[1..5], (clock.year() + 400) as u32);
        for (at, part) in
            [(6, clock.month()), (9, clock.day()), (12, clock.hour()), (15, clock.minute()), (18, clock.second())]
        {
            put_digits(&mut text[at..at + 2], part as u32);
        }
        put_digits(&mut text[21..], self.nanoseconds);
        let zeros = text.iter().rev().take_while(|&&byte| byte == b'0').count();
        out.extend_from_slice(&text[..text.len() - zeros - usize::from(self.nanoseconds == 0)]);
        if self.offset_minutes == 0 {
            return out.extend_from_slice(b"Z\"");
        }
        let (mut offset, minutes) = (*b"+00:00\"", self.offset_minutes.unsigned_abs());
        offset[0] = if self.offset_minutes < 0 { b'-' } else { b'+' };
        put_digits(&mut offset[1..3], minutes / 60);
        put_digits(&mut offset[4..6], minutes % 60);
        out.extend_from_slice(&offset);
    }
}

#[inline(always)]
fn put_digits(place: &mut [u8], mut number: u32) {
    for digit in place.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}
