//! A deterministic simulation: the real engine, on a simulated host, against a model of Kafka.

pub mod kafka;
pub mod runtime;
pub mod world;
