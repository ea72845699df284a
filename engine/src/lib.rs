//! The library that runs a pipeline.
//!
//! ```no_run
//! let pipeline = weir_engine::load("pipeline.toml")?;
//! let engine = weir_engine::Engine::start(pipeline)?;
//! // Later, from any thread:
//! engine.stop();
//! println!("delivered {} records", engine.wait()?.counters.delivered());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Before it starts, [`Pipeline::prepend`] and [`Pipeline::append`] add a [`Middleware`] of your own to the chain that
//! every outgoing record passes. While it runs, a [`Producer`] sends your own records through that chain.

mod alarm;
pub mod amqp;
mod caches;
mod checkpoint;
mod client;
mod commit;
mod control;
mod error;
pub mod forward;
mod handle;
pub mod host;
pub mod inlet;
pub mod inspect;
mod lane;
pub mod memory;
pub mod metrics;
pub mod net;
mod plan;
mod producer;
pub mod route;
mod services;
mod sink;
mod source;
mod state;
mod worker;

pub use caches::Caches;
pub use error::{EngineError, ErrorKind};
pub use handle::{Engine, Extent, Options, Summary};
pub use inspect::{Finding, OwnedRecord, Verdict, probe, sample, sample_caches};
pub use metrics::Status;
pub use producer::{Acknowledgement, MESSAGE_BYTES_MAX, Message, Producer, SendError};
pub use services::http::serve as serve_http;
pub use state::windows::{Arrival, Preview, Results, WindowResult};
pub use weir_config::{ConfigError, Middleware, Outgoing, Pipeline, Rejection, load, parse};
pub use worker::LETTER_HEADERS;
