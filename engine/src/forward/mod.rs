//! The Forward protocol over sockets: the collector, the connection that routes send on, and a client for applications.
//!
//! ```no_run
//! use tracing_subscriber::prelude::*;
//! use weir_engine::forward::{Client, ClientOptions, ForwardLayer};
//!
//! let collector = weir_config::Collector::at("127.0.0.1:1601").ok_or("no address")?;
//! let client = Client::start(ClientOptions::new(collector, "checkout"))?;
//! tracing_subscriber::registry().with(ForwardLayer::new(client.clone())).init();
//! tracing::info!(order = 7, "paid");
//! futures::executor::block_on(client.close())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod client;
mod collector;
mod layer;
#[cfg(test)]
mod tests;
mod uplink;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::AsyncWrite;
use uuid::Uuid;
use weir_config::{Delivery, ForwardListener, Pipeline};
use weir_forward::Output;

pub use client::{Client, ClientOptions, SendError};
pub(crate) use collector::{KeptIds, collect};
pub use layer::ForwardLayer;
pub(crate) use uplink::{Uplink, packing};
pub use weir_forward::Schemas;
pub use weir_forward::pack::Unfit;

use crate::host::{Host, Stream};

/// Where the collector's transactions run, if it has any.
pub(crate) fn transaction_cluster(pipeline: &Pipeline) -> Option<usize> {
    (pipeline.listeners.forward.is_some() && pipeline.delivery == Delivery::ExactlyOnce)
        .then(|| pipeline.routes[0].cluster)
}

/// A restart must fence the process before it, so this is part of the stored format.
pub(crate) fn transactional_id(pipeline: &Pipeline) -> Option<String> {
    transaction_cluster(pipeline)?;
    let instance = pipeline.listeners.forward.as_ref()?.instance_id.as_deref();
    Some([pipeline.name.as_str(), ForwardListener::NAME].into_iter().chain(instance).collect::<Vec<_>>().join("-"))
}

/// Unique, but no secret.
fn random_id(host: &dyn Host) -> Uuid {
    uuid::Builder::from_random_bytes(Uuid::from_u64_pair(host.random(), host.random()).into_bytes()).into_uuid()
}

/// Ready when all of `output` is written and flushed.
fn poll_write(stream: &mut Box<dyn Stream>, output: &mut Output, context: &mut Context<'_>) -> Poll<io::Result<()>> {
    while !output.pending().is_empty() {
        match ready!(Pin::new(&mut *stream).poll_write(context, output.pending()))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => output.consume(written),
        }
    }
    Pin::new(stream).poll_flush(context)
}
