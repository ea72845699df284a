//! Writing partitions exactly once and in order, whatever happens to requests on the way.

mod partition;
mod request;

#[cfg(test)]
mod tests;

pub use partition::{Identity, Outcome, PartitionProducer, Refusal, Sequence, Verdict};
pub use request::{Acks, Attempt, encode_request, outcome_of};
