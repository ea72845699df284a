//! Writes typed batches, whose fields come from JSON.

use std::borrow::Cow;
use std::fmt;

use rmp::encode::{self, ByteBuf};
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::json::Time;
use super::read::Reader;
use super::{TIMESTAMP_EXTENSION, tag};
use crate::body::{NESTING_MAX, Undecodable};
use crate::pack::Unfit;

/// Where a typed record says that it comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub agent: &'a str,
    pub source_type: &'a str,
    pub source_name: &'a str,
    /// Its `RecordId` and `DeliveryId`.
    pub record_id: &'a str,
    pub created_ms: i64,
}

/// Adds all of a batch that comes before its records.
pub fn write_batch_head(out: &mut Vec<u8>, id: Uuid, created_ms: i64, records: u32) {
    Writer::onto(out, |writer| {
        writer.map(3);
        writer.texts(&["BatchId", id.hyphenated().encode_lower(&mut Uuid::encode_buffer()), "CreatedAt"]);
        writer.time(created_ms);
        writer.texts(&["Records"]);
        writer.array(records as usize);
    });
}

/// Adds a record whose fields are the members of the JSON object `fields`, or else leaves `out` as it was. A number
/// keeps its worth: one that neither a 64-bit integer nor a double holds travels as a decimal.
pub fn write_record(out: &mut Vec<u8>, origin: &Origin<'_>, fields: &[u8]) -> Result<(), Unfit> {
    let start = out.len();
    let written = Writer::onto(out, |writer| {
        let Origin { agent, source_type, source_name, record_id, created_ms } = *origin;
        writer.map(11);
        writer.texts(&[
            "DeliveryId",
            record_id,
            "AgentId",
            agent,
            "SourceType",
            source_type,
            "SourceName",
            source_name,
        ]);
        for name in ["ProfileId", "ProfileVersion", "Platform", "Hostname"] {
            writer.texts(&[name]);
            let Ok(()) = encode::write_nil(&mut writer.0);
        }
        writer.texts(&["RecordId", record_id, "CreatedAt"]);
        writer.time(created_ms);
        writer.texts(&["Fields"]);
        let fields = str::from_utf8(fields).or(Err(Unfit::NotAnObject))?;
        writer.members(fields.strip_prefix('\u{feff}').unwrap_or(fields), 0)
    });
    written.inspect_err(|_| out.truncate(start))
}

/// Checks that `record` is one typed record. One that is not would spoil its whole batch.
pub fn check_record(record: &[u8], scratch: &mut Vec<u8>) -> Result<(), Undecodable> {
    let mut reader = Reader::new(record, record.len(), true, scratch);
    reader.record()?;
    reader.finish()
}

/// Writing to memory cannot fail, as the patterns here show.
struct Writer(ByteBuf);

impl Writer {
    fn onto<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Self) -> T) -> T {
        let mut writer = Self(ByteBuf::from_vec(std::mem::take(out)));
        let result = write(&mut writer);
        *out = writer.0.into_vec();
        result
    }

    fn map(&mut self, count: usize) {
        let Ok(_) = encode::write_map_len(&mut self.0, count as u32);
    }

    fn array(&mut self, count: usize) {
        let Ok(_) = encode::write_array_len(&mut self.0, count as u32);
    }

    fn texts(&mut self, texts: &[&str]) {
        for text in texts {
            let Ok(()) = encode::write_str(&mut self.0, text);
        }
    }

    fn tag(&mut self, tag: u8) {
        self.0.as_mut_vec().extend([0x92, tag]);
    }

    /// In UTC, in the shortest of the extension's three forms.
    fn time(&mut self, epoch_ms: i64) {
        let seconds = epoch_ms.div_euclid(1000).clamp(Time::SECONDS.start, Time::SECONDS.end - 1);
        let nanoseconds = epoch_ms.rem_euclid(1000) as u128 * 1_000_000;
        let (number, len) = match seconds >> 32 {
            0 if nanoseconds == 0 => (seconds as u128, 4),
            0..4 => (nanoseconds << 34 | seconds as u128, 8),
            _ => (nanoseconds << 64 | u128::from(seconds.cast_unsigned()), 12),
        };
        self.array(2);
        let Ok(_) = encode::write_ext_meta(&mut self.0, len as u32, TIMESTAMP_EXTENSION);
        self.0.as_mut_vec().extend(number.to_be_bytes()[16 - len..].iter().chain(&[0]));
    }

    fn members(&mut self, object: &str, depth: usize) -> Result<(), Unfit> {
        let Members(members) = parse(object)?;
        self.map(members.len());
        members.into_iter().try_for_each(|(Name(name), value)| {
            self.texts(&[&name]);
            self.value(value.get(), depth)
        })
    }

    /// `json` is known to be one valid value.
    fn value(&mut self, json: &str, depth: usize) -> Result<(), Unfit> {
        match json.as_bytes()[0] {
            b'{' | b'[' if depth == NESTING_MAX => return Err(Unfit::Nesting),
            b'{' => {
                self.tag(tag::MAP);
                self.members(json, depth + 1)?;
            }
            b'[' => {
                let elements: Vec<&RawValue> = parse(json)?;
                self.tag(tag::ARRAY);
                self.array(elements.len());
                elements.into_iter().try_for_each(|element| self.value(element.get(), depth + 1))?;
            }
            b'"' => {
                self.tag(tag::STRING);
                self.texts(&[&parse::<Name<'_>>(json)?.0]);
            }
            b'n' => {
                let Ok(()) = encode::write_nil(&mut self.0);
            }
            letter @ (b't' | b'f') => {
                self.tag(tag::BOOL);
                let Ok(()) = encode::write_bool(&mut self.0, letter == b't');
            }
            _ => self.number(json),
        }
        Ok(())
    }

    fn number(&mut self, json: &str) {
        /// A double holds any number of this many digits, within its range.
        const EXACT_DIGITS_MAX: usize = 15;
        let digits =
            || json.split(['e', 'E']).next().unwrap_or_default().trim_matches(['-', '0', '.']).replace('.', "");
        let is_faithful = |double: &f64| match double.is_normal() {
            true => {
                json.len() <= EXACT_DIGITS_MAX
                    || format!("{:e}", double.abs()).replace('.', "").starts_with(&(digits() + "e"))
            }
            false => digits().is_empty(),
        };
        if let Ok(integer) = json.parse() {
            self.tag(tag::INTEGER);
            let Ok(_) = encode::write_sint(&mut self.0, integer);
        } else if let Some(double) = json.parse().ok().filter(is_faithful) {
            self.tag(tag::DOUBLE);
            let Ok(()) = encode::write_f64(&mut self.0, double);
        } else {
            self.tag(tag::DECIMAL);
            self.texts(&[json]);
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Unfit> {
    serde_json::from_str(json).or(Err(Unfit::NotAnObject))
}

/// A string, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in their order, with the values left as text.
struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
