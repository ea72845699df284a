//! What is done by the clock: timeouts, memory, topics that change, and metrics.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_amqp::{Error, condition};
use weir_config::AmqpListener;
use weir_kafka::Code;
use weir_kafka::metadata::is_recreated;

use super::address::Topic;
use super::link::Role;
use super::progress::Keeping;
use super::{Gateway, LinkKey, PeerId};
use crate::checkpoint::Position;
use crate::metrics::{Outage, Subject};

const TICK: Duration = Duration::from_millis(100);
/// Consumers and gauges are looked at in every so many ticks.
const TICKS_PER_ROUND: u32 = 5;
const TOPICS_GAP: Duration = Duration::from_secs(3);
/// How long a client has to read why its connection ended.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
/// A buffer or page that has been unused for this long may be taken away.
const STALE_TIME: Duration = Duration::from_secs(1);
/// A flood of bad connections gives one line in this time.
const LOG_GAP: Duration = Duration::from_secs(5);

/// Each gauge's name and help.
pub const GAUGES: [(&str, &str); 4] = [
    ("amqp_links", "Links that are attached, or attaching."),
    ("amqp_unfinished_records", "Records that wait for a receiver, or for its outcome."),
    ("amqp_transactions", "Transactions that are open, or committing."),
    ("amqp_buffer_bytes", "Fetched records and connections' buffers."),
];

pub struct Upkeep {
    next_tick: Instant,
    ticks: u32,
    /// `None` while topics are being looked up.
    next_topics: Option<Instant>,
    /// The topics that were missing at the last look. One broker's word is not enough to end links.
    doubted: BTreeSet<Arc<str>>,
    quiet_until: Instant,
    /// Deliveries to clients since the last round.
    pub sent: usize,
    published: [i64; GAUGES.len()],
}

impl Upkeep {
    pub fn new(now: Instant) -> Self {
        Self {
            next_tick: now,
            ticks: 0,
            next_topics: Some(now),
            doubted: BTreeSet::new(),
            quiet_until: now,
            sent: 0,
            published: [0; GAUGES.len()],
        }
    }
}

impl Gateway {
    pub(super) fn keep_up(&mut self) {
        if self.now >= self.upkeep.next_tick {
            (self.upkeep.next_tick, self.upkeep.ticks) = (self.now + TICK, (self.upkeep.ticks + 1) % TICKS_PER_ROUND);
            self.peers.keys().collect::<Vec<_>>().into_iter().for_each(|id| self.watch_peer(id));
            self.relieve_buffers();
            self.time_transactions_out();
            self.tend_instances();
            if self.upkeep.ticks == 0 {
                self.watch_consumers();
                self.watch_topics();
                self.publish_gauges();
            }
        }
        self.alarm.set(self.upkeep.next_tick);
    }

    fn watch_peer(&mut self, id: PeerId) {
        let (peer, limits, now) = (&mut self.peers[id], self.settings.limits, self.now);
        if let Some(closed_at) = peer.closed_at {
            return if now >= closed_at + CLOSE_PATIENCE {
                self.hang_up(id)
            };
        }
        if now >= peer.written_at + STALE_TIME {
            peer.connection.output().shrink_to_fit();
            self.weigh(id);
        }
        let peer = &self.peers[id];
        let is_late = !peer.connection.is_open() && now >= peer.accepted_at + limits.open_timeout;
        let is_silent = now >= peer.read_at + limits.idle_timeout && !self.inbound.paused.contains(&id);
        if is_late || is_silent {
            let cause = if is_late {
                "the connection was not opened in time"
            } else {
                "the connection has been idle for too long"
            };
            return self.close(id, Error::new(condition::RESOURCE_LIMIT_EXCEEDED, cause));
        }
        let heartbeat_gap = peer.connection.peer_idle_ms().map(|idle_ms| Duration::from_millis(u64::from(idle_ms) / 2));
        if peer.connection.output_bytes() == 0 && heartbeat_gap.is_some_and(|gap| now + TICK >= peer.written_at + gap) {
            self.touch(id).into_iter().for_each(|peer| peer.connection.heartbeat());
        }
        self.watch_expiry(id);
    }

    fn watch_consumers(&mut self) {
        self.progress.holders = self.consumers.values().filter(|tracked| tracked.core.meter.get() > 0).count();
        self.progress.forget_free_turns();
        let is_pressed = self.taps.share.is_under_pressure();
        for id in self.consumers.keys().collect::<Vec<_>>() {
            let tracked = &mut self.consumers[id];
            let consumer = &mut tracked.core;
            if is_pressed
                && !consumer.is_hungry()
                && consumer.pulled_at.take_if(|at| self.now >= *at + STALE_TIME).is_some()
            {
                consumer.cursors.values_mut().for_each(super::consumer::Cursor::rewind);
                consumer.cursors.keys().for_each(|&partition| self.taps.note(id, consumer, partition));
            } else if matches!(tracked.keeping, Keeping::Queue(_)) {
                self.stir(id);
            }
        }
        if self.settings.redirect_queues {
            self.redirect_idle_queues();
        }
    }

    /// The topic of each link that has one.
    fn topics_in_use(&self) -> impl Iterator<Item = (LinkKey, &Topic)> {
        self.links.iter().filter_map(|(key, link)| match &link.role {
            Role::Sender(sender) => Some((key, sender.topic.as_ref()?)),
            Role::Receiver(receiver) => Some((key, &self.consumers[receiver.consumer].core.topic)),
            _ => None,
        })
    }

    fn watch_topics(&mut self) {
        if self.is_closing || self.upkeep.next_topics.is_none_or(|at| self.now < at) {
            return;
        }
        let names: BTreeSet<_> = self.topics_in_use().map(|(_, topic)| topic.name.clone()).collect();
        if names.is_empty() {
            return;
        }
        self.upkeep.next_topics = None;
        let (client, names) = (self.client.clone(), Vec::from_iter(names));
        self.then(async move { client.refresh(Some(&names)).await }, |gateway, refreshed| {
            gateway.upkeep.next_topics = Some(gateway.now + TOPICS_GAP);
            refreshed.into_iter().for_each(|()| gateway.follow_topics());
        });
    }

    fn follow_topics(&mut self) {
        let is_gone = |topic: &Topic| match Topic::known(&self.client, &topic.name) {
            Ok(now) => is_recreated(topic.id, now.id),
            Err(code) => code == Code::UNKNOWN_TOPIC_OR_PARTITION,
        };
        let gone =
            self.topics_in_use().filter(|(_, topic)| is_gone(topic)).map(|(key, topic)| (key, topic.name.clone()));
        let gone: Vec<_> = gone.collect();
        let doubted = std::mem::replace(&mut self.upkeep.doubted, gone.iter().map(|(_, name)| name.clone()).collect());
        for (key, _) in gone.into_iter().filter(|(_, name)| doubted.contains(name)) {
            self.detach(key, Error::new(condition::RESOURCE_DELETED, "the topic has been deleted"));
        }

        for id in self.consumers.keys().collect::<Vec<_>>() {
            let tracked = &mut self.consumers[id];
            let topic = &mut tracked.core.topic;
            let grown = Topic::known(&self.client, &topic.name).ok();
            let Some(grown) = grown.filter(|now| now.id == topic.id && now.partition_count > topic.partition_count)
            else {
                continue;
            };
            let added = std::mem::replace(&mut topic.partition_count, grown.partition_count)..grown.partition_count;
            match &tracked.keeping {
                Keeping::Queue(queue) => queue.follow_partition_count(added.end),
                _ => added.for_each(|partition| self.add_cursor(id, partition, Position::at(0))),
            }
        }
    }

    pub(super) fn turn_away(&mut self, client: SocketAddr, cause: impl std::fmt::Display) {
        self.site.count(AmqpListener::NAME, |counts| counts.refused += 1);
        if self.now >= self.upkeep.quiet_until {
            self.upkeep.quiet_until = self.now + LOG_GAP;
            tracing::warn!(%client, "an AMQP connection was ended: {cause}");
        }
    }

    pub(super) fn count(&self, outcome: &'static str, messages: usize) {
        self.site.count(AmqpListener::NAME, |counts| *counts.deliveries.entry(outcome).or_default() += messages as u64);
    }

    pub(super) fn publish_gauges(&mut self) {
        let outage = self.taps.outages().max_by_key(|outage| outage.exhausted);
        self.site.set_outage(AmqpListener::NAME, outage.map(|outage| Outage { subject: Subject::Listener, ..outage }));
        let sent = std::mem::take(&mut self.upkeep.sent);
        self.count("sent", sent);
        let cursors = self.consumers.values().flat_map(|tracked| tracked.core.cursors.values());
        let unfinished = cursors.map(|cursor| cursor.entries().count()).sum();
        let bytes = self.buffers.bytes + self.taps.share.pool.used_bytes();
        let levels = [self.links.len(), unfinished, self.transactions.count(), bytes].map(|level| level as i64);
        let before = std::mem::replace(&mut self.upkeep.published, levels);
        self.site.count(AmqpListener::NAME, |counts| {
            for (((name, _), level), before) in GAUGES.into_iter().zip(levels).zip(before) {
                *counts.levels.entry(name).or_default() += level - before;
            }
        });
    }
}
