//! Connections on both real hosts, against scripted peers on loopback.

mod calls;
mod loans;
mod peer;
mod security;
