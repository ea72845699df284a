//! A contender's process: pinned, metered and always ended.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use local_kafka::Tethered;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;
use rustix::process::Signal;

const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const FINISH_TIMEOUT: Duration = Duration::from_secs(600);
const THIS_THREAD: Pid = Pid::from_raw(0);

/// The two CPUs in use. The harness shares the broker's.
#[derive(Clone, Copy)]
pub struct Cpus {
    pub contender: usize,
    pub broker: usize,
}

impl Cpus {
    pub fn choose() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        let (contender, broker) = cpus.next().zip(cpus.next()).context("the harness needs two CPUs")?;
        Ok(Self { contender, broker })
    }
}

/// Pins this thread, and every thread and process that it starts from now on.
pub fn pin(cpus: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu))?;
    Ok(sched_setaffinity(THIS_THREAD, &set)?)
}

pub struct Process {
    child: Tethered,
    log: PathBuf,
}

impl Process {
    /// Output goes to `log`, whose end is quoted if the process fails.
    pub fn spawn(command: &Command, cpus: &[usize], log: &Path) -> Result<Self> {
        let (stdout, stderr) = File::create(log).and_then(|file| Ok((file.try_clone()?, file)))?;
        let own_cpus = sched_getaffinity(THIS_THREAD)?;
        pin(cpus)?;
        let child = Tethered::spawn(command, stdout, stderr);
        sched_setaffinity(THIS_THREAD, &own_cpus)?;
        Ok(Self { child: child.with_context(|| format!("cannot start {:?}", command.get_program()))?, log: log.into() })
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// User and system time of every thread, less that of a JVM's compilers, whose work is warm-up whenever it happens.
    pub fn cpu_time(&self, is_jvm: bool) -> Result<Duration> {
        let compiling = if is_jvm { self.compiler_time()? } else { Duration::ZERO };
        Ok(Duration::from(ClockId::pid_cpu_clock_id(self.id())?.now()?).saturating_sub(compiling))
    }

    fn compiler_time(&self) -> Result<Duration> {
        let mut ticks = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.id()))? {
            let stat = fs::read_to_string(thread?.path().join("stat")).unwrap_or_default();
            if let Some((_, fields)) = stat.split_once("CompilerThre) ") {
                // utime and stime, the 14th and 15th fields, in hundredths of a second.
                ticks += fields.split(' ').skip(11).take(2).flat_map(str::parse::<u64>).sum::<u64>();
            }
        }
        Ok(Duration::from_millis(ticks * 10))
    }

    /// The most memory that has been resident; `None` once the process has ended.
    pub fn peak_bytes(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? * 1024)
    }

    fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!("it ended early ({status}):\n{}", self.log_end()),
            None => Ok(()),
        }
    }

    pub fn log_end(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(12)..].join("\n")
    }

    /// Waits for a program that ends by itself, and gives its peak memory.
    pub fn finish(mut self) -> Result<Option<u64>> {
        let deadline = Instant::now() + FINISH_TIMEOUT;
        let mut peak_bytes = None;
        loop {
            peak_bytes = peak_bytes.max(self.peak_bytes());
            if let Some(status) = self.exit_status()? {
                ensure!(status.success(), "it failed ({status}):\n{}", self.log_end());
                return Ok(peak_bytes);
            }
            ensure!(Instant::now() < deadline, "it did not finish in {FINISH_TIMEOUT:?}");
            sleep(Duration::from_millis(2));
        }
    }

    pub fn stop(mut self, signal: Signal) -> Result<()> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        self.child.signal(signal)?;
        while self.exit_status()?.is_none() {
            ensure!(Instant::now() < deadline, "it ignored {signal:?} for {STOP_TIMEOUT:?}");
            sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}
