//! The random world: a setup, a workload and a set of faults, all drawn from the seed.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join;

use super::faults::{Fault, Saboteur};
use super::{Setup, Target, World};
use crate::runtime::{between, journal, millis, now, random_stream, seconds, sleep};

/// Writes and injects faults for a while, heals everything, and then requires the copy to finish.
///
/// `prepare` sees the world before anything runs in it.
pub async fn chaos(prepare: impl FnOnce(&World)) {
    run(false, prepare).await;
}

/// The same, with one more route, which aggregates.
pub async fn chaos_with_windows() {
    run(true, |_| {}).await;
}

async fn run(has_windows: bool, prepare: impl FnOnce(&World)) {
    let random = &mut random_stream("plan");
    // A few kinds of fault, each striking often, reach states that an even mix of them all does not.
    let is_harsh = random.u8(..5) < 3;
    let harsh = Fault::HARSH.into_iter().filter(|_| is_harsh);
    let faults: Vec<_> = Fault::GENTLE.into_iter().chain(harsh).filter(|_| random.u8(..5) < 2).collect();
    let mut setup = Setup { has_windows, ..Setup::random(random) };
    if faults.contains(&Fault::NewPartition) {
        pin_partitions(&mut setup);
    }
    let world = World::new(setup);
    journal::note(format!("{faults:?}"));
    prepare(&world);

    (0..random.u8(..20)).for_each(|_| world.write_anything());
    (0..random.u8(1..=2)).for_each(|_| drop(world.start()));
    let saboteur = Saboteur::new(world.clone());
    let end = now() + between(random, seconds(4), seconds(if is_harsh { 24 } else { 12 }));
    join(write_until(&world, end), sabotage_until(&world, &saboteur, &faults, end, random)).await;

    saboteur.heal();
    world.end_transactions();
    world.write_to_all(1);
    let is_done = || {
        keep_one_running(&world);
        world.lag().is_none() && !world.instances().iter().any(|instance| instance.is_stopping())
    };
    world.until("the copy is complete", is_done).await;
    for instance in world.instances() {
        instance.stop();
    }
    world.until("every instance has ended", || world.instances().is_empty()).await;
}

/// Makes each record's place independent of how many partitions the source has at the time.
fn pin_partitions(setup: &mut Setup) {
    for route in &mut setup.routes {
        if route.partitioner == "auto" {
            route.partitioner = "source";
        }
        if route.target == Target::Missing {
            route.target = Target::Lenient { partitions: setup.partitions };
        }
    }
}

async fn write_until(world: &World, end: Duration) {
    let random = &mut random_stream("pace of writes");
    while now() < end {
        // Bursts fill the producers' windows, which a steady trickle would not.
        for _ in 0..random.u8(1..8) {
            world.write_anything();
            sleep(between(random, Duration::ZERO, millis(30))).await;
        }
        sleep(between(random, Duration::ZERO, millis(900))).await;
    }
}

async fn sabotage_until(world: &Rc<World>, saboteur: &Saboteur, faults: &[Fault], end: Duration, random: &mut Rng) {
    let pause_max = millis(random.choice([600, 1500, 4000]).unwrap());
    while now() < end {
        sleep(between(random, Duration::ZERO, pause_max)).await;
        keep_one_running(world);
        if let Some(fault) = random.choice(faults) {
            // Most faults matter only when they catch records on their way.
            world.write_anything();
            sleep(between(random, Duration::ZERO, 3 * world.setup.latency_max + world.setup.replication_lag)).await;
            saboteur.inject(*fault);
        }
    }
}

fn keep_one_running(world: &World) {
    if world.instances().iter().all(|instance| instance.is_stopping()) {
        world.start();
    }
}
