//! A record as guests expect it, and back. Guests know no bare key, null header or name that is not text, so whatever
//! returns as it was given gets its own bytes again.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use weir_dsl::json::{Kind, validate, write_string};
use weir_dsl::udf::{OwnedHeader, Replacement};
use weir_dsl::{Header, NO_TIMESTAMP, Record};

use crate::abi::{EnvelopeInput, EnvelopeOutput, InputHeader, OutputHeader};

pub struct Given<'a> {
    record: &'a Record<'a>,
    key: Option<Cow<'a, [u8]>>,
    names: Vec<Cow<'a, str>>,
}

impl<'a> Given<'a> {
    pub fn new(record: &'a Record<'a>) -> Self {
        let names = record.headers.iter().map(|header| String::from_utf8_lossy(header.name)).collect();
        Self { record, key: record.key.map(as_json), names }
    }

    fn headers(&self) -> impl Iterator<Item = (InputHeader<'_>, &Header<'a>)> {
        let pairs = self.names.iter().zip(self.record.headers);
        pairs.map(|(name, header)| (InputHeader { name, value: header.value.unwrap_or_default() }, header))
    }

    pub fn input(&self) -> EnvelopeInput<'_> {
        EnvelopeInput {
            key: self.key.as_deref(),
            value: self.record.value.unwrap_or_default(),
            headers: self.headers().map(|(given, _)| given).collect(),
            timestamp: Some(self.record.timestamp).filter(|&timestamp| timestamp != NO_TIMESTAMP),
            source_topic: Some(self.record.topic),
            source_partition: Some(self.record.partition),
            source_offset: Some(self.record.offset),
        }
    }

    pub fn replacement(&self, EnvelopeOutput { key, value, headers, timestamp }: EnvelopeOutput) -> Replacement {
        let key = if key.as_deref() == self.key.as_deref() { self.record.key.map(Vec::from) } else { key.map(bare) };
        Replacement { key, value, headers: self.restore(&headers), timestamp }
    }

    fn restore(&self, returned: &[OutputHeader]) -> Vec<OwnedHeader> {
        let mut originals = BTreeMap::<_, VecDeque<_>>::new();
        for (given, original) in self.headers() {
            originals.entry((given.name, given.value)).or_default().push_back(*original);
        }
        let mut restored = Vec::new();
        for OutputHeader { name, value } in returned {
            let original = originals.get_mut(&(&name[..], &value[..])).and_then(VecDeque::pop_front);
            let header = original.unwrap_or(Header { name: name.as_bytes(), value: Some(value) });
            restored.push((header.name.to_vec(), header.value.map(Vec::from)));
        }
        restored
    }
}

/// A key that is neither JSON nor text goes in as it is.
fn as_json(key: &[u8]) -> Cow<'_, [u8]> {
    if validate(key).is_ok() || str::from_utf8(key).is_err() {
        return key.into();
    }
    let mut quoted = Vec::new();
    write_string(key, &mut quoted);
    quoted.into()
}

fn bare(key: Vec<u8>) -> Vec<u8> {
    match validate(&key) {
        Ok(json) if json.kind() == Kind::String => json.string(&mut Vec::new()).to_vec(),
        _ => key,
    }
}
