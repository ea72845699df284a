//! Writes records to target partitions, and says what became of each.

mod diversions;
mod parcel;
mod placement;
mod producer;
mod queue;
mod relay;
mod target;
mod verdict;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use slotmap::SlotMap;
use weir_config::OnOutage;
use weir_kafka::batch::{Body, Codec, Compressor};

use diversions::Diversions;
pub use placement::{Placement, Placer, Provenance};
use producer::Answer;
pub use producer::{Producer, ProducerId};
pub use relay::{RelayWire, Relays};
pub use target::TargetId;

use crate::alarm::Alarm;
use crate::client::{ClientError, Trouble};
use crate::commit::Transactor;
use crate::lane::{Cargo, Lane, LaneId, Origin, Ticket};
use crate::memory::Pool;
use crate::metrics::{Counters, Outage, Subject};
use crate::plan::{Clients, Plan};
use crate::route::{Failure, FailureKind};
use crate::{EngineError, ErrorKind};

/// One record to write.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub origin: Origin,
    /// Its offset in the source.
    pub offset: i64,
    pub timestamp: i64,
    pub body: Body<'a>,
    pub placement: Placement,
    pub codec: Codec,
}

impl Item<'_> {
    #[inline]
    fn ticket(&self) -> Ticket {
        Ticket::single(self.origin, self.offset, self.body.bytes())
    }
}

/// How a ticket comes back.
pub enum Settlement {
    /// All in-sync replicas have the records.
    Written(Ticket),
    /// The record, for the ticket has only one, will never be written here.
    Failed(Ticket, Failure),
    /// The records are not to be sent, because the pipeline is halting.
    Abandoned(Ticket),
}

impl Settlement {
    pub fn ticket(&self) -> &Ticket {
        let (Self::Written(ticket) | Self::Failed(ticket, _) | Self::Abandoned(ticket)) = self;
        ticket
    }

    fn outage(ticket: Ticket, cause: &ClientError) -> Self {
        Self::Failed(ticket, Failure { kind: FailureKind::Outage, message: cause.to_string() })
    }
}

/// Whether waiting would make batches larger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Behind,
    CaughtUp,
    Flush,
}

/// All of a worker's producers.
pub struct Sink {
    pub producers: SlotMap<ProducerId, Producer>,
    pub relays: Relays,
    pub shared: Shared,
}

/// What the producers have in common, and what they leave for the worker.
pub struct Shared {
    pub plan: Arc<Plan>,
    pub clients: Clients,
    /// The time of the worker's current turn.
    pub now: Instant,
    pub now_ms: i64,
    pub alarm: Alarm,
    pub counters: Counters,
    pub settlements: Vec<Settlement>,
    pub diversions: Diversions,
    /// Records that failed, each with its lane and offset, where a feeder waits to hear of that.
    pub rejections: Vec<(LaneId, i64, Failure)>,
    /// The first reason to stop the pipeline.
    pub halt: Option<EngineError>,
    /// Whether any route does more than pause in an outage.
    acts_on_outages: bool,
    output: Pool,
    compressor: Compressor,
    tasks: FuturesUnordered<LocalBoxFuture<'static, (ProducerId, Answer)>>,
}

impl Sink {
    pub fn new(plan: Arc<Plan>, clients: Clients, output: Pool, now: Instant) -> Self {
        let relays = Relays::new(&plan.pipeline, &clients[0].host);
        let shared = Shared {
            clients,
            now,
            now_ms: 0,
            alarm: Alarm::default(),
            counters: Counters::new(&plan.pipeline),
            settlements: Vec::new(),
            diversions: Diversions::default(),
            rejections: Vec::new(),
            halt: None,
            acts_on_outages: plan.pipeline.routes.iter().any(|route| route.on_outage != OnOutage::Pause),
            output,
            compressor: Compressor::default(),
            tasks: FuturesUnordered::new(),
            plan,
        };
        Self { producers: SlotMap::default(), relays, shared }
    }

    /// With a `transactor` the producer writes only in its transactions; without, it is idempotent.
    pub fn add_producer(&mut self, cluster: usize, transactor: Option<Transactor>) -> ProducerId {
        let client = self.shared.clients[cluster].clone();
        let pool = self.shared.output.shown_to(self.shared.plan.audience([cluster]));
        self.producers.insert_with_key(|id| Producer::new(id, cluster, client, pool, transactor))
    }

    /// Takes in the answers that have arrived, and says whether there were any.
    pub fn poll_answers(&mut self, context: &mut Context<'_>) -> bool {
        let mut any = false;
        while let Poll::Ready(Some((id, answer))) = self.shared.tasks.poll_next_unpin(context) {
            any = true;
            if let Some(producer) = self.producers.get_mut(id) {
                producer.handle(answer, &mut self.shared);
            }
        }
        any | self.relays.poll(&mut self.shared, context)
    }

    /// Sends all that is due.
    pub fn send(&mut self, pace: Pace) {
        self.producers.values_mut().for_each(|producer| producer.send(pace, &mut self.shared));
        self.relays.send(&mut self.shared);
    }

    /// Points the batches that were forwarded from a lane at its own copies of them.
    pub fn follow_copies(&mut self, id: LaneId, lane: &Lane) {
        for (batch, manifest) in self.producers.values_mut().flat_map(Producer::parcels_mut) {
            let chunk = manifest
                .forwarded_from()
                .filter(|origin| origin.lane == id)
                .and_then(|origin| lane.chunk(origin.chunk));
            if let Some(copy) = chunk.and_then(|chunk| chunk.batch.as_ref()) {
                batch.payload = copy.payload.clone();
            }
        }
    }

    pub fn outages(&self) -> impl Iterator<Item = Outage> {
        self.producers
            .values()
            .flat_map(Producer::outages)
            .chain(self.relays.outages())
            .chain(self.shared.diversions.outages(self.shared.now))
    }
}

impl Shared {
    fn start(&mut self, producer: ProducerId, task: impl Future<Output = Answer> + 'static) {
        self.tasks.push(task.map(move |answer| (producer, answer)).boxed_local());
    }

    pub fn halt(&mut self, error: impl Into<EngineError>) {
        self.halt.get_or_insert_with(|| error.into());
    }

    fn note_failure(&mut self, cluster: usize, trouble: &mut Trouble, error: ClientError) {
        let was_exhausted = trouble.is_exhausted();
        self.clients[cluster].learn_from(&error);
        trouble.note(&self.clients[cluster], error);
        let counters = &mut self.counters.clusters[cluster];
        counters.retries += 1;
        counters.retries_exhausted += u64::from(trouble.is_exhausted() && !was_exhausted);
    }

    fn on_outage(&self, ticket: &Ticket) -> OnOutage {
        match ticket.origin.cargo {
            Cargo::Routed(route) => self.plan.pipeline.routes[route].on_outage,
            Cargo::Letter(route) | Cargo::Result(route)
                if self.plan.pipeline.routes[route].on_outage == OnOutage::Halt =>
            {
                OnOutage::Halt
            }
            Cargo::Letter(_) | Cargo::Result(_) | Cargo::Checkpoint | Cargo::Own => OnOutage::Pause,
        }
    }

    /// Halts if the route of any of these stuck tickets asks for that, and says whether one did.
    fn halt_on_outage<'a>(&mut self, mut tickets: impl Iterator<Item = &'a Ticket>, cause: &ClientError) -> bool {
        let ticket = tickets.find(|ticket| self.on_outage(ticket) == OnOutage::Halt);
        let Some(Subject::Route(route)) = ticket.map(subject_of) else { return false };
        let name = &self.plan.pipeline.routes[route].name;
        let message = format!("route {name:?} has used up [retry], and has `on_outage = \"halt\"`: {cause}");
        self.halt(EngineError::new(ErrorKind::Halt, message));
        true
    }
}

fn subject_of(ticket: &Ticket) -> Subject {
    match ticket.origin.cargo {
        Cargo::Routed(route) | Cargo::Letter(route) | Cargo::Result(route) => Subject::Route(route),
        Cargo::Checkpoint => Subject::Offsets,
        Cargo::Own => Subject::Listener,
    }
}
