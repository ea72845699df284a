//! Reads the source through the router, and the targets as they are, into fingerprints.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use twox_hash::XxHash3_128;
use weir_dsl::Output;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Decoder, RecordView};

use super::compare::{Fate, Place, Print};
use super::sorter::{Sorted, Sorter};
use super::{Progress, TargetReport, Verification, scratch_error};
use crate::EngineError;
use crate::checkpoint::safe_offset;
use crate::client::{Bound, Client, ClientError};
use crate::control::Sources;
use crate::inspect::letters::for_each_letter;
use crate::inspect::{Stretch, stretches};
use crate::plan::{Clients, Plan};
use crate::route::{Failure, Outlet, Router, Sample};
use crate::worker::{HeaderList, body_of, route_view};

/// A source record that has a dead letter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Lettered {
    place: Place,
    route: u64,
}

pub struct Audit {
    plan: Arc<Plan>,
    clients: Clients,
    times: Option<Range<i64>>,
    sort_bytes: usize,
    /// Fingerprints go to disk, so they must say nothing to anyone who does not have this.
    seed: u64,
    sources: Vec<Stretch>,
    /// By cluster and topic, each target's place in the report.
    targets: BTreeMap<(usize, Option<Arc<str>>), usize>,
    /// By target: how it treats records, once that has been asked.
    habits: Vec<Option<Habits>>,
    source_compacts: bool,
    /// Every partition that is read: the sources in order, then the targets.
    pub logs: Vec<TopicPartition>,
    pub committed: BTreeMap<TopicPartition, i64>,
    pub report: Verification,
    pub progress: Progress,
}

#[derive(Clone, Copy, Default)]
struct Habits {
    /// For a compacted topic, how long it keeps tombstones.
    tombstone_ms: Option<i64>,
    overwrites_time: bool,
}

impl Habits {
    /// A topic whose settings cannot be read is taken to keep everything.
    async fn of(client: &Client, topic: &str) -> Self {
        let settings = client.topic_settings(topic).await.unwrap_or_default();
        let tombstone_ms = settings.number("delete.retention.ms").unwrap_or(0);
        Self {
            tombstone_ms: settings.compacts().then_some(tombstone_ms),
            overwrites_time: settings.overwrites_timestamps(),
        }
    }
}

/// What the routes made of the records of one fetch.
#[derive(Default)]
struct Routed {
    prints: Vec<Unplaced>,
    body: Vec<u8>,
}

/// A route's result, before its topic's habits are known.
struct Unplaced {
    route: usize,
    topic: Option<Arc<str>>,
    /// `None` if the rules failed.
    print: Option<Print>,
    offset: i64,
    is_inside: bool,
    is_tombstone: bool,
}

struct Collector<'a> {
    routed: &'a mut Routed,
    record: &'a RecordView<'a>,
    fixed_topics: &'a [Option<Arc<str>>],
    is_inside: bool,
    seed: u64,
}

impl Collector<'_> {
    fn push(&mut self, route: usize, topic: Option<&str>, print: Option<Print>, is_tombstone: bool) {
        let topic = topic.map(Arc::from).or_else(|| self.fixed_topics[route].clone());
        self.routed.prints.push(Unplaced {
            route,
            topic,
            print,
            offset: self.record.offset,
            is_inside: self.is_inside,
            is_tombstone,
        });
    }
}

impl Outlet for Collector<'_> {
    fn write(&mut self, route: usize, output: &Output<'_>) {
        let print = fingerprint(
            self.seed,
            output.key,
            &body_of(output, self.record, &mut self.routed.body).joined(),
            output.timestamp,
        );
        self.push(route, output.topic, Some(print), output.value.is_none());
    }

    fn aggregate(&mut self, _: usize, _: &Sample) {
        unreachable!("a route that aggregates is unverifiable, and is not run");
    }

    fn fail(&mut self, route: usize, _: Failure) {
        self.push(route, None, None, false);
    }
}

fn fingerprint(seed: u64, key: Option<&[u8]>, body: &[u8], timestamp: i64) -> Print {
    let key = key.map_or(0, |key| XxHash3_128::oneshot_with_seed(seed, key) as u64 | 1);
    Print { key, timestamp, content: bytemuck::cast(XxHash3_128::oneshot_with_seed(seed, body)), ..Print::zeroed() }
}

impl Audit {
    pub async fn new(
        plan: Arc<Plan>,
        clients: Clients,
        times: Option<Range<i64>>,
        sort_bytes: usize,
        progress: Progress,
    ) -> Result<Self, ClientError> {
        let pipeline = &plan.pipeline;
        let source = &clients[pipeline.source.cluster];
        let (mut sources, mut source_compacts) = (Vec::new(), false);
        for topic in Sources::discover(pipeline, source).await?.names() {
            sources.extend(
                stretches(source, &topic, times.as_ref().map_or(Bound::Earliest, |times| Bound::Time(times.start)))
                    .await?,
            );
            source_compacts |= Habits::of(source, &topic).await.tombstone_ms.is_some();
        }
        let logs: Vec<_> = sources.iter().map(|stretch| stretch.partition.clone()).collect();
        // These only explain a missing record, so the audit does without them if it must.
        let committed = source.committed(&pipeline.name, &logs).await.unwrap_or_default();

        // What the clock said, and what a cache held, is not known afterwards.
        let varies =
            |route: usize| pipeline.program.plan(route).reads_clock || !pipeline.program.plan(route).lookups.is_empty();
        let routes = 0..pipeline.routes.len();
        let is_unverifiable = |&route: &usize| {
            varies(route)
                || pipeline.routes[route].aggregate.is_some()
                || pipeline.routes[route].collector.is_some()
                || (pipeline.routes[route].otherwise && routes.clone().any(varies))
        };
        Ok(Self {
            report: Verification {
                unverifiable: routes.clone().filter(is_unverifiable).collect(),
                ..Verification::default()
            },
            committed: committed
                .into_iter()
                .map(|(partition, committed)| (partition, safe_offset(&committed)))
                .collect(),
            seed: source.host.random(),
            targets: BTreeMap::new(),
            habits: Vec::new(),
            times,
            sort_bytes,
            sources,
            source_compacts,
            logs,
            progress,
            plan,
            clients,
        })
    }

    fn is_inside(&self, timestamp: i64) -> bool {
        self.times.as_ref().is_none_or(|times| times.contains(&timestamp))
    }

    async fn read_letters(&self) -> Result<Sorted<Lettered>, EngineError> {
        let (pipeline, mut lettered) = (&self.plan.pipeline, Sorter::new(self.sort_bytes));
        for_each_letter(&self.plan, &self.clients, |letter| {
            let log = self.logs.binary_search(&letter.source);
            if let (Ok(log), Some(route)) = (log, pipeline.routes.iter().position(|route| route.name == letter.route)) {
                lettered.push(Lettered {
                    place: Place { log: log as u64, offset: letter.record.offset },
                    route: route as u64,
                });
            }
        })
        .await?;
        lettered.finish().map_err(scratch_error)
    }

    pub async fn read_source(&mut self) -> Result<Sorter<Print>, EngineError> {
        let (mut letters, mut expected) = (self.read_letters().await?, Sorter::new(self.sort_bytes));
        let (plan, clients, sources) = (self.plan.clone(), self.clients.clone(), std::mem::take(&mut self.sources));
        let (source, routes) = (&clients[plan.pipeline.source.cluster], 0..plan.pipeline.routes.len());
        let selected: Vec<_> = routes
            .clone()
            .map(|route| !self.report.unverifiable.contains(&route) && !plan.pipeline.routes[route].is_direct)
            .collect();
        let (mut router, mut decoder, mut routed) =
            (Router::new(&plan.pipeline), Decoder::default(), Routed::default());
        let (mut done, total, now_ms) = (0, sources.iter().map(Stretch::span).sum(), source.host.epoch_ms());
        for (log, stretch) in (0..).zip(sources) {
            let fixed_topics: Vec<_> =
                routes.clone().map(|route| plan.target_of(route, &stretch.partition.topic).map(Arc::from)).collect();
            for route in routes.clone().filter(|&route| selected[route] && fixed_topics[route].is_some()) {
                self.target(route, fixed_topics[route].clone()).await;
            }
            let mut reader = stretch.reader(source);
            while !reader.is_finished() {
                let before = reader.position();
                let route = |record: RecordView<'_>| {
                    let is_inside = self.is_inside(record.timestamp);
                    let mut collector = Collector {
                        routed: &mut routed,
                        record: &record,
                        fixed_topics: &fixed_topics,
                        is_inside,
                        seed: self.seed,
                    };
                    route_view(
                        &mut router,
                        (&stretch.partition, &record),
                        &mut HeaderList::new(),
                        now_ms,
                        &selected,
                        &mut collector,
                    );
                };
                reader.read(&mut decoder, route).await?;
                for unplaced in routed.prints.drain(..) {
                    let wanted =
                        Lettered { place: Place { log, offset: unplaced.offset }, route: unplaced.route as u64 };
                    let is_lettered = letters.seek(|letter| letter.cmp(&wanted)).map_err(scratch_error)?.is_some();
                    if let Some(print) = self.place(unplaced, wanted.place, is_lettered, now_ms).await {
                        expected.push(print);
                    }
                }
                done += reader.position().abs_diff(before);
                (self.progress)("reading the source", done, total);
            }
        }
        Ok(expected)
    }

    /// Completes an expected record's fingerprint, or counts a record that no target should have.
    async fn place(&mut self, unplaced: Unplaced, place: Place, is_lettered: bool, now_ms: i64) -> Option<Print> {
        let Unplaced { route, topic, print, is_inside, is_tombstone, .. } = unplaced;
        if print.is_none() && !is_lettered {
            self.report.failing += u64::from(is_inside);
            return None;
        }
        let (target, habits) = self.target(route, topic).await;
        let Some(print) = print else {
            *self.report.targets[target].counts.entry(Fate::DeadLettered).or_default() += u64::from(is_inside);
            return None;
        };
        let is_expired =
            habits.tombstone_ms.is_some_and(|kept_ms| is_tombstone && print.timestamp.saturating_add(kept_ms) < now_ms);
        let flags = [
            (is_lettered, Print::LETTERED),
            (!is_inside, Print::OUTSIDE),
            (habits.tombstone_ms.is_some(), Print::OTHER_SIDE_COMPACTS),
            (is_expired, Print::EXPIRED_TOMBSTONE),
        ];
        let timestamp = if habits.overwrites_time { 0 } else { print.timestamp };
        Some(Print { target: target as u64, timestamp, place, route: route as u32, flags: combine(flags), ..print })
    }

    async fn target(&mut self, route: usize, topic: Option<Arc<str>>) -> (usize, Habits) {
        let named = self.plan.pipeline.routes[route].cluster;
        let cluster = (0..named).find(|&earlier| self.plan.is_same_cluster(earlier, named)).unwrap_or(named);
        let target = *self.targets.entry((cluster, topic.clone())).or_insert_with(|| {
            self.report.targets.push(TargetReport {
                cluster,
                topic: topic.clone(),
                counts: BTreeMap::new(),
                examples: Vec::new(),
            });
            self.habits.push(None);
            self.habits.len() - 1
        });
        if let (None, Some(topic)) = (self.habits[target], topic) {
            self.habits[target] = Some(Habits::of(&self.clients[cluster], &topic).await);
        }
        (target, self.habits[target].unwrap_or_default())
    }

    /// The targets' ends are taken only now, which has given a running pipeline time to catch up.
    pub async fn read_targets(&mut self) -> Result<Sorter<Print>, EngineError> {
        let (clients, program) = (self.clients.clone(), &self.plan.pipeline.program);
        let edits_time = (0..self.plan.pipeline.routes.len()).any(|route| program.plan(route).edits_timestamp);
        let mut all = Vec::new();
        for (target, report) in self.report.targets.iter().enumerate() {
            let (Some(topic), Some(habits)) = (&report.topic, self.habits[target]) else { continue };
            let keeps_time = !edits_time && !habits.overwrites_time;
            let from =
                self.times.as_ref().filter(|_| keeps_time).map_or(Bound::Earliest, |times| Bound::Time(times.start));
            let client = &clients[report.cluster];
            all.extend(
                stretches(client, topic, from)
                    .await?
                    .into_iter()
                    .map(|stretch| (target, habits, keeps_time, client, stretch)),
            );
        }
        let (mut actual, mut decoder) = (Sorter::new(self.sort_bytes), Decoder::default());
        let (mut done, total) = (0, all.iter().map(|(.., stretch)| stretch.span()).sum());
        for (target, habits, keeps_time, client, stretch) in all {
            let (log, mut reader) = (self.logs.len() as u64, stretch.reader(client));
            self.logs.push(stretch.partition.clone());
            while !reader.is_finished() {
                let before = reader.position();
                let note = |record: RecordView<'_>| {
                    let print = fingerprint(
                        self.seed,
                        record.key,
                        record.body,
                        if habits.overwrites_time { 0 } else { record.timestamp },
                    );
                    let is_outside = self.times.is_some() && !(keeps_time && self.is_inside(record.timestamp));
                    let flags =
                        combine([(is_outside, Print::OUTSIDE), (self.source_compacts, Print::OTHER_SIDE_COMPACTS)]);
                    actual.push(Print {
                        target: target as u64,
                        place: Place { log, offset: record.offset },
                        flags,
                        ..print
                    });
                };
                reader.read(&mut decoder, note).await?;
                done += reader.position().abs_diff(before);
                (self.progress)("reading the targets", done, total);
            }
        }
        Ok(actual)
    }
}

fn combine<const N: usize>(flags: [(bool, u32); N]) -> u32 {
    flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum()
}
