//! What outlasts a record.

pub mod windows;
