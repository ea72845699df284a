//! Kafka's wire formats and client state machines. Nothing here touches a socket, a thread or the clock.

pub mod batch;
mod code;
pub mod fetch;
pub mod frame;
pub mod group;
pub mod metadata;
pub mod produce;
pub mod sasl;
mod topic;
pub mod versions;

pub use code::{Class, Code};
pub use topic::{TopicPartition, by_topic, text};
