//! One Java server, a broker or ZooKeeper, that can be started many times.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;

use crate::Tethered;

/// A start takes a few seconds on an idle machine; this leaves room for a very busy one.
const START_TIME_MAX: Duration = Duration::from_secs(300);
const LOG_LINES_SHOWN: usize = 30;

#[derive(Debug)]
pub(crate) struct Server {
    command: Command,
    log: PathBuf,
    /// What the log says once the server takes requests.
    ready_text: &'static str,
    /// Where the current run begins in the log.
    log_start: usize,
    process: Option<Tethered>,
}

impl Server {
    pub(crate) fn new(command: Command, log: PathBuf, ready_text: &'static str) -> Self {
        Self { command, log, ready_text, log_start: 0, process: None }
    }

    pub(crate) fn log(&self) -> &Path {
        &self.log
    }

    pub(crate) fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Tethered::id)
    }

    /// Does nothing if the server is running.
    pub(crate) fn spawn(&mut self) -> Result<()> {
        if self.process.as_mut().is_some_and(|process| matches!(process.try_wait(), Ok(None))) {
            return Ok(());
        }
        let log = File::options().create(true).append(true).open(&self.log)?;
        self.log_start = usize::try_from(log.metadata()?.len())?;
        self.process = Some(Tethered::spawn(&self.command, log.try_clone()?, log)?);
        Ok(())
    }

    pub(crate) fn wait_until_ready(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_TIME_MAX;
        let process = self.process.as_mut().context("the server is not running")?;
        loop {
            let exit = process.try_wait()?;
            let bytes = fs::read(&self.log)?;
            let log = String::from_utf8_lossy(bytes.get(self.log_start..).unwrap_or_default());
            let failure = match exit {
                Some(status) => format!("ended ({status})"),
                None if log.contains(self.ready_text) => return Ok(()),
                None if Instant::now() > deadline => format!("was not ready after {START_TIME_MAX:?}"),
                None => {
                    thread::sleep(Duration::from_millis(100));
                    continue;
                }
            };
            let lines: Vec<_> =
                log.lines().filter(|line| !line.contains(" INFO ") && !line.starts_with('\t')).collect();
            let last_lines = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            bail!("Kafka, which needs Java 25 or later, {failure}. Its warnings:\n{last_lines}");
        }
    }

    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        Ok(self.process.as_mut().context("the server is not running")?.signal(signal)?)
    }

    /// Sends `signal` and waits for the end. Does nothing if the server is not running.
    pub(crate) fn end(&mut self, signal: Signal) -> Result<()> {
        if let Some(mut process) = self.process.take() {
            process.signal(signal)?;
            process.wait()?;
        }
        Ok(())
    }
}
