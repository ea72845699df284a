//! DeltaZulu.Forward, wire version 1: a forwarder sends batches of logs, and a collector acknowledges each once it is
//! durable. Nothing here touches a socket, a thread or the clock.

pub mod body;
pub mod collector;
pub mod forwarder;
pub mod frame;
mod output;
pub mod pack;
mod reader;
mod schemas;
pub mod typed;

#[cfg(test)]
mod tests;

pub use output::Output;
pub use reader::FrameReader;
pub use schemas::Schemas;

/// Why a connection cannot go on. It never holds any of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("a frame has the unknown type {0}, so the peer does not speak Forward, or only one side uses TLS")]
    Type(u8),
    #[error("a frame has wire version {0}, and only 1 is known")]
    Version(u16),
    #[error("a frame has transaction number 0")]
    Txnr,
    #[error("a frame has {bytes} bytes, above the limit of {bytes_max}")]
    TooLarge { bytes: u64, bytes_max: usize },
    #[error("a frame's checksum does not match")]
    Checksum,
    #[error("a frame's payload is cut short, or has text that is not UTF-8")]
    Payload,
    #[error("the conversation does not open with Hello and HelloAck")]
    Opening,
    #[error("Hello or HelloAck came after the opening")]
    Reopening,
}
