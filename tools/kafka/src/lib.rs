//! Real Apache Kafka on loopback. It needs Java 25 or later, and Maven 3.10 to fetch each version's jars once.
//!
//! ```no_run
//! use local_kafka::{Options, Tool};
//!
//! let kafka = Options::default().nodes(3).property("log.cleaner.backoff.ms", "200").start()?;
//! kafka.tool(Tool::Topics, ["--create", "--topic", "orders"])?;
//! kafka.kill(2)?;
//! kafka.restart(2)?;
//! println!("{}", kafka.bootstrap());
//! # anyhow::Ok(())
//! ```
//!
//! Brokers end when their [`Cluster`] is dropped or its process dies, however it dies.

mod cluster;
mod jars;
mod options;
mod port;
mod properties;
mod server;
mod tether;
mod tool;

pub use cluster::Cluster;
pub use jars::{QUICK_START, Version, cache_directory, maven_jars};
pub use options::{Listener, Options};
pub use port::Port;
pub use tether::Tethered;
pub use tool::Tool;
