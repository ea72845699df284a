//! The memory behind one buffer.

use std::ops::{Deref, DerefMut};

use memmap2::{Advice, MmapMut};

use super::Audience;

const HUGE_PAGE_BYTES: usize = 2 << 20;

pub(super) enum Storage {
    Heap(Box<[u8]>),
    /// Pages that no other buffer shares, now or after this one.
    Mapped {
        mapping: MmapMut,
        capacity: usize,
        audience: Audience,
    },
}

impl Storage {
    /// Each pass over a fetch response is quicker on huge pages, most of all in a virtual machine.
    pub fn new(capacity: usize, audience: Audience) -> Self {
        let huge_bytes = capacity - capacity % HUGE_PAGE_BYTES;
        // The kernel aligns only mappings of whole huge pages. The surplus is never touched, so it takes no memory.
        let mapped_bytes = if huge_bytes > 0 { capacity.next_multiple_of(HUGE_PAGE_BYTES) } else { capacity };
        let mapped = (huge_bytes > 0 || audience != Audience::NOBODY).then(|| MmapMut::map_anon(mapped_bytes));
        let Some(Ok(mapping)) = mapped else { return Self::Heap(vec![0; capacity].into()) };
        if huge_bytes > 0 {
            // Only advice: a kernel without huge pages refuses it.
            let _ = mapping.advise(Advice::NoHugePage).and(mapping.advise_range(Advice::HugePage, 0, huge_bytes));
        }
        Self::Mapped { mapping, capacity, audience }
    }

    pub fn audience(&self) -> Audience {
        match self {
            Self::Heap(_) => Audience::NOBODY,
            Self::Mapped { audience, .. } => *audience,
        }
    }
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped { mapping, capacity, .. } => &mapping[..*capacity],
        }
    }
}

impl DerefMut for Storage {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped { mapping, capacity, .. } => &mut mapping[..*capacity],
        }
    }
}
