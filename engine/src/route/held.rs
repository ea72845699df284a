//! Keeps what the routes make of a record until it is certain that the record need not wait for Redis. A record must
//! reach all its routes or none, or a stop while it waits would repeat it on some.

use std::ops::Range;

use weir_dsl::Header;

use super::{Failure, Outlet, Output, Partition, Sample};
use crate::worker::HeaderList;

type Span = Range<usize>;

#[derive(Default)]
pub struct Held {
    results: Vec<(usize, Result<HeldOutput, Failure>)>,
    samples: Vec<(usize, Sample)>,
    headers: Vec<(Span, Option<Span>)>,
    bytes: Vec<u8>,
    topics: String,
}

struct HeldOutput {
    topic: Option<Span>,
    partition: Partition,
    key: Option<Span>,
    value: Option<Span>,
    headers: Option<Span>,
    timestamp: i64,
    untouched: bool,
}

impl Held {
    pub fn clear(&mut self) {
        self.results.clear();
        self.samples.clear();
        self.headers.clear();
        self.bytes.clear();
        self.topics.clear();
    }

    fn keep(&mut self, bytes: &[u8]) -> Span {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    /// Tells `outlet` all that this was told.
    pub fn release(&mut self, outlet: &mut impl Outlet) {
        self.samples.iter().for_each(|(route, sample)| outlet.aggregate(*route, sample));
        let bytes = |span: Span| &self.bytes[span];
        for (route, result) in self.results.drain(..) {
            let HeldOutput { topic, partition, key, value, headers, timestamp, untouched } = match result {
                Ok(held) => held,
                Err(failure) => {
                    outlet.fail(route, failure);
                    continue;
                }
            };
            let header = |(name, value): (Span, Option<Span>)| Header { name: bytes(name), value: value.map(bytes) };
            let headers: Option<HeaderList> =
                headers.map(|span| self.headers[span].iter().cloned().map(header).collect());
            let (topic, key, value) = (topic.map(|span| &self.topics[span]), key.map(bytes), value.map(bytes));
            outlet.write(
                route,
                &Output {
                    topic,
                    partition,
                    key,
                    value,
                    headers: headers.as_deref(),
                    timestamp,
                    untouched,
                    is_json: false,
                },
            );
        }
    }
}

impl Outlet for Held {
    fn write(&mut self, route: usize, output: &Output<'_>) {
        let Output { topic, partition, key, value, headers, timestamp, untouched, .. } = *output;
        let topic = topic.map(|topic| {
            self.topics.push_str(topic);
            self.topics.len() - topic.len()..self.topics.len()
        });
        let headers = headers.map(|headers| {
            for header in headers {
                let kept = (self.keep(header.name), header.value.map(|value| self.keep(value)));
                self.headers.push(kept);
            }
            self.headers.len() - headers.len()..self.headers.len()
        });
        let (key, value) = (key.map(|key| self.keep(key)), value.map(|value| self.keep(value)));
        self.results.push((route, Ok(HeldOutput { topic, partition, key, value, headers, timestamp, untouched })));
    }

    fn aggregate(&mut self, route: usize, sample: &Sample) {
        self.samples.push((route, sample.clone()));
    }

    fn fail(&mut self, route: usize, failure: Failure) {
        self.results.push((route, Err(failure)));
    }
}
