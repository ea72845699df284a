//! Pooled buffers that count their own bytes.
//!
//! A buffer is charged to its pool from the moment it is taken until the last view of it is dropped, wherever that
//! happens: in a lane, a producer's queue or a socket.

mod loan;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

pub use loan::{Audience, Loan};
use loan::{LOAN_BYTES_MIN, Lendable};
use storage::Storage;

const CLASS_BYTES_MIN: usize = 256;

/// A source of reusable buffers. Clones share one account.
#[derive(Clone)]
pub struct Pool {
    shared: Arc<Shared>,
    audience: Audience,
}

struct Shared {
    used_bytes: AtomicUsize,
    idle_bytes_max: usize,
    idle: Mutex<Idle>,
    lendable: Mutex<Lendable>,
}

#[derive(Default)]
struct Idle {
    /// Oldest first, so that the warmest is reused and the coldest is freed.
    buffers: VecDeque<Storage>,
    bytes: usize,
}

/// Keeps the search for a free buffer short, and is enough for the answer to a request for hundreds of partitions.
const IDLE_BUFFERS_MAX: usize = 512;

impl Pool {
    /// A pool that keeps up to `idle_bytes_max` of returned buffers for reuse.
    pub fn new(idle_bytes_max: usize) -> Self {
        let (idle, lendable) = Default::default();
        let shared = Arc::new(Shared { used_bytes: AtomicUsize::new(0), idle_bytes_max, idle, lendable });
        Self { shared, audience: Audience::NOBODY }
    }

    /// The same account, for buffers that will hold nothing that `audience` may not see.
    pub fn shown_to(&self, audience: Audience) -> Self {
        Self { shared: self.shared.clone(), audience }
    }

    /// A loan, if `bytes` are worth one, and lie in a buffer of this pool that `cluster` may see.
    pub fn lend(&self, bytes: &[u8], cluster: usize) -> Option<Loan> {
        (bytes.len() >= LOAN_BYTES_MIN).then(|| lock(&self.shared.lendable).lend(bytes, cluster))?
    }

    /// The capacity of every buffer that is out.
    pub fn used_bytes(&self) -> usize {
        self.shared.used_bytes.load(Ordering::Relaxed)
    }

    /// A buffer of `len` bytes, holding whatever its last user left. Limits are for the caller to keep.
    pub fn take(&self, len: usize) -> Buffer {
        let capacity = size_class(len);
        let audience = if capacity >= LOAN_BYTES_MIN { self.audience } else { Audience::NOBODY };
        let reused = {
            let mut idle = lock(&self.shared.idle);
            let find = |bytes_max: usize| {
                let fits = |buffer: &Storage| (capacity..=bytes_max).contains(&buffer.len());
                idle.buffers.iter().rposition(|buffer| fits(buffer) && buffer.audience() == audience)
            };
            // A loose fit wastes less than a new buffer, which would push an idle one out.
            let found = find(capacity + capacity / 2).or_else(|| find(3 * capacity));
            let found = found.and_then(|at| idle.buffers.remove(at));
            found.inspect(|buffer| idle.bytes -= buffer.len())
        };
        let storage = reused.unwrap_or_else(|| Storage::new(capacity, audience));
        self.shared.used_bytes.fetch_add(storage.len(), Ordering::Relaxed);
        Buffer { storage, len, pool: self.shared.clone() }
    }

    /// A pooled copy of `bytes`.
    pub fn copy(&self, bytes: &[u8]) -> Bytes {
        let mut buffer = self.take(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer.freeze()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Four classes to each doubling, so that rounding wastes at most a quarter.
fn size_class(len: usize) -> usize {
    let len = len.max(CLASS_BYTES_MIN);
    len.next_multiple_of(len.next_power_of_two() / 8)
}

/// Bytes out of a [`Pool`].
pub struct Buffer {
    storage: Storage,
    len: usize,
    pool: Arc<Shared>,
}

impl Buffer {
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Shares the bytes. They go back to the pool with the last clone or slice.
    pub fn freeze(self) -> Bytes {
        if self.storage.audience() != Audience::NOBODY {
            lock(&self.pool.lendable).offer(&self.storage, self.storage.audience());
        }
        Bytes::from_owner(self)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let storage = std::mem::replace(&mut self.storage, Storage::Heap(Box::default()));
        self.pool.used_bytes.fetch_sub(storage.len(), Ordering::Relaxed);
        let is_writable = storage.audience() == Audience::NOBODY || lock(&self.pool.lendable).withdraw(&storage);
        if !is_writable || storage.len() > self.pool.idle_bytes_max {
            return;
        }
        let mut idle = lock(&self.pool.idle);
        idle.bytes += storage.len();
        idle.buffers.push_back(storage);
        while (idle.bytes > self.pool.idle_bytes_max || idle.buffers.len() > IDLE_BUFFERS_MAX)
            && let Some(coldest) = idle.buffers.pop_front()
        {
            idle.bytes -= coldest.len();
        }
    }
}

/// One worker's share of the memory budget.
///
/// Input waits for output to drain, and output for nothing but the targets. What the two leave is the reserve for
/// repairs (split batches, dead letters), which never wait, and for idle buffers.
#[derive(Clone)]
pub(crate) struct Budget {
    pub input: Share,
    pub output: Share,
}

/// A pool and its limit. The limit is checked before an item is taken, so one oversized item always gets through.
#[derive(Clone)]
pub(crate) struct Share {
    pub pool: Pool,
    pub bytes_max: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        /// Buffers come back in bursts. What a pool cannot keep has to be mapped and cleared again.
        const IDLE_BYTES_MAX: usize = 20 << 20;
        let share =
            |eighths| Share { pool: Pool::new((bytes / 8).min(IDLE_BYTES_MAX)), bytes_max: bytes / 8 * eighths };
        Self { input: share(3), output: share(2) }
    }
}

impl Share {
    pub fn is_full(&self) -> bool {
        self.pool.used_bytes() >= self.bytes_max
    }

    pub fn is_under_pressure(&self) -> bool {
        self.pool.used_bytes() >= self.bytes_max / 2
    }

    /// Whether one of `holders`, which has `held_bytes`, may take more. Under pressure each gets an equal part, so
    /// that those who are stuck leave room for the rest.
    pub fn admits(&self, held_bytes: usize, holders: usize) -> bool {
        !self.is_under_pressure() || held_bytes <= self.bytes_max / 2 / holders.max(1)
    }
}
