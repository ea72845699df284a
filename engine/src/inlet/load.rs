//! Records that travel together, in the layout of a fetched batch.

use std::sync::Arc;

use weir_kafka::batch::{BatchBuilder, Codec};

use super::{Reply, Shipment};
use crate::memory::{Buffer, Pool};
use crate::plan::TopicRole;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    /// The routes of the file, whose rules see `source` as `source.topic`.
    Routes { source: Arc<str> },
    /// One topic, through the direct route of this name.
    Topic { route: Arc<str>, topic: Arc<str> },
    /// The first partition of a topic that is Weir's own. No rule sees the records.
    Own { cluster: usize, topic: Arc<str>, role: TopicRole },
}

/// It counts against the memory budget from its first record until its last is settled.
pub struct Load {
    destination: Destination,
    builder: BatchBuilder<Buffer>,
    /// The records that name their partition, by their place in the load.
    partitions: Vec<(u32, u32)>,
    pool: Pool,
}

impl Load {
    pub(super) fn new(destination: Destination, pool: &Pool, bytes: usize) -> Self {
        Self { destination, builder: BatchBuilder::new(pool.take(bytes)), partitions: Vec::new(), pool: pool.clone() }
    }

    /// `timestamp` is in milliseconds since 1970. The feeder keeps a record well below
    /// [`RECORD_BYTES_MAX`](weir_kafka::batch::RECORD_BYTES_MAX), since a larger one halts the pipeline.
    #[inline]
    pub fn push<'a>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone,
    ) {
        self.builder.push_parts(timestamp, key, value, headers, |len| self.pool.take(len));
    }

    /// Sends the last record to `partition` of a [`Destination::Topic`], whatever the route's partitioner says.
    pub fn place_last(&mut self, partition: u32) {
        self.partitions.push((self.builder.record_count() - 1, partition));
    }

    pub fn bytes(&self) -> usize {
        self.builder.records().len()
    }

    pub(super) fn finish(self, reply: Reply) -> Shipment {
        let batch = self.builder.finish(Codec::None, |mut buffer, len| {
            buffer.truncate(len);
            buffer.freeze()
        });
        Shipment { destination: self.destination, batch, partitions: self.partitions, reply }
    }
}
