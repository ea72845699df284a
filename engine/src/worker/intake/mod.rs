//! The worker's end of the inlet: loads become chunks, and what is safe becomes receipts.

mod channel;
mod ledger;

use std::collections::BTreeMap;
use std::task::{Context, Poll};

use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use channel::Channel;
use ledger::Ledger;

use super::{Notice, Worker};
use crate::EngineError;
use crate::client::ClientError;
use crate::commit::Transactor;
use crate::inlet::{Destination, Feeds, Message, Site, Undelivered, open_listeners};
use crate::lane::LaneId;
use crate::metrics::Outage;
use crate::sink::ProducerId;

pub struct Intake {
    site: Site,
    /// Dropped to tell the listeners to close.
    keep_open: Option<oneshot::Sender<()>>,
    /// How many of `tasks` are listeners, or are starting them.
    listeners: usize,
    /// The listeners have ended, and what is sent from now on is for the pipeline's next version.
    is_sealed: bool,
    tasks: FuturesUnordered<LocalBoxFuture<'static, Event>>,
    has_new_task: bool,
    /// By cluster. They are not the source's, since only these may write the topics that it reads.
    producers: Vec<ProducerId>,
    /// By cluster: those that write with `acks=0`, once they are needed.
    unacknowledged: BTreeMap<usize, ProducerId>,
    /// By ledger, if any, and destination.
    lanes: BTreeMap<(Option<u64>, Destination), LaneId>,
    channels: BTreeMap<LaneId, Channel>,
    ledgers: BTreeMap<u64, Ledger>,
}

enum Event {
    Opened(Result<Vec<LocalBoxFuture<'static, Result<(), EngineError>>>, EngineError>),
    ListenerEnded(Result<(), EngineError>),
    Committed(u64, Result<Transactor, ClientError>),
    Aborted,
}

impl Intake {
    pub fn used_bytes(&self) -> usize {
        self.site.inlet.used_bytes()
    }

    pub fn outages(&self) -> Vec<Outage> {
        self.site.outages.borrow().values().flatten().cloned().collect()
    }

    /// Whether feeders are waiting for what is under way.
    pub fn is_pressed(&self) -> bool {
        self.keep_open.is_none() || !self.site.inlet.has_room()
    }

    /// A task runs only once it is polled, so the worker takes another turn.
    fn start(&mut self, task: LocalBoxFuture<'static, Event>) {
        self.tasks.push(task);
        self.has_new_task = true;
    }

    pub fn begin_closing(&mut self) {
        self.keep_open = None;
    }
}

impl Worker {
    pub(super) fn open_inlet(&mut self, feeds: Feeds, listens: bool) {
        let (keep_open, closing) = oneshot::channel();
        let shared = &self.sink.shared;
        let site = Site {
            host: self.host.clone(),
            plan: shared.plan.clone(),
            clients: shared.clients.clone(),
            inlet: feeds.inlet.clone(),
            closing: closing.map(drop).boxed_local().shared(),
            counters: Default::default(),
            outages: Default::default(),
        };
        site.inlet.fit_to(&site.plan.pipeline);
        let for_listeners = site.clone();
        let opening = async move { if listens { open_listeners(for_listeners, feeds).await } else { Ok(Vec::new()) } };
        // Opening may wait for a cluster, and a stop must not.
        let opening = futures::future::select(opening.boxed_local(), site.closing.clone()).map(|first| match first {
            futures::future::Either::Left((opened, _)) => Event::Opened(opened),
            futures::future::Either::Right(_) => Event::ListenerEnded(Ok(())),
        });
        self.intake = Some(Box::new(Intake {
            keep_open: Some(keep_open),
            listeners: 1,
            is_sealed: false,
            has_new_task: false,
            tasks: [opening.boxed_local()].into_iter().collect(),
            producers: (0..site.clients.len()).map(|cluster| self.sink.add_producer(cluster, None)).collect(),
            unacknowledged: BTreeMap::new(),
            lanes: BTreeMap::new(),
            channels: BTreeMap::new(),
            ledgers: BTreeMap::new(),
            site,
        }));
    }

    /// Lets the listeners work, takes in what has been sent, and says whether there was anything.
    pub(super) fn poll_inlet(&mut self, context: &mut Context<'_>) -> bool {
        let Some(mut intake) = self.intake.take() else { return false };
        let (inlet, mut any) = (intake.site.inlet.clone(), false);
        let was_sealed = intake.is_sealed;
        let mut work = |context: &mut Context<'_>| {
            while let Poll::Ready(Some(event)) = intake.tasks.poll_next_unpin(context) {
                any = true;
                self.handle_intake_event(&mut intake, event);
            }
        };
        if was_sealed {
            work(context);
        } else {
            for message in inlet.take_messages(context, work) {
                any = true;
                self.accept(&mut intake, message);
            }
            intake.is_sealed = intake.keep_open.is_none() && intake.listeners == 0;
        }
        self.intake = Some(intake);
        any
    }

    fn handle_intake_event(&mut self, intake: &mut Intake, event: Event) {
        match event {
            Event::Opened(Ok(serving)) => {
                intake.listeners = serving.len();
                intake.tasks.extend(serving.into_iter().map(|task| task.map(Event::ListenerEnded).boxed_local()));
                (self.notify)(Notice::InletOpened);
            }
            Event::Opened(Err(error)) | Event::ListenerEnded(Err(error)) => {
                intake.listeners -= 1;
                self.sink.shared.halt(error);
            }
            Event::ListenerEnded(Ok(())) => intake.listeners -= 1,
            Event::Committed(number, result) => self.end_transaction(intake, number, result),
            Event::Aborted => {}
        }
    }

    fn accept(&mut self, intake: &mut Intake, message: Message) {
        match message {
            Message::Transact(key, cluster, transactor) => {
                let producer = self.sink.add_producer(cluster, Some(transactor));
                intake.ledgers.insert(key.number, Ledger::new(key, cluster, producer));
            }
            Message::Ship(None, shipment) => self.admit(intake, None, shipment),
            Message::Ship(Some(number), shipment) => match intake.ledgers.get_mut(&number) {
                Some(ledger) => ledger.waiting.push(shipment),
                None => drop(shipment.reply.send(Err(Undelivered::new("an earlier transaction was given up")))),
            },
        }
    }

    /// Gives the receipts that are due, moves transactions on, and says whether that left something to do.
    pub(super) fn tend_inlet(&mut self) -> bool {
        let Some(mut intake) = self.intake.take() else { return false };
        for (lane, offset, failure) in std::mem::take(&mut self.sink.shared.rejections) {
            intake.channels.entry(lane).and_modify(|channel| channel.reject(offset, failure));
        }
        self.tend_channels(&mut intake);
        let has_more = self.tend_ledgers(&mut intake) | std::mem::take(&mut intake.has_new_task);
        intake.site.inlet.wake_feeders();
        let is_drained = intake.is_sealed
            && intake.tasks.is_empty()
            && intake.channels.values().all(Channel::is_idle)
            && intake.ledgers.values().all(|ledger| ledger.waiting.is_empty());
        self.intake = Some(intake);
        if is_drained {
            self.close_inlet();
        }
        has_more
    }

    /// Lets go of all that the inlet has under way, whose feeders then hear that the pipeline has stopped.
    pub(super) fn close_inlet(&mut self) {
        let Some(mut intake) = self.intake.take() else { return };
        intake.tasks.clear();
        for id in intake.channels.keys().copied().collect::<Vec<_>>() {
            self.close_channel(&mut intake, id, &Undelivered::stopped());
        }
        for producer in intake
            .producers
            .iter()
            .chain(intake.unacknowledged.values())
            .chain(intake.ledgers.values().map(|ledger| &ledger.producer))
        {
            self.sink.producers.remove(*producer);
        }
        self.sink.shared.counters.add_listeners(&intake.site.counters.take());
        (self.notify)(Notice::InletClosed);
    }

    /// Moves the counts of the inlet's lanes and listeners to the worker's own.
    pub(super) fn count_inlet(&mut self) {
        let Some(intake) = &self.intake else { return };
        let counters = &mut self.sink.shared.counters;
        intake.channels.iter().for_each(|(&id, channel)| channel.count(&mut self.wirings[id], counters));
        counters.add_listeners(&intake.site.counters.take());
    }
}
