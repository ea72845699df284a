//! Under `exactly_once`, partitions belong to fixed shards, and each shard has one transactional id.
//!
//! Brokers fence by that id alone. If it followed a host, a core or a member, two owners of one partition could both
//! commit. So this mapping is part of the stored format, and must never change.

use weir_kafka::TopicPartition;

const SHARDS: u32 = 32;
/// Holds every partition of a pipeline that aggregates: a result and the positions of all that it sums up must be in
/// one transaction.
pub const WINDOWS_SHARD: u32 = SHARDS;

/// A topic's partitions go to one shard after another, from a start that depends on its name.
pub fn shard_of(partition: &TopicPartition) -> u32 {
    weir_dsl::murmur2(partition.topic.as_bytes()).wrapping_add_signed(partition.partition) % SHARDS
}

pub fn transactional_id(pipeline: &str, shard: u32) -> String {
    format!("{pipeline}-shard-{shard}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mapping_is_fixed() {
        let shards = [0, 1, 27, 28].map(|partition| shard_of(&TopicPartition::new("kafka", partition)));
        assert_eq!(shards, [4, 5, 31, 0]);
        assert_eq!(transactional_id("orders-eu", 4), "orders-eu-shard-4");
    }
}
