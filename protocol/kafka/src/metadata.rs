//! What a client knows of a cluster: its brokers, and who leads each partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use uuid::Uuid;

use crate::{Code, TopicPartition};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    /// -1 while there is none.
    pub node: i32,
    /// -1 where the broker keeps no epochs.
    pub epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicView {
    /// Nil where the broker has no topic ids.
    pub id: Uuid,
    /// By partition, and never empty.
    pub leaders: Vec<Leader>,
}

#[derive(Debug, Default)]
pub struct ClusterView {
    pub id: Option<String>,
    pub controller: i32,
    pub brokers: BTreeMap<i32, Address>,
    topics: BTreeMap<Arc<str>, Result<TopicView, Code>>,
}

/// The brokers now belong to another cluster.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "its id changed from {was:?} to {now:?}; point `brokers` at the right cluster, or restart to accept the new one"
)]
pub struct ClusterChanged {
    pub was: String,
    pub now: String,
}

/// Whether two topic ids are both known, and differ.
pub fn is_recreated(was: Uuid, now: Uuid) -> bool {
    !was.is_nil() && !now.is_nil() && was != now
}

impl ClusterView {
    pub fn topic(&self, name: &str) -> Result<&TopicView, Code> {
        self.topics.get(name).ok_or(Code::UNKNOWN_TOPIC_OR_PARTITION)?.as_ref().map_err(|code| *code)
    }

    /// Every topic that is known to exist.
    pub fn topics(&self) -> impl Iterator<Item = (&Arc<str>, &TopicView)> {
        self.topics.iter().filter_map(|(name, topic)| Some((name, topic.as_ref().ok()?)))
    }

    pub fn leader(&self, partition: &TopicPartition) -> Result<Leader, Code> {
        let leaders = &self.topic(&partition.topic)?.leaders;
        let leader = leaders.get(partition.partition as usize).ok_or(Code::UNKNOWN_TOPIC_OR_PARTITION)?;
        self.brokers.contains_key(&leader.node).then_some(*leader).ok_or(Code::LEADER_NOT_AVAILABLE)
    }

    pub fn forget(&mut self, topic: &str) {
        self.topics.remove(topic);
    }

    /// Takes in a response. `complete` says that it lists every topic, so that those it lacks are gone.
    pub fn update(&mut self, response: &MetadataResponse, complete: bool) -> Result<(), ClusterChanged> {
        match (&self.id, response.cluster_id.as_deref()) {
            (Some(was), Some(now)) if was != now => return Err(ClusterChanged { was: was.clone(), now: now.into() }),
            (None, Some(now)) => self.id = Some(now.to_owned()),
            _ => {}
        }
        self.controller = response.controller_id.0;
        let brokers = response.brokers.iter().filter_map(|broker| {
            Some((broker.node_id.0, Address { host: broker.host.to_string(), port: broker.port.try_into().ok()? }))
        });
        self.brokers = brokers.collect();
        let named = response.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)));
        let merged: Vec<_> = named.map(|(name, topic)| (name.into(), merge(self.topic(name).ok(), topic))).collect();
        if complete {
            self.topics.clear();
        }
        self.topics.extend(merged);
        Ok(())
    }
}

/// Brokers answer from caches that lag, so a lower epoch or fewer partitions is old news, unless the topic is new.
fn merge(known: Option<&TopicView>, topic: &MetadataResponseTopic) -> Result<TopicView, Code> {
    Code::check(topic.error_code)?;
    let mut leaders = vec![Leader { node: -1, epoch: -1 }; topic.partitions.len()];
    for partition in &topic.partitions {
        if let Some(leader) = leaders.get_mut(partition.partition_index as usize) {
            *leader = Leader { node: partition.leader_id.0, epoch: partition.leader_epoch };
        }
    }
    // Without ids a new topic cannot be told from a stale answer, and refusing its low epochs would never end.
    for (index, &known) in known
        .iter()
        .filter(|known| !known.id.is_nil() && known.id == topic.topic_id)
        .flat_map(|known| known.leaders.iter().enumerate())
    {
        match leaders.get_mut(index) {
            Some(leader) if (0..known.epoch).contains(&leader.epoch) => *leader = known,
            Some(_) => {}
            None => leaders.push(known),
        }
    }
    if leaders.is_empty() {
        return Err(Code::LEADER_NOT_AVAILABLE);
    }
    Ok(TopicView { id: topic.topic_id, leaders })
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::metadata_response::{MetadataResponseBroker, MetadataResponsePartition};

    use super::*;
    use crate::text;

    fn response(cluster: &str, topic_id: u128, node: i32, epoch: i32) -> MetadataResponse {
        let partition = MetadataResponsePartition::default().with_leader_id(node.into()).with_leader_epoch(epoch);
        let topic = MetadataResponseTopic::default()
            .with_name(Some(text("orders")))
            .with_topic_id(Uuid::from_u128(topic_id))
            .with_partitions(vec![partition]);
        let brokers = (1..=2).map(|node| MetadataResponseBroker::default().with_node_id(node.into())).collect();
        MetadataResponse::default().with_cluster_id(Some(text(cluster))).with_brokers(brokers).with_topics(vec![topic])
    }

    #[test]
    fn a_lower_epoch_counts_only_for_a_new_topic() {
        let (mut view, orders) = (ClusterView::default(), TopicPartition::new("orders", 0));
        view.update(&response("a", 7, 2, 5), false).unwrap();
        view.update(&response("a", 7, 1, 4), false).unwrap();
        assert_eq!(view.leader(&orders), Ok(Leader { node: 2, epoch: 5 }));
        view.update(&response("a", 8, 1, 0), false).unwrap();
        assert_eq!(view.leader(&orders), Ok(Leader { node: 1, epoch: 0 }));
    }

    #[test]
    fn another_cluster_is_refused_and_changes_nothing() {
        let mut view = ClusterView::default();
        view.update(&response("a", 7, 2, 5), false).unwrap();
        assert!(view.update(&response("b", 7, 1, 9), false).is_err());
        assert_eq!(view.leader(&TopicPartition::new("orders", 0)).unwrap().node, 2);
    }
}
