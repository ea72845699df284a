//! A `weir` process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use local_kafka::{Port, Tethered};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Config, PATIENCE, Profile, eventually, weir_binary};

const LOG_LINES_SHOWN: usize = 60;

/// Dropping it is `kill -9`. The end of its log goes to the test's output, which is shown if the test fails.
pub struct Weir {
    process: Tethered,
    directory: TempDir,
    http: Port,
}

impl Weir {
    /// Runs `weir COMMAND FILE ARGUMENTS`.
    pub fn spawn(command: &str, config: &Config, arguments: &[&str]) -> Self {
        Self::spawn_with(command, config, arguments, &[])
    }

    /// Like [`Self::spawn`], with environment variables.
    pub fn spawn_with(command: &str, config: &Config, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        Self::spawn_through(&[], command, config, arguments, variables)
    }

    /// Like [`Self::spawn_with`], through a `launcher` that executes the command line which follows it.
    pub fn spawn_through(
        launcher: &[&str],
        command: &str,
        config: &Config,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        let (directory, http) = (tempfile::tempdir().unwrap(), Port::free().unwrap());
        let file = write_config(&directory, &http, config);
        let mut words = launcher.iter().map(OsStr::new).chain([weir_binary(Profile::Debug).as_os_str()]);
        let mut weir = Command::new(words.next().unwrap());
        weir.args(words).args(command.split(' ')).arg(file).args(arguments).envs(variables.iter().copied());
        let output = |name| File::create(directory.path().join(name)).unwrap();
        let process = Tethered::spawn(&weir, output("stdout"), output("stderr")).unwrap();
        Self { process, directory, http }
    }

    /// Replaces its file, for a reload.
    pub fn rewrite(&self, config: &Config) {
        write_config(&self.directory, &self.http, config);
    }

    /// Where it serves HTTP.
    pub fn http_address(&self) -> String {
        self.http.address()
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        self.read("stderr")
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    /// Waits until `condition` holds, and fails at once if the process ends first.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        let mut exit = None;
        eventually(what, || {
            exit = self.process.try_wait().unwrap();
            exit.is_some() || condition()
        });
        assert_eq!(exit, None, "weir ended while the test waited for {what}");
    }

    /// Waits until the log holds `text`.
    #[track_caller]
    pub fn until_logged(&mut self, text: &str) {
        let path = self.directory.path().join("stderr");
        self.until(&format!("`{text}` in the log"), || fs::read_to_string(&path).is_ok_and(|log| log.contains(text)));
    }

    /// The most memory that it has had resident.
    pub fn peak_resident_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("weir is running");
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn stop(mut self) -> Outcome {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let start = Instant::now();
        while self.is_running() {
            assert!(start.elapsed() < PATIENCE, "weir did not end");
            thread::sleep(Duration::from_millis(20));
        }
        Outcome { status: self.process.wait().unwrap(), output: self.read("stdout"), log: self.log() }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy_owned(fs::read(self.directory.path().join(name)).unwrap())
    }
}

fn write_config(directory: &TempDir, http: &Port, config: &Config) -> PathBuf {
    let file = directory.path().join("pipeline.toml");
    fs::write(&file, config.with(&format!("http.listen = {:?}", http.address())).text()).unwrap();
    file
}

impl Drop for Weir {
    fn drop(&mut self) {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        for line in &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..] {
            eprintln!("weir[{}] {line}", self.process.id());
        }
    }
}

/// How a `weir` process ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    /// Standard output.
    pub output: String,
    /// Standard error.
    pub log: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "weir ended with {}", self.status);
        self
    }

    #[track_caller]
    pub fn logs(self, text: &str) -> Self {
        assert!(self.log.contains(text), "the log lacks `{text}`");
        self
    }

    /// Checks that the last line with `subject` in it also has `number`, as a whole word.
    #[track_caller]
    pub fn logs_number(self, subject: &str, number: i64) -> Self {
        let line = self.log.lines().rfind(|line| line.contains(subject)).unwrap_or_default();
        let mut words = line.split([' ', ',', ';', '(', ')', '=']).map(|word| word.trim_end_matches([':', '.']));
        assert!(words.any(|word| word == number.to_string()), "the log says nothing of `{subject}` and {number}");
        self
    }

    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        assert!(!self.log.contains(text) && !self.output.contains(text), "weir showed `{text}`");
        self
    }
}
