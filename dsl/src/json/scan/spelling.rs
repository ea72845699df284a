//! Recognises short names as they are usually spelt. Trying a few in turn is quicker than hashing, because the branch
//! predictor learns the order in which a stream's records have them.

use crate::json::path::{NodeId, Paths};
use crate::json::string::write_string;

/// Past this many children, hashing is quicker.
const CHILDREN_MAX: usize = 8;

/// A name in its quotes, as two words that may overlap.
#[derive(Debug)]
pub(super) struct Spelling {
    head: u64,
    tail: u64,
    /// The bytes of a word that a shorter spelling fills.
    mask: u64,
    length: usize,
    pub node: NodeId,
}

impl Spelling {
    /// For each node, those of its children that have one.
    pub fn for_paths(paths: &Paths) -> Vec<Box<[Self]>> {
        let of_children = |children: &[NodeId]| {
            let few = children.iter().filter(|_| children.len() <= CHILDREN_MAX);
            few.filter_map(|&child| Self::new(&paths.nodes[child].name, child)).collect()
        };
        paths.nodes.iter().map(|node| of_children(&node.children)).collect()
    }

    fn new(name: &str, node: NodeId) -> Option<Self> {
        let mut quoted = Vec::new();
        write_string(name.as_bytes(), &mut quoted);
        let length = Some(quoted.len()).filter(|&length| length <= 16 && length == name.len() + 2)?;
        quoted.resize(length.max(8), 0);
        let (head, tail) = (u64::from_le_bytes(*quoted.first_chunk()?), u64::from_le_bytes(*quoted.last_chunk()?));
        Some(Self { head, tail, mask: !0 >> (8 * (quoted.len() - length)), length, node })
    }

    /// Whether it is the name just before `colon`. False says nothing, since there are other ways to spell it.
    #[inline(always)]
    pub fn ends_at(&self, text: &[u8], colon: usize) -> bool {
        let Some([before, name @ ..]) = text.get(colon.wrapping_sub(self.length + 1)..) else { return false };
        let is_at = |place: usize, word: u64| {
            let bytes = name.get(place..).and_then(<[u8]>::first_chunk);
            bytes.is_some_and(|bytes| u64::from_le_bytes(*bytes) & self.mask == word)
        };
        // After a backslash the first quote would be part of a longer name.
        is_at(0, self.head) && is_at(self.length.saturating_sub(8), self.tail) && *before != b'\\'
    }
}
