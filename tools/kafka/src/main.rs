//! `cargo kafka`: real Apache Kafka on loopback.

mod background;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use local_kafka::{Options, Tool, Version};

use crate::background::Slot;

/// Starts and stops real Apache Kafka on 127.0.0.1. Needs Java 25 or later, and Maven 3.10.
#[derive(Parser)]
#[command(name = "cargo kafka", bin_name = "cargo kafka")]
struct Arguments {
    /// Tells clusters apart, when you run several
    #[arg(long, global = true, default_value = "default", value_parser = parse_name)]
    name: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start a cluster in the background, and print its addresses
    Start(Settings),
    /// Stop the cluster
    Stop,
    /// Print the cluster's addresses, or exit with 1 if it is not running
    Status,
    /// Run one of Kafka's own tools against the cluster, as in `cargo kafka tool topics --list`
    Tool {
        tool: Tool,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Fetch the jars of these versions ahead of their first use
    Fetch {
        #[arg(default_value = "4.4.0")]
        versions: Vec<Version>,
    },
}

#[derive(Args)]
struct Settings {
    /// The first node's port, or 0 for any free ports; other nodes take the ports after it
    #[arg(long, default_value_t = 9092)]
    port: u16,
    /// How many brokers
    #[arg(long, default_value_t = 1)]
    nodes: i32,
    /// The release of Kafka
    #[arg(long, default_value_t)]
    version: Version,
    /// Set a broker property; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_property)]
    set: Vec<(String, String)>,
    /// Keep data and logs in this directory [default: a temporary one, removed by `stop`]
    #[arg(long)]
    data: Option<PathBuf>,
    /// Give the JVM a 1 GiB heap and its optimising compiler, for benchmarks
    #[arg(long)]
    full_speed: bool,
    /// Pin the brokers to these CPUs
    #[arg(long, value_delimiter = ',')]
    cpus: Vec<usize>,
    /// Stay in the foreground until interrupted
    #[arg(long)]
    foreground: bool,
}

impl Settings {
    fn options(self) -> Options {
        let mut options = Options::default().version(self.version).nodes(self.nodes).cpus(self.cpus);
        if self.port != 0 {
            options = options.port(self.port);
        }
        if let Some(directory) = self.data {
            options = options.directory(directory);
        }
        if self.full_speed {
            options = options.full_speed();
        }
        self.set.into_iter().fold(options, |options, (name, value)| options.property(name, value))
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_legal =
        (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_legal.then(|| text.to_owned()).ok_or("use 1 to 64 letters, digits, `-` or `_`")
}

fn parse_property(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

fn run(arguments: Arguments) -> Result<()> {
    let slot = Slot::named(&arguments.name)?;
    match arguments.action {
        Action::Start(settings) if settings.foreground => slot.serve(settings.options())?,
        Action::Start(settings) => {
            settings.version.jars()?;
            println!("{}", slot.start()?);
        }
        Action::Stop => slot.stop()?,
        Action::Status => println!("{}", slot.bootstrap()?),
        Action::Tool { tool, arguments } => {
            return Err(tool.command(&slot.bootstrap()?)?.args(arguments).exec()).context("cannot run `java`");
        }
        Action::Fetch { versions } => versions.into_iter().try_for_each(|version| version.jars().map(drop))?,
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
