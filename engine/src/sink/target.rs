//! A topic that a producer writes: finding or creating it, and keeping its records until that is done.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use weir_config::OnOutage;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Codec, RECORD_BYTES_MAX};

use super::parcel::records_bytes_max;
use super::producer::{Answer, Producer};
use super::queue::Queue;
use super::{Item, Placement, Settlement, Shared};
use crate::client::{ClientError, Trouble};
use crate::lane::Ticket;
use crate::plan::{PrepareError, Prepared, TopicRole, prepare_topic};
use crate::route::{Failure, FailureKind};

/// How many topics one producer writes. A name from a record can be anything, so this bounds what they cost.
const TARGETS_MAX: usize = 10_000;
/// How long a computed topic is taken to be unusable before the cluster is asked again.
const UNUSABLE_TIME: Duration = Duration::from_secs(2);

slotmap::new_key_type! {
    pub struct TargetId;
}

pub struct Target {
    pub name: Arc<str>,
    pub role: TopicRole,
    /// Each partition's place in the producer's queues, once it has one. Empty until the topic is found.
    queues: Vec<Option<usize>>,
    waiting: Vec<Waiting>,
    unusable: Option<(&'static str, Instant)>,
    /// Whether the topic is to be looked up, and whether that is under way.
    pub wants_lookup: bool,
    looking_up: bool,
    pub trouble: Trouble,
    pub batch_bytes_max: usize,
    pub refused_codecs: Vec<Codec>,
    pub ever_written: bool,
    rotation: u32,
}

/// A record for a topic whose partitions are not known yet.
struct Waiting {
    ticket: Ticket,
    timestamp: i64,
    body: Bytes,
    placement: Placement,
    codec: Codec,
}

impl Target {
    /// Zero until the topic is found.
    #[inline]
    pub fn partition_count(&self) -> u32 {
        self.queues.len() as u32
    }

    /// Whether routing should hold off, so that the first batches can be forwarded too.
    pub fn is_pending(&self) -> bool {
        self.queues.is_empty() && !self.trouble.is_exhausted()
    }

    pub fn waiting_tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.waiting.iter().map(|waiting| &waiting.ticket)
    }

    /// `wanted`, or the next best if the topic has refused it.
    #[inline]
    pub fn codec(&self, wanted: Codec) -> Codec {
        [wanted, Codec::Gzip].into_iter().find(|codec| !self.refused_codecs.contains(codec)).unwrap_or(Codec::None)
    }

    /// A computed name is record content, so errors do not repeat it.
    pub fn censor(&self, error: ClientError) -> ClientError {
        if self.role.is_computed() { error.hiding(&self.name) } else { error }
    }
}

pub fn unusable_topic(reason: &str) -> Failure {
    Failure { kind: FailureKind::Topic, message: format!("the computed topic {reason}") }
}

impl Producer {
    /// The target for `name`, which is looked up if it is new.
    #[inline]
    pub fn target(&mut self, name: &str, role: &TopicRole) -> Result<TargetId, Failure> {
        let Some(&id) = self.targets_by_name.get(name) else { return self.add_target(name.into(), role) };
        let target = &mut self.targets[id];
        if role.rank() > target.role.rank() {
            (target.role, target.unusable) = (role.clone(), None);
            self.look_up(id);
        }
        Ok(id)
    }

    fn add_target(&mut self, name: Arc<str>, role: &TopicRole) -> Result<TargetId, Failure> {
        if role.is_computed() && self.targets.len() >= TARGETS_MAX {
            let Some(unusable) = self.unusable_targets.pop_front() else {
                return Err(unusable_topic(&format!("is past the limit of {TARGETS_MAX} topics")));
            };
            self.drop_if_unusable(unusable);
        }
        let id = self.targets.insert(Target {
            name: name.clone(),
            role: role.clone(),
            queues: Vec::new(),
            waiting: Vec::new(),
            unusable: None,
            wants_lookup: false,
            looking_up: false,
            trouble: Trouble::default(),
            batch_bytes_max: Prepared::ASSUMED_BATCH_BYTES_MAX,
            refused_codecs: Vec::new(),
            ever_written: false,
            rotation: 0,
        });
        self.targets_by_name.insert(name, id);
        self.look_up(id);
        Ok(id)
    }

    fn drop_if_unusable(&mut self, id: TargetId) {
        if self.targets.get(id).is_some_and(|target| target.unusable.is_some())
            && let Some(target) = self.targets.remove(id)
        {
            self.targets_by_name.remove(&target.name);
            self.client.forget(&target.name);
        }
    }

    pub(super) fn look_up(&mut self, id: TargetId) {
        if !std::mem::replace(&mut self.targets[id].wants_lookup, true) {
            self.lookups.push(id);
        }
    }

    /// Queues one record. Its ticket is out unless this fails.
    #[inline]
    pub fn append(&mut self, id: TargetId, item: &Item<'_>, shared: &mut Shared) -> Result<(), Failure> {
        if item.body.bytes() > RECORD_BYTES_MAX {
            let message = format!("the record is above the limit of {} MiB", RECORD_BYTES_MAX >> 20);
            return Err(Failure { kind: FailureKind::TooLarge, message });
        }
        let target = &mut self.targets[id];
        if target.queues.is_empty() {
            return target.keep_waiting(item, shared);
        }
        let count = target.partition_count();
        let partition = item.placement.among(count, &mut target.rotation).ok_or_else(|| Failure {
            kind: FailureKind::Rule,
            message: format!("`set partition` names a partition that the target lacks: it has {count}"),
        })?;
        let (codec, bytes_max) = (target.codec(item.codec), records_bytes_max(target.batch_bytes_max));
        let queue = self.active_queue(id, partition);
        if queue.halted {
            shared.settlements.push(Settlement::Abandoned(item.ticket()));
        } else {
            queue.append(item, codec, bytes_max, shared.now, &mut shared.compressor);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn active_queue(&mut self, id: TargetId, partition: u32) -> &mut Queue {
        let target = &mut self.targets[id];
        let index = *target.queues[partition as usize].get_or_insert_with(|| {
            self.queues.push(Queue::new(
                TopicPartition::new(target.name.clone(), partition.cast_signed()),
                id,
                self.pool.clone(),
            ));
            self.queues.len() - 1
        });
        let queue = &mut self.queues[index];
        if !std::mem::replace(&mut queue.active, true) {
            self.active.push(index);
        }
        queue
    }

    /// Starts the lookups that are due, and follows the partition counts in the client's view.
    pub(super) fn tend_targets(&mut self, shared: &mut Shared) {
        while let Some(&id) = self.unusable_targets.front() {
            let unusable = self.targets.get(id).and_then(|target| target.unusable);
            if let Some((_, until)) = unusable.filter(|(_, until)| *until > shared.now) {
                shared.alarm.set(until);
                break;
            }
            self.unusable_targets.pop_front();
            self.drop_if_unusable(id);
        }
        if std::mem::replace(&mut self.view_version, self.client.view_version()) != self.view_version {
            let view = self.client.view();
            for target in self.targets.values_mut().filter(|target| !target.queues.is_empty()) {
                let count = view.topic(&target.name).map_or(0, |topic| topic.leaders.len());
                target.queues.resize(count.max(target.queues.len()), None);
            }
        }
        for id in std::mem::take(&mut self.lookups) {
            self.start_lookup(id, shared);
        }
    }

    fn start_lookup(&mut self, id: TargetId, shared: &mut Shared) {
        /// Lookups share one connection, and a flood of them would keep metadata from getting through.
        const LOOKUPS_AT_ONCE_MAX: usize = 16;
        let Some(target) = self.targets.get_mut(id) else { return };
        let waits_until = target.trouble.waits_until(shared.now);
        if waits_until.is_some() || target.looking_up || self.lookups_running >= LOOKUPS_AT_ONCE_MAX {
            waits_until.inspect(|&until| shared.alarm.set(until));
            target.divert_waiting(shared);
            return self.lookups.push(id);
        }
        (target.wants_lookup, target.looking_up) = (false, true);
        self.lookups_running += 1;
        let (plan, clients, cluster) = (shared.plan.clone(), shared.clients.clone(), self.cluster);
        let (name, role) = (target.name.clone(), target.role.clone());
        let lookup = async move { prepare_topic(&plan, &clients, cluster, &name, &role).await };
        shared.start(self.id, lookup.map(move |result| Answer::LookedUp(id, result)));
    }

    pub(super) fn handle_lookup(&mut self, id: TargetId, result: Result<Prepared, PrepareError>, shared: &mut Shared) {
        self.lookups_running -= 1;
        let Some(target) = self.targets.get_mut(id) else { return };
        target.looking_up = false;
        let count = self.client.view().topic(&target.name).map_or(0, |topic| topic.leaders.len());
        match result {
            Ok(_)
                if (1..target.queues.len()).contains(&count)
                    && self.queues.iter().any(|queue| {
                        queue.target == id && queue.partition.partition as usize >= count && !queue.is_empty()
                    }) =>
            {
                let shrunk =
                    format_args!("topic {:?} was re-created with fewer partitions; start Weir again", target.name);
                shared.halt(target.censor(ClientError::fatal(shrunk)));
                (0..self.queues.len()).for_each(|index| self.abandon_if_quiet(index, id, shared));
            }
            Ok(prepared) if count > 0 => {
                target.trouble.clear();
                target.queues.resize(count.max(target.queues.len()), None);
                target.batch_bytes_max = prepared.batch_bytes_max().unwrap_or(target.batch_bytes_max);
                self.client.watch(&target.name);
                self.place_waiting(id, shared);
            }
            Err(PrepareError::Unusable(reason)) if target.queues.is_empty() && !target.wants_lookup => {
                target.unusable = Some((reason, shared.now + UNUSABLE_TIME));
                self.unusable_targets.push_back(id);
                self.place_waiting(id, shared);
            }
            // The topic has been written before, so its queues report what is wrong with it now.
            Err(_) if !target.queues.is_empty() => {}
            Err(PrepareError::Client(error)) => {
                let error = target.censor(error);
                if error.is_fatal() {
                    shared.halt(error.clone());
                }
                shared.note_failure(self.cluster, &mut target.trouble, error);
                self.look_up(id);
            }
            Ok(_) | Err(PrepareError::Unusable(_)) => self.look_up(id),
        }
    }

    fn abandon_if_quiet(&mut self, index: usize, id: TargetId, shared: &mut Shared) {
        if self.queues[index].target == id && self.queues[index].sealed.in_flight() == 0 {
            self.abandon_queue(index, shared);
        }
    }

    fn place_waiting(&mut self, id: TargetId, shared: &mut Shared) {
        for Waiting { ticket, timestamp, body, placement, codec } in std::mem::take(&mut self.targets[id].waiting) {
            let item = Item {
                origin: ticket.origin,
                offset: ticket.first_offset,
                timestamp,
                body: body[..].into(),
                placement,
                codec,
            };
            if let Err(failure) = self.append(id, &item, shared) {
                shared.settlements.push(Settlement::Failed(ticket, failure));
            }
        }
    }
}

impl Target {
    #[cold]
    fn keep_waiting(&mut self, item: &Item<'_>, shared: &Shared) -> Result<(), Failure> {
        if let Some((reason, _)) = self.unusable {
            return Err(unusable_topic(reason));
        }
        let Item { timestamp, placement, codec, .. } = *item;
        let body = shared.output.copy(&item.body.joined());
        self.waiting.push(Waiting { ticket: item.ticket(), timestamp, body, placement, codec });
        Ok(())
    }

    /// Applies `on_outage` to the waiting records, once lookups have used up `[retry]`.
    fn divert_waiting(&mut self, shared: &mut Shared) {
        let Some((cause, _)) = self.trouble.cause() else { return };
        if !cause.is_fatal() && (!self.trouble.is_exhausted() || !shared.acts_on_outages) {
            return;
        }
        let halts = cause.is_fatal() || shared.halt_on_outage(self.waiting_tickets(), cause);
        for waiting in std::mem::take(&mut self.waiting) {
            if halts {
                shared.settlements.push(Settlement::Abandoned(waiting.ticket));
            } else if shared.on_outage(&waiting.ticket) == OnOutage::Dlq {
                shared.settlements.push(Settlement::outage(waiting.ticket, cause));
            } else {
                self.waiting.push(waiting);
            }
        }
    }
}
