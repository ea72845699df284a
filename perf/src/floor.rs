//! Runs the floor on the source topic's own log files.

use std::fs;

use anyhow::{Context, Result};

use crate::broker::Broker;
use crate::contender::Trial;
use crate::process::Process;
use crate::results::Run;

pub fn measure(broker: &Broker, trial: &Trial, broker_cpu: usize) -> Result<Run> {
    let mut command = trial.command()?;
    command.arg(format!("--broker-cpu={broker_cpu}")).args(broker.segments(trial.source)?);
    Process::spawn(&command, &trial.cpus, &trial.log())?.finish()?;
    let cpu_ns = fs::read_to_string(trial.log())?.trim().parse().context("the floor printed no figure")?;
    Ok(Run { cpu_ns, ..Run::default() })
}
