//! Reads stored positions, and applies `start` to a pipeline that has none.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;
use weir_config::Start;
use weir_kafka::batch::RecordView;
use weir_kafka::{Class, Code, TopicPartition};

use crate::checkpoint::{Authority, Checkpoint, Key, Position, ReplayMark, first_run_value};
use crate::client::{Bound, Client, ClientError, Member, PartitionReader};
use crate::plan::{Clients, Plan, TopicRole, prepare_topic};

/// What the checkpoints topic holds.
#[derive(Default)]
pub struct Stored {
    first_run_noted: bool,
    positions: BTreeMap<TopicPartition, Checkpoint>,
    pub replays: BTreeMap<TopicPartition, ReplayMark>,
}

impl Stored {
    /// A tombstone, which only an operator writes, takes an entry back.
    fn take(&mut self, key: Key, value: Option<&[u8]>) -> Result<(), ClientError> {
        fn put<T>(entries: &mut BTreeMap<TopicPartition, T>, name: TopicPartition, value: Option<T>) {
            entries.remove(&name);
            entries.extend(value.map(|value| (name, value)));
        }
        match key {
            Key::FirstRun => self.first_run_noted = value.is_some(),
            Key::Position { topic, partition } => put(
                &mut self.positions,
                TopicPartition::new(topic, partition),
                value.map(Checkpoint::from_value).transpose()?,
            ),
            Key::Replay { topic, partition } => put(
                &mut self.replays,
                TopicPartition::new(topic, partition),
                value.map(ReplayMark::from_value).transpose()?,
            ),
            Key::Unknown => {}
        }
        Ok(())
    }
}

/// Where each of `partitions` goes on from. Under `exactly_once`, their last owner must be fenced first.
pub async fn stored_positions(
    plan: &Plan,
    clients: &Clients,
    partitions: &[TopicPartition],
) -> Result<BTreeMap<TopicPartition, Checkpoint>, ClientError> {
    let mut positions = match plan.checkpoint_cluster() {
        Some(cluster) => read_checkpoints(plan, &clients[cluster]).await?.positions,
        None => BTreeMap::new(),
    };
    for (partition, committed) in
        clients[plan.pipeline.source.cluster].committed(&plan.pipeline.name, partitions).await?
    {
        let (checkpoint, kept_in) = Checkpoint::from_committed(&committed)?;
        // Beside a checkpoint, the group's offset counts only if a run with `at_least_once` has gone further since.
        let is_later = |stored: &Checkpoint| {
            kept_in == Authority::Group
                && (!stored.belongs_to(checkpoint.topic_id) || stored.progress() < checkpoint.progress())
        };
        if positions.get(&partition).is_none_or(is_later) {
            positions.insert(partition, checkpoint);
        }
    }
    Ok(positions)
}

/// Reads up to the high watermark, not the last stable offset: another writer's open transaction would hide the
/// newest checkpoint behind it.
pub async fn read_checkpoints(plan: &Plan, client: &Client) -> Result<Stored, ClientError> {
    let topic: Arc<str> = plan.pipeline.checkpoints_topic().into();
    let partition = TopicPartition::new(topic, 0);
    let end = client.list_offsets(std::slice::from_ref(&partition), Bound::End).await?[&partition];
    let (mut stored, mut damage) = (Stored::default(), Ok(()));
    let take = |record: RecordView<'_>| {
        if damage.is_ok() {
            damage = stored.take(Key::decode(record.key.unwrap_or_default()), record.value);
        }
    };
    PartitionReader::new(client, partition, 0, end).read_to_end(take).await?;
    damage.map(|()| stored)
}

/// On a pipeline's first run, commits the offsets that its `start` names, and notes that this was done. Offsets can
/// expire, and without the note a later run would skip data again.
pub async fn apply_start(
    plan: &Plan,
    clients: &Clients,
    sources: &BTreeMap<TopicPartition, Uuid>,
) -> Result<(), ClientError> {
    let pipeline = &plan.pipeline;
    let bound = match pipeline.source.start {
        Start::Earliest => return Ok(()),
        Start::Latest => Bound::Stable,
        Start::Time(time) => Bound::Time(time),
    };
    let (source, notebook) = (&clients[pipeline.source.cluster], &clients[pipeline.dlq.cluster]);
    let notes = TopicPartition::new(pipeline.checkpoints_topic(), 0);
    prepare_topic(plan, clients, pipeline.dlq.cluster, &notes.topic, &TopicRole::Checkpoints)
        .await
        .map_err(ClientError::from)?;
    let partitions: Vec<_> = sources.keys().cloned().collect();
    // Offsets come first, here and in what is written below. Under `exactly_once` they spare reading checkpoints
    // that the last run's open transactions still hide.
    let has_offsets = match source.committed(&pipeline.name, &partitions).await {
        Err(error) if error.code() == Some(Code::UNSTABLE_OFFSET_COMMIT) => true,
        committed => !committed?.is_empty(),
    };
    if !has_offsets {
        if read_checkpoints(plan, notebook).await?.first_run_noted {
            tracing::warn!(
                "the group has no offsets, though this pipeline has run before; `start` is not applied again"
            );
            return Ok(());
        }
        let offsets = source.list_offsets(&partitions, bound).await?.into_iter().map(|(partition, offset)| {
            let checkpoint = Checkpoint::new(Position::at(offset), sources[&partition]);
            (partition, checkpoint.to_committed(plan.authority()))
        });
        let offsets: Vec<_> = offsets.collect();
        match source.commit(&pipeline.name, &Member::NONE, &offsets).await {
            // The group has a member, which did all this before it joined.
            Err(error) if error.is(Class::Membership) => {}
            result => result?,
        }
    }
    let (key, value) = (Key::FirstRun.encode(), first_run_value(source.host.epoch_ms()));
    notebook.write_record(&notes, key.as_bytes(), value.as_bytes()).await
}
