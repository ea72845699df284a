//! Two instances copy numbered records while they and the brokers are killed at random.

use crate::{Config, Scene, Tally, Weir, eventually, padded};

pub const PARTITIONS: i32 = 12;

#[derive(Debug)]
pub struct Report {
    pub instance_kills: u32,
    pub broker_kills: u32,
    pub dead_letters: u64,
    pub tally: Tally,
}

/// Fills the scene's source, then copies it through up to `kills` faults, spread evenly over the records.
///
/// Only clusters of three nodes lose brokers, one at a time, so that Kafka itself loses nothing.
pub fn run(scene: &Scene, config: &Config, records: u64, kills: u64, random: &mut fastrand::Rng) -> Report {
    scene.source.writer(&[("batch.num.messages", "1000")]).write(padded(0..records, PARTITIONS, 16));
    // Unchecked, the copy would be over before the first broker was back.
    let rate = (records / kills / 5).max(1);
    let config = config.with("source.session_timeout = '6s'\nengine.drain_timeout = '100s'");
    let config = config.transform("set $copied = true").route(&format!("rate_limit = '{rate}/s'"));
    let clusters: Vec<_> =
        [scene.source.kafka, scene.target.kafka].into_iter().filter(|kafka| kafka.nodes().count() > 2).collect();
    let mut instances = vec![config.start(), config.start()];
    let (mut instance_kills, mut broker_kills) = (0, 0);

    for kill in 1..=kills {
        let progress = wait_for(scene, &mut instances, records * kill / (kills + 1));
        if progress == records {
            break;
        }
        if clusters.is_empty() || random.u8(..3) > 0 {
            drop(instances.swap_remove(random.usize(..2)));
            instances.push(config.start());
            instance_kills += 1;
        } else {
            let kafka = clusters[random.usize(..clusters.len())];
            let node = random.i32(kafka.nodes());
            kafka.kill(node).unwrap();
            kafka.restart(node).unwrap();
            kafka.wait_until_whole();
            broker_kills += 1;
        }
    }
    wait_for(scene, &mut instances, records);
    for instance in instances {
        instance.stop().exits(0);
    }
    Report {
        instance_kills,
        broker_kills,
        dead_letters: scene.letters.written(),
        tally: Tally::of(&scene.target, records),
    }
}

/// Waits until more than now is committed, and at least `goal`; or everything. Returns how much is.
fn wait_for(scene: &Scene, instances: &mut [Weir], goal: u64) -> u64 {
    let (mut progress, end) = (scene.group.progress(), scene.source.written());
    let goal = goal.max(progress + 1).min(end);
    while progress < goal {
        let before = progress;
        eventually("progress", || {
            assert!(instances.iter_mut().all(Weir::is_running), "an instance ended by itself");
            progress = scene.group.progress();
            progress > before
        });
    }
    progress
}
