//! A named cluster, owned by a process that outlives the command that started it.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use local_kafka::{Options, cache_directory};
use rustix::process::{Pid, Signal, kill_process};

/// A file that the owner keeps locked, so a stale one is never believed. Its first line is the owner's process id, and
/// its second the brokers' addresses, once they serve.
pub struct Slot {
    name: String,
    path: PathBuf,
}

impl Slot {
    pub fn named(name: &str) -> Result<Self> {
        Ok(Self { name: name.into(), path: cache_directory()?.join(format!("{name}.cluster")) })
    }

    /// Runs the cluster until this process is signalled. The brokers are tethered to it.
    pub fn serve(&self, options: Options) -> Result<()> {
        let mut file = self.open()?;
        ensure!(
            try_lock(&file)?,
            "the cluster `{}` is already running; stop it, or give this one another --name and --port",
            self.name
        );
        file.set_len(0)?;
        writeln!(file, "{}", process::id())?;
        let cluster = options.start()?;
        writeln!(file, "{}", cluster.bootstrap())?;
        println!("{}", cluster.bootstrap());
        loop {
            thread::park();
        }
    }

    /// Repeats this command with `--foreground` in a process of its own, and returns the addresses that it prints.
    pub fn start(&self) -> Result<String> {
        let mut owner = Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .arg("--foreground")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        if let Some(line) = owner.stdout.take().and_then(|output| BufReader::new(output).lines().next()) {
            return Ok(line?);
        }
        let complaint = owner.wait_with_output()?.stderr;
        bail!("{}", String::from_utf8_lossy(&complaint).trim().trim_start_matches("error: "))
    }

    pub fn stop(&self) -> Result<()> {
        let Some(state) = self.state()? else {
            eprintln!("The cluster `{}` is not running.", self.name);
            return Ok(());
        };
        let owner = state.lines().next().and_then(|line| Pid::from_raw(line.parse().ok()?));
        kill_process(owner.context("the cluster is only just starting; try again")?, Signal::TERM)?;
        self.open()?.lock()?;
        Ok(fs::remove_file(&self.path)?)
    }

    pub fn bootstrap(&self) -> Result<String> {
        let state = self.state()?;
        let state =
            state.with_context(|| format!("the cluster `{}` is not running; see `cargo kafka start`", self.name))?;
        Ok(state.lines().nth(1).context("the cluster is still starting")?.to_owned())
    }

    /// The file's text, if it has a living owner.
    fn state(&self) -> Result<Option<String>> {
        let mut file = self.open()?;
        if try_lock(&file)? {
            return Ok(None);
        }
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        Ok(Some(text))
    }

    fn open(&self) -> Result<File> {
        let file = File::options().create(true).read(true).append(true).open(&self.path);
        file.with_context(|| format!("cannot open {}", self.path.display()))
    }
}

fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
