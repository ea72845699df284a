//! The lane of one destination, which all feeders share, and the receipts that it owes them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use uuid::Uuid;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Batch, Codec, Decoder};

use super::Intake;
use crate::checkpoint::Position;
use crate::inlet::{Destination, Rejected, Reply, Shipment, Undelivered};
use crate::lane::{Cargo, Chunk, Flow, Lane, LaneId, Origin};
use crate::metrics::Counters;
use crate::plan::TopicRole;
use crate::route::Failure;
use crate::sink::{Item, Placement, ProducerId};
use crate::source::LaneStart;
use crate::worker::wiring::Wiring;
use crate::worker::{UnitId, Worker};

/// Feeders choose destinations, so a lane is kept only while it is in use.
const IDLE_TIME: Duration = Duration::from_secs(10);
const IDLE_CHANNELS_MAX: usize = 64;

/// No unit holds these lanes, for control has no position of theirs to commit.
const NO_UNIT: UnitId = UnitId(u64::MAX);

pub struct Channel {
    pub ledger: Option<u64>,
    destination: Destination,
    next_offset: i64,
    owed: VecDeque<Owed>,
    last_used: Instant,
}

/// The receipt for the load that begins at `first_offset`, and ends before `end_offset`.
struct Owed {
    first_offset: i64,
    end_offset: i64,
    rejected: Vec<Rejected>,
    reply: Reply,
}

impl Channel {
    pub fn is_idle(&self) -> bool {
        self.owed.is_empty()
    }

    pub fn reject(&mut self, offset: i64, failure: Failure) {
        let at = self.owed.partition_point(|owed| owed.end_offset <= offset);
        if let Some(owed) = self.owed.get_mut(at) {
            owed.rejected.push(Rejected { index: (offset - owed.first_offset) as u32, failure });
        }
    }

    pub fn first_rejection(&self) -> Option<&Failure> {
        self.owed.iter().flat_map(|owed| &owed.rejected).map(|rejected| &rejected.failure).next()
    }

    /// Gives the receipts of the loads that `lane` has got past.
    pub fn answer(&mut self, lane: &Lane) {
        let safe = lane.safe().map_or(0, |safe| safe.offset);
        while let Some(mut owed) = self.owed.pop_front_if(|owed| owed.end_offset <= safe) {
            owed.rejected.sort_by_key(|rejected| rejected.index);
            // A feeder need not wait for its receipt.
            let _ = owed.reply.send(Ok(owed.rejected));
        }
    }

    /// Counts what has been routed under a name from the config, never one that a feeder chose.
    pub fn count(&self, wiring: &mut Wiring, counters: &mut Counters) {
        if let Destination::Routes { source: name } | Destination::Topic { route: name, .. } = &self.destination {
            let topic = counters.topics.entry(name.clone()).or_default();
            topic.records += std::mem::take(&mut wiring.records);
            topic.bytes += std::mem::take(&mut wiring.bytes);
        }
    }
}

impl Worker {
    pub(super) fn admit(&mut self, intake: &mut Intake, ledger: Option<u64>, shipment: Shipment) {
        let Shipment { destination, mut batch, partitions, reply } = shipment;
        let key = (ledger, destination);
        let id = match intake.lanes.get(&key) {
            _ if self.is_halting => return drop(reply.send(Err(Undelivered::stopped()))),
            _ if batch.header.record_count == 0 => return drop(reply.send(Ok(Vec::new()))),
            Some(&id) => id,
            None => match self.open_channel(intake, ledger, &key.1) {
                Ok(id) => id,
                Err(error) => return drop(reply.send(Err(error))),
            },
        };
        let (channel, now) = (intake.channels.get_mut(&id).expect("its lane is listed"), self.sink.shared.now);
        batch.header.base_offset = channel.next_offset;
        let (first_offset, end_offset) = (channel.next_offset, batch.header.next_offset());
        (channel.next_offset, channel.last_used) = (end_offset, now);
        channel.owed.push_back(Owed { first_offset, end_offset, rejected: Vec::new(), reply });
        if let Some(wire) = self.wirings[id].routes.iter_mut().find(|wire| wire.is_chosen) {
            let answered = wire.partitions.partition_point(|&(offset, _)| offset < channel.owed[0].first_offset);
            wire.partitions.drain(..answered);
            wire.partitions.extend(partitions.iter().map(|&(at, partition)| (first_offset + i64::from(at), partition)));
        }
        self.lanes[id].push(Chunk::owned(batch.clone(), first_offset, Position::at(end_offset), now));
        if let Destination::Own { cluster, topic, role } = &key.1 {
            let producer = intake.producer_on(&self.sink.shared.plan, ledger, *cluster);
            self.write_own(id, &batch, producer, (topic, role));
        }
    }

    fn open_channel(
        &mut self,
        intake: &mut Intake,
        ledger: Option<u64>,
        destination: &Destination,
    ) -> Result<LaneId, Undelivered> {
        let (plan, now) = (self.sink.shared.plan.clone(), self.sink.shared.now);
        let pipeline = &plan.pipeline;
        let (topic, direct) = match destination {
            Destination::Routes { source: topic } | Destination::Own { topic, .. } => (topic, None),
            Destination::Topic { route, topic } => {
                let unknown = || Undelivered::new(format_args!("the pipeline has no direct route {route:?}"));
                (topic, Some(pipeline.direct_route(route).ok_or_else(unknown)?))
            }
        };
        let is_routed = matches!(destination, Destination::Routes { .. });
        let is_chosen = |route: usize| direct == Some(route) || (is_routed && !pipeline.routes[route].is_direct);
        let start = LaneStart {
            partition: TopicPartition::new(topic.clone(), 0),
            // Offsets start anew in each such lane, as in a topic that is created again.
            topic_id: Uuid::from_u64_pair(self.host.random(), self.host.random()),
            position: Some(Position::at(0)),
            end: None,
            windows: Vec::new(),
        };
        let id = self.lanes.insert(Lane::new(start.partition.clone(), start.position, now));
        let unacknowledged =
            direct.map(|route| &pipeline.routes[route]).filter(|route| route.is_unacknowledged).map(|route| {
                *intake.unacknowledged.entry(route.cluster).or_insert_with(|| {
                    let id = self.sink.add_producer(route.cluster, None);
                    self.sink.producers[id].give_up_acknowledgements();
                    id
                })
            });
        let producer_on = |cluster| unacknowledged.unwrap_or_else(|| intake.producer_on(&plan, ledger, cluster));
        let wiring = Wiring::new(NO_UNIT, &start, &self.routing.router, &mut self.sink, producer_on, is_chosen);
        self.wirings.insert(id, wiring);
        self.routing.add(id);
        let destination = destination.clone();
        intake.lanes.insert((ledger, destination.clone()), id);
        intake
            .channels
            .insert(id, Channel { ledger, destination, next_offset: 0, owed: VecDeque::new(), last_used: now });
        Ok(id)
    }

    /// Queues the lane's newest chunk as it is.
    fn write_own(&mut self, id: LaneId, batch: &Batch, producer: ProducerId, (topic, role): (&Arc<str>, &TopicRole)) {
        let (lane, shared) = (&mut self.lanes[id], &mut self.sink.shared);
        let Some((chunk, _)) = lane.next_to_route() else { return };
        let producer = &mut self.sink.producers[producer];
        let walked = Decoder::default().for_each(batch, |record| {
            let item = Item {
                origin: Origin { lane: id, chunk, cargo: Cargo::Own },
                offset: record.offset,
                timestamp: record.timestamp,
                body: record.body.into(),
                placement: Placement::Exact(0),
                codec: Codec::None,
            };
            match producer.target(topic, role).and_then(|target| producer.append(target, &item, shared)) {
                Ok(()) => lane.issue(chunk, 1, record.body.len()),
                Err(failure) => shared.rejections.push((id, record.offset, failure)),
            }
        });
        walked.expect("a load is well formed");
        lane.routed_to(batch.header.next_offset(), shared.now);
    }

    pub(super) fn tend_channels(&mut self, intake: &mut Intake) {
        let (now, is_crowded) = (self.sink.shared.now, intake.channels.len() > IDLE_CHANNELS_MAX);
        let mut over = Vec::new();
        for (&id, channel) in &mut intake.channels {
            let lane = &self.lanes[id];
            if channel.ledger.is_none() {
                channel.answer(lane);
            }
            let has_halted = channel.ledger.is_none() && lane.flow == Flow::Closed && lane.is_settled();
            if has_halted || (channel.is_idle() && (is_crowded || now > channel.last_used + IDLE_TIME)) {
                over.push(id);
            }
        }
        over.into_iter().for_each(|id| self.close_channel(intake, id, &Undelivered::stopped()));
    }

    /// Fails the loads that the lane still has.
    pub(super) fn close_channel(&mut self, intake: &mut Intake, id: LaneId, cause: &Undelivered) {
        let Some(channel) = intake.channels.remove(&id) else { return };
        channel.count(&mut self.wirings[id], &mut self.sink.shared.counters);
        let unanswered = channel.owed.front().map_or(channel.next_offset, |owed| owed.first_offset);
        self.remove_lane(id, Some(Position::at(unanswered)));
        channel.owed.into_iter().for_each(|owed| drop(owed.reply.send(Err(cause.clone()))));
        intake.lanes.remove(&(channel.ledger, channel.destination));
    }
}
