//! Changes noted against a text, and the one pass that writes them.

use std::ops::Range;

use super::EditError;
use crate::json::cursor::{after, skip_space, skip_space_back};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    /// Swaps a value for the new text.
    Replace,
    /// Takes out a member or element, with one comma.
    Remove,
    /// Puts the new text after the last member or element, with a comma if it needs one.
    Append,
}

#[derive(Debug)]
pub(super) struct Patch {
    pub action: Action,
    pub old: Range<usize>,
    /// In `Patches::texts`.
    pub new: Range<usize>,
}

/// Patches never overlap.
#[derive(Debug)]
pub(super) struct Patches {
    pub list: Vec<Patch>,
    pub texts: Vec<u8>,
    bytes_max: usize,
}

impl Patches {
    pub fn new(bytes_max: usize) -> Self {
        Self { list: Vec::new(), texts: Vec::new(), bytes_max }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.list.clear();
        self.texts.clear();
    }

    /// The new text is all that was added to `texts` from `new_start` on.
    #[inline]
    pub fn push(&mut self, action: Action, old: Range<usize>, new_start: usize) -> Result<(), EditError> {
        self.list.push(Patch { action, old, new: new_start..self.texts.len() });
        self.check_size(self.texts.len())
    }

    #[inline]
    pub fn remove(&mut self, old: Range<usize>) {
        self.list.push(Patch { action: Action::Remove, old, new: 0..0 });
    }

    /// Moves the last patch's text, after a comma, to `place` within an earlier one's. Gives how many bytes that adds.
    pub fn insert_last_as_member(&mut self, place: usize) -> usize {
        let added = self.list.pop().map_or(0, |patch| patch.new.len()) + 1;
        self.texts.insert(self.texts.len() + 1 - added, b',');
        self.texts[place..].rotate_right(added);
        for Patch { new, .. } in &mut self.list {
            let shifted = |edge: usize| if edge > place { edge + added } else { edge };
            *new = shifted(new.start)..shifted(new.end);
        }
        added
    }

    #[inline]
    fn check_size(&self, bytes: usize) -> Result<(), EditError> {
        if bytes > self.bytes_max { Err(EditError::TooLarge { bytes_max: self.bytes_max }) } else { Ok(()) }
    }

    /// Overwrites `out` with the patched text.
    pub fn write(&mut self, text: &[u8], out: &mut Vec<u8>) -> Result<(), EditError> {
        // Appends to one container share a place, and their texts are in the order of the statements.
        self.list.sort_unstable_by_key(|patch| (patch.old.start, patch.new.start));
        out.clear();
        let mut copied = 0;
        for patch in &self.list {
            out.extend_from_slice(&text[copied..patch.old.start]);
            copied = patch.old.end;
            if patch.action != Action::Replace {
                // What is written so far tells whether the patches before this one left it a neighbour.
                let last = skip_space_back(out, out.len()).saturating_sub(1);
                match (patch.action, matches!(out.get(last), Some(b'{' | b'['))) {
                    (Action::Remove, false) => out.truncate(last),
                    (Action::Remove, true) => {
                        let comma = after(text, skip_space(text, copied), b',');
                        copied = comma.map_or(copied, |next| skip_space(text, next));
                    }
                    (_, false) => out.push(b','),
                    (_, true) => {}
                }
            }
            out.extend_from_slice(&self.texts[patch.new.clone()]);
        }
        out.extend_from_slice(&text[copied..]);
        // A record that is already over the limit may still be made smaller.
        if out.len() > text.len() { self.check_size(out.len()) } else { Ok(()) }
    }
}
