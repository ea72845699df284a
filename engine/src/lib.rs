//! The library that runs a pipeline.
//!
//! ```no_run
//! let pipeline = weir_config::load("pipeline.toml")?;
//! let engine = weir_engine::Engine::start(pipeline)?;
//! // Later, from any thread:
//! engine.stop();
//! println!("delivered {} records", engine.wait()?.counters.delivered());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod alarm;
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
pub use services::http::serve as serve_http;
pub use state::windows::{Arrival, Preview, Results, WindowResult};
pub use weir_config::{Middleware, Outgoing, Pipeline, Rejection};
pub use worker::LETTER_HEADERS;
