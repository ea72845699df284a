//! Runs one version of the pipeline, from its first partition to its last commit.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use weir_config::OnGap;
use weir_kafka::TopicPartition;

use super::crew::Crew;
use super::ending::{Ending, Reason};
use super::inlet::InletState;
use super::membership::{GroupEvent, Membership, Seat, Terms};
use super::sources::{self, Sources};
use super::startup::{Offsets, Prepared, prepare};
use super::units::{BALANCE_GAP, Contents, Unit, UnitKey};
use super::{Command, Control};
use crate::alarm::Alarm;
use crate::client::{Client, ClientError, Committed, Trouble};
use crate::commit::Committer;
use crate::host::Host;
use crate::inlet::{Feeds, check_listeners};
use crate::metrics::{Outage, SharedStatus};
use crate::plan::{Clients, Plan};
use crate::worker::{Grant, Notice, Order, UnitId};
use crate::{EngineError, ErrorKind};

/// Status is kept fresh even when nothing happens.
const TICK: Duration = Duration::from_millis(500);

pub enum Event {
    Worker(Notice),
    Group(GroupEvent),
}

/// What one of the session's own tasks came back with.
pub enum Outcome {
    Taken(Result<Vec<Grant>, ClientError>),
    Committed(Result<(), ClientError>),
    Refreshed(Result<(), ClientError>),
    OthersCommitted(Result<BTreeMap<TopicPartition, Committed>, ClientError>),
    MembershipEnded,
}

pub struct Session {
    pub(super) host: Rc<dyn Host>,
    pub(super) plan: Arc<Plan>,
    pub(super) clients: Clients,
    pub(super) status: SharedStatus,
    pub(super) alarm: Alarm,
    events: UnboundedReceiver<Event>,
    pub(super) tasks: FuturesUnordered<LocalBoxFuture<'static, Outcome>>,
    /// The next version of the pipeline, while it is being made ready. This one runs on meanwhile.
    successor: Option<LocalBoxFuture<'static, Result<Prepared, EngineError>>>,

    pub(super) sources: Sources,
    pub(super) starts: Option<Offsets>,
    pub(super) ends: Option<Offsets>,
    pub(super) next_refresh: Instant,
    is_refreshing: bool,

    pub(super) group: Option<Membership>,
    rejoins: UnboundedSender<()>,
    pub(super) is_assigned: bool,
    pub(super) committer: Committer,

    pub(super) crew: Crew,
    pub(super) feeds: Feeds,
    pub(super) inlet: InletState,
    pub(super) wanted: BTreeMap<UnitKey, Contents>,
    pub(super) units: BTreeMap<UnitId, Unit>,
    pub(super) units_changed: bool,
    pub(super) next_unit: u64,
    pub(super) is_taking: bool,
    pub(super) take_trouble: Trouble,
    /// When a transaction last failed, until one succeeds.
    pub(super) last_fenced: Option<Instant>,
    pub(super) moving: Option<(UnitKey, usize)>,
    next_balance: Instant,

    /// By CPU.
    pub(super) worker_outages: BTreeMap<usize, Vec<Outage>>,
    pub(super) missing_since_ms: Option<i64>,
    /// When to ask next how far other instances are; `None` while that is being asked.
    pub(super) next_census: Option<Instant>,
    pub(super) ending: Option<Ending>,
}

impl Session {
    pub fn new(
        control: &Control,
        Prepared { plan, clients, sources, starts, ends }: Prepared,
        seat: Rc<RefCell<Seat>>,
    ) -> Self {
        let ((sender, events), (rejoins, rejoin_requests)) = (unbounded(), unbounded());
        let (now, source) = (control.host.now(), clients[plan.pipeline.source.cluster].clone());
        let terms = Rc::new(Terms {
            group: plan.pipeline.name.clone(),
            session_timeout: plan.pipeline.source.session_timeout,
            instance_id: plan.pipeline.source.instance_id.clone(),
            sharing: plan.sharing(),
        });
        let for_group = sender.clone();
        // Control reads its events for as long as it runs the membership.
        let tell = Rc::new(move |event| drop(for_group.unbounded_send(Event::Group(event))));
        let group = Membership { terms, client: source.clone(), seat, tell };
        let mut session = Self {
            host: control.host.clone(),
            status: control.status.clone(),
            alarm: Alarm::default(),
            events,
            tasks: FuturesUnordered::new(),
            successor: None,
            sources,
            starts,
            ends,
            next_refresh: now + plan.pipeline.source.refresh,
            is_refreshing: false,
            group: plan.has_group().then_some(group),
            rejoins,
            is_assigned: !plan.has_group(),
            committer: Committer::new(source, plan.pipeline.name.clone(), plan.authority()),
            crew: Crew::new(plan.clone(), control.platform.clone(), sender),
            feeds: control.feeds.clone(),
            inlet: InletState::Closed,
            wanted: BTreeMap::new(),
            units: BTreeMap::new(),
            units_changed: false,
            next_unit: 0,
            is_taking: false,
            take_trouble: Trouble::default(),
            last_fenced: None,
            moving: None,
            next_balance: now + BALANCE_GAP,
            worker_outages: BTreeMap::new(),
            missing_since_ms: None,
            next_census: Some(now),
            ending: None,
            plan,
            clients,
        };
        session.subscribe();
        match session.group.clone() {
            Some(group) => session.start(group.run(rejoin_requests).map(|()| Outcome::MembershipEnded)),
            None => session.choose_units(),
        }
        session
    }

    /// Gives the next version of the pipeline, if the session ended to make way for one.
    pub async fn run(mut self, commands: &mut UnboundedReceiver<Command>) -> Result<Option<Prepared>, EngineError> {
        loop {
            let now = self.host.now();
            self.tend(now);
            if let Some(ending) = self.take_ending(now) {
                return self.conclude(ending).await;
            }
            self.alarm.set(now + TICK);
            poll_fn(|context| if self.take_in(commands, context) { Poll::Ready(()) } else { Poll::Pending }).await;
        }
    }

    pub(super) fn source(&self) -> &Rc<Client> {
        &self.clients[self.plan.pipeline.source.cluster]
    }

    pub(super) fn start(&self, task: impl Future<Output = Outcome> + 'static) {
        self.tasks.push(task.boxed_local());
    }

    pub(super) fn rejoin(&self) {
        // Without a group there is nobody to ask.
        let _ = self.rejoins.unbounded_send(());
    }

    /// Handles one thing that has arrived, if there is one. Events go first, so that a lost seat is known before
    /// anything else is done in its name.
    fn take_in(&mut self, commands: &mut UnboundedReceiver<Command>, context: &mut Context<'_>) -> bool {
        use futures::stream::FusedStream;
        if let Poll::Ready(Some(event)) = self.events.poll_next_unpin(context) {
            self.handle_event(event);
        } else if let Poll::Ready(Some(outcome)) = self.tasks.poll_next_unpin(context) {
            self.handle_outcome(outcome);
        } else if !commands.is_terminated()
            && let Poll::Ready(command) = commands.poll_next_unpin(context)
        {
            self.obey(command);
        } else if let Some(Poll::Ready(prepared)) =
            self.successor.as_mut().map(|successor| successor.poll_unpin(context))
        {
            self.successor = None;
            match prepared {
                Ok(prepared) => self.end(Reason::Reload(Box::new(prepared))),
                Err(error) => self.status.refuse_reload(error),
            }
        } else {
            return self.alarm.poll(&*self.host, context);
        }
        while let Ok(event) = self.events.try_recv() {
            self.handle_event(event);
        }
        true
    }

    fn obey(&mut self, command: Option<Command>) {
        match command {
            Some(Command::Reload(_)) if self.ends.is_some() => {
                self.status
                    .refuse_reload(EngineError::new(ErrorKind::Setup, "a run that stops by itself is not reloaded"));
            }
            Some(Command::Reload(pipeline)) => {
                let (host, platform, running) = (self.host.clone(), self.crew.platform.clone(), self.plan.clone());
                let successor = async move {
                    check_listeners(&host, &running.pipeline.listeners, &pipeline.listeners).await?;
                    prepare(host, platform, pipeline, running.extent, Some(running)).await
                };
                self.successor = Some(successor.boxed_local());
            }
            Some(Command::Stop) if self.ending.as_ref().is_some_and(Ending::is_stop) => self.hurry(),
            Some(Command::Stop) | None => self.end(Reason::Stop),
        }
    }

    pub(super) async fn next_event(&mut self) -> Option<Event> {
        self.events.next().await
    }

    pub(super) fn handle_event(&mut self, event: Event) {
        match event {
            Event::Worker(Notice::Report(report)) => self.handle_report(*report),
            Event::Worker(Notice::Halt(error)) => self.halt(error),
            Event::Worker(Notice::TopicReplaced) => self.next_refresh = self.host.now(),
            Event::Worker(Notice::InletOpened) => self.handle_inlet_opened(),
            Event::Worker(Notice::InletClosed) => self.inlet = InletState::Closed,
            Event::Worker(Notice::Exited) => self.crew.alive -= 1,
            Event::Group(GroupEvent::Assigned) => {
                // Commits that the rebalance refused need not wait any longer.
                self.committer.trouble.clear();
                let before: usize = self.wanted.values().map(Vec::len).sum();
                self.choose_units();
                let partitions: usize = self.wanted.values().map(Vec::len).sum();
                if !std::mem::replace(&mut self.is_assigned, true) || partitions != before {
                    tracing::info!(partitions, "the group has assigned partitions");
                }
            }
            Event::Group(GroupEvent::Confirmed) => {
                if let Some(confirmed) = self.group.as_ref().and_then(|group| group.seat.borrow().confirmed) {
                    self.crew.extend_lease(confirmed + self.plan.pipeline.source.session_timeout);
                }
            }
            Event::Group(GroupEvent::Lost) => self.drop_everything(),
            Event::Group(GroupEvent::Failed(error)) => {
                self.halt(error.into());
                self.drop_everything();
            }
        }
    }

    /// The group no longer counts us, so nothing more is sent or committed for what we held.
    fn drop_everything(&mut self) {
        if !self.units.is_empty() {
            let loss = "the group has dropped this instance; what it had not committed will be read again";
            // A stop that could not commit is not a clean one.
            if self.ending.as_ref().is_some_and(Ending::is_stop) {
                self.halt(EngineError::new(ErrorKind::Cluster, loss));
            } else {
                tracing::warn!("{loss}");
            }
        }
        self.crew.dismiss();
        if self.inlet == InletState::Open {
            self.inlet = InletState::Closing;
        }
        for (partition, _) in std::mem::take(&mut self.units).values().flat_map(|unit| &unit.contents) {
            self.committer.forget(partition);
        }
        self.wanted.clear();
        self.is_assigned = false;
        self.status.lock().partitions.clear();
    }

    fn handle_outcome(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Taken(grants) => self.handle_taken(grants),
            Outcome::Committed(result) => self.handle_committed(result),
            Outcome::Refreshed(result) => self.handle_refreshed(result),
            Outcome::OthersCommitted(committed) => self.handle_census(committed),
            Outcome::MembershipEnded => {}
        }
    }

    pub(super) fn handle_committed(&mut self, result: Result<(), ClientError>) {
        match &result {
            Ok(()) => self.status.lock().commits += 1,
            Err(error) => {
                self.status.lock().commits_failed += 1;
                if error.is_fatal() {
                    self.halt(error.clone().into());
                    self.hurry();
                } else if error.is(weir_kafka::Class::Refresh) {
                    self.next_refresh = self.host.now();
                }
            }
        }
        self.committer.handle_result(result);
    }

    fn handle_refreshed(&mut self, result: Result<(), ClientError>) {
        self.is_refreshing = false;
        if let Err(error) = result {
            return if error.is_fatal() {
                self.halt(error.into())
            };
        }
        self.crew.tell_all(|| Order::Refresh);
        let (before, source) = (self.sources.clone(), self.source().clone());
        let replaced = self.sources.update(&self.plan.pipeline, &source.view());
        if self.sources == before {
            return;
        }
        for topic in replaced {
            self.status.lock().counters.gaps += 1;
            let loss = format!(
                "gap in topic {topic:?}: it was deleted and created again, so the offsets of every partition start anew"
            );
            match self.plan.pipeline.source.on_gap {
                OnGap::Halt => self.halt(EngineError::new(
                    ErrorKind::Gap,
                    format_args!("{loss}; start Weir again to read the new topic from its start"),
                )),
                OnGap::Resume => tracing::error!("{loss}; going on from its start"),
            }
        }
        if let Err(error) = self.sources.refuse_loops(&self.plan) {
            self.halt(error.into());
        }
        for (partition, id) in self.units.values().flat_map(|unit| &unit.contents) {
            if self.sources.topic_id(partition) != Some(*id) {
                self.committer.forget(partition);
            }
        }
        self.subscribe();
        self.rejoin();
        if self.is_assigned {
            self.choose_units();
        }
    }

    fn subscribe(&self) {
        if let Some(group) = &self.group {
            let mut seat = group.seat.borrow_mut();
            (seat.topics, seat.partition_count) = (self.sources.names(), self.sources.topic_ids().len() as u32);
        }
    }

    /// Starts whatever is due.
    fn tend(&mut self, now: Instant) {
        if now >= self.next_refresh && !self.is_refreshing {
            // A named topic that has been deleted is likely to be back soon.
            let gap = self.plan.pipeline.source.refresh;
            let gap = if self.missing_since_ms.is_some() { gap.min(Duration::from_secs(1)) } else { gap };
            (self.next_refresh, self.is_refreshing) = (now + gap, true);
            let (plan, source, known) = (self.plan.clone(), self.source().clone(), self.sources.names());
            self.start(
                async move { Outcome::Refreshed(sources::refresh_doubting(&plan.pipeline, &source, &known).await) },
            );
        }
        if now >= self.next_balance {
            self.next_balance = now + BALANCE_GAP;
            if self.group.is_some() {
                self.balance();
            }
        }
        self.end_if_finished(now);
        self.reconcile(now);
        self.reconcile_inlet();
        let member = self.group.as_ref().map(|group| group.seat.borrow().member.clone());
        if let Some(commit) = member.and_then(|member| self.committer.start(member, now, &mut self.alarm)) {
            self.start(commit.map(Outcome::Committed));
        }
        self.publish_outages();
    }
}
