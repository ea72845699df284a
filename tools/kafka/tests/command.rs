//! `cargo kafka`, as a user runs it.

use std::net::TcpStream;
use std::process::{self, Command, Output};
use std::thread;
use std::time::Duration;

/// A cluster's name. Dropping it stops the cluster, even if the test fails.
struct Named(String);

impl Named {
    fn run(&self, arguments: &[&str]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_local-kafka")).args(["--name", &self.0]).args(arguments).output().unwrap()
    }

    fn succeed(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        self.run(&["stop"]);
    }
}

#[test]
fn a_cluster_serves_from_start_until_stop() {
    let kafka = Named(format!("test-{}", process::id()));
    let address = kafka.succeed(&["start", "--port", "0"]);
    assert_eq!(kafka.succeed(&["status"]), address);
    assert!(String::from_utf8_lossy(&kafka.run(&["start", "--port", "0"]).stderr).contains("already running"));
    assert_eq!(kafka.succeed(&["tool", "topics", "--create", "--topic", "orders"]), "Created topic orders.");

    kafka.succeed(&["stop"]);
    assert_eq!(kafka.run(&["status"]).status.code(), Some(1));
    let mut tries = (0..600).inspect(|_| thread::sleep(Duration::from_millis(100)));
    assert!(tries.any(|_| TcpStream::connect(&address).is_err()), "the broker outlived its owner");
}
