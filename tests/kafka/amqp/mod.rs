//! `[listeners.amqp]`, driven by Qpid Proton for Python, Qpid ProtonJ2 and frames built by hand. The clients' side of
//! each test is a function in `clients/`.

mod logins;
mod receiving;
mod sending;

use std::fs::{self, File};
use std::process::Command;

use local_kafka::{Port, Tethered};
use tempfile::TempDir;
use weir_tests::{Config, Group, Kafka, Scene, Weir, eventually};

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kafka/amqp/clients");

/// A listener whose addresses are the scene's topics, with `NAME.in` created.
struct Listener {
    scene: Scene<'static>,
    port: Port,
    config: Config,
}

impl Listener {
    fn new(partitions: i32) -> Self {
        let scene = Scene::bare_between(Kafka::source(), Kafka::source());
        scene.source.create(partitions, &[]);
        let config = Config::default()
            .with(&format!(
                "name = {:?}\nretry = {{ attempts = 100, backoff = '20ms', max_backoff = '500ms' }}",
                scene.name
            ))
            .cluster("source", &scene.source.kafka.brokers())
            .with(&format!("listeners.amqp.addresses = [{{ address = '{}.*', start = 'earliest' }}]", scene.name))
            .with("listeners.amqp.anonymous = true");
        Self { scene, port: Port::free().unwrap(), config }
    }

    /// Adds keys to `[listeners.amqp]`.
    fn with(mut self, keys: &str) -> Self {
        self.config = self.config.with(&format!("[listeners.amqp]\n{keys}"));
        self
    }

    fn start(&self) -> Weir {
        self.start_at(&self.port, "")
    }

    /// Starts an instance with keys of its own, and waits until it is ready.
    fn start_at(&self, port: &Port, keys: &str) -> Weir {
        let mut weir = self.config.with(&format!("[listeners.amqp]\nlisten = {:?}\n{keys}", port.address())).start();
        until_ready(&mut weir);
        weir
    }

    fn spawn(&self, scenario: &str, arguments: &[&str]) -> Client {
        self.spawn_at(&[&self.port], scenario, arguments)
    }

    fn spawn_at(&self, ports: &[&Port], scenario: &str, arguments: &[&str]) -> Client {
        let ports: Vec<_> = ports.iter().map(|port| port.number().to_string()).collect();
        // Debian's own Python is the one that has Debian's Proton.
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-B", &format!("{CLIENTS}/run.py"), scenario, &ports.join(","), &self.scene.source.name]);
        Client::spawn(python.args(arguments))
    }

    /// Gives the lines that the scenario printed.
    #[track_caller]
    fn run(&self, scenario: &str) -> Vec<String> {
        self.spawn(scenario, &[]).finish()
    }

    /// The group of `NAME.in`'s queue.
    fn queue(&self) -> Group<'static> {
        Group::new(&format!("amqp.{}", self.scene.source.name), &self.scene.source)
    }
}

fn until_ready(weir: &mut Weir) {
    let address = weir.http_address();
    weir.until("readiness", || crate::operations::get(&address, "/ready").0 == 200);
}

/// A client's process. Dropping it is `kill -9`.
struct Client {
    process: Tethered,
    directory: TempDir,
}

impl Client {
    fn spawn(command: &Command) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let output = |name| File::create(directory.path().join(name)).unwrap();
        Self { process: Tethered::spawn(command, output("stdout"), output("stderr")).unwrap(), directory }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }

    fn lines(&self) -> Vec<String> {
        self.read("stdout").split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
    }

    /// Waits until `condition` holds of its lines, and fails at once if it ends first.
    #[track_caller]
    fn until(&mut self, what: &str, mut condition: impl FnMut(&[String]) -> bool) {
        eventually(what, || self.process.try_wait().unwrap().is_some() || condition(&self.lines()));
        assert!(condition(&self.lines()), "the client ended before {what}:\n{}", self.read("stderr"));
    }

    #[track_caller]
    fn until_it_says(&mut self, line: &str) {
        self.until(&format!("`{line}`"), |lines| lines.iter().any(|said| said == line));
    }

    #[track_caller]
    fn finish(mut self) -> Vec<String> {
        eventually("the client to end", || self.process.try_wait().unwrap().is_some());
        assert!(self.process.wait().unwrap().success(), "the client failed:\n{}", self.read("stderr"));
        self.lines()
    }
}
