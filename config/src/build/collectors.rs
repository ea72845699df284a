//! Collectors, and what a route that sends to one may not ask for.

use super::clusters::tls_of;
use crate::error::{code, suggest};
use crate::keys::{CollectorKeys, FileKeys, RouteKeys};
use crate::read::Reader;
use crate::{Collector, Delivery};

/// Every worker may hold a connection to each.
const COLLECTORS_MAX: usize = 1000;
/// The keys of a route that mean something only for a Kafka topic.
const KAFKA_KEYS: [&str; 5] = ["cluster", "partitioner", "compression", "create_topic", "aggregate"];

pub fn build(file: &FileKeys, reader: &mut Reader) -> Option<Vec<Collector>> {
    let entries = &file.collectors.get()?.0;
    if let Some(excess) = entries.get(COLLECTORS_MAX) {
        let message = format!("a pipeline has at most {COLLECTORS_MAX} collectors");
        return reader.refuse(code::LIMIT, excess.name_span.clone(), message, "split it into several pipelines");
    }
    let built: Vec<_> = entries.iter().map(|entry| collector(&entry.name, entry.value.as_ref()?, reader)).collect();
    built.into_iter().collect()
}

fn collector(name: &str, keys: &CollectorKeys, reader: &mut Reader) -> Option<Collector> {
    Some(Collector {
        name: name.to_owned(),
        tls: tls_of(keys.tls.get()?, reader),
        address: keys.address.get()?.0.clone(),
        format: keys.format.value?,
        compression: keys.compression.value?,
        catalog: keys.catalog.get()?.0.clone(),
        window: keys.window.value?.0 as u32,
        frame_bytes_max: keys.max_frame.get()?.0 as usize,
    })
}

/// The collector that a route sends to, if it names one that exists.
pub fn of_route(file: &FileKeys, keys: &RouteKeys, reader: &mut Reader) -> Option<usize> {
    let name = &keys.collector.get()?.0;
    for (key, span) in keys.origin.keys.iter().filter(|(key, _)| KAFKA_KEYS.contains(key)) {
        let message = format!("a route that sends to a collector has no use for `{key}`");
        reader.conflict(message, span.clone(), keys.collector.span(), "remove one of them");
    }
    if file.delivery.value == Some(Delivery::ExactlyOnce) {
        let fix = "set `exactly_once` on the collector instead, which knows a batch that comes again by its id";
        reader.conflict("a collector cannot join a transaction", keys.collector.span(), file.delivery.span(), fix);
    }
    let names = file.collectors.get()?.0.iter().map(|entry| entry.name.as_str());
    names.clone().position(|known| known == name).or_else(|| {
        let add = || format!("add a `[collectors.{}]` table with its `address`", name.escape_debug());
        let fix = if names.len() == 0 { add() } else { suggest(name, names) };
        reader.refuse(code::UNKNOWN_NAME, keys.collector.span(), "no collector has this name", fix)
    })
}
