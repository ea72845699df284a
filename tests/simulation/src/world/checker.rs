//! Follows every write and commit as the brokers make it, and panics at the first that breaks a promise.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde_json::Value;

use super::routes::{Fate, route_name};
use super::setup::{CHECKPOINTS, DEAD_LETTERS, SOURCE, Setup};
use super::tally::{TALLY, Tally};
use crate::kafka::{Batch, Event, Record, TopicPartition};

/// A record's number. The writer counts up, so within a source partition numbers give the order.
type Id = u64;

/// One record on one route.
struct Delivery {
    source: TopicPartition,
    offset: i64,
    original: Record,
    fate: Fate,
    has_arrived: bool,
}

pub struct Checker {
    setup: Setup,
    deliveries: BTreeMap<(Id, usize), Delivery>,
    /// For each source partition, the offsets, records and routes that have not arrived.
    owed: BTreeMap<TopicPartition, BTreeSet<(i64, Id, usize)>>,
    /// The last new record from each source partition in each target partition.
    newest: BTreeMap<(i32, TopicPartition), Id>,
    /// What each producer has written to a partition in a transaction that has not ended.
    undecided: BTreeMap<(TopicPartition, i64), Vec<Batch>>,
    commits: BTreeMap<TopicPartition, i64>,
    pub tally: Tally,
    is_disturbed: bool,
    has_gap: bool,

    letters: u64,
}

impl Checker {
    pub(super) fn new(setup: Setup) -> Self {
        Self {
            setup,
            deliveries: BTreeMap::new(),
            owed: BTreeMap::new(),
            newest: BTreeMap::new(),
            undecided: BTreeMap::new(),
            commits: BTreeMap::new(),
            tally: Tally::default(),
            is_disturbed: false,
            has_gap: false,

            letters: 0,
        }
    }

    /// Notes a fault after which at-least-once delivery may repeat records, a drain time out, or a start fail.
    pub fn disturb(&mut self) {
        self.is_disturbed = true;
    }

    pub fn is_disturbed(&self) -> bool {
        self.is_disturbed
    }

    pub fn dead_letters(&self) -> u64 {
        self.letters
    }

    /// The first record of `source` that has not arrived on every route.
    pub fn first_owed(&self, source: &TopicPartition) -> Option<i64> {
        self.owed.get(source)?.first().map(|(offset, ..)| *offset)
    }

    /// Takes in a source batch that is committed, or will be.
    pub fn expect(&mut self, source: &TopicPartition, batch: &Batch) {
        for (offset, original) in batch.consumed() {
            let id = id_of(&original).expect("a source record has a number");
            if self.setup.has_windows {
                self.tally.expect(source.index, offset, &original);
            }
            for (index, route) in self.setup.routes.iter().enumerate() {
                let Some(fate) = route.fate(&route_name(index), &original, (source.index, self.setup.partitions))
                else {
                    continue;
                };
                let delivery =
                    Delivery { source: source.clone(), offset, original: original.clone(), fate, has_arrived: false };
                self.deliveries.insert((id, index), delivery);
                self.owed.entry(source.clone()).or_default().insert((offset, id, index));
            }
        }
    }

    /// Lets the engine off records that the source no longer has.
    pub fn forgive(&mut self, source: &TopicPartition, offsets: std::ops::Range<i64>) {
        self.owed.entry(source.clone()).or_default().retain(|(offset, ..)| !offsets.contains(offset));
        self.has_gap = true;
    }

    pub(super) fn observe(&mut self, event: Event<'_>) {
        match event {
            Event::Replicated { partition, .. } if partition.topic == SOURCE => {}
            Event::Replicated { partition, batch } => {
                let transaction = (partition.clone(), batch.producer.id);
                match batch.verdict() {
                    Some(true) => self.commit_transaction(&transaction),
                    Some(false) => drop(self.undecided.remove(&transaction)),
                    None if batch.is_transactional => {
                        self.undecided.entry(transaction).or_default().push(batch.clone())
                    }
                    None => self.read(partition, batch),
                }
            }
            Event::CommitDecided { producer_id, partitions } => {
                let (checkpoints, data): (Vec<_>, Vec<_>) =
                    partitions.iter().partition(|partition| partition.topic == CHECKPOINTS);
                for partition in data.into_iter().chain(checkpoints) {
                    self.commit_transaction(&(partition.clone(), producer_id));
                }
            }
            Event::Committed { partition, offset } => {
                let earlier = self.commits.insert(partition.clone(), offset).unwrap_or(0);
                if offset != earlier {
                    self.check_position("commit", partition, offset);
                    let open = self.tally.first_owed(partition.index).filter(|&open| open < offset);
                    assert_eq!(open, None, "the commit of {partition} at {offset} passes a window that is not written");
                    let may_go_back = self.is_disturbed || self.has_gap;
                    assert!(
                        offset > earlier || may_go_back,
                        "the commit of {partition} went back from {earlier} to {offset}"
                    );
                }
            }
            Event::GenerationForgotten => self.disturb(),
        }
    }

    fn commit_transaction(&mut self, transaction: &(TopicPartition, i64)) {
        for batch in self.undecided.remove(transaction).unwrap_or_default() {
            self.read(&transaction.0, &batch);
        }
    }

    /// Judges a batch that a `read_committed` consumer will see.
    fn read(&mut self, target: &TopicPartition, batch: &Batch) {
        for (_, record) in batch.consumed() {
            match target.topic.as_str() {
                CHECKPOINTS => {
                    if let Some((source, offset)) = checkpoint_in(&record) {
                        self.check_position("checkpoint", &source, offset);
                    }
                }
                TALLY => self.tally.read(&record, self.may_repeat()),
                DEAD_LETTERS => self.read_letter(record),
                _ => self.read_output(target, &record),
            }
        }
    }

    fn check_position(&self, kind: &str, source: &TopicPartition, position: i64) {
        if let Some((offset, id, route)) = self.owed.get(source).and_then(BTreeSet::first) {
            assert!(
                position <= *offset,
                "the {kind} of {source} at {position} passes record {id} at offset {offset}, which {} has not delivered",
                route_name(*route)
            );
        }
    }

    fn read_output(&mut self, target: &TopicPartition, arrived: &Record) {
        let key = self.identify(arrived, target.topic.split('.').next());
        let (id, delivery) = (key.0, &self.deliveries[&key]);
        let Fate::Written { topic, partition, record } = &delivery.fate else {
            panic!("record {id} is bad, and yet reached {target}");
        };
        assert_eq!(arrived, record, "record {id} reached {target} with the wrong content");
        assert!(
            target.topic == *topic && partition.is_none_or(|index| index == target.index),
            "record {id} reached {target}, not {topic}/{partition:?}"
        );
        // A record that was bound elsewhere before a crash may land behind a later one that was sent here.
        let is_place_fixed = partition.is_some() && !self.setup.diverts_in_outages;
        if !delivery.has_arrived && (is_place_fixed || !self.may_repeat()) {
            let newest = self.newest.insert((delivery.source.index, target.clone()), id);
            assert!(newest < Some(id), "record {id} first reached {target} after record {}", newest.unwrap());
        }
        self.arrive(key, self.may_repeat());
    }

    fn read_letter(&mut self, letter: Record) {
        let key = self.identify(&letter, letter.header("weir.route"));
        let Delivery { source, offset, original, fate, .. } = &self.deliveries[&key];
        let id = key.0;
        let is_diverted = self.setup.diverts_in_outages && letter.header("weir.error.kind") == Some("outage");
        assert!(
            is_diverted || matches!(fate, Fate::DeadLettered),
            "record {id} is good, and yet was dead-lettered: {:?}",
            letter.header("weir.error")
        );
        let origin = ["topic", "partition", "offset", "timestamp"]
            .map(|part| letter.header(&format!("weir.source.{part}")).unwrap_or(""));
        assert_eq!(origin.join(" "), format!("{} {} {offset} {}", source.topic, source.index, original.timestamp));
        let mut content = Record { timestamp: original.timestamp, ..letter };
        content.headers.retain(|(name, _)| !name.starts_with(b"weir."));
        assert_eq!(&content, original, "the letter for record {id} has the wrong content");
        self.letters += 1;
        // A transaction on the target cannot cover letters on the source.
        self.arrive(key, self.may_repeat() || (self.setup.exactly_once && self.setup.target.is_some()));
    }

    fn identify(&self, record: &Record, route: Option<&str>) -> (Id, usize) {
        let index = (0..self.setup.routes.len()).find(|index| Some(&*route_name(*index)) == route);
        let key = id_of(record).zip(index).filter(|key| self.deliveries.contains_key(key));
        key.unwrap_or_else(|| {
            panic!("{route:?} delivered a record that was aborted, not chosen or never written: {record:?}")
        })
    }

    fn may_repeat(&self) -> bool {
        self.is_disturbed && !self.setup.exactly_once
    }

    fn arrive(&mut self, (id, route): (Id, usize), may_repeat: bool) {
        let delivery = self.deliveries.get_mut(&(id, route)).unwrap();
        assert!(
            !delivery.has_arrived || may_repeat,
            "{} repeated record {id} of {}",
            route_name(route),
            delivery.source
        );

        delivery.has_arrived = true;
        self.owed.get_mut(&delivery.source).unwrap().remove(&(delivery.offset, id, route));
    }
}

/// The old message formats have no headers, so there the number is the key.
fn id_of(record: &Record) -> Option<Id> {
    record.header("id").or_else(|| str::from_utf8(record.key.as_deref()?).ok())?.parse().ok()
}

/// The position in a record of the checkpoints topic, if it holds one.
fn checkpoint_in(record: &Record) -> Option<(TopicPartition, i64)> {
    let parse = |field: &Option<Bytes>| serde_json::from_slice::<Value>(field.as_ref()?).ok();
    let (key, value) = (parse(&record.key).filter(|key| key["kind"] == "position")?, parse(&record.value)?);
    let source = TopicPartition::new(key["topic"].as_str().unwrap(), key["partition"].as_i64().unwrap() as i32);
    Some((source, value["offset"].as_i64().unwrap()))
}
