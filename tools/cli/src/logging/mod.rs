//! Logs, which go to standard error, or to the journal when that is where standard error leads.

mod journal;
mod repeats;

use std::io;
use std::os::unix::fs::MetadataExt;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

pub use repeats::flush as flush_repeats;

use crate::exit::UsageError;
use crate::terminal;

pub fn start() -> Result<(), UsageError> {
    // It would report a closed standard error with `eprintln!`, which panics on one.
    let lines = || tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let text = || lines().with_target(false).with_ansi(terminal::wants_colour(&io::stderr())).boxed();
    let journal = || journal::Journal::connect().map(Layer::boxed);
    let output = match variable("WEIR_LOG_FORMAT").as_str() {
        "" if is_under_journal() => journal().unwrap_or_else(|_| text()),
        "" | "text" => text(),
        "json" => lines().json().flatten_event(true).boxed(),
        "journald" => journal()
            .map_err(|error| UsageError(format!("cannot reach the journal: {error}; unset WEIR_LOG_FORMAT")))?,
        _ => return Err(UsageError("WEIR_LOG_FORMAT must be `text`, `json` or `journald`".to_owned())),
    };
    tracing_subscriber::registry().with(output).with(repeats::Fold).with(filter(&variable("WEIR_LOG"))?).init();
    Ok(())
}

/// Whether a program, not a person, reads standard error, so that all of it should be log lines.
pub fn is_structured() -> bool {
    let format = variable("WEIR_LOG_FORMAT");
    let is_chosen = ["json", "journald"].contains(&format.as_str()) || (format.is_empty() && is_under_journal());
    // A mistake in the logs' own settings must still be seen.
    is_chosen && tracing::dispatcher::has_been_set()
}

/// systemd names the stream that it connected, and the variable is inherited, so the stream must still be that one.
fn is_under_journal() -> bool {
    std::fs::metadata("/proc/self/fd/2")
        .is_ok_and(|stream| variable("JOURNAL_STREAM") == format!("{}:{}", stream.dev(), stream.ino()))
}

fn variable(name: &str) -> String {
    std::env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_lowercase()
}

fn filter(directives: &str) -> Result<EnvFilter, UsageError> {
    // The parser would take a misspelt level for the name of a module, and silence everything else.
    let is_sound = directives.split(',').all(|part| part.contains('=') || part.parse::<LevelFilter>().is_ok());
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).parse(directives);
    filter.ok().filter(|_| is_sound).ok_or_else(|| {
        let levels = "`error`, `warn`, `info`, `debug`, `trace` or `off`";
        UsageError(format!("WEIR_LOG must be {levels}, or a list such as `info,weir_engine::net=debug`"))
    })
}
