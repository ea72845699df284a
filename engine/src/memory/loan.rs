//! Pages that the kernel sends from where they lie, and who may see them.
//!
//! The kernel never says when it has let go of such pages, and a peer on the same host can hold on to them. So they
//! are only ever filled with bytes that the peer is sent anyway, and are filled again only once it has answered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Fewer bytes cost less to copy than to lend.
pub const LOAN_BYTES_MIN: usize = 16 << 10;

/// The clusters that may see all that a buffer ever holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Audience(u64);

impl Audience {
    pub const NOBODY: Self = Self(0);

    /// Clusters past the 64th are left out, and get copies.
    pub fn of(clusters: impl IntoIterator<Item = usize>) -> Self {
        Self(clusters.into_iter().filter(|&cluster| cluster < 64).fold(0, |bits, cluster| bits | 1 << cluster))
    }

    fn has(self, cluster: usize) -> bool {
        self.0 & Self::of([cluster]).0 != 0
    }
}

/// Leave for the kernel to read some bytes in place. Unless it is repaid, their buffer is never written again.
#[derive(Debug)]
pub struct Loan(Arc<AtomicUsize>);

impl Loan {
    /// The peer has read the bytes.
    pub fn repay(self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

/// A pool's frozen buffers that have an audience, by address.
#[derive(Default)]
pub(super) struct Lendable(BTreeMap<usize, Entry>);

struct Entry {
    end: usize,
    audience: Audience,
    unpaid: Arc<AtomicUsize>,
}

impl Lendable {
    pub fn offer(&mut self, buffer: &[u8], audience: Audience) {
        let start = buffer.as_ptr().addr();
        self.0.insert(start, Entry { end: start + buffer.len(), audience, unpaid: Arc::default() });
    }

    pub fn lend(&self, bytes: &[u8], cluster: usize) -> Option<Loan> {
        let start = bytes.as_ptr().addr();
        let (_, entry) = self.0.range(..=start).next_back()?;
        (start + bytes.len() <= entry.end && entry.audience.has(cluster)).then(|| {
            entry.unpaid.fetch_add(1, Ordering::Relaxed);
            Loan(entry.unpaid.clone())
        })
    }

    /// Says whether the buffer may be written again.
    pub fn withdraw(&mut self, buffer: &[u8]) -> bool {
        self.0.remove(&buffer.as_ptr().addr()).is_none_or(|entry| entry.unpaid.load(Ordering::Acquire) == 0)
    }
}
