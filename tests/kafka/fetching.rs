//! Source logs and fetch responses in all their shapes, sound and corrupt.

use std::sync::Mutex;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse};
use weir_tests::{
    Batch, Counter, Kafka, Proxy, Record, Reply, Scene, Trio, assert_same, eventually, now_ms, numbered, padded,
};

use crate::EVERY_NUMBER;

/// Copies by two routes, one that can forward batches and one that must read them, and checks both.
#[track_caller]
fn copy_both_ways(scene: &Scene, config: &weir_tests::Config, expected: &[Record]) {
    let read = scene.beside_target("read");
    config.and_route("read", "target", &read.name).when(EVERY_NUMBER).run_to_end().exits(0);
    scene.assert_delivered(expected);
    assert_same(&read.read(), expected);
}

#[test]
fn responses_may_end_anywhere_in_a_batch() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::source()));
    let records = numbered(0..400, 1);
    scene.source.writer(&[("batch.num.messages", "10")]).write(&records);
    // Each edge of the header's fields, after one whole batch and after none.
    let tails = [0, 1, 7, 8, 11, 12, 16, 17, 21, 60, 61, 62, 100];
    let cuts = Mutex::new(tails.into_iter().flat_map(|tail| [(1, tail), (0, tail)]));
    proxy.on(ApiKey::Fetch, move |call| {
        call.forward_fetch(|bytes| match cuts.lock().unwrap().next() {
            Some((whole, tail)) => {
                bytes.slice(..(whole * Batch::split(bytes.clone())[0].0.len() + tail).min(bytes.len()))
            }
            None => bytes,
        })
    });

    copy_both_ways(&scene, &scene.config().via("source", &proxy), &records);
}

#[test]
fn a_batch_above_every_fetch_limit_is_copied() {
    let scene = Scene::bare();
    let records: Vec<_> = padded(0..3, 1, 10).chain(padded(3..4, 1, 40_000_000)).chain(padded(4..7, 1, 10)).collect();
    scene.source.create(1, &[("max.message.bytes", "50000000")]).write(&records);

    scene.config().with("engine.memory = '32MiB'").run_to_end().exits(0);

    scene.assert_delivered(&records);
}

#[test]
fn a_position_inside_a_batch_sends_no_earlier_record() {
    let scene = Scene::new(1);
    let records = numbered(0..100, 1);
    scene.source.write_batch(&records, "lz4");
    scene.group.reset_to(37);

    copy_both_ways(&scene, &scene.config(), &records[37..]);
}

#[test]
fn records_deleted_from_the_front_of_a_batch_stay_deleted() {
    let scene = Scene::new(1);
    let records = numbered(0..100, 1);
    scene.source.write_batch(&records, "none");
    scene.source.delete_before(0, 42);

    copy_both_ways(&scene, &scene.config(), &records[42..]);
}

#[test]
fn a_compacted_log_arrives_dense_and_with_its_tombstones() {
    for codec in ["none", "zstd"] {
        let scene = Scene::bare();
        let compacting = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
        let old = numbered(0..110, 1);
        // The cleaner keeps a producer's last batch even when it empties it.
        let first = scene.source.create(1, &compacting).writer(&[("compression.type", codec)]);
        first.write(&old[..100]).write(&old[100..]);
        let (replaced, mut expected): (Vec<_>, Vec<_>) =
            old.into_iter().partition(|r| r.number() % 3 == 0 || r.number() >= 99);
        let tombstones: Vec<_> = replaced.into_iter().map(|record| Record { value: None, ..record }).collect();
        scene.source.write_batch(&tombstones, codec);
        // A later time rolls the segment, which lets the cleaner at it.
        let roll = Record::new("roll", r#"{"n":0}"#).at(now_ms() + 60_000);
        scene.source.write([&roll]);
        expected.extend(tombstones.into_iter().chain([roll]));
        eventually("compaction", || scene.source.read() == expected);
        let batches = scene.source.batches(0);
        assert!(batches.iter().any(|batch| batch.count() == 0));
        assert!(batches.iter().any(|batch| (1..batch.span()).contains(&batch.count())));
        assert!(batches.iter().any(Batch::has_delete_horizon));
        scene.target.create(1, &[]);
        scene.beside_target("read").create(1, &[]);

        copy_both_ways(&scene, &scene.config(), &expected);

        assert_eq!(scene.target.written(), expected.len() as u64);
        assert!(!scene.target.batches(0).iter().any(Batch::has_delete_horizon));
        assert!(scene.group.is_caught_up());
    }
}

#[test]
fn only_committed_transactions_arrive() {
    // With a limit of one byte, every batch and marker comes in a response of its own.
    for partition_bytes_max in [1, i32::MAX] {
        let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::source()));
        proxy.on(ApiKey::Fetch, move |call| {
            call.edit_request(|request: &mut FetchRequest| {
                for partition in request.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
                    partition.partition_max_bytes = partition.partition_max_bytes.min(partition_bytes_max);
                }
            });
            call.forward_and(|response: &mut FetchResponse| {
                let partitions = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
                partitions.flat_map(|partition| &mut partition.aborted_transactions).for_each(|list| list.reverse());
            })
        });
        let records = numbered(0..90, 1);
        let part: Vec<_> = records.chunks(10).collect();
        let [a, b] = ["a", "b"].map(|id| scene.source.writer(&[("transactional.id", &format!("{}-{id}", scene.name))]));
        a.begin().write(part[0]);
        b.begin().write(part[1]);
        a.write(part[2]).abort();
        a.begin().write(part[3]);
        b.abort();
        b.begin().write(part[4]).abort();
        a.commit();
        scene.source.write(part[5]);
        a.begin().write(part[6]).abort();
        scene.source.wait_for_transactions();
        b.begin().write(part[7]);
        scene.source.write(part[8]);
        let config = scene.config().via("source", &proxy);

        copy_both_ways(&scene, &config, &[part[3], part[5]].concat());

        b.commit();
        scene.source.wait_for_transactions();
        copy_both_ways(&scene, &config, &[part[3], part[5], part[7], part[8]].concat());
        assert!(scene.group.is_caught_up());
    }
}

fn flip(bytes: &Bytes, index: usize) -> Bytes {
    let mut bytes = bytes.to_vec();
    bytes[index] ^= 0x10;
    bytes.into()
}

#[test]
fn a_batch_that_is_damaged_on_its_way_is_fetched_again() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::source()));
    let records = numbered(0..600, 1);
    scene.source.write(&records);
    let fetches = Counter::default();
    proxy.on(ApiKey::Fetch, move |call| {
        call.forward_fetch(|bytes| {
            let first = Batch::split(bytes).remove(0).0;
            // The checksum, the transactional bit, the last offset, the count and a record, each followed by a sound try.
            match fetches.bump() {
                fetch @ 0..10 if fetch % 2 == 0 => flip(&first, [17, 22, 26, 60, 80][fetch / 2]),
                _ => first,
            }
        })
    });

    copy_both_ways(&scene, &scene.config().via("source", &proxy), &records);
}

#[test]
fn a_response_of_absurd_length_costs_only_its_connection() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::source()));
    let records = numbered(0..100, 1);
    scene.source.write(&records);
    let fetches = Counter::default();
    proxy.on(ApiKey::Fetch, move |call| match fetches.bump() {
        0 => Reply::Raw(b"\x7f\xff\xff\xffgarbage".into()),
        1 => Reply::Raw(b"\xff\xff\xff\xffgarbage".into()),
        2 => Reply::Send(Bytes::from_static(b"\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff\x07")),
        _ => call.forward(),
    });

    scene.config().via("source", &proxy).run_to_end().exits(0);

    scene.assert_delivered(&records);
}

/// Serves a source's only batch through `spoil` for ever: Weir must stop at it, with nothing sent.
#[track_caller]
fn check_that_weir_halts_at(spoil: fn(Batch) -> Bytes) {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::source()));
    scene.source.write_batch(&numbered(0..100, 1), "none");
    proxy.on(ApiKey::Fetch, move |call| call.forward_fetch(|bytes| spoil(Batch(bytes))));

    let config = scene.config().via("source", &proxy).with("retry.attempts = 3").when("$n != 50");
    config.run_to_end().exits(1).logs(&scene.source.name).never_shows("panicked");

    assert_eq!(scene.group.progress(), 0);
    scene.assert_delivered(&[]);
}

#[test]
fn a_batch_that_stays_damaged_never_gains_a_fresh_checksum() {
    check_that_weir_halts_at(|batch| flip(&batch.0, 80));
}

#[test]
fn a_batch_with_absurd_counts_under_a_right_checksum_halts_the_pipeline() {
    check_that_weir_halts_at(|batch| batch.forge(|bytes| bytes[57..61].copy_from_slice(&i32::MAX.to_be_bytes())).0);
    check_that_weir_halts_at(|batch| batch.forge(|bytes| bytes[61..66].copy_from_slice(b"\xfe\xff\xff\xff\x0f")).0);
}

#[test]
fn a_decompression_bomb_halts_the_pipeline() {
    // A zstd frame (RFC 8878) of blocks that each repeat one byte 128 Ki times: 8 GiB in all.
    check_that_weir_halts_at(|batch| {
        let forged = batch.forge(|bytes| {
            bytes[22] |= 4;
            bytes.truncate(61);
            bytes.extend(b"\x28\xb5\x2f\xfd\x00\x38");
            bytes.extend(b"\x02\x00\x10\x00".repeat(65_535));
            bytes.extend(b"\x03\x00\x10\x00");
        });
        forged.0
    });
}

#[test]
fn evicted_sessions_and_a_hot_partition_starve_none_of_a_thousand() {
    let kafka = Kafka::start(local_kafka::Options::default());
    let (scene, proxy) = (Scene::bare_between(&kafka, Kafka::target()), Proxy::to(&kafka));
    scene.source.create(1001, &[]);
    scene.target.create(1, &[]);
    let (incremental, (evictions, count_eviction)) = (Counter::default(), Counter::pair());
    proxy.on(ApiKey::Fetch, move |call| {
        call.edit_request(|request: &mut FetchRequest| {
            // An id that the broker does not know is what eviction leaves a client with.
            if request.session_epoch > 0 && incremental.bump() % 5 == 4 {
                request.session_id ^= 0x5555;
            }
        });
        call.forward_and(|response: &mut FetchResponse| {
            if response.error_code == ResponseError::FetchSessionIdNotFound.code() {
                count_eviction.bump();
            }
        })
    });
    let mut weir = scene.config().via("source", &proxy).start();
    let (hot, quiet) = (scene.source.writer(&[]), numbered(0..1000, 1000));
    let mut next = 1000;
    let mut keep_hot = || {
        hot.write(padded(next..next + 200, 1, 1000).map(|record| record.in_partition(1000)));
        next += 200;
    };

    weir.until("evictions", || {
        keep_hot();
        evictions.get() > 2
    });
    scene.source.write(&quiet);
    weir.until("every quiet partition", || {
        keep_hot();
        scene.group.committed()[..1000].iter().all(|offset| *offset == Some(1))
    });

    scene.finish(weir);
    let (mut quiet, hot): (Vec<_>, Vec<_>) = scene.target.read().iter().map(Record::number).partition(|n| *n < 1000);
    quiet.sort();
    assert!(quiet.into_iter().chain(hot).eq(0..next));
}

#[test]
fn the_replica_in_weirs_rack_serves_it_until_that_replica_dies() {
    let trio = Trio::take();
    let (scene, proxy) = (Scene::bare_between(&trio, Kafka::target()), Proxy::to(&trio));
    scene.source.create_on(&[&[1, 2, 3]], &[]);
    let (served_nearby, count_nearby) = Counter::pair();
    proxy.on(ApiKey::Fetch, move |call| {
        call.forward_fetch(|batches| {
            if call.node == 3 {
                count_nearby.bump();
            }
            batches
        })
    });
    let mut weir = scene.config().via("source", &proxy).with("clusters.source.rack = 'rack-3'").start();

    let records = scene.source.feed(|| {
        weir.until("records from the nearby replica", || served_nearby.get() > 3);
        trio.kill(3).unwrap();
        let written = scene.source.written();
        weir.until("records from the leader", || scene.group.progress() > written + 1000);
    });

    scene.finish(weir);
    scene.assert_delivered(&records);
}
