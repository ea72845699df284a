//! Makes sure that a topic which Weir writes exists, and is fit for what goes into it.

use std::sync::Arc;
use std::time::Duration;

use weir_kafka::Code;

use super::{Clients, Plan};
use crate::client::{Action, Client, ClientError, NewTopic, TopicSettings};

const SIZE_LIMIT: &str = "max.message.bytes";
/// Kafka's default, for a topic whose own limit cannot be read.
const BATCH_BYTES_DEFAULT: usize = 1_048_588;
/// Room for the headers that a dead letter adds.
const LETTER_EXTRA_BYTES: usize = 64 << 10;

const COPIED_SETTINGS: [&str; 6] =
    ["cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms", SIZE_LIMIT];

/// A new topic takes a moment to reach every broker.
const CREATION_POLLS_MAX: u32 = 100;
const CREATION_POLL_GAP: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRole {
    Target {
        /// The source topic whose shape a new target takes. `None` for records from outside Kafka, where the
        /// cluster's defaults hold.
        like: Option<Arc<str>>,
        create: bool,
        /// The name comes from each record, so a wrong one is that record's fault, and is never shown.
        computed: bool,
        /// Results of all windows share their group's key, so compaction would keep only the last.
        has_results: bool,
    },
    Letters {
        sources: Vec<Arc<str>>,
    },
    Checkpoints,
    /// The ids of the batches that a collector has taken.
    BatchIds,
}

impl TopicRole {
    pub fn is_computed(&self) -> bool {
        matches!(self, Self::Target { computed: true, .. })
    }

    /// Where several routes write one topic, the role that asks most holds.
    pub fn rank(&self) -> (bool, bool) {
        (!self.is_computed(), !matches!(self, Self::Target { create: false, .. }))
    }
}

pub struct Prepared {
    /// `None` where the topic's settings cannot be read.
    pub settings: Option<TopicSettings>,
}

impl Prepared {
    pub const ASSUMED_BATCH_BYTES_MAX: usize = BATCH_BYTES_DEFAULT;

    pub fn batch_bytes_max(&self) -> Option<usize> {
        self.settings.as_ref().map(size_limit)
    }

    pub fn overwrites_timestamps(&self) -> bool {
        self.settings.as_ref().is_some_and(TopicSettings::overwrites_timestamps)
    }
}

pub enum PrepareError {
    /// A computed name is of no use, for this reason.
    Unusable(&'static str),
    Client(ClientError),
}

impl From<ClientError> for PrepareError {
    fn from(error: ClientError) -> Self {
        Self::Client(error)
    }
}

/// Finds `name` on `cluster`, or creates it if its role allows. Afterwards the client's view has its partitions.
pub async fn prepare_topic(
    plan: &Plan,
    clients: &Clients,
    cluster: usize,
    name: &Arc<str>,
    role: &TopicRole,
) -> Result<Prepared, PrepareError> {
    let client = &clients[cluster];
    let refuse =
        |reason, error| if role.is_computed() { PrepareError::Unusable(reason) } else { PrepareError::Client(error) };
    if plan.feeds_source(cluster, name) && !matches!(role, TopicRole::Target { like: None, .. }) {
        return Err(refuse("is one of the sources", plan.loop_error(name)));
    }
    match look_up(client, name).await? {
        Ok(_) => {}
        Err(Code::UNKNOWN_TOPIC_OR_PARTITION) if role.rank().1 => {
            let topic = new_topic(plan, clients, name, role).await?;
            let created = client.create_topic(&topic).await.map_err(|error| match error.code() {
                Some(Code::TOPIC_AUTHORIZATION_FAILED | Code::INVALID_TOPIC) => refuse("cannot be created", error),
                _ => error.into(),
            })?;
            if created && !role.is_computed() {
                tracing::info!(
                    topic = &**name,
                    cluster = client.settings.name,
                    partitions = Some(topic.partitions).filter(|&count| count != NewTopic::DEFAULT_PARTITIONS),
                    "created a topic"
                );
            }
            wait_until_known(client, name).await?;
        }
        Err(Code::UNKNOWN_TOPIC_OR_PARTITION) => return Err(refuse("does not exist", missing_target(client, name))),
        Err(code @ (Code::TOPIC_AUTHORIZATION_FAILED | Code::INVALID_TOPIC)) => {
            return Err(refuse("is forbidden", client.refused(code, Action::WriteTopic(name))));
        }
        Err(code) => return Err(client.refused(code, Action::DescribeTopic(name)).into()),
    }
    // Permission to write does not include this, and a batch that proves too large is split all the same.
    Ok(Prepared { settings: client.topic_settings(name).await.ok() })
}

pub fn missing_target(client: &Client, name: &str) -> ClientError {
    let (cluster, fix) = (&client.settings.name, "create it, or set `create_topic = true` on the route");
    ClientError::coded(
        Code::UNKNOWN_TOPIC_OR_PARTITION,
        format_args!("cluster {cluster:?} has no topic {name:?}; {fix}"),
    )
}

impl Plan {
    pub fn loop_error(&self, topic: &str) -> ClientError {
        ClientError::fatal(format_args!(
            "topic {topic:?} is both read and written on one cluster, so records would loop for ever; \
             write another topic, or leave this one out of [source]"
        ))
    }
}

/// The topic's partition count, or what the cluster says against it.
async fn look_up(client: &Client, name: &Arc<str>) -> Result<Result<usize, Code>, ClientError> {
    client.refresh(Some(std::slice::from_ref(name))).await?;
    Ok(client.view().topic(name).map(|topic| topic.leaders.len()))
}

async fn wait_until_known(client: &Client, name: &Arc<str>) -> Result<(), ClientError> {
    for _ in 0..CREATION_POLLS_MAX {
        if look_up(client, name).await?.is_ok() {
            return Ok(());
        }
        client.host.sleep(CREATION_POLL_GAP).await;
    }
    Err(client.refused(Code::LEADER_NOT_AVAILABLE, Action::DescribeTopic(name)))
}

/// What a missing topic would be created as.
pub async fn new_topic<'a>(
    plan: &Plan,
    clients: &Clients,
    name: &'a str,
    role: &TopicRole,
) -> Result<NewTopic<'a>, ClientError> {
    let source = &clients[plan.pipeline.source.cluster];
    let settings = |pairs: &[(&str, &str)]| {
        TopicSettings(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    };
    let (partitions, settings) = match role {
        TopicRole::Target { like: None, .. } => (NewTopic::DEFAULT_PARTITIONS, TopicSettings::default()),
        TopicRole::Target { like: Some(like), has_results, .. } => {
            let partitions =
                look_up(source, like).await?.map_err(|code| source.refused(code, Action::DescribeTopic(like)))?;
            let mut settings = source.topic_settings(like).await?;
            settings.0.retain(|name, _| COPIED_SETTINGS.contains(&name.as_str()));
            if *has_results {
                settings.0.insert("cleanup.policy".into(), "delete".into());
            }
            (partitions, settings)
        }
        TopicRole::Letters { sources } => {
            let mut largest = if sources.is_empty() { BATCH_BYTES_DEFAULT } else { 0 };
            largest = largest.max(plan.pipeline.listeners.forward.as_ref().map_or(0, |own| own.frame_bytes_max));
            for topic in sources {
                largest = largest.max(size_limit(&source.topic_settings(topic).await?));
            }
            let limit = (largest + LETTER_EXTRA_BYTES).min(i32::MAX as usize).to_string();
            let retention = plan.pipeline.dlq.retention.as_millis().min(i64::MAX as u128).to_string();
            let kept =
                [("retention.ms", retention.as_str()), ("retention.bytes", "-1"), ("compression.type", "producer")];
            (1, settings(&[&[("cleanup.policy", "delete"), (SIZE_LIMIT, &limit)][..], &kept].concat()))
        }
        // Small segments, because a takeover reads all that is not yet compacted.
        TopicRole::Checkpoints => (1, settings(&[("cleanup.policy", "compact"), ("segment.bytes", "4194304")])),
        // Only the newest are read, and they must outlast any pause in the traffic.
        TopicRole::BatchIds => {
            let kept = [("retention.ms", "-1"), ("retention.bytes", "1073741824"), ("segment.bytes", "134217728")];
            (1, settings(&[&[("cleanup.policy", "delete")][..], &kept].concat()))
        }
    };
    Ok(NewTopic { name, partitions, settings })
}

fn size_limit(settings: &TopicSettings) -> usize {
    settings.number(SIZE_LIMIT).unwrap_or(BATCH_BYTES_DEFAULT)
}

impl From<PrepareError> for ClientError {
    fn from(error: PrepareError) -> Self {
        match error {
            PrepareError::Unusable(reason) => Self::passing(format_args!("the computed topic {reason}")),
            PrepareError::Client(error) => error,
        }
    }
}
