//! Reads a stretch of one partition, for state topics and tools. Lanes have a fetcher of their own.

use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use weir_kafka::batch::{Corrupt, Decoder, RecordView};
use weir_kafka::fetch::{self, CommittedBatches, FetchLimits, FetchSession, Fetched, Wanted};
use weir_kafka::{Code, TopicPartition};

use super::{Action, Bound, Client, ClientError, Purpose};

const LIMITS: FetchLimits<'static> = FetchLimits { wait: Duration::from_millis(200), bytes_max: 1 << 20, rack: None };

/// The committed records of a partition, up to an offset.
pub struct PartitionReader<'a> {
    client: &'a Client,
    partition: TopicPartition,
    position: i64,
    end: i64,
}

impl<'a> PartitionReader<'a> {
    /// Reading starts at `from`, or at the start of the log if that is later.
    pub fn new(client: &'a Client, partition: TopicPartition, from: i64, end: i64) -> Self {
        Self { client, partition, position: from, end }
    }

    /// The next offset to read.
    pub fn position(&self) -> i64 {
        self.position
    }

    pub fn is_finished(&self) -> bool {
        self.position >= self.end
    }

    /// Fetches once, within `[retry]`, and shows `visit` the records. There are none while a transaction is open.
    pub async fn read(
        &mut self,
        decoder: &mut Decoder,
        mut visit: impl FnMut(RecordView<'_>),
    ) -> Result<(), ClientError> {
        for Fetched { batch, next_offset, .. } in self.client.persist(async || self.fetch().await).await? {
            if self.is_finished() {
                break;
            }
            if let Some(batch) = batch {
                let wanted = self.position..self.end;
                let visit = |record: RecordView<'_>| {
                    if wanted.contains(&record.offset) {
                        visit(record);
                    }
                };
                decoder.for_each(&batch, visit).map_err(|corrupt| self.corrupt(corrupt))?;
            }
            self.position = next_offset.min(self.end);
        }
        Ok(())
    }

    pub async fn read_to_end(mut self, mut visit: impl FnMut(RecordView<'_>)) -> Result<(), ClientError> {
        let mut decoder = Decoder::default();
        while !self.is_finished() {
            self.read(&mut decoder, &mut visit).await?;
        }
        Ok(())
    }

    async fn fetch(&self) -> Result<Vec<Fetched>, ClientError> {
        let Self { client, partition, .. } = self;
        let error = match self.fetch_from_leader().await {
            Ok(fetched) => return Ok(fetched),
            Err(error) => error,
        };
        // This also finds a new leader, for the next attempt.
        let earliest = client.list_offsets(std::slice::from_ref(partition), Bound::Earliest).await?[partition];
        if error.code() == Some(Code::OFFSET_OUT_OF_RANGE) && earliest > self.position {
            return Ok(vec![Fetched { batch: None, next_offset: earliest, leader_epoch: -1 }]);
        }
        Err(error)
    }

    async fn fetch_from_leader(&self) -> Result<Vec<Fetched>, ClientError> {
        let Self { client, partition, position, .. } = self;
        let leader = client.leader(partition)?;
        let wanted = [Wanted {
            partition: partition.clone(),
            topic_id: client.view().topic(&partition.topic).map(|topic| topic.id).unwrap_or_default(),
            offset: *position,
            leader_epoch: leader.epoch,
            bytes_max: LIMITS.bytes_max,
        }];
        let connection = client.connect(leader.node, Purpose::Fetch).await?;
        let request = |version| FetchSession::full_request(&wanted, &LIMITS, version);
        let mut response = client.call::<FetchRequest>(&connection, fetch::versions(&wanted), request).await?;
        connection.throttle_ms(response.throttle_time_ms);
        let action = Action::ReadTopic(&partition.topic);
        client.check(response.error_code, action)?;
        let Some(data) = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions).next() else {
            return Ok(Vec::new());
        };
        client.check(data.error_code, action)?;
        let mut batches = CommittedBatches::new(data, *position);
        let fetched: Result<_, _> = std::iter::from_fn(|| batches.next_batch().transpose()).collect();
        fetched.map_err(|corrupt| self.corrupt(corrupt))
    }

    fn corrupt(&self, corrupt: Corrupt) -> ClientError {
        ClientError::passing(crate::lane::describe_corrupt(&self.partition, self.position, corrupt))
    }
}
