//! Text in, and a pipeline or its mistakes out.

mod amqp;
mod caches;
mod forward;
mod mistakes;
mod reference;
mod secrets;
mod settings;

use std::fs;

use tempfile::TempDir;
use weir_config::{ConfigError, Pipeline};

const MINIMAL: &str = r#"name = "orders-eu"
[clusters.prod]
brokers = "localhost:9092"
[source]
topics = "orders"
[[routes]]
topic = "orders.eu"
"#;

/// A folder with the files that the configs in these tests and in the reference name.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["ca.pem", "client.pem", "client.key", "pii.key", "password", "token"] {
        fs::write(folder.path().join(name), format!("content of {name}\r\n")).unwrap();
    }
    folder
}

fn variable(name: &str) -> Option<String> {
    let value = match name {
        "BROKERS" => "a:1, b:2",
        "STAGE" => "test",
        "TWO" => "2",
        "YES" => "TRUE",
        "EMPTY" => "",
        _ if name.ends_with("_PASSWORD") || name.ends_with("_SECRET") || name.ends_with("_KEY") => "hunter2",
        _ => return None,
    };
    Some(value.to_owned())
}

fn parse(text: &str) -> Result<Pipeline, ConfigError> {
    weir_config::parse(text, folder().path(), &variable)
}

fn mistakes(text: &str) -> String {
    parse(text).expect_err(text).to_string()
}

/// The minimal config, with `lines` added after the line `after`.
fn with(after: &str, lines: &str) -> String {
    assert!(MINIMAL.contains(after));
    MINIMAL.replace(after, &format!("{after}\n{lines}"))
}

fn with_cluster(lines: &str) -> String {
    with(r#"brokers = "localhost:9092""#, lines)
}

/// The minimal config, whose last table is its route, and then `lines`.
fn followed_by(lines: &str) -> String {
    format!("{MINIMAL}{lines}\n")
}
