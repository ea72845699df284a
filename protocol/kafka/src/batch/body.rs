//! A record's key, value and headers, as a batch holds them.

use std::borrow::Cow;

use super::{RecordView, varint};

/// An encoded key, value and headers in up to three pieces, so that a new value is copied only into its batch.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    head: &'a [u8],
    rest: Option<[&'a [u8]; 2]>,
}

impl<'a> From<&'a [u8]> for Body<'a> {
    #[inline(always)]
    fn from(whole: &'a [u8]) -> Self {
        Self { head: whole, rest: None }
    }
}

impl<'a> Body<'a> {
    /// `key` and `value`, with the headers of `record`.
    #[inline]
    pub fn beside(
        record: &RecordView<'a>,
        key: Option<&[u8]>,
        value: Option<&'a [u8]>,
        scratch: &'a mut Vec<u8>,
    ) -> Self {
        scratch.clear();
        push_field(scratch, key);
        varint::push(scratch, field_length(value));
        Self { head: scratch, rest: Some([value.unwrap_or_default(), record.encoded_headers()]) }
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.head.len() + self.rest.map_or(0, |[value, headers]| value.len() + headers.len())
    }

    pub fn joined(&self) -> Cow<'a, [u8]> {
        self.rest.map_or(self.head.into(), |[value, headers]| [self.head, value, headers].concat().into())
    }

    /// `out` must be exactly as long.
    #[inline(always)]
    pub(super) fn write(&self, out: &mut [u8]) {
        let (head, out) = out.split_at_mut(self.head.len());
        head.copy_from_slice(self.head);
        if let Some([value, headers]) = self.rest {
            out[..value.len()].copy_from_slice(value);
            out[value.len()..].copy_from_slice(headers);
        }
    }
}

/// Encodes a key, value and headers as [`RecordView::body`], in place of what `out` held.
#[inline]
pub fn encode_body<'a>(
    out: &mut Vec<u8>,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)>,
) {
    out.clear();
    push_field(out, key);
    push_field(out, value);
    varint::push(out, headers.len() as i64);
    for (name, value) in headers {
        push_field(out, Some(name));
        push_field(out, value);
    }
}

#[inline(always)]
fn push_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::push(out, field_length(field));
    out.extend_from_slice(field.unwrap_or_default());
}

#[inline(always)]
pub(super) fn field_length(field: Option<&[u8]>) -> i64 {
    field.map_or(-1, |bytes| bytes.len() as i64)
}
