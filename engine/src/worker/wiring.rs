//! A record's way from its batch through the router to each route's producer and topic.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;
use weir_config::Route;
use weir_dsl::{Header, Output, Partition, Record};
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Body, Codec, RecordView, encode_body};

use super::message::UnitId;
use crate::checkpoint::Checkpoint;
use crate::lane::Origin;
use crate::plan::TopicRole;
use crate::route::{Failure, FailureKind, Outlet, Router};
use crate::sink::{Item, Placement, Placer, ProducerId, Provenance, RelayWire, Sink, TargetId};
use crate::source::LaneStart;

pub struct Wiring {
    pub unit: UnitId,
    pub routes: Vec<RouteWire>,
    pub letters: ProducerId,
    /// By route: whether it needs the records of the chunk that is being routed, one by one.
    pub needs_records: Vec<bool>,
    /// Under `exactly_once`, what the last transaction stored.
    pub committed: Option<Checkpoint>,
    /// Some route has had a record that the lane halted before, so the transaction must not commit.
    pub has_overshot: bool,
    /// Keeps lanes from all sending their keyless batches to the same partition.
    pub sticky_offset: u32,
    /// Consumed since the last report.
    pub records: u64,
    pub bytes: u64,
}

pub struct RouteWire {
    /// Whether the lane's records are offered to the route at all.
    pub is_chosen: bool,
    pub producer: ProducerId,
    /// `None` where each record names its topic.
    pub target: Option<TargetId>,
    /// On a direct route, the topic that the feeder has named. Like any name from a record, that topic
    /// may prove unusable and be forgotten, so its `target` is not kept.
    pub topic: Option<String>,
    /// And the partitions that it has named for single records, in the order of their offsets.
    pub partitions: VecDeque<(i64, u32)>,
    pub role: TopicRole,
    /// Present if the route sends to a collector, and then it has no topic to find.
    pub relay: Option<Box<RelayWire>>,
    pub placer: Placer,
    pub may_forward: bool,
    /// By the source batch's codec.
    pub codecs: [Codec; Codec::ALL.len()],
}

impl Wiring {
    /// `producer_on` gives the producer that this lane uses on a cluster.
    pub fn new(
        unit: UnitId,
        start: &LaneStart,
        router: &Router,
        sink: &mut Sink,
        producer_on: impl Fn(usize) -> ProducerId,
        is_chosen: impl Fn(usize) -> bool,
    ) -> Self {
        let plan = sink.shared.plan.clone();
        let topic = &start.partition.topic;
        let wire = |(index, route): (usize, &Route)| RouteWire {
            may_forward: router.is_verbatim(index) && plan.may_forward(index, topic),
            ..RouteWire::connect(index, topic, producer_on(route.cluster), sink, is_chosen(index))
        };
        let mut routes: Vec<_> = plan.pipeline.routes.iter().enumerate().map(wire).collect();
        for relay in routes.iter_mut().filter_map(|route| route.relay.as_mut()).filter(|_| !start.topic_id.is_nil()) {
            relay.log = start.topic_id.to_string().into();
        }
        Self {
            unit,
            routes,
            letters: producer_on(plan.pipeline.dlq.cluster),
            needs_records: vec![true; plan.pipeline.routes.len()],
            committed: start.position.map(|position| Checkpoint {
                position,
                topic_id: start.topic_id,
                windows: start.windows.clone(),
            }),
            has_overshot: false,
            sticky_offset: sink.shared.clients[0].host.random() as u32,
            records: 0,
            bytes: 0,
        }
    }

    /// Whether a topic is still being looked up.
    pub fn is_pending(&self, sink: &Sink) -> bool {
        self.routes
            .iter()
            .any(|route| route.target.is_some_and(|id| sink.producers[route.producer].targets[id].is_pending()))
    }
}

impl RouteWire {
    pub fn new(route: usize, source_topic: &Arc<str>, producer: ProducerId, sink: &mut Sink) -> Self {
        Self::connect(route, source_topic, producer, sink, true)
    }

    fn connect(route: usize, source_topic: &Arc<str>, producer: ProducerId, sink: &mut Sink, is_chosen: bool) -> Self {
        let plan = &sink.shared.plan;
        let role = plan.topic_role(route, source_topic);
        let Route { partitioner, ref aggregate, .. } = plan.pipeline.routes[route];
        let mut name = plan.target_of(route, source_topic).filter(|_| is_chosen);
        let relay = |collector| Box::new(RelayWire { route, collector, log: source_topic.clone(), topic: name.take() });
        let relay = plan.pipeline.routes[route].collector.map(relay);
        let (fixed, topic) = if plan.pipeline.routes[route].is_direct { (None, name) } else { (name, None) };
        Self {
            is_chosen,
            producer,
            target: fixed.and_then(|name| sink.producers[producer].target(&name, &role).ok()),
            topic,
            partitions: VecDeque::new(),
            relay,
            role: plan.named_topic_role(route, source_topic),
            placer: Placer {
                partitioner,
                edits_key: plan.pipeline.program.plan(route).edits_key || aggregate.is_some(),
            },
            may_forward: false,
            codecs: Codec::ALL.map(|source| plan.route_codec(route, source)),
        }
    }

    #[inline(always)]
    fn named_partition(&self, offset: i64) -> Option<u32> {
        if self.partitions.is_empty() {
            return None;
        }
        let at = self.partitions.binary_search_by_key(&offset, |&(offset, _)| offset).ok()?;
        Some(self.partitions[at].1)
    }

    /// Queues what the route made of `record`, and gives the bytes of its ticket.
    #[inline(always)]
    pub fn send(
        &self,
        origin: Origin,
        record: &RecordView<'_>,
        output: &Output<'_>,
        (provenance, source_codec): (Provenance, Codec),
        scratch: &mut Vec<u8>,
        sink: &mut Sink,
    ) -> Result<usize, Failure> {
        if let Some(relay) = &self.relay {
            return sink.relays.append(relay, origin, (provenance.partition, record.offset), output, &sink.shared);
        }
        let producer = &mut sink.producers[self.producer];
        let target = match (output.topic.or(self.topic.as_deref()), self.target) {
            (Some(name), _) => producer.target(name, &self.role)?,
            (None, Some(target)) => target,
            (None, None) => {
                return Err(Failure { kind: FailureKind::Topic, message: "the route names no legal topic".into() });
            }
        };
        let item = Item {
            origin,
            offset: record.offset,
            timestamp: output.timestamp,
            body: body_of(output, record, scratch),
            placement: match (self.named_partition(record.offset), output.partition) {
                (Some(partition), Partition::Auto) => Placement::Exact(partition),
                _ => self.placer.for_record(output, provenance, producer.targets[target].partition_count()),
            },
            codec: self.codecs[source_codec as usize],
        };
        producer.append(target, &item, &mut sink.shared).map(|()| item.body.bytes())
    }
}

/// The encoded key, value and headers of `output`: those of `record` itself, if the route has left them alone.
#[inline(always)]
pub fn body_of<'a>(output: &Output<'a>, record: &RecordView<'a>, scratch: &'a mut Vec<u8>) -> Body<'a> {
    match output.headers {
        _ if output.untouched => record.body.into(),
        Some(headers) => {
            encode_body(scratch, output.key, output.value, headers.iter().map(|header| (header.name, header.value)));
            scratch[..].into()
        }
        None => Body::beside(record, output.key, output.value, scratch),
    }
}

/// Room for a record's headers, as rules see them.
pub type HeaderList<'a> = SmallVec<Header<'a>, 16>;

/// Runs the `selected` routes on one record. `headers` is scratch space.
#[inline(always)]
pub fn route_view<'a>(
    router: &mut Router,
    (source, view): (&TopicPartition, &RecordView<'a>),
    headers: &mut HeaderList<'a>,
    now_ms: i64,
    selected: &[bool],
    outlet: &mut impl Outlet,
) {
    router.route(&record_of(source, view, headers, router.reads_headers()), now_ms, selected, outlet);
}

/// A record as rules see it. `headers` is scratch space.
#[inline(always)]
pub fn record_of<'a: 'b, 'b>(
    source: &'b TopicPartition,
    view: &RecordView<'a>,
    headers: &'b mut HeaderList<'a>,
    with_headers: bool,
) -> Record<'b> {
    headers.clear();
    if with_headers {
        for (name, value) in view.headers() {
            headers.push(Header { name, value });
        }
    }
    let RecordView { key, value, timestamp, offset, .. } = *view;
    Record { key, value, headers, timestamp, topic: &source.topic, partition: source.partition, offset }
}
