//! Judges a contender's output, record by record.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::Value;

use crate::dataset::Dataset;
use crate::totals::Totals;
use crate::workload::{Job, Workload};

/// How closely a contender's output must match.
#[derive(Clone, Copy, PartialEq)]
pub enum Fidelity {
    /// Key, value, header and timestamp byte for byte, in the right partition and in order.
    Exact,
    /// The value as parsed JSON, in any partition and order.
    SameJson,
}

pub struct Checker<'a> {
    dataset: &'a Dataset,
    workload: &'a Workload,
    targets: &'a [String],
    fidelity: Fidelity,
    seen: Vec<bool>,
    /// The last index, by target, its partition and the source's partition.
    last: HashMap<(usize, i32, usize), usize>,
    buffer: Vec<u8>,
    /// Present if results take the place of records.
    totals: Option<Totals>,
}

impl<'a> Checker<'a> {
    pub fn new(dataset: &'a Dataset, workload: &'a Workload, targets: &'a [String], fidelity: Fidelity) -> Self {
        let seen = vec![false; dataset.records];
        let totals = (workload.job == Job::Windows).then(|| Totals::new(dataset, fidelity == Fidelity::SameJson));
        Self { dataset, workload, targets, fidelity, seen, last: HashMap::new(), buffer: Vec::new(), totals }
    }

    /// How many records the whole output has.
    pub fn expected(&self) -> usize {
        self.totals.as_ref().map_or_else(|| self.dataset.output_count(self.workload.job), |totals| totals.expected)
    }

    /// Checks one value that arrived in `topic`, and gives its index.
    pub fn value(&mut self, topic: &str, value: &[u8]) -> Result<usize> {
        let index = Dataset::index_of(value).filter(|&index| index < self.seen.len()).context("a record has no id")?;
        let target = self.dataset.target(index, self.workload.job).map(|target| self.targets[target].as_str());
        ensure!(target == Some(topic), "record {index} does not belong in {topic}");
        ensure!(!std::mem::replace(&mut self.seen[index], true), "record {index} is repeated");
        let expected = self.dataset.value(index, self.workload.job, &mut self.buffer);
        let parse = |json| serde_json::from_slice::<Value>(json).ok();
        let is_right = value == expected || (self.fidelity == Fidelity::SameJson && parse(value) == parse(expected));
        ensure!(is_right, "record {index} has the wrong value");
        Ok(index)
    }

    /// Checks one record, and gives its index. A window's result has that of the first record.
    pub fn record(&mut self, record: &impl Message) -> Result<usize> {
        if let Some(totals) = &mut self.totals {
            return totals.check(record.payload().unwrap_or_default()).map(|()| 0);
        }
        let index = self.value(record.topic(), record.payload().unwrap_or_default())?;
        if self.fidelity == Fidelity::SameJson {
            return Ok(index);
        }
        let document = self.dataset.document(index);
        let source_partition = self.dataset.partition(index);
        let (key, partition) = if self.workload.job == Job::Rekey {
            let hash = murmur2::murmur2(document.customer.as_bytes(), murmur2::KAFKA_SEED) & 0x7fff_ffff;
            (document.customer.clone(), hash as usize % self.workload.target_partitions())
        } else {
            (Dataset::id(index), source_partition)
        };
        ensure!(record.key() == Some(key.as_bytes()), "record {index} has the wrong key");
        ensure!(record.partition() as usize == partition, "record {index} is in the wrong partition");
        let timestamp = record.timestamp().to_millis();
        ensure!(timestamp == Some(self.dataset.timestamp(index)), "record {index} has the wrong timestamp");
        let headers = record.headers().into_iter().flat_map(Headers::iter).map(|header| (header.key, header.value));
        ensure!(headers.eq([("tier", Some(document.tier.as_bytes()))]), "record {index} has the wrong headers");
        let target = self.dataset.target(index, self.workload.job).unwrap_or_default();
        let previous = self.last.insert((target, record.partition(), source_partition), index);
        ensure!(previous < Some(index), "record {index} is out of order");
        Ok(index)
    }

    pub fn count(&self) -> usize {
        self.totals.as_ref().map_or_else(|| self.seen.iter().filter(|&&seen| seen).count(), Totals::count)
    }

    pub fn ensure_complete(&self) -> Result<()> {
        if self.totals.is_some() {
            ensure!(self.count() == self.expected(), "results are missing");
            return Ok(());
        }
        let is_missing = |&index: &usize| !self.seen[index] && self.dataset.target(index, self.workload.job).is_some();
        match (0..self.seen.len()).find(is_missing) {
            Some(index) => anyhow::bail!("record {index} is missing"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::Timestamp;
    use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};

    use super::*;

    /// The verdict on a right redaction of 100 records after `spoil` has changed it.
    fn verdict(fidelity: Fidelity, spoil: impl Fn(&Dataset, &mut Vec<OwnedMessage>)) -> String {
        let workload = crate::workload::select(&["redact".into()]).unwrap().remove(0);
        let dataset = Dataset::new(workload.source, 100);
        let kept = (0..100).filter(|&index| dataset.target(index, Job::Redact).is_some());
        let mut records: Vec<_> = kept.map(|index| record(&dataset, index)).collect();
        spoil(&dataset, &mut records);
        let targets = ["out".to_owned()];
        let mut checker = Checker::new(&dataset, &workload, &targets, fidelity);
        let outcome = records.iter().try_for_each(|record| checker.record(record).map(drop));
        outcome.and_then(|()| checker.ensure_complete()).map_or_else(|error| error.to_string(), |()| "right".into())
    }

    fn record(dataset: &Dataset, index: usize) -> OwnedMessage {
        OwnedMessage::new(
            Some(dataset.value(index, Job::Redact, &mut Vec::new()).to_vec()),
            Some(Dataset::id(index).into()),
            "out".into(),
            Timestamp::CreateTime(dataset.timestamp(index)),
            dataset.partition(index) as i32,
            0,
            Some(OwnedHeaders::new().insert(Header { key: "tier", value: Some(dataset.document(index).tier) })),
        )
    }

    fn replace(records: &mut [OwnedMessage], from: &str, to: &str) {
        let value = str::from_utf8(records[0].payload().unwrap()).unwrap().replace(from, to);
        records[0] = records[0].clone().set_payload(Some(value.into()));
    }

    #[test]
    fn every_kind_of_wrong_output_is_named() {
        let exact = |spoil: fn(&Dataset, &mut Vec<OwnedMessage>), expected| {
            let verdict = verdict(Fidelity::Exact, spoil);
            assert!(verdict.ends_with(expected), "{verdict:?} should end with {expected:?}");
        };
        exact(|_, _| (), "right");
        exact(|_, records| drop(records.pop()), "is missing");
        exact(|_, records| records.push(records[0].clone()), "is repeated");
        exact(|_, records| records.reverse(), "is out of order");
        exact(|_, records| replace(records, ":", ": "), "wrong value");
        exact(|_, records| records[0] = records[0].clone().set_key(None), "wrong key");
        exact(|_, records| records[0] = records[0].clone().set_partition(9), "wrong partition");
        exact(|_, records| records[0] = records[0].clone().set_timestamp(Timestamp::CreateTime(1)), "wrong timestamp");
        exact(|_, records| records[0] = records[0].clone().replace_headers(None), "wrong headers");
        exact(
            |dataset, records| {
                let unwanted = (0..100).find(|&index| dataset.target(index, Job::Redact).is_none()).unwrap();
                records.push(record(dataset, unwanted));
            },
            "does not belong in out",
        );
    }

    #[test]
    fn a_peer_may_respell_json_but_not_change_it() {
        assert_eq!(verdict(Fidelity::SameJson, |_, records| replace(records, ":", ": ")), "right");
        assert!(
            verdict(Fidelity::SameJson, |_, records| replace(records, "\"eu\"", "\"us\"")).ends_with("wrong value")
        );
    }
}
