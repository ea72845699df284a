//! What the job `Windows` must write: each shop's orders in each tenth of a second.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::dataset::Dataset;

/// A million records span a hundred windows.
pub const WINDOW_MS: i64 = 100;

/// A window's start, a shop, and the source partition if each has results of its own.
type Cell = (i64, u64, Option<u64>);

pub struct Totals {
    /// The count, sum and maximum, in cents, of the results that have not arrived.
    due: HashMap<Cell, [u64; 3]>,
    pub expected: usize,
}

impl Totals {
    /// A window has results once a later record has closed it.
    pub fn new(dataset: &Dataset, by_partition: bool) -> Self {
        let (mut due, mut last_starts) = (HashMap::<Cell, [u64; 3]>::new(), vec![0; dataset.source.partitions]);
        for index in 0..dataset.records {
            let (document, partition) = (dataset.document(index), dataset.partition(index));
            last_starts[partition] = dataset.timestamp(index) / WINDOW_MS * WINDOW_MS;
            let cell = (last_starts[partition], document.shop as u64, by_partition.then_some(partition as u64));
            let [count, sum, max] = due.entry(cell).or_default();
            (*count, *sum, *max) = (*count + 1, *sum + document.cents, document.cents.max(*max));
        }
        let slowest = last_starts.iter().copied().min().unwrap_or_default();
        due.retain(|&(start, _, partition), _| start < partition.map_or(slowest, |index| last_starts[index as usize]));
        Self { expected: due.len(), due }
    }

    pub fn check(&mut self, result: &[u8]) -> Result<()> {
        let result: Value = serde_json::from_slice(result)?;
        let start = result["window"]["start_ms"].as_i64().context("a result has no window")?;
        let shop = result["group"]["shop"].as_u64().context("a result has no shop")?;
        let due = self.due.remove(&(start, shop, result["partition"].as_u64()));
        let found = [("orders", 1.0), ("gross", 100.0), ("largest", 100.0)]
            .map(|(name, scale)| (result["metrics"][name].as_f64().unwrap_or_default() * scale).round() as u64);
        ensure!(due == Some(found), "the result {result} is wrong or repeated");
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.expected - self.due.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_passes_only_if_it_is_exact_and_new() {
        let dataset = Dataset::new(crate::workload::select(&["windows".into()]).unwrap()[0].source, 25_000);
        let mut totals = Totals::new(&dataset, false);
        let mut results = totals.due.clone().into_iter().map(|((start, shop, _), [count, sum, max])| {
            let metrics =
                serde_json::json!({ "orders": count, "gross": sum as f64 / 100.0, "largest": max as f64 / 100.0 });
            serde_json::json!({ "window": { "start_ms": start }, "group": { "shop": shop }, "metrics": metrics })
                .to_string()
        });
        let (right, wrong) = (results.next().unwrap(), results.next().unwrap().replace("\"orders\":", "\"orders\":1"));
        assert_eq!(
            [&right, &right, &wrong].map(|result| totals.check(result.as_bytes()).is_ok()),
            [true, false, false]
        );
    }
}
