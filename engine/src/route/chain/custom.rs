//! Shows a record to middleware that is written in Rust, and checks what comes back.

use std::borrow::Cow;

use weir_config::{Middleware, Outgoing};
use weir_dsl::{Header, NO_TIMESTAMP, Output, Partition, check_topic_name};

use super::Trip;
use super::stage::{combine, invalid};
use crate::route::{Failure, FailureKind};
use crate::worker::HeaderList;

pub fn apply(
    middleware: &mut dyn Middleware,
    trip: Trip,
    output: &Output,
    next: &mut dyn FnMut(&Output),
) -> Result<(), Failure> {
    let (before, topic_before) = (trip.record_of(output), trip.topic_of(output));
    let mut record = Outgoing {
        topic: topic_before.into(),
        partition: if let Partition::Exact(partition) = output.partition { Some(partition) } else { None },
        key: before.key.map(Cow::from),
        value: before.value.map(Cow::from),
        headers: before.headers.iter().map(|header| (header.name.into(), header.value.map(Cow::from))).collect(),
        timestamp: before.timestamp,
        is_dropped: false,
        route: trip.route_name,
        source: trip.source,
    };
    middleware.call(&mut record).map_err(|reason| invalid(reason.to_string().replace(char::is_control, " ")))?;
    if record.is_dropped {
        return Ok(());
    }

    let topic = Some(&*record.topic).filter(|&topic| topic != topic_before);
    if let Some(Err(reason)) = topic.map(|topic| check_topic_name(topic.as_bytes())) {
        return Err(Failure { kind: FailureKind::Topic, message: reason.into() });
    }
    let is_time_negative = record.timestamp < NO_TIMESTAMP && record.timestamp != before.timestamp;
    if is_time_negative || record.partition.is_some_and(i32::is_negative) {
        return Err(Failure { kind: FailureKind::Rule, message: "a partition or timestamp cannot be negative".into() });
    }
    let headers: HeaderList =
        record.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() }).collect();
    let headers = Some(&headers[..]).filter(|&headers| headers != before.headers);
    let (key, value, timestamp) = (record.key.as_deref(), record.value.as_deref(), record.timestamp);
    let untouched = headers.is_none() && (key, value, timestamp) == (before.key, before.value, before.timestamp);
    let partition = match (record.partition, output.partition) {
        (Some(partition), _) => Partition::Exact(partition),
        (None, Partition::Exact(_)) => Partition::Auto,
        (None, earlier) => earlier,
    };
    let edited = Output { topic, partition, key, value, headers, timestamp, untouched, is_json: false };
    next(&Output { partition, ..combine(output, edited) });
    Ok(())
}
