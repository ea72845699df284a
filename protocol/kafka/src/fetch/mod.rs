//! Reading partitions: what to ask for, and what an answer holds.

mod committed;
mod session;

pub use committed::{CommittedBatches, Fetched};
pub use session::{FetchLimits, FetchSession, Wanted, versions};
