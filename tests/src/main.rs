//! `cargo endurance`: the runs that are too long for the test suite. They use a release build of `weir`.

use clap::{Parser, ValueEnum};
use local_kafka::Options;
use weir_tests::soak::{self, MIB};
use weir_tests::{Kafka, Profile, Scene, chaos, weir_binary};

const SOAK_BUDGET_BYTES: u64 = 256 * MIB;

#[derive(Parser)]
#[command(name = "cargo endurance", bin_name = "cargo endurance", about = "Long runs of Weir on real Kafka")]
enum Run {
    /// Copy numbered records with two instances, while they and the brokers are killed at random
    Chaos {
        /// Records in each mode
        #[arg(long, default_value_t = 5_000_000)]
        records: u64,
        /// Kills in each mode
        #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..))]
        kills: u64,
        /// Decides what is killed, though not the moment [default: random]
        #[arg(long)]
        seed: Option<u64>,
        /// The modes to run [default: all]
        modes: Vec<Mode>,
    },
    /// Copy a large backlog, and batches that expand a thousandfold, past a stalled target, and measure memory
    Soak {
        /// The size of each load; twice as much disk is used
        #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
        megabytes: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Mode {
    AtLeastOnce,
    ExactlyOnce,
    ExactlyOnceInOneCluster,
}

fn main() {
    let run = Run::parse();
    weir_binary(Profile::Release);
    match run {
        Run::Chaos { records, kills, seed, modes } => {
            let modes = if modes.is_empty() { Mode::value_variants() } else { &modes };
            run_chaos(records, kills, seed.unwrap_or_else(|| fastrand::u64(..)), modes);
        }
        Run::Soak { megabytes } => run_soak(megabytes * 1_000_000),
    }
}

fn run_chaos(records: u64, kills: u64, seed: u64, modes: &[Mode]) {
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let [source, target] = [(); 2].map(|()| Kafka::start(Options::default().nodes(3)));
    for &mode in modes {
        let target = if mode == Mode::ExactlyOnceInOneCluster { &source } else { &target };
        let scene = Scene::between(&source, target, chaos::PARTITIONS);
        let config = if mode == Mode::AtLeastOnce { scene.config() } else { scene.config().exactly_once() };
        let chaos::Report { instance_kills, broker_kills, dead_letters, tally } =
            chaos::run(&scene, &config, records, kills, &mut random);
        println!("{mode:?}: {instance_kills} instances and {broker_kills} brokers killed; {tally}");
        assert_eq!((tally.lost, tally.reordered, dead_letters), (0, 0, 0), "lost, reordered and dead-lettered records");
        assert!(mode == Mode::AtLeastOnce || tally.repeated == 0, "exactly-once delivery repeated records");
    }
}

fn run_soak(bytes: u64) {
    let copy = |name: &str, partitions, fill: fn(&Scene, u64) -> u64| {
        let [source, target] = [(); 2].map(|()| Kafka::start_on_disk(Options::default().full_speed()));
        let scene = Scene::between(&source, &target, partitions);
        let records = fill(&scene, bytes);
        let config = scene.config().transform("set $copied = true").route("compression = 'none'");
        let report = soak::copy_past_a_stall(&scene, &config, records, SOAK_BUDGET_BYTES);
        let (peak, budget) = (report.peak_resident_bytes / MIB, report.budget_bytes / MIB);
        println!("{name}, {partitions} partitions: {peak} MiB resident on a budget of {budget} MiB; {}", report.tally);
        report.check();
    };
    copy("Backlog", 1000, soak::fill_backlog);
    copy("Expanding batches", 50, soak::fill_expanding);
}
