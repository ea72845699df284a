//! Reads dead letters back, to list or replay them.

mod replay;

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_config::Pipeline;
use weir_kafka::batch::RecordView;
use weir_kafka::{Code, TopicPartition};

pub use replay::{Replay, Replayed, replay_letters};

use super::{OwnedRecord, Stretch, stretches};
use crate::checkpoint::{ReplayMark, Selection};
use crate::client::{Bound, ClientError};
use crate::commit::read_checkpoints;
use crate::control::connect;
use crate::plan::{Clients, Plan};
use crate::worker::LETTER_HEADERS;
use crate::{EngineError, Extent};

#[derive(Clone, Debug)]
pub struct Letter {
    /// Its own offset in the dead-letter topic, and when it was written.
    pub offset: i64,
    pub written_ms: i64,
    pub route: String,
    pub kind: String,
    pub error: String,
    pub source: TopicPartition,
    /// The source record, as it was.
    pub record: OwnedRecord,
    pub is_replayed: bool,
}

impl Letter {
    /// `None` if the record is not one of Weir's letters.
    fn parse(view: &RecordView<'_>, mark: &ReplayMark) -> Option<Self> {
        let mut record = OwnedRecord::new(&TopicPartition::new("", 0), view);
        // The source's own headers come first, and may have the same names.
        let added = record.headers.split_off(record.headers.len().checked_sub(LETTER_HEADERS.len())?);
        let values = added
            .into_iter()
            .zip(LETTER_HEADERS)
            .map(|((name, value), expected)| String::from_utf8(value.filter(|_| name == expected.as_bytes())?).ok());
        let values: Vec<_> = values.collect::<Option<_>>()?;
        let [error, kind, route, topic, partition, offset, timestamp] = values.try_into().ok()?;
        (record.partition, record.offset, record.timestamp) =
            (partition.parse().ok()?, offset.parse().ok()?, timestamp.parse().ok()?);
        let source = TopicPartition::new(topic.as_str(), record.partition);
        record.topic = topic;
        let is_replayed = mark.covers(&route, &kind, view.offset);
        Some(Self { offset: view.offset, written_ms: view.timestamp, route, kind, error, source, record, is_replayed })
    }
}

/// Shows `visit` the letters that `selection` takes, oldest first. It writes and commits nothing.
pub fn list_letters(
    pipeline: &Pipeline,
    selection: Selection,
    mut visit: impl FnMut(Letter) + Send + 'static,
) -> Result<(), EngineError> {
    let pipeline = Arc::new(pipeline.clone());
    super::block_on(async move |host| {
        let (plan, clients) = connect(&host, pipeline.clone(), Extent::UntilEnd, [pipeline.dlq.cluster].into()).await?;
        let selected = |letter: Letter| {
            if selection.takes(&letter.route, &letter.kind) {
                visit(letter);
            }
        };
        Ok(for_each_letter(&plan, &clients, selected).await?)
    })
}

pub(super) async fn for_each_letter(
    plan: &Plan,
    clients: &Clients,
    mut visit: impl FnMut(Letter),
) -> Result<(), ClientError> {
    for (stretch, mark) in letter_logs(plan, clients).await? {
        let reader = stretch.reader(&clients[plan.pipeline.dlq.cluster]);
        reader.read_to_end(|view| Letter::parse(&view, &mark).into_iter().for_each(&mut visit)).await?;
    }
    Ok(())
}

/// The partitions of the dead-letter topic, each with how far it has been replayed.
async fn letter_logs(plan: &Plan, clients: &Clients) -> Result<Vec<(Stretch, ReplayMark)>, ClientError> {
    let (client, topic) = (&clients[plan.pipeline.dlq.cluster], plan.pipeline.dlq.topic.as_str().into());
    let logs = stretches(client, &topic, Bound::Earliest).await?;
    let topic_id = client.view().topic(&topic).map(|topic| topic.id).unwrap_or_default();
    let mut marks = match read_checkpoints(plan, client).await {
        Err(error) if logs.is_empty() || error.code() == Some(Code::UNKNOWN_TOPIC_OR_PARTITION) => BTreeMap::new(),
        stored => stored?.replays,
    };
    let with_mark = |log: Stretch| {
        let mark = marks.remove(&log.partition).filter(|mark| mark.belongs_to(topic_id));
        (log, mark.unwrap_or_else(|| ReplayMark::new(topic_id)))
    };
    Ok(logs.into_iter().map(with_mark).collect())
}
