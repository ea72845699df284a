//! Judges a copy of more numbered records than fit in memory.

use std::fmt;

use crate::Topic;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Distinct records that arrived.
    pub delivered: u64,
    pub lost: u64,
    /// Records that first arrived after a later one of their partition, or in the wrong partition.
    pub reordered: u64,
    pub repeated: u64,
}

impl Tally {
    /// Reads a copy of the records numbered `0..records`, which kept their partitions.
    pub fn of(topic: &Topic, records: u64) -> Self {
        let mut tally = Self::default();
        let mut seen = vec![false; records as usize];
        let mut highest = vec![None; topic.partitions() as usize];
        topic.wait_for_transactions();
        topic.for_each(|_, record| {
            let (number, partition) = (record.number(), record.partition as usize);
            if std::mem::replace(&mut seen[number as usize], true) {
                tally.repeated += 1;
                return;
            }
            tally.delivered += 1;
            tally.reordered +=
                u64::from(highest[partition] > Some(number) || number as usize % highest.len() != partition);
            highest[partition] = highest[partition].max(Some(number));
        });
        Self { lost: records - tally.delivered, ..tally }
    }

    /// Each of `records` arrived once and in order.
    pub fn perfect(records: u64) -> Self {
        Self { delivered: records, ..Self::default() }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { delivered, lost, reordered, repeated } = self;
        write!(formatter, "{delivered} delivered, {lost} lost, {reordered} reordered, {repeated} repeated")
    }
}
