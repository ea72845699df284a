//! What a running pipeline says about itself.

mod counters;
pub(crate) mod prometheus;
mod snapshot;
mod status;

pub use counters::{
    CacheCounters, ClusterCounters, Counters, LATENCY_BUCKETS_MS, Latencies, ListenerCounters, MiddlewareCounters,
    RouteCounters, TopicCounters,
};
pub use snapshot::{CacheSnapshot, CoreSnapshot, PartitionSnapshot, Problem, RouteSnapshot, Snapshot, SourceSnapshot};
pub(crate) use status::SharedStatus;
pub use status::{CoreStatus, MemoryUse, Outage, PartitionStatus, Phase, Status, Subject, WindowStatus};
