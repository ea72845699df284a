//! Times a contender on a file of JSON Lines, start-up included.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::check::Checker;
use crate::contender::Trial;
use crate::dataset::Dataset;
use crate::process::Process;
use crate::results::Run;
use crate::workload::Job;

#[derive(Deserialize)]
struct Line<'a> {
    topic: &'a str,
    #[serde(borrow)]
    value: &'a RawValue,
}

pub fn measure(dataset: &Dataset, trial: &Trial) -> Result<Run> {
    let (input, output) = (trial.directory.join("input.jsonl"), trial.directory.join("output.jsonl"));
    write_input(dataset, &input)?;
    let contender = trial.command()?;
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"exec "$@" <"$INPUT" >"$OUTPUT""#, "sh"]).env("INPUT", &input).env("OUTPUT", &output);
    shell.arg(contender.get_program()).args(contender.get_args());

    let (start, cpu_us_before) = (Instant::now(), children_cpu_us()?);
    let peak_bytes = Process::spawn(&shell, &trial.cpus, &trial.log())?.finish()?;
    let (elapsed, cpu_us) = (start.elapsed(), children_cpu_us()? - cpu_us_before);

    let mut checker = Checker::new(dataset, trial.workload, &trial.targets.names, trial.contender.fidelity());
    let printed = fs::read_to_string(output)?;
    for line in printed.lines() {
        let line: Line = serde_json::from_str(line)?;
        checker.value(line.topic, line.value.get().as_bytes())?;
    }
    checker.ensure_complete()?;
    Ok(Run {
        cpu_ns: cpu_us as f64 * 1000.0 / dataset.records as f64,
        records_per_second: Some(dataset.records as f64 / elapsed.as_secs_f64()),
        peak_bytes,
        output_bytes: Some(printed.len() as f64 / checker.count() as f64),
        records: dataset.records,
        ..Run::default()
    })
}

fn write_input(dataset: &Dataset, path: &Path) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    let mut value = Vec::new();
    for index in 0..dataset.records {
        file.write_all(dataset.value(index, Job::Copy, &mut value))?;
        file.write_all(b"\n")?;
    }
    Ok(file.flush()?)
}

/// The CPU time of the child processes that have ended.
fn children_cpu_us() -> Result<i64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds())
}
