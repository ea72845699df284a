//! The Forward protocol. `scenarios.py` is a forwarder that shares no code with Weir.

mod collector;
mod forwarder;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use local_kafka::Port;
use serde_json::Value;
use weir_tests::{Config, Kafka, Record, Scene, Weir};

/// A pipeline with no source, from a listener to one topic of one partition.
struct Collector<'k> {
    scene: Scene<'k>,
    port: Port,
}

impl<'k> Collector<'k> {
    fn on(kafka: &'k Kafka) -> Self {
        let scene = Scene::bare_between(kafka, kafka);
        scene.target.create(1, &[]);
        Self { scene, port: Port::free().unwrap() }
    }

    fn config(&self) -> Config {
        Config::default()
            .with(&format!("name = {:?}\nlisteners.forward.listen = {:?}", self.scene.name, self.port.address()))
            .with("retry = { attempts = 100, backoff = '20ms', max_backoff = '500ms' }")
            .cluster("source", &self.scene.target.kafka.brokers())
            .and_route("main", "source", &self.scene.target.name)
    }

    /// With mutual TLS, from a folder of test certificates.
    fn secured(&self, folder: &Path) -> Config {
        let [chain, key, authority] = ["broker.pem", "broker.key", "ca.pem"].map(|name| folder.join(name));
        let files = format!("cert_file = {chain:?}, key_file = {key:?}, client_ca_file = {authority:?}");
        self.config().with(&format!("listeners.forward.tls = {{ {files} }}"))
    }

    fn begin(&self, scenario: &str, arguments: &[&str]) -> Scenario {
        let mut python = Command::new("python3");
        python.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/kafka/forward/scenarios.py"), scenario]);
        python.arg(self.port.number().to_string()).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = python.spawn().expect("python3 is installed");
        Scenario { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    #[track_caller]
    fn play(&self, scenario: &str, arguments: &[&str]) {
        self.begin(scenario, arguments).finish();
    }

    fn values(&self) -> Vec<String> {
        self.scene.target.read().iter().map(|record| record.text().to_owned()).collect()
    }
}

fn json_of(record: &Record) -> Value {
    serde_json::from_str(record.text()).unwrap()
}

#[track_caller]
fn listening(config: &Config) -> Weir {
    let mut weir = config.start();
    weir.until_logged("listening on");
    weir
}

struct Scenario {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Scenario {
    /// Does `action` while the scenario waits for the test.
    #[track_caller]
    fn meanwhile(&mut self, action: impl FnOnce()) {
        assert!(self.output.read_line(&mut String::new()).unwrap() > 0, "the scenario has failed");
        action();
        self.process.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    #[track_caller]
    fn finish(mut self) {
        assert!(self.process.wait().unwrap().success(), "the scenario has failed");
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
