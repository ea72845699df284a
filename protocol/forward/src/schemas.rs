//! Schemas by their fingerprints. The protocol settles neither what one holds nor how it is fingerprinted, so they
//! are only kept and handed on.

use std::collections::BTreeMap;

use crate::frame::Frame;

/// Past either, a schema is not kept, and stays unknown.
const SCHEMAS_MAX: usize = 1024;
const SCHEMA_BYTES_MAX: usize = 16 << 10;

#[derive(Clone, Debug, Default)]
pub struct Schemas(BTreeMap<u64, Vec<u8>>);

impl Schemas {
    /// The first schema of a fingerprint stays.
    pub fn learn(&mut self, fingerprint: u64, schema: &[u8]) {
        if self.0.len() < SCHEMAS_MAX && schema.len() <= SCHEMA_BYTES_MAX {
            self.0.entry(fingerprint).or_insert_with(|| schema.to_vec());
        }
    }

    pub fn get(&self, fingerprint: u64) -> Option<&[u8]> {
        self.0.get(&fingerprint).map(Vec::as_slice)
    }

    pub(crate) fn fingerprints(&self) -> Vec<u64> {
        self.0.keys().copied().collect()
    }

    pub(crate) fn response(&self, fingerprint: u64) -> Frame<'_> {
        Frame::SchemaResponse { fingerprint, schema: self.get(fingerprint) }
    }
}
