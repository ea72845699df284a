//! `cargo perf`: measures Weir beside its peers on real Apache Kafka. docs/PERFORMANCE.md gives the method.

mod amqp;
mod backlog;
mod bench;
mod broker;
mod build;
mod caches;
mod chart;
mod check;
mod contender;
mod dataset;
mod document;
mod floor;
mod forward;
mod latency;
mod lines;
mod process;
mod results;
mod slow_link;
mod table;
mod totals;
mod traffic;
mod workload;

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::bench::Bench;
use crate::contender::Contender;
use crate::results::Results;

/// Measures Weir beside its peers on real Apache Kafka, and checks every record that they write.
#[derive(Parser)]
#[command(bin_name = "cargo perf")]
pub struct Options {
    /// Workloads by name, or the groups main, width, scaling, caches, forward, latency and all
    #[arg(short, long, value_delimiter = ',', default_value = "main")]
    workloads: Vec<String>,
    /// The programs to measure [default: all]
    #[arg(short, long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Records in a main workload; the others scale with it
    #[arg(short = 'n', long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(10_000..=100_000_000))]
    records: u32,
    /// Runs of each contender on each workload
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    runs: u32,
    /// Stop a contender that has been writing for this many seconds, and judge what it wrote
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// The folder for results.md, results.json and chart.svg
    #[arg(long, default_value = "target/perf")]
    out: PathBuf,
    /// Keep the results in that folder, but for those measured again
    #[arg(long)]
    add: bool,
    /// Where the broker keeps its data: best a tmpfs, with room for 4 KB for each of --records
    #[arg(long, default_value = "/dev/shm")]
    data: PathBuf,
    /// Measure this program instead of building Weir
    #[arg(long, value_name = "PROGRAM")]
    weir: Option<PathBuf>,
    /// Run `perf record` on each backlog run, into OUT/WORKLOAD-CONTENDER.perf
    #[arg(long)]
    profile: bool,
    /// Measure nothing: fill the topics, write a Weir config for each workload, and keep the broker until interrupted
    #[arg(long)]
    hold: bool,
    /// Measure the AMQP listener beside a hand-written bridge, in place of the workloads
    #[arg(long)]
    amqp: bool,
    /// With --amqp, measure this program instead of building the bridge
    #[arg(long, value_name = "PROGRAM", requires = "amqp")]
    bridge: Option<PathBuf>,
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    let workloads = workload::select(&options.workloads)?;
    if options.contenders.is_empty() {
        options.contenders = clap::ValueEnum::value_variants().to_vec();
    }
    options.out = path::absolute(&options.out)?;
    fs::create_dir_all(&options.out).with_context(|| format!("cannot create {}", options.out.display()))?;
    ensure!(options.data.is_dir(), "{} is not a folder; choose another with --data", options.data.display());
    // The broker's folder is a temporary one, which goes however the harness ends.
    let _ = tempfile::env::override_temp_dir(&options.data);
    if options.amqp {
        return amqp::run(&options);
    }
    if options.hold {
        return Bench::start(&options, &workloads, BTreeMap::new())?.hold(&workloads);
    }

    let json = options.out.join("results.json");
    let mut results = if options.add && json.exists() {
        serde_json::from_slice(&fs::read(&json)?).with_context(|| format!("cannot add to {}", json.display()))?
    } else {
        Results::new()
    };
    let mut programs = BTreeMap::new();
    for &contender in &options.contenders {
        if let (Contender::Weir, Some(program)) = (contender, &options.weir) {
            programs.insert(contender, path::absolute(program)?);
        } else if workloads.iter().any(|workload| contender.can_run(workload)) {
            eprintln!("Building {}, which can take minutes the first time", contender.title());
            programs.insert(contender, build::build(contender)?);
        }
    }
    ensure!(!programs.is_empty(), "none of these contenders runs any of these workloads");

    let mut bench = Bench::start(&options, &workloads, programs)?;
    for workload in &workloads {
        let field = bench.race(workload)?;
        results.workloads.entry(workload.name.clone()).or_default().0.extend(field.0);
        fs::write(&json, serde_json::to_vec_pretty(&results)?)?;
        fs::write(options.out.join("results.md"), table::render(&results))?;
        fs::write(options.out.join("chart.svg"), chart::render(&results))?;
    }
    println!("{}", table::render(&results));
    eprintln!("The tables, every run's figures and the chart are in {}", options.out.display());
    ensure!(bench.failures.is_empty(), "these runs failed and are left out: {}", bench.failures.join("; "));
    Ok(())
}
