//! Windows. The checker holds each result to the exact totals of the partitions that it names.

use kafka_protocol::messages::ApiKey;
use weir_simulation::kafka::Verdict;
use weir_simulation::runtime::{for_seeds, millis, now, random_stream, seconds, sleep};
use weir_simulation::world::{Setup, World, chaos_with_windows};

use super::{SEEDS, any_clusters, pick};

#[test]
fn results_are_exact_under_random_faults() {
    for_seeds(40, chaos_with_windows);
}

/// Had a commit moved only some partitions past a window, the others would write it again with their records alone.
#[test]
fn one_instance_writes_only_whole_results_however_it_crashes() {
    for_seeds(2 * SEEDS, async || {
        let (cores, exactly_once) = (pick("cores", 1..4), pick("delivery", [false, false, true]));
        let setup =
            Setup { partitions: 5, cores, exactly_once, has_windows: true, static_members: true, ..any_clusters() };
        let (world, random) = (World::new(setup), &mut random_stream("crashes"));
        let parts = || world.checker().tally.parts.clone();
        let mut commits = random_stream("commits");
        world.source.intercept(move |call| {
            (call.api == ApiKey::OffsetCommit && commits.bool()).then(|| Verdict::lose_response(seconds(2)))
        });
        for _ in 0..5 {
            let (instance, written) = (world.start(), parts().len());
            while parts().len() == written {
                world.write(random.i32(0..5), 3);
                sleep(millis(100)).await;
            }
            sleep(millis(random.u64(..400))).await;
            instance.crash();
        }
        world.start();
        world.settle().await;
        assert!(parts().iter().all(|part| part.len() == 5), "{:?}", parts());
    });
}

#[test]
fn a_source_that_cannot_be_read_is_not_idle() {
    for_seeds(SEEDS, async || {
        let world = World::new(Setup { has_windows: true, ..any_clusters() });
        world.write_to_all(2);
        world.start();
        world.until("the records are copied", || world.checker().first_owed(&super::source(1)).is_none()).await;
        let until = now() + seconds(20);
        world.source.intercept(move |call| {
            let is_silent = call.api == ApiKey::Fetch && now() < until;
            is_silent.then(|| Verdict::lose_response(seconds(20)))
        });
        for _ in 0..40 {
            sleep(millis(300)).await;
            world.write_to_all(1);
        }
        world.finish().await;
    });
}
