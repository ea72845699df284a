//! Finds a trie node's child by its name, in a time that does not depend on how many it has.

use super::path::{Node, NodeId, ROOT};
use crate::short::{ENDS_BYTES, ends};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Key {
    ends: [u64; 2],
    length: u32,
    parent: u32,
}

impl Key {
    #[inline(always)]
    fn new(parent: NodeId, name: &[u8]) -> Self {
        Self { ends: ends(name), length: name.len() as u32, parent: parent as u32 }
    }

    #[inline]
    fn hash(self) -> usize {
        let mixed = self.ends[0] ^ self.ends[1].rotate_left(29) ^ u64::from(self.parent);
        // The top bits of a product depend on all the others.
        mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes() as usize
    }
}

/// An open hash table that is at most a quarter full. Records choose no key in it, so they cannot crowd it.
#[derive(Clone, Debug)]
pub(super) struct Names {
    /// The root is no child, so it marks a free slot.
    slots: Box<[(Key, NodeId)]>,
}

impl Names {
    pub fn new(nodes: &[Node]) -> Self {
        let mut names = Self { slots: vec![Default::default(); (8 * nodes.len()).next_power_of_two()].into() };
        (1..nodes.len()).for_each(|child| names.insert(nodes, child));
        names
    }

    /// Adds the last of `nodes`.
    pub fn extend(&mut self, nodes: &[Node]) {
        if 4 * nodes.len() > self.slots.len() { *self = Self::new(nodes) } else { self.insert(nodes, nodes.len() - 1) }
    }

    #[inline(always)]
    pub fn get(&self, nodes: &[Node], parent: NodeId, name: &[u8]) -> Option<NodeId> {
        let key = Key::new(parent, name);
        let mut slot = key.hash();
        loop {
            let (known, child) = self.slots[slot & (self.slots.len() - 1)];
            if child == ROOT {
                return None;
            }
            if known == key && (name.len() <= ENDS_BYTES || nodes[child].name.as_bytes() == name) {
                return Some(child);
            }
            slot = slot.wrapping_add(1);
        }
    }

    fn insert(&mut self, nodes: &[Node], child: NodeId) {
        let key = Key::new(nodes[child].parent, nodes[child].name.as_bytes());
        let mut slot = key.hash() % self.slots.len();
        while self.slots[slot].1 != ROOT {
            slot = (slot + 1) % self.slots.len();
        }
        self.slots[slot] = (key, child);
    }
}
