//! Times a contender as it works through a filled topic.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::broker::{Broker, TIMEOUT};
use crate::check::Checker;
use crate::contender::Trial;
use crate::dataset::Dataset;
use crate::process::Process;
use crate::results::Run;
use crate::traffic;
use crate::workload::{Condition, Job};

/// The measured part of a run, as shares of its output. Work is in flight at both ends, so that it cancels out.
const WINDOW: [f64; 2] = [0.2, 0.75];
const JVM_WINDOW: [f64; 2] = [0.5, 0.9];

#[derive(Clone, Copy)]
struct Sample {
    written: usize,
    cpu_time: Duration,
    at: Instant,
}

pub struct Limits {
    /// A contender that has been writing for this long is stopped, and judged on what it wrote.
    pub time: Duration,
    pub profiler: Option<Command>,
}

pub fn measure(broker: &Broker, dataset: &Dataset, trial: &Trial, limits: Limits) -> Result<Run> {
    let mut checker = Checker::new(dataset, trial.workload, &trial.targets.names, trial.contender.fidelity());
    let expected = checker.expected();
    let start = Sample { written: 0, cpu_time: Duration::ZERO, at: Instant::now() };
    let mut process = Process::spawn(&trial.command()?, &trial.cpus, &trial.log())?;
    let profiler = limits.profiler.map(|mut command| {
        // perf misses a thread that starts while it attaches.
        watch(broker, trial, &mut process, 1, limits.time)?;
        command.arg(process.id().to_string());
        Process::spawn(&command, &trial.cpus, &trial.directory.join("profiler.log"))
    });
    let samples = watch(broker, trial, &mut process, expected, limits.time)?;
    let last = *samples.last().context("nothing was written")?;
    if let Some(profiler) = profiler {
        profiler?.stop(Signal::INT)?;
    }
    if trial.workload.condition == Condition::ExactlyOnce {
        // Markers count as offsets, so the last few records may be still to come.
        sleep(Duration::from_millis(1200));
    }
    let peak_bytes = process.peak_bytes().context("it ended early")?;
    process.stop(Signal::TERM)?;

    traffic::read_all(broker, &trial.targets, &mut checker)?;
    if last.written >= expected {
        checker.ensure_complete()?;
    }

    let inputs = |outputs: usize| outputs as f64 * dataset.records as f64 / expected as f64;
    let [from, to] = match trial.contender.is_jvm() {
        true => window(&samples, JVM_WINDOW)?,
        // A result waits for every partition, so the output says little of how much has been read.
        false if trial.workload.job == Job::Windows => [start, last],
        false => window(&samples, WINDOW)?,
    };
    let measured = inputs(to.written - from.written);
    Ok(Run {
        cpu_ns: (to.cpu_time - from.cpu_time).as_nanos() as f64 / measured,
        cpu_ns_with_start_up: Some(last.cpu_time.as_nanos() as f64 / inputs(last.written)),
        records_per_second: Some(measured / (to.at - from.at).as_secs_f64()),
        peak_bytes: Some(peak_bytes),
        output_bytes: Some(broker.stored_bytes(&trial.targets)? as f64 / checker.count() as f64),
        records: inputs(checker.count()).round() as usize,
        latency_us: None,
    })
}

/// Takes a sample whenever the targets have grown.
fn watch(
    broker: &Broker,
    trial: &Trial,
    process: &mut Process,
    expected: usize,
    time: Duration,
) -> Result<Vec<Sample>> {
    // Asking costs the broker's CPU in proportion to the partitions.
    let interval = Duration::from_millis(10 + (trial.targets.names.len() * trial.targets.partitions) as u64 / 10);
    let started = Instant::now();
    let mut samples: Vec<Sample> = Vec::new();
    loop {
        sleep(interval);
        process.ensure_running()?;
        let written = broker.record_count(&trial.targets)?;
        let (before, since) = samples.last().map_or((0, started), |last| (last.written, last.at));
        ensure!(since.elapsed() < TIMEOUT, "it stalled at {written} of {expected} records:\n{}", process.log_end());
        if written > before {
            samples.push(Sample { written, cpu_time: process.cpu_time(trial.contender.is_jvm())?, at: Instant::now() });
            if written >= expected || samples[0].at.elapsed() > time {
                return Ok(samples);
            }
        }
    }
}

/// The samples nearest to two shares of the output.
fn window(samples: &[Sample], shares: [f64; 2]) -> Result<[Sample; 2]> {
    let total = samples.last().map_or(0, |last| last.written) as f64;
    let nearest = |share: f64| samples.iter().min_by_key(|sample| sample.written.abs_diff((total * share) as usize));
    match shares.map(nearest) {
        [Some(&from), Some(&to)] if from.written < to.written => Ok([from, to]),
        _ => anyhow::bail!("the run was too short to measure; raise --records"),
    }
}
