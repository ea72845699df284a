//! Feeds both ends of a Forward connection, in pieces of any size. Checksums are worked out after the damage, or the
//! fuzzer would never get past them.
#![no_main]

use std::time::Instant;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use serde::de::IgnoredAny;
use uuid::Uuid;
use weir_forward::body::{Reading, Undecodable, Unpacker};
use weir_forward::collector::{Event, Session, Terms};
use weir_forward::forwarder::{Forwarder, Offer};
use weir_forward::frame::{Envelope, Frame, Status, Txnr};
use weir_forward::pack::{Draft, Format, Packing, Sealer};
use weir_forward::typed::Origin;
use weir_forward::{FrameReader, Schemas};

const BYTES_MAX: usize = 1 << 16;
const FIELDS: &[u8] = br#"{"a": [1, -2.5, null, {"b": true}], "text": "long enough for two blocks, and then \n"}"#;

#[derive(Arbitrary, Debug)]
struct Input {
    piece_bytes: u8,
    parts: Vec<Part>,
}

#[derive(Arbitrary, Debug)]
enum Part {
    /// With enough zeros for a payload, its fields are all there.
    Frame {
        kind: u8,
        flags: u8,
        payload: Vec<u8>,
        is_padded: bool,
    },
    /// A typed batch, with bytes replaced or inserted.
    Typed {
        fields: Option<String>,
        created_ms: i64,
        compresses: bool,
        damage: Vec<(u16, u8, bool)>,
    },
    Noise(Vec<u8>),
}

fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    let numbers = [1, payload.len() as u32, crc_fast::crc32_iso_hdlc(payload)].map(u32::to_be_bytes);
    [&[kind, flags, 0, 1], numbers.as_flattened(), payload].concat()
}

fn typed_body(fields: &[u8], created_ms: i64, compresses: bool) -> Option<Vec<u8>> {
    let origin = Origin { agent: "a", source_type: "t", source_name: "s", record_id: "r", created_ms };
    let (packing, mut draft) = (Packing { format: Format::Typed, frame_bytes_max: BYTES_MAX / 8 }, Draft::default());
    draft.push(packing.encode(&origin, fields, &mut Vec::new()).ok()?, created_ms);
    let body = Sealer::new(Format::Typed, compresses).seal(&draft, Uuid::max(), bytes::Bytes::copy_from_slice).body;
    let envelope = Envelope { is_typed: true, is_compressed: false, id: Uuid::nil(), body: &body };
    assert_eq!(unpack(&envelope), Ok(1), "what a forwarder writes, a collector reads");
    Some(body.into())
}

impl Part {
    fn encode(&self) -> Vec<u8> {
        match self {
            Self::Noise(bytes) => bytes.clone(),
            Self::Frame { kind, flags, payload, is_padded } => {
                frame(kind % 12, *flags, &[payload, &[0; 40][..if *is_padded { 40 } else { 0 }]].concat())
            }
            Self::Typed { fields, created_ms, compresses, damage } => {
                let fields = fields.as_ref().map_or(FIELDS, String::as_bytes);
                let Some(mut body) = typed_body(fields, *created_ms, *compresses) else { return Vec::new() };
                for &(at, byte, is_inserted) in damage {
                    let at = usize::from(at) % body.len();
                    if is_inserted { body.insert(at, byte) } else { body[at] = byte }
                }
                frame(2, 0, &[&[0; 16], &body[..]].concat())
            }
        }
    }
}

/// Gives the number of records.
fn unpack(envelope: &Envelope<'_>) -> Result<usize, Undecodable> {
    let _ = Unpacker::new(Reading::Ndjson, BYTES_MAX).unpack(envelope);
    let kept = Unpacker::new(Reading::Msgpack, BYTES_MAX).unpack(envelope).map(|contents| contents.records().len());
    let mut unpacker = Unpacker::new(Reading::Json, BYTES_MAX);
    let contents = unpacker.unpack(envelope)?;
    for record in contents.records().filter(|_| envelope.is_typed) {
        serde_json::from_str::<IgnoredAny>(str::from_utf8(record.value).unwrap()).unwrap();
    }
    assert!(kept == Ok(contents.records().len()) || matches!(kept, Err(Undecodable::RecordSize(_))));
    Ok(contents.records().len())
}

/// Gives all that the collector answers.
fn collect(stream: &[u8], piece_bytes: usize, opens_batches: bool) -> Vec<u8> {
    let mut terms = Terms { window: 4, dedup_size: 4, catalogs: None, schemas: Schemas::default() };
    let (mut session, mut reader) = (Session::new(Uuid::max()), FrameReader::new(BYTES_MAX));
    'stream: for mut piece in stream.chunks(piece_bytes) {
        while let Some(read) = reader.next(&mut piece).transpose() {
            let Ok((txnr, frame)) = read else { break 'stream };
            let mut again = Vec::new();
            frame.encode(txnr, &mut again);
            assert_eq!(Frame::decode(&again), Ok((txnr, frame.clone())));
            match session.handle(txnr, frame, &mut terms) {
                Ok(Some(Event::Batch(txnr, envelope))) => {
                    opens_batches.then(|| unpack(&envelope));
                    session.acknowledge(txnr, Status::COMMITTED, "");
                }
                Ok(_) => {}
                Err(_) => break 'stream,
            }
        }
        assert!(reader.held_bytes() <= BYTES_MAX);
    }
    session.output.pending().to_vec()
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (parts, piece_bytes) = (input.parts.iter().flat_map(Part::encode), usize::from(input.piece_bytes) + 1);
    let (parts, hello): (Vec<_>, _) = (parts.collect(), frame(0, 0, &[&[0, 1][..], &[0; 29]].concat()));
    let stream = [hello, parts.clone()].concat();
    let answers = collect(&stream, piece_bytes, true);
    assert_eq!(answers, collect(&stream, stream.len(), false));
    collect(&parts, piece_bytes, false);

    let mut forwarder = Forwarder::<Txnr>::new(Offer {
        catalog: "0".into(),
        window: 4,
        compresses: false,
        schemas: Schemas::default(),
    });
    forwarder.handle_connected(Instant::now());
    assert_eq!(forwarder.handle_input(&answers), Ok(()));
    let _ = parts.chunks(piece_bytes).try_for_each(|piece| forwarder.handle_input(piece));
    assert!(forwarder.poll_committed().is_none());
});
