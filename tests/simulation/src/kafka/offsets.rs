//! ListOffsets and OffsetForLeaderEpoch.

use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};

use super::log::Log;
use super::server::Exchange;
use super::state::{State, TopicPartition, error_code};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

impl State {
    pub(super) fn list_offsets(&mut self, exchange: &Exchange, request: ListOffsetsRequest) -> ListOffsetsResponse {
        assert_eq!(request.replica_id.0, -1, "a broker ignores the isolation level of a ListOffsets from a replica");
        let mut response = ListOffsetsResponse::default();
        for topic in request.topics {
            let answers = topic.partitions.iter().map(|wanted| {
                let partition = TopicPartition::new(&topic.name, wanted.partition_index);
                let found = self.leader_log(exchange, &partition, wanted.current_leader_epoch).map(|log| {
                    let end = if request.isolation_level == 1 { log.last_stable_offset() } else { log.high_watermark };
                    look_up(log, wanted.timestamp, end)
                });
                let (offset, timestamp, epoch) = found.ok().flatten().unwrap_or((-1, -1, -1));
                ListOffsetsPartitionResponse::default()
                    .with_partition_index(partition.index)
                    .with_error_code(error_code(&found))
                    .with_offset(offset)
                    .with_timestamp(timestamp)
                    .with_leader_epoch(if exchange.version >= 4 { exchange.profile.shown_epoch(epoch) } else { -1 })
            });
            let answers = answers.collect();
            response.topics.push(ListOffsetsTopicResponse::default().with_name(topic.name).with_partitions(answers));
        }
        response
    }

    pub(super) fn offset_for_leader_epoch(
        &mut self,
        exchange: &Exchange,
        request: OffsetForLeaderEpochRequest,
    ) -> OffsetForLeaderEpochResponse {
        let mut response = OffsetForLeaderEpochResponse::default();
        for topic in request.topics {
            let answers = topic.partitions.iter().map(|wanted| {
                let partition = TopicPartition::new(&topic.topic, wanted.partition);
                let log = self.leader_log(exchange, &partition, wanted.current_leader_epoch);
                let found = log.map(|log| log.end_of_epoch(wanted.leader_epoch));
                let (epoch, end) = found.unwrap_or((-1, -1));
                let answer = EpochEndOffset::default().with_partition(partition.index);
                answer.with_error_code(error_code(&found)).with_leader_epoch(epoch).with_end_offset(end)
            });
            let answers = answers.collect();
            response
                .topics
                .push(OffsetForLeaderTopicResult::default().with_topic(topic.topic).with_partitions(answers));
        }
        response
    }
}

/// An offset, its timestamp and its leader epoch.
fn look_up(log: &Log, timestamp: i64, end: i64) -> Option<(i64, i64, i32)> {
    match timestamp {
        // The epoch is the leader's own, which may have written nothing yet.
        LATEST => Some((end, -1, log.leader_epoch)),
        EARLIEST => Some((log.start, -1, log.epoch_at(log.start))),
        _ => {
            let mut records = log.range(log.start, end).iter().flat_map(|entry| entry.batch.consumed());
            let (offset, record) =
                records.find(|(offset, record)| *offset >= log.start && record.timestamp >= timestamp)?;
            Some((offset, record.timestamp, log.epoch_at(offset)))
        }
    }
}
