//! A route that aggregates, and the judge of its results.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::kafka::Record;
use crate::runtime::epoch_ms;

pub const TALLY: &str = "tally";
const WINDOW_MS: i64 = 2000;

/// No record of the workload is as old as the grace, so each counts, unless it is bad.
pub fn route_toml(cluster: &str) -> String {
    format!(
        "[[routes]]\ncluster = '{cluster}'\ntopic = '{TALLY}'\non_error = 'skip'\n\
         [routes.aggregate]\nwindow = '{WINDOW_MS}ms'\ngrace = '2s'\nidle = '2s'\n\
         group_by.region = '$region'\nmetrics = {{ records = 'count()', ids = 'sum($id)' }}\n"
    )
}

/// One partition's records in one window and group.
#[derive(Default)]
struct Share {
    first_offset: i64,
    records: u64,
    ids: u64,
    is_written: bool,
}

#[derive(Default)]
pub struct Tally {
    /// By the window's start and the group, and then by partition.
    shares: BTreeMap<(i64, String), BTreeMap<i32, Share>>,
    /// The partitions that each result has named.
    pub parts: Vec<BTreeSet<i32>>,
}

impl Tally {
    pub fn expect(&mut self, partition: i32, offset: i64, record: &Record) {
        let value = record.value.as_ref().and_then(|value| serde_json::from_slice::<Value>(value).ok());
        let Some(value) = value.filter(|_| (0..=epoch_ms()).contains(&record.timestamp)) else { return };
        let cell = (record.timestamp / WINDOW_MS * WINDOW_MS, value["region"].to_string());
        let new = Share { first_offset: offset, ..Share::default() };
        let share = self.shares.entry(cell).or_default().entry(partition).or_insert(new);
        assert!(
            !share.is_written,
            "a window was written before offset {offset} of partition {partition}, which is in it"
        );
        share.records += 1;
        share.ids += value["id"].as_u64().unwrap();
    }

    /// Every result must be exact for the partitions that it names.
    pub fn read(&mut self, result: &Record, may_repeat: bool) {
        let value: Value = serde_json::from_slice(result.value.as_ref().unwrap()).unwrap();
        let part = partitions(result.header("weir.part").unwrap());
        let cell = (value["window"]["start_ms"].as_i64().unwrap(), value["group"]["region"].to_string());
        let shares = self.shares.get_mut(&cell).unwrap_or_else(|| panic!("no record belongs to {value}"));
        let (mut records, mut ids) = (0, 0);
        for (_, share) in shares.iter_mut().filter(|(partition, _)| part.contains(partition)) {
            assert!(!share.is_written || may_repeat, "{value} repeats an earlier result");
            (records, ids, share.is_written) = (records + share.records, ids + share.ids, true);
        }
        assert_eq!(value["metrics"], serde_json::json!({ "records": records, "ids": ids }), "{value} of {part:?}");
        self.parts.push(part);
    }

    /// The first record of `partition` that is in no result yet.
    pub fn first_owed(&self, partition: i32) -> Option<i64> {
        let shares = self.shares.values().filter_map(|shares| shares.get(&partition));
        shares.filter(|share| !share.is_written).map(|share| share.first_offset).min()
    }
}

/// Reads such as `orders:0-2,5`.
fn partitions(part: &str) -> BTreeSet<i32> {
    let range = |run: &str| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        first.parse().unwrap()..=last.parse().unwrap()
    };
    part.split_once(':').unwrap().1.split(',').flat_map(range).collect()
}
