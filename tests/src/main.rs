//! `cargo endurance`: the runs that are too long for the test suite. They use a release build of `weir`.

use std::thread;

use clap::{Parser, ValueEnum};
use local_kafka::Options;
use weir_tests::soak::{self, MIB};
use weir_tests::{Group, Kafka, Profile, Scene, chaos, weir_binary};

const SOAK_BUDGET_BYTES: u64 = 256 * MIB;

#[derive(Parser)]
#[command(name = "cargo endurance", bin_name = "cargo endurance", about = "Long runs of Weir on real Kafka")]
enum Run {
    /// Copy numbered records with two instances, while they and the brokers are killed at random
    Chaos {
        /// Records to copy
        #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u64).range(10_000..=1_000_000_000))]
        records: u64,
        /// Kills of instances in each mode; a broker goes with every third
        #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..=1000))]
        kills: u64,
        /// Decides what is killed, though not the moment [default: random]
        #[arg(long)]
        seed: Option<u64>,
        /// The modes to run, side by side [default: all]
        modes: Vec<Mode>,
    },
    /// Copy a large backlog, and batches that expand a thousandfold, past a stalled target, and measure memory
    Soak {
        /// The size of each load; twice as much disk is used
        #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
        megabytes: u64,
        /// The loads to run [default: all]
        loads: Vec<Load>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Mode {
    AtLeastOnce,
    ExactlyOnce,
    ExactlyOnceInOneCluster,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Load {
    Backlog,
    Expansion,
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn main() {
    let run = Run::parse();
    weir_binary(Profile::Release);
    match run {
        Run::Chaos { records, kills, seed, modes } => {
            run_chaos(records, kills, seed.unwrap_or_else(|| fastrand::u64(..)), or_all(&modes));
        }
        Run::Soak { megabytes, loads } => or_all(&loads).iter().for_each(|&load| run_soak(load, megabytes * 1_000_000)),
    }
}

fn run_chaos(records: u64, kills: u64, seed: u64, modes: &[Mode]) {
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let [source, target] = thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| Kafka::start(Options::default().nodes(3)))).map(|start| start.join().unwrap())
    });
    let input = source.topic("numbers");
    input.create(chaos::PARTITIONS, &[]);
    let scene_for = |&mode| {
        let scene = Scene::bare_between(&source, if mode == Mode::ExactlyOnceInOneCluster { &source } else { &target });
        scene.target.create(chaos::PARTITIONS, &[]);
        Scene { source: input.clone(), group: Group::new(&scene.name, &input), ..scene }
    };
    let scenes: Vec<_> = modes.iter().map(scene_for).collect();
    let pipelines = scenes.iter().zip(modes).map(|(scene, mode)| match mode {
        Mode::AtLeastOnce => (scene, scene.config()),
        Mode::ExactlyOnce | Mode::ExactlyOnceInOneCluster => (scene, scene.config().exactly_once()),
    });

    let report = chaos::run(&pipelines.collect::<Vec<_>>(), records, kills, &mut random);

    println!("{kills} kills of instances in each mode, and {} of brokers", report.broker_kills);
    modes.iter().zip(&report.tallies).for_each(|(mode, tally)| println!("{mode:?}: {tally}"));
    for (&mode, tally) in modes.iter().zip(&report.tallies) {
        assert_eq!((tally.lost, tally.reordered), (0, 0), "records were lost or reordered");
        assert!(mode == Mode::AtLeastOnce || tally.repeated == 0, "exactly-once delivery repeated records");
    }
}

fn run_soak(load: Load, bytes: u64) {
    let (partitions, fill): (_, fn(&Scene, u64) -> u64) = match load {
        Load::Backlog => (1000, soak::fill_backlog),
        Load::Expansion => (50, soak::fill_expanding),
    };
    let [source, target] = [(); 2].map(|()| Kafka::start_on_disk(Options::default().full_speed()));
    let scene = Scene::between(&source, &target, partitions);
    let records = fill(&scene, bytes);
    let config = scene.config().transform("set $copied = true").route("compression = 'none'");

    let report = soak::copy_past_a_stall(&scene, &config, records, SOAK_BUDGET_BYTES);

    let (peak, budget) = (report.peak_resident_bytes / MIB, report.budget_bytes / MIB);
    println!("{load:?}, {partitions} partitions: {peak} MiB resident on a budget of {budget} MiB; {}", report.tally);
    report.check();
}
