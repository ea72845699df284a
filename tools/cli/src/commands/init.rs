//! `weir init`: a config to start from.

use crate::exit::{Exit, Outcome};
use crate::terminal;

pub fn run() -> Outcome {
    terminal::print(include_str!("starter.toml"))?;
    Ok(Exit::Done)
}
