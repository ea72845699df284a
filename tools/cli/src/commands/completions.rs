//! `weir completions`: a script that teaches a shell the commands.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::exit::{Exit, Outcome};
use crate::{Cli, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(arguments: &Arguments) -> Outcome {
    // The generator panics on a failed write, so it never writes to the pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "weir", &mut script);
    terminal::print(String::from_utf8(script)?)?;
    Ok(Exit::Done)
}
