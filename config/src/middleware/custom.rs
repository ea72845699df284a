//! Middleware that is written in Rust.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_dsl::Record;

/// A step in the chain that every outgoing record passes.
///
/// It sees a record once for each route that writes it: never again on a retry, and never as a dead letter. Each core
/// has an instance of its own, so it needs no lock. It must not block, as every partition on the core waits for it.
pub trait Middleware: 'static {
    /// An error makes the record a bad one, and none of its edits is sent.
    fn call(&mut self, record: &mut Outgoing<'_>) -> Result<(), Rejection>;
}

pub type MiddlewareFactory = Arc<dyn Fn() -> Box<dyn Middleware> + Send + Sync>;

/// Why middleware refuses a record. It goes into logs and dead letters, so it must hold none of the record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(Cow<'static, str>);

impl Rejection {
    pub fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        Self(reason.into())
    }
}

/// A name and a value, which may be null.
pub type OutgoingHeader<'a> = (Cow<'a, [u8]>, Option<Cow<'a, [u8]>>);

/// A record on its way out. Assign to a field to change it; what is left alone is never copied.
#[derive(Debug)]
pub struct Outgoing<'a> {
    pub topic: Cow<'a, str>,
    /// `Some` wins over the partitioner, and over a partition that an earlier step chose.
    pub partition: Option<i32>,
    pub key: Option<Cow<'a, [u8]>>,
    /// `None` is a tombstone.
    pub value: Option<Cow<'a, [u8]>>,
    pub headers: Vec<OutgoingHeader<'a>>,
    /// Milliseconds since the epoch.
    pub timestamp: i64,
    /// Set it to leave the record out, as `drop` does.
    pub is_dropped: bool,
    /// The name of the route that writes it.
    pub route: &'a str,
    /// The record as it arrived, before any edit.
    pub source: &'a Record<'a>,
}

impl<'a> Outgoing<'a> {
    /// The value of the last header of that name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(known, _)| **known == *name.as_bytes())?.1.as_deref()
    }

    /// Replaces all headers of that name with one, last.
    pub fn set_header(&mut self, name: &'static str, value: impl Into<Vec<u8>>) {
        self.remove_header(name);
        self.headers.push((name.as_bytes().into(), Some(value.into().into())));
    }

    pub fn remove_header(&mut self, name: &str) {
        self.headers.retain(|(known, _)| **known != *name.as_bytes());
    }

    /// The value, read from JSON. `None` for a tombstone.
    pub fn json<'s, T: Deserialize<'s>>(&'s self) -> Result<Option<T>, Rejection> {
        let read = |value: &'s [u8]| serde_json::from_slice(value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value));
        // Serde's own message may quote the record.
        self.value.as_deref().map(read).transpose().map_err(|error| {
            let fault = if error.is_data() { "does not fit the type that is wanted" } else { "is not JSON" };
            Rejection::new(format!("the value {fault}, at line {} column {}", error.line(), error.column()))
        })
    }

    /// Replaces the value with `value` as JSON.
    pub fn set_json(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Rejection> {
        let text = serde_json::to_vec(value).map_err(|_| Rejection::new("the new value cannot be written as JSON"))?;
        self.value = Some(text.into());
        Ok(())
    }
}
