//! Black-box tests of the `weir` binary on real Apache Kafka. They are one binary, so that they share their brokers.

mod harness;
