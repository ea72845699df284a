//! The classic consumer group protocol: what members tell each other, and who gets which partitions.

mod assignor;
mod wire;

pub use assignor::{Candidate, assign};
pub use wire::{Assignment, Subscription};
