//! Writes JSON as MessagePack, with no tree between them.

use std::iter::from_fn;

use rmp::encode;

use super::Raw;
use super::cursor::{is_space, string_end};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the value has a number that MessagePack cannot hold: its integers have 64 bits, and its fractions are doubles"
)]
pub struct NumberTooLarge;

/// Keeps the order of members, and repeats. Once warm it allocates nothing.
#[derive(Debug, Default)]
pub struct MessagePackWriter {
    /// The tokens directly within each array and object, in the order in which those open.
    lengths: Vec<u32>,
    /// The places in `lengths` of those that are open.
    open: Vec<usize>,
    unescaped: Vec<u8>,
}

impl MessagePackWriter {
    /// Appends `value`, which must be valid. A number with no fraction or exponent becomes an integer.
    pub fn write(&mut self, value: Raw, out: &mut Vec<u8>) -> Result<(), NumberTooLarge> {
        self.count(value);
        let mut lengths = self.lengths.iter().copied();
        for token in tokens(value.bytes()) {
            // Writing to a `Vec` cannot fail.
            match token[0] {
                b'{' => drop(encode::write_map_len(out, lengths.next().unwrap_or(0) / 2)),
                b'[' => drop(encode::write_array_len(out, lengths.next().unwrap_or(0))),
                b'}' | b']' => {}
                b'n' => drop(encode::write_nil(out)),
                b't' | b'f' => drop(encode::write_bool(out, token[0] == b't')),
                b'"' => {
                    let text = Raw::new(token).string(&mut self.unescaped);
                    drop(encode::write_str_len(out, text.len() as u32));
                    out.extend_from_slice(text);
                }
                _ => write_number(token, out).ok_or(NumberTooLarge)?,
            }
        }
        Ok(())
    }

    /// MessagePack gives a length before the content. Counting all in one pass keeps deep nesting linear.
    fn count(&mut self, value: Raw) {
        self.lengths.clear();
        self.open.clear();
        for token in tokens(value.bytes()) {
            if matches!(token[0], b'}' | b']') {
                self.open.pop();
                continue;
            }
            if let Some(&parent) = self.open.last() {
                self.lengths[parent] += 1;
            }
            if matches!(token[0], b'{' | b'[') {
                self.open.push(self.lengths.len());
                self.lengths.push(0);
            }
        }
    }
}

fn write_number(spelling: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let spelling = str::from_utf8(spelling).ok()?;
    if spelling.contains(['.', 'e', 'E']) || spelling == "-0" {
        encode::write_f64(out, spelling.parse().ok().filter(|number: &f64| number.is_finite())?).ok()
    } else if spelling.starts_with('-') {
        encode::write_sint(out, spelling.parse().ok()?).ok().map(drop)
    } else {
        encode::write_uint(out, spelling.parse().ok()?).ok().map(drop)
    }
}

/// Brackets, strings, numbers and words; none is empty.
fn tokens(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_separator = |byte: u8| is_space(byte) || matches!(byte, b',' | b':');
    from_fn(move || {
        rest = &rest[rest.iter().position(|&byte| !is_separator(byte))?..];
        let length = match rest[0] {
            b'{' | b'}' | b'[' | b']' => 1,
            b'"' => string_end(rest, 0),
            _ => rest.iter().position(|&byte| is_separator(byte) || matches!(byte, b'}' | b']')).unwrap_or(rest.len()),
        };
        rest.split_off(..length)
    })
}
