//! `weir schema`: the JSON Schema of a config.

use crate::exit::{Exit, Outcome};
use crate::terminal;

pub fn run() -> Outcome {
    terminal::print(format_args!("{:#}\n", weir_config::schema()))?;
    Ok(Exit::Done)
}
