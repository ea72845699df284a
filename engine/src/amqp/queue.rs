//! A queue's first tier: one member of its Kafka group, for all of this instance's links.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use weir_amqp::{Error, condition};

use super::address::{Topic, blame_kafka};
use super::attach::Request;
use super::consumer::Consumer;
use super::progress::{Keeping, Tracked, Turn};
use super::subscription::stored_positions;
use super::tasks::Background;
use super::{ConsumerId, Gateway, LinkKey};
use crate::client::Member;
use crate::control::{GroupEvent, Membership, Seat, Terms};
use crate::memory::Pool;
use crate::plan::Sharing;

/// How long the outcomes of a revoked partition are waited for, and then its commit.
const REVOKE_PATIENCE: Duration = Duration::from_secs(5);
/// A newcomer has nothing until the others have let go, which must not pass for having been left out.
const REDIRECT_PATIENCE: Duration = Duration::from_secs(8);
const LEAVE_PATIENCE: Duration = Duration::from_secs(5);
/// Clients name groups, and each costs connections to Kafka.
const QUEUES_MAX: usize = 1000;

type QueueEvent = (ConsumerId, GroupEvent);

pub struct Queues {
    by_name: BTreeMap<String, ConsumerId>,
    events: (UnboundedSender<QueueEvent>, UnboundedReceiver<QueueEvent>),
}

impl Default for Queues {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), events: unbounded() }
    }
}

pub struct Queue {
    /// Its topic and group.
    name: String,
    membership: Membership,
    /// Set once the instance's last member of this group has left.
    running: Option<(Background, Turn)>,
    rejoins: UnboundedSender<()>,
    /// When the latest assignment came.
    assigned_at: Option<Instant>,
    /// Past this time, others may have been given our partitions.
    pub lease: Option<Instant>,
    /// Counts the times that the seat was lost, after which offsets that were being read are out of date.
    losses: u64,
}

impl Queue {
    pub fn member(&self) -> Member {
        self.membership.seat.borrow().member.clone()
    }

    pub fn is_placed(&self, consumer: &Consumer) -> bool {
        self.assigned_at.is_some() && self.membership.seat.borrow().held.len() == consumer.cursors.len()
    }

    pub fn follow_partition_count(&self, count: i32) {
        self.membership.seat.borrow_mut().partition_count = count.cast_unsigned();
        self.rejoin();
    }

    fn rejoin(&self) {
        // A membership that has failed needs no rebalance.
        let _ = self.rejoins.unbounded_send(());
    }
}

impl Gateway {
    pub(super) fn join_queue(&mut self, key: LinkKey, request: Request, topic: Topic) -> Result<(), Error> {
        let name = format!("{}/{}/{}", topic.name, topic.id, request.resolved.group);
        let id = match self.queues.by_name.get(&name) {
            Some(&id) => id,
            None if request.resolved.group == self.site.plan.pipeline.name => {
                return Err(Error::new(condition::UNAUTHORIZED_ACCESS, "that group is the pipeline's own"));
            }
            None if self.queues.by_name.len() >= QUEUES_MAX => {
                return Err(Error::new(
                    condition::RESOURCE_LIMIT_EXCEEDED,
                    format_args!("{QUEUES_MAX} queues are in use"),
                ));
            }
            None => self.open_queue(name, &request, topic),
        };
        let tracked = &mut self.consumers[id];
        if tracked.core.filter.selector_text() != request.filter.selector_text() {
            return Err(Error::new(condition::PRECONDITION_FAILED, "all links of a queue must have the same selector"));
        }
        tracked.failure.clone().map_or(Ok(()), Err)?;
        tracked.ending = None;
        self.start_receiver(key, id, request);
        Ok(())
    }

    fn open_queue(&mut self, name: String, request: &Request, topic: Topic) -> ConsumerId {
        let (group, limits) = (request.resolved.group.clone(), self.settings.limits);
        let mut seat = Seat::new(None);
        (seat.topics, seat.partition_count) = ([topic.name.clone()].into(), topic.partition_count.cast_unsigned());
        let consumer = Consumer::new(topic, request.filter.clone(), true, limits.into());
        let id = self.add_consumer(consumer, Keeping::Nothing, Some(group.clone()));
        let (events, (rejoins, requests)) = (self.queues.events.0.clone(), unbounded());
        let membership = Membership {
            terms: Rc::new(Terms {
                group,
                session_timeout: limits.session_timeout,
                instance_id: None,
                sharing: Sharing::Partitions,
            }),
            // A join blocks its connection, so groups cannot share one.
            client: self.site.plan.clients(&self.site.host, &Pool::new(0))[self.settings.cluster].clone(),
            seat: Rc::new(RefCell::new(seat)),
            tell: Rc::new(move |event| drop(events.unbounded_send((id, event)))),
        };
        let turn = self.progress.turn_for(&name);
        self.queues.by_name.insert(name.clone(), id);
        let queue = Queue { name, membership, running: None, rejoins, assigned_at: None, lease: None, losses: 0 };
        self.consumers[id].keeping = Keeping::Queue(Box::new(queue));
        self.then(turn, move |gateway, turn| {
            if let Some(Tracked { keeping: Keeping::Queue(queue), .. }) = gateway.consumers.get_mut(id) {
                queue.running =
                    Some((Background::start(&gateway.site.host, queue.membership.clone().run(requests)), turn));
            }
        });
        id
    }

    /// At once, so that the other instances need not wait for the session to run out.
    pub(super) fn leave_group(&mut self, Queue { name, membership, running, .. }: Queue) {
        self.queues.by_name.remove(&name);
        let turn = running.map(|(_, turn)| turn);
        let left = async move { membership.client.host.timeout(LEAVE_PATIENCE, membership.leave()).await };
        self.then(left, |_, _| drop(turn));
    }

    pub(super) fn poll_groups(&mut self, context: &mut Context<'_>) -> bool {
        let mut any = false;
        while let Poll::Ready(Some((id, event))) = self.queues.events.1.poll_next_unpin(context) {
            any = true;
            let Some(Tracked { core, keeping: Keeping::Queue(queue), committer, .. }) = self.consumers.get_mut(id)
            else {
                continue;
            };
            match event {
                GroupEvent::Confirmed => {
                    let confirmed = queue.membership.seat.borrow().confirmed;
                    queue.lease = confirmed.map(|at| at + self.settings.limits.session_timeout);
                }
                GroupEvent::Assigned => {
                    queue.assigned_at = Some(self.now);
                    committer.iter_mut().for_each(|(_, committer)| committer.trouble.clear());
                }
                GroupEvent::Lost => {
                    (queue.assigned_at, queue.losses) = (None, queue.losses + 1);
                    queue.membership.seat.borrow_mut().held.clear();
                    core.cursors
                        .keys()
                        .copied()
                        .collect::<Vec<_>>()
                        .into_iter()
                        .for_each(|index| self.remove_cursor(id, index));
                    self.consumers[id].core.rehash();
                }
                GroupEvent::Failed(error) => self.fail_consumer(id, &blame_kafka(error)),
            }
            self.stir(id);
        }
        any
    }

    /// Brings the cursors in line with the assignment.
    pub(super) fn tend_queue(&mut self, id: ConsumerId) {
        let Tracked { core, keeping: Keeping::Queue(queue), committer: Some((group, committer)), .. } =
            &mut self.consumers[id]
        else {
            return;
        };
        let seat = queue.membership.seat.clone();
        let mut seat = seat.borrow_mut();
        let (mut has_revoked, mut released) = (false, Vec::new());
        for (&index, cursor) in &mut core.cursors {
            let partition = core.topic.partition(index);
            if cursor.revoked_until.is_none() && !seat.assigned.contains(&partition) {
                (cursor.revoked_until, has_revoked) = (Some(self.now + REVOKE_PATIENCE), true);
            }
            let Some(until) = cursor.revoked_until else { continue };
            let is_ready = (self.now >= until || !cursor.is_busy()) && committer.is_done_with(&partition);
            if is_ready || self.now >= until + REVOKE_PATIENCE {
                seat.held.remove(&partition);
                released.push(index);
            }
        }
        if !seat.revoked.is_empty() && seat.revoked.is_disjoint(&seat.held) {
            seat.revoked.clear();
            queue.rejoin();
        }
        let new = &seat.assigned - &seat.held;
        if !new.is_empty() && released.is_empty() {
            seat.held.extend(new.iter().cloned());
            let (client, group, topic, losses) = (self.client.clone(), group.clone(), core.topic.clone(), queue.losses);
            let indexes = new.iter().map(|partition| partition.partition).collect();
            let positions = async move { stored_positions(&client, &group, (&topic, indexes), &BTreeMap::new()).await };
            self.then(positions, move |gateway, positions| match (gateway.consumers.get(id), positions) {
                (Some(Tracked { keeping: Keeping::Queue(queue), .. }), Ok(positions)) if queue.losses == losses => {
                    positions.into_iter().for_each(|(index, position)| gateway.add_cursor(id, index, position));
                }
                (_, Err(error)) => gateway.fail_consumer(id, &blame_kafka(error)),
                _ => {}
            });
        }
        drop(seat);
        if has_revoked || !released.is_empty() {
            released.into_iter().for_each(|index| self.remove_cursor(id, index));
            self.consumers[id].core.rehash();
            self.stir(id);
        }
    }

    pub(super) fn served_queues(&self) -> BTreeSet<String> {
        let served = self.queues.by_name.iter().filter(|(_, id)| !self.consumers[**id].core.cursors.is_empty());
        served.map(|(name, _)| name.clone()).filter(|_| self.settings.redirect_queues).collect()
    }

    /// Sends the links of queues that have been left with no partition to an instance that has some.
    pub(super) fn redirect_idle_queues(&mut self) {
        let mut redirects = Vec::new();
        for Tracked { core, keeping, .. } in self.queues.by_name.values().map(|&id| &self.consumers[id]) {
            let Keeping::Queue(queue) = keeping else { continue };
            let is_settled = queue.assigned_at.is_some_and(|at| self.now >= at + REDIRECT_PATIENCE);
            for key in core.links().filter(|_| is_settled && queue.membership.seat.borrow().held.is_empty()) {
                let link = &self.links[key];
                let holder = self.instances.holder_of(&queue.name, &self.peers[link.peer].container_id, self.now_ms);
                redirects
                    .extend(holder.map(|(host, port)| (key, Error::redirect(&host, port, link.address.as_deref()))));
            }
        }
        redirects.into_iter().for_each(|(key, error)| self.detach(key, error));
    }
}
