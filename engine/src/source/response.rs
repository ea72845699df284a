//! Turns a fetch response into chunks.

use std::collections::BTreeMap;
use std::time::Instant;

use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_response::PartitionData;
use weir_kafka::Code;
use weir_kafka::batch::Corrupt;
use weir_kafka::fetch::{CommittedBatches, Fetched};

use super::reader::Reader;
use super::{Asked, Fetcher};
use crate::checkpoint::Position;
use crate::client::{Action, ClientError};
use crate::lane::{Chunk, Flow, Lane, LaneId, Lanes, describe_corrupt};
use crate::{EngineError, ErrorKind};

/// Damage on the way is gone at the next try, and damage on disk never is.
const CORRUPT_FETCHES_MAX: u32 = 3;

impl Fetcher {
    pub(super) fn handle_fetched(
        &mut self,
        asked: Asked,
        response: Result<FetchResponse, ClientError>,
        lanes: &mut Lanes,
    ) {
        let now = self.client.host.now();
        self.turn += 1;
        self.reserved_bytes -= asked.bytes_max;
        let broker = self.brokers.entry(asked.node).or_default();
        broker.is_busy = false;
        let response = response.inspect_err(|_| broker.session.reset()).and_then(|response| {
            let refused = |code| self.client.refused(code, Action::ReadTopic(&asked.lanes[0].1.partition.topic));
            broker.session.handle_response(&response).map_err(refused).map(|()| response)
        });
        for &(id, _) in &asked.lanes {
            self.readers.get_mut(id).into_iter().for_each(|reader| reader.is_busy = false);
        }
        let mut response = match response {
            Ok(response) => response,
            Err(error) => return asked.lanes.iter().for_each(|&(id, _)| self.stumble(id, error.clone())),
        };
        asked.connection.throttle_ms(response.throttle_time_ms);
        broker.round_trip.note(now - asked.at);

        let mut by_name = BTreeMap::new();
        for (id, wanted) in &asked.lanes {
            let (_, partitions) =
                by_name.entry(&*wanted.partition.topic).or_insert_with(|| (wanted.topic_id, BTreeMap::new()));
            partitions.insert(wanted.partition.partition, *id);
        }
        let names_by_id: BTreeMap<_, _> = by_name.iter().map(|(&name, (id, _))| (*id, name)).collect();
        let (mut received_bytes, mut starved) = (0, Vec::new());
        for topic in &mut response.responses {
            let name = if topic.topic.is_empty() {
                names_by_id.get(&topic.topic_id).copied()
            } else {
                Some(topic.topic.as_str())
            };
            let Some((_, partitions)) = name.and_then(|name| by_name.get_mut(name)) else { continue };
            for data in &mut topic.partitions {
                let id = partitions.remove(&data.partition_index);
                let Some((id, lane)) = id.and_then(|id| Some((id, lanes.get_mut(id)?))) else { continue };
                let offered_bytes = data.records.as_ref().map_or(0, |records| records.len());
                match self.handle_partition(id, lane, data, asked.node, now) {
                    Ok(0) => starved.push((id, offered_bytes)),
                    Ok(bytes) => received_bytes += bytes,
                    Err(error) => self.stumble(id, error),
                }
            }
        }
        // A session leaves out the partitions that have nothing to say.
        for &id in by_name.values().flat_map(|(_, partitions)| partitions.values()).filter(|_| response.error_code == 0)
        {
            self.readers.get_mut(id).into_iter().for_each(|reader| reader.trouble.clear());
        }
        for (id, offered_bytes) in starved {
            self.handle_starved(id, offered_bytes, received_bytes, asked.bytes_max);
        }
        for &(id, _) in asked.lanes.iter().filter(|_| response.error_code == 0) {
            let is_well = |reader: &&mut Reader| reader.trouble.failures() == 0 && !reader.is_out_of_range;
            self.readers.get_mut(id).filter(is_well).into_iter().for_each(|reader| reader.heard = Some(asked.at));
        }
    }

    /// Only the first partition in a response gets a batch that is larger than its limit.
    fn handle_starved(&mut self, id: LaneId, offered_bytes: usize, received_bytes: usize, bytes_max: usize) {
        let reader = &mut self.readers[id];
        if reader.is_behind() && received_bytes + reader.batch_bytes * 2 <= bytes_max {
            reader.batch_bytes *= 2;
        }
        if offered_bytes == 0 || received_bytes > 0 {
            return reader.trouble.clear();
        }
        let error = self.client.unanswered(format_args!("{} but part of a batch", reader.partition));
        self.stumble(id, error);
    }

    /// Gives the number of bytes in whole batches.
    fn handle_partition(
        &mut self,
        id: LaneId,
        lane: &mut Lane,
        data: &mut PartitionData,
        node: i32,
        now: Instant,
    ) -> Result<usize, ClientError> {
        let reader = &mut self.readers[id];
        let from_leader = reader.leader.is_some_and(|leader| leader.node == node);
        if Code(data.error_code) == Code::OFFSET_OUT_OF_RANGE {
            // A follower may only be lagging.
            reader.is_out_of_range = from_leader;
            reader.return_to_leader();
            return Ok(0);
        }
        self.client.check(data.error_code, Action::ReadTopic(&reader.partition.topic))?;
        if data.preferred_read_replica.0 >= 0 && self.client.view().brokers.contains_key(&data.preferred_read_replica.0)
        {
            reader.prefer(data.preferred_read_replica.0, now);
        }
        reader.high_watermark = Some(data.high_watermark);
        reader.last_stable =
            Some(if data.last_stable_offset >= 0 { data.last_stable_offset } else { data.high_watermark });
        if lane.flow == Flow::Closed {
            data.records = None;
        }
        match reader.take_batches(lane, data, now) {
            Ok(0) => Ok(0),
            Ok(bytes) => {
                (reader.served, reader.corrupt_fetches) = (self.turn, 0);
                reader.trouble.clear();
                Ok(bytes)
            }
            Err(corrupt) => {
                let offset = reader.position.map_or(0, |position| position.offset);
                let message = describe_corrupt(&reader.partition, offset, corrupt);
                reader.corrupt_fetches += 1;
                if reader.corrupt_fetches >= CORRUPT_FETCHES_MAX {
                    reader.stop(EngineError::new(ErrorKind::Halt, &message));
                }
                Err(ClientError::passing(message))
            }
        }
    }
}

impl Reader {
    fn take_batches(&mut self, lane: &mut Lane, data: &mut PartitionData, now: Instant) -> Result<usize, Corrupt> {
        let Some(mut position) = self.position else { return Ok(0) };
        let end = self.end.unwrap_or(i64::MAX);
        let mut batches = CommittedBatches::new(data, position.offset);
        let (offered_bytes, mut largest_bytes) = (batches.remaining_bytes(), 0);
        while position.offset < end {
            let bytes_before = batches.remaining_bytes();
            let Some(Fetched { batch, next_offset, leader_epoch }) = batches.next_batch()? else { break };
            largest_bytes = largest_bytes.max(bytes_before - batches.remaining_bytes());
            let from = std::mem::replace(&mut position, Position { offset: next_offset.min(end), leader_epoch }).offset;
            lane.push(Chunk::new(batch, from, position, now));
            (self.position, self.batch_bytes) = (Some(position), largest_bytes);
        }
        Ok(if self.is_finished() { offered_bytes } else { offered_bytes - batches.remaining_bytes() })
    }
}
