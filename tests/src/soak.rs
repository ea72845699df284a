//! Loads under which a replicator with no memory budget would grow without bound.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use crate::{Config, Counter, Proxy, Record, Scene, Tally, padded, until_still};

pub const MIB: u64 = 1 << 20;
/// What the process may hold beside its budget: code, stacks, and what the allocator keeps.
pub const ALLOWANCE_BYTES: u64 = 64 * MIB;

const RECORD_BYTES: u64 = 1000;
const EXPANDING_RECORD_BYTES: u64 = 100_000;
const EXPANDING_BATCH_RECORDS: u64 = 80;

#[derive(Debug)]
pub struct Report {
    pub records: u64,
    pub tally: Tally,
    pub budget_bytes: u64,
    pub peak_resident_bytes: u64,
}

impl Report {
    #[track_caller]
    pub fn check(&self) {
        assert_eq!(self.tally, Tally::perfect(self.records));
        assert!(self.peak_resident_bytes < self.budget_bytes + ALLOWANCE_BYTES, "too much memory: {self:?}");
    }
}

/// Fills the source with 1 KB records that do not compress, and returns their number.
pub fn fill_backlog(scene: &Scene, bytes: u64) -> u64 {
    let records = bytes.div_ceil(RECORD_BYTES);
    let writer = scene.source.writer(&[("linger.ms", "500")]);
    writer.write(padded(0..records, scene.source.partitions(), RECORD_BYTES as usize));
    records
}

/// Fills the source with 8 MB batches that zstd shrinks over a thousandfold, and returns the number of records.
pub fn fill_expanding(scene: &Scene, expanded_bytes: u64) -> u64 {
    let partitions = scene.source.partitions() as u64;
    let records = (expanded_bytes / EXPANDING_RECORD_BYTES).next_multiple_of(partitions * EXPANDING_BATCH_RECORDS);
    let (count, pad) = (EXPANDING_BATCH_RECORDS.to_string(), "a".repeat(EXPANDING_RECORD_BYTES as usize));
    let settings = [("batch.num.messages", &*count), ("batch.size", "50000000"), ("linger.ms", "100000")];
    let writer = scene.source.writer(&[&settings[..], &[("compression.type", "zstd")]].concat());
    writer.write((0..partitions).flat_map(|partition| {
        let record = |n| Record::new("key", format!(r#"{{"n":{n},"pad":"{pad}"}}"#));
        (partition..records).step_by(partitions as usize).map(move |n| record(n).in_partition(partition as i32))
    }));
    let stored_bytes = scene.source.batches(0)[0].0.len() as u64;
    assert!(stored_bytes * 1000 < EXPANDING_BATCH_RECORDS * EXPANDING_RECORD_BYTES, "a batch of {stored_bytes} bytes");
    records
}

/// Copies a filled source. The target takes nothing until Weir has stopped fetching, and then everything.
pub fn copy_past_a_stall(scene: &Scene, config: &Config, records: u64, budget_bytes: u64) -> Report {
    let (source, target) = (Proxy::to(scene.source.kafka), Proxy::to(scene.target.kafka));
    let (fetched, count_fetched) = Counter::pair();
    source.on(ApiKey::Fetch, move |call| {
        call.forward_fetch(|batches| {
            count_fetched.bump();
            batches
        })
    });
    let gate = Arc::new(OnceLock::new());
    let opened = gate.clone();
    target.on(ApiKey::Produce, move |call| {
        opened.wait();
        call.forward()
    });

    let config = config.via("source", &source).via("target", &target);
    let mut weir = config.with(&format!("engine.memory = '{}MiB'", budget_bytes / MIB)).start();
    weir.until("a first write", || target.count(ApiKey::Produce) > 0);
    until_still("fetching to stop", Duration::from_secs(3), || fetched.get());
    gate.get_or_init(|| ());
    while let before = scene.group.progress()
        && before < records
    {
        weir.until("progress", || scene.group.progress() > before);
    }
    let peak_resident_bytes = weir.peak_resident_bytes();
    weir.stop().exits(0);
    Report { records, tally: Tally::of(&scene.target, records), budget_bytes, peak_resident_bytes }
}
