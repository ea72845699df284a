//! The one way in which a rule reaches anything but its record.

/// What the evaluator's caller provides. No method may block. Caches are numbered as in [`Settings`](crate::Settings).
pub trait Outside {
    /// What is stored under `key`: one valid JSON value, with no white space around it.
    fn lookup(&mut self, cache: usize, key: &[u8]) -> Result<Option<&[u8]>, Refusal>;

    /// Stores JSON text under `key`, or with `None` evicts it. Until [`Self::end_transform`] says that the transform
    /// has succeeded, only its own lookups see that.
    fn put(&mut self, cache: usize, key: &[u8], value: Option<&[u8]>) -> Result<(), Refusal>;

    /// Follows each run of a transform that holds a `put`.
    fn end_transform(&mut self, has_succeeded: bool);

    /// Whether it has answered for this record without knowing, so that the caller will throw the results away.
    fn is_guessing(&self) -> bool;
}

/// Why the outside gave no answer. It can hold none of the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The record's own fault, which `try` catches.
    #[error("{0}")]
    Failed(&'static str),
    /// No record's fault, which nothing catches.
    #[error("{0}")]
    Outage(&'static str),
}

/// For rules that reach nothing: every cache is empty, and stays so.
pub(crate) fn nowhere() -> &'static mut dyn Outside {
    // It has no size, so nothing is allocated.
    Box::leak(Box::new(Nowhere))
}

struct Nowhere;

impl Outside for Nowhere {
    fn lookup(&mut self, _: usize, _: &[u8]) -> Result<Option<&[u8]>, Refusal> {
        Ok(None)
    }

    fn put(&mut self, _: usize, _: &[u8], _: Option<&[u8]>) -> Result<(), Refusal> {
        Ok(())
    }

    fn end_transform(&mut self, _: bool) {}

    fn is_guessing(&self) -> bool {
        false
    }
}
