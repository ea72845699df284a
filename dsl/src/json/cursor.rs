//! Steps over JSON text without checking it. On other bytes the answers mean nothing, but stay within the text.

use super::block::Block;
use super::stride::closing;
use super::string::name_equals;

/// Where a value lies in a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// No value is empty, so the empty span can stand for none.
    pub const MISSING: Self = Self { start: 0, end: 0 };

    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn is_missing(self) -> bool {
        self.end == 0
    }

    #[inline]
    pub fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}

/// What a container calls one of its values.
#[derive(Clone, Copy)]
pub(super) enum Label<'a> {
    /// The text between a name's quotes, escapes and all.
    Name(&'a [u8]),
    Index(usize),
}

impl Label<'_> {
    #[inline]
    pub fn is_name(self, wanted: &str) -> bool {
        matches!(self, Label::Name(spelling) if name_equals(spelling, wanted.as_bytes()))
    }
}

pub(super) struct Child<'a> {
    pub label: Label<'a>,
    /// The start of the name, or of the value in an array.
    pub start: usize,
    pub value: usize,
    /// Known to have a name without escapes.
    pub is_plain: bool,
}

/// Goes through an object or array. The caller says where each value ends, so that a descent reads each byte once.
#[derive(Clone)]
pub(super) struct Children<'a> {
    text: &'a [u8],
    pub is_object: bool,
    /// Just past the opening bracket or the last value.
    pub at: usize,
    pub count: usize,
}

impl<'a> Children<'a> {
    #[inline]
    pub fn open(text: &'a [u8], start: usize) -> Option<Self> {
        let bracket = *text.get(start).filter(|byte| matches!(byte, b'{' | b'['))?;
        Some(Self { text, is_object: bracket == b'{', at: start + 1, count: 0 })
    }

    /// The next child, after which the caller moves `at` to the end of its value.
    #[inline(always)]
    pub fn enter(&mut self) -> Option<Child<'a>> {
        let text = self.text;
        let mut start = skip_space(text, self.at);
        if self.count > 0 {
            start = skip_space(text, after(text, start, b',')?);
        }
        let child = if self.is_object {
            let name = after(text, start, b'"')?;
            let short_end = short_string_end(text, start);
            let end = short_end.unwrap_or_else(|| closing(text, start));
            let value = skip_space(text, after(text, skip_space(text, end), b':')?);
            Child { label: Label::Name(&text[name..end - 1]), start, value, is_plain: short_end.is_some() }
        } else {
            Child { label: Label::Index(self.count), start, value: start, is_plain: false }
        };
        if matches!(text.get(child.value)?, b']' | b'}' | b',') {
            return None;
        }
        self.count += 1;
        Some(child)
    }

    /// The next child with its value, stepped over.
    #[inline]
    pub fn pass(&mut self) -> Option<(Child<'a>, &'a [u8])> {
        let child = self.enter()?;
        self.at = value_end(self.text, child.value);
        let value = &self.text[child.value..self.at];
        Some((child, value))
    }

    /// Just past the closing bracket, once there are no more children. `None` if something else stands there.
    #[inline]
    pub fn close(&self) -> Option<usize> {
        after(self.text, skip_space(self.text, self.at), if self.is_object { b'}' } else { b']' })
    }
}

#[inline]
pub(super) fn after(text: &[u8], at: usize, byte: u8) -> Option<usize> {
    (text.get(at) == Some(&byte)).then_some(at + 1)
}

#[inline(always)]
pub(super) fn is_space(byte: u8) -> bool {
    byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

#[inline(always)]
pub(super) fn skip_space(text: &[u8], mut at: usize) -> usize {
    while text.get(at).is_some_and(|&byte| is_space(byte)) {
        at += 1;
    }
    at
}

/// Just past the last byte before `at` that is not white space.
#[inline(always)]
pub(super) fn skip_space_back(text: &[u8], mut at: usize) -> usize {
    while text.get(at.wrapping_sub(1)).is_some_and(|&byte| is_space(byte)) {
        at -= 1;
    }
    at
}

/// Just past the string whose opening quote is at `start`.
#[inline(always)]
pub(super) fn string_end(text: &[u8], start: usize) -> usize {
    short_string_end(text, start).unwrap_or_else(|| closing(text, start))
}

/// The same, if the string is as short as most and has no escapes.
#[inline(always)]
fn short_string_end(text: &[u8], start: usize) -> Option<usize> {
    let found = Block::<32>::at(text, start + 1, &mut None).any_of(*b"\"\\");
    after(text, start + 1 + found.trailing_zeros() as usize, b'"').filter(|_| found != 0)
}

/// Just past the value that begins at `start`.
#[inline(always)]
pub(super) fn value_end(text: &[u8], start: usize) -> usize {
    match text.get(start) {
        None => text.len(),
        Some(b'"') => string_end(text, start),
        Some(b'{' | b'[') => closing(text, start),
        Some(_) => scalar_end(text, start),
    }
}

#[inline]
fn scalar_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while at < text.len() {
        let found = Block::<16>::at(text, at, &mut None).any_of(*b",}]");
        if found != 0 {
            return skip_space_back(text, at + found.trailing_zeros() as usize).max(start + 1);
        }
        at += 16;
    }
    skip_space_back(text, text.len()).max(start + 1)
}

/// The opening quote of the name of the member whose value begins at `value`, in valid text.
pub(super) fn member_start(text: &[u8], value: usize) -> usize {
    let colon = skip_space_back(text, value).saturating_sub(1);
    let closing_quote = skip_space_back(text, colon).saturating_sub(1);
    // A quote within the name follows a backslash, and the opening quote cannot.
    (1..closing_quote).rfind(|&at| text[at] == b'"' && text[at - 1] != b'\\').unwrap_or(0)
}
