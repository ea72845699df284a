//! Logs, which go to standard error.

use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use crate::exit::UsageError;
use crate::terminal;

pub fn start() -> Result<(), UsageError> {
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter(&variable("WEIR_LOG"))?)
        .with_writer(io::stderr)
        // It would report a closed standard error with `eprintln!`, which panics on one.
        .log_internal_errors(false);
    match variable("WEIR_LOG_FORMAT").as_str() {
        "" | "text" => logs.with_target(false).with_ansi(terminal::wants_colour(&io::stderr())).init(),
        "json" => logs.json().flatten_event(true).init(),
        _ => return Err(UsageError("WEIR_LOG_FORMAT must be `text` or `json`".to_owned())),
    }
    Ok(())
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
