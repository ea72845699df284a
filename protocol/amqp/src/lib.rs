//! AMQP 1.0 for a server, with no sockets and no clock: the type system, the performatives, the life cycles of
//! connections, sessions and links, selectors, and the mapping between messages and records.

pub mod connection;
mod error;
pub mod frame;
pub mod message;
pub mod performative;
pub mod selector;
pub mod tag;
pub mod terminus;
pub mod types;

pub use error::{Error, condition};
