//! Splits one partition's part of a fetch response into batches, and leaves out what was never committed.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::PartitionData;

use crate::batch::{Batch, Corrupt, Decoder};

/// One step through the log.
#[derive(Debug)]
pub struct Fetched {
    /// `None` where the offsets hold nothing to deliver: a marker, aborted data, or a batch emptied by compaction.
    /// A batch may start before the offset that was asked for.
    pub batch: Option<Batch>,
    pub next_offset: i64,
    pub leader_epoch: i32,
}

/// Brokers send aborted records to `read_committed` readers too, with a list from which to tell them.
pub struct CommittedBatches {
    bytes: Bytes,
    position: i64,
    high_watermark: i64,
    /// First offset and producer of each aborted transaction not yet reached, the nearest last.
    aborted_ahead: Vec<(i64, i64)>,
    aborting_producers: BTreeSet<i64>,
}

impl CommittedBatches {
    /// Reads the answer to a fetch from `position`.
    pub fn new(data: &mut PartitionData, position: i64) -> Self {
        let aborted = data.aborted_transactions.iter().flatten();
        let mut aborted_ahead: Vec<_> = aborted.map(|aborted| (aborted.first_offset, aborted.producer_id.0)).collect();
        aborted_ahead.sort_unstable_by_key(|&aborted| Reverse(aborted));
        Self {
            bytes: data.records.take().unwrap_or_default(),
            position,
            high_watermark: data.high_watermark,
            aborted_ahead,
            aborting_producers: BTreeSet::new(),
        }
    }

    /// What has not been read: after the last batch, the tail that the broker cut off.
    pub fn remaining_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn next_batch(&mut self) -> Result<Option<Fetched>, Corrupt> {
        let Some(batch) = Batch::take(&mut self.bytes)? else { return Ok(None) };
        let header = batch.header;
        // No checksum covers a batch's offset, and a wrong one would skip records.
        if header.next_offset() <= self.position || (0..header.next_offset()).contains(&self.high_watermark) {
            return Err(Corrupt::Offsets);
        }
        self.position = header.next_offset();
        while let Some((_, producer)) = self.aborted_ahead.pop_if(|(first, _)| *first < header.next_offset()) {
            self.aborting_producers.insert(producer);
        }
        let aborting = self.aborting_producers.contains(&header.producer_id);
        if aborting && header.is_control() && is_abort_marker(&batch)? {
            self.aborting_producers.remove(&header.producer_id);
        }
        let hidden = header.is_control() || header.record_count == 0 || (aborting && header.is_transactional());
        let batch = (!hidden).then_some(batch);
        Ok(Some(Fetched { batch, next_offset: self.position, leader_epoch: header.leader_epoch }))
    }
}

/// A control record's key is a version and a type, and type 0 is an abort.
fn is_abort_marker(batch: &Batch) -> Result<bool, Corrupt> {
    let mut is_abort = false;
    Decoder::default().for_each(batch, |record| is_abort |= matches!(record.key, Some([_, _, 0, 0, ..])))?;
    Ok(is_abort)
}
