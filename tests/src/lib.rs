//! The harness of the black-box tests: real brokers, the real `weir` binary, and librdkafka to judge the result.
//!
//! Helpers panic when something fails, since a test has nothing better to do with the error.

mod binary;
pub mod chaos;
mod config;
mod group;
mod kafka;
mod proxy;
mod reader;
mod record;
mod redis;
mod scene;
mod segment;
pub mod soak;
mod tally;
mod topic;
mod wait;
mod weir;
mod writer;

pub use binary::{Profile, example_binary, weir_binary};
pub use config::Config;
pub use group::Group;
pub use kafka::{Kafka, Trio};
pub use proxy::{Call, Proxy, Reply};
pub use record::{Record, assert_same, first_arrivals, now_ms, numbered, padded};
pub use redis::Redis;
pub use scene::Scene;
pub use segment::Batch;
pub use tally::Tally;
pub use topic::{Settings, Topic};
pub use wait::{Counter, PATIENCE, eventually, retry, until_still};
pub use weir::{Outcome, Weir};
pub use writer::Writer;
