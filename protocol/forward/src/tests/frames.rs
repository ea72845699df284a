use uuid::Uuid;

use super::{ID, TYPED_BODY, encoded, hex};
use crate::frame::*;
use crate::{FrameReader, Violation};

const WIRE_ID: &str = "33221100554477668899aabbccddeeff";

/// Frames as they were seen between two ends of the reference library.
fn vectors(typed_body: &[u8]) -> Vec<(Vec<u8>, u32, Frame<'_>)> {
    let hello = Hello {
        version: 1,
        resume_token: Uuid::nil(),
        catalog: "1",
        window: 64,
        dedup_size: 4096,
        compression: 0,
        known_schemas: Vec::new(),
    };
    let answer = HelloAck {
        accepted: true,
        version: 1,
        session: ID,
        window: 64,
        dedup_size: 4096,
        compression: 0,
        unknown_schemas: Vec::new(),
        reason: "",
    };
    let batch = |is_typed, body| Frame::Batch(Envelope { is_typed, is_compressed: false, id: ID, body });
    let fingerprint = 0x0102_0304_0506_0708;
    let vectors = [
        ("00 00 0001 00000001 00000020 0c8a4bfd 0001 NIL 000131 00000040 00001000 00 0000", 1, Frame::Hello(hello)),
        ("01 00 0001 00000001 00000020 dba76bac 01 0001 ID 00000040 00001000 00 0000 0000", 1, Frame::HelloAck(answer)),
        ("03 00 0001 00000002 00000012 f6a193e4 ID 6869", 2, batch(false, b"hi")),
        ("07 00 0001 00000002 00000003 ff41d912 00 0000", 2, Frame::Ack { status: Status::COMMITTED, detail: "" }),
        ("07 00 0001 00000004 00000005 deb53023 01 00026e6f", 4, Frame::Ack { status: Status::REJECTED, detail: "no" }),
        ("08 00 0001 00000001 00000005 c8f97f2f 00 00000008", 1, Frame::Control(Control::Window(8))),
        ("08 00 0001 00000002 00000005 8c45ee3b 01 00000001", 2, Frame::Control(Control::Throttle(1))),
        ("08 00 0001 00000003 00000005 fb42dead 01 00000000", 3, Frame::Control(Control::Throttle(0))),
        ("04 00 0001 00000004 00000008 3fca88c5 0102030405060708", 4, Frame::SchemaRequest { fingerprint }),
        (
            "05 00 0001 00000004 0000000b 037373e0 0102030405060708 01 7b7d",
            4,
            Frame::SchemaResponse { fingerprint, schema: Some(b"{}") },
        ),
        (
            "06 00 0001 00000005 00000017 8915687e ID 0003626164 6869",
            5,
            Frame::DeadLetter(DeadLetter { batch: ID, reason: "bad", bytes: b"hi" }),
        ),
        ("09 00 0001 00000006 00000000 00000000", 6, Frame::Close),
        ("0a 00 0001 00000006 00000000 00000000", 6, Frame::CloseAck),
        ("02 00 0001 00000003 000000e5 d9a91ca9 ID BODY", 3, batch(true, typed_body)),
    ];
    let bytes =
        |text: &str| hex(&text.replace("ID", WIRE_ID).replace("NIL", &"0".repeat(32)).replace("BODY", TYPED_BODY));
    vectors.into_iter().map(|(text, txnr, frame)| (bytes(text), txnr, frame)).collect()
}

#[test]
fn the_references_frames_are_read_and_written() {
    for (bytes, txnr, frame) in vectors(&hex(TYPED_BODY)) {
        assert_eq!(encoded(txnr, &frame), bytes, "{frame:?}");
        assert_eq!(Frame::decode(&bytes), Ok((Txnr(txnr), frame)));
    }
}

#[test]
fn a_stream_may_be_split_at_every_byte() {
    let body = hex(TYPED_BODY);
    let vectors = vectors(&body);
    let stream: Vec<u8> = vectors.iter().flat_map(|(bytes, ..)| bytes.clone()).collect();
    let check = |pieces: Vec<&[u8]>, held: &[u8]| {
        let (mut reader, mut expected) = (FrameReader::new(FRAME_BYTES_DEFAULT), vectors.iter());
        reader.hold(held);
        for mut piece in pieces {
            while let Some(read) = reader.next(&mut piece).unwrap() {
                assert_eq!(Some(read), expected.next().map(|(_, txnr, frame)| (Txnr(*txnr), frame.clone())));
            }
        }
        assert_eq!((expected.len(), reader.held_bytes()), (0, 0));
    };
    for at in 0..=stream.len() {
        let (first, rest) = stream.split_at(at);
        check(vec![first, rest], &[]);
        check(vec![rest], first);
        check(stream.chunks(at + 1).collect(), &[]);
    }
}

fn read_one(bytes: &[u8]) -> Result<bool, Violation> {
    FrameReader::new(FRAME_BYTES_DEFAULT).next(&mut &bytes[..]).map(|frame| frame.is_some())
}

#[test]
fn each_fatal_frame_is_named() {
    for (frame, violation) in [
        ("0b 00 0001 00000001 00000000 00000000", Violation::Type(11)),
        ("09 00 0002 00000001 00000000 00000000", Violation::Version(2)),
        ("09 00 0001 00000000 00000000 00000000", Violation::Txnr),
        ("09 00 0001 00000001 00000000 00000001", Violation::Checksum),
        ("07 00 0001 00000002 00000003 ff41d912 01 0000", Violation::Checksum),
        ("03 00 0001 00000001 000ffff1 00000000", Violation::TooLarge { bytes: (1 << 20) + 1, bytes_max: 1 << 20 }),
        ("03 00 0001 00000001 ffffffff 00000000", Violation::TooLarge { bytes: (1 << 32) + 15, bytes_max: 1 << 20 }),
    ] {
        assert_eq!(read_one(&hex(frame)), Err(violation), "{frame}");
    }
    assert_eq!(read_one(&hex("03 00 0001 00000001 000ffff0 00000000")), Ok(false));
}

/// The frame with another payload, under a right length and checksum.
fn with_payload(frame: &[u8], payload: &[u8]) -> Vec<u8> {
    let numbers = [payload.len() as u32, crc32fast::hash(payload)].map(u32::to_be_bytes);
    [&frame[..8], numbers.as_flattened(), payload].concat()
}

#[test]
fn a_short_payload_is_fatal_and_more_bytes_or_flags_are_ignored() {
    for (bytes, txnr, frame) in vectors(&hex(TYPED_BODY)) {
        let payload = &bytes[HEADER_BYTES..];
        let rest = match frame {
            Frame::Batch(Envelope { body: rest, .. })
            | Frame::DeadLetter(DeadLetter { bytes: rest, .. })
            | Frame::SchemaResponse { schema: Some(rest), .. } => rest.len(),
            _ => 0,
        };
        for length in 0..payload.len() - rest {
            assert_eq!(read_one(&with_payload(&bytes, &payload[..length])), Err(Violation::Payload), "{frame:?}");
        }
        let mut longer = with_payload(&bytes, &[payload, &b"later"[..if rest > 0 { 0 } else { 5 }]].concat());
        longer[1] = 0xfe;
        assert_eq!(Frame::decode(&longer), Ok((Txnr(txnr), frame)));
    }
}

#[test]
fn transaction_numbers_wrap_to_one() {
    let mut txnr = Txnr(u32::MAX - 1);
    assert_eq!([(); 4].map(|()| txnr.take().0), [u32::MAX - 1, u32::MAX, 1, 2]);
}
