//! `weir check`: every mistake in a config, or else its plan.

use std::path::PathBuf;

use anyhow::bail;

use crate::exit::{Exit, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A Weir TOML file, or a StreamForge YAML or JSON file
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let pipeline = super::announce(weir_config::load(&arguments.file))?;
    let sections: Vec<_> = pipeline.plan().iter().map(ToString::to_string).collect();
    terminal::print(sections.join("\n"))?;
    if let Some(route) = (0..pipeline.routes.len()).find(|route| pipeline.feeds_own_source(*route)) {
        bail!("`weir run` refuses this pipeline: route `{}` would feed its own source", pipeline.routes[route].name);
    }
    Ok(Exit::Done)
}
