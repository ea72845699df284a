//! Lets AMQP 1.0 clients send to and receive from Kafka.
//!
//! One loop, the [`Gateway`], owns every connection, link and consumer. Messages from clients go to the inlet. Records
//! for clients come from the engine's fetcher, in pages that all readers of a partition share.

mod address;
mod admin;
mod attach;
mod buffers;
mod claims;
mod consumer;
mod guard;
mod inbound;
mod instances;
mod letters;
mod link;
mod outbound;
mod pages;
mod peer;
mod progress;
mod queue;
mod renewal;
mod store;
mod subscription;
mod taps;
mod tasks;
mod transactions;
mod upkeep;

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures::channel::mpsc::UnboundedReceiver;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use slotmap::SlotMap;
use weir_amqp::message::Writer;
use weir_config::AmqpListener;

pub use admin::{Interest, Listed, Subscriber, attach, detach, list};
pub(crate) use upkeep::GAUGES;

use crate::EngineError;
use crate::alarm::Alarm;
use crate::client::Client;
use crate::inlet::Site;

slotmap::new_key_type! {
    struct PeerId;
    struct LinkKey;
    struct ConsumerId;
}

struct Gateway {
    site: Site,
    settings: Rc<AmqpListener>,
    /// For all that is not fetching or group membership.
    client: Rc<Client>,
    store: Rc<dyn store::Store>,
    changes: UnboundedReceiver<store::Change>,
    /// The time of the current turn.
    now: Instant,
    now_ms: i64,
    alarm: Alarm,
    tasks: FuturesUnordered<LocalBoxFuture<'static, tasks::Sequel>>,
    /// Whether another turn could do more without waiting.
    has_more: bool,
    /// A stop or a reload has begun.
    is_closing: bool,

    doors: peer::Doors,
    peers: SlotMap<PeerId, peer::Peer>,
    links: SlotMap<LinkKey, link::Link>,
    buffers: buffers::Buffers,
    claims: claims::Claims,
    instances: instances::Instances,
    inbound: inbound::Inbound,
    transactions: transactions::Transactions,
    consumers: SlotMap<ConsumerId, progress::Tracked>,
    progress: progress::Progress,
    queues: queue::Queues,
    taps: taps::Taps,
    writer: Writer,
    upkeep: upkeep::Upkeep,
}

/// Binds the listener's ports and reads its state. What it gives serves clients until the site closes.
pub(crate) async fn open(
    site: Site,
    settings: AmqpListener,
) -> Result<impl Future<Output = Result<(), EngineError>>, EngineError> {
    let doors = peer::Doors::open(&site, &settings).await?;
    let store = store::open(&site.host, &site.plan, &settings).await?;
    let (taps, now) = (taps::Taps::new(&site, settings.cluster), site.host.now());
    let instances = instances::Instances::new(&site, &settings).await;
    let gateway = Gateway {
        client: site.clients[settings.cluster].clone(),
        changes: store.watch(),
        store,
        now,
        now_ms: site.host.epoch_ms(),
        alarm: Alarm::default(),
        tasks: FuturesUnordered::new(),
        has_more: true,
        is_closing: false,
        doors,
        peers: SlotMap::default(),
        links: SlotMap::default(),
        buffers: buffers::Buffers::new(&site.plan.pipeline, &settings),
        claims: Default::default(),
        instances,
        inbound: Default::default(),
        transactions: Default::default(),
        consumers: SlotMap::default(),
        progress: Default::default(),
        queues: Default::default(),
        taps,
        writer: Writer::new(settings.limits.nesting),
        upkeep: upkeep::Upkeep::new(now),
        settings: Rc::new(settings),
        site,
    };
    Ok(gateway.run().map(Ok))
}

impl Gateway {
    async fn run(mut self) {
        while !(self.is_closing && self.peers.is_empty() && self.consumers.is_empty() && self.tasks.is_empty()) {
            if self.has_more {
                self.site.host.yield_now().await;
            }
            poll_fn(|context| if self.take_in(context) { Poll::Ready(()) } else { Poll::Pending }).await;
            self.turn();
        }
        self.publish_gauges();
    }

    /// Handles everything that has arrived, and says whether a turn is due.
    fn take_in(&mut self, context: &mut Context<'_>) -> bool {
        (self.now, self.now_ms) = (self.site.host.now(), self.site.host.epoch_ms());
        let mut any = self.alarm.poll(&*self.site.host, context);
        if !self.is_closing && self.site.closing.poll_unpin(context).is_ready() {
            self.begin_closing();
        }
        loop {
            // A task that has written to the store counts on its change being known here.
            while let Poll::Ready(Some(change)) = self.changes.poll_next_unpin(context) {
                any = true;
                self.handle_change(change);
            }
            let Poll::Ready(Some(sequel)) = self.tasks.poll_next_unpin(context) else { break };
            any = true;
            sequel(self);
        }
        any |= self.poll_doors(context) | self.poll_room(context) | self.poll_groups(context) | self.poll_taps(context);
        any | self.has_more
    }

    fn turn(&mut self) {
        self.has_more = false;
        self.keep_up();
        self.serve_peers();
        self.ship();
        self.tend_consumers();
        self.aim_taps();
        if self.is_closing {
            self.close_when_answered();
        }
    }

    fn handle_change(&mut self, change: store::Change) {
        match change.table {
            store::Table::Subscriptions => self.handle_subscription_change(&change),
            _ if change.key.starts_with(store::Presence::KEY_PREFIX) => self.instances.handle_change(change),
            _ => self.handle_claim_change(change),
        }
    }

    fn begin_closing(&mut self) {
        (self.is_closing, self.has_more) = (true, true);
        self.doors.shut();
        self.withdraw_presence();
    }

    /// No more credit is given and nothing more is delivered, so what is under way comes to an end.
    fn close_when_answered(&mut self) {
        if self.inbound.is_idle() && self.transactions.is_idle() {
            let open: Vec<_> =
                self.peers.iter().filter(|(_, peer)| !peer.connection.is_closed()).map(|(id, _)| id).collect();
            for id in open {
                self.close(
                    id,
                    weir_amqp::Error::new(
                        weir_amqp::condition::CONNECTION_FORCED,
                        "the server is stopping or reloading",
                    ),
                );
            }
        }
    }
}
