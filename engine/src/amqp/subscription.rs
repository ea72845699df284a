//! Durable subscriptions: a record in the store, and a consumer group that only keeps offsets.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::TryFutureExt;
use weir_amqp::terminus::{Filters, Source};
use weir_amqp::{Error, condition};
use weir_config::Start;
use weir_kafka::metadata::is_recreated;

use super::address::{Topic, blame_kafka, bound_of};
use super::attach::Request;
use super::consumer::Consumer;
use super::link::Role;
use super::progress::{Ending, Keeping, Turn};
use super::store::{Change, Entry, Identity, Subscription, Table};
use super::{Gateway, LinkKey};
use crate::checkpoint::{Checkpoint, Position};
use crate::client::{Bound, Client, ClientError};

/// Not under `amqp.`, where a client could name it as a queue's group.
const GROUP_PREFIX: &str = "amqp-subscription.";
/// What another instance is given to commit its progress, when it has lost the link to us.
const HANDOVER: Duration = Duration::from_millis(500);
/// Deliveries outlast the link, as a JMS client asks.
const UNSETTLED_STATE: u32 = 2;

impl Subscription {
    /// A new one, that begins where `start` is now.
    pub async fn begin(
        client: &Client,
        (address, selector, no_local): (String, Option<String>, bool),
        topic: &Topic,
        start: Start,
    ) -> Result<Self, ClientError> {
        let partitions = topic.partitions();
        let offsets = client.persist(async || client.list_offsets(&partitions, bound_of(start)).await).await?;
        Ok(Self {
            address,
            selector,
            no_local,
            consumer_id: format!("{GROUP_PREFIX}{:016x}{:016x}", client.host.random(), client.host.random()),
            topic: topic.name.to_string(),
            topic_id: topic.id,
            offsets: offsets.into_iter().map(|(name, offset)| (name.partition, offset)).collect(),
            invite: false,
        })
    }

    pub fn is_like(&self, (address, selector, no_local): &(String, Option<String>, bool), topic: &Topic) -> bool {
        (&self.address, &self.selector, self.no_local, &*self.topic) == (address, selector, *no_local, &*topic.name)
    }

    pub fn source(&self) -> Source {
        let selector = self.selector.clone().map(|text| ("jms-selector".into(), text));
        Source {
            address: Some(self.address.clone()),
            durable: Some(UNSETTLED_STATE),
            expiry_policy: Some("never".into()),
            filters: Filters { no_local: self.no_local.then(|| "no-local".into()), selector },
            ..Source::default()
        }
    }
}

/// Where `group` goes on in some partitions: at its offset, or else at the fallback, or else at the start of the log.
pub async fn stored_positions(
    client: &Client,
    group: &str,
    (topic, indexes): (&Topic, Vec<i32>),
    fallback: &BTreeMap<i32, i64>,
) -> Result<Vec<(i32, Position)>, ClientError> {
    let partitions: Vec<_> = indexes.into_iter().map(|index| topic.partition(index)).collect();
    let committed = client.persist(async || client.committed(group, &partitions).await).await?;
    let earliest = client.persist(async || client.list_offsets(&partitions, Bound::Earliest).await).await?;
    let mut positions = Vec::new();
    for partition in &partitions {
        let checkpoint = committed.get(partition).map(Checkpoint::from_committed).transpose()?;
        let position = checkpoint.filter(|(stored, _)| stored.belongs_to(topic.id)).map(|(stored, _)| stored.position);
        let otherwise = Position::at(*fallback.get(&partition.partition).unwrap_or(&earliest[partition]));
        positions.push((partition.partition, position.unwrap_or(otherwise)));
    }
    Ok(positions)
}

impl Gateway {
    pub(super) fn open_subscription(&mut self, key: LinkKey, request: Request, topic: Topic, was_elsewhere: bool) {
        let identity = self.links[key].identity.clone().expect("the link has been claimed");
        let (store, client, turn) = (self.store.clone(), self.client.clone(), self.progress.turn_for(&identity));
        let address = request.source.address.clone().unwrap_or_default();
        let (wanted, start) =
            ((address, request.filter.selector_text(), request.filter.not_from.is_some()), request.resolved.start);
        let opened = async move {
            let turn = turn.await;
            client.host.sleep(if was_elsewhere { HANDOVER } else { Duration::ZERO }).await;
            let stored = store.get(Table::Subscriptions, &identity).await?.map(|value| Subscription::decode(&value));
            let mut stored = match stored.transpose()?.filter(|stored| stored.is_like(&wanted, &topic)) {
                Some(stored) => stored,
                None => {
                    let new = Subscription::begin(&client, wanted, &topic, start).await?;
                    store.put(Table::Subscriptions, &identity, new.encode()).await?;
                    new
                }
            };
            if is_recreated(std::mem::replace(&mut stored.topic_id, topic.id), topic.id) {
                stored.offsets.clear();
            }
            let all = (&topic, (0..topic.partition_count).collect());
            let positions = stored_positions(&client, &stored.consumer_id, all, &stored.offsets).await?;
            Ok((topic, stored.consumer_id.clone(), Keeping::Subscription { identity, stored, turn }, positions))
        };
        self.step(key, opened.map_err(blame_kafka), move |gateway, (topic, group, keeping, positions)| {
            let consumer = Consumer::new(topic, request.filter.clone(), false, gateway.settings.limits.into());
            let id = gateway.add_consumer(consumer, keeping, Some(group));
            positions.into_iter().for_each(|(partition, position)| gateway.add_cursor(id, partition, position));
            gateway.start_receiver(key, id, request);
            Ok(())
        });
    }

    /// Notes how far it has got, or deletes it, unless it has been replaced or deleted meanwhile.
    pub(super) fn suspend_subscription(&mut self, identity: String, latest: Subscription, ending: Ending, turn: Turn) {
        let store = self.store.clone();
        let written = async move {
            let stored = store.get(Table::Subscriptions, &identity).await?.map(|value| Subscription::decode(&value));
            match stored.transpose()?.filter(|stored| ending.was_owner && stored.consumer_id == latest.consumer_id) {
                Some(_) if ending.closed => store.delete(Table::Subscriptions, &identity).await,
                Some(stored) if stored != latest => store.put(Table::Subscriptions, &identity, latest.encode()).await,
                _ => Ok(()),
            }
        };
        self.then(written, |_, result| {
            result.unwrap_or_else(|error| tracing::warn!("an AMQP subscription's record is left as it was: {error}"));
            drop(turn);
        });
    }

    /// Follows what an operator, or another instance, has written.
    pub(super) fn handle_subscription_change(&mut self, Change { key, value, .. }: &Change) {
        let stored = value.as_ref().and_then(|value| Subscription::decode(value).ok());
        let mut is_attached = false;
        for link in self.claims.claimants(key).to_vec() {
            let Role::Receiver(receiver) = &self.links[link].role else {
                is_attached = true;
                continue;
            };
            match &self.consumers[receiver.consumer].keeping {
                Keeping::Subscription { stored: own, .. }
                    if stored.as_ref().is_none_or(|stored| stored.consumer_id != own.consumer_id) =>
                {
                    self.detach(
                        link,
                        Error::new(condition::DETACH_FORCED, "the subscription has been deleted or replaced"),
                    );
                }
                _ => is_attached = true,
            }
        }
        let invited = stored.filter(|stored| stored.invite && !is_attached).zip(Identity::of_key(key));
        let Some((stored, Identity { container_id, principal, name, .. })) = invited else { return };
        let mut peers = self.peers.iter().filter(|(_, peer)| peer.connection.is_open());
        let client = peers.find(|(_, peer)| peer.container_id == container_id && peer.login.principal == principal);
        if let Some(peer) = client.map(|(id, _)| id).and_then(|id| self.touch(id))
            && !peer.connection.offer(&name, stored.source())
        {
            tracing::warn!("a subscription cannot be attached to its AMQP client, which has no room for a link");
        }
    }
}
