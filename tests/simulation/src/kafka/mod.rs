//! A model of a Kafka cluster that speaks the wire protocol.
//!
//! Every broker holds a replica of every partition, and all of them share one [`State`].

pub mod batch;
mod cluster;
mod codec;
mod commits;
mod fetch;
mod fetch_sessions;
mod groups;
mod hooks;
pub mod legacy;
mod log;
mod metadata;
mod offsets;
mod produce;
mod producers;
mod profile;
mod server;
mod state;
mod topics;
mod transactions;

pub use batch::{Batch, Producer, Record};
pub use cluster::Cluster;
pub use codec::Codec;
pub use hooks::{Call, Verdict};
pub use log::Log;
pub use profile::Profile;
pub use state::{Event, State, TopicPartition};
