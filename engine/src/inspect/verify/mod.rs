//! Audits the targets against the source and today's rules.
//!
//! Both sides are reduced to fingerprints of 64 bytes a record and sorted on disk, so memory does not grow with the
//! topics, and no content is written anywhere.

mod compare;
mod gather;
mod sorter;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use weir_config::{Delivery, Pipeline};
use weir_kafka::TopicPartition;

pub use compare::Fate;
use compare::{Found, Place, compare};
use gather::Audit;

use crate::control::{connect, require_source};
use crate::plan::Plan;
use crate::{EngineError, ErrorKind, Extent};

/// How many records of each kind of fault are pointed out, for each topic.
const EXAMPLES_MAX: usize = 5;

/// How far an audit has got: a stage, and the offsets done and to do in it.
pub type Progress = Box<dyn FnMut(&'static str, u64, u64) + Send>;

#[derive(Debug, Default)]
pub struct Verification {
    pub targets: Vec<TargetReport>,
    /// Routes that aggregate, or whose result depends on the time of processing.
    pub unverifiable: Vec<usize>,
    /// Records whose rules fail today, and which have no dead letter.
    pub failing: u64,
    /// Of the missing records, those that the pipeline has not reached yet.
    pub uncommitted: u64,
}

#[derive(Debug)]
pub struct TargetReport {
    pub cluster: usize,
    /// `None` for dead-lettered records whose topic could not be worked out.
    pub topic: Option<Arc<str>>,
    pub counts: BTreeMap<Fate, u64>,
    pub examples: Vec<Example>,
}

#[derive(Debug)]
pub struct Example {
    pub fate: Fate,
    pub source: Option<(TopicPartition, i64)>,
    pub target: Option<(TopicPartition, i64)>,
}

impl Verification {
    pub fn count(&self, fate: Fate) -> u64 {
        self.targets.iter().filter_map(|target| target.counts.get(&fate)).sum()
    }

    /// Whether the targets hold what `delivery` promises.
    pub fn passes(&self, delivery: Delivery) -> bool {
        let faults = [Fate::Missing, Fate::Reordered, Fate::Different].into_iter();
        faults.chain((delivery == Delivery::ExactlyOnce).then_some(Fate::Repeated)).all(|fault| self.count(fault) == 0)
    }
}

/// Checks the source records with a timestamp in `times`, or all of them. It writes and commits nothing.
pub fn verify(pipeline: &Pipeline, times: Option<Range<i64>>, progress: Progress) -> Result<Verification, EngineError> {
    require_source(pipeline, "verifying")?;
    let pipeline = Arc::new(pipeline.clone());
    super::block_on(async move |host| {
        let (plan, clients) =
            connect(&host, pipeline.clone(), Extent::UntilEnd, Plan::used_clusters(&pipeline)).await?;
        // Six sorts at most are alive at once.
        let sort_bytes = (pipeline.engine.memory_bytes / 8).min(16 << 20);
        let mut audit = Audit::new(plan, clients, times, sort_bytes, progress).await?;
        let expected = audit.read_source().await?;
        let actual = audit.read_targets().await?;

        let Audit { mut report, logs, committed, mut progress, .. } = audit;
        progress("comparing", 0, 0);
        let mut note = |Found { fate, target, source, written }| {
            let name = |place: Place| (logs[place.log as usize].clone(), place.offset);
            let target = &mut report.targets[target as usize];
            let count = target.counts.entry(fate).or_default();
            *count += 1;
            if (Fate::Missing..=Fate::Different).contains(&fate) && *count <= EXAMPLES_MAX as u64 {
                target.examples.push(Example { fate, source: source.map(name), target: written.map(name) });
            }
            let is_ahead =
                |place: Place| committed.get(&logs[place.log as usize]).is_some_and(|&offset| place.offset >= offset);
            report.uncommitted += u64::from(fate == Fate::Missing && source.is_some_and(is_ahead));
        };
        let sorted = expected.finish().and_then(|expected| Ok((expected, actual.finish()?)));
        sorted
            .and_then(|(expected, actual)| compare(expected, actual, sort_bytes, &mut note))
            .map_err(scratch_error)?;
        Ok(report)
    })
}

fn scratch_error(error: std::io::Error) -> EngineError {
    let folder = sorter::scratch_folder();
    let fix = "set TMPDIR to a folder with room for 250 bytes a record";
    EngineError::new(ErrorKind::Setup, format_args!("cannot sort in {}: {error}; {fix}", folder.display()))
}
