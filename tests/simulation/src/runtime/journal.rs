//! What happened in a run: faults, requests and the engine's own log, in order.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::hash::{DefaultHasher, Hash, Hasher};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::executor::Executor;
use super::time::now;

thread_local! {
    static JOURNAL: RefCell<Journal> = RefCell::default();
}

#[derive(Default)]
pub(super) struct Journal {
    pub(super) lines: Vec<String>,
    pub(super) fingerprint: DefaultHasher,
    verbose: bool,
}

pub(super) fn open(verbose: bool) {
    JOURNAL.set(Journal { verbose, ..Journal::default() });
}

pub(super) fn close() -> Journal {
    JOURNAL.take()
}

/// Adds a line, under the time and the name of whoever is running.
pub fn note(text: impl AsRef<str>) {
    let line =
        format!("{:10.4} {}: {}", now().as_secs_f64(), Executor::current().running_group().name(), text.as_ref());
    JOURNAL.with_borrow_mut(|journal| journal.lines.push(line));
}

/// Adds a line only when one seed is being replayed.
pub fn detail(text: impl FnOnce() -> String) {
    if is_verbose() {
        note(text());
    }
}

/// Mixes `bytes` and the time into the run's fingerprint.
pub fn witness(bytes: &[u8]) {
    let checksum = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes);
    JOURNAL.with_borrow_mut(|journal| (now(), checksum).hash(&mut journal.fingerprint));
}

/// Whether one line holds all of `words`.
pub fn mentions(words: &[&str]) -> bool {
    JOURNAL.with_borrow(|journal| journal.lines.iter().any(|line| words.iter().all(|word| line.contains(word))))
}

fn is_verbose() -> bool {
    JOURNAL.with_borrow(|journal| journal.verbose)
}

impl Journal {
    pub(super) fn digest(&self) -> u64 {
        self.fingerprint.finish()
    }
}

/// Sends the engine's log to the journal of the thread that wrote it.
pub(super) struct EngineLog;

impl Subscriber for EngineLog {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> tracing::subscriber::Interest {
        tracing::subscriber::Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && (*metadata.level() <= Level::INFO || is_verbose())
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => write!(line, " {value:?}").unwrap(),
            name => write!(line, " {name}={value:?}").unwrap(),
        });
        note(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
