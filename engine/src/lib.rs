//! The library that runs a pipeline.

pub mod host;
pub mod memory;
pub mod net;
mod services;
