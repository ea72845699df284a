//! Where the values that a rule builds live until the next rule starts, and the limit on their size.

use std::cell::Cell;

use bumpalo::Bump;

use super::{Outcome, Value};
use crate::fault::Fault;
use crate::json::Raw;
use crate::limits::BUILT_BYTES_MAX;

/// After a rule has built more than this, the memory goes back, so that one huge record does not hold it for good.
const KEPT_BYTES_MAX: usize = 4 << 20;

#[derive(Default)]
pub struct Arena {
    bump: Bump,
    used: Cell<usize>,
    buffer: Cell<Vec<u8>>,
}

/// A growing list in the arena.
pub struct List<'a, T> {
    arena: &'a Arena,
    items: bumpalo::collections::Vec<'a, T>,
}

impl<'a, T> List<'a, T> {
    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), Fault> {
        self.arena.charge(size_of::<T>())?;
        self.items.push(item);
        Ok(())
    }

    pub fn finish(self) -> &'a mut [T] {
        self.items.into_bump_slice_mut()
    }
}

impl Arena {
    #[inline]
    pub fn reset(&mut self) {
        match self.used.take() {
            0 => {}
            1..KEPT_BYTES_MAX => self.bump.reset(),
            _ => *self = Self::default(),
        }
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    /// Fails if a value of this size would pass the limit. What can grow a value calls it before or as it does.
    #[inline]
    pub fn ensure(&self, bytes: usize) -> Result<(), Fault> {
        if self.used.get().saturating_add(bytes) <= BUILT_BYTES_MAX {
            return Ok(());
        }
        self.used.set(BUILT_BYTES_MAX);
        Err(Fault::BuildsTooMuch)
    }

    #[inline]
    fn charge(&self, bytes: usize) -> Result<(), Fault> {
        self.ensure(bytes)?;
        self.used.set(self.used.get() + bytes);
        Ok(())
    }

    #[inline]
    pub fn copy(&self, bytes: &[u8]) -> Result<&[u8], Fault> {
        self.charge(bytes.len())?;
        Ok(self.bump.alloc_slice_copy(bytes))
    }

    #[inline]
    pub fn filled<T: Copy>(&self, length: usize, item: T) -> Result<&mut [T], Fault> {
        self.charge(length.saturating_mul(size_of::<T>()))?;
        Ok(self.bump.alloc_slice_fill_copy(length, item))
    }

    pub fn join(&self, pieces: &[&[u8]]) -> Result<&[u8], Fault> {
        let joined = self.filled(pieces.iter().map(|piece| piece.len()).sum(), 0)?;
        let mut at = 0;
        for piece in pieces {
            joined[at..at + piece.len()].copy_from_slice(piece);
            at += piece.len();
        }
        Ok(joined)
    }

    /// A copy that lives as long as the arena.
    pub fn keep(&self, value: Value) -> Outcome<'_> {
        Ok(match value {
            Value::Missing => Value::Missing,
            Value::Unknown => Value::Unknown,
            Value::Null => Value::Null,
            Value::Boolean(holds) => Value::Boolean(holds),
            Value::Integer(integer) => Value::Integer(integer),
            Value::Float(float) => Value::Float(float),
            Value::Number(spelling) => Value::Number(self.copy(spelling)?),
            Value::Text(text) => Value::Text(self.copy(text)?),
            Value::String(raw) | Value::Array(raw) | Value::Object(raw) => Raw::new(self.copy(raw.bytes())?).into(),
            Value::Modulo(number) => Value::Modulo(&self.filled(1, *number)?[0]),
        })
    }

    pub fn list<T>(&self) -> List<'_, T> {
        List { arena: self, items: bumpalo::collections::Vec::new_in(&self.bump) }
    }

    /// Keeps what `write` appends. A `build` within `write` works, but allocates.
    #[inline]
    pub fn build(&self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>) -> Result<&[u8], Fault> {
        let mut buffer = self.buffer.take();
        buffer.clear();
        let built = write(&mut buffer).and_then(|()| self.copy(&buffer));
        self.buffer.set(buffer);
        built
    }

    pub fn array<'v>(&self, elements: impl IntoIterator<Item = Value<'v>>) -> Outcome<'_> {
        let text = self.build(|out| self.write_items(*b"[]", elements, out, Value::write_json))?;
        Ok(Value::Array(Raw::new(text)))
    }

    /// The names are JSON strings.
    pub fn object<'v>(&self, members: impl IntoIterator<Item = (Raw<'v>, Value<'v>)>) -> Outcome<'_> {
        let write = |(name, value): (Raw, Value), out: &mut Vec<u8>| {
            out.extend_from_slice(name.bytes());
            out.push(b':');
            value.write_json(out)
        };
        Ok(Value::Object(Raw::new(self.build(|out| self.write_items(*b"{}", members, out, write))?)))
    }

    fn write_items<T>(
        &self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        out: &mut Vec<u8>,
        write: impl Fn(T, &mut Vec<u8>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        out.push(open);
        for item in items {
            if out.len() > 1 {
                out.push(b',');
            }
            write(item, out)?;
            self.ensure(out.len())?;
        }
        out.push(close);
        Ok(())
    }
}
