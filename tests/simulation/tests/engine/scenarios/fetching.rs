//! Fetch responses that are cut short, oversized, filtered by transactions, or sent in sessions that vanish.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse};
use weir_simulation::kafka::{Batch, Codec};
use weir_simulation::runtime::{for_seeds, millis, random_stream, seconds, sleep};
use weir_simulation::world::{Route, Rule, SOURCE, Setup, World};

use super::{SEEDS, any_clusters, count, output, pick, source};

type Edit = Box<dyn FnOnce(&mut Bytes)>;

/// Puts an edit in the returned cell to have it applied to the next records that are fetched.
pub fn tamper_with_fetches(world: &World) -> Rc<Cell<Option<Edit>>> {
    let next_edit = Rc::<Cell<Option<Edit>>>::default();
    let pending = next_edit.clone();
    world.source.intercept(move |call| {
        let pending = pending.clone();
        let tamper = move |response: &mut FetchResponse| {
            let answers = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            let records = answers.filter_map(|answer| answer.records.as_mut()).find(|records| !records.is_empty());
            if let Some((records, edit)) = records.and_then(|records| Some((records, pending.take()?))) {
                edit(records);
            }
        };
        (call.api == ApiKey::Fetch).then(|| call.rewrite(tamper))
    });
    next_edit
}

#[test]
fn a_response_cut_at_any_byte_skips_nothing() {
    for_seeds(2, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        let next_edit = tamper_with_fetches(&world);
        let two_batches = 2 * Batch::new(Codec::None, world.records(1)).encode().len();
        world.start();
        for length in 1..two_batches {
            next_edit.set(Some(Box::new(move |records| records.truncate(length))));
            world.write(0, 1);
            world.write(0, 1);
            world.until("both batches arrive", || world.checker().first_owed(&source(0)).is_none()).await;
            assert!(next_edit.take().is_none(), "the cut was made");
        }
        world.finish().await;
    });
}

#[test]
fn responses_that_never_hold_a_whole_batch_are_not_asked_for_in_a_tight_loop() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        let fetches = count(&world.source, ApiKey::Fetch);
        world.write(0, 3);
        let whole = world.source.state().log(&source(0)).entries[0].bytes.clone();
        world.source.state().log(&source(0)).entries[0].bytes.truncate(40);
        world.start();
        sleep(seconds(5)).await;
        assert!((2..100).contains(&fetches.get()), "{} fetches", fetches.get());
        world.source.state().log(&source(0)).entries[0].bytes = whole;
        world.finish().await;
    });
}

#[test]
fn a_batch_above_every_fetch_limit_and_the_memory_budget_is_copied() {
    for_seeds(4, async || {
        let routes = vec![Route::new(pick("rule", [Rule::Mirror, Rule::Edit]))];
        let world = World::new(Setup { routes, memory_bytes: 256 << 10, ..any_clusters() });
        world.source.state().create_topic(SOURCE, 2, &[("max.message.bytes", "4000000")]);
        world.write_to_all(2);
        world.write_batch(1, Batch::new(Codec::None, vec![world.padded_record(1_500_000)]), Batch::encode);
        world.write_to_all(2);
        world.start();
        world.finish().await;
        assert_eq!(world.checker().dead_letters(), 0);
    });
}

#[test]
fn exactly_the_committed_records_of_interleaved_transactions_arrive() {
    for_seeds(2 * SEEDS, async || {
        let world = World::new(Setup { partitions: 1, ..any_clusters() });
        let mut limits = random_stream("fetch limits");
        world.source.intercept(move |call| {
            let request = call.request::<FetchRequest>()?;
            Some(call.substitute(&request.with_max_bytes(limits.i32(1..1500))))
        });
        let (mut random, batch) = (random_stream("transactions"), || Batch::new(Codec::None, world.records(2)));
        for _ in 0..80 {
            match random.u8(..5) {
                0 => world.write(0, 1),
                1 | 2 => world.end_transaction(0, random.i64(1..=4)),
                _ => world.write_in_transaction(0, random.i64(1..=4), random.bool(), batch()),
            }
        }
        world.end_transactions();
        world.write_in_transaction(0, 1, true, batch());
        world.write(0, 1);
        world.start();

        let copied = || world.target.state().log(&output(0)).committed_records().len();
        let readable = || world.source.state().log(&source(0)).committed_records().len();
        world.settle().await;
        sleep(seconds(2)).await;
        assert_eq!(copied(), readable(), "the open transaction holds back itself and what follows it");
        world.end_transactions();
        world.finish().await;
        assert_eq!(copied(), readable());
    });
}

#[test]
fn a_thousand_quiet_partitions_advance_beside_a_hot_one_while_sessions_are_evicted() {
    for_seeds(2, async || {
        let world = World::new(Setup { partitions: 1001, memory_bytes: 4 << 20, ..any_clusters() });
        // The hot partition alone fills every response, so the others are served only if they get to go first.
        world.source.intercept(|call| Some(call.substitute(&call.request::<FetchRequest>()?.with_max_bytes(16 << 10))));
        world.start();
        world.write(0, 1);
        world.settle().await;

        world.write_to_all(1);
        let mut rounds = 0;
        while (1..=1000).any(|index| world.checker().first_owed(&source(index)).is_some()) {
            while world.source.state().log(&source(0)).end - world.checker().first_owed(&source(0)).unwrap_or(i64::MAX)
                < 8
            {
                world.write_batch(0, Batch::new(Codec::None, vec![world.padded_record(16 << 10)]), Batch::encode);
            }
            world.source.state().evict_fetch_sessions();
            sleep(millis(20)).await;
            rounds += 1;
            assert!(rounds < 500, "quiet partitions are starved");
        }
        world.finish().await;
    });
}
