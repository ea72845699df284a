//! What a running pipeline says about itself.

mod counters;
mod status;

pub use counters::{ClusterCounters, Counters, LATENCY_BUCKETS_MS, Latencies, RouteCounters, TopicCounters};
pub(crate) use status::SharedStatus;
pub use status::{CoreStatus, MemoryUse, Outage, PartitionStatus, Phase, Status, Subject};
