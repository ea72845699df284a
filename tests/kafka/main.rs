//! Black-box tests of the `weir` binary on real Apache Kafka. They are one binary, so that they share their brokers.

mod amqp;
mod audit;
mod brokers;
mod caches;
mod check;
mod dead_letters;
mod exactly_once;
mod fetching;
mod fidelity;
mod forward;
mod gaps;
mod groups;
mod harness;
mod library;
mod lifecycle;
mod memory;
mod middleware;
mod operations;
mod outages;
mod partitioning;
mod producing;
mod routing;
mod sample;
mod security;
mod topics;
mod udfs;
mod windows;

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
const HOUR_MS: i64 = 3_600_000;
/// Holds for every numbered record, but only the record can tell, so no batch is forwarded unread.
const EVERY_NUMBER: &str = "$n >= 0";
