//! A picture of the whole pipeline, at most a fraction of a second old.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use weir_config::Pipeline;
use weir_dsl::Matching;
use weir_kafka::TopicPartition;

use super::Counters;
use crate::EngineError;
use crate::client::Trouble;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Reaching the clusters, and preparing topics.
    Starting,
    Running,
    /// Draining, to swap in a new config.
    Reloading,
    /// Draining, to exit.
    Stopping,
    Stopped,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Reloading => "reloading",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
        }
    }
}

/// A thread that has been silent for this long has hung: each runs at least once a second.
const SILENCE_MS_MAX: i64 = 20_000;

#[derive(Clone, Debug)]
pub struct Status {
    pub pipeline: Arc<Pipeline>,
    pub phase: Phase,
    /// When the control thread last ran, in milliseconds since 1970. It runs at least once a second.
    pub updated_ms: i64,
    pub counters: Counters,
    /// Those that this instance owns.
    pub partitions: BTreeMap<TopicPartition, PartitionStatus>,
    /// By CPU.
    pub cores: BTreeMap<usize, CoreStatus>,
    /// What keeps failing now.
    pub outages: Vec<Outage>,
    /// The statements that have matched no record on any core, each with its route. `None` before the first report.
    pub unmatched: Option<Vec<(usize, String, Matching)>>,
    /// One for each route that aggregates.
    pub windows: Vec<WindowStatus>,
    pub commits: u64,
    pub commits_failed: u64,
    pub reloads: u64,
    pub reloads_failed: u64,
    /// Why the latest reload was refused, if it was.
    pub reload_error: Option<EngineError>,
}

#[derive(Clone, Debug, Default)]
pub struct PartitionStatus {
    pub cpu: usize,
    /// Where this run began.
    pub start: Option<i64>,
    /// The first offset that is not yet safe on the targets.
    pub safe: Option<i64>,
    /// Where a bounded run stops.
    pub end: Option<i64>,
    /// Lag is measured against this, since an open source transaction hides what follows.
    pub last_stable: Option<i64>,
    pub high_watermark: Option<i64>,
    /// The age of the oldest batch that is fetched and not yet safe.
    pub lag_ms: i64,
    pub records: u64,
}

impl PartitionStatus {
    pub fn lag_records(&self) -> Option<i64> {
        Some((self.last_stable? - self.safe?).max(0))
    }
}

/// A route's windows that are not written yet.
#[derive(Clone, Copy, Debug)]
pub struct WindowStatus {
    pub route: usize,
    /// A group counts once for each window and partition that has it.
    pub groups: usize,
    pub oldest_end_ms: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct CoreStatus {
    pub records: u64,
    pub memory: MemoryUse,
    /// When the worker last reported, in milliseconds since 1970.
    pub updated_ms: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUse {
    pub input_bytes: usize,
    pub output_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// Reading the source.
    Source,
    /// Membership of the group, commits and transactions.
    Offsets,
    /// Writing a listener's own state, or the dead letters of what it could not decode.
    Listener,
    /// Writing this route's records, or its dead letters.
    Route(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub subject: Subject,
    pub cause: String,
    /// When the first failure came, in milliseconds since 1970.
    pub since_ms: i64,
    /// Whether `[retry]` is used up. Until then the pipeline still counts as ready.
    pub exhausted: bool,
}

impl Outage {
    /// A failure or two, as when a leader moves, is not worth a mention.
    pub(crate) fn of(subject: Subject, trouble: &Trouble) -> Option<Self> {
        let (cause, since_ms) = trouble.cause().filter(|_| trouble.is_exhausted() || trouble.failures() > 2)?;
        Some(Self { subject, cause: cause.to_string(), since_ms, exhausted: trouble.is_exhausted() })
    }

    /// Keeps the gravest and oldest outage of each subject.
    pub(crate) fn condense(outages: &mut Vec<Self>) {
        outages.sort_by_key(|outage| (outage.subject, !outage.exhausted, outage.since_ms));
        outages.dedup_by_key(|outage| outage.subject);
    }
}

impl Status {
    fn new(pipeline: Arc<Pipeline>) -> Self {
        Self {
            counters: Counters::new(&pipeline),
            pipeline,
            phase: Phase::Starting,
            updated_ms: 0,
            partitions: BTreeMap::new(),
            cores: BTreeMap::new(),
            outages: Vec::new(),
            unmatched: None,
            windows: Vec::new(),
            commits: 0,
            commits_failed: 0,
            reloads: 0,
            reloads_failed: 0,
            reload_error: None,
        }
    }

    pub(crate) fn switch_to(&mut self, pipeline: Arc<Pipeline>) {
        self.counters.rearrange(&self.pipeline, &pipeline);
        (self.partitions, self.cores, self.outages, self.unmatched) = Default::default();
        (self.pipeline, self.reload_error) = (pipeline, None);
        self.windows.clear();
        self.reloads += 1;
    }

    pub fn outage_of(&self, subject: Subject) -> Option<&Outage> {
        self.outages.iter().find(|outage| outage.subject == subject)
    }

    /// Takes in the statements that have not matched on one core.
    pub(crate) fn note_unmatched(&mut self, on_core: Vec<(usize, String, Matching)>) {
        self.unmatched.get_or_insert_with(|| on_core.clone()).retain_mut(|(route, statement, matching)| {
            let same = on_core.iter().find(|other| other.0 == *route && other.1 == *statement);
            same.inspect(|other| *matching = other.2.max(*matching)).is_some()
        });
    }

    pub fn unmatched_on(&self, route: usize) -> impl Iterator<Item = &str> {
        self.unmatched
            .iter()
            .flatten()
            .filter(move |(other, _, matching)| *other == route && matching.is_suspect())
            .map(|(_, statement, _)| statement.as_str())
    }

    /// Why the pipeline is not ready, a line for each reason; nothing if it is.
    pub fn unreadiness(&self) -> Vec<String> {
        let outages = self.outages.iter().filter(|outage| outage.exhausted).map(|outage| {
            let since = Timestamp::from_millisecond(outage.since_ms).unwrap_or_default();
            format!("{} has been failing since {since:.0}: {}", self.describe(outage.subject), outage.cause)
        });
        let phase = (!matches!(self.phase, Phase::Running | Phase::Reloading)).then(|| self.phase.as_str().to_owned());
        outages.chain(phase).collect()
    }

    /// Names a thread that no longer runs, by this machine's clock. An outage stops none.
    pub fn hung_thread(&self) -> Option<String> {
        let is_silent =
            |updated_ms: i64| updated_ms > 0 && Timestamp::now().as_millisecond() - updated_ms > SILENCE_MS_MAX;
        let is_working = |cpu: usize| self.partitions.values().any(|shown| shown.cpu == cpu);
        let core = self.cores.iter().find(|(cpu, core)| is_silent(core.updated_ms) && is_working(**cpu));
        let control = is_silent(self.updated_ms).then(|| "the control thread has hung".to_owned());
        control.or(core.map(|(cpu, _)| format!("the worker on CPU {cpu} has hung")))
    }

    /// How many of its offsets a bounded run has got through, and how many it has.
    pub fn progress(&self) -> (u64, u64) {
        let spans =
            self.partitions.values().filter_map(|shown| Some((shown.safe? - shown.start?, shown.end? - shown.start?)));
        spans.fold((0, 0), |sums, (done, total)| {
            (sums.0 + done.max(0).cast_unsigned(), sums.1 + total.max(0).cast_unsigned())
        })
    }

    /// Such as `route "eu"`.
    pub fn describe(&self, subject: Subject) -> String {
        match subject {
            Subject::Source => "the source".to_owned(),
            Subject::Offsets => "the group".to_owned(),
            Subject::Listener => "a listener".to_owned(),
            Subject::Route(route) => format!("route {:?}", self.pipeline.routes[route].name),
        }
    }
}

/// Control writes the status, and any thread may read it. Workers never touch it.
#[derive(Clone)]
pub struct SharedStatus(Arc<Mutex<Status>>);

impl SharedStatus {
    pub fn new(pipeline: Arc<Pipeline>) -> Self {
        Self(Arc::new(Mutex::new(Status::new(pipeline))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Status> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refuse_reload(&self, error: EngineError) {
        tracing::error!("the reload failed, and the old config keeps running: {error}");
        let mut status = self.lock();
        status.reloads_failed += 1;
        status.reload_error = Some(error);
    }
}
