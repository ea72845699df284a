//! The types of `wit/udf.wit`. They are written out so that the input can borrow from the record.

use wasmtime::component::{ComponentType, Lift, Lower};
use weir_dsl::udf::World;

/// The interface and the function.
pub fn export_of(world: World) -> (&'static str, &'static str) {
    match world {
        World::Filter => ("streamforge:udf/filter-api@1.0.0", "filter"),
        World::Value => ("streamforge:udf/value-transform-api@1.0.0", "transform"),
        World::Envelope => ("streamforge:udf/envelope-transform-api@1.0.0", "transform"),
    }
}

pub type Returned<T> = Result<T, UdfError>;

#[derive(ComponentType, Lower, Default)]
#[component(record)]
pub struct EnvelopeInput<'a> {
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
    pub headers: Vec<InputHeader<'a>>,
    pub timestamp: Option<i64>,
    #[component(name = "source-topic")]
    pub source_topic: Option<&'a str>,
    #[component(name = "source-partition")]
    pub source_partition: Option<i32>,
    #[component(name = "source-offset")]
    pub source_offset: Option<i64>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct InputHeader<'a> {
    pub name: &'a str,
    pub value: &'a [u8],
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct EnvelopeOutput {
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Vec<OutputHeader>,
    pub timestamp: Option<i64>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct OutputHeader {
    pub name: String,
    pub value: Vec<u8>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct UdfError {
    pub code: ErrorCode,
    /// It may quote the record, so nothing shows it.
    pub message: String,
}

#[derive(ComponentType, Lift, Clone, Copy)]
#[component(enum)]
#[repr(u8)]
pub enum ErrorCode {
    #[component(name = "invalid-input")]
    InvalidInput,
    #[component(name = "rejected")]
    Rejected,
    #[component(name = "internal")]
    Internal,
}

impl ErrorCode {
    pub fn name(self) -> &'static str {
        ["invalid-input", "rejected", "internal"][self as usize]
    }
}

impl EnvelopeInput<'_> {
    pub fn bytes(&self) -> usize {
        let headers: usize = self.headers.iter().map(|header| header.name.len() + header.value.len()).sum();
        self.key.map_or(0, <[u8]>::len) + self.value.len() + headers
    }
}

impl EnvelopeOutput {
    pub fn bytes(&self) -> usize {
        let headers: usize = self.headers.iter().map(|header| header.name.len() + header.value.len()).sum();
        self.key.as_ref().map_or(0, Vec::len) + self.value.len() + headers
    }
}
