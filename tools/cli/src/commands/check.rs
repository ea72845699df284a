//! `weir check`: every mistake in a config, or else its plan, and on request whatever its clusters would refuse.

use std::path::PathBuf;

use anyhow::bail;
use weir_config::Pipeline;
use weir_engine::Verdict;

use crate::exit::{Exit, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A Weir TOML file, or a StreamForge YAML or JSON file
    file: PathBuf,
    /// Also try the brokers, logins, topics and permissions. Nothing is written or created
    #[arg(long)]
    connect: bool,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let pipeline = super::announce(weir_config::load(&arguments.file))?;
    let sections: Vec<_> = pipeline.plan().iter().map(ToString::to_string).collect();
    terminal::print(sections.join("\n"))?;
    if let Some(route) = (0..pipeline.routes.len()).find(|route| pipeline.feeds_own_source(*route)) {
        bail!("`weir run` refuses this pipeline: route `{}` would feed its own source", pipeline.routes[route].name);
    }
    if arguments.connect { connect(&pipeline) } else { Ok(Exit::Done) }
}

fn connect(pipeline: &Pipeline) -> Outcome {
    let findings = weir_engine::probe(pipeline)?;
    terminal::print("\nconnection\n")?;
    for finding in &findings {
        let label = match finding.verdict {
            Verdict::Passed => "ok",
            Verdict::Noted => "note",
            Verdict::Failed => "FAILED",
        };
        terminal::print(format_args!("  {label:<6} {}\n", finding.text))?;
    }
    match findings.iter().filter(|finding| finding.verdict == Verdict::Failed).count() {
        0 => Ok(Exit::Done),
        failures => bail!("{failures} of {} connection checks failed", findings.len()),
    }
}
