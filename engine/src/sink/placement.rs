//! Chooses a record's partition.

use weir_config::Partitioner;
use weir_dsl::{Output, Partition, murmur2};

/// A choice of partition that lacks only the topic's partition count, which may not be known yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Exact(u32),
    Modulo(u128),
    /// The source partition if the topic has `count` partitions too, or else `otherwise` modulo what it has.
    Mirror {
        partition: u32,
        count: u32,
        otherwise: u32,
    },
    /// The partition after the last one that was chosen so.
    Next,
}

/// What a partitioner may know about the batch that a record came in.
#[derive(Clone, Copy)]
pub struct Provenance {
    pub partition: u32,
    pub partition_count: u32,
    /// The same for every record of a batch, so that those without keys stay together.
    pub sticky: u32,
}

#[derive(Clone, Copy)]
pub struct Placer {
    pub partitioner: Partitioner,
    pub edits_key: bool,
}

impl Placer {
    /// The partition that every record of a source batch goes to, if that is one and the same.
    #[inline]
    pub fn for_batch(self, source: Provenance, partition_count: u32) -> Option<u32> {
        match self.partitioner {
            Partitioner::Auto if !self.edits_key && partition_count == source.partition_count => {
                Some(source.partition).filter(|&partition| partition < partition_count)
            }
            Partitioner::Source => source.partition.checked_rem(partition_count),
            _ => (partition_count == 1).then_some(0),
        }
    }

    /// `partition_count` is zero while it is unknown.
    #[inline]
    pub fn for_record(self, output: &Output<'_>, source: Provenance, partition_count: u32) -> Placement {
        match output.partition {
            Partition::Exact(partition) => return Placement::Exact(partition.cast_unsigned()),
            Partition::Modulo(number) => return Placement::Modulo(number),
            Partition::Next => return Placement::Next,
            Partition::Auto => {}
        }
        if let Some(partition) = self.for_batch(source, partition_count) {
            return Placement::Exact(partition);
        }
        let java = || output.key.map_or(source.sticky, |key| murmur2(key) & 0x7fff_ffff);
        match self.partitioner {
            Partitioner::Auto if !self.edits_key => {
                Placement::Mirror { partition: source.partition, count: source.partition_count, otherwise: java() }
            }
            Partitioner::Auto | Partitioner::Key => Placement::Modulo(java().into()),
            Partitioner::KeyCrc32 => {
                Placement::Modulo(output.key.map_or(source.sticky, crc_fast::crc32_iso_hdlc).into())
            }
            Partitioner::Source => Placement::Modulo(source.partition.into()),
            Partitioner::RoundRobin => Placement::Next,
        }
    }
}

impl Placement {
    /// `None` if a rule has named a partition that the topic lacks. `rotation` is the topic's own counter.
    #[inline]
    pub fn among(self, partition_count: u32, rotation: &mut u32) -> Option<u32> {
        match self {
            Self::Exact(partition) => (partition < partition_count).then_some(partition),
            Self::Modulo(number) => match u32::try_from(number) {
                Ok(small) => small.checked_rem(partition_count),
                Err(_) => number.checked_rem(partition_count.into()).map(|partition| partition as u32),
            },
            Self::Mirror { partition, count, .. } if count == partition_count && partition < count => Some(partition),
            Self::Mirror { otherwise, .. } => otherwise.checked_rem(partition_count),
            Self::Next => {
                let partition = rotation.checked_rem(partition_count)?;
                *rotation = partition + 1;
                Some(partition)
            }
        }
    }
}
