//! Reads a whole value as JSON, and writes it in another form.

use std::sync::Arc;

use weir_config::{Format, Serialization};
use weir_dsl::json::{MessagePackWriter, PathId, Paths, Raw, Scanner};

use super::stage::invalid;
use crate::route::{Failure, FailureKind};

pub struct Values {
    format: Format,
    scanner: Scanner,
    root: PathId,
    packer: MessagePackWriter,
    written: Vec<u8>,
}

impl Values {
    pub fn new(format: Format) -> Self {
        let mut paths = Paths::default();
        let root = paths.add(&[]);
        Self { format, scanner: Scanner::new(Arc::new(paths)), root, packer: Default::default(), written: Vec::new() }
    }

    pub fn tree(&mut self, value: &[u8]) -> Result<serde_json::Value, Failure> {
        let (_, json) = open(&mut self.scanner, self.root, self.format, value)?;
        serde_json::from_slice(json.bytes()).map_err(|_| {
            let limits = "is nested over 127 deep, has a number beyond a double, or half of a surrogate pair";
            invalid(format!("no schema can check the value: it {limits}"))
        })
    }

    /// A schema id describes JSON, so MessagePack goes without it.
    pub fn serialize(&mut self, value: &[u8], format: Serialization) -> Result<&[u8], Failure> {
        let (prefix, json) = open(&mut self.scanner, self.root, self.format, value)?;
        self.written.clear();
        match format {
            Serialization::Json => {
                self.written.extend_from_slice(prefix);
                json.compact_into(&mut self.written);
            }
            Serialization::MessagePack => {
                self.packer.write(json, &mut self.written).map_err(|error| invalid(error.to_string()))?;
            }
        }
        Ok(&self.written)
    }
}

/// The prefix that is hidden from rules, and the JSON after it.
fn open<'a>(
    scanner: &'a mut Scanner,
    root: PathId,
    format: Format,
    value: &'a [u8],
) -> Result<(&'a [u8], Raw<'a>), Failure> {
    let not_json = |message| Failure { kind: FailureKind::InvalidJson, message };
    let (prefix, text) = weir_dsl::Format::from(format)
        .split(value)
        .ok_or_else(|| not_json("the value lacks the five-byte prefix of `confluent_json`".into()))?;
    scanner.scan(text).map_err(|error| not_json(format!("the value is not JSON: {error}")))?;
    Ok((prefix, scanner.document(text).get(root).expect("a valid document has a root")))
}
