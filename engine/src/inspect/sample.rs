//! Reads a few live records, to try rules on. It joins no group, and writes and commits nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use weir_config::Pipeline;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Decoder, RecordView};

use super::{Stretch, stretches};
use crate::client::{Bound, Client, ClientError, PartitionReader};
use crate::control::{Sources, connect, require_source};
use crate::{EngineError, Extent};

/// A source record that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedRecord {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl OwnedRecord {
    pub(crate) fn new(source: &TopicPartition, record: &RecordView<'_>) -> Self {
        Self {
            topic: source.topic.to_string(),
            partition: source.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record.headers().map(|(name, value)| (name.to_vec(), value.map(Vec::from))).collect(),
        }
    }
}

/// Up to `count` of the source's latest committed records, shared out over its partitions.
pub fn sample(pipeline: &Pipeline, count: usize) -> Result<Vec<OwnedRecord>, EngineError> {
    require_source(pipeline, "a sample")?;
    let pipeline = Arc::new(pipeline.clone());
    super::block_on(async move |host| {
        let cluster = pipeline.source.cluster;
        let (_, clients) = connect(&host, pipeline.clone(), Extent::UntilEnd, [cluster].into()).await?;
        let client = &clients[cluster];
        let mut logs = Vec::new();
        for topic in Sources::discover(&pipeline, client).await?.names() {
            logs.extend(stretches(client, &topic, Bound::Earliest).await?);
        }
        // Short partitions go first, so that long ones can make up for them.
        logs.sort_by_key(Stretch::span);
        let mut records = Vec::new();
        for (index, log) in logs.iter().enumerate() {
            let share = (count - records.len()) / (logs.len() - index);
            records.extend(last_records(client, log, share).await?);
        }
        Ok(records)
    })
}

/// Markers, aborted records and compaction take offsets too, so it looks further back until it has enough.
async fn last_records(
    client: &Client,
    Stretch { partition, offsets }: &Stretch,
    count: usize,
) -> Result<VecDeque<OwnedRecord>, ClientError> {
    let (mut span, mut decoder) = (i64::try_from(count).unwrap_or(i64::MAX), Decoder::default());
    loop {
        let from = offsets.end.saturating_sub(span).max(offsets.start);
        let (mut reader, mut records) =
            (PartitionReader::new(client, partition.clone(), from, offsets.end), VecDeque::new());
        while !reader.is_finished() {
            reader
                .read(&mut decoder, |record| {
                    records.push_back(OwnedRecord::new(partition, &record));
                    records.drain(..records.len().saturating_sub(count));
                })
                .await?;
        }
        if records.len() == count || from == offsets.start {
            return Ok(records);
        }
        span = span.saturating_mul(4);
    }
}
