//! Entries in memory, which all cores share. A lookup takes the read lock of one shard.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use hashbrown::HashTable;
use weir_config::Bounds;

const SHARDS: usize = 64;
/// A table no larger than this has one shard, so that the entries which are compared for eviction are not too few.
const UNSHARDED_ENTRIES_MAX: usize = 1024;
/// How many entries are compared to find one that has been used little.
const EVICTION_SAMPLE: usize = 8;
/// An entry's place in a table that has room to grow, and what the allocator adds to its bytes.
const ENTRY_OVERHEAD_BYTES: usize = 2 * size_of::<Entry>() + 16;

/// A time in milliseconds, refined by a count, so that uses within one millisecond have an order.
#[derive(Clone, Copy, Default)]
pub struct Clock(i64);

impl Clock {
    const COUNT_BITS: u32 = 14;

    pub fn at(now_ms: i64) -> Self {
        Self(now_ms.saturating_mul(1 << Self::COUNT_BITS))
    }

    #[inline]
    pub fn set(&mut self, now_ms: i64) {
        if now_ms != self.ms() {
            *self = Self::at(now_ms);
        }
    }

    #[inline]
    pub fn tick(&mut self) -> Self {
        let count_max = (1 << Self::COUNT_BITS) - 1;
        self.0 += i64::from(self.0 & count_max != count_max);
        *self
    }

    #[inline]
    fn ms(self) -> i64 {
        self.0 >> Self::COUNT_BITS
    }
}

/// The record that put an entry: the number of one life of its lane, and its offset.
#[derive(Clone, Copy, Default)]
pub struct Author {
    pub lane: u64,
    pub offset: i64,
}

struct Entry {
    /// The key, and then the value.
    bytes: Box<[u8]>,
    key_length: usize,
    written_ms: i64,
    used: AtomicI64,
    author: Author,
}

impl Entry {
    #[inline]
    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length]
    }

    fn size(&self) -> usize {
        self.bytes.len() + ENTRY_OVERHEAD_BYTES
    }
}

/// On cache lines of its own, since even readers write to a lock.
#[repr(align(128))]
#[derive(Default)]
struct Shard(RwLock<HashTable<Entry>>);

impl Shard {
    #[inline]
    fn read(&self) -> RwLockReadGuard<'_, HashTable<Entry>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashTable<Entry>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Table {
    shards: Box<[Shard]>,
    /// Keys come from records, so nobody outside may know how they hash.
    hasher: ahash::RandomState,
    /// Without them, entries stay until they are removed.
    bounds: Option<Bounds>,
    entries: AtomicUsize,
    bytes: AtomicUsize,
}

impl Table {
    pub fn new(bounds: Option<Bounds>) -> Self {
        let is_small = bounds.is_some_and(|bounds| bounds.entries_max <= UNSHARDED_ENTRIES_MAX);
        Self {
            shards: (0..if is_small { 1 } else { SHARDS }).map(|_| Shard::default()).collect(),
            hasher: ahash::RandomState::new(),
            bounds,
            entries: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
        }
    }

    /// The count of entries, and about how much memory they take. Expired ones count until their room is needed.
    pub fn size(&self) -> (usize, usize) {
        (self.entries.load(Relaxed), self.bytes.load(Relaxed))
    }

    /// Whether an entry with a key and value of this length could stay.
    pub fn has_room_for(&self, length: usize) -> bool {
        self.bounds.is_none_or(|bounds| length + ENTRY_OVERHEAD_BYTES <= bounds.bytes_max)
    }

    /// A hash table takes the lowest bits and the highest, so shards take some between.
    #[inline]
    fn locate(&self, key: &[u8]) -> (u64, usize) {
        let hash = self.hasher.hash_one(key);
        (hash, (hash >> 40) as usize & (self.shards.len() - 1))
    }

    #[inline]
    fn has_expired(&self, entry: &Entry, now: Clock) -> bool {
        let is_past = |limit: Option<Duration>, since_ms: i64| {
            limit.is_some_and(|limit| now.ms() - since_ms >= limit.as_millis() as i64)
        };
        self.bounds.is_some_and(|Bounds { ttl, idle, .. }| {
            is_past(ttl, entry.written_ms) || is_past(idle, Clock(entry.used.load(Relaxed)).ms())
        })
    }

    /// Appends the entry's value to `out`, and says whether there is one.
    #[inline]
    pub fn read(&self, key: &[u8], now: Clock, out: &mut Vec<u8>) -> bool {
        let (hash, shard) = self.locate(key);
        let shard = self.shards[shard].read();
        let found = shard.find(hash, |entry| entry.key() == key).filter(|entry| !self.has_expired(entry, now));
        let Some(entry) = found else { return false };
        if self.bounds.is_some() {
            entry.used.store(now.0, Relaxed);
        }
        out.extend_from_slice(&entry.bytes[entry.key_length..]);
        true
    }

    /// `None` removes the entry.
    pub fn write(&self, key: &[u8], value: Option<&[u8]>, now: Clock, author: Author) {
        self.change(key, value, now, author, true);
    }

    /// Writes what was true a moment ago, unless something has been written meanwhile.
    pub fn offer(&self, key: &[u8], value: &[u8], now: Clock) {
        self.change(key, Some(value), now, Author::default(), false);
    }

    fn change(&self, key: &[u8], value: Option<&[u8]>, now: Clock, author: Author, replaces: bool) {
        let (hash, index) = self.locate(key);
        let new = value.filter(|value| self.has_room_for(key.len() + value.len())).map(|value| Entry {
            bytes: [key, value].concat().into(),
            key_length: key.len(),
            written_ms: now.ms(),
            used: AtomicI64::new(now.0),
            author,
        });
        let mut shard = self.shards[index].write();
        if let Ok(old) = shard.find_entry(hash, |entry| entry.key() == key) {
            if !replaces && !self.has_expired(old.get(), now) {
                return;
            }
            self.discount(&old.remove().0);
        }
        let Some(new) = new else { return };
        self.entries.fetch_add(1, Relaxed);
        self.bytes.fetch_add(new.size(), Relaxed);
        shard.insert_unique(hash, new, |entry| self.hasher.hash_one(entry.key()));
        drop(shard);
        for step in 0..self.shards.len() {
            while self.is_over_full() && self.evict((index + step) % self.shards.len(), (hash, key), now) {}
            if !self.is_over_full() {
                break;
            }
        }
    }

    fn discount(&self, entry: &Entry) {
        self.entries.fetch_sub(1, Relaxed);
        self.bytes.fetch_sub(entry.size(), Relaxed);
    }

    fn is_over_full(&self) -> bool {
        let (entries, bytes) = self.size();
        self.bounds.is_some_and(|bounds| entries > bounds.entries_max || bytes > bounds.bytes_max)
    }

    /// Removes the least useful of a few entries of one shard, but never the one that needs the room.
    fn evict(&self, shard: usize, (hash, spared): (u64, &[u8]), now: Clock) -> bool {
        let mut shard = self.shards[shard].write();
        let buckets = shard.num_buckets();
        let start = (hash >> 20) as usize % buckets;
        let entries = (start..buckets).chain(0..start).filter_map(|bucket| Some((bucket, shard.get_bucket(bucket)?)));
        let sample = entries.filter(|(_, entry)| entry.key() != spared).take(EVICTION_SAMPLE);
        let victim = sample.min_by_key(|(_, entry)| (!self.has_expired(entry, now), entry.used.load(Relaxed)));
        let Some((bucket, _)) = victim else { return false };
        shard.get_bucket_entry(bucket).map(|entry| self.discount(&entry.remove().0)).is_ok()
    }

    /// Removes what a lane has put from an offset on.
    pub fn take_back(&self, from: Author) {
        let is_taken = |entry: &mut Entry| entry.author.lane == from.lane && entry.author.offset >= from.offset;
        for shard in &self.shards {
            shard.write().extract_if(is_taken).for_each(|entry| self.discount(&entry));
        }
    }

    /// An empty table that can be given to [`Self::replace`].
    pub fn successor(&self) -> Self {
        Self { hasher: self.hasher.clone(), ..Self::new(self.bounds) }
    }

    /// Each key goes from its old entry to its new one at once.
    pub fn replace(&self, successor: Self) {
        for (shard, next) in self.shards.iter().zip(&successor.shards) {
            std::mem::swap(&mut *shard.write(), &mut *next.write());
        }
        self.entries.store(successor.entries.into_inner(), Relaxed);
        self.bytes.store(successor.bytes.into_inner(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOMY: Bounds = Bounds { entries_max: 1 << 20, bytes_max: 1 << 30, ttl: None, idle: None };

    struct Driver(Table, Clock);

    impl Driver {
        fn new(bounds: Bounds) -> Self {
            Self(Table::new(Some(bounds)), Clock::default())
        }

        fn put(&mut self, key: impl ToString, value: &str) {
            self.0.write(key.to_string().as_bytes(), Some(value.as_bytes()), self.1.tick(), Author::default());
        }

        fn get(&mut self, key: impl ToString) -> Option<String> {
            let mut value = Vec::new();
            let is_found = self.0.read(key.to_string().as_bytes(), self.1.tick(), &mut value);
            is_found.then(|| String::from_utf8(value).unwrap())
        }

        fn has<const N: usize>(&mut self, keys: [&str; N]) -> [bool; N] {
            keys.map(|key| self.get(key).is_some())
        }
    }

    #[test]
    fn the_entry_that_was_used_least_lately_makes_room() {
        let mut table = Driver::new(Bounds { entries_max: 3, ..ROOMY });
        ["a", "b", "c", "b"].into_iter().for_each(|key| table.put(key, "1"));
        table.get("a");
        table.put("d", "1");
        assert_eq!(table.has(["a", "b", "c", "d"]), [true, true, false, true]);
    }

    #[test]
    fn a_large_table_holds_exactly_its_bound_and_keeps_what_is_in_use() {
        let mut table = Driver::new(Bounds { entries_max: 5000, ..ROOMY });
        (0..5000).for_each(|key| table.put(key, "1"));
        assert!((0..5000).all(|key| table.get(key).is_some()));
        for key in 5000..20_000 {
            table.1.set(key);
            assert!(table.get(0).is_some());
            table.put(key, "1");
        }
        assert_eq!((table.0.size().0, (0..20_000).filter_map(|key| table.get(key)).count()), (5000, 5000));
    }

    #[test]
    fn bytes_are_bounded_too() {
        let mut table = Driver::new(Bounds { bytes_max: 10_000, ..ROOMY });
        for key in 0..200 {
            table.put(key, &"1".repeat(key * 40));
            assert!(table.0.size().1 <= 10_000 && table.get(key).is_some(), "{key}");
        }
        table.put(199, &"1".repeat(10_000));
        assert_eq!((table.get(199), table.0.size()), (None, (0, 0)));
    }

    #[test]
    fn entries_expire_by_age_and_by_disuse() {
        let [ttl, idle] = [100, 60].map(|ms| Some(Duration::from_millis(ms)));
        let mut table = Driver::new(Bounds { ttl, idle, ..ROOMY });
        ["used", "unused"].into_iter().for_each(|key| table.put(key, "1"));
        table.1.set(59);
        table.get("used");
        table.1.set(99);
        assert_eq!(table.has(["used", "unused"]), [true, false]);
        table.0.offer(b"used", b"2", table.1);
        table.0.offer(b"unused", b"2", table.1);
        table.1.set(100);
        assert_eq!([table.get("used"), table.get("unused")], [None, Some("2".into())]);
    }

    #[test]
    fn what_a_lane_will_put_again_is_taken_back() {
        let mut table = Driver::new(ROOMY);
        for (key, lane, offset) in [("a", 1, 4), ("b", 1, 5), ("c", 2, 9)] {
            table.0.write(key.as_bytes(), Some(b"1"), table.1, Author { lane, offset });
        }
        table.0.take_back(Author { lane: 1, offset: 5 });
        assert_eq!((table.has(["a", "b", "c"]), table.0.size().0), ([true, false, true], 2));
    }
}
