//! Which topics the pipeline reads, as they come, grow and go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;
use weir_config::{Pipeline, Topics};
use weir_kafka::metadata::{ClusterView, is_recreated};
use weir_kafka::{Code, TopicPartition};

use crate::client::{Action, Client, ClientError};
use crate::plan::{Plan, TopicRole};

#[derive(Clone, Copy, PartialEq, Eq)]
struct SourceTopic {
    /// What its lanes know it by. It stays when brokers of another version begin or cease to give ids.
    id: Uuid,
    /// The last id that a broker gave.
    seen_id: Uuid,
    /// Zero once it has been deleted. Its id is kept, so that one created in its place is noticed.
    partitions: usize,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Sources {
    topics: BTreeMap<Arc<str>, SourceTopic>,
    /// The ids of replaced topics, which a broker with stale metadata may still show.
    retired: BTreeSet<Uuid>,
}

impl Sources {
    /// Finds the topics within `[retry]`. One that is named must exist.
    pub async fn discover(pipeline: &Pipeline, client: &Client) -> Result<Self, ClientError> {
        let attempt = async || {
            refresh(pipeline, client).await?;
            let Topics::List(names) = &pipeline.source.topics else { return Ok(()) };
            let missing = names.iter().find_map(|name| Some((name, client.view().topic(name).err()?)));
            missing.map_or(Ok(()), |(name, code)| Err(missing_source(client, name, code)))
        };
        client.persist(attempt).await?;
        let mut sources = Self::default();
        sources.update(pipeline, &client.view());
        if sources.topics.is_empty() && pipeline.has_source() {
            tracing::warn!("no topic matches the source's pattern yet");
        }
        Ok(sources)
    }

    /// Takes in a fresh view, and gives the topics that have been deleted and created again.
    pub fn update(&mut self, pipeline: &Pipeline, view: &ClusterView) -> Vec<Arc<str>> {
        for (name, known) in &mut self.topics {
            if view.topic(name) == Err(Code::UNKNOWN_TOPIC_OR_PARTITION) {
                known.partitions = 0;
            }
        }
        let mut replaced = Vec::new();
        for (name, topic) in view.topics().filter(|(name, _)| pipeline.reads_topic(name)) {
            if self.retired.contains(&topic.id) {
                continue;
            }
            let found = SourceTopic { id: topic.id, seen_id: topic.id, partitions: topic.leaders.len() };
            let known = self.topics.entry(name.clone()).or_insert(found);
            if is_recreated(known.seen_id, topic.id) {
                self.retired.insert(std::mem::replace(known, found).seen_id);
                replaced.push(name.clone());
            }
            known.partitions = found.partitions;
            known.seen_id = if topic.id.is_nil() { known.seen_id } else { topic.id };
        }
        replaced
    }

    fn existing(&self) -> impl Iterator<Item = (&Arc<str>, &SourceTopic)> {
        self.topics.iter().filter(|(_, topic)| topic.partitions > 0)
    }

    pub fn names(&self) -> BTreeSet<Arc<str>> {
        self.existing().map(|(name, _)| name.clone()).collect()
    }

    /// A topic that the config names, and that has been deleted.
    pub fn missing(&self, pipeline: &Pipeline) -> Option<&str> {
        let is_named = matches!(pipeline.source.topics, Topics::List(_));
        self.topics.iter().find(|(_, topic)| is_named && topic.partitions == 0).map(|(name, _)| &**name)
    }

    /// The id of the topic that has `partition`, if it exists.
    pub fn topic_id(&self, partition: &TopicPartition) -> Option<Uuid> {
        self.topics
            .get(&partition.topic)
            .filter(|topic| (partition.partition as usize) < topic.partitions)
            .map(|topic| topic.id)
    }

    pub fn partition_count(&self) -> usize {
        self.topics.values().map(|topic| topic.partitions).sum()
    }

    /// Every partition, with its topic's id.
    pub fn topic_ids(&self) -> BTreeMap<TopicPartition, Uuid> {
        let partitions = self.existing().flat_map(|(name, topic)| {
            (0..topic.partitions as i32).map(|partition| (TopicPartition::new(name.clone(), partition), topic.id))
        });
        partitions.collect()
    }

    /// The topics that routes write whatever the records hold, by cluster and name.
    pub fn targets(&self, plan: &Plan) -> BTreeMap<(usize, Arc<str>), TopicRole> {
        let mut targets = BTreeMap::<_, TopicRole>::new();
        let listeners = plan.pipeline.listeners.source_names().map(Arc::from);
        for source in &self.names().into_iter().chain(listeners).collect::<Vec<_>>() {
            for (index, route) in plan
                .pipeline
                .routes
                .iter()
                .enumerate()
                .filter(|(_, route)| !route.is_direct && route.collector.is_none())
            {
                let Some(name) = plan.target_of(index, source) else { continue };
                let role = plan.topic_role(index, source);
                let known = targets.entry((route.cluster, name.into())).or_insert_with(|| role.clone());
                if role.rank() > known.rank() {
                    *known = role;
                }
            }
        }
        targets
    }

    pub fn refuse_loops(&self, plan: &Plan) -> Result<(), ClientError> {
        let pipeline = &plan.pipeline;
        let fixed = pipeline
            .routes
            .iter()
            .enumerate()
            .filter(|(_, route)| route.collector.is_none())
            .filter_map(|(index, route)| Some((route.cluster, pipeline.program.fixed_topic(index)?.into())));
        let letters = (pipeline.dlq.cluster, pipeline.dlq.topic.as_str().into());
        let mut written = self.targets(plan).into_keys().chain(fixed).chain([letters]);
        written
            .find(|(cluster, name)| plan.feeds_source(*cluster, name))
            .map_or(Ok(()), |(_, name)| Err(plan.loop_error(&name)))
    }
}

/// Asks the cluster about the topics that the pipeline may read.
pub async fn refresh(pipeline: &Pipeline, client: &Client) -> Result<(), ClientError> {
    match &pipeline.source.topics {
        Topics::None => Ok(()),
        Topics::List(names) => {
            client.refresh(Some(&names.iter().map(|name| name.as_str().into()).collect::<Vec<_>>())).await
        }
        Topics::Pattern { .. } => client.refresh(None).await,
    }
}

/// Like [`refresh`], but asks again for a while if one of the `known` topics seems to be gone. A broker that has just
/// started denies topics until it has caught up.
pub async fn refresh_doubting(
    pipeline: &Pipeline,
    client: &Client,
    known: &BTreeSet<Arc<str>>,
) -> Result<(), ClientError> {
    const DOUBTS_MAX: u32 = 4;
    const DOUBT_GAP: Duration = Duration::from_secs(1);
    refresh(pipeline, client).await?;
    for _ in 0..DOUBTS_MAX {
        if known.iter().all(|name| client.view().topic(name) != Err(Code::UNKNOWN_TOPIC_OR_PARTITION)) {
            break;
        }
        client.host.sleep(DOUBT_GAP).await;
        refresh(pipeline, client).await?;
    }
    Ok(())
}

pub fn missing_source(client: &Client, name: &str, code: Code) -> ClientError {
    if code != Code::UNKNOWN_TOPIC_OR_PARTITION {
        return client.refused(code, Action::ReadTopic(name));
    }
    let cluster = &client.settings.name;
    ClientError::coded(
        code,
        format_args!("cluster {cluster:?} has no topic {name:?}; create it, or correct `topics` under [source]"),
    )
}
