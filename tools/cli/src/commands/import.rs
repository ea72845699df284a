//! `weir import`: a StreamForge config as Weir TOML.

use std::path::PathBuf;

use weir_config::streamforge::{self, Format, InlineSecrets};

use crate::exit::{Exit, Outcome, UsageError};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A StreamForge config, whose name ends in .yaml, .yml or .json
    file: PathBuf,
}

pub fn run(Arguments { file }: &Arguments) -> Outcome {
    let format = Format::of(file).ok_or_else(|| {
        UsageError(format!("{file:?} is not a StreamForge config: its name must end in .yaml, .yml or .json"))
    })?;
    match streamforge::import(&weir_config::read_text(file)?, format, InlineSecrets::AsVariables) {
        Ok(import) => {
            import.notices.iter().for_each(|notice| terminal::note(format_args!("notice: {notice}")));
            terminal::print(import.toml).map(|()| Exit::Done)
        }
        Err(refusals) => {
            terminal::note(refusals);
            Ok(Exit::Usage)
        }
    }
}
