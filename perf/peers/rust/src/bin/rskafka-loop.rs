//! A hand-written replication loop on rskafka, which has no groups, commits or idempotence and so does less than the others.

use std::sync::Arc;

use anyhow::Result;
use rskafka::client::partition::{Compression, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use rskafka::record::{Record, RecordAndOffset};
use tokio::task::JoinSet;
use weir_peers::Settings;

/// Keeps each batch under the broker's default limit of 1 MiB.
const BATCH_BYTES_MAX: usize = 900_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let settings = Arc::new(Settings::from_argument()?);
    let mut partitions = JoinSet::new();
    for partition in 0..settings.partitions {
        // A broker answers one connection's requests in turn, so a waiting fetch would hold up everything behind it.
        let connect = || ClientBuilder::new(vec![settings.brokers.clone()]).build();
        partitions.spawn(replicate(settings.clone(), connect().await?, connect().await?, partition));
    }
    while let Some(outcome) = partitions.join_next().await {
        outcome??;
    }
    Ok(())
}

async fn replicate(settings: Arc<Settings>, reader: Client, writer: Client, partition: i32) -> Result<()> {
    let source = reader.partition_client(&settings.source, partition, UnknownTopicHandling::Retry).await?;
    let target = writer.partition_client(&settings.targets[0], partition, UnknownTopicHandling::Retry).await?;
    let compression = match settings.codec.as_str() {
        "gzip" => Compression::Gzip,
        "snappy" => Compression::Snappy,
        "lz4" => Compression::Lz4,
        "zstd" => Compression::Zstd,
        _ => Compression::NoCompression,
    };
    let mut offset = 0;
    let mut batches = Vec::new();
    loop {
        let write = async {
            for batch in batches {
                target.produce(batch, compression).await?;
            }
            Ok(())
        };
        let ((fetched, _), ()) = tokio::try_join!(source.fetch_records(offset, 1..settings.fetch_bytes, 500), write)?;
        offset = fetched.last().map_or(offset, |last| last.offset + 1);
        batches = select(&settings, fetched)?;
    }
}

fn select(settings: &Settings, fetched: Vec<RecordAndOffset>) -> Result<Vec<Vec<Record>>> {
    let mut batches = vec![Vec::new()];
    let mut batch_bytes = 0;
    let mut scratch = Vec::new();
    for RecordAndOffset { mut record, .. } in fetched {
        let tier = || record.headers.get("tier").map(Vec::as_slice);
        let Some(output) = settings.apply(tier, record.value.as_deref().unwrap_or_default(), &mut scratch)? else {
            continue;
        };
        if let Some(value) = output.value {
            record.value = Some(value.to_vec());
        }
        batch_bytes += record.approximate_size();
        if batch_bytes > BATCH_BYTES_MAX {
            batches.push(Vec::new());
            batch_bytes = record.approximate_size();
        }
        batches.last_mut().expect("there is always an open batch").push(record);
    }
    Ok(batches)
}
