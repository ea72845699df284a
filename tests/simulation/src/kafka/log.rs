//! One partition: its batches, its leader epochs, and how much of it every in-sync replica holds.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::batch::{Batch, Record};
use super::producers::ProducerState;

pub struct Entry {
    pub batch: Batch,
    /// What a fetch is served.
    pub bytes: Bytes,
    /// The producer's state before this batch, which a truncation brings back.
    earlier_state: Option<ProducerState>,
}

pub(super) struct Aborted {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
}

#[derive(Default)]
pub struct Log {
    pub leader: i32,
    pub leader_epoch: i32,
    pub start: i64,
    pub end: i64,
    pub high_watermark: i64,
    /// Where the followers' logs end, if they are behind.
    pub follower_end: Option<i64>,
    pub entries: Vec<Entry>,
    pub(super) producers: BTreeMap<i64, ProducerState>,
    pub(super) aborted: Vec<Aborted>,
    /// The first offset of each leader epoch.
    epoch_starts: Vec<(i32, i64)>,
}

impl Log {
    pub(super) fn new(leader: i32) -> Self {
        Self { leader, epoch_starts: vec![(0, 0)], ..Self::default() }
    }

    /// Adds `batch` at the end, and returns its offset. `encode` sees it with that offset in place.
    pub(super) fn append(&mut self, mut batch: Batch, encode: impl FnOnce(&Batch) -> Vec<u8>) -> i64 {
        let base_offset = self.end;
        batch.base_offset = base_offset;
        let mut bytes = encode(&batch);
        if bytes[16] == 2 {
            bytes[..8].copy_from_slice(&base_offset.to_be_bytes());
            bytes[12..16].copy_from_slice(&self.leader_epoch.to_be_bytes());
        }
        let producer_id = batch.producer.id;
        let earlier_state = self.producers.get(&producer_id).cloned();
        if producer_id >= 0 {
            let state = self.producers.entry(producer_id).or_default();
            if let (Some(false), Some(first_offset)) = (batch.verdict(), state.open_since) {
                self.aborted.push(Aborted { producer_id, first_offset, marker_offset: base_offset });
            }
            state.record(&batch);
        }
        self.end = batch.last_offset() + 1;
        self.entries.push(Entry { batch, bytes: bytes.into(), earlier_state });
        base_offset
    }

    /// Drops every batch that reaches `offset` or beyond.
    pub(super) fn truncate(&mut self, offset: i64) {
        while let Some(entry) = self.entries.pop_if(|entry| entry.batch.last_offset() >= offset) {
            self.end = entry.batch.base_offset;
            match entry.earlier_state {
                Some(state) => self.producers.insert(entry.batch.producer.id, state),
                None => self.producers.remove(&entry.batch.producer.id),
            };
        }
        self.high_watermark = self.high_watermark.min(self.end);
        self.aborted.retain(|aborted| aborted.marker_offset < self.end);
        self.epoch_starts.retain(|(_, start)| *start <= self.end);
    }

    pub(super) fn elect(&mut self, leader: i32) {
        self.leader = leader;
        self.leader_epoch += 1;
        self.epoch_starts.retain(|(_, start)| *start < self.end);
        self.epoch_starts.push((self.leader_epoch, self.end));
    }

    /// The latest epoch that is at most `epoch`, and where it ends.
    pub(super) fn end_of_epoch(&self, epoch: i32) -> (i32, i64) {
        if epoch == self.leader_epoch {
            return (epoch, self.end);
        }
        let later = self.epoch_starts.partition_point(|(known, _)| *known <= epoch);
        match self.epoch_starts.get(later).filter(|_| epoch >= 0) {
            Some((_, start)) => (later.checked_sub(1).map_or(epoch, |index| self.epoch_starts[index].0), *start),
            None => (-1, -1),
        }
    }

    pub(super) fn epoch_at(&self, offset: i64) -> i32 {
        self.epoch_starts.iter().rfind(|(_, start)| *start <= offset).map_or(-1, |(epoch, _)| *epoch)
    }

    pub fn last_stable_offset(&self) -> i64 {
        self.producers.values().filter_map(|state| state.open_since).fold(self.high_watermark, i64::min)
    }

    /// The batches that hold `from` or later, and end before `until`.
    pub(super) fn range(&self, from: i64, until: i64) -> &[Entry] {
        let index_of = |offset| self.entries.partition_point(|entry| entry.batch.last_offset() < offset);
        &self.entries[index_of(from)..index_of(until.max(from))]
    }

    /// Forgets producers whose last batch is stamped before `timestamp`, unless they have a transaction open.
    pub fn expire_producers(&mut self, timestamp: i64) {
        self.producers.retain(|_, state| state.open_since.is_some() || state.last_timestamp >= timestamp);
    }

    /// What a `read_committed` consumer gets.
    pub fn committed_records(&self) -> Vec<Record> {
        let is_aborted = |batch: &Batch| {
            self.aborted.iter().any(|aborted| {
                aborted.producer_id == batch.producer.id
                    && (aborted.first_offset..aborted.marker_offset).contains(&batch.base_offset)
            })
        };
        let batches = self.range(self.start, self.last_stable_offset()).iter().map(|entry| &entry.batch);
        let data = batches.filter(|batch| !batch.is_control && !is_aborted(batch));
        data.flat_map(Batch::consumed).map(|(_, record)| record).collect()
    }
}
