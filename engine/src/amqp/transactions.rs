//! Local transactions.
//!
//! A transaction's messages wait in memory until it is discharged, and are then written and committed as one Kafka
//! transaction. So a client that dawdles or dies never holds up the topic's `read_committed` readers.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::future::try_join_all;
use weir_amqp::connection::Delivery;
use weir_amqp::message::{Body, Mapped, Sections};
use weir_amqp::performative::{Declare, Discharge, Outcome};
use weir_amqp::types::{Field, Malformed, ShortBytes, Value, code};
use weir_amqp::{Error, condition};

use super::inbound::{LOAD_BYTES_MAX, push};
use super::link::Role;
use super::outbound::Retirement;
use super::{Gateway, LinkKey, PeerId};
use crate::commit::Transactor;
use crate::inlet::{Destination, Inlet, Load, inlet_bytes};

/// How many declares and discharges one coordinator link may have unanswered.
pub const CONTROL_CREDIT: u32 = 64;
/// The least that a load takes from the pool, with its lane.
const LOAD_OVERHEAD_BYTES: usize = 4096;

#[derive(Default)]
pub struct Transactions {
    open: BTreeMap<u64, Transaction>,
    next_id: u64,
    /// The producers that no commit is using, by slot, if they have taken their transactional id over.
    idle: BTreeMap<usize, Option<Inlet>>,
    slot_count: usize,
    held_bytes: usize,
}

struct Transaction {
    peer: PeerId,
    coordinator: LinkKey,
    loads: BTreeMap<Destination, Vec<Load>>,
    messages: usize,
    bytes: usize,
    retirements: Vec<Retirement>,
    /// It runs from the first piece of work, since JMS clients keep a transaction declared at all times.
    deadline: Option<Instant>,
    /// Why it can only be rolled back. Its work has been undone already.
    doom: Option<Error>,
}

enum Fate {
    Committed,
    Aborted(Error),
    Unknown,
}

impl Transactions {
    /// Those that are being committed included.
    pub fn count(&self) -> usize {
        self.open.len() + self.slot_count - self.idle.len()
    }

    pub fn is_idle(&self) -> bool {
        self.idle.len() == self.slot_count
    }

    fn number(&self, peer: PeerId, id: &[u8]) -> Result<u64, Error> {
        let number = id.try_into().map(u64::from_be_bytes).ok();
        let number = number.filter(|number| self.open.get(number).is_some_and(|transaction| transaction.peer == peer));
        number.ok_or_else(|| Error::new(condition::TRANSACTION_UNKNOWN_ID, "this connection has no such transaction"))
    }
}

fn rolled_back(cause: impl std::fmt::Display) -> Error {
    Error::new(condition::TRANSACTION_ROLLBACK, cause)
}

impl Gateway {
    pub(super) fn handle_control(&mut self, key: LinkKey, delivery: &Delivery<'_>) {
        let command = match Sections::read(&delivery.payload, self.settings.limits.nesting) {
            Ok(Sections { body: Body::Value(command, _), .. }) => command,
            _ => Value::Null,
        };
        let answer = match command {
            Value::Described(code::DECLARE, _) => self.declare(key, command).map(Some),
            Value::Described(code::DISCHARGE, _) => self.discharge(key, delivery.id, command),
            _ => Err(Malformed::Field.into()),
        };
        answer.transpose().into_iter().for_each(|answer| self.answer_control(key, delivery.id, answer));
    }

    fn answer_control(&mut self, key: LinkKey, delivery: Option<u32>, answer: Result<Outcome, Error>) {
        let takes_rejections =
            |link: &super::link::Link| matches!(link.role, Role::Coordinator { takes_rejections: true });
        let can_reject = delivery.is_some() && self.links.get(key).is_some_and(takes_rejections);
        let Some((connection, id)) = self.connection_of(key) else { return };
        let outcome = match answer {
            Err(error) if !can_reject => return connection.detach(id, error),
            answer => answer.unwrap_or_else(Outcome::from),
        };
        delivery.inspect(|&number| connection.answer(id, number, outcome.into()));
        connection.grant(id, connection.credit(id) + 1);
    }

    fn declare(&mut self, coordinator: LinkKey, command: Value<'_>) -> Result<Outcome, Error> {
        if Declare::read(command)?.global_id.is_some() {
            return Err(Error::new(condition::NOT_IMPLEMENTED, "distributed transactions are not supported"));
        }
        let (transactions, limit) = (&mut self.transactions, self.settings.limits.transactions);
        if transactions.count() >= limit {
            return Err(Error::new(condition::RESOURCE_LIMIT_EXCEEDED, format_args!("{limit} transactions are open")));
        }
        transactions.next_id += 1;
        let transaction = Transaction {
            peer: self.links[coordinator].peer,
            coordinator,
            loads: BTreeMap::new(),
            messages: 0,
            bytes: 0,
            retirements: Vec::new(),
            deadline: None,
            doom: None,
        };
        transactions.open.insert(transactions.next_id, transaction);
        Ok(Outcome::Declared(ShortBytes::from(transactions.next_id.to_be_bytes())))
    }

    /// The transaction, if it can take more work.
    fn working(&mut self, peer: PeerId, id: &[u8]) -> Result<&mut Transaction, Error> {
        let number = self.transactions.number(peer, id)?;
        let transaction = self.transactions.open.get_mut(&number).expect("it was just found");
        transaction.deadline.get_or_insert(self.now + self.settings.limits.transaction_timeout);
        transaction.doom.clone().map_or(Ok(transaction), Err)
    }

    pub(super) fn send_in_transaction(
        &mut self,
        peer: PeerId,
        id: &[u8],
        destination: Destination,
        record: &Mapped<'_>,
    ) -> Result<(), Error> {
        // A buffer may be twice its content, and a full inlet would keep the discharges from being read.
        let (inlet, bytes_max) = (self.site.inlet.clone(), inlet_bytes(&self.site.plan.pipeline) / 3);
        if self.transactions.held_bytes >= bytes_max {
            let cause = format_args!("open transactions may hold {bytes_max} bytes together");
            return Err(Error::new(condition::RESOURCE_LIMIT_EXCEEDED, cause));
        }
        let transaction = self.working(peer, id)?;
        let (loads, mut added) = (transaction.loads.entry(destination.clone()).or_default(), 0);
        if loads.last().is_none_or(|load| load.bytes() >= LOAD_BYTES_MAX) {
            loads.push(inlet.load(destination));
            added += LOAD_OVERHEAD_BYTES;
        }
        let load = loads.last_mut().expect("one was just added");
        let before = load.bytes();
        push(load, record);
        added += load.bytes() - before;
        (transaction.messages, transaction.bytes) = (transaction.messages + 1, transaction.bytes + added);
        self.transactions.held_bytes += added;
        Ok(())
    }

    /// An outcome that takes effect when the transaction commits.
    pub(super) fn retire_in_transaction(&mut self, peer: PeerId, id: &[u8], retirement: Retirement) {
        match self.working(peer, id) {
            Ok(transaction) => transaction.retirements.push(retirement),
            Err(error) => {
                if error.condition.0 == condition::TRANSACTION_UNKNOWN_ID {
                    self.detach(retirement.link, error);
                }
                self.undo_retirement(retirement);
            }
        }
    }

    /// A message of the transaction has failed.
    pub(super) fn doom(&mut self, peer: PeerId, id: &[u8], cause: &Error) {
        if let Ok(number) = self.transactions.number(peer, id) {
            let cause = cause.description.as_deref().unwrap_or_default();
            self.undo(number, rolled_back(format_args!("a message was rejected: {cause}")));
        }
    }

    fn undo(&mut self, number: u64, cause: Error) {
        let Some(transaction) = self.transactions.open.get_mut(&number) else { return };
        transaction.doom.get_or_insert(cause);
        transaction.loads.clear();
        self.transactions.held_bytes -= std::mem::take(&mut transaction.bytes);
        std::mem::take(&mut transaction.retirements)
            .into_iter()
            .for_each(|retirement| self.undo_retirement(retirement));
    }

    fn roll_back(&mut self, number: u64) {
        self.undo(number, rolled_back("it was rolled back"));
        self.transactions.open.remove(&number);
    }

    fn numbers_where(&self, test: impl Fn(&Transaction) -> bool) -> Vec<u64> {
        self.transactions.open.iter().filter(|(_, transaction)| test(transaction)).map(|(&number, _)| number).collect()
    }

    pub(super) fn roll_back_all(&mut self, coordinator: LinkKey) {
        self.numbers_where(|transaction| transaction.coordinator == coordinator)
            .into_iter()
            .for_each(|number| self.roll_back(number));
    }

    pub(super) fn time_transactions_out(&mut self) {
        for number in
            self.numbers_where(|transaction| transaction.deadline.is_some_and(|deadline| deadline <= self.now))
        {
            self.undo(number, Error::new(condition::TRANSACTION_TIMEOUT, "the transaction took too long"));
        }
    }

    /// `None` if the answer has to wait for Kafka.
    fn discharge(&mut self, key: LinkKey, delivery: Option<u32>, command: Value<'_>) -> Result<Option<Outcome>, Error> {
        let Discharge { transaction: id, fail } = Field::read(command)?;
        let peer = self.links[key].peer;
        let number = self.transactions.number(peer, &id)?;
        let doom = self.transactions.open[&number].doom.clone();
        if fail || doom.is_some() || self.is_closing {
            self.roll_back(number);
            return if fail {
                Ok(Some(Outcome::Accepted))
            } else {
                Err(doom.unwrap_or(rolled_back("the server is stopping")))
            };
        }
        let Transaction { loads, messages, bytes, retirements, .. } =
            self.transactions.open.remove(&number).expect("it was just found");
        self.transactions.held_bytes -= bytes;
        if loads.is_empty() {
            retirements.into_iter().for_each(|retirement| self.retire(retirement));
            return Ok(Some(Outcome::Accepted));
        }
        let transactions = &mut self.transactions;
        let (slot, producer) = transactions.idle.pop_first().unwrap_or_else(|| {
            transactions.slot_count += 1;
            (transactions.slot_count - 1, None)
        });
        let commit = self.commit(slot, producer, loads.into_values().flatten().collect());
        self.then(commit, move |gateway, (fate, producer)| {
            gateway.transactions.idle.insert(slot, producer);
            let is_committed = matches!(fate, Fate::Committed);
            let finish = if is_committed { Self::retire } else { Self::undo_retirement };
            retirements.into_iter().for_each(|retirement| finish(gateway, retirement));
            match fate {
                Fate::Committed => {
                    gateway.count("accepted", messages);
                    gateway.answer_control(key, delivery, Ok(Outcome::Accepted));
                }
                Fate::Aborted(error) => gateway.answer_control(key, delivery, Err(error)),
                Fate::Unknown => {
                    gateway.close(peer, Error::new(condition::INTERNAL_ERROR, "the outcome of a commit is unknown"))
                }
            }
        });
        Ok(None)
    }

    /// Gives the producer back only if it can go on.
    fn commit(
        &self,
        slot: usize,
        producer: Option<Inlet>,
        loads: Vec<Load>,
    ) -> impl Future<Output = (Fate, Option<Inlet>)> + use<> {
        let (client, inlet, cluster) = (self.client.clone(), self.site.inlet.clone(), self.settings.cluster);
        let id = format!("{}-amqp-{}-{slot}", self.site.plan.pipeline.name, self.instances.name());
        let patience = self.settings.limits.send_timeout;
        async move {
            let producer = match producer {
                Some(producer) => producer,
                None => match client.persist(async || Transactor::take_over(&client, &id).await).await {
                    Ok(transactor) => inlet.transactional(cluster, transactor),
                    Err(error) => {
                        tracing::warn!("an AMQP transaction cannot begin: {error}");
                        return (Fate::Aborted(rolled_back("Kafka has refused or is out of reach")), None);
                    }
                },
            };
            match client.host.timeout(patience, try_join_all(producer.send_all(loads))).await {
                Some(Ok(_)) => (Fate::Committed, Some(producer)),
                Some(Err(failure)) if failure.is_certain() => (Fate::Aborted(rolled_back(failure)), None),
                _ => (Fate::Unknown, None),
            }
        }
    }
}
