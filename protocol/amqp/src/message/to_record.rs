//! Turns a message into a record.

use std::ops::Range;

use super::sections::{Body, Sections};
use super::{Header, PROPERTIES, annotation, name, scalar};
use crate::types::{Compound, Items, Malformed, Value, take};
use crate::{Error, condition};

/// Who sent a message, and when.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub container_id: &'a str,
    pub principal: &'a str,
    pub now_ms: i64,
}

/// Scratch space, so that a message costs no allocation.
#[derive(Default)]
pub struct Mapper {
    /// The names and values of the headers.
    text: Vec<u8>,
    headers: Vec<(Range<usize>, Option<Range<usize>>)>,
    types: Vec<u8>,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// A record, and where its message wants to go.
pub struct Mapped<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: i64,
    pub partition: Option<u32>,
    pub to: Option<&'a str>,
    mapper: &'a Mapper,
}

impl<'a> Mapped<'a> {
    #[inline]
    pub fn headers(&self) -> impl ExactSizeIterator<Item = Header<'a>> + Clone + use<'a> {
        let Mapper { text, headers, .. } = self.mapper;
        headers.iter().map(|(name, value)| (&text[name.clone()], value.clone().map(|value| &text[value])))
    }
}

/// What the annotations and properties say of the record as a whole.
#[derive(Default)]
struct Envelope<'a> {
    /// From the most binding to the least.
    keys: [Option<Value<'a>>; 3],
    is_tombstone: bool,
    partition: Option<u32>,
    created: Option<i64>,
    to: Option<&'a str>,
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(condition::INVALID_FIELD, cause)
}

impl Mapper {
    /// The error is what the message is rejected with.
    #[inline]
    pub fn map<'a>(&'a mut self, sections: &Sections<'a>, arrival: Arrival<'_>) -> Result<Mapped<'a>, Error> {
        self.text.clear();
        self.headers.clear();
        self.types.clear();
        let mut envelope = Envelope::default();
        self.add_application_properties(sections.application_properties)?;
        self.add_properties(sections.properties, arrival.principal, &mut envelope)?;
        self.add_header(sections.header, arrival.now_ms)?;
        self.add_annotations(sections.annotations, &mut envelope)?;
        if let Some(footer) = sections.footer {
            self.add(name::FOOTER, Value::Binary(footer));
        }
        let value = if envelope.is_tombstone { None } else { self.add_body(sections.body)? };
        self.add(name::CONTAINER_ID, Value::String(arrival.container_id));
        if !self.types.is_empty() {
            let mut types = std::mem::take(&mut self.types);
            types.push(b'}');
            self.add(name::TYPES, Value::Binary(&types));
            self.types = types;
        }

        self.key.clear();
        let key = envelope.keys.into_iter().flatten().find(|key| !matches!(key, Value::Null));
        if key.is_some_and(|key| scalar::write(key, &mut self.key).is_none()) {
            return Err(invalid("a key must be binary, a string or another scalar"));
        }
        Ok(Mapped {
            key: key.map(|_| &*self.key),
            value: (!envelope.is_tombstone).then_some(value.unwrap_or(&self.value)),
            // Kafka has no times before 1970, and some clients send zero for none.
            timestamp: envelope.created.filter(|&time| time > 0).unwrap_or(arrival.now_ms),
            partition: envelope.partition,
            to: envelope.to,
            mapper: self,
        })
    }

    /// Adds a header, and gives the name of its type.
    #[inline]
    fn add(&mut self, name: &str, value: Value<'_>) -> Option<&'static str> {
        let start = self.text.len();
        self.text.extend_from_slice(name.as_bytes());
        let middle = self.text.len();
        let kind = scalar::write(value, &mut self.text);
        self.headers.push((start..middle, kind.map(|_| middle..self.text.len())));
        kind
    }

    fn add_typed(&mut self, name: &str, value: Value<'_>) -> Result<(), Error> {
        match self.add(name, value) {
            Some("string") => {}
            Some(kind) => {
                self.types.push(if self.types.is_empty() { b'{' } else { b',' });
                serde_json::to_writer(&mut self.types, name).expect("a vector takes every write");
                [b":\"", kind.as_bytes(), b"\""].iter().for_each(|part| self.types.extend_from_slice(part));
            }
            None if matches!(value, Value::Null) => {}
            None => return Err(invalid("a property must be a scalar, not a list, map, array or described value")),
        }
        Ok(())
    }

    fn add_application_properties(&mut self, mut entries: Items<'_>) -> Result<(), Error> {
        while let Some((key, value, _)) = entries.take_entry()? {
            let key = key.text().ok_or(Malformed::Field)?;
            if key.starts_with(name::PREFIX) {
                return Err(invalid("the names of application properties may not start with `amqp.`"));
            }
            self.add_typed(key, value)?;
        }
        Ok(())
    }

    fn add_properties<'a>(
        &mut self,
        mut fields: Items<'a>,
        principal: &str,
        envelope: &mut Envelope<'a>,
    ) -> Result<(), Error> {
        for (name, _) in PROPERTIES.into_iter().take(fields.count as usize) {
            let value = fields.take()?;
            match (name, value) {
                (_, Value::Null) | ("amqp.user-id", Value::Binary([])) => continue,
                ("amqp.user-id", _) if value.bytes() != Some(principal.as_bytes()) => {
                    return Err(Error::new(condition::UNAUTHORIZED_ACCESS, "user-id is not the name that logged in"));
                }
                ("amqp.to", _) => envelope.to = value.text(),
                ("amqp.creation-time", Value::Timestamp(time)) => envelope.created = Some(time),
                ("amqp.group-id", _) => envelope.keys[2] = Some(value),
                _ => {}
            }
            self.add_typed(name, value)?;
        }
        Ok(())
    }

    fn add_header(&mut self, mut fields: Items<'_>, now_ms: i64) -> Result<(), Malformed> {
        for name in [name::DURABLE, name::PRIORITY, name::TTL].into_iter().take(fields.count as usize) {
            match (name, fields.take()?) {
                (_, Value::Null) | (name::TTL, Value::Uint(0)) => None,
                (name::TTL, Value::Uint(ttl)) => {
                    self.add(name, Value::Uint(ttl));
                    self.add(name::EXPIRES, Value::Timestamp(now_ms + i64::from(ttl)))
                }
                (name::DURABLE, value @ Value::Boolean(_)) | (name::PRIORITY, value @ Value::Ubyte(_)) => {
                    self.add(name, value)
                }
                _ => return Err(Malformed::Field),
            };
        }
        Ok(())
    }

    fn add_annotations<'a>(&mut self, mut entries: Items<'a>, envelope: &mut Envelope<'a>) -> Result<(), Error> {
        if entries.count == 0 {
            return Ok(());
        }
        let mut encoded = std::mem::take(&mut self.value);
        encoded.clear();
        let mut others = Compound::map(&mut encoded);
        while let Some((key, value, entry)) = entries.take_entry()? {
            let key = key.text().unwrap_or_default();
            match key {
                annotation::KEY => envelope.keys[0] = Some(value),
                annotation::PARTITION_KEY => envelope.keys[1] = Some(value),
                annotation::TOMBSTONE => envelope.is_tombstone = matches!(value, Value::Boolean(true)),
                annotation::PARTITION => {
                    let partition = value.integer().filter(|number| (0..=i32::MAX.into()).contains(number));
                    let bad = || invalid("x-opt-kafka-partition must be an integer from zero up");
                    envelope.partition = Some(partition.ok_or_else(bad)? as u32);
                }
                _ => {}
            }
            if !key.starts_with(annotation::PREFIX) {
                others.encoded_entry(entry);
            }
        }
        if !others.is_empty() {
            others.finish();
            self.add(name::ANNOTATIONS, Value::Binary(&encoded));
        }
        self.value = encoded;
        Ok(())
    }

    /// Gives the record's value, or `None` if that had to be put together in `self.value`.
    #[inline]
    fn add_body<'a>(&mut self, body: Body<'a>) -> Result<Option<&'a [u8]>, Malformed> {
        let (kind, value) = match body {
            Body::Data(data) => return Ok(Some(data)),
            Body::Pieces(mut pieces) => {
                self.value.clear();
                while let Ok(Value::Described(_, data)) = take(&mut pieces) {
                    self.value.extend_from_slice(Value::of(data)?.bytes().unwrap_or_default());
                }
                return Ok(None);
            }
            Body::None => ("none", &[][..]),
            Body::Value(Value::String(text), _) => ("string", text.as_bytes()),
            Body::Value(Value::Binary(bytes), _) => ("binary", bytes),
            Body::Value(_, sections) | Body::Sequence(sections) => ("encoded", sections),
        };
        self.add(name::BODY, Value::String(kind));
        Ok(Some(value))
    }
}
