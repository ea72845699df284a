//! Messages from clients. They gather in loads for the inlet, and are settled by its receipts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Context;

use futures::future::{Either, select};
use weir_amqp::connection::Delivery;
use weir_amqp::message::{Arrival, Mapped, Mapper, Sections};
use weir_amqp::performative::{Outcome, State};
use weir_amqp::terminus::{Node, Target};
use weir_amqp::{Error, condition};
use weir_config::AmqpListener;

use super::address::{Topic, resolve};
use super::link::{Link, Role};
use super::{Gateway, LinkKey, PeerId};
use crate::inlet::{Destination, Load, Rejected, Undelivered};
use crate::route::{Failure, FailureKind};

/// A larger load would leave the cache before it is routed.
pub const LOAD_BYTES_MAX: usize = 1 << 20;

/// A link on which the client sends.
pub struct Sender {
    /// `None` where each message names its address.
    pub topic: Option<Topic>,
    route: Arc<str>,
    /// Where its last message went, which is where the next most likely goes.
    destination: Option<Destination>,
    /// Messages that are with the inlet. They hold their credit until Kafka answers, even past their timeout.
    in_flight: u32,
}

/// Who hears of each record of a load: a link, and its delivery unless that came settled.
type Owed = Vec<(LinkKey, Option<u32>)>;

#[derive(Default)]
pub struct Inbound {
    mapper: Option<Box<Mapper>>,
    open: BTreeMap<Destination, (Load, Owed)>,
    /// The size of the last load, which the next is likely to have too.
    load_bytes: usize,
    unanswered_loads: usize,
    /// The links and peers that wait for the inlet to have room.
    pub starved: BTreeSet<LinkKey>,
    pub paused: BTreeSet<PeerId>,
}

impl Inbound {
    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.unanswered_loads == 0
    }
}

fn rejection(failure: &Failure) -> Error {
    let condition = match failure.kind {
        FailureKind::TooLarge => condition::MESSAGE_SIZE_EXCEEDED,
        FailureKind::Topic => condition::NOT_FOUND,
        FailureKind::Outage => condition::INTERNAL_ERROR,
        _ => condition::INVALID_FIELD,
    };
    Error::new(condition, &failure.message)
}

impl Gateway {
    pub(super) fn start_sender(&mut self, key: LinkKey, node: Node, topic: Option<Topic>, is_settled: bool) {
        let route = if is_settled { AmqpListener::SETTLED_ROUTE } else { AmqpListener::NAME }.into();
        self.links[key].role = Role::Sender(Sender { topic, route, destination: None, in_flight: 0 });
        self.peers[self.links[key].peer].sends = true;
        if let Some((connection, id)) = self.connection_of(key) {
            connection.accept_sender(id, Target::Node(node));
        }
        self.renew_credit(key);
    }

    #[inline]
    pub(super) fn handle_message(&mut self, key: LinkKey, delivery: &Delivery<'_>) {
        let mut mapper = self.inbound.mapper.take().unwrap_or_default();
        let taken = self.take_message(key, delivery, &mut mapper);
        self.inbound.mapper = Some(mapper);
        let outcome = match (taken, &delivery.transaction) {
            (Ok(()), None) => return,
            (Ok(()), Some(_)) => Outcome::Accepted,
            (Err(error), transaction) => {
                transaction.as_ref().inspect(|id| self.doom(self.links[key].peer, id, &error));
                self.count("rejected", 1);
                error.into()
            }
        };
        if let Some((number, (connection, id))) = delivery.id.zip(self.connection_of(key)) {
            connection.answer(id, number, State { transaction: delivery.transaction.clone(), outcome: Some(outcome) });
        }
        self.renew_credit(key);
    }

    #[inline]
    fn take_message(&mut self, key: LinkKey, delivery: &Delivery<'_>, mapper: &mut Mapper) -> Result<(), Error> {
        let Link { peer: peer_id, role: Role::Sender(sender), .. } = &mut self.links[key] else { return Ok(()) };
        if delivery.format != 0 {
            return Err(Error::new(condition::NOT_IMPLEMENTED, "only message format 0 is supported, and no batches"));
        }
        let (peer_id, peer) = (*peer_id, &self.peers[*peer_id]);
        let sections = Sections::read(&delivery.payload, self.settings.limits.nesting)?;
        let arrival =
            Arrival { container_id: &peer.container_id, principal: &peer.login.principal, now_ms: self.now_ms };
        let record = mapper.map(&sections, arrival)?;
        let relayed;
        let topic = match &sender.topic {
            Some(topic) => &topic.name,
            None => {
                let to = record.to.ok_or_else(|| Error::new(condition::INVALID_FIELD, "the message needs a `to`"))?;
                relayed = resolve(&self.site.plan.pipeline, &self.settings, to, Some((&peer.login, false)))?.topic;
                &relayed
            }
        };
        if let Some(transaction) = &delivery.transaction {
            let (route, topic) = (AmqpListener::NAME.into(), topic.clone());
            let destination = Destination::Topic { route, topic };
            return self.send_in_transaction(peer_id, transaction, destination, &record);
        }
        sender.destination.take_if(|last| !matches!(last, Destination::Topic { topic: same, .. } if same == topic));
        let destination = sender
            .destination
            .get_or_insert_with(|| Destination::Topic { route: sender.route.clone(), topic: topic.clone() });
        let open = &mut self.inbound.open;
        let (load, owed) = match open.get_mut(destination) {
            Some(open) => open,
            None => {
                let bytes = std::mem::take(&mut self.inbound.load_bytes);
                let load = self.site.inlet.load_with_room(destination.clone(), bytes + bytes / 4);
                open.entry(destination.clone()).or_insert((load, Vec::new()))
            }
        };
        push(load, &record);
        owed.push((key, delivery.id));
        sender.in_flight += 1;
        if load.bytes() >= LOAD_BYTES_MAX {
            self.ship();
        }
        Ok(())
    }

    /// Hands the open loads to the inlet.
    pub(super) fn ship(&mut self) {
        for (load, owed) in std::mem::take(&mut self.inbound.open).into_values() {
            self.inbound.load_bytes = load.bytes();
            self.inbound.unanswered_loads += 1;
            let answer = select(self.site.inlet.send(load), self.site.host.sleep(self.settings.limits.send_timeout));
            self.then(answer, |gateway, answer| {
                gateway.inbound.unanswered_loads -= 1;
                match answer {
                    Either::Left((receipt, _)) => {
                        gateway.answer_load(&owed, receipt);
                        gateway.free_credit(&owed);
                    }
                    Either::Right(((), receipt)) => {
                        gateway.answer_load(&owed, Err(Undelivered::new("Kafka has not answered in time")));
                        gateway.then(receipt, move |gateway, _| gateway.free_credit(&owed));
                    }
                }
            });
        }
    }

    fn answer_load(&mut self, owed: &Owed, receipt: Result<Vec<Rejected>, Undelivered>) {
        match &receipt {
            Ok(rejected) => {
                self.count("accepted", owed.len().saturating_sub(rejected.len()));
                self.count("rejected", rejected.len());
            }
            Err(_) => self.count("unknown", owed.len()),
        }
        for (index, &(key, delivery)) in owed.iter().enumerate() {
            let Some((number, (connection, id))) = delivery.zip(self.connection_of(key)) else { continue };
            let outcome = receipt.as_ref().map_or(Outcome::FAILED, |rejected| {
                let found = rejected.binary_search_by_key(&(index as u32), |rejected| rejected.index);
                found.map_or(Outcome::Accepted, |at| rejection(&rejected[at].failure).into())
            });
            connection.answer(id, number, outcome.into());
        }
    }

    fn free_credit(&mut self, owed: &Owed) {
        for run in owed.chunk_by(|left, right| left.0 == right.0) {
            if let Some(Link { role: Role::Sender(sender), .. }) = self.links.get_mut(run[0].0) {
                sender.in_flight -= run.len() as u32;
                self.renew_credit(run[0].0);
            }
        }
    }

    /// Tops the link up once that is worth a frame, if memory allows.
    fn renew_credit(&mut self, key: LinkKey) {
        let Some(&Link { peer, id, role: Role::Sender(Sender { in_flight, .. }), .. }) = self.links.get(key) else {
            return;
        };
        let (limit, credit) = (self.settings.limits.credit, self.peers[peer].connection.credit(id));
        let allowed = limit.saturating_sub(in_flight);
        if self.is_closing || allowed <= credit || (allowed - credit < limit / 4 && credit > 0) {
            return;
        }
        if self.site.inlet.has_room() {
            self.connection_of(key).into_iter().for_each(|(connection, id)| connection.grant(id, allowed));
        } else if self.inbound.starved.insert(key) {
            self.site.count(AmqpListener::NAME, |counts| counts.throttles += 1);
        }
    }

    pub(super) fn poll_room(&mut self, context: &mut Context<'_>) -> bool {
        let is_waiting = !self.inbound.starved.is_empty() || !self.inbound.paused.is_empty();
        if !is_waiting || self.site.inlet.poll_room(context).is_pending() {
            return false;
        }
        std::mem::take(&mut self.inbound.starved).into_iter().for_each(|key| self.renew_credit(key));
        for id in std::mem::take(&mut self.inbound.paused) {
            // Its silence was our doing.
            self.peers[id].read_at = self.now;
            self.resume(id);
        }
        true
    }
}

#[inline]
pub fn push(load: &mut Load, record: &Mapped<'_>) {
    load.push(record.timestamp, record.key, record.value, record.headers());
    record.partition.inspect(|&partition| load.place_last(partition));
}
