//! Sends dead letters through today's rules, to the route on which each failed.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use weir_config::Pipeline;
use weir_dsl::Output;
use weir_kafka::batch::{Codec, Decoder, RecordView, encode_body};
use weir_kafka::{Code, TopicPartition};

use super::{Letter, letter_logs};
use crate::checkpoint::{Key, Selection};
use crate::client::ClientError;
use crate::control::connect_with_caches;
use crate::host::Host;
use crate::inspect::caches::Asker;
use crate::inspect::{block_on, platform};
use crate::lane::{Cargo, LaneId, Origin};
use crate::memory::Pool;
use crate::plan::{Clients, Plan, TopicRole, prepare_topic};
use crate::route::{Failure, Outlet, Router, Sample};
use crate::sink::{Pace, ProducerId, Provenance, Settlement, Sink};
use crate::worker::{BadRecord, HeaderList, Letters, RouteWire, Stage, route_view};
use crate::{EngineError, ErrorKind, Extent};

const IDLE_OUTPUT_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Default)]
pub struct Replay {
    pub selection: Selection,
    /// Write and commit nothing.
    pub dry_run: bool,
    /// Write to a compacted topic too, where an old record replaces any newer one of its key.
    pub allow_stale: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    pub delivered: u64,
    /// Today's rules do not choose them.
    pub filtered: u64,
    /// They fail again. Each has a new letter, which the next replay takes.
    pub failed: u64,
}

/// Replays, at least once, the letters that no earlier replay has taken.
pub fn replay_letters(pipeline: &Pipeline, replay: Replay) -> Result<Replayed, EngineError> {
    let pipeline = Arc::new(pipeline.clone());
    block_on(async move |host| {
        let (version, clusters) = ((pipeline.clone(), Extent::UntilEnd), Plan::used_clusters(&pipeline));
        let (plan, clients) = connect_with_caches(&host, version, clusters, &*platform()?, None).await?;
        let asker = Asker::new(&host, &plan, &clients);
        let (letterbox, mut decoder) = (&clients[pipeline.dlq.cluster], Decoder::default());
        let logs = letter_logs(&plan, &clients).await?;
        let aggregates = |name: &str| pipeline.aggregates().any(|(route, _)| pipeline.routes[route].name == name);
        let is_chosen = |letter: &Letter| !letter.is_replayed && replay.selection.takes(&letter.route, &letter.kind);
        // A batch that never became records has failed on no route.
        let is_due = |letter: &Letter| is_chosen(letter) && !letter.route.is_empty() && !aggregates(&letter.route);
        let mut windowed = 0;

        // A first pass finds all that speaks against the replay, before anything is written.
        let mut rehearsal = Rehearsal::new(&plan, host.epoch_ms());
        for (log, mark) in &logs {
            let mut reader = log.reader(letterbox);
            while !reader.is_finished() {
                let mut page = Vec::new();
                reader.read(&mut decoder, |view| page.extend(Letter::parse(&view, mark).filter(is_chosen))).await?;
                windowed += page.iter().filter(|letter| !is_due(letter)).count();
                for letter in page.iter().filter(|letter| is_due(letter)) {
                    asker
                        .prepare(&mut rehearsal.router, &letter.record, rehearsal.now_ms, &selection(&plan, letter))
                        .await?;
                    rehearsal.take(letter);
                }
            }
        }
        if windowed > 0 {
            tracing::warn!(
                letters = windowed,
                "those of routes that aggregate are not replayed: no record can be added to a result"
            );
        }
        rehearsal.check(&clients, replay.allow_stale).await?;
        if replay.dry_run || rehearsal.counts == Replayed::default() {
            return Ok(rehearsal.counts);
        }

        let marks = TopicPartition::new(pipeline.checkpoints_topic(), 0);
        letterbox
            .persist(async || {
                Ok(prepare_topic(&plan, &clients, pipeline.dlq.cluster, &marks.topic, &TopicRole::Checkpoints).await?)
            })
            .await?;
        let mut courier = Courier::new(host, &plan, &clients);
        for (log, mut mark) in logs {
            let mut reader = log.reader(letterbox);
            while !reader.is_finished() {
                let mut page = Vec::new();
                reader.read(&mut decoder, |view| page.extend(Letter::parse(&view, &mark).filter(is_due))).await?;
                if !page.is_empty() {
                    courier.deliver(&page, &asker).await?;
                    mark.advance(&replay.selection, reader.position());
                    let (key, value) = (Key::replay(&log.partition).encode(), mark.to_value());
                    letterbox
                        .persist(async || letterbox.write_record(&marks, key.as_bytes(), value.as_bytes()).await)
                        .await?;
                }
            }
        }
        Ok(courier.counts)
    })
}

fn selection(plan: &Plan, letter: &Letter) -> Vec<bool> {
    plan.pipeline.routes.iter().map(|route| route.name == letter.route).collect()
}

/// Runs one letter's source record through its route. `None` if the pipeline no longer has that route.
fn route_letter(
    router: &mut Router,
    plan: &Plan,
    letter: &Letter,
    now_ms: i64,
    mut take: impl FnMut(usize, &RecordView<'_>, Result<&Output<'_>, Failure>),
) -> Option<()> {
    struct Relay<'a, F>(&'a RecordView<'a>, F);
    impl<F: FnMut(usize, &RecordView<'_>, Result<&Output<'_>, Failure>)> Outlet for Relay<'_, F> {
        fn write(&mut self, route: usize, output: &Output<'_>) {
            self.1(route, self.0, Ok(output));
        }

        fn aggregate(&mut self, _: usize, _: &Sample) {
            unreachable!("the letters of a route that aggregates are never due");
        }

        fn fail(&mut self, route: usize, failure: Failure) {
            self.1(route, self.0, Err(failure));
        }
    }
    let selected = selection(plan, letter);
    selected.contains(&true).then(|| {
        with_view(letter, |view| {
            route_view(
                router,
                (&letter.source, view),
                &mut HeaderList::new(),
                now_ms,
                &selected,
                &mut Relay(view, &mut take),
            )
        });
    })
}

fn with_view<T>(Letter { record, .. }: &Letter, visit: impl FnOnce(&RecordView<'_>) -> T) -> T {
    let (headers, mut body) = (record.headers.iter().map(|(name, value)| (&name[..], value.as_deref())), Vec::new());
    encode_body(&mut body, record.key.as_deref(), record.value.as_deref(), headers);
    visit(&RecordView::from_body(record.offset, record.timestamp, &body).expect("it was just encoded"))
}

/// What a replay would do.
struct Rehearsal<'a> {
    plan: &'a Plan,
    router: Router,
    now_ms: i64,
    counts: Replayed,
    /// Each target's cluster and name, and the source topic that it would be created like.
    targets: BTreeSet<(usize, String, Option<Arc<str>>)>,
    unknown_route: Option<String>,
}

impl<'a> Rehearsal<'a> {
    fn new(plan: &'a Plan, now_ms: i64) -> Self {
        Self {
            plan,
            router: Router::with_caches(&plan.pipeline, plan.caches.branch(&plan.pipeline, true)),
            now_ms,
            counts: Replayed::default(),
            targets: BTreeSet::new(),
            unknown_route: None,
        }
    }

    fn take(&mut self, letter: &Letter) {
        let mut is_taken = false;
        let routed = route_letter(&mut self.router, self.plan, letter, self.now_ms, |route, _, result| {
            is_taken = true;
            *(if result.is_ok() { &mut self.counts.delivered } else { &mut self.counts.failed }) += 1;
            let topic = result.ok().and_then(|output| {
                output.topic.map(String::from).or_else(|| self.plan.target_of(route, &letter.source.topic))
            });
            let (pipeline, source) = (&self.plan.pipeline, &letter.source.topic);
            let like = (!pipeline.is_from_outside(route, source)).then(|| source.clone());
            let topic = topic.filter(|_| pipeline.routes[route].collector.is_none());
            self.targets.extend(topic.map(|topic| (pipeline.routes[route].cluster, topic, like)));
        });
        self.counts.filtered += u64::from(!is_taken);
        if routed.is_none() {
            self.unknown_route = Some(letter.route.clone());
        }
    }

    async fn check(&self, clients: &Clients, allow_stale: bool) -> Result<(), EngineError> {
        let refuse = |message: String| Err(EngineError::new(ErrorKind::Setup, message));
        if let Some(route) = &self.unknown_route {
            return refuse(format!(
                "there are letters of route {route:?}, which this file does not have; bring it back, or pick others with --route"
            ));
        }
        for (cluster, topic, like) in self.targets.iter().filter(|_| !allow_stale) {
            let settings = match clients[*cluster].topic_settings(topic).await {
                Err(error) if error.code() == Some(Code::UNKNOWN_TOPIC_OR_PARTITION) => {
                    let Some(like) = like else { continue };
                    clients[self.plan.pipeline.source.cluster].topic_settings(like).await
                }
                settings => settings,
            };
            let danger =
                "an old record would replace any newer one of its key; pass --allow-stale to replay all the same";
            match settings {
                Ok(settings) if settings.compacts() => {
                    return refuse(format!("topic {topic:?} is compacted, so {danger}"));
                }
                Ok(_) => {}
                Err(error) => return refuse(format!("{error}; if the target is compacted, {danger}")),
            }
        }
        Ok(())
    }
}

/// Writes pages of letters through the engine's own sink.
struct Courier {
    host: Rc<dyn Host>,
    router: Router,
    letters: Letters,
    sink: Sink,
    producers: Vec<ProducerId>,
    counts: Replayed,
    /// Records that are queued and not settled.
    unsettled: u64,
}

impl Courier {
    fn new(host: Rc<dyn Host>, plan: &Arc<Plan>, clients: &Clients) -> Self {
        let mut sink = Sink::new(plan.clone(), clients.clone(), Pool::new(IDLE_OUTPUT_BYTES), host.now());
        let producers = (0..clients.len()).map(|cluster| sink.add_producer(cluster, None)).collect();
        Self {
            host,
            router: Router::with_caches(&plan.pipeline, plan.caches.branch(&plan.pipeline, true)),
            letters: Letters::new(plan),
            sink,
            producers,
            counts: Replayed::default(),
            unsettled: 0,
        }
    }

    /// Returns when every letter is written, filtered, or has a new letter.
    async fn deliver(&mut self, page: &[Letter], asker: &Asker) -> Result<(), EngineError> {
        let plan = self.sink.shared.plan.clone();
        let source = self.sink.shared.clients[plan.pipeline.source.cluster].clone();
        let topics: Vec<_> =
            page.iter().map(|letter| letter.source.topic.clone()).collect::<BTreeSet<_>>().into_iter().collect();
        source.persist(async || source.refresh(Some(&topics)).await).await?;
        for (index, letter) in (0..).zip(page) {
            let partition_count =
                source.view().topic(&letter.source.topic).map_or(0, |topic| topic.leaders.len() as u32);
            let provenance =
                Provenance { partition: letter.source.partition.cast_unsigned(), partition_count, sticky: 0 };
            let now_ms = self.host.epoch_ms();
            asker.prepare(&mut self.router, &letter.record, now_ms, &selection(&plan, letter)).await?;
            if let Some((route, bytes)) = self.send(index, letter, provenance, now_ms)?
                && let Some(limiter) = &plan.limiters[route]
            {
                limiter.spend(limiter.cost(bytes), self.host.now());
                if let Err(until) = limiter.allowance(self.host.now()) {
                    self.settle(page).await?;
                    self.host.sleep_until(until).await;
                }
            }
        }
        self.settle(page).await
    }

    /// Gives the route and size of the record, if one was queued.
    fn send(
        &mut self,
        index: u64,
        letter: &Letter,
        provenance: Provenance,
        now_ms: i64,
    ) -> Result<Option<(usize, usize)>, EngineError> {
        let (plan, mut result) = (self.sink.shared.plan.clone(), None);
        route_letter(&mut self.router, &plan, letter, now_ms, |route, view, output| {
            let wire = RouteWire::new(
                route,
                &letter.source.topic,
                self.producers[plan.pipeline.routes[route].cluster],
                &mut self.sink,
            );
            let origin = Origin { lane: LaneId::default(), chunk: index, cargo: Cargo::Routed(route) };
            // Letters do not say how their source batch was compressed, and only a compressed record may fit.
            let sent = output.and_then(|output| {
                wire.send(origin, view, output, (provenance, Codec::Lz4), &mut Vec::new(), &mut self.sink)
            });
            result = Some((route, sent));
        });
        match result {
            None => self.counts.filtered += 1,
            Some((route, Err(failure))) => self.write_again(route, index, letter, &failure)?,
            Some((route, Ok(bytes))) => {
                self.unsettled += 1;
                return Ok(Some((route, bytes)));
            }
        }
        Ok(None)
    }

    fn write_again(&mut self, route: usize, index: u64, letter: &Letter, failure: &Failure) -> Result<(), EngineError> {
        let bad =
            BadRecord { route, stage: Stage::Replay, source: &letter.source, offset: letter.record.offset, failure };
        let origin = Origin { lane: LaneId::default(), chunk: index, cargo: Cargo::Letter(route) };
        let producer = self.producers[self.sink.shared.plan.pipeline.dlq.cluster];
        self.sink.shared.now_ms = self.host.epoch_ms();
        self.letters.report(&bad, &mut self.sink.shared);
        with_view(letter, |view| self.letters.write(&bad, view, origin, Codec::Zstd, producer, &mut self.sink))?;
        self.unsettled += 1;
        self.counts.failed += 1;
        Ok(())
    }

    async fn settle(&mut self, page: &[Letter]) -> Result<(), EngineError> {
        loop {
            self.sink.shared.now = self.host.now();
            self.sink.send(Pace::Flush);
            let settlements = std::mem::take(&mut self.sink.shared.settlements);
            let is_quiet = settlements.is_empty();
            settlements.into_iter().try_for_each(|settlement| self.take(settlement, page))?;
            self.sink.shared.halt.take().map_or(Ok(()), Err)?;
            if let Some(outage) = self.sink.outages().find(|outage| outage.exhausted) {
                return Err(ClientError::passing(outage.cause).into());
            }
            if self.unsettled == 0 {
                return Ok(());
            }
            let has_news = |context: &mut std::task::Context<'_>| {
                let any = self.sink.poll_answers(context) | self.sink.shared.alarm.poll(&*self.host, context);
                if any || !is_quiet { Poll::Ready(()) } else { Poll::Pending }
            };
            poll_fn(has_news).await;
        }
    }

    fn take(&mut self, settlement: Settlement, page: &[Letter]) -> Result<(), EngineError> {
        let plan = self.sink.shared.plan.clone();
        match settlement {
            Settlement::Written(ticket) => {
                self.unsettled -= u64::from(ticket.records);
                self.counts.delivered += u64::from(matches!(ticket.origin.cargo, Cargo::Routed(_)));
                Ok(())
            }
            Settlement::Failed(ticket, failure) => {
                let (letter, Origin { chunk, cargo, .. }) = (&page[ticket.origin.chunk as usize], ticket.origin);
                let (Cargo::Routed(route) | Cargo::Letter(route)) = cargo else { return Ok(()) };
                let bad = BadRecord {
                    route,
                    stage: Stage::Replay,
                    source: &letter.source,
                    offset: ticket.first_offset,
                    failure: &failure,
                };
                self.unsettled -= 1;
                match cargo {
                    Cargo::Letter(_) => Err(bad.halt_for_letter(&plan)),
                    _ if plan.pipeline.routes[route].on_error == weir_config::OnError::Halt => Err(bad.halt(&plan)),
                    _ => self.write_again(route, chunk, letter, &failure),
                }
            }
            // The sink has said why, or the refusal that comes with it will.
            Settlement::Abandoned(_) => Ok(()),
        }
    }
}
