use bytes::{BufMut, Bytes};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Clone, Debug, PartialEq)]
struct Owned {
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

/// Noise from an alphabet, and copies of what came before, near and far, short and long, overlapping too.
pub(super) fn text(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let (alphabet, longest_run, longest_copy) =
        (1 << random.u32(0..=8), 1 << random.u32(1..12), 1 << random.u32(2..13));
    let mut text = vec![0];
    while text.len() < length {
        text.extend((0..random.usize(..longest_run)).map(|_| random.u32(..alphabet) as u8));
        let reach = text.len().min(1 << random.u32(0..18));
        let offset = random.usize(1..=reach);
        (0..random.usize(..longest_copy)).for_each(|_| text.push(text[text.len() - offset]));
    }
    text.truncate(length);
    text
}

fn plain(value: Vec<u8>) -> Owned {
    Owned { timestamp: 1, key: None, value: Some(value), headers: Vec::new() }
}

fn build_with(records: &[Owned], codec: Codec, compress: impl FnOnce(&[u8]) -> Vec<u8>) -> Batch {
    let (mut builder, mut body) = (BatchBuilder::new(Vec::new()), Vec::new());
    for record in records {
        let headers = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        encode_body(&mut body, record.key.as_deref(), record.value.as_deref(), headers);
        builder.push(record.timestamp, &body, |len| vec![0; len]);
    }
    builder.finish(codec, |buffer, len| compress(&buffer[..len]).into())
}

fn build(records: &[Owned], codec: Codec) -> Batch {
    build_with(records, codec, |records| Compressor::default().compress(codec, records).to_vec())
}

fn wire(batch: &Batch) -> Vec<u8> {
    let stamp = Stamp { producer_id: 77, producer_epoch: 3, base_sequence: 12, transactional: true };
    [&batch.header.stamped(stamp, batch.payload.len())[..], &batch.payload].concat()
}

fn read(bytes: Vec<u8>) -> Result<Vec<(i64, Owned)>, Corrupt> {
    let (mut bytes, mut records) = (Bytes::from(bytes), Vec::new());
    while let Some(batch) = Batch::take(&mut bytes)? {
        Decoder::default().for_each(&batch, |record| {
            let headers = record.headers().map(|(name, value)| (name.to_vec(), value.map(Vec::from))).collect();
            let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
            records.push((record.offset, Owned { timestamp: record.timestamp, key, value, headers }));
        })?;
    }
    Ok(records)
}

fn numbered(records: &[Owned]) -> Result<Vec<(i64, Owned)>, Corrupt> {
    Ok((0..).zip(records.iter().cloned()).collect())
}

fn records() -> impl Strategy<Value = Vec<Owned>> {
    let field = || option::of(vec(0..4u8, 0..200));
    let record = (any::<i64>(), field(), field(), vec((vec(any::<u8>(), 0..4), field()), 0..3));
    vec(record.prop_map(|(timestamp, key, value, headers)| Owned { timestamp, key, value, headers }), 1..12)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(100) })]

    #[test]
    fn records_survive_every_codec_and_a_patched_checksum(records in records(), codec in 0..5usize) {
        prop_assert_eq!(read(wire(&build(&records, Codec::ALL[codec]))), numbered(&records));
    }

    #[test]
    fn damage_under_a_valid_checksum_never_panics(records in records(), codec in 0..5usize, at: usize, flip in 1..=255u8) {
        let codec = Codec::ALL[codec];
        let damaged = build_with(&records, codec, |records| {
            let mut payload = Compressor::default().compress(codec, records).to_vec();
            let at = at % payload.len();
            payload[at] ^= flip;
            payload
        });
        if let Ok(read) = read(wire(&damaged)) {
            prop_assert_eq!(read.len(), records.len());
        }
    }
}

#[test]
fn a_cut_batch_is_left_for_the_next_fetch() {
    let bytes = wire(&build(&[plain(b"abc".into())], Codec::None));
    for len in 0..bytes.len() {
        assert_eq!(read(bytes[..len].to_vec()), Ok(Vec::new()));
    }
}

#[test]
fn a_patched_checksum_carries_damage_through() {
    let mut batch = build(&[plain(b"abc".into())], Codec::None);
    batch.payload = batch.payload.iter().map(|&byte| if byte == b'a' { b'x' } else { byte }).collect();
    assert_eq!(read(wire(&batch)), Err(Corrupt::Checksum));
}

#[test]
fn lz4_frames_of_every_block_size_suit_another_reader() {
    for len in [10, 100_000, 300_000, 5_000_000] {
        let input: Vec<u8> = (0..len).map(|index: u32| (index / 300) as u8).collect();
        let (frame, mut output) = (Compressor::default().compress(Codec::Lz4, &input).to_vec(), Vec::new());
        std::io::copy(&mut lz4_flex::frame::FrameDecoder::new(&frame[..]), &mut output).unwrap();
        assert!(output == input);
    }
}

#[test]
fn other_writers_shapes_are_read() {
    use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
    let records: Vec<_> = (0..40).map(|index| plain(vec![index; 9000])).collect();
    let xerial = build_with(&records, Codec::Snappy, |records| {
        let mut out = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
        for block in records.chunks(32 << 10).map(|block| snap::raw::Encoder::new().compress_vec(block).unwrap()) {
            out.put_u32(block.len() as u32);
            out.extend(block);
        }
        out
    });
    let members = |codec| {
        build_with(&records, codec, |records| {
            records.chunks(100_000).flat_map(|member| Compressor::default().compress(codec, member).to_vec()).collect()
        })
    };
    let lz4 = |mode| {
        build_with(&records, Codec::Lz4, |mut records| {
            let info = FrameInfo::new().block_mode(mode).block_size(BlockSize::Max64KB).block_checksums(true);
            let info = info.content_checksum(true).content_size(Some(records.len() as u64));
            let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
            std::io::copy(&mut records, &mut encoder).unwrap();
            encoder.finish().unwrap()
        })
    };
    for batch in
        [xerial, members(Codec::Gzip), members(Codec::Zstd), lz4(BlockMode::Independent), lz4(BlockMode::Linked)]
    {
        assert!(read(wire(&batch)) == numbered(&records), "{}", batch.header.codec);
    }
}

/// In a frame that promises blocks of at most 64 KiB, as the Java client's does.
fn in_lz4_blocks(records: &[Owned], block_bytes: usize) -> Batch {
    build_with(records, Codec::Lz4, |records| {
        let mut out = vec![0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
        for block in records.chunks(block_bytes).map(lz4_flex::block::compress) {
            out.put_u32_le(block.len() as u32);
            out.extend(block);
        }
        out.put_u32(0);
        out
    })
}

#[test]
fn any_number_of_lz4_blocks_is_read_whether_they_are_full_or_not() {
    let mut random = fastrand::Rng::with_seed(1);
    let records: Vec<_> = (0..40).map(|_| plain(text(&mut random, 9000))).collect();
    for (count, block_bytes) in (1..=40).step_by(3).flat_map(|count| [(count, 64 << 10), (count, 20_000)]) {
        let records = &records[..count];
        assert!(read(wire(&in_lz4_blocks(records, block_bytes))) == numbered(records), "{count} in {block_bytes}");
    }
}

#[test]
fn an_lz4_block_above_its_frames_limit_is_refused_whatever_was_read_before() {
    let (records, mut decoder) = ([plain(vec![0; 300_000])], Decoder::default());
    decoder.for_each(&build(&records, Codec::Lz4), |_| {}).unwrap();
    let outcome = decoder.for_each(&in_lz4_blocks(&records, (64 << 10) + 1), |_| {});
    assert_eq!(outcome, Err(Corrupt::Compression(Codec::Lz4)));
}

#[test]
fn a_batch_that_expands_a_thousandfold_is_read_in_small_runs() {
    let batch = build(&vec![plain(vec![0; 10_000]); 1000], Codec::Zstd);
    assert!(batch.payload.len() < 10_000);
    let (mut decoder, mut total) = (Decoder::default(), 0);
    decoder.open(&batch).unwrap();
    while let Some(mut records) = decoder.next_records().unwrap() {
        let run = std::iter::from_fn(|| records.next_record().unwrap()).count();
        assert!(run < 50);
        total += run;
    }
    assert_eq!(total, 1000);
}

#[test]
fn an_absurd_record_length_is_refused_before_it_is_allocated() {
    let batch = build_with(&[plain(Vec::new())], Codec::Zstd, |_| {
        Compressor::default().compress(Codec::Zstd, &[0xfe, 0xff, 0xff, 0xff, 0x0f]).to_vec()
    });
    assert_eq!(read(wire(&batch)), Err(Corrupt::TooLarge));
}

fn legacy_message(offset: i64, magic: u8, codec: Codec, value: &[u8]) -> Vec<u8> {
    let mut body = vec![magic, codec as u8];
    if magic == 1 {
        body.put_i64(1);
    }
    body.put_i32(-1);
    body.put_i32(value.len() as i32);
    body.put_slice(value);
    let mut message = offset.to_be_bytes().to_vec();
    message.put_u32(body.len() as u32 + 4);
    message.put_u32(crc_fast::crc32_iso_hdlc(&body));
    [message, body].concat()
}

#[test]
fn old_formats_give_their_true_offsets() {
    for (magic, inner_offsets, timestamp) in [(0, [10, 12], -1), (1, [0, 2], 1)] {
        let inner = inner_offsets.map(|offset| legacy_message(offset, magic, Codec::None, b"in")).concat();
        let wrapper = legacy_message(12, magic, Codec::Gzip, Compressor::default().compress(Codec::Gzip, &inner));
        let log = [legacy_message(9, magic, Codec::None, b"out"), wrapper].concat();
        let record = |value: &[u8]| Owned { timestamp, ..plain(value.into()) };
        assert_eq!(read(log), Ok(vec![(9, record(b"out")), (10, record(b"in")), (12, record(b"in"))]));
    }
}
