//! Reads a config file into one validated pipeline.

mod aggregate;
mod amqp;
mod build;
mod caches;
mod choices;
mod collectors;
mod error;
mod keys;
mod listeners;
mod load;
mod middleware;
mod pipeline;
mod plan;
mod read;
mod secret;
mod security;
pub mod streamforge;
mod syntax;

pub use aggregate::Aggregate;
pub use amqp::*;
pub use build::{LIBRARY_ROUTE, ROUTES_MAX, UDFS_MAX};
pub use caches::*;
pub use choices::*;
pub use collectors::Collector;
pub use error::ConfigError;
pub use keys::schema;
pub use listeners::*;
pub use load::{
    CONFIG_BYTES_MAX, from_rules, from_rules_with_caches, load, load_rules, parse, read_text, read_text_as,
};
pub use middleware::*;
pub use pipeline::*;
pub use plan::{PlanRow, PlanSection};
pub use read::units::parse_time;
pub use secret::{SECRET_BYTES_MAX, Secret, SecretError};
pub use security::*;
