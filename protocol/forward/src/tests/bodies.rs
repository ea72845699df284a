use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{ID, TYPED_BODY, hex};
use crate::body::*;
use crate::frame::Envelope;
use crate::pack::{Draft, Format, Packing, Sealer, Unfit};
use crate::typed::{Origin, check_record, write_batch_head, write_record};

const CREATED_MS: i64 = 1_767_323_045_000;
const ORIGIN: Origin<'_> =
    Origin { agent: "a", source_type: "t", source_name: "s", record_id: "r", created_ms: CREATED_MS };

fn values(reading: Reading, is_typed: bool, is_compressed: bool, body: &[u8]) -> Result<Vec<Vec<u8>>, Undecodable> {
    let (mut unpacker, envelope) =
        (Unpacker::new(reading, 1 << 20), Envelope { is_typed, is_compressed, id: ID, body });
    Ok(unpacker.unpack(&envelope)?.records().map(|record| record.value.to_vec()).collect())
}

fn json_of(body: &[u8]) -> Result<String, Undecodable> {
    Ok(String::from_utf8(values(Reading::Json, true, false, body)?.concat()).unwrap())
}

/// The JSON of the reference's record, with the last of some of its bytes replaced.
fn changed(old: &str, new: &str) -> Result<String, Undecodable> {
    let (before, after) = TYPED_BODY.rsplit_once(old).unwrap();
    json_of(&hex(&[before, new, after].concat()))
}

fn field(tagged: &str) -> Result<String, Undecodable> {
    Ok(changed("92012a", tagged)?.split_once(r#""n":"#).unwrap().1.strip_suffix("}}").unwrap().to_owned())
}

#[test]
fn the_references_batch_becomes_json_under_its_batch_id() {
    let (body, mut unpacker) = (hex(TYPED_BODY), Unpacker::new(Reading::Json, 1000));
    let contents =
        unpacker.unpack(&Envelope { is_typed: true, is_compressed: false, id: Uuid::max(), body: &body }).unwrap();
    let value = br#"{"DeliveryId":"d","AgentId":"a","SourceType":"t","SourceName":"s","ProfileId":null,"ProfileVersion":null,"Platform":null,"Hostname":null,"RecordId":"r","CreatedAt":"2026-01-02T03:04:05Z","Fields":{"n":42}}"#;
    assert_eq!(contents.id, ID);
    assert_eq!(
        contents.records().collect::<Vec<_>>(),
        [Record { key: Some(b"a"), value, timestamp_ms: Some(CREATED_MS) }]
    );
    let kept = values(Reading::Msgpack, true, false, &body).unwrap().concat();
    assert_eq!(kept, hex(TYPED_BODY.split_once(" 91 ").unwrap().1));
    assert_eq!(check_record(&kept, &mut Vec::new()), Ok(()));
}

#[test]
fn the_references_batch_is_written_byte_for_byte() {
    let mut body = Vec::new();
    write_batch_head(&mut body, ID, CREATED_MS, 1);
    write_record(&mut body, &ORIGIN, br#"{"n": 42}"#).unwrap();
    assert_eq!(body, hex(&TYPED_BODY.replace("a164 ", "a172 ")));
}

#[test]
fn every_tag_has_its_json() {
    for (tagged, expected) in [
        ("c0", "null"),
        ("92 00 c3", "true"),
        ("92 01 d1fed4", "-300"),
        ("dc0002 d001 d38000000000000000", "-9223372036854775808"),
        ("92 02 cb3ff8000000000000", "1.5"),
        ("92 02 cb7ff8000000000000", r#""NaN""#),
        ("92 02 cbfff0000000000000", r#""-Infinity""#),
        ("92 03 a5 220a5cc3a9", r#""\"\n\\é""#),
        ("92 04 a178", r#""x""#),
        ("92 05 ce00989680", "10000000"),
        ("92 06 a178", r#""x""#),
        ("92 07 a4312e3530", r#""1.50""#),
        ("92 08 81 a16b c0", r#"{"k":null}"#),
        ("92 09 92 920101 920990", "[1,[]]"),
    ] {
        assert_eq!(field(tagged).as_deref(), Ok(expected), "{tagged}");
    }
    for wrong in ["2a", "a178", "92 0a 01", "92 01 a178", "92 03 c40178", "93 01 01 01", "92 08 81 01 c0"] {
        std::assert_matches!(field(wrong), Err(Undecodable::Shape(_)), "{wrong}");
    }
    assert_eq!(field("92 03 a1ff"), Err(Undecodable::Text));
}

#[test]
fn a_time_is_a_local_reading_and_its_offset() {
    for (time, text, epoch_ms) in [
        ("92 d7ff 1d6f32f0695735a5 78", "2026-01-02T03:04:05.1234567+02:00", CREATED_MS + 123 - 7_200_000),
        ("92 d6ff 695735a0 d1feb6", "2026-01-02T03:04:00-05:30", CREATED_MS - 5000 + 19_800_000),
        ("92 c70cff 00000000 fffffff1886e0900 00", "0001-01-01T00:00:00Z", -62_135_596_800_000),
        ("92 c70cff 3b9ac99c 0000003afff4417f 00", "9999-12-31T23:59:59.9999999Z", 253_402_300_799_999),
    ] {
        let (body, mut unpacker) =
            (hex(&TYPED_BODY.replace("92d6ff695735a500", time)), Unpacker::new(Reading::Json, 1000));
        let envelope = Envelope { is_typed: true, is_compressed: false, id: ID, body: &body };
        let record = unpacker.unpack(&envelope).unwrap().records().next().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(record.value).unwrap()["CreatedAt"], text);
        assert_eq!(record.timestamp_ms, Some(epoch_ms));
    }
    for wrong in ["92 c70cff 00000000 7fffffffffffffff 00", "92 d7ff ffffffff695735a5 00", "92 d6ff695735a5 cd05a0"] {
        std::assert_matches!(changed("92d6ff695735a500", wrong), Err(Undecodable::Shape(_)), "{wrong}");
    }
}

#[test]
fn unknown_keys_of_a_record_are_carried_and_those_of_the_batch_skipped() {
    let json = changed("91 8b", "91 8d a148 03 a14e 83 a16e 07 01 c40178 a165 92 d40509 c2").unwrap();
    assert!(
        json.starts_with(r#"{"H":3,"N":{"n":7,"1":{"base64":"eA=="},"e":[{"extension":5,"base64":"CQ=="},false]},"De"#),
        "{json}"
    );
    assert_eq!(changed("83 a742", "84 a178 92 81 01 02 90 a742"), json_of(&hex(TYPED_BODY)));
}

#[test]
fn a_required_key_may_not_be_absent() {
    for name in
        ["BatchId", "Records", "DeliveryId", "AgentId", "SourceType", "SourceName", "RecordId", "CreatedAt", "Fields"]
    {
        let spelt: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(changed(&spelt, &"78".repeat(name.len())), Err(Undecodable::Missing(name)));
    }
}

#[test]
fn no_cut_count_or_depth_costs_more_than_its_bytes() {
    let body = hex(TYPED_BODY);
    assert!((0..body.len()).all(|length| json_of(&body[..length]) == Err(Undecodable::Malformed)));
    std::assert_matches!(json_of(&body.repeat(2)), Err(Undecodable::Shape(_)));
    assert_eq!(field("92 09 ddffffffff"), Err(Undecodable::Malformed));
    assert_eq!(field("92 03 dbffffffff"), Err(Undecodable::Malformed));
    assert_eq!(changed("91 8b", "ddffffffff 8b"), Err(Undecodable::RecordCount));
    assert!(field(&("920991".repeat(NESTING_MAX) + "c0")).is_ok());
    assert_eq!(field(&("920991".repeat(NESTING_MAX + 1) + "c0")), Err(Undecodable::Nesting));
    assert_eq!(changed("91 8b", &format!("91 8c a178 {}", "91".repeat(100_000))), Err(Undecodable::Nesting));
    assert_eq!(field(&format!("92 03 db00040000 {}", "00".repeat(1 << 18))), Err(Undecodable::RecordSize(1 << 20)));
}

#[test]
fn zstd_is_known_by_the_flag_or_in_a_typed_batch_by_its_magic() {
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    let lines = zstd("\u{feff}{\"a\":1}\r\n\n  \n{\"b\":2}".as_bytes());
    for (is_typed, is_flagged) in [(true, false), (true, true), (false, true)] {
        assert_eq!(values(Reading::Ndjson, is_typed, is_flagged, &lines).unwrap(), [br#"{"a":1}"#, br#"{"b":2}"#]);
    }
    assert_eq!(values(Reading::Json, false, false, &lines).unwrap(), [&lines[..]]);
    std::assert_matches!(json_of(&lines), Err(Undecodable::Shape(advice)) if advice.contains("ndjson"));
    assert_eq!(json_of(&zstd(&hex(TYPED_BODY))), json_of(&hex(TYPED_BODY)));
    assert_eq!(json_of(&lines[..lines.len() - 1]), Err(Undecodable::Zstd));
    assert_eq!(json_of(&zstd(&vec![0; EXPANDED_BYTES_MAX + 1])), Err(Undecodable::Expansion(EXPANDED_BYTES_MAX)));
    assert_eq!(values(Reading::Ndjson, false, false, &b"1\n".repeat(RECORDS_MAX + 1)), Err(Undecodable::RecordCount));
}

fn through_a_batch(fields: &str) -> Result<String, Unfit> {
    let mut body = Vec::new();
    write_batch_head(&mut body, ID, CREATED_MS, 1);
    write_record(&mut body, &ORIGIN, fields.as_bytes())?;
    Ok(json_of(&body).unwrap().split_once(r#""Fields":"#).unwrap().1.strip_suffix('}').unwrap().to_owned())
}

#[test]
fn a_number_that_no_double_holds_travels_as_a_decimal() {
    let fields =
        r#"{"a":[1,0.1,0.30000000000000004,1E2,0.0,18446744073709551616,0.12345678901234567890,1e999,1e-999]}"#;
    let expected = r#"{"a":[1,0.1,0.30000000000000004,100.0,0.0,"18446744073709551616","0.12345678901234567890","1e999","1e-999"]}"#;
    assert_eq!(through_a_batch(fields).as_deref(), Ok(expected));
    assert_eq!(through_a_batch("[1]"), Err(Unfit::NotAnObject));
    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert_eq!(through_a_batch(&nested(NESTING_MAX)), Ok(nested(NESTING_MAX)));
    assert_eq!(through_a_batch(&nested(NESTING_MAX + 1)), Err(Unfit::Nesting));
}

#[test]
fn packed_batches_fit_their_frame_and_unpack_to_what_went_in() {
    let record = hex(TYPED_BODY.split_once(" 91 ").unwrap().1);
    for (format, reading, value, expected) in [
        (Format::Typed, Reading::Json, &br#"{"n": 1}"#[..], &br#"{"n":1}}"#[..]),
        (Format::Raw, Reading::Json, b"\0\n", b"\0\n"),
        (Format::Ndjson, Reading::Ndjson, b"{\r\n}", b"{  }"),
        (Format::Msgpack, Reading::Msgpack, &record, &record),
    ] {
        for compresses in [false, true] {
            let (packing, mut draft, mut scratch) =
                (Packing { format, frame_bytes_max: 1024 }, Draft::default(), Vec::new());
            let (encoded, mut count) = (packing.encode(&ORIGIN, value, &mut scratch).unwrap(), 0);
            while count == 0 || packing.has_room(&draft, encoded) {
                draft.push(encoded, i64::MAX);
                count += 1;
            }
            let batch = Sealer::new(format, compresses).seal(&draft, ID, bytes::Bytes::copy_from_slice);
            assert!(batch.body.len() + crate::frame::ENVELOPE_BYTES <= 1024);
            assert_eq!((batch.is_compressed, count == 1), (compresses && format != Format::Raw, format == Format::Raw));
            let values = values(reading, batch.is_typed, batch.is_compressed, &batch.body).unwrap();
            assert!(values.len() == count && values.iter().all(|value| value.ends_with(expected)), "{format:?}");
        }
    }
    let refusal =
        |format, value: &[u8]| Packing { format, frame_bytes_max: 1024 }.encode(&ORIGIN, value, &mut Vec::new()).err();
    assert_eq!([992, 993].map(|bytes| refusal(Format::Raw, &vec![0; bytes])), [None, Some(Unfit::TooLarge(1024))]);
    assert_eq!([&b"two\nlines"[..], b" "].map(|value| refusal(Format::Ndjson, value)), [Some(Unfit::NotALine); 2]);
    assert_eq!(refusal(Format::Msgpack, b"\x80"), Some(Unfit::NotARecord(Undecodable::Missing("DeliveryId"))));
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || "[a-c !#\\[\\]]{0,40}[\\x00-\\x7f\u{e9}\u{1f600}]{0,2}[a-c]{0,20}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 30, 6, move |inner| {
        let members = prop::collection::vec((text(), inner.clone()), 0..6);
        prop_oneof![prop::collection::vec(inner, 0..6).prop_map(Value::from), members.prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn json_comes_back_as_it_went(value in any_json()) {
        let fields = json!({ "v": value, "then": "enough bytes to read the value a block at a time" }).to_string();
        prop_assert_eq!(through_a_batch(&fields), Ok(fields));
    }
}
