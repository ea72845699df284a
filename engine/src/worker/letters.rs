//! Bad records: saying so, and writing their dead letters.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_kafka::TopicPartition;
use weir_kafka::batch::{Codec, RecordView, encode_body};

use crate::lane::{Cargo, Origin};
use crate::plan::{Plan, TopicRole};
use crate::route::Failure;
use crate::sink::{Item, Placement, ProducerId, Shared, Sink};
use crate::{EngineError, ErrorKind};

/// The headers that a dead letter has after the source record's own, in this order.
pub const LETTER_HEADERS: [&str; 7] = [
    "weir.error",
    "weir.error.kind",
    "weir.route",
    "weir.source.topic",
    "weir.source.partition",
    "weir.source.offset",
    "weir.source.timestamp",
];

type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// A record's `own` headers, and then [`LETTER_HEADERS`] with these values.
pub fn letter_headers<'a>(own: impl IntoIterator<Item = Header<'a>>, values: [&'a str; 7]) -> Vec<Header<'a>> {
    let added = LETTER_HEADERS.iter().zip(values).map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
    own.into_iter().chain(added).collect()
}

/// The values of the last three.
pub fn letter_numbers(partition: i32, record: &RecordView<'_>) -> [String; 3] {
    [partition.into(), record.offset, record.timestamp].map(|number: i64| number.to_string())
}

/// A flood of bad records gives one line in this time, with a count.
const LOG_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Stage {
    Rules,
    Delivery,
    Replay,
}

pub struct BadRecord<'a> {
    pub route: usize,
    pub stage: Stage,
    pub source: &'a TopicPartition,
    pub offset: i64,
    pub failure: &'a Failure,
}

impl BadRecord<'_> {
    pub fn halt(&self, plan: &Plan) -> EngineError {
        self.error(plan, "it has `on_error = \"halt\"`: mend the rule or the target, or choose \"dlq\" or \"skip\"")
    }

    pub fn halt_after_streak(&self, plan: &Plan) -> EngineError {
        let count = plan.pipeline.dlq.halt_after;
        self.error(
            plan,
            format_args!("that makes {count} bad records in a row: mend the cause, or raise `halt_after` under [dlq]"),
        )
    }

    pub fn halt_for_letter(&self, plan: &Plan) -> EngineError {
        let topic = &plan.pipeline.dlq.topic;
        self.error(plan, format_args!("that was its dead letter: make topic {topic:?} accept it"))
    }

    fn error(&self, plan: &Plan, advice: impl fmt::Display) -> EngineError {
        let Self { source, offset, failure, .. } = self;
        let route = &plan.pipeline.routes[self.route].name;
        EngineError::new(
            ErrorKind::Halt,
            format_args!("route {route:?} halted at {source} offset {offset}: {}; {advice}", failure.message),
        )
    }
}

pub struct Letters {
    role: TopicRole,
    body: Vec<u8>,
    /// By route.
    bad_lines: Vec<Throttle>,
    late_lines: Vec<Throttle>,
}

#[derive(Clone, Default)]
struct Throttle {
    quiet_until: Option<Instant>,
    unlogged: u64,
}

impl Throttle {
    /// If a line may be logged now, gives how many records have gone without one.
    fn admit(&mut self, now: Instant) -> Option<u64> {
        if self.quiet_until.is_some_and(|until| now < until) {
            self.unlogged += 1;
            return None;
        }
        self.quiet_until = Some(now + LOG_GAP);
        Some(std::mem::take(&mut self.unlogged))
    }
}

impl Letters {
    pub fn new(plan: &Plan) -> Self {
        Self {
            role: TopicRole::Letters { sources: Vec::new() },
            body: Vec::new(),
            bad_lines: vec![Throttle::default(); plan.pipeline.routes.len()],
            late_lines: vec![Throttle::default(); plan.pipeline.routes.len()],
        }
    }

    /// The dead-letter topic, if it has to be created, gets room for this topic's records.
    pub fn add_source(&mut self, topic: &Arc<str>) {
        if let TopicRole::Letters { sources } = &mut self.role
            && !sources.contains(topic)
        {
            sources.push(topic.clone());
        }
    }

    /// Counts and logs a bad record.
    pub fn report(&mut self, bad: &BadRecord<'_>, shared: &mut Shared) {
        let kind = bad.failure.kind.as_str();
        *shared.counters.routes[bad.route].bad.entry(kind).or_default() += 1;
        let Some(unlogged) = self.bad_lines[bad.route].admit(shared.now) else { return };
        tracing::warn!(
            route = shared.plan.pipeline.routes[bad.route].name,
            stage = match bad.stage {
                Stage::Rules => "rules",
                Stage::Delivery => "delivery",
                Stage::Replay => "replay",
            },
            topic = &*bad.source.topic,
            partition = bad.source.partition,
            offset = bad.offset,
            kind,
            more_since_last_line = Some(unlogged).filter(|&count| count > 0),
            "bad record: {}",
            bad.failure.message
        );
    }

    /// Counts and logs a record whose window has closed.
    #[cold]
    pub fn report_late(&mut self, route: usize, (source, offset): (&TopicPartition, i64), shared: &mut Shared) {
        shared.counters.routes[route].late += 1;
        let Some(unlogged) = self.late_lines[route].admit(shared.now) else { return };
        tracing::warn!(
            route = shared.plan.pipeline.routes[route].name,
            topic = &*source.topic,
            partition = source.partition,
            offset,
            more_since_last_line = Some(unlogged).filter(|&count| count > 0),
            "late record: its window has closed, so it counts in no result; a longer `grace` or `idle` would wait for it"
        );
    }

    /// Queues the dead letter of `record`, which came in a batch of `codec`, and gives the bytes of its ticket.
    pub fn write(
        &mut self,
        bad: &BadRecord<'_>,
        record: &RecordView<'_>,
        origin: Origin,
        codec: Codec,
        producer: ProducerId,
        sink: &mut Sink,
    ) -> Result<usize, EngineError> {
        let plan = sink.shared.plan.clone();
        let numbers = letter_numbers(bad.source.partition, record);
        let [partition, offset, timestamp] = numbers.each_ref().map(String::as_str);
        let route = plan.pipeline.routes[bad.route].name.as_str();
        let values =
            [&bad.failure.message, bad.failure.kind.as_str(), route, &bad.source.topic, partition, offset, timestamp];
        encode_body(&mut self.body, record.key, record.value, letter_headers(record.headers(), values).into_iter());

        let item = Item {
            origin: Origin { cargo: Cargo::Letter(bad.route), ..origin },
            offset: record.offset,
            timestamp: sink.shared.now_ms,
            body: self.body[..].into(),
            placement: Placement::Modulo(bad.source.partition.cast_unsigned().into()),
            // A record that fitted the source only when compressed fits here only in the same codec.
            codec: plan.codec_for(plan.pipeline.dlq.cluster, if codec == Codec::None { Codec::Lz4 } else { codec }),
        };
        let producer = &mut sink.producers[producer];
        let target = producer.target(&plan.pipeline.dlq.topic, &self.role);
        match target.and_then(|target| producer.append(target, &item, &mut sink.shared)) {
            Ok(()) => Ok(self.body.len()),
            Err(failure) => Err(BadRecord { failure: &failure, ..*bad }.halt_for_letter(&plan)),
        }
    }
}
