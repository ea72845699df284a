//! One router's way to the caches. It never waits, and nothing that a record does counts until the record is done.

use std::ops::Range;

use weir_config::{ENTRY_BYTES_MAX, OnMiss, Pipeline};
use weir_dsl::{Outside, Refusal};

use super::{Author, BROKEN, Caches, Clock, Dealings};
use crate::metrics::CacheCounters;

pub struct View {
    caches: Caches,
    slots: Vec<Slot>,
    /// Those of the lane that is being routed.
    pub dealings: Dealings,
    clock: Clock,
    offset: i64,
    is_guessing: bool,
    /// The puts of the record in hand, and how many of them come from transforms that have succeeded.
    staged: Vec<Staged>,
    staged_bytes: Vec<u8>,
    succeeded: usize,
    found: Vec<u8>,
}

struct Slot {
    miss_is_error: bool,
    /// The backend has used up `[retry]`, and the routes would rather write dead letters than wait.
    is_given_up: bool,
    counters: CacheCounters,
    /// As they were before the record in hand.
    counters_before: CacheCounters,
}

struct Staged {
    cache: usize,
    key: Range<usize>,
    value: Option<Range<usize>>,
}

const OUTAGE: Refusal = Refusal::Outage("a cache cannot be reached, and [retry] is used up");

impl View {
    pub fn new(pipeline: &Pipeline, caches: Caches) -> Self {
        let slots = pipeline.caches.iter().map(|cache| Slot {
            miss_is_error: cache.on_miss == OnMiss::Error,
            is_given_up: false,
            counters: CacheCounters::default(),
            counters_before: CacheCounters::default(),
        });
        Self {
            caches,
            slots: slots.collect(),
            dealings: Dealings::new(pipeline),
            clock: Clock::default(),
            offset: 0,
            is_guessing: false,
            staged: Vec::new(),
            staged_bytes: Vec::new(),
            succeeded: 0,
            found: Vec::new(),
        }
    }

    #[inline]
    pub fn is_used(&self) -> bool {
        !self.slots.is_empty()
    }

    pub fn replace(&mut self, caches: Caches) {
        self.caches = caches;
    }

    pub fn give_up(&mut self, cache: usize, is_given_up: bool) {
        self.slots[cache].is_given_up = is_given_up;
    }

    /// The lookups and puts since this was last asked.
    pub fn take_counters(&mut self, cache: usize) -> CacheCounters {
        std::mem::take(&mut self.slots[cache].counters)
    }

    #[inline]
    pub fn begin_record(&mut self, offset: i64, now_ms: i64) {
        self.clock.set(now_ms);
        (self.offset, self.is_guessing, self.succeeded) = (offset, false, 0);
        self.staged.clear();
        self.staged_bytes.clear();
    }

    /// Comes before a record that may have to be forgotten.
    pub fn begin_attempt(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.counters_before = slot.counters);
    }

    /// Forgets all that the record did, but for its questions to Redis.
    pub fn forget_attempt(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.counters = slot.counters_before);
    }

    /// Lets the record's puts take effect.
    #[inline]
    pub fn end_record(&mut self) {
        for Staged { cache, key, value } in &self.staged {
            let (key, value) = (&self.staged_bytes[key.clone()], value.clone().map(|value| &self.staged_bytes[value]));
            let store = &self.caches.0[*cache];
            self.slots[*cache].counters.puts += 1;
            if store.is_remote {
                self.dealings.put(*cache, key, value, self.offset);
            } else if let Some(table) = &store.table {
                table.write(key, value, self.clock.tick(), Author { lane: self.dealings.lane, offset: self.offset });
                self.dealings.last_local_put = Some(self.offset);
            }
        }
    }
}

impl Outside for View {
    /// A lookup of the record in hand was answered as a miss, because Redis has yet to be asked.
    #[inline]
    fn is_guessing(&self) -> bool {
        self.is_guessing
    }

    fn lookup(&mut self, cache: usize, key: &[u8]) -> Result<Option<&[u8]>, Refusal> {
        let (store, slot, bytes) = (&self.caches.0[cache], &mut self.slots[cache], &self.staged_bytes);
        let staged = self.staged.iter().rfind(|staged| staged.cache == cache && bytes[staged.key.clone()] == *key);
        self.found.clear();
        let content = if let Some(staged) = staged {
            staged.value.clone().map(|value| &bytes[value])
        } else if store.is_remote && self.dealings.knows(cache, key) {
            self.dealings.content(cache, key)
        } else if slot.is_given_up && !store.is_remote {
            return Err(OUTAGE);
        } else if store.table.as_ref().is_some_and(|table| table.read(key, self.clock.tick(), &mut self.found)) {
            Some(&self.found[..])
        } else if !store.is_remote || key.len() > ENTRY_BYTES_MAX {
            None
        } else if slot.is_given_up {
            return Err(OUTAGE);
        } else {
            self.dealings.ask(cache, key);
            self.is_guessing = true;
            return Ok(None);
        };
        match content {
            Some(BROKEN) => {
                slot.counters.errors += 1;
                Err(Refusal::Failed("the cache's entry is not JSON, or is too large, or its `transform` failed"))
            }
            Some(json) => {
                slot.counters.hits += 1;
                Ok(Some(json))
            }
            None => {
                slot.counters.misses += 1;
                let refusal = Refusal::Failed("the cache has no entry for the key, and has `on_miss = \"error\"`");
                if slot.miss_is_error { Err(refusal) } else { Ok(None) }
            }
        }
    }

    fn put(&mut self, cache: usize, key: &[u8], value: Option<&[u8]>) -> Result<(), Refusal> {
        let (store, length) = (&self.caches.0[cache], key.len() + value.map_or(0, <[u8]>::len));
        if length > ENTRY_BYTES_MAX {
            return Err(Refusal::Failed("the entry is larger than the limit of 16 MiB"));
        }
        if !store.is_remote && store.table.as_ref().is_some_and(|table| !table.has_room_for(length)) {
            return Err(Refusal::Failed("the entry is larger than the cache's `max_size`"));
        }
        let mut stage = |bytes: &[u8]| {
            self.staged_bytes.extend_from_slice(bytes);
            self.staged_bytes.len() - bytes.len()..self.staged_bytes.len()
        };
        let (key, value) = (stage(key), value.map(stage));
        self.staged.push(Staged { cache, key, value });
        Ok(())
    }

    fn end_transform(&mut self, has_succeeded: bool) {
        if has_succeeded {
            self.succeeded = self.staged.len();
        }
        self.staged.truncate(self.succeeded);
    }
}
