//! The commands that need no broker, run as a user runs them.

mod caches;
mod commands;
mod manual;
mod middleware;
mod test_command;
mod try_command;
#[cfg(feature = "wasm")]
mod udfs;
mod windows;

use std::fs::{self, File};
use std::process::Command;

use tempfile::TempDir;

const WEIR: &str = env!("CARGO_BIN_EXE_weir");

const HEAD: &str = "name = 'n'\nclusters.local.brokers = 'localhost:9092'\nsource.topics = ['orders', 'refunds']\n";

/// A working directory for `weir`.
struct Folder(TempDir);

#[derive(Debug, PartialEq, Eq)]
struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds `weir.toml`, with a cluster, a source and then `tables`.
    fn with_config(tables: &str) -> Self {
        Self::new().with("weir.toml", format!("{HEAD}{tables}"))
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_remove("WEIR_LOG").env_remove("WEIR_LOG_FORMAT");
        command
    }

    fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.command(WEIR).args(arguments))
    }

    fn feed(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
        let path = self.0.path().join("input");
        fs::write(&path, input).unwrap();
        Run::of(self.command(WEIR).args(arguments).stdin(File::open(path).unwrap()))
    }
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts bad usage or configuration, with a message that holds `cause`.
    #[track_caller]
    fn is_refused(&self, cause: &str) {
        assert_eq!((self.status, self.stdout.as_str()), (2, ""), "{}", self.stderr);
        assert!(self.stderr.contains(cause), "{}", self.stderr);
    }
}
