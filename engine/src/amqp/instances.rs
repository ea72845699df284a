//! The instances that run this listener: their heartbeats, where a client is redirected, and what dead ones leave.

use std::collections::BTreeMap;

use twox_hash::XxHash3_128;
use uuid::Uuid;
use weir_config::AmqpListener;

use super::Gateway;
use super::store::{Change, Entry, Presence, Table};
use crate::inlet::Site;

/// The heartbeat of an instance that clients can be redirected to, and how long it counts.
const DIRECT_BEAT_MS: i64 = 2_000;
const DIRECT_SILENCE_MS: i64 = 10_000;
/// Any other beats only so that its claims are not swept.
const BEAT_MS: i64 = 60_000;
const SWEEP_SILENCE_MS: i64 = 600_000;

pub struct Instances {
    name: String,
    pub run: Uuid,
    /// By key. This one is among them.
    known: BTreeMap<String, Presence>,
    next_beat_ms: i64,
    next_sweep_ms: i64,
    is_beating: bool,
}

impl Instances {
    pub async fn new(site: &Site, settings: &AmqpListener) -> Self {
        let name = match &settings.instance_id {
            Some(name) => name.clone(),
            None => {
                let host_name = site.host.unblock(|| std::fs::read_to_string("/proc/sys/kernel/hostname")).await;
                format!("{}-{}", host_name.as_deref().unwrap_or("weir").trim(), settings.listen.port())
            }
        };
        let run = Uuid::from_u64_pair(site.host.random(), site.host.random());
        let next_sweep_ms = site.host.epoch_ms() + BEAT_MS;
        Self { name, run, known: BTreeMap::new(), next_beat_ms: 0, next_sweep_ms, is_beating: false }
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub fn handle_change(&mut self, Change { key, value, .. }: Change) {
        match value.and_then(|value| Presence::decode(&value).ok()) {
            Some(presence) => self.known.insert(key, presence),
            None => self.known.remove(&key),
        };
    }

    fn others(&self, now_ms: i64) -> impl Iterator<Item = &Presence> {
        self.known.values().filter(move |other| other.run != self.run && now_ms - other.at_ms < DIRECT_SILENCE_MS)
    }

    /// The instance for a client: the same whichever one is asked, and moved only if that one comes or goes.
    pub fn choose(&self, container_id: &str, settings: &AmqpListener, now_ms: i64) -> (String, u16) {
        let own = settings.advertise.iter().map(|own| (own.host.clone(), own.port));
        let all = self.others(now_ms).filter_map(|other| other.direct.clone()).chain(own);
        heaviest(container_id, all).expect("a balanced listener advertises an address")
    }

    /// Another instance that has partitions of `queue`.
    pub fn holder_of(&self, queue: &str, container_id: &str, now_ms: i64) -> Option<(String, u16)> {
        let holders = self.others(now_ms).filter(|other| other.queues.contains(queue));
        heaviest(container_id, holders.filter_map(|other| other.direct.clone()))
    }
}

/// Rendezvous hashing.
fn heaviest(container_id: &str, places: impl Iterator<Item = (String, u16)>) -> Option<(String, u16)> {
    places.max_by_key(|(host, port)| XxHash3_128::oneshot(format!("{host}:{port}/{container_id}").as_bytes()))
}

impl Gateway {
    pub(super) fn tend_instances(&mut self) {
        let (instances, now_ms) = (&mut self.instances, self.now_ms);
        if now_ms >= instances.next_beat_ms && !instances.is_beating && !self.is_closing {
            let direct = self.settings.advertise.as_ref().map(|own| (own.host.clone(), own.port));
            instances.next_beat_ms = now_ms + if direct.is_some() { DIRECT_BEAT_MS } else { BEAT_MS };
            instances.is_beating = true;
            let (owner, run) = (instances.name(), instances.run);
            let presence = Presence { owner, run, at_ms: now_ms, direct, queues: self.served_queues() };
            let written = self.store.put(Table::Sessions, &Presence::key(run), presence.encode());
            self.then(written, |gateway, _| gateway.instances.is_beating = false);
        }
        if now_ms >= self.instances.next_sweep_ms {
            self.instances.next_sweep_ms = now_ms + BEAT_MS;
            self.sweep();
        }
    }

    /// Deletes what killed instances have left.
    fn sweep(&mut self) {
        let (known, is_old) = (&self.instances.known, |at_ms| self.now_ms - at_ms > SWEEP_SILENCE_MS);
        let is_dead = |run| known.get(&Presence::key(run)).is_none_or(|presence| is_old(presence.at_ms));
        // If our own heartbeat is not getting through, the others' silence says nothing.
        if is_dead(self.instances.run) {
            return;
        }
        let claims = self.claims.foreign.iter().filter(|(_, claim)| is_old(claim.at_ms) && is_dead(claim.run));
        let presences = known.iter().filter(|(_, presence)| is_old(presence.at_ms)).map(|(key, _)| key);
        let keys: Vec<_> = claims.map(|(key, _)| key).chain(presences).cloned().collect();
        keys.iter().for_each(|key| self.erase(key));
    }

    pub(super) fn withdraw_presence(&mut self) {
        self.erase(&Presence::key(self.instances.run));
    }
}
