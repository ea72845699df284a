//! Child processes that cannot outlive their owner.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// A watcher waits for the owner's end of a pipe to close, then kills its own process group, which holds only itself
/// and the program. Unlike a parent-death signal, this does not fire when the spawning thread ends.
const WATCH_THEN_RUN: &str =
    r#"exec 3<&0; { read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;

/// A process that is killed when this value is dropped, or when the process that holds it dies.
#[derive(Debug)]
pub struct Tethered {
    child: Child,
    _lifeline: Option<ChildStdin>,
}

impl Tethered {
    /// Runs `command`'s program with its arguments, variables and directory, and no standard input.
    pub fn spawn(command: &Command, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> io::Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", WATCH_THEN_RUN, "sh"]).arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        if let Some(directory) = command.get_current_dir() {
            shell.current_dir(directory);
        }
        let mut child = shell.process_group(0).stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn()?;
        Ok(Self { _lifeline: child.stdin.take(), child })
    }

    /// The program's own process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Signals the program, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait()
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // Both fail only if the program is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Removes a directory when dropped, or when its owner dies. A cluster in a `static` is never dropped.
#[derive(Debug)]
pub(crate) struct Sweeper(Child);

impl Sweeper {
    pub(crate) fn new(directory: &Path) -> io::Result<Self> {
        // The second try is for a broker that made a file in the moment before its own watcher killed it.
        Command::new("sh")
            .args(["-c", r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, "sh"])
            .arg(directory)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn the_program_is_killed_when_the_owners_pipe_closes() {
        let mut sleeper = Tethered::spawn(Command::new("sleep").arg("600"), Stdio::null(), Stdio::null()).unwrap();
        sleeper._lifeline = None;
        assert_eq!(sleeper.wait().unwrap().signal(), Some(Signal::KILL.as_raw()));
    }

    #[test]
    fn a_swept_directory_is_removed() {
        let directory = tempfile::tempdir().unwrap();
        drop(Sweeper::new(directory.path()).unwrap());
        assert!(!directory.path().exists());
    }
}
