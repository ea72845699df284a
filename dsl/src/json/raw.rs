//! A value as it is spelt, and the ways to look inside it.

use std::iter::from_fn;

use super::cursor::{Children, Label, is_space, string_end};
use super::path::Step;
use super::string::{has_escape, unescape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    /// The kind of the value that begins at `start`.
    #[inline]
    pub(super) fn at(text: &[u8], start: usize) -> Self {
        match text.get(start) {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'n') | None => Self::Null,
            Some(_) => Self::Number,
        }
    }

    /// Its name as it stands in a sentence.
    pub fn described(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        }
    }
}

/// The text of one JSON value, with no white space around it.
///
/// After a trusted scan it may be any bytes. The methods then give arbitrary answers, and never panic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a>(&'a [u8]);

impl<'a> Raw<'a> {
    /// Takes `text` on trust. [`validate`](super::validate) checks it instead.
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        Self(text)
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn kind(self) -> Kind {
        Kind::at(self.0, 0)
    }

    /// An object's names, as JSON strings, and values, in order and with repeats. Nothing for other kinds.
    pub fn members(self) -> impl Iterator<Item = (Raw<'a>, Raw<'a>)> + Clone {
        let mut children = Children::open(self.0, 0);
        from_fn(move || {
            let (child, value) = children.as_mut()?.pass()?;
            let Label::Name(name) = child.label else { return None };
            Some((Raw(&self.0[child.start..child.start + name.len() + 2]), Raw(value)))
        })
    }

    /// An array's values. Nothing for other kinds.
    pub fn elements(self) -> impl Iterator<Item = Raw<'a>> + Clone {
        let mut children = Children::open(self.0, 0).filter(|_| self.kind() == Kind::Array);
        from_fn(move || Some(Raw(children.as_mut()?.pass()?.1)))
    }

    /// The last member of that name, however it is spelt.
    pub fn member(self, name: &str) -> Option<Raw<'a>> {
        self.members().filter(|(key, _)| Label::Name(key.spelling()).is_name(name)).last().map(|(_, value)| value)
    }

    pub fn element(self, index: usize) -> Option<Raw<'a>> {
        self.elements().nth(index)
    }

    /// The value at a path without wildcards. A [`Selector`](super::Selector) reads the others.
    pub fn get(self, steps: &[Step]) -> Option<Raw<'a>> {
        steps.iter().try_fold(self, |value, step| match (value.kind(), step) {
            (Kind::Object, Step::Name(name) | Step::Pointer(name)) => value.member(name),
            (Kind::Array, _) => value.element(step.index()?),
            _ => None,
        })
    }

    /// The text between a string's quotes, escapes and all.
    #[inline]
    pub fn spelling(self) -> &'a [u8] {
        if let [_, inside @ .., _] = self.0 { inside } else { &[] }
    }

    /// A string's content, if it has no escapes and so needs no copy.
    #[inline]
    pub fn plain_string(self) -> Option<&'a [u8]> {
        Some(self.spelling()).filter(|spelling| !has_escape(spelling))
    }

    /// A string's content. `scratch` is overwritten if there are escapes.
    #[inline]
    pub fn string<'s>(self, scratch: &'s mut Vec<u8>) -> &'s [u8]
    where
        'a: 's,
    {
        self.plain_string().unwrap_or_else(|| {
            scratch.clear();
            self.unescape_into(scratch);
            scratch
        })
    }

    /// Appends a string's content.
    pub fn unescape_into(self, out: &mut Vec<u8>) {
        unescape(self.spelling(), out);
    }

    /// Appends the value without white space between its tokens. Strings and numbers keep their spelling.
    pub fn compact_into(self, out: &mut Vec<u8>) {
        let (mut copied, mut at) = (0, 0);
        while let Some(&byte) = self.0.get(at) {
            if is_space(byte) {
                out.extend_from_slice(&self.0[copied..at]);
                copied = at + 1;
            }
            at = if byte == b'"' { string_end(self.0, at) } else { at + 1 };
        }
        out.extend_from_slice(&self.0[copied..]);
    }
}
