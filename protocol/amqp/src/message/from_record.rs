//! Turns a record into a message. Anyone can write any header to Kafka, so one that is malformed is ignored.

use smallvec::SmallVec;

use super::scalar::{Types, parse};
use super::sections::{Body, Sections};
use super::{Header, PROPERTIES, annotation, last, name};
use crate::types::{Compound, Items, Value, check, code, put_descriptor, take};

/// A record as it was read.
pub struct Stored<'a, Headers> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers,
}

/// When the record stops being worth delivering, if it does.
#[inline]
pub fn expires_ms<'a>(headers: impl Iterator<Item = Header<'a>>) -> Option<i64> {
    std::str::from_utf8(last(headers, name::EXPIRES)?).ok()?.parse().ok()
}

pub fn was_sent_by<'a>(headers: impl Iterator<Item = Header<'a>>, container_id: &str) -> bool {
    last(headers, name::CONTAINER_ID) == Some(container_id.as_bytes())
}

type Property<'a> = (&'a str, Option<&'a [u8]>);

/// A record's headers, by the section that they go to.
#[derive(Default)]
struct Sorted<'a> {
    application: SmallVec<Property<'a>, 8>,
    properties: [Option<&'a [u8]>; PROPERTIES.len()],
    header: [Option<&'a [u8]>; 3],
    body: Option<&'a [u8]>,
    types: Option<&'a [u8]>,
    annotations: Option<&'a [u8]>,
    footer: Option<&'a [u8]>,
}

impl<'a> Sorted<'a> {
    #[inline]
    fn add(&mut self, (name, value): Header<'a>) {
        let Ok(name) = std::str::from_utf8(name) else { return };
        match name {
            _ if !name.starts_with(name::PREFIX) => self.application.push((name, value)),
            name::CONTAINER_ID => {}
            name::BODY => self.body = value,
            name::TYPES => self.types = value,
            name::DURABLE => self.header[0] = value,
            name::PRIORITY => self.header[1] = value,
            name::TTL => self.header[2] = value,
            name::ANNOTATIONS => self.annotations = value,
            name::FOOTER => self.footer = value,
            _ => {
                if let Some(at) = PROPERTIES.iter().position(|(property, _)| *property == name) {
                    self.properties[at] = value;
                }
            }
        }
    }
}

pub struct Writer {
    pub types: Types,
    depth_max: u32,
    out: Vec<u8>,
}

impl Writer {
    pub fn new(depth_max: u32) -> Self {
        Self { types: Types::default(), depth_max, out: Vec::new() }
    }

    /// The encoded message. `failed_deliveries` becomes its `delivery-count`.
    #[inline]
    pub fn write<'a>(&mut self, record: Stored<'a, impl Iterator<Item = Header<'a>>>, failed_deliveries: u32) -> &[u8] {
        let Stored { topic, partition, offset, timestamp, key, value, headers } = record;
        let mut sorted = Sorted::default();
        headers.for_each(|header| sorted.add(header));
        self.types.load(sorted.types);
        self.out.clear();
        self.put_header(sorted.header, failed_deliveries);

        let mut others = self.checked_map(sorted.annotations).unwrap_or_default();
        put_descriptor(&mut self.out, code::MESSAGE_ANNOTATIONS);
        let mut map = Compound::map(&mut self.out);
        map.entry(Value::Symbol(annotation::TOPIC), Value::String(topic));
        map.entry(Value::Symbol(annotation::PARTITION), Value::Int(partition));
        map.entry(Value::Symbol(annotation::OFFSET), Value::Long(offset));
        map.entry(Value::Symbol(annotation::TIMESTAMP), Value::Timestamp(timestamp));
        key.inspect(|key| map.entry(Value::Symbol(annotation::KEY), Value::Binary(key)));
        if value.is_none() {
            map.entry(Value::Symbol(annotation::TOMBSTONE), Value::Boolean(true));
        }
        while let Ok(Some((key, _, entry))) = others.take_entry() {
            if matches!(key, Value::Ulong(_))
                || matches!(key, Value::Symbol(key) if !key.starts_with(annotation::PREFIX))
            {
                map.encoded_entry(entry);
            }
        }
        map.finish();

        self.put_properties(&sorted.properties);
        self.put_application_properties(&mut sorted.application);
        self.put_body(sorted.body, value);
        if let Some(footer) = self.checked_map(sorted.footer) {
            self.put_section(code::FOOTER, Value::Map(footer));
        }
        &self.out
    }

    fn checked_map<'a>(&self, header: Option<&'a [u8]>) -> Option<Items<'a>> {
        let mut bytes = header?;
        let value = take(&mut bytes).ok().filter(|&value| bytes.is_empty() && check(value, self.depth_max).is_ok())?;
        value.map().ok()
    }

    #[inline(always)]
    fn put_section(&mut self, descriptor: u64, value: Value<'_>) {
        put_descriptor(&mut self.out, descriptor);
        value.put(&mut self.out);
    }

    fn put_header(&mut self, stored: [Option<&[u8]>; 3], failed_deliveries: u32) {
        let mut fields = Compound::fields(&mut self.out, code::HEADER);
        for (bytes, kind) in stored.into_iter().zip(["boolean", "ubyte", "uint"]) {
            fields.field(|out| bytes.and_then(|bytes| parse(kind, bytes)).unwrap_or(Value::Null).put(out));
        }
        fields.field(|out| Value::Null.put(out));
        fields.field(|out| Value::Uint(failed_deliveries).put(out));
        fields.finish();
    }

    fn put_properties(&mut self, stored: &[Option<&[u8]>]) {
        if stored.iter().all(Option::is_none) {
            return;
        }
        let mut fields = Compound::fields(&mut self.out, code::PROPERTIES);
        for (bytes, (name, kind)) in stored.iter().zip(PROPERTIES) {
            let value = bytes.and_then(|bytes| match (kind, self.types.value(name, bytes)) {
                (Some(kind), _) => parse(kind, bytes),
                (None, id @ (Value::Ulong(_) | Value::Uuid(_) | Value::Binary(_))) => Some(id),
                (None, _) => parse("string", bytes),
            });
            fields.field(|out| value.unwrap_or(Value::Null).put(out));
        }
        fields.finish();
    }

    fn put_application_properties(&mut self, stored: &mut [Property<'_>]) {
        if stored.is_empty() {
            return;
        }
        // A map may not repeat a key. The sort is stable, so the last of each run is the last header of its name.
        stored.sort_by_key(|(name, _)| *name);
        put_descriptor(&mut self.out, code::APPLICATION_PROPERTIES);
        let mut map = Compound::map(&mut self.out);
        for &(name, bytes) in stored.chunk_by(|left, right| left.0 == right.0).filter_map(<[_]>::last) {
            map.entry(Value::String(name), bytes.map_or(Value::Null, |bytes| self.types.value(name, bytes)));
        }
        map.finish();
    }

    #[inline]
    fn put_body(&mut self, kind: Option<&[u8]>, value: Option<&[u8]>) {
        let Some(value) = value else { return self.put_section(code::VALUE, Value::Null) };
        let is_all_body = |sections: Sections<'_>| match sections.body {
            Body::Value(_, encoded) | Body::Sequence(encoded) => encoded.len() == value.len(),
            _ => false,
        };
        match kind {
            Some(b"none") if value.is_empty() => {}
            Some(b"binary") => self.put_section(code::VALUE, Value::Binary(value)),
            Some(b"string") if let Some(text) = parse("string", value) => self.put_section(code::VALUE, text),
            Some(b"encoded") if Sections::read(value, self.depth_max).is_ok_and(is_all_body) => {
                self.out.extend_from_slice(value);
            }
            _ => self.put_section(code::DATA, Value::Binary(value)),
        }
    }
}
