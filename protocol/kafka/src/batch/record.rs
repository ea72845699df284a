//! One record, as a view of the bytes that hold it.

use super::{BatchHeader, varint};

#[derive(Clone, Copy, Debug)]
pub struct RecordView<'a> {
    pub offset: i64,
    /// Milliseconds since 1970, or -1 for none.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The encoded key, value and headers: all of the record that does not depend on its batch.
    pub body: &'a [u8],
    headers: Headers<'a>,
}

impl<'a> RecordView<'a> {
    /// Reads the bytes that a record's length covers. `None` unless they are exactly one well-formed record.
    #[inline(always)]
    pub(super) fn parse(record: &'a [u8], batch: &BatchHeader) -> Option<Self> {
        let (_attributes, mut rest) = record.split_first()?;
        let own_timestamp = batch.base_timestamp.wrapping_add(varint::take(&mut rest)?);
        let offset = batch.base_offset.checked_add(varint::take(&mut rest)?)?;
        let timestamp = if batch.has_log_append_time() { batch.max_timestamp } else { own_timestamp };
        Self::from_body(offset, timestamp, rest)
    }

    /// `None` unless `body` is exactly a key, a value and headers.
    #[inline(always)]
    pub fn from_body(offset: i64, timestamp: i64, body: &'a [u8]) -> Option<Self> {
        let mut rest = body;
        let key = take_field(&mut rest)?;
        let value = take_field(&mut rest)?;
        let count = u32::try_from(varint::take(&mut rest)?).ok()?;
        let headers = Headers { count, bytes: rest };
        for _ in 0..count {
            take_header(&mut rest)?;
        }
        rest.is_empty().then_some(Self { offset, timestamp, key, value, body, headers })
    }

    /// Names and values, in order. Names may repeat.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        self.headers
    }

    /// The end of the body: the count of headers, and then each.
    #[inline]
    pub(super) fn encoded_headers(&self) -> &'a [u8] {
        let mut rest = self.body;
        let _key_and_value = (take_field(&mut rest), take_field(&mut rest));
        rest
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Headers<'a> {
    count: u32,
    bytes: &'a [u8],
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.count = self.count.checked_sub(1)?;
        take_header(&mut self.bytes)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count as usize, Some(self.count as usize))
    }
}

impl ExactSizeIterator for Headers<'_> {}

#[inline(always)]
fn take_header<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((take_field(bytes)??, take_field(bytes)?))
}

/// The inner `None` is null, which is not empty; the outer one is a malformed length.
#[inline(always)]
fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint::take(bytes)? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}
