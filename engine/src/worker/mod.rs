//! One pinned core. It alone owns its lanes, connections, producers, buffers and counters, and one loop changes them:
//! source → lane → router → sink → settled tickets → what is safe.

mod dispatch;
mod intake;
mod letters;
mod message;
mod parking;
mod report;
mod routing;
mod settle;
mod shard;
mod windows;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use slotmap::SecondaryMap;

pub use letters::{BadRecord, LETTER_HEADERS, Letters, Stage, letter_headers, letter_numbers};
pub use message::{Grant, LaneReport, Notice, Order, Report, UnitId};
use parking::Parking;
use routing::Routing;
use shard::{Shard, ShardEvent};
use windows::Windows;
use wiring::Wiring;
pub use wiring::{HeaderList, RouteWire, body_of, record_of, route_view};

use crate::checkpoint::Position;
use crate::client::ClientError;
use crate::host::Host;
use crate::lane::{Flow, Lane, LaneId, Lanes};
use crate::memory::Budget;
use crate::plan::Plan;
use crate::sink::{Pace, ProducerId, Sink};
use crate::source::Fetcher;
use crate::state::windows::Intake;

/// How often positions go to control, which commits them at once.
const REPORT_GAP: Duration = Duration::from_millis(250);

type Wirings = SecondaryMap<LaneId, Wiring>;

/// What a worker is started with.
pub struct Brief {
    pub plan: Arc<Plan>,
    pub cpu: usize,
    pub memory_bytes: usize,
    pub orders: UnboundedReceiver<Order>,
    pub notify: Box<dyn Fn(Notice) + Send>,
}

pub struct Worker {
    host: Rc<dyn Host>,
    cpu: usize,
    orders: UnboundedReceiver<Order>,
    notify: Box<dyn Fn(Notice) + Send>,
    budget: Budget,

    lanes: Lanes,
    wirings: Wirings,
    units: BTreeMap<UnitId, Vec<LaneId>>,
    draining: BTreeSet<UnitId>,
    shards: BTreeMap<UnitId, Shard>,

    fetcher: Fetcher,
    /// Its lanes have no reader in `fetcher`, and are in no unit.
    intake: Option<Box<intake::Intake>>,
    routing: Routing,
    windows: Windows,
    parking: Parking,
    letters: Letters,
    sink: Sink,
    /// By cluster: the producer for all that is written outside transactions.
    producers: Vec<ProducerId>,
    transactions: FuturesUnordered<LocalBoxFuture<'static, ShardEvent>>,
    /// By route: how many records in a row its targets have refused.
    refusal_streaks: Vec<u64>,

    lease: Option<Instant>,
    next_report: Instant,
    /// What the next report has to say of units that are gone.
    ended: Vec<(UnitId, Option<ClientError>)>,
    ended_lanes: Vec<LaneReport>,
    is_halting: bool,
    is_dismissed: bool,
}

impl Worker {
    pub fn new(host: Rc<dyn Host>, Brief { plan, cpu, memory_bytes, orders, notify }: Brief) -> Self {
        let budget = Budget::new(memory_bytes);
        let routing = Routing::new(&plan);
        let clients = plan.clients(&host, &budget.input.pool.shown_to(plan.source_audience(&routing.router)));
        let fetcher = Fetcher::new(
            plan.pipeline.source.on_gap,
            clients[plan.pipeline.source.cluster].clone(),
            budget.input.clone(),
        );
        let mut sink = Sink::new(plan.clone(), clients, budget.output.pool.clone(), host.now());
        Self {
            cpu,
            orders,
            notify,
            parking: Parking::new(&host, &plan, budget.input.bytes_max / 4),
            budget,
            lanes: Lanes::default(),
            wirings: Wirings::new(),
            units: BTreeMap::new(),
            draining: BTreeSet::new(),
            shards: BTreeMap::new(),
            fetcher,
            intake: None,
            routing,
            windows: Windows::default(),
            letters: Letters::new(&plan),
            producers: (0..plan.pipeline.clusters.len()).map(|cluster| sink.add_producer(cluster, None)).collect(),
            sink,
            transactions: FuturesUnordered::new(),
            refusal_streaks: vec![0; plan.pipeline.routes.len()],
            lease: None,
            next_report: host.now(),
            ended: Vec::new(),
            ended_lanes: Vec::new(),
            is_halting: false,
            is_dismissed: false,
            host,
        }
    }

    pub async fn run(mut self) {
        let mut has_more = false;
        loop {
            if has_more {
                self.host.yield_now().await;
            }
            poll_fn(|context| if self.take_in(context) || has_more { Poll::Ready(()) } else { Poll::Pending }).await;
            if self.is_dismissed {
                return self.exit().await;
            }
            has_more = self.settle();
            // The next fetch goes out before this one is routed, so that the broker works while we do.
            if self.fetch() && self.lanes.values().any(|lane| lane.backlog() > 1) {
                self.host.yield_now().await;
            }
            has_more |= self.turn();
        }
    }

    /// Handles everything that has arrived, and says whether there was anything.
    fn take_in(&mut self, context: &mut Context<'_>) -> bool {
        (self.sink.shared.now, self.sink.shared.now_ms) = (self.host.now(), self.host.epoch_ms());
        let mut any = self.sink.shared.alarm.poll(&*self.host, context);
        while !self.is_dismissed
            && let Poll::Ready(order) = self.orders.poll_next_unpin(context)
        {
            any = true;
            self.obey(order);
        }
        while let Poll::Ready(Some(event)) = self.transactions.poll_next_unpin(context) {
            any = true;
            self.handle_shard_event(event);
        }
        any |= self.parking.poll_answers(&mut self.lanes, &self.sink.shared, context);
        self.sink.relays.is_muted = self.lease.is_some_and(|until| self.sink.shared.now >= until);
        any | self.poll_inlet(context)
            | self.sink.poll_answers(context)
            | self.fetcher.poll_answers(&mut self.lanes, context)
    }

    fn fetch(&mut self) -> bool {
        self.fetcher.ask(&self.lanes, self.sink.shared.now, &mut self.sink.shared.alarm)
    }

    /// Routes, sends and reports. Says whether another turn could do more without waiting.
    fn turn(&mut self) -> bool {
        let used_bytes = self.budget.input.pool.used_bytes();
        let mut has_more = self.route() | self.tend_windows();
        self.hold_open_batches();
        if self.lease.is_none_or(|until| self.host.now() < until) {
            self.sink.send(self.pace(has_more));
            has_more |= self.settle() | self.transact();
        }
        has_more |= self.parking.tend(&self.lanes, &mut self.routing.router, &mut self.sink.shared);
        self.end_drained_units();
        self.pass_on_halts();
        has_more |= self.tend_inlet();
        if self.sink.shared.now >= self.next_report || !self.ended.is_empty() {
            self.set_stalled_lanes_aside();
            self.report();
            self.next_report = self.sink.shared.now + REPORT_GAP;
        }
        self.sink.shared.alarm.set(self.next_report);
        // Records that no route chose free their memory at once, and no answer will come to say so.
        has_more || (self.budget.input.pool.used_bytes() < used_bytes && self.fetcher.is_held_back)
    }

    /// A batch for a collector ends with its chunk, and so a stop first finishes that. Under a rate limit this could take
    /// too long, and batches end with each turn.
    fn hold_open_batches(&mut self) {
        let is_limited = self.routing.is_limited();
        self.sink.relays.hold(|origin| {
            let Some(lane) = self.lanes.get_mut(origin.lane).filter(|_| !is_limited) else { return false };
            let is_mid_chunk = lane.next_to_route().is_some_and(|(chunk, _)| chunk == origin.chunk);
            lane.mid_forward |= is_mid_chunk;
            is_mid_chunk
        });
    }

    fn pace(&self, has_more: bool) -> Pace {
        let is_held_back = self.fetcher.is_held_back || self.intake.as_ref().is_some_and(|intake| intake.is_pressed());
        if !self.draining.is_empty() || self.budget.output.is_under_pressure() || is_held_back {
            Pace::Flush
        } else if has_more || self.fetcher.is_behind {
            Pace::Behind
        } else {
            Pace::CaughtUp
        }
    }

    fn obey(&mut self, order: Option<Order>) {
        match order {
            Some(Order::Take(grants)) => grants.into_iter().for_each(|grant| self.take(grant)),
            Some(Order::Drain(unit)) => {
                if let Some(lanes) = self.units.get(&unit) {
                    lanes.iter().for_each(|&id| self.lanes[id].flow = Flow::Closed);
                    self.draining.insert(unit);
                }
            }
            Some(Order::Lease(until)) => self.lease = Some(until),
            Some(Order::Refresh) => self.sink.shared.clients.iter().for_each(|client| client.refresh_soon()),
            Some(Order::OpenInlet { feeds, listens }) => self.open_inlet(feeds, listens),
            Some(Order::CloseInlet) => self.intake.iter_mut().for_each(|intake| intake.begin_closing()),
            None => self.is_dismissed = true,
        }
    }

    fn take(&mut self, Grant { unit, lanes, transactor }: Grant) {
        let plan = self.sink.shared.plan.clone();
        let shard = plan.transaction_cluster().map(|cluster| (cluster, self.sink.add_producer(cluster, transactor)));
        self.shards.extend(shard.map(|(_, producer)| (unit, Shard::new(producer))));
        let producer_on = |cluster: usize| match shard {
            Some((target, producer)) if plan.is_same_cluster(target, cluster) => producer,
            _ => self.producers[cluster],
        };
        for mut start in lanes {
            let seat = (start.partition.clone(), unit);
            let intake = plan.ledger().map(|ledger| Intake::new(&ledger, seat, start.position, &start.windows));
            let position = intake.as_ref().and_then(Intake::rewound).or(start.position);
            let mut lane = Lane::new(start.partition.clone(), position, self.sink.shared.now);
            lane.flow = if self.is_halting { Flow::Closed } else { Flow::Open };
            let id = self.lanes.insert(lane);
            let is_chosen = |route: usize| !plan.pipeline.routes[route].is_direct;
            self.wirings
                .insert(id, Wiring::new(unit, &start, &self.routing.router, &mut self.sink, producer_on, is_chosen));
            self.letters.add_source(&start.partition.topic);
            self.routing.add(id);
            self.routing.intakes.extend(intake.map(|intake| (id, intake)));
            start.position = position;
            self.fetcher.add(id, start);
            self.units.entry(unit).or_default().push(id);
        }
    }

    fn end_drained_units(&mut self) {
        let is_drained = |unit: &&UnitId| {
            self.units[*unit].iter().all(|&id| self.lanes[id].is_settled() && !self.is_uncommitted(id))
                && !self.windows.is_emitting()
                && self.shards.get(*unit).is_none_or(Shard::is_clean)
        };
        let drained: Vec<_> = self.draining.iter().filter(is_drained).copied().collect();
        drained.into_iter().for_each(|unit| self.end_unit(unit, None));
    }

    fn end_unit(&mut self, unit: UnitId, failure: Option<ClientError>) {
        for id in self.units.remove(&unit).unwrap_or_default() {
            let report = self.lane_report(id);
            self.remove_lane(id, report.safe);
            self.ended_lanes.push(report);
        }
        self.shards.remove(&unit).and_then(|shard| self.sink.producers.remove(shard.producer));
        self.draining.remove(&unit);
        self.ended.push((unit, failure));
    }

    /// The records from `kept` on will come again.
    fn remove_lane(&mut self, id: LaneId, kept: Option<Position>) {
        self.parking.remove(id, kept, &self.sink.shared.plan);
        self.routing.remove(id);
        self.fetcher.readers.remove(id);
        self.wirings.remove(id);
        self.lanes.remove(id);
    }

    fn pass_on_halts(&mut self) {
        if std::mem::take(&mut self.fetcher.topic_replaced) {
            (self.notify)(Notice::TopicReplaced);
        }
        let halt = self.sink.shared.halt.take().or(self.fetcher.halt.take());
        if let Some(error) = halt.filter(|_| !self.is_halting) {
            self.is_halting = true;
            self.lanes.values_mut().for_each(|lane| lane.flow = Flow::Closed);
            (self.notify)(Notice::Halt(error));
        }
    }

    fn set_stalled_lanes_aside(&mut self) {
        for (id, lane) in &mut self.lanes {
            if lane.is_stalled(self.sink.shared.now) && lane.give_up_frames(&self.budget.input.pool) {
                self.sink.follow_copies(id, lane);
                self.routing.let_go_of(id);
            }
        }
    }

    /// Stops at once. What is under way may or may not arrive, and nothing that is reported depends on it.
    async fn exit(mut self) {
        self.settle();
        self.end_emission();
        self.close_inlet();
        self.transactions.clear();
        let open: Vec<_> = self.shards.iter().filter(|(_, shard)| !shard.is_clean()).map(|(&unit, _)| unit).collect();
        for unit in open {
            self.abort(unit, ClientError::passing("the worker was dismissed"));
        }
        let units: Vec<_> = self.units.keys().copied().collect();
        units.into_iter().for_each(|unit| self.end_unit(unit, None));
        self.report();
        self.sink.shared.clients.iter().for_each(|client| client.hang_up(crate::client::Purpose::Produce));
        while self.transactions.next().await.is_some() {}
        self.sink.relays.close().await;
        (self.notify)(Notice::Exited);
    }
}
