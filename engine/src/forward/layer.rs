//! Ships an application's `tracing` events to a collector.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::Client;

/// Sends each event as a JSON object with `level`, `target`, `message`, `fields` and `spans`.
///
/// Logging never waits. An event that finds the client's queue full, or does not fit a frame, is dropped, and the next
/// one that is sent says how many were in `dropped_before`.
#[derive(Clone)]
pub struct ForwardLayer {
    client: Client,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    dropped: AtomicU64,
    untold: AtomicU64,
}

impl ForwardLayer {
    /// Keep a clone of `client`, to close it before the application exits.
    pub fn new(client: Client) -> Self {
        Self { client, counts: Arc::default() }
    }

    /// How many events this layer and its clones have dropped.
    pub fn dropped(&self) -> u64 {
        self.counts.dropped.load(Ordering::Relaxed)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ForwardLayer {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        context.span(id).inspect(|span| drop(span.extensions_mut().replace(fields)));
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        // A value's `Debug` may log, so it runs before the span is locked.
        let (mut more, Some(span)) = (Fields::default(), context.span(id)) else { return };
        values.record(&mut more);
        if let Some(Fields(fields)) = span.extensions_mut().get_mut() {
            fields.extend(more.0);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let (mut fields, metadata) = (Fields::default(), event.metadata());
        event.record(&mut fields);
        let spans =
            context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()).map(
                |span| json!({ "name": span.name(), "fields": span.extensions().get().map(|Fields(fields)| fields) }),
            );
        let mut record = json!({
            "level": metadata.level().as_str(),
            "target": metadata.target(),
            "message": fields.0.shift_remove("message"),
            "fields": fields.0,
            "spans": spans.collect::<Value>(),
        });
        let untold = self.counts.untold.swap(0, Ordering::Relaxed);
        if untold > 0 {
            record["dropped_before"] = untold.into();
        }
        if self.client.try_send(record.to_string().as_bytes()).is_err() {
            self.counts.dropped.fetch_add(1, Ordering::Relaxed);
            self.counts.untold.fetch_add(untold + 1, Ordering::Relaxed);
        }
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() { self.set(field, value) } else { self.set(field, value.to_string()) }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }
}
