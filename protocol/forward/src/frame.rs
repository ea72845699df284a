//! The eleven frames, and their bytes.

// On a frame of a kilobyte, it takes half the time of `crc_fast`.
use crc32fast::hash as crc32;
use uuid::Uuid;

use crate::Violation;

pub const VERSION: u16 = 1;
pub const HEADER_BYTES: usize = 16;
/// The header, and the id in front of a batch's body.
pub const ENVELOPE_BYTES: usize = HEADER_BYTES + 16;
/// Header and payload together. It is not negotiated, so a peer with another limit has to be told.
pub const FRAME_BYTES_DEFAULT: usize = 1 << 20;

pub const COMPRESSION_NONE: u8 = 0;
pub const COMPRESSION_ZSTD: u8 = 1;
const FLAG_COMPRESSED: u8 = 1;

/// A transaction number. Each side numbers its own frames, and a reply repeats its request's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Txnr(pub u32);

impl Txnr {
    pub const FIRST: Self = Self(1);

    /// Gives this number and moves on to the next, which is never zero.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self(self.0.checked_add(1).unwrap_or(1)))
    }
}

/// Every status but [`Self::COMMITTED`] means only that the batch is not committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u8);

impl Status {
    pub const COMMITTED: Self = Self(0);
    pub const REJECTED: Self = Self(1);
    pub const UNAVAILABLE: Self = Self(3);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello<'a> {
    pub version: u16,
    /// Nil asks for a new session. No other restores anything.
    pub resume_token: Uuid,
    pub catalog: &'a str,
    pub window: u32,
    pub dedup_size: u32,
    pub compression: u8,
    pub known_schemas: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HelloAck<'a> {
    pub accepted: bool,
    pub version: u16,
    pub session: Uuid,
    pub window: u32,
    pub dedup_size: u32,
    pub compression: u8,
    pub unknown_schemas: Vec<u64>,
    pub reason: &'a str,
}

/// A TypedBatch or a RawEnvelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope<'a> {
    pub is_typed: bool,
    pub is_compressed: bool,
    pub id: Uuid,
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadLetter<'a> {
    pub batch: Uuid,
    pub reason: &'a str,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// The new total of batches that may be unacknowledged.
    Window(u32),
    /// Any value but zero pauses batches.
    Throttle(u32),
    Unknown(u8, u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Hello(Hello<'a>),
    HelloAck(HelloAck<'a>),
    Batch(Envelope<'a>),
    SchemaRequest { fingerprint: u64 },
    SchemaResponse { fingerprint: u64, schema: Option<&'a [u8]> },
    DeadLetter(DeadLetter<'a>),
    Ack { status: Status, detail: &'a str },
    Control(Control),
    Close,
    CloseAck,
}

/// How long the frame at the front of `bytes` is; until its header is whole, how long that is.
#[inline]
pub fn frame_bytes(bytes: &[u8], bytes_max: usize) -> Result<usize, Violation> {
    let mut header = Fields(bytes.get(..HEADER_BYTES).unwrap_or_default());
    let Some(([kind, _], version, txnr, length)) = header.header() else { return Ok(HEADER_BYTES) };
    let bytes = HEADER_BYTES as u64 + u64::from(length);
    match () {
        () if kind > 10 => Err(Violation::Type(kind)),
        // A Hello of another version is owed a refusal, so its payload is read.
        () if version != VERSION && kind != 0 => Err(Violation::Version(version)),
        () if txnr == 0 => Err(Violation::Txnr),
        () if bytes > bytes_max as u64 => Err(Violation::TooLarge { bytes, bytes_max }),
        () => Ok(bytes as usize),
    }
}

impl<'a> Frame<'a> {
    /// Reads exactly the bytes that [`frame_bytes`] has counted.
    #[inline]
    pub fn decode(frame: &'a [u8]) -> Result<(Txnr, Self), Violation> {
        let mut fields = Fields(frame);
        let ([kind, flags], version, txnr, _) = fields.header().ok_or(Violation::Payload)?;
        if fields.u32() != Some(crc32(fields.0)) {
            return Err(Violation::Checksum);
        }
        let frame = fields.payload(kind, flags).ok_or(Violation::Payload)?;
        if version != VERSION && !matches!(&frame, Self::Hello(hello) if hello.version != VERSION) {
            return Err(Violation::Version(version));
        }
        Ok((Txnr(txnr), frame))
    }

    /// Adds the frame to `out`. A text or a list that is too long for its count is cut.
    pub fn encode(&self, txnr: Txnr, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; HEADER_BYTES]);
        let (kind, flags) = self.put_payload(out);
        let (header, payload) = out[start..].split_at_mut(HEADER_BYTES);
        let opening = u32::from_be_bytes([kind, flags, 0, VERSION as u8]);
        let checksum = crc32(payload);
        for (place, word) in header.as_chunks_mut().0.iter_mut().zip([opening, txnr.0, payload.len() as u32, checksum])
        {
            *place = word.to_be_bytes();
        }
    }

    /// Gives the type and the flags.
    fn put_payload(&self, out: &mut Vec<u8>) -> (u8, u8) {
        let kind = match self {
            Self::Hello(hello) => {
                out.extend(hello.version.to_be_bytes());
                out.extend(hello.resume_token.to_bytes_le());
                put_text(out, hello.catalog);
                put_terms(out, hello.window, hello.dedup_size, hello.compression, &hello.known_schemas);
                0
            }
            Self::HelloAck(answer) => {
                out.push(answer.accepted.into());
                out.extend(answer.version.to_be_bytes());
                out.extend(answer.session.to_bytes_le());
                put_terms(out, answer.window, answer.dedup_size, answer.compression, &answer.unknown_schemas);
                put_text(out, answer.reason);
                1
            }
            Self::Batch(Envelope { is_typed, is_compressed, id, body }) => {
                out.extend(id.to_bytes_le());
                out.extend_from_slice(body);
                return (if *is_typed { 2 } else { 3 }, if *is_compressed { FLAG_COMPRESSED } else { 0 });
            }
            Self::SchemaRequest { fingerprint } => {
                out.extend(fingerprint.to_be_bytes());
                4
            }
            Self::SchemaResponse { fingerprint, schema } => {
                out.extend(fingerprint.to_be_bytes());
                out.push(schema.is_some().into());
                out.extend_from_slice(schema.unwrap_or_default());
                5
            }
            Self::DeadLetter(DeadLetter { batch, reason, bytes }) => {
                out.extend(batch.to_bytes_le());
                put_text(out, reason);
                out.extend_from_slice(bytes);
                6
            }
            Self::Ack { status, detail } => {
                out.push(status.0);
                put_text(out, detail);
                7
            }
            Self::Control(control) => {
                let (kind, value) = match *control {
                    Control::Window(value) => (0, value),
                    Control::Throttle(value) => (1, value),
                    Control::Unknown(kind, value) => (kind, value),
                };
                out.push(kind);
                out.extend(value.to_be_bytes());
                8
            }
            Self::Close => 9,
            Self::CloseAck => 10,
        };
        (kind, 0)
    }
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    let text = &text[..text.floor_char_boundary(u16::MAX.into())];
    out.extend((text.len() as u16).to_be_bytes());
    out.extend_from_slice(text.as_bytes());
}

fn put_terms(out: &mut Vec<u8>, window: u32, dedup_size: u32, compression: u8, fingerprints: &[u64]) {
    let count = u16::try_from(fingerprints.len()).unwrap_or(u16::MAX);
    out.extend(window.to_be_bytes());
    out.extend(dedup_size.to_be_bytes());
    out.push(compression);
    out.extend(count.to_be_bytes());
    out.extend(fingerprints[..count.into()].iter().flat_map(|fingerprint| fingerprint.to_be_bytes()));
}

/// What is left of a frame. Each method gives `None` if that is too little.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// .NET reverses the first three groups.
    fn uuid(&mut self) -> Option<Uuid> {
        self.array().map(Uuid::from_bytes_le)
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = usize::from(self.u16()?);
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn fingerprints(&mut self) -> Option<Vec<u64>> {
        (0..self.u16()?).map(|_| self.u64()).collect()
    }

    /// The type and flags, version, txnr and length.
    #[inline]
    fn header(&mut self) -> Option<([u8; 2], u16, u32, u32)> {
        Some((self.array()?, self.u16()?, self.u32()?, self.u32()?))
    }

    #[inline]
    fn payload(mut self, kind: u8, flags: u8) -> Option<Frame<'a>> {
        Some(match kind {
            0 => Frame::Hello(Hello {
                version: self.u16()?,
                resume_token: self.uuid()?,
                catalog: self.text()?,
                window: self.u32()?,
                dedup_size: self.u32()?,
                compression: self.u8()?,
                known_schemas: self.fingerprints()?,
            }),
            1 => Frame::HelloAck(HelloAck {
                accepted: self.u8()? != 0,
                version: self.u16()?,
                session: self.uuid()?,
                window: self.u32()?,
                dedup_size: self.u32()?,
                compression: self.u8()?,
                unknown_schemas: self.fingerprints()?,
                reason: self.text()?,
            }),
            2 | 3 => Frame::Batch(Envelope {
                is_typed: kind == 2,
                is_compressed: flags & FLAG_COMPRESSED != 0,
                id: self.uuid()?,
                body: self.0,
            }),
            4 => Frame::SchemaRequest { fingerprint: self.u64()? },
            5 => Frame::SchemaResponse { fingerprint: self.u64()?, schema: (self.u8()? != 0).then_some(self.0) },
            6 => Frame::DeadLetter(DeadLetter { batch: self.uuid()?, reason: self.text()?, bytes: self.0 }),
            7 => Frame::Ack { status: Status(self.u8()?), detail: self.text()? },
            8 => Frame::Control(match (self.u8()?, self.u32()?) {
                (0, window) => Control::Window(window),
                (1, throttle) => Control::Throttle(throttle),
                (kind, value) => Control::Unknown(kind, value),
            }),
            9 => Frame::Close,
            10 => Frame::CloseAck,
            _ => return None,
        })
    }
}
