//! `weir man`: a manual page for `weir` and for each command.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use crate::Cli;
use crate::exit::{Exit, Outcome};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the pages go, such as /usr/local/share/man/man1; it is created if it is missing
    folder: PathBuf,
}

pub fn run(Arguments { folder }: &Arguments) -> Outcome {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write to {folder:?}"))?;
    Ok(Exit::Done)
}
