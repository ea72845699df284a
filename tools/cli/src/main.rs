//! The `weir` command.

mod cache_file;
mod commands;
mod envelope;
mod exit;
mod lines;
mod logging;
mod progress;
mod rehearsal;
mod systemd;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use exit::Outcome;

const AFTER_HELP: &str = "\
Exit status: 0 done; 1 failed or halted; 2 bad usage or configuration; 3 finished, but some records were bad.
Results go to standard output and logs to standard error. WEIR_LOG sets the level of logs, and WEIR_LOG_FORMAT their form.";

/// Selective Kafka replication: filter, redact, reshape and route records.
#[derive(Parser)]
#[command(name = "weir", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a pipeline until SIGTERM or SIGINT; SIGHUP reloads it
    Run(commands::run::Arguments),
    /// Print a commented starter config
    Init,
    /// Report every mistake in a config, and print each route's plan
    Check(commands::check::Arguments),
    /// Run the rules on JSON Lines from standard input, with no broker
    Try(commands::try_rules::Arguments),
    /// Run a config's [[tests]]
    Test(commands::test::Arguments),
    /// Watch a running pipeline in the terminal
    Top(commands::top::Arguments),
    /// Check that the targets hold what the rules make of the source
    Verify(commands::verify::Arguments),
    /// List or replay dead letters
    #[command(subcommand)]
    Dlq(commands::dlq::Arguments),
    /// Send lines from standard input to a Forward collector
    Send(Box<commands::send::Arguments>),
    /// List, start or delete the subscriptions of AMQP clients
    #[command(subcommand)]
    Amqp(commands::amqp::Arguments),
    /// Print a StreamForge YAML or JSON config as Weir TOML
    Import(commands::import::Arguments),
    /// Print the JSON Schema of a config, for editors
    Schema,
    /// Print a completion script for a shell
    Completions(commands::completions::Arguments),
    /// Write the manual pages into a folder
    Man(commands::man::Arguments),
}

fn run(command: Command) -> Outcome {
    logging::start()?;
    match command {
        Command::Run(arguments) => commands::run::run(&arguments),
        Command::Init => commands::init::run(),
        Command::Check(arguments) => commands::check::run(&arguments),
        Command::Try(arguments) => commands::try_rules::run(&arguments),
        Command::Test(arguments) => commands::test::run(&arguments),
        Command::Top(arguments) => commands::top::run(&arguments),
        Command::Verify(arguments) => commands::verify::run(&arguments),
        Command::Dlq(arguments) => commands::dlq::run(&arguments),
        Command::Send(arguments) => commands::send::run(&arguments),
        Command::Amqp(arguments) => commands::amqp::run(arguments),
        Command::Import(arguments) => commands::import::run(&arguments),
        Command::Schema => commands::schema::run(),
        Command::Completions(arguments) => commands::completions::run(&arguments),
        Command::Man(arguments) => commands::man::run(&arguments),
    }
}

fn main() -> ExitCode {
    let outcome = run(Cli::parse().command);
    logging::flush_repeats(true);
    ExitCode::from(outcome.unwrap_or_else(|error| exit::report(&error)) as u8)
}
