//! Pooled buffers that count their own bytes.
//!
//! A buffer is charged to its pool from the moment it is taken until the last view of it is dropped, wherever that
//! happens: in a lane, a producer's queue or a socket.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use memmap2::{Advice, MmapMut};

const CLASS_BYTES_MIN: usize = 256;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// A source of reusable buffers. Clones share one account.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    used_bytes: AtomicUsize,
    idle_bytes_max: usize,
    idle: Mutex<Idle>,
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
        Self(Arc::new(Shared { used_bytes: AtomicUsize::new(0), idle_bytes_max, idle: Mutex::default() }))
    }

    /// The capacity of every buffer that is out.
    pub fn used_bytes(&self) -> usize {
        self.0.used_bytes.load(Ordering::Relaxed)
    }

    /// A buffer of `len` bytes, holding whatever its last user left. Limits are for the caller to keep.
    pub fn take(&self, len: usize) -> Buffer {
        let capacity = size_class(len);
        let reused = {
            let mut idle = self.0.idle();
            let fits = |buffer: &[u8]| (capacity..=capacity + capacity / 2).contains(&buffer.len());
            let found = idle.buffers.iter().rposition(|buffer| fits(buffer)).and_then(|at| idle.buffers.remove(at));
            found.inspect(|buffer| idle.bytes -= buffer.len())
        };
        let storage = reused.unwrap_or_else(|| Storage::new(capacity));
        self.0.used_bytes.fetch_add(storage.len(), Ordering::Relaxed);
        Buffer { storage, len, pool: self.0.clone() }
    }

    /// A pooled copy of `bytes`.
    pub fn copy(&self, bytes: &[u8]) -> Bytes {
        let mut buffer = self.take(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer.freeze()
    }
}

impl Shared {
    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Four classes to each doubling, so that rounding wastes at most a quarter.
fn size_class(len: usize) -> usize {
    let len = len.max(CLASS_BYTES_MIN);
    len.next_multiple_of(len.next_power_of_two() / 8)
}

enum Storage {
    Heap(Box<[u8]>),
    /// A mapping, and how much of it is used.
    Mapped(MmapMut, usize),
}

impl Storage {
    /// Each pass over a fetch response is quicker on huge pages, most of all in a virtual machine.
    fn new(capacity: usize) -> Self {
        let huge_bytes = capacity - capacity % HUGE_PAGE_BYTES;
        // The kernel aligns only mappings of whole huge pages. The surplus is never touched, so it takes no memory.
        let mapped = (huge_bytes > 0).then(|| MmapMut::map_anon(capacity.next_multiple_of(HUGE_PAGE_BYTES)));
        let Some(Ok(mapping)) = mapped else { return Self::Heap(vec![0; capacity].into()) };
        // Only advice: a kernel without huge pages refuses it.
        let _ = mapping.advise(Advice::NoHugePage).and(mapping.advise_range(Advice::HugePage, 0, huge_bytes));
        Self::Mapped(mapping, capacity)
    }
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(mapping, capacity) => &mapping[..*capacity],
        }
    }
}

impl DerefMut for Storage {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(mapping, capacity) => &mut mapping[..*capacity],
        }
    }
}

/// Bytes on loan from a [`Pool`].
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
        if storage.len() > self.pool.idle_bytes_max {
            return;
        }
        let mut idle = self.pool.idle();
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
