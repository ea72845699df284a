//! Reads a config file into one validated pipeline.

mod choices;
mod pipeline;
mod secret;
mod security;
pub mod streamforge;

pub use choices::*;
pub use pipeline::*;
pub use secret::{SECRET_BYTES_MAX, Secret, SecretError};
pub use security::*;
