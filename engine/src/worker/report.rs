//! Tells control how far each lane has got.

use super::{LaneReport, Notice, Report, Worker};
use crate::checkpoint::Checkpoint;
use crate::lane::LaneId;
use crate::metrics::{Counters, MemoryUse, Outage};

impl Worker {
    /// How far a lane's records are acknowledged.
    pub(super) fn checkpoint(&self, id: LaneId) -> Option<Checkpoint> {
        let (lane, intake) = (&self.lanes[id], self.routing.intakes.get(id));
        let position = intake.map_or(lane.safe(), |intake| intake.safe(lane.safe()))?;
        let windows = self.sink.shared.plan.ledger().and_then(|ledger| ledger.marks(&lane.partition, position.offset));
        Some(Checkpoint { position, topic_id: self.fetcher.readers[id].topic_id, windows: windows.unwrap_or_default() })
    }

    /// Whether a lane has got further than its last transaction. In a transaction, an acknowledged record is not safe yet.
    pub(super) fn is_uncommitted(&self, id: LaneId) -> bool {
        self.sink.shared.plan.transaction_cluster().is_some() && self.checkpoint(id) != self.wirings[id].committed
    }

    pub(super) fn lane_report(&mut self, id: LaneId) -> LaneReport {
        let plan = self.sink.shared.plan.clone();
        plan.ledger().into_iter().for_each(|mut ledger| self.post(id, &mut ledger, &[]));
        let is_uncommitted = self.is_uncommitted(id);
        let durable = if is_uncommitted { self.wirings[id].committed.clone() } else { self.checkpoint(id) };
        let is_done = !is_uncommitted && (self.windows.is_done || !plan.has_windows());
        let (lane, reader, wiring) = (&self.lanes[id], &self.fetcher.readers[id], &mut self.wirings[id]);
        let lag_ms = match lane.front().map(|chunk| chunk.batch.as_ref().map(|batch| batch.header.max_timestamp)) {
            Some(timestamp) => timestamp.filter(|&time| time >= 0).map(|time| (self.sink.shared.now_ms - time).max(0)),
            None => (!reader.is_behind()).then_some(0),
        };
        LaneReport {
            unit: wiring.unit,
            partition: lane.partition.clone(),
            topic_id: reader.topic_id,
            safe: durable.as_ref().map(|checkpoint| checkpoint.position),
            windows: durable.map(|checkpoint| checkpoint.windows).unwrap_or_default(),
            is_finished: reader.is_finished() && lane.front().is_none() && is_done,
            last_stable: reader.last_stable,
            high_watermark: reader.high_watermark,
            lag_ms,
            records: std::mem::take(&mut wiring.records),
            bytes: std::mem::take(&mut wiring.bytes),
        }
    }

    pub(super) fn report(&mut self) {
        let mut lanes = std::mem::take(&mut self.ended_lanes);
        self.count_inlet();
        let ids: Vec<_> = self.fetcher.readers.keys().collect();
        lanes.extend(ids.into_iter().map(|id| self.lane_report(id)));

        let shared = &mut self.sink.shared;
        let cache_outages = self.parking.report(&mut self.routing.router, shared);
        let mut counters = std::mem::replace(&mut shared.counters, Counters::new(&shared.plan.pipeline));
        counters.gaps += std::mem::take(&mut self.fetcher.gaps);
        counters.middleware = self.routing.router.take_middleware_counters();
        for lane in lanes.iter().filter(|lane| lane.bytes > 0 || lane.records > 0) {
            let topic = counters.topics.entry(lane.partition.topic.clone()).or_default();
            topic.records += lane.records;
            topic.bytes += lane.bytes;
        }
        let mut outages: Vec<_> = self.sink.outages().chain(self.fetcher.outages()).chain(cache_outages).collect();
        outages.extend(self.intake.iter().flat_map(|intake| intake.outages()));
        Outage::condense(&mut outages);
        let memory = MemoryUse {
            input_bytes: self.budget.input.pool.used_bytes()
                + self.intake.as_ref().map_or(0, |intake| intake.used_bytes()),
            output_bytes: self.budget.output.pool.used_bytes(),
        };
        let unmatched = self
            .routing
            .router
            .unmatched_statements()
            .map(|(route, statement, matching)| (route, statement.to_owned(), matching))
            .collect();
        let ended = std::mem::take(&mut self.ended);
        (self.notify)(Notice::Report(Box::new(Report {
            cpu: self.cpu,
            lanes,
            ended,
            counters,
            outages,
            memory,
            unmatched,
        })));
    }
}
