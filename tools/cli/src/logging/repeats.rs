//! Folds a warning or error that keeps coming into one line with a count.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

/// How long a line keeps its repeats out of the log.
const WINDOW: Duration = Duration::from_secs(30);
/// Lines beyond this many different ones are all logged.
const LINES_MAX: usize = 1000;

static RECENT: LazyLock<Mutex<HashMap<String, Repeats>>> = LazyLock::new(Mutex::default);

struct Repeats {
    since: Instant,
    count: u64,
}

fn recent() -> MutexGuard<'static, HashMap<String, Repeats>> {
    RECENT.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Fold;

impl<S: Subscriber> Layer<S> for Fold {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if *event.metadata().level() > Level::WARN || event.metadata().module_path() == Some(module_path!()) {
            return true;
        }
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let name = if field.name() == "message" { String::new() } else { format!(" {field}=") };
            write!(line, "{name}{value:?}").expect("a string takes every write");
        });
        let mut recent = recent();
        if let Some(repeats) = recent.get_mut(&line) {
            repeats.count += 1;
            return false;
        }
        if recent.len() < LINES_MAX {
            recent.insert(line, Repeats { since: Instant::now(), count: 0 });
        }
        true
    }
}

/// Logs the counts of the lines whose window has passed, or with `all` of every line.
pub fn flush(all: bool) {
    let over: Vec<_> = recent().extract_if(|_, repeats| all || repeats.since.elapsed() >= WINDOW).collect();
    for (line, Repeats { count, .. }) in over.into_iter().filter(|(_, repeats)| repeats.count > 0) {
        tracing::warn!(repeats = count, "again: {line}");
    }
}
