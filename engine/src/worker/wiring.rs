//! Which producer and topic each route of a lane writes to.

use weir_kafka::batch::Codec;

use super::message::UnitId;
use crate::checkpoint::Position;
use crate::plan::TopicRole;
use crate::route::Router;
use crate::sink::{Placer, ProducerId, Sink, TargetId};
use crate::source::LaneStart;

pub struct Wiring {
    pub unit: UnitId,
    pub routes: Vec<RouteWire>,
    pub letters: ProducerId,
    /// By route: whether it needs the records of the chunk that is being routed, one by one.
    pub needs_records: Vec<bool>,
    /// Under `exactly_once`, the position that the last transaction stored.
    pub committed: Option<Position>,
    /// Some route has had a record that the lane halted before, so the transaction must not commit.
    pub has_overshot: bool,
    /// Keeps lanes from all sending their keyless batches to the same partition.
    pub sticky_offset: u32,
    /// Consumed since the last report.
    pub records: u64,
    pub bytes: u64,
}

pub struct RouteWire {
    pub producer: ProducerId,
    /// `None` where each record names its topic.
    pub target: Option<TargetId>,
    pub role: TopicRole,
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
    ) -> Self {
        let plan = sink.shared.plan.clone();
        let topic = &start.partition.topic;
        let routes = plan.pipeline.routes.iter().enumerate().map(|(index, route)| {
            let producer = producer_on(route.cluster);
            let role = plan.topic_role(index, topic);
            let target =
                plan.target_of(index, topic).and_then(|name| sink.producers[producer].target(&name, &role).ok());
            RouteWire {
                producer,
                target,
                role,
                placer: Placer {
                    partitioner: route.partitioner,
                    edits_key: plan.pipeline.program.plan(index).edits_key,
                },
                may_forward: router.is_verbatim(index) && plan.may_forward(index, topic),
                codecs: Codec::ALL.map(|source| plan.route_codec(index, source)),
            }
        });
        Self {
            unit,
            routes: routes.collect(),
            letters: producer_on(plan.pipeline.dlq.cluster),
            needs_records: vec![true; plan.pipeline.routes.len()],
            committed: start.position,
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
