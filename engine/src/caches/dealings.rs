//! What one lane has asked of Redis, has heard from it, and has yet to write to it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ahash::{AHashMap, AHashSet};
use weir_config::Pipeline;

use super::{Answer, Caches, Clock, Errand};

/// What a key or a write costs beyond its bytes.
const OVERHEAD_BYTES: usize = 96;
/// One errand takes no more of a lane's writes than this, so that it ends within its timeout.
const WRITE_BYTES_AT_ONCE: usize = 1 << 20;

pub type Key = Arc<[u8]>;
/// `None` is no entry.
pub type Content = Option<Arc<[u8]>>;

#[derive(Default)]
pub struct Dealings {
    /// Tells this life of the lane from every other in the process.
    pub lane: u64,
    /// The last offset that has put something into a memory cache.
    pub last_local_put: Option<i64>,
    /// By cache.
    accounts: Vec<Account>,
    /// By chunk: how many of its writes Redis has yet to acknowledge.
    unwritten_by_chunk: BTreeMap<u64, u64>,
    /// Of questions and answers.
    known_bytes: usize,
    unwritten_bytes: usize,
}

#[derive(Default)]
struct Account {
    /// In the order in which records need them.
    questions: Vec<Key>,
    asked: AHashSet<Key>,
    answers: AHashMap<Key, Content>,
    writes: VecDeque<Write>,
    /// For each key among `writes`: how many they are, and what the last one writes.
    unwritten: AHashMap<Key, (u64, Content)>,
}

struct Write {
    key: Key,
    content: Content,
    offset: i64,
    /// `None` until the lane has been told to wait for it.
    chunk: Option<u64>,
}

impl Write {
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.key.len() + self.content.as_ref().map_or(0, |content| content.len())
    }
}

/// A write that its lane need wait for no longer.
pub struct Receipt {
    pub chunk: u64,
    pub offset: i64,
}

impl Dealings {
    pub fn new(pipeline: &Pipeline) -> Self {
        static LANES: AtomicU64 = AtomicU64::new(1);
        let accounts = pipeline.caches.iter().map(|_| Account::default()).collect();
        Self { lane: LANES.fetch_add(1, Ordering::Relaxed), accounts, ..Self::default() }
    }

    pub(super) fn knows(&self, cache: usize, key: &[u8]) -> bool {
        let account = &self.accounts[cache];
        account.unwritten.contains_key(key) || account.answers.contains_key(key)
    }

    /// The lane's own writes come first.
    pub(super) fn content(&self, cache: usize, key: &[u8]) -> Option<&[u8]> {
        let account = &self.accounts[cache];
        account.unwritten.get(key).map(|(_, content)| content).or_else(|| account.answers.get(key))?.as_deref()
    }

    pub(super) fn ask(&mut self, cache: usize, key: &[u8]) {
        let (account, key) = (&mut self.accounts[cache], Key::from(key));
        if account.asked.insert(key.clone()) {
            self.known_bytes += OVERHEAD_BYTES + key.len();
            account.questions.push(key);
        }
    }

    pub(super) fn put(&mut self, cache: usize, key: &[u8], content: Option<&[u8]>, offset: i64) {
        let write = Write { key: key.into(), content: content.map(Arc::from), offset, chunk: None };
        let account = &mut self.accounts[cache];
        let (count, last) = account.unwritten.entry(write.key.clone()).or_default();
        (*count, *last) = (*count + 1, write.content.clone());
        self.unwritten_bytes += write.bytes();
        account.writes.push_back(write);
    }

    pub fn has_questions(&self) -> bool {
        self.accounts.iter().any(|account| !account.questions.is_empty())
    }

    pub fn known_bytes(&self) -> usize {
        self.known_bytes
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    /// Forgets the writes too, unwritten.
    pub fn clear(&mut self) {
        *self = Self {
            lane: self.lane,
            accounts: self.accounts.iter().map(|_| Account::default()).collect(),
            ..Self::default()
        };
    }

    pub fn forget_answers(&mut self) {
        self.known_bytes = 0;
        self.accounts.iter_mut().for_each(|account| account.answers.clear());
    }

    /// Says whether there were any.
    pub fn drop_questions(&mut self, cache: usize) -> bool {
        let account = &mut self.accounts[cache];
        account.asked.clear();
        account.questions.drain(..).count() > 0
    }

    /// The keys that Redis has answered for, each with its entry.
    pub fn answers(&self, cache: usize) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.accounts[cache].answers.iter().map(|(key, content)| (&**key, content.as_deref()))
    }

    /// Notes that the new writes come from `chunk`, and gives their count. Routing got no further than `end`, so a record
    /// from there on will be routed again, by a later run, and must leave no trace.
    pub fn assign_writes(&mut self, chunk: u64, end: i64) -> u64 {
        let mut count = 0;
        for cache in 0..self.accounts.len() {
            while let Some(write) =
                self.accounts[cache].writes.pop_back_if(|write| write.chunk.is_none() && write.offset >= end)
            {
                self.close(cache, &write);
            }
            for write in self.accounts[cache].writes.iter_mut().rev().take_while(|write| write.chunk.is_none()) {
                (write.chunk, count) = (Some(chunk), count + 1);
            }
        }
        if count > 0 {
            *self.unwritten_by_chunk.entry(chunk).or_default() += count;
        }
        count
    }

    /// What is to be asked and written now, if anything. `delivered_until` is given a chunk and its count of writes.
    /// Once the chunk waits for nothing else, it gives the offset up to which the records have been delivered.
    pub fn errand(
        &self,
        cache: usize,
        answer_bytes_max: usize,
        delivered_until: impl Fn(u64, u64) -> Option<i64>,
    ) -> Option<Errand> {
        let account = &self.accounts[cache];
        let mut errand = Errand { questions: account.questions.clone(), answer_bytes_max, ..Errand::default() };
        let mut bytes = 0;
        for write in &account.writes {
            let until = write.chunk.and_then(|chunk| delivered_until(chunk, self.unwritten_by_chunk[&chunk]));
            let Some(until) = until.filter(|_| bytes < WRITE_BYTES_AT_ONCE) else { break };
            errand.writes.extend((write.offset < until).then(|| (write.key.clone(), write.content.clone())));
            errand.writes_settled += 1;
            bytes += write.bytes();
        }
        (!errand.questions.is_empty() || errand.writes_settled > 0).then_some(errand)
    }

    /// Takes in what came of an errand. Questions that had no room are dropped, and asked again when they come up.
    pub fn conclude(&mut self, cache: usize, answer: Answer, caches: &Caches, now_ms: i64) -> Vec<Receipt> {
        let Answer { errand, contents } = answer;
        if !errand.questions.is_empty() {
            self.drop_questions(cache);
        }
        for (key, content) in errand.questions.into_iter().zip(contents) {
            if let (Some(table), Some(content)) = (&caches.0[cache].table, &content) {
                table.offer(&key, content, Clock::at(now_ms));
            }
            self.known_bytes += content.as_ref().map_or(0, |content| content.len());
            self.accounts[cache].answers.insert(key, content);
        }
        for (key, content) in errand.writes {
            caches.write(cache, &key, content.as_deref(), now_ms);
            self.accounts[cache].answers.entry(key).and_modify(|answer| *answer = content);
        }
        let settled: Vec<_> = self.accounts[cache].writes.drain(..errand.writes_settled).collect();
        let receipt = |write: &Write| {
            self.close(cache, write);
            Some(Receipt { chunk: write.chunk?, offset: write.offset })
        };
        settled.iter().filter_map(receipt).collect()
    }

    fn close(&mut self, cache: usize, write: &Write) {
        self.unwritten_bytes -= write.bytes();
        let unwritten = &mut self.accounts[cache].unwritten;
        if unwritten.get_mut(&write.key).is_some_and(|(count, _)| count_down(count)) {
            unwritten.remove(&write.key);
        }
        if let Some(chunk) = write.chunk
            && self.unwritten_by_chunk.get_mut(&chunk).is_some_and(count_down)
        {
            self.unwritten_by_chunk.remove(&chunk);
        }
    }
}

/// Says whether that was the last.
fn count_down(count: &mut u64) -> bool {
    *count -= 1;
    *count == 0
}
