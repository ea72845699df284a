//! Checks a typed batch and turns its records into JSON, in one pass.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use uuid::Uuid;

use super::cursor::{Cursor, Text, Token};
use super::json::{Time, write_double, write_integer, write_text};
use super::{TIMESTAMP_EXTENSION, tag};
use crate::body::{JSON_BYTES_MAX, NESTING_MAX, Place, RECORDS_MAX, Undecodable};

/// The keys that a record must have.
const REQUIRED: [&str; 7] = ["DeliveryId", "AgentId", "SourceType", "SourceName", "RecordId", "CreatedAt", "Fields"];

type Outcome<T = ()> = Result<T, Undecodable>;

/// Gives the `BatchId`. Keys are places in `body`, and so are values if it `keeps_bytes`; else they are in `json`.
pub fn read_batch(
    body: &[u8],
    record_bytes_max: usize,
    keeps_bytes: bool,
    json: &mut Vec<u8>,
    places: &mut Vec<Place>,
) -> Outcome<Uuid> {
    let mut reader = Reader::new(body, record_bytes_max, keeps_bytes, json);
    let Token::Map(count) = reader.cursor.token()? else {
        return Err(Undecodable::Shape(
            "its body is not a MessagePack map; if it is lines of JSON, set `ndjson = true`",
        ));
    };
    let (mut id, mut created, mut has_records) = (None, None, false);
    for _ in 0..count {
        match reader.cursor.text("a key of the batch is not a string")?.bytes() {
            b"BatchId" => {
                let wrong = "its `BatchId` is not a UUID";
                id =
                    Some(Uuid::try_parse_ascii(reader.cursor.text(wrong)?.bytes()).or(Err(Undecodable::Shape(wrong)))?);
            }
            b"CreatedAt" => created = Some(reader.time()?),
            b"Records" => {
                let (Token::Array(records), false) = (reader.cursor.token()?, has_records) else {
                    return Err(Undecodable::Shape("its `Records` is not one array"));
                };
                if records as usize > RECORDS_MAX {
                    return Err(Undecodable::RecordCount);
                }
                has_records = true;
                (0..records).try_for_each(|_| reader.record().map(|place| places.push(place)))?;
            }
            _ => reader.cursor.skip()?,
        }
    }
    created.ok_or(Undecodable::Missing("CreatedAt"))?;
    has_records.then_some(()).ok_or(Undecodable::Missing("Records"))?;
    // Two batches in one body would lose the second, though the frame was acknowledged.
    reader.finish()?;
    id.ok_or(Undecodable::Missing("BatchId"))
}

pub struct Reader<'a> {
    body: &'a [u8],
    cursor: Cursor<'a>,
    out: &'a mut Vec<u8>,
    keeps_bytes: bool,
    record_bytes_max: usize,
    /// How long `out` may get in the record at hand.
    out_bytes_max: usize,
}

impl<'a> Reader<'a> {
    pub fn new(body: &'a [u8], record_bytes_max: usize, keeps_bytes: bool, out: &'a mut Vec<u8>) -> Self {
        Self { body, cursor: Cursor { rest: body }, out, keeps_bytes, record_bytes_max, out_bytes_max: 0 }
    }

    pub fn finish(self) -> Outcome {
        self.cursor.rest.is_empty().then_some(()).ok_or(Undecodable::Shape("more bytes follow its MessagePack map"))
    }

    fn position(&self) -> usize {
        self.body.len() - self.cursor.rest.len()
    }

    pub fn record(&mut self) -> Outcome<Place> {
        if self.keeps_bytes {
            self.out.clear();
        }
        let (start, json_start) = (self.position(), self.out.len());
        if json_start > JSON_BYTES_MAX {
            return Err(Undecodable::Expansion(JSON_BYTES_MAX));
        }
        self.out_bytes_max = if self.keeps_bytes { JSON_BYTES_MAX } else { json_start + self.record_bytes_max };
        let Token::Map(count) = self.cursor.token()? else { return Err(Undecodable::Shape("a record is not a map")) };
        let (mut key, mut timestamp_ms, mut seen) = (None, None, 0_u32);
        self.sequence(*b"{}", count, |reader| {
            let name = reader.name()?.bytes();
            let required = match name {
                b"DeliveryId" => reader.string().map(|_| 0),
                b"AgentId" => reader.string().map(|agent| {
                    key = Some(reader.position() - agent.len..reader.position());
                    1
                }),
                b"SourceType" => reader.string().map(|_| 2),
                b"SourceName" => reader.string().map(|_| 3),
                b"RecordId" => reader.string().map(|_| 4),
                b"CreatedAt" => reader.time().map(|time| {
                    time.write(reader.out);
                    timestamp_ms = Some(time.epoch_ms());
                    5
                }),
                b"Fields" => reader.tagged_map(0).map(|()| 6),
                _ => return reader.untagged(0),
            };
            required.map(|index| seen |= 1 << index)
        })?;
        if let Some(name) = REQUIRED.get(seen.trailing_ones() as usize) {
            return Err(Undecodable::Missing(name));
        }
        let value = if self.keeps_bytes { start..self.position() } else { json_start..self.out.len() };
        Ok(Place { key, value, timestamp_ms })
    }

    #[inline(always)]
    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        count: u32,
        mut element: impl FnMut(&mut Self) -> Outcome,
    ) -> Outcome {
        self.out.push(open);
        for _ in 0..count {
            element(self)?;
            if self.out.len() > self.out_bytes_max {
                return Err(Undecodable::RecordSize(self.record_bytes_max));
            }
            self.out.push(b',');
        }
        if count > 0 {
            self.out.pop();
        }
        self.out.push(close);
        Ok(())
    }

    #[inline(always)]
    fn text(&mut self, text: Text<'a>) -> Outcome<Text<'a>> {
        if text.len > self.record_bytes_max {
            return Err(Undecodable::RecordSize(self.record_bytes_max));
        }
        write_text(self.out, text).map(|()| text)
    }

    #[inline(always)]
    fn name(&mut self) -> Outcome<Text<'a>> {
        let name = self.cursor.text("a key of a map is not a string").and_then(|name| self.text(name))?;
        self.out.push(b':');
        Ok(name)
    }

    #[inline(always)]
    fn string(&mut self) -> Outcome<Text<'a>> {
        self.cursor.text("a value that must be a string is not").and_then(|text| self.text(text))
    }

    fn time(&mut self) -> Outcome<Time> {
        let wrong = Undecodable::Shape("a `CreatedAt` is not a timestamp in the years 1 to 9999 and an offset");
        let (Token::Array(2), Token::Extension(TIMESTAMP_EXTENSION, stamp)) =
            (self.cursor.token()?, self.cursor.token()?)
        else {
            return Err(wrong);
        };
        let number = stamp.iter().take(12).fold(0_u128, |number, &byte| number << 8 | u128::from(byte));
        let (seconds, nanoseconds) = match stamp.len() {
            4 => (number as i64, 0),
            8 => (number as i64 & ((1 << 34) - 1), (number >> 34) as u32),
            12 => (number as i64, (number >> 64) as u32),
            _ => return Err(wrong),
        };
        let offset_minutes = match self.cursor.token()? {
            Token::Unsigned(minutes @ 0..1440) => minutes as i32,
            Token::Signed(minutes @ -1439..1440) => minutes as i32,
            _ => return Err(wrong),
        };
        let is_possible = Time::SECONDS.contains(&seconds) && nanoseconds < 1_000_000_000;
        is_possible.then_some(Time { seconds, nanoseconds, offset_minutes }).ok_or(wrong)
    }

    fn tagged_map(&mut self, depth: usize) -> Outcome {
        let Token::Map(count) = self.cursor.token()? else {
            return Err(Undecodable::Shape("`Fields`, or a value with the tag of a map, is not a map"));
        };
        self.sequence(*b"{}", count, |reader| reader.name().and_then(|_| reader.tagged(depth)))
    }

    /// `depth` counts the maps and arrays that it is in, below `Fields`.
    #[inline(always)]
    fn tagged(&mut self, depth: usize) -> Outcome {
        let tag = match *self.cursor.rest {
            [0x92, tag @ 0..=tag::ARRAY, ref rest @ ..] => {
                self.cursor.rest = rest;
                tag
            }
            _ => match self.unusual_tag()? {
                Some(tag) => tag,
                None => return self.scalar(Token::Nil),
            },
        };
        match tag {
            tag::STRING | tag::TIME | tag::UUID | tag::DECIMAL => self.string().map(drop),
            tag::MAP => self.tagged_map(deeper(depth)?),
            _ => match (tag, self.cursor.token()?) {
                (tag::ARRAY, Token::Array(count)) => self.tagged_array(count, deeper(depth)?),
                (tag::INTEGER | tag::DURATION | tag::DOUBLE, token @ (Token::Unsigned(_) | Token::Signed(_)))
                | (tag::DOUBLE, token @ Token::Double(_))
                | (tag::BOOL, token @ Token::Bool(_)) => self.scalar(token),
                _ => Err(Undecodable::Shape("a value in `Fields` is not of the type that its tag names")),
            },
        }
    }

    fn tagged_array(&mut self, count: u32, depth: usize) -> Outcome {
        self.sequence(*b"[]", count, |reader| reader.tagged(depth))
    }

    /// The tag of a value that is not written in the shortest way, or `None` for nil.
    fn unusual_tag(&mut self) -> Outcome<Option<u8>> {
        let untagged = Undecodable::Shape("a value in `Fields` has no tag, or an unknown one");
        match self.cursor.token()? {
            Token::Nil => Ok(None),
            Token::Array(2) => match self.cursor.token()? {
                Token::Unsigned(tag @ 0..=9) => Ok(Some(tag as u8)),
                Token::Signed(tag @ 0..=9) => Ok(Some(tag as u8)),
                _ => Err(untagged),
            },
            _ => Err(untagged),
        }
    }

    /// The value of a key that this version does not know, or need not check.
    fn untagged(&mut self, depth: usize) -> Outcome {
        match self.cursor.token()? {
            Token::Array(count) => self.sequence(*b"[]", count, |reader| reader.untagged(deeper(depth)?)),
            Token::Map(count) => self.sequence(*b"{}", count, |reader| {
                let before = reader.out.len();
                match reader.cursor.token()? {
                    Token::Text(name) => drop(reader.text(name)?),
                    number @ (Token::Unsigned(_) | Token::Signed(_)) => {
                        reader.scalar(number)?;
                        reader.out.insert(before, b'"');
                        reader.out.push(b'"');
                    }
                    _ => return Err(Undecodable::Shape("a key of a map is neither a string nor an integer")),
                }
                reader.out.push(b':');
                reader.untagged(deeper(depth)?)
            }),
            token => self.scalar(token),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, token: Token<'a>) -> Outcome {
        match token {
            Token::Nil => self.out.extend_from_slice(b"null"),
            Token::Bool(true) => self.out.extend_from_slice(b"true"),
            Token::Bool(false) => self.out.extend_from_slice(b"false"),
            Token::Unsigned(number) => write_integer(self.out, number),
            Token::Signed(number) => write_integer(self.out, number),
            Token::Double(number) => write_double(self.out, number),
            Token::Text(text) => drop(self.text(text)?),
            Token::Binary(bytes) => write_opaque(self.out, None, bytes),
            Token::Extension(kind, bytes) => write_opaque(self.out, Some(kind), bytes),
            Token::Array(_) | Token::Map(_) => return Err(Undecodable::Malformed),
        }
        Ok(())
    }
}

#[cold]
fn write_opaque(out: &mut Vec<u8>, extension: Option<i8>, bytes: &[u8]) {
    let extension = extension.map(|kind| format!(r#""extension":{kind},"#)).unwrap_or_default();
    out.extend_from_slice(format!(r#"{{{extension}"base64":"{}"}}"#, BASE64_STANDARD.encode(bytes)).as_bytes());
}

fn deeper(depth: usize) -> Outcome<usize> {
    if depth < NESTING_MAX { Ok(depth + 1) } else { Err(Undecodable::Nesting) }
}
