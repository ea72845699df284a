//! What a partition remembers of each producer, and the checks of epoch and sequence that rest on it.

use std::collections::VecDeque;

use kafka_protocol::ResponseError;

use super::batch::Batch;

const BATCHES_REMEMBERED: usize = 5;

#[derive(Clone, Debug, Default)]
pub(super) struct ProducerState {
    pub epoch: i16,
    pub last_timestamp: i64,
    /// The first offset of its open transaction.
    pub open_since: Option<i64>,
    recent: VecDeque<Written>,
}

#[derive(Clone, Debug)]
struct Written {
    sequences: (i32, i32),
    base_offset: i64,
}

impl ProducerState {
    /// The offset at which a batch with these very numbers was written. Content plays no part.
    pub fn find_duplicate(&self, batch: &Batch) -> Option<i64> {
        let sequences = (batch.base_sequence, batch.last_sequence());
        let written = self.recent.iter().find(|written| written.sequences == sequences)?;
        (batch.producer.epoch == self.epoch).then_some(written.base_offset)
    }

    pub fn check(&self, batch: &Batch) -> Result<(), ResponseError> {
        if batch.producer.epoch < self.epoch {
            return Err(ResponseError::InvalidProducerEpoch);
        }
        let last = self.recent.back().filter(|_| batch.producer.epoch == self.epoch);
        if batch.base_sequence != last.map_or(0, |written| written.sequences.1.wrapping_add(1) & i32::MAX) {
            return Err(ResponseError::OutOfOrderSequenceNumber);
        }
        if self.open_since.is_some() && !batch.is_transactional {
            return Err(ResponseError::InvalidTxnState);
        }
        Ok(())
    }

    pub fn record(&mut self, batch: &Batch) {
        if batch.producer.epoch > self.epoch {
            self.epoch = batch.producer.epoch;
            self.recent.clear();
        }
        self.last_timestamp = batch.max_timestamp;
        if batch.is_control {
            self.open_since = None;
            return;
        }
        if batch.is_transactional {
            self.open_since.get_or_insert(batch.base_offset);
        }
        if self.recent.len() == BATCHES_REMEMBERED {
            self.recent.pop_front();
        }
        let sequences = (batch.base_sequence, batch.last_sequence());
        self.recent.push_back(Written { sequences, base_offset: batch.base_offset });
    }
}
