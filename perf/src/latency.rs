//! Times each record from its arrival in the source to its arrival in the target, at a fixed rate.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use rdkafka::Message;
use rustix::process::Signal;

use crate::broker::{Broker, TIMEOUT, Topics};
use crate::check::Checker;
use crate::contender::Trial;
use crate::dataset::{Dataset, RUN_RECORDS};
use crate::process::Process;
use crate::results::Run;
use crate::traffic::{self, Writer};

const RECORDS_PER_SECOND: usize = 10_000;
const WARM_UP_RECORDS: usize = 2 * RECORDS_PER_SECOND;
pub const RECORDS: usize = WARM_UP_RECORDS + 5 * RECORDS_PER_SECOND;
/// The first of these to come through shows that the contender is up.
const PRIMER_RECORDS: usize = 100;
const QUANTILES: [f64; 3] = [0.5, 0.99, 0.999];

/// The source must be empty.
pub fn measure(broker: &Broker, dataset: &Dataset, trial: &Trial) -> Result<Run> {
    let mut process = Process::spawn(&trial.command()?, &trial.cpus, &trial.log())?;
    let is_over = AtomicBool::new(false);
    let arrivals = |topics| arrivals(broker, topics, dataset.records, &is_over);
    let (cpu_time, in_source, in_target) = thread::scope(|scope| {
        let readers = [trial.source, &trial.targets].map(|topics| scope.spawn(move || arrivals(topics)));
        let cpu_time = feed(broker, dataset, trial, &mut process);
        is_over.store(true, Ordering::Relaxed);
        let [in_source, in_target] = readers.map(|reader| reader.join().expect("a reader panicked"));
        anyhow::Ok((cpu_time?, in_source?, in_target?))
    })?;
    let peak_bytes = process.peak_bytes();
    process.stop(Signal::TERM)?;

    let mut checker = Checker::new(dataset, trial.workload, &trial.targets.names, trial.contender.fidelity());
    traffic::read_all(broker, &trial.targets, &mut checker)?;
    checker.ensure_complete()?;

    let mut histogram = Histogram::<u64>::new(3)?;
    for index in (WARM_UP_RECORDS..dataset.records).filter(|&index| dataset.target(index, trial.workload.job).is_some())
    {
        let (source, target) = in_source[index].zip(in_target[index]).context("a record was not seen arriving")?;
        histogram.record(target.saturating_duration_since(source).as_micros() as u64)?;
    }
    Ok(Run {
        cpu_ns: cpu_time.as_nanos() as f64 / (dataset.records - WARM_UP_RECORDS) as f64,
        peak_bytes,
        records: dataset.records,
        latency_us: Some(QUANTILES.map(|quantile| histogram.value_at_quantile(quantile))),
        ..Run::default()
    })
}

/// Sends on a schedule that never waits for the contender, so a stall counts against every record that it delays.
/// Gives the contender's CPU time after warm-up.
fn feed(broker: &Broker, dataset: &Dataset, trial: &Trial, process: &mut Process) -> Result<Duration> {
    let wait_for = |records, process: &mut Process| {
        let deadline = Instant::now() + TIMEOUT;
        while broker.record_count(&trial.targets)? < records {
            process.ensure_running()?;
            ensure!(Instant::now() < deadline, "it stalled:\n{}", process.log_end());
            sleep(Duration::from_millis(20));
        }
        Ok(())
    };
    let mut writer = Writer::new(broker, dataset, &trial.source.names[0], Duration::from_millis(1))?;
    (0..PRIMER_RECORDS).try_for_each(|index| writer.send(index))?;
    wait_for(1, process)?;

    let start = Instant::now();
    let mut warm_cpu_time = Duration::ZERO;
    for index in PRIMER_RECORDS..dataset.records {
        if index.is_multiple_of(RUN_RECORDS) {
            let due = start + Duration::from_secs_f64((index - PRIMER_RECORDS) as f64 / RECORDS_PER_SECOND as f64);
            sleep(due.saturating_duration_since(Instant::now()));
        }
        if index == WARM_UP_RECORDS {
            warm_cpu_time = process.cpu_time(trial.contender.is_jvm())?;
        }
        writer.send(index)?;
    }
    let cpu_time = process.cpu_time(trial.contender.is_jvm())? - warm_cpu_time;
    writer.finish()?;
    wait_for(dataset.output_count(trial.workload.job), process)?;
    Ok(cpu_time)
}

/// When each record, by index, reached a consumer of `topics`.
fn arrivals(broker: &Broker, topics: &Topics, records: usize, is_over: &AtomicBool) -> Result<Vec<Option<Instant>>> {
    let consumer = traffic::reader(broker, topics, false)?;
    let mut arrivals = vec![None; records];
    loop {
        let was_over = is_over.load(Ordering::Relaxed);
        match consumer.poll(Duration::from_millis(300)) {
            Some(record) => {
                let index = Dataset::index_of(record?.payload().unwrap_or_default());
                *index.and_then(|index| arrivals.get_mut(index)).context("a record has no id")? = Some(Instant::now());
            }
            None if was_over => return Ok(arrivals),
            None => {}
        }
    }
}
