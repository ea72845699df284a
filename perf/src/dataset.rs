//! The records of a source topic, each made on demand from its index.

use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::document::{Document, Generator};
use crate::workload::{Job, Source};

/// A partition takes this many records in a row, as under a sticky partitioner.
pub const RUN_RECORDS: usize = 10;
/// Documents repeat, but too far apart for a codec or a cache to notice.
const DISTINCT_BYTES: usize = 32 << 20;
const ID_PREFIX: &str = "ord-";
const ID_DIGITS: usize = 10;

pub struct Dataset {
    pub source: Source,
    pub records: usize,
    documents: Vec<Document>,
    first_timestamp: i64,
}

impl Dataset {
    pub fn new(source: Source, records: usize) -> Self {
        let count = (DISTINCT_BYTES / source.record_bytes).min(records) | 1;
        let body_bytes = source.record_bytes - r#"{"id":"","#.len() - ID_PREFIX.len() - ID_DIGITS;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            source,
            records,
            documents: Generator::new().documents(source.shape, body_bytes, count),
            first_timestamp: now.as_millis() as i64 - records as i64 / 100,
        }
    }

    pub fn document(&self, index: usize) -> &Document {
        &self.documents[index % self.documents.len()]
    }

    pub fn customers(&self) -> impl Iterator<Item = &str> {
        self.documents.iter().map(|document| document.customer.as_str())
    }

    pub fn partition(&self, index: usize) -> usize {
        index / RUN_RECORDS % self.source.partitions
    }

    pub fn timestamp(&self, index: usize) -> i64 {
        self.first_timestamp + index as i64 / 100
    }

    /// The source record's key, which is also its value's first member.
    pub fn id(index: usize) -> String {
        format!("{ID_PREFIX}{index:0ID_DIGITS$}")
    }

    /// Finds the id wherever a contender has put it.
    pub fn index_of(value: &[u8]) -> Option<usize> {
        let start = value.windows(ID_PREFIX.len()).position(|window| window == ID_PREFIX.as_bytes())? + ID_PREFIX.len();
        str::from_utf8(value.get(start..start + ID_DIGITS)?).ok()?.parse().ok()
    }

    /// The value as `job` leaves it; `Job::Copy` gives the source's.
    pub fn value<'a>(&self, index: usize, job: Job, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        let document = self.document(index);
        let body = if job == Job::Redact { &document.redacted_body } else { &document.body };
        buffer.clear();
        write!(buffer, r#"{{"id":"{ID_PREFIX}{index:0ID_DIGITS$}",{body}"#).expect("a vector takes any bytes");
        buffer
    }

    /// Which of the job's targets gets the record, if any.
    pub fn target(&self, index: usize, job: Job) -> Option<usize> {
        let document = self.document(index);
        match job {
            Job::Copy | Job::Rekey | Job::Windows => Some(0),
            Job::Header => (document.tier == "gold").then_some(0),
            Job::Filter | Job::Redact => document.is_large_and_european.then_some(0),
            Job::Routes => Some(document.shop),
        }
    }

    pub fn output_count(&self, job: Job) -> usize {
        (0..self.records).filter(|&index| self.target(index, job).is_some()).count()
    }
}
