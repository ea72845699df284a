//! Makes positions durable: in the group's offsets, or in transactions together with the records.

mod committer;
mod shard;
mod store;
mod transactor;

pub use committer::Committer;
pub use shard::{WINDOWS_SHARD, shard_of, transactional_id};
pub use store::{apply_start, read_checkpoints, stored_positions};
pub use transactor::{Transactor, new_identity};
