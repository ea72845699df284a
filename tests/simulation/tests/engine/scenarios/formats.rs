//! Old message formats, and batches that are damaged or hostile.

use bytes::BufMut;
use weir_simulation::kafka::batch::{HEADER_BYTES, seal};
use weir_simulation::kafka::{Batch, Codec, Record, legacy};
use weir_simulation::runtime::{epoch_ms, for_seeds, random_stream};
use weir_simulation::world::{PIPELINE, Route, Rule, Setup, World};

use super::fetching::tamper_with_fetches;
use super::{SEEDS, any_clusters, pick, source};

fn mirror_and_edit() -> Setup {
    Setup { partitions: 1, routes: vec![Route::new(Rule::Mirror), Route::new(Rule::Edit)], ..any_clusters() }
}

#[test]
fn every_format_and_codec_gives_the_same_records_forwarded_or_rebuilt() {
    for_seeds(4, async || {
        let world = World::new(mirror_and_edit());
        let shapes = [(0, false), (1, false), (1, true), (2, false), (2, true)];
        for ((magic, is_log_append_time), codec) in
            shapes.into_iter().flat_map(|shape| Codec::ALL.map(|codec| (shape, codec)))
        {
            if magic < 2 && codec == Codec::Zstd {
                continue;
            }
            let without_headers = |record: Record| Record {
                key: record.headers[0].1.clone(),
                value: record.value,
                headers: Vec::new(),
                timestamp: if magic == 0 { -1 } else { record.timestamp },
            };
            let mut batch = Batch::new(codec, world.records(30).into_iter().map(without_headers).collect());
            batch.records[1].1.value = None;
            if is_log_append_time {
                (batch.is_log_append_time, batch.max_timestamp) = (true, epoch_ms());
            }
            if pick("compaction", [false, true]) {
                batch.records.drain(3..7);
            }
            world.write_batch(0, batch, |batch| if magic == 2 { batch.encode() } else { legacy::encode(batch, magic) });
        }
        world.start();
        world.finish().await;
    });
}

#[test]
fn a_flipped_bit_is_never_copied() {
    // The low bytes of the offset are left out: no checksum covers them, and a small change looks like compaction.
    const UNCHECKABLE: std::ops::Range<usize> = 7..8;
    for_seeds(4 * SEEDS, async || {
        let world = World::new(Setup {
            routes: vec![Route::new(pick("rule", [Rule::Mirror, Rule::Edit]))],
            ..mirror_and_edit()
        });
        let (next_edit, mut random) = (tamper_with_fetches(&world), random_stream("flips"));
        let mut instance = world.start();
        for _ in 0..8 {
            let batch = Batch::new(random.choice(Codec::ALL).unwrap(), world.records(2));
            let reach = if random.bool() { HEADER_BYTES } else { batch.encode().len() };
            let (at, bit) = (random.usize(..reach), random.u8(..8));
            let flip = if UNCHECKABLE.contains(&at) { 0 } else { 1 << bit };
            next_edit.set(Some(Box::new(move |records| {
                let mut bytes = records.to_vec();
                bytes[at] ^= flip;
                *records = bytes.into();
            })));
            world.write_batch(0, batch, Batch::encode);
            instance.allow_halt();
            world.until("it is copied or refused", || world.lag().is_none() || !instance.is_running()).await;
            if !instance.is_running() {
                instance = world.start();
                instance.allow_halt();
            }
        }
        world.finish().await;
    });
}

/// A zstd frame of a few kilobytes, whose one record claims to be 1 GiB of zeros.
fn bomb() -> Vec<u8> {
    const BLOCK_BYTES: u32 = 128 << 10;
    let mut frame = b"\x28\xb5\x2f\xfd\x00\x38".to_vec();
    frame.put_uint_le(5 << 3, 3);
    frame.extend([0x80, 0x80, 0x80, 0x80, 0x08]);
    for is_last in (0..8192).map(|block| block == 8191) {
        frame.put_uint_le((BLOCK_BYTES << 3 | 0b10 | u32::from(is_last)).into(), 3);
        frame.push(0);
    }
    frame
}

#[test]
fn a_hostile_batch_with_a_good_checksum_halts_the_copy_in_front_of_it() {
    const COUNT_AT: usize = 57;
    const CODEC_AT: usize = 22;
    let forgeries: [fn(&mut Vec<u8>); 6] = [
        |bytes| bytes[COUNT_AT..HEADER_BYTES].copy_from_slice(&i32::MAX.to_be_bytes()),
        |bytes| bytes[COUNT_AT..HEADER_BYTES].copy_from_slice(&(-1i32).to_be_bytes()),
        |bytes| bytes[HEADER_BYTES..][..5].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x0f]),
        |bytes| bytes[CODEC_AT] = 7,
        |bytes| bytes[CODEC_AT] = 1,
        |bytes| {
            bytes[CODEC_AT] = 4;
            bytes.splice(HEADER_BYTES.., bomb());
        },
    ];
    for forge in forgeries {
        for_seeds(2, || async move {
            let world = World::new(Setup { routes: vec![Route::new(Rule::Edit)], ..mirror_and_edit() });
            world.write(0, 3);
            let instance = world.start();
            world.settle().await;
            instance.allow_halt();
            world.write_batch(0, Batch::new(Codec::None, world.records(1)), |batch| {
                let mut bytes = batch.encode();
                forge(&mut bytes);
                seal(&mut bytes);
                bytes
            });
            let error = instance.exit().await.unwrap_err();
            assert!(error.contains("orders") && error.contains("offset 3"), "{error}");
            assert_eq!(world.source.state().committed_offset(PIPELINE, &source(0)), Some(3));
        });
    }
}
