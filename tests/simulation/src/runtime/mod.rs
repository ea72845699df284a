//! The simulated machine room: one thread, a virtual clock, and randomness that comes from the seed alone.

mod executor;
pub mod journal;
mod network;
mod process;
mod seeds;
mod signal;
mod time;

pub use executor::{TaskGroup, random_stream, spawn};
pub use network::{Network, Socket};
pub use process::Process;
pub use seeds::{Run, for_seeds, simulate};
pub use signal::Signal;
pub use time::{between, epoch_ms, millis, now, seconds, sleep, sleep_until, timeout};
