//! Writes values.

use super::{Items, Value};

const NULL: u8 = 0x40;

#[inline]
pub fn put_descriptor(out: &mut Vec<u8>, descriptor: u64) {
    out.push(0x00);
    Value::Ulong(descriptor).put(out);
}

pub fn put_map<'a>(out: &mut Vec<u8>, entries: impl IntoIterator<Item = (Value<'a>, Value<'a>)>) {
    let mut map = Compound::map(out);
    entries.into_iter().for_each(|(key, value)| map.entry(key, value));
    map.finish();
}

#[inline(always)]
fn put_fixed(out: &mut Vec<u8>, code: u8, content: &[u8]) {
    out.push(code);
    out.extend_from_slice(content);
}

/// `code` is that of the form with a one-byte size.
#[inline(always)]
fn put_sized(out: &mut Vec<u8>, code: u8, content: &[u8]) {
    match u8::try_from(content.len()) {
        Ok(size) => out.extend_from_slice(&[code, size]),
        Err(_) => put_fixed(out, code | 0x10, &(content.len() as u32).to_be_bytes()),
    }
    out.extend_from_slice(content);
}

fn put_items(out: &mut Vec<u8>, code: u8, items: Items<'_>) {
    put_fixed(out, code, &(items.bytes.len() as u32 + 4).to_be_bytes());
    out.extend_from_slice(&items.count.to_be_bytes());
    out.extend_from_slice(items.bytes);
}

impl Value<'_> {
    #[inline(always)]
    pub fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(NULL),
            Self::Boolean(truth) => out.push(if truth { 0x41 } else { 0x42 }),
            Self::Ubyte(number) => put_fixed(out, 0x50, &[number]),
            Self::Ushort(number) => put_fixed(out, 0x60, &number.to_be_bytes()),
            Self::Uint(0) => out.push(0x43),
            Self::Uint(number @ ..256) => put_fixed(out, 0x52, &[number as u8]),
            Self::Uint(number) => put_fixed(out, 0x70, &number.to_be_bytes()),
            Self::Ulong(number @ ..256) => put_fixed(out, 0x53, &[number as u8]),
            Self::Ulong(number) => put_fixed(out, 0x80, &number.to_be_bytes()),
            Self::Byte(number) => put_fixed(out, 0x51, &number.to_be_bytes()),
            Self::Short(number) => put_fixed(out, 0x61, &number.to_be_bytes()),
            Self::Int(number) => put_fixed(out, 0x71, &number.to_be_bytes()),
            Self::Long(number) => put_fixed(out, 0x81, &number.to_be_bytes()),
            Self::Float(number) => put_fixed(out, 0x72, &number.to_be_bytes()),
            Self::Double(number) => put_fixed(out, 0x82, &number.to_be_bytes()),
            Self::Decimal(4, bits) => put_fixed(out, 0x74, &bits[12..]),
            Self::Decimal(8, bits) => put_fixed(out, 0x84, &bits[8..]),
            Self::Decimal(_, bits) => put_fixed(out, 0x94, &bits),
            Self::Char(character) => put_fixed(out, 0x73, &u32::from(character).to_be_bytes()),
            Self::Timestamp(time) => put_fixed(out, 0x83, &time.to_be_bytes()),
            Self::Uuid(bytes) => put_fixed(out, 0x98, &bytes),
            Self::Binary(bytes) => put_sized(out, 0xa0, bytes),
            Self::String(text) => put_sized(out, 0xa1, text.as_bytes()),
            Self::Symbol(text) => put_sized(out, 0xa3, text.as_bytes()),
            Self::List(items) => put_items(out, 0xd0, items),
            Self::Map(items) => put_items(out, 0xd1, items),
            Self::Array(items) => put_items(out, 0xf0, items),
            Self::Described(descriptor, inner) => {
                put_descriptor(out, descriptor);
                out.extend_from_slice(inner);
            }
        }
    }
}

/// A list or map that is being written.
pub struct Compound<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    count: u32,
    /// The count and the end, less the nulls that a list of fields ends in.
    kept: (u32, usize),
}

impl<'a> Compound<'a> {
    #[inline]
    fn open(out: &'a mut Vec<u8>, code: u8) -> Self {
        put_fixed(out, code, &[0; 8]);
        Self { start: out.len(), count: 0, kept: (0, out.len()), out }
    }

    /// A described list of fields.
    #[inline]
    pub fn fields(out: &'a mut Vec<u8>, descriptor: u64) -> Self {
        put_descriptor(out, descriptor);
        Self::open(out, 0xd0)
    }

    #[inline]
    pub fn map(out: &'a mut Vec<u8>) -> Self {
        Self::open(out, 0xd1)
    }

    /// Adds the field that `write` writes.
    #[inline(always)]
    pub fn field(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.out.len();
        write(self.out);
        self.count += 1;
        if self.out[start] != NULL {
            self.kept = (self.count, self.out.len());
        }
    }

    #[inline(always)]
    pub fn entry(&mut self, key: Value<'_>, value: Value<'_>) {
        key.put(self.out);
        value.put(self.out);
        self.encoded_entry(&[]);
    }

    #[inline]
    pub fn encoded_entry(&mut self, entry: &[u8]) {
        self.out.extend_from_slice(entry);
        self.count += 2;
        self.kept = (self.count, self.out.len());
    }

    pub fn is_empty(&self) -> bool {
        self.kept.0 == 0
    }

    #[inline]
    pub fn finish(self) {
        let (count, end) = self.kept;
        self.out.truncate(end);
        self.out[self.start - 8..][..4].copy_from_slice(&((end - self.start) as u32 + 4).to_be_bytes());
        self.out[self.start - 4..][..4].copy_from_slice(&count.to_be_bytes());
    }
}
