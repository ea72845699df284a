//! From a client's address to a topic.

use std::sync::Arc;

use uuid::Uuid;
use weir_amqp::{Error, condition};
use weir_config::{AmqpListener, Pipeline, Start, match_address};
use weir_dsl::check_topic_name;
use weir_kafka::{Class, Code, TopicPartition};

use super::guard::Login;
use crate::client::{Action, Bound, Client, ClientError};

/// Clients can name only groups that start so, and so cannot move a pipeline's offsets.
const GROUP_PREFIX: &str = "amqp.";
const GROUP_MARK: &str = "/group.id/";
/// A topic that was just created takes a moment to reach every broker.
const LOOKS_FOR_A_MISSING_TOPIC: u32 = 3;

#[derive(Clone, Debug)]
pub struct Resolved {
    pub topic: Arc<str>,
    pub start: Start,
    /// Its queue's.
    pub group: String,
    /// Whether the address itself named that group, and so asks for the queue.
    pub names_group: bool,
}

/// With a `login`, also checks that it may receive or send there.
pub fn resolve(
    pipeline: &Pipeline,
    settings: &AmqpListener,
    full_address: &str,
    login: Option<(&Login, bool)>,
) -> Result<Resolved, Error> {
    let (address, group) = full_address.split_once(GROUP_MARK).map_or((full_address, None), |(a, b)| (a, Some(b)));
    let unknown = || Error::new(condition::NOT_FOUND, "no such address is configured");
    let mut entries = settings.addresses.iter();
    let (entry, matched) =
        entries.find_map(|entry| Some((entry, match_address(&entry.pattern, address)?))).ok_or_else(unknown)?;
    if login.is_some_and(|(login, is_receiver)| !login.may(is_receiver, entry, address)) {
        return Err(Error::new(condition::UNAUTHORIZED_ACCESS, "this principal may not use the address that way"));
    }
    let topic = entry.topic.replace('*', matched);
    if check_topic_name(topic.as_bytes()).is_err() || (entry.topic.contains('*') && pipeline.is_internal_topic(&topic))
    {
        return Err(unknown());
    }
    if group.is_some_and(|group| check_topic_name(group.as_bytes()).is_err()) {
        return Err(Error::new(condition::INVALID_FIELD, "a group's name takes letters, digits, `.`, `_` and `-`"));
    }
    let named = |name| format!("{GROUP_PREFIX}{name}");
    let (names_group, group) = (group.is_some(), group.map(named).or(entry.group.clone()).unwrap_or(named(address)));
    Ok(Resolved { topic: topic.into(), start: entry.start, group, names_group })
}

/// A topic as the cluster has it.
#[derive(Clone, Debug)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: Uuid,
    pub partition_count: i32,
}

impl Topic {
    pub async fn find(client: &Client, name: &Arc<str>) -> Result<Self, ClientError> {
        let mut trouble = crate::client::Trouble::default();
        loop {
            client.persist(async || client.refresh(Some(std::slice::from_ref(name))).await).await?;
            let error = match Self::known(client, name) {
                Ok(topic) => return Ok(topic),
                Err(code) => client.refused(code, Action::DescribeTopic(name)),
            };
            if trouble.failures() + 1 >= LOOKS_FOR_A_MISSING_TOPIC {
                // Clients choose these names, so the view must not keep them.
                client.forget_unwatched(name);
                return Err(error);
            }
            trouble.wait(client, error).await;
        }
    }

    pub fn known(client: &Client, name: &Arc<str>) -> Result<Self, Code> {
        let view = client.view();
        view.topic(name).map(|topic| Self {
            name: name.clone(),
            id: topic.id,
            partition_count: topic.leaders.len() as i32,
        })
    }

    pub fn partition(&self, index: i32) -> TopicPartition {
        TopicPartition::new(self.name.clone(), index)
    }

    pub fn partitions(&self) -> Vec<TopicPartition> {
        (0..self.partition_count).map(|index| self.partition(index)).collect()
    }
}

pub fn bound_of(start: Start) -> Bound {
    match start {
        Start::Earliest => Bound::Earliest,
        Start::Latest => Bound::Stable,
        Start::Time(time) => Bound::Time(time),
    }
}

/// What a client is told of a failure in Kafka. The cause goes to the log, since it names brokers and clusters.
pub fn blame_kafka(error: ClientError) -> Error {
    if error.code() == Some(Code::UNKNOWN_TOPIC_OR_PARTITION) {
        return Error::new(condition::NOT_FOUND, "the address has no topic");
    }
    tracing::warn!("an AMQP link has failed: {error}");
    let condition = if error.is(Class::Access) { condition::UNAUTHORIZED_ACCESS } else { condition::INTERNAL_ERROR };
    Error::new(condition, "Kafka has refused or is out of reach; the server's log has the cause")
}
