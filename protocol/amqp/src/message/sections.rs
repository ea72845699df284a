//! Finds the sections of a message, and checks them.

use crate::types::{Items, Malformed, Value, check, code, take};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Body<'a> {
    #[default]
    None,
    /// The content of the only `data` section.
    Data(&'a [u8]),
    /// Several `data` sections, still encoded.
    Pieces(&'a [u8]),
    /// An `amqp-value`, and its encoded section.
    Value(Value<'a>, &'a [u8]),
    /// `amqp-sequence` sections, still encoded.
    Sequence(&'a [u8]),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sections<'a> {
    pub header: Items<'a>,
    pub annotations: Items<'a>,
    pub properties: Items<'a>,
    pub application_properties: Items<'a>,
    pub body: Body<'a>,
    /// An encoded map.
    pub footer: Option<&'a [u8]>,
}

impl<'a> Sections<'a> {
    #[inline]
    pub fn read(mut bytes: &'a [u8], depth_max: u32) -> Result<Self, Malformed> {
        let (mut sections, mut previous, mut body_start) = (Self::default(), 0, bytes);
        while !bytes.is_empty() {
            let start = bytes;
            let Value::Described(kind, encoded) = take(&mut bytes)? else { return Err(Malformed::Sections) };
            let value = Value::of(encoded)?;
            check(value, depth_max)?;
            let is_repeat = kind == previous && matches!(kind, code::DATA | code::SEQUENCE);
            if !is_repeat && (kind <= previous || (kind != code::FOOTER && previous >= code::DATA)) {
                return Err(Malformed::Sections);
            }
            if !is_repeat {
                body_start = start;
            }
            let body = &body_start[..body_start.len() - bytes.len()];
            match (kind, value) {
                (code::HEADER, _) => sections.header = value.list()?,
                (code::DELIVERY_ANNOTATIONS, _) => {}
                (code::MESSAGE_ANNOTATIONS, _) => sections.annotations = value.map()?,
                (code::PROPERTIES, _) => sections.properties = value.list()?,
                (code::APPLICATION_PROPERTIES, _) => sections.application_properties = value.map()?,
                (code::DATA, Value::Binary(_)) if is_repeat => sections.body = Body::Pieces(body),
                (code::DATA, Value::Binary(data)) => sections.body = Body::Data(data),
                (code::SEQUENCE, Value::List(_)) => sections.body = Body::Sequence(body),
                (code::VALUE, _) => sections.body = Body::Value(value, body),
                (code::FOOTER, _) => sections.footer = value.map().map(|_| Some(encoded))?,
                _ => return Err(Malformed::Sections),
            }
            previous = kind;
        }
        Ok(sections)
    }
}
