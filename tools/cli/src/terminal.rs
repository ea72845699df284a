//! Standard output and standard error. Unlike `println!`, nothing here panics when the reader has gone.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::Context;

/// Writes a result to standard output, as it is.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    unless_closed(write!(output, "{text}").and_then(|()| output.flush()))
}

/// A reader that closes its pipe, as `head` does, has all that it wants.
pub fn unless_closed(written: io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Like [`note`], for a warning or an error: where a program reads the logs, it becomes one of their lines.
pub fn complain(text: impl Display) {
    if crate::logging::is_structured() { log_complaint(&text.to_string()) } else { note(text) }
}

fn log_complaint(text: &str) {
    if text.starts_with("error") { tracing::error!("{text}") } else { tracing::warn!("{text}") }
}

/// Follows the `NO_COLOR` convention.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Text from a file or a record, as one line that cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}
