//! Delivery tags. A tag names a record, so it is the same on every redelivery, and fits 32 octets for any topic.

use crate::types::ShortBytes;

/// The part of a tag that names the topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tagger(ShortBytes);

impl Tagger {
    pub fn of_id(topic_id: [u8; 16]) -> Self {
        Self([1].into_iter().chain(topic_id).collect())
    }

    /// For brokers that give topics no id.
    pub fn of_reference(reference: u64) -> Self {
        Self([2].into_iter().chain(reference.to_be_bytes()).collect())
    }

    #[inline]
    pub fn tag(&self, partition: i32, offset: i64) -> ShortBytes {
        let mut tag = ShortBytes::from(&self.0[..]);
        tag.extend(partition.to_be_bytes());
        tag.extend(offset.to_be_bytes());
        tag
    }

    /// The partition and offset, if `tag` is of this topic.
    pub fn read(&self, tag: &[u8]) -> Option<(i32, i64)> {
        let (partition, offset) = tag.strip_prefix(&*self.0)?.split_first_chunk()?;
        Some((i32::from_be_bytes(*partition), i64::from_be_bytes(offset.try_into().ok()?)))
    }
}
