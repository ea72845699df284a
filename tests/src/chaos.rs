//! Pipelines of two instances each copy numbered records while they and the brokers are killed at random.

use std::{iter, ptr, thread};

use crate::{Config, Kafka, Scene, Tally, Weir, eventually, padded};

pub const PARTITIONS: i32 = 12;
const ROUNDS_FOR_EACH_BROKER_KILL: u64 = 3;

#[derive(Debug)]
pub struct Report {
    pub broker_kills: u32,
    /// One for each pipeline.
    pub tallies: Vec<Tally>,
}

struct Pipeline<'a> {
    scene: &'a Scene<'a>,
    config: Config,
    instances: Vec<Weir>,
}

/// Writes the source topic, which the scenes share, one part in each round. While a part is on its way, one instance of
/// each pipeline is killed, and in some rounds a broker. So the number of faults does not depend on the machine's speed.
///
/// Only clusters of three nodes lose brokers, one at a time, so that Kafka itself loses nothing.
pub fn run(scenes: &[(&Scene, Config)], records: u64, rounds: u64, random: &mut fastrand::Rng) -> Report {
    let source = &scenes[0].0.source;
    let writer = source.writer(&[("batch.num.messages", "1000"), ("linger.ms", "200")]);
    let targets = scenes.iter().map(|(scene, _)| scene.target.kafka);
    let mut clusters: Vec<&Kafka> = iter::once(source.kafka).chain(targets).collect();
    clusters.retain(|kafka| kafka.nodes().count() > 2);
    clusters.sort_by_key(|kafka| ptr::eq(*kafka, source.kafka));
    clusters.dedup_by(|left, right| ptr::eq(*left, *right));
    let mut pipelines: Vec<_> = scenes.iter().map(|(scene, config)| Pipeline::start(scene, config)).collect();
    let mut broker_kills = 0;

    for round in 0..rounds {
        let part = records * round / rounds..records * (round + 1) / rounds;
        let moment = random.u64(part.start + 1..=part.start.midpoint(part.end) + 1);
        thread::scope(|scope| {
            scope.spawn(|| writer.write(padded(part, PARTITIONS, 16)));
            for pipeline in &mut pipelines {
                pipeline.wait_for(moment);
                drop(pipeline.instances.swap_remove(random.usize(..2)));
                pipeline.instances.push(pipeline.config.start());
            }
            if round % ROUNDS_FOR_EACH_BROKER_KILL == 1 && !clusters.is_empty() {
                let kafka = clusters[broker_kills as usize % clusters.len()];
                let node = random.i32(kafka.nodes());
                kafka.wait_until_whole();
                kafka.kill(node).unwrap();
                broker_kills += 1;
                kafka.restart(node).unwrap();
            }
        });
    }
    let tallies = thread::scope(|scope| {
        let judges: Vec<_> =
            pipelines.into_iter().map(|pipeline| scope.spawn(move || pipeline.finish(records))).collect();
        judges.into_iter().map(|judge| judge.join().unwrap()).collect()
    });
    Report { broker_kills, tallies }
}

impl<'a> Pipeline<'a> {
    fn start(scene: &'a Scene<'a>, config: &Config) -> Self {
        let config = config.with("source.session_timeout = '6s'\nengine.drain_timeout = '100s'");
        let config = config.transform("set $copied = true");
        Self { scene, instances: vec![config.start(), config.start()], config }
    }

    /// Waits until `goal` records are committed, for as long as their number keeps rising.
    fn wait_for(&mut self, goal: u64) {
        let mut progress = self.scene.group.progress();
        while progress < goal {
            let before = progress;
            eventually("progress", || {
                assert!(self.instances.iter_mut().all(Weir::is_running), "an instance ended by itself");
                progress = self.scene.group.progress();
                progress > before
            });
        }
    }

    fn finish(mut self, records: u64) -> Tally {
        self.wait_for(records);
        for mut instance in self.instances {
            // One that has only just been started may not handle signals yet.
            instance.until_logged("INFO");
            instance.stop().exits(0);
        }
        assert_eq!(self.scene.letters.written(), 0, "there are dead letters");
        Tally::of(&self.scene.target, records)
    }
}
