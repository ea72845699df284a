//! Connections to Kafka brokers: TCP, TLS, version negotiation, login, and pipelined requests.
//!
//! A connection belongs to one thread and reaches the world only through [`Host`](crate::host::Host). It knows nothing
//! of what requests mean, and retries none: any fault closes it and fails every call that is under way.

mod acceptor;
mod connection;
mod dialer;
mod error;
mod inbox;
mod login;
mod peer;
mod pump;
#[cfg(test)]
mod tests;
mod tls;
mod wire;

pub(crate) use acceptor::{Acceptor, Secured};
pub use connection::Connection;
pub use dialer::Dialer;
pub use error::NetError;
pub(crate) use peer::{connect, explain, secure};
pub use wire::Part;
