//! The way into a pipeline for records from outside Kafka: a listener's, or an application's own.
//!
//! A feeder on any thread fills a [`Load`], sends it, and awaits its [`Receipt`]. On the first worker each load becomes
//! a chunk in the lane of its destination, and from there is treated as a fetched batch is.

mod listeners;
mod load;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::channel::oneshot;
use weir_config::Pipeline;
use weir_kafka::batch::Batch;

pub(crate) use listeners::{Feeds, Site, check_listeners, open_listeners};
pub use load::{Destination, Load};

use crate::commit::Transactor;
use crate::memory::Pool;
use crate::route::Failure;

const IDLE_BYTES_MAX: usize = 16 << 20;

/// A record of a load that was not written. The records of [`Destination::Routes`] follow `on_error` instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    /// Its place in the load.
    pub index: u32,
    pub failure: Failure,
}

/// A load was given up on. Any of its records may have been written all the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Undelivered {
    cause: Arc<str>,
    is_certain: bool,
}

impl Undelivered {
    pub(crate) fn new(cause: impl std::fmt::Display) -> Self {
        Self { cause: cause.to_string().into(), is_certain: false }
    }

    /// Its transaction was given up before the commit was asked for.
    pub(crate) fn aborted(self) -> Self {
        Self { is_certain: true, ..self }
    }

    /// Whether it is known that no `read_committed` reader will see any of the records.
    pub(crate) fn is_certain(&self) -> bool {
        self.is_certain
    }

    pub(crate) fn stopped() -> Self {
        Self::new("the pipeline has stopped")
    }
}

pub(crate) type Reply = oneshot::Sender<Result<Vec<Rejected>, Undelivered>>;

/// Resolves when each record of a load is acknowledged by all in-sync replicas, filtered out, dead-lettered or
/// rejected. Dropping it cancels nothing.
pub struct Receipt(oneshot::Receiver<Result<Vec<Rejected>, Undelivered>>);

impl Future for Receipt {
    type Output = Result<Vec<Rejected>, Undelivered>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(context).map(|answer| answer.unwrap_or_else(|_| Err(Undelivered::stopped())))
    }
}

/// A load on its way to the worker.
pub(crate) struct Shipment {
    pub destination: Destination,
    pub batch: Batch,
    pub partitions: Vec<(u32, u32)>,
    pub reply: Reply,
}

/// Names the transactions of one transactional inlet, and says whether anyone still holds that.
#[derive(Clone)]
pub(crate) struct LedgerKey {
    pub number: u64,
    pub holders: Weak<u64>,
}

pub(crate) enum Message {
    Ship(Option<u64>, Shipment),
    Transact(LedgerKey, usize, Transactor),
}

/// It lasts as long as its engine. During a start or a reload, loads wait in it.
#[derive(Clone)]
pub struct Inlet {
    shared: Arc<Shared>,
    ledger: Option<Arc<u64>>,
}

struct Shared {
    pool: Pool,
    bytes_max: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    messages: Vec<Message>,
    worker: Option<Waker>,
    /// The feeders that wait for room.
    feeders: Vec<Waker>,
    ledgers: u64,
    is_closed: bool,
}

/// The part of `engine.memory` that loads may take. With no source, that is what fetching would have had.
pub(crate) fn inlet_bytes(pipeline: &Pipeline) -> usize {
    let eighths = if pipeline.has_source() { 1 } else { 3 };
    pipeline.engine.memory_bytes / 8 * eighths
}

impl Inlet {
    pub(crate) fn new(pipeline: &Pipeline) -> Self {
        let pool = Pool::new((pipeline.engine.memory_bytes / 16).min(IDLE_BYTES_MAX));
        let shared = Shared { pool, bytes_max: inlet_bytes(pipeline).into(), state: Mutex::default() };
        Self { shared: Arc::new(shared), ledger: None }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether another load may be begun. Keeping to that is the feeder's part, so one of any size gets through.
    pub fn has_room(&self) -> bool {
        self.used_bytes() < self.shared.bytes_max.load(Ordering::Relaxed)
    }

    /// Ready when there is room, or the engine has stopped.
    pub fn poll_room(&self, context: &mut Context<'_>) -> Poll<()> {
        let mut state = self.state();
        if self.has_room() || state.is_closed {
            return Poll::Ready(());
        }
        if !state.feeders.last().is_some_and(|last| last.will_wake(context.waker())) {
            state.feeders.push(context.waker().clone());
        }
        Poll::Pending
    }

    pub async fn room(&self) {
        poll_fn(|context| self.poll_room(context)).await;
    }

    pub fn load(&self, destination: Destination) -> Load {
        self.load_with_room(destination, 0)
    }

    /// A load that need not grow before it holds `bytes`.
    pub fn load_with_room(&self, destination: Destination, bytes: usize) -> Load {
        Load::new(destination, &self.shared.pool, bytes)
    }

    /// Loads for one destination are routed in the order in which they are sent.
    pub fn send(&self, load: Load) -> Receipt {
        let [receipt] = self.send_all([load]).try_into().unwrap_or_else(|_| unreachable!("each load has a receipt"));
        receipt
    }

    /// On a transactional inlet, these are committed together or not at all.
    pub fn send_all(&self, loads: impl IntoIterator<Item = Load>) -> Vec<Receipt> {
        let ship = |load: Load| {
            let (reply, receipt) = oneshot::channel();
            (Message::Ship(self.ledger.as_deref().copied(), load.finish(reply)), Receipt(receipt))
        };
        let (messages, receipts): (Vec<_>, _) = loads.into_iter().map(ship).unzip();
        self.post(messages);
        receipts
    }

    /// An inlet that writes to `cluster` only in transactions, and gives receipts when they commit. Whatever is sent
    /// during one goes into the next. A rejected record aborts its transaction. After any failure, or a reload, all
    /// that is sent to it fails, and the feeder must take the transactional id over again.
    pub(crate) fn transactional(&self, cluster: usize, transactor: Transactor) -> Self {
        let number = {
            let mut state = self.state();
            state.ledgers += 1;
            state.ledgers
        };
        let ledger = Arc::new(number);
        let key = LedgerKey { number, holders: Arc::downgrade(&ledger) };
        self.post([Message::Transact(key, cluster, transactor)]);
        Self { shared: self.shared.clone(), ledger: Some(ledger) }
    }

    fn post(&self, messages: impl IntoIterator<Item = Message>) {
        let mut state = self.state();
        if !state.is_closed {
            state.messages.extend(messages);
        }
        let worker = state.worker.take();
        drop(state);
        worker.into_iter().for_each(Waker::wake);
    }
}

/// The engine's side.
impl Inlet {
    pub(crate) fn used_bytes(&self) -> usize {
        self.shared.pool.used_bytes()
    }

    pub(crate) fn fit_to(&self, pipeline: &Pipeline) {
        self.shared.bytes_max.store(inlet_bytes(pipeline), Ordering::Relaxed);
    }

    /// Everything that has been sent since the last call. What `before` sends is among it, and wakes nobody.
    pub(crate) fn take_messages(
        &self,
        context: &mut Context<'_>,
        before: impl FnOnce(&mut Context<'_>),
    ) -> Vec<Message> {
        self.state().worker = None;
        before(context);
        let mut state = self.state();
        state.worker = Some(context.waker().clone());
        std::mem::take(&mut state.messages)
    }

    pub(crate) fn has_messages(&self) -> bool {
        !self.state().messages.is_empty()
    }

    pub(crate) fn wake_feeders(&self) {
        if self.has_room() {
            let feeders = std::mem::take(&mut self.state().feeders);
            feeders.into_iter().for_each(Waker::wake);
        }
    }

    /// Fails what is waiting, and all that is sent from now on.
    pub(crate) fn close(&self) {
        let left = std::mem::replace(&mut *self.state(), State { is_closed: true, ..State::default() });
        left.feeders.into_iter().for_each(Waker::wake);
    }
}
