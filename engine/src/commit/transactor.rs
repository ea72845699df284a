//! A shard's dealings with its transaction coordinator, in both of Kafka's protocols.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, TxnOffsetCommitRequest,
};
use weir_kafka::produce::Identity;
use weir_kafka::{Class, Code, TopicPartition, by_topic, text};

use crate::client::{Action, Client, ClientError, Committed, Purpose, Trouble};

/// How long the target's readers can be held up by a transaction whose owner has died and has no successor.
const TRANSACTION_TIMEOUT_MS: i32 = 60_000;

/// An identity for a producer that is idempotent and no more. Each is new.
pub async fn new_identity(client: &Client) -> Result<Identity, ClientError> {
    let request =
        |_| InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
    let response = client.call_any(0..=5, request).await?;
    client.check(response.error_code, Action::Produce)?;
    Ok(Identity { id: response.producer_id.0, epoch: response.producer_epoch, transactional: false })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    /// Partitions are added before they are written, and transactions share an epoch.
    Original,
    /// KIP-890: writing adds a partition, and every transaction ends its epoch.
    Implicit,
}

/// The right to write under one transactional id, until someone else takes it over.
#[derive(Clone, Debug)]
pub struct Transactor {
    pub id: Arc<str>,
    pub identity: Identity,
    protocol: Protocol,
    /// A request of this transaction may still be on its way, and under the same epoch could land in the next.
    has_stray_request: bool,
}

impl Transactor {
    /// Fences the id's last holder, and settles the transaction that it left open.
    pub async fn take_over(client: &Client, id: &str) -> Result<Self, ClientError> {
        let connection = client.transactions(id).connect(Purpose::Control).await?;
        let is_implicit = connection.versions().finalized_feature("transaction.version") >= 2
            && client.version::<EndTxnRequest>(&connection, 5..=5).is_ok();
        let protocol = if is_implicit { Protocol::Implicit } else { Protocol::Original };
        let identity = client.persist(async || init(client, id, None).await).await?;
        Ok(Self { id: id.into(), identity, protocol, has_stray_request: false })
    }

    pub fn adds_partitions(&self) -> bool {
        self.protocol == Protocol::Original
    }

    /// A request's version is what picks the protocol.
    pub fn produce_versions(&self) -> RangeInclusive<i16> {
        if self.adds_partitions() { 3..=11 } else { 12..=12 }
    }

    fn commit_versions(&self) -> RangeInclusive<i16> {
        if self.adds_partitions() { 0..=4 } else { 5..=5 }
    }

    pub fn note_unanswered(&mut self) {
        self.has_stray_request = true;
    }

    pub async fn add_partitions(&self, client: &Client, partitions: &[TopicPartition]) -> Result<(), ClientError> {
        let coordinator = client.transactions(&self.id);
        let topics = by_topic(partitions.iter().map(|name| (name, name.partition)), |name, partitions| {
            AddPartitionsToTxnTopic::default().with_name(name).with_partitions(partitions)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.id))
            .with_v3_and_below_producer_id(self.identity.id.into())
            .with_v3_and_below_producer_epoch(self.identity.epoch)
            .with_v3_and_below_topics(topics);
        let response = coordinator.call(Purpose::Control, 0..=3, |_| request).await?;
        let answers = response.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
        let mut codes: Vec<_> = answers.map(|answer| answer.partition_error_code).collect();
        // That code only says that another partition failed.
        codes.sort_by_key(|&code| Code(code) == Code::OPERATION_NOT_ATTEMPTED);
        coordinator.check_each(codes, partitions.len())
    }

    /// Commits the transaction, with `offsets` for `group` if there are any, and gives the transactor for the next.
    ///
    /// An unanswered commit is never turned into an abort. If this fails its outcome may be unknown, and only a
    /// takeover, which reads the stored position, can say where to go on.
    pub async fn commit(
        mut self,
        client: &Client,
        group: &str,
        offsets: &[(TopicPartition, Committed)],
    ) -> Result<Self, ClientError> {
        if !offsets.is_empty() {
            if self.adds_partitions() {
                self.insist(client, async |this| this.add_group(client, group).await).await?;
            }
            self.insist(client, async |this| this.send_offsets(client, group, offsets).await).await?;
        }
        self.identity = self.insist(client, async |this| this.end(client).await).await?;
        if self.adds_partitions() && self.has_stray_request {
            self.identity = self.insist(client, async |this| init(client, &this.id, Some(this.identity)).await).await?;
        }
        self.has_stray_request = false;
        Ok(self)
    }

    /// Has the coordinator end what is open, if the id is still ours, so that readers need not wait for its timeout.
    pub async fn give_up(&self, client: &Client) {
        // The answer changes nothing: the next owner takes over in any case.
        let _ = init(client, &self.id, Some(self.identity)).await;
    }

    /// Aborts an empty transaction that includes `group`. Before Kafka 3.7, offsets that arrive after their transaction
    /// has ended stay pending, and block every read of them, until a marker of the same producer follows.
    pub async fn clear_pending_offsets(&self, client: &Client, group: &str) {
        if self.adds_partitions() && self.add_group(client, group).await.is_ok() {
            self.give_up(client).await;
        }
    }

    async fn insist<T>(
        &mut self,
        client: &Client,
        attempt: impl AsyncFn(&Self) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let mut trouble = Trouble::default();
        loop {
            let error = match attempt(self).await {
                Err(error) if !error.is_fatal() && !error.is(Class::Fenced) && !trouble.is_exhausted() => error,
                result => return result,
            };
            self.has_stray_request |= error.code().is_none_or(Code::may_have_written);
            trouble.wait(client, error).await;
        }
    }

    async fn add_group(&self, client: &Client, group: &str) -> Result<(), ClientError> {
        let coordinator = client.transactions(&self.id);
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_group_id(text(group));
        coordinator.check(coordinator.call(Purpose::Control, 0..=4, |_| request).await?.error_code)
    }

    /// No member is named: the shard's id already fences an old owner, and a generation would make every rebalance
    /// abort the transactions of partitions that stay.
    async fn send_offsets(
        &self,
        client: &Client,
        group: &str,
        offsets: &[(TopicPartition, Committed)],
    ) -> Result<(), ClientError> {
        let coordinator = client.group(group);
        let request = |version| {
            let partitions = offsets.iter().map(|(name, committed)| {
                let partition = TxnOffsetCommitRequestPartition::default()
                    .with_partition_index(name.partition)
                    .with_committed_offset(committed.offset)
                    .with_committed_leader_epoch(if version >= 2 { committed.leader_epoch } else { -1 })
                    .with_committed_metadata(Some(text(&committed.metadata)));
                (name, partition)
            });
            let topic =
                |name, partitions| TxnOffsetCommitRequestTopic::default().with_name(name).with_partitions(partitions);
            TxnOffsetCommitRequest::default()
                .with_transactional_id(text(&self.id))
                .with_group_id(text(group))
                .with_producer_id(self.identity.id.into())
                .with_producer_epoch(self.identity.epoch)
                .with_topics(by_topic(partitions, topic))
        };
        let response = coordinator.call(Purpose::Control, self.commit_versions(), request).await?;
        let codes = response.topics.iter().flat_map(|topic| &topic.partitions).map(|answer| answer.error_code);
        coordinator.check_each(codes.collect(), offsets.len())
    }

    async fn end(&self, client: &Client) -> Result<Identity, ClientError> {
        let coordinator = client.transactions(&self.id);
        let request = EndTxnRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_committed(true);
        let response = coordinator.call(Purpose::Control, self.commit_versions(), |_| request).await?;
        coordinator.check(response.error_code)?;
        let next = Identity { id: response.producer_id.0, epoch: response.producer_epoch, ..self.identity };
        Ok(if self.adds_partitions() { self.identity } else { next })
    }
}

/// Starts a new epoch for `id`. With `current`, only if that is still the id's holder.
async fn init(client: &Client, id: &str, current: Option<Identity>) -> Result<Identity, ClientError> {
    let coordinator = client.transactions(id);
    let request = InitProducerIdRequest::default()
        .with_transactional_id(Some(text(id)))
        .with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS)
        .with_producer_id(current.map_or(-1, |current| current.id).into())
        .with_producer_epoch(current.map_or(-1, |current| current.epoch));
    let versions = if current.is_some() { 3..=5 } else { 0..=5 };
    let response = coordinator.call(Purpose::Control, versions, |_| request).await?;
    coordinator.check(response.error_code)?;
    Ok(Identity { id: response.producer_id.0, epoch: response.producer_epoch, transactional: true })
}
