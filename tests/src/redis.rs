//! A real Redis of one test's own. `redis-cli` is the client that judges it.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;

use local_kafka::{Port, Tethered};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::eventually;

pub struct Redis {
    process: Option<Tethered>,
    arguments: Vec<String>,
    directory: TempDir,
    port: Port,
}

impl Redis {
    /// `arguments` are those of `redis-server`. The default user must stay open.
    pub fn start(arguments: &[&str]) -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), Port::free().unwrap());
        let mut redis =
            Self { process: None, arguments: arguments.iter().map(|&text| text.into()).collect(), directory, port };
        redis.restart();
        redis
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    /// Saves its keys, and ends.
    pub fn stop(&mut self) {
        self.run("SAVE");
        self.process = None;
    }

    /// Starts it on the same port, with the keys that it saved.
    pub fn restart(&mut self) {
        let mut server = Command::new("redis-server");
        server.args(["--bind", "127.0.0.1", "--save", "", "--port", &self.port.number().to_string(), "--dir"]);
        server.arg(self.directory.path()).args(&self.arguments);
        let log = || File::create(self.directory.path().join("log")).unwrap();
        self.process = Some(Tethered::spawn(&server, log(), log()).expect("redis-server is installed"));
        eventually("Redis to start", || self.run("PING") == "PONG");
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.as_mut().expect("it is running").signal(signal).unwrap();
    }

    /// Runs commands, one a line, and gives what they print.
    pub fn run(&self, commands: &str) -> String {
        let mut input = tempfile::tempfile().unwrap();
        writeln!(input, "{commands}").and_then(|()| input.rewind()).unwrap();
        let mut client = Command::new("redis-cli");
        client.args(["-h", "127.0.0.1", "-p", &self.port.number().to_string()]).stdin(input);
        String::from_utf8(client.output().expect("redis-cli is installed").stdout).unwrap().trim().to_owned()
    }

    /// How often it has run a command, named in lower case.
    pub fn calls(&self, command: &str) -> u64 {
        let statistics = self.run("INFO commandstats");
        let rest = statistics.split_once(&format!("cmdstat_{command}:calls="));
        rest.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
    }
}
