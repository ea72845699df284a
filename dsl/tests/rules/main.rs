//! The rule language, through its public interface.

mod caches;
mod costs;
mod diagnostics;
mod envelope;
mod expressions;
mod harness;
mod limits;
mod manual;
mod plans;
mod samples;
mod statements;
mod switches;
mod tombstones;
mod udfs;
