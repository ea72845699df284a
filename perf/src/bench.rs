//! Runs the contenders in turn against one broker.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::backlog::{self, Limits};
use crate::broker::{Broker, Topics};
use crate::contender::{Contender, Trial};
use crate::dataset::Dataset;
use crate::forward::{self, Script};
use crate::process::{self, Cpus};
use crate::results::{Field, Run};
use crate::workload::{Condition, Workload};
use crate::{Options, caches, floor, latency, lines, traffic};

/// How long a broker on one CPU takes to compile its busy code. Until then it would slow whoever goes first.
const BROKER_WARM_UP: Duration = Duration::from_secs(45);
/// Small requests take other paths, and the compiler gets little of a CPU that they keep busy. Its pauses would be the tail.
const LATENCY_WARM_UP: Duration = Duration::from_secs(240);

pub struct Bench<'a> {
    options: &'a Options,
    programs: BTreeMap<Contender, PathBuf>,
    cpus: Cpus,
    broker: Broker,
    warm_at: Instant,
    /// The last dataset that was written, and its topic.
    filled: Option<(Dataset, Topics)>,
    /// The last frames that forwarders sent.
    script: Option<Script>,
    pub failures: Vec<String>,
}

impl<'a> Bench<'a> {
    pub fn start(options: &'a Options, workloads: &[Workload], programs: BTreeMap<Contender, PathBuf>) -> Result<Self> {
        let cpus = Cpus::choose()?;
        eprintln!("Starting Kafka on CPU {}; contenders get CPU {}", cpus.broker, cpus.contender);
        process::pin(&[cpus.broker])?;
        let broker = Broker::start(workloads, &options.out)?;
        let warm_at = Instant::now() + BROKER_WARM_UP;
        Ok(Self { options, programs, cpus, broker, warm_at, filled: None, script: None, failures: Vec::new() })
    }

    /// Takes the contenders in turn, round after round, so that a slow spell of the machine falls on all alike.
    pub fn race(&mut self, workload: &Workload) -> Result<Field> {
        let mut field = Field::default();
        let mut contenders: Vec<_> =
            self.programs.keys().copied().filter(|contender| contender.can_run(workload)).collect();
        self.warm_up(workload, &contenders);
        for _ in 0..self.options.runs {
            for &contender in &contenders {
                let name = format!("{:<17} {:<14}", workload.name, contender.title());
                match self.run(workload, contender) {
                    Ok(run) => {
                        eprintln!("{name} {:>8.0} ns of CPU a record", run.cpu_ns);
                        field.0.entry(contender).or_default().0.push(run);
                    }
                    Err(error) => {
                        eprintln!("{name} failed: {error:#}");
                        self.failures.push(format!("{} on {}", contender.title(), workload.name));
                    }
                }
            }
            // Each run meets the broker still deleting the output of the last.
            contenders.reverse();
        }
        Ok(field)
    }

    /// At least one run that does not count, since each workload takes the broker down paths of its own.
    fn warm_up(&mut self, workload: &Workload, contenders: &[Contender]) {
        let warm_at = match workload.condition {
            Condition::FixedRate => Instant::now() + LATENCY_WARM_UP,
            // The broker has much code for these alone.
            Condition::ExactlyOnce | Condition::Tls => Instant::now() + BROKER_WARM_UP,
            _ => self.warm_at,
        };
        for &contender in contenders.iter().filter(|&&contender| contender != Contender::Floor).cycle() {
            // A failure is reported when it comes again in a run that counts.
            if self.run(workload, contender).is_err() || Instant::now() >= warm_at {
                return;
            }
        }
    }

    fn run(&mut self, workload: &Workload, contender: Contender) -> Result<Run> {
        let needs_backlog =
            !matches!(workload.condition, Condition::Lines | Condition::FixedRate | Condition::Forward(_));
        if let Some((_, old)) = self.filled.take_if(|(dataset, _)| !needs_backlog || dataset.source != workload.source)
        {
            self.broker.delete(&old)?;
        }
        let (dataset, source) = match self.filled.take() {
            Some(filled) => filled,
            None => self.prepare(workload, needs_backlog)?,
        };
        let directory = tempfile::tempdir_in(self.broker.directory())?;
        let mut trial = self.trial(workload, contender, &self.programs[&contender], &source, directory.path());
        let _cache = match workload.condition {
            Condition::Lookup(kind) => Some(caches::fill(kind, &self.broker, &dataset, &mut trial, self.cpus.broker)?),
            _ => None,
        };
        self.broker.create(&trial.targets, &[])?;
        let run = match workload.condition {
            _ if contender == Contender::Floor => floor::measure(&self.broker, &trial, self.cpus.broker),
            Condition::Forward(feed) => {
                let script = self.script.take().filter(|script| script.suits(feed));
                let script = script.map_or_else(|| Script::new(&dataset, workload.job, feed.is_typed), Ok)?;
                forward::measure(&self.broker, self.script.insert(script), feed, &trial)
            }
            Condition::Lines => lines::measure(&dataset, &trial),
            Condition::FixedRate => latency::measure(&self.broker, &dataset, &trial),
            _ => backlog::measure(&self.broker, &dataset, &trial, self.limits(&trial)),
        };
        self.broker.delete(&trial.targets)?;
        if needs_backlog {
            self.filled = Some((dataset, source));
        } else {
            self.broker.delete(&source)?;
        }
        run
    }

    /// Fills a topic for each workload, and leaves the rest to the user.
    pub fn hold(&self, workloads: &[Workload]) -> Result<()> {
        for neighbours in workloads.chunk_by(|a, b| a.source == b.source) {
            let (_, source) = self.prepare(&neighbours[0], true)?;
            for workload in neighbours {
                let mut trial = self.trial(workload, Contender::Weir, Path::new("weir"), &source, &self.options.out);
                trial.group = "${GROUP}".into();
                // Each run adds a copy, which must not pile up in memory.
                self.broker.create(&trial.targets, &[("retention.ms", "1000")])?;
                let file = self.options.out.join(format!("{}.toml", workload.name));
                fs::write(&file, trial.weir_config())?;
                println!("GROUP=$RANDOM taskset -c {} weir run --until-end {}", self.cpus.contender, file.display());
            }
        }
        eprintln!("The topics are filled. Interrupt to stop the broker.");
        loop {
            std::thread::park();
        }
    }

    fn prepare(&self, workload: &Workload, needs_backlog: bool) -> Result<(Dataset, Topics)> {
        let records = match workload.condition {
            Condition::FixedRate => latency::RECORDS,
            _ => (f64::from(self.options.records) * workload.source.scale) as usize,
        };
        let dataset = Dataset::new(workload.source, records);
        let source = Topics { names: vec![unique("orders")], partitions: workload.source.partitions };
        self.broker.create(&source, &[])?;
        if needs_backlog {
            traffic::fill(&self.broker, &dataset, &source)?;
        }
        Ok((dataset, source))
    }

    fn trial<'t>(
        &self,
        workload: &'t Workload,
        contender: Contender,
        program: &'t Path,
        source: &'t Topics,
        directory: &Path,
    ) -> Trial<'t> {
        let group = unique("run");
        // MirrorMaker 2 chooses this form of name for itself.
        let target = format!("{group}.{}", source.names[0]);
        let names = match workload.target_count() {
            1 => vec![target],
            count => (0..count).map(|number| format!("{target}.{number}")).collect(),
        };
        let targets = Topics { names, partitions: workload.target_partitions() };
        let (brokers, ca_file) = self.broker.entrance(workload.condition);
        let mut cpus = vec![self.cpus.contender];
        cpus.extend((workload.condition == Condition::TwoWorkers).then_some(self.cpus.broker));
        Trial {
            contender,
            program,
            workload,
            brokers,
            ca_file,
            redis: None,
            group,
            source,
            targets,
            directory: directory.into(),
            cpus,
        }
    }

    fn limits(&self, trial: &Trial) -> Limits {
        let profiler = self.options.profile.then(|| {
            let name = trial.contender.title().to_lowercase().replace(' ', "-");
            let mut perf = Command::new("perf");
            perf.args(["record", "--no-buildid", "-o"])
                .arg(self.options.out.join(format!("{}-{name}.perf", trial.workload.name)));
            perf.arg("-p");
            perf
        });
        Limits { time: Duration::from_secs(self.options.seconds), profiler }
    }
}

fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}
