//! Lanes that wait for a cache.
//!
//! A record that needs an answer from Redis parks its lane. The records behind it are looked through for what they will
//! need, and all lanes' questions go out together, while the core routes the other lanes. A `put` goes to Redis only when
//! its record is delivered, or a crash could leave a mark on a record that never arrived. Until Redis has it, the lane
//! holds a ticket for it.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use slotmap::SecondaryMap;
use weir_config::OnOutage;
use weir_kafka::batch::{Corrupt, Decoder, RecordView};

use super::routing::Routing;
use super::wiring::{HeaderList, record_of};
use crate::caches::{Answer, Author, Dealings, Link, Receipt};
use crate::checkpoint::Position;
use crate::client::{ClientError, Trouble};
use crate::host::Host;
use crate::lane::{Cargo, Lane, LaneId, Lanes, Origin, Ticket};
use crate::metrics::{Outage, Subject};
use crate::plan::Plan;
use crate::route::Router;
use crate::sink::Shared;
use crate::{EngineError, ErrorKind};

/// How many records are looked through at once: twice as many as the last answers were good for, within these bounds.
const WINDOW_RECORDS_MIN: i64 = 64;
const WINDOW_RECORDS_MAX: i64 = 4096;
/// And no more bytes of them than this, which takes a few milliseconds.
const WINDOW_BYTES_MAX: usize = 4 << 20;
/// A lane's room for answers, and again for unwritten puts, however many lanes share the core.
const LANE_BYTES_MIN: usize = 64 << 10;
/// How long the clock may stand still for a record that is parked more than once.
const PINNED_MS_MAX: i64 = 10_000;

pub struct Parking {
    /// Every lane, if the pipeline has caches.
    waits: SecondaryMap<LaneId, Wait>,
    /// By cache.
    lines: Vec<Line>,
    calls: FuturesUnordered<LocalBoxFuture<'static, Returned>>,
    bytes_max: usize,
    /// A cache no longer follows its topic, and any record might need it.
    is_paused: bool,
}

struct Wait {
    dealings: Dealings,
    /// The offset that parked the lane last, and the one after the last that was looked through.
    parked_at: Option<i64>,
    scouted_to: i64,
    window: i64,
    /// The time that the parked record sees. A key made from the clock would otherwise be new at each attempt.
    pinned_ms: Option<i64>,
}

struct Line {
    /// `None` while it is on a call, and for a cache that is not in Redis.
    link: Option<Link>,
    trouble: Trouble,
    /// The routes that use the cache.
    routes: Vec<usize>,
    failures: u64,
}

struct Returned {
    cache: usize,
    link: Link,
    lanes: Vec<LaneId>,
    answers: Result<Vec<Answer>, ClientError>,
}

/// A lane's dealings are with the router, for one step.
pub struct Visit {
    id: LaneId,
    /// Keeps the chunk from being called safe before its puts are counted.
    hold: Ticket,
    real_ms: i64,
}

fn ticket(lane: LaneId, Receipt { chunk, offset }: Receipt) -> Ticket {
    // It goes to no topic, so nothing looks at its cargo.
    Ticket::single(Origin { lane, chunk, cargo: Cargo::Checkpoint }, offset, 0)
}

impl Parking {
    /// All lanes together may hold about `bytes_max` of answers, and as much of puts.
    pub fn new(host: &Rc<dyn Host>, plan: &Plan, bytes_max: usize) -> Self {
        let lines = plan.pipeline.caches.iter().enumerate().map(|(index, cache)| Line {
            link: cache.redis().map(|redis| Link::new(host, &cache.name, redis)),
            trouble: Trouble::default(),
            routes: plan.pipeline.users_of_cache(index).collect(),
            failures: 0,
        });
        Self {
            waits: SecondaryMap::new(),
            lines: lines.collect(),
            calls: FuturesUnordered::new(),
            bytes_max,
            is_paused: false,
        }
    }

    fn lane_bytes_max(&self) -> usize {
        (self.bytes_max / self.waits.len().max(1)).max(LANE_BYTES_MIN)
    }

    /// `kept` is where the next owner of the lane will start.
    pub fn remove(&mut self, id: LaneId, kept: Option<Position>, plan: &Plan) {
        let offset = kept.map_or(i64::MIN, |position| position.offset);
        if let Some(Wait { dealings, .. }) = self.waits.remove(id)
            && dealings.last_local_put >= Some(offset)
        {
            plan.caches.take_back(Author { lane: dealings.lane, offset });
        }
    }

    #[inline]
    pub fn lets_through(&self, id: LaneId, lane: &Lane) -> bool {
        let is_ready = |Wait { dealings, .. }: &Wait| {
            !dealings.has_questions() && dealings.unwritten_bytes() < self.lane_bytes_max()
        };
        // A chunk that some routes have had whole must be finished, or no stop could be clean.
        lane.mid_forward || (!self.is_paused && self.waits.get(id).is_none_or(is_ready))
    }

    /// Comes before each step of routing. What it gives goes to [`Self::leave`] after that step.
    #[inline]
    pub fn enter(&mut self, id: LaneId, lane: &mut Lane, router: &mut Router, shared: &mut Shared) -> Option<Visit> {
        let (chunk, offset) =
            lane.next_to_route().filter(|_| !self.lines.is_empty()).map(|(number, chunk)| (number, chunk.from))?;
        let wait = self.waits.entry(id)?.or_insert_with(|| Wait {
            dealings: Dealings::new(&shared.plan.pipeline),
            parked_at: None,
            scouted_to: 0,
            window: WINDOW_RECORDS_MAX / 4,
            pinned_ms: None,
        });
        if offset >= wait.scouted_to {
            wait.dealings.forget_answers();
        }
        std::mem::swap(&mut wait.dealings, &mut router.caches().dealings);
        let real_ms = shared.now_ms;
        shared.now_ms =
            wait.pinned_ms.take().filter(|pinned_ms| real_ms - pinned_ms < PINNED_MS_MAX).unwrap_or(real_ms);
        lane.issue(chunk, 1, 0);
        Some(Visit { id, hold: ticket(id, Receipt { chunk, offset }), real_ms })
    }

    /// Gives the effort of looking ahead, if the step has parked the lane. `selected` are the routes that it feeds.
    pub fn leave(
        &mut self,
        Visit { id, hold, real_ms }: Visit,
        (lane, selected): (&mut Lane, &[bool]),
        routing: &mut Routing,
        shared: &mut Shared,
    ) -> usize {
        let (bytes_max, chunk) = (self.lane_bytes_max(), hold.origin.chunk);
        let (wait, now_ms) = (&mut self.waits[id], std::mem::replace(&mut shared.now_ms, real_ms));
        let offset = lane.chunk(chunk).expect("a ticket holds the chunk").from;
        let dealings = &mut routing.router.caches().dealings;
        lane.issue(chunk, dealings.assign_writes(chunk, offset), 0);
        let mut effort = 0;
        if dealings.has_questions() {
            match wait.parked_at.replace(offset) {
                Some(before) if before == offset => wait.pinned_ms = Some(now_ms),
                before => {
                    let window = before.map_or(wait.window, |before| (offset - before).saturating_mul(2));
                    wait.window = window.clamp(WINDOW_RECORDS_MIN, WINDOW_RECORDS_MAX);
                    if offset >= wait.scouted_to || dealings.known_bytes() > bytes_max {
                        dealings.forget_answers();
                    }
                }
            }
            let (mut records, (router, decoder)) = (0, routing.lend());
            // Routing will come to what is corrupt, and report it.
            let _ = look_through(lane, chunk, decoder, |view| {
                router.scout(
                    &record_of(&lane.partition, view, &mut HeaderList::new(), router.reads_headers()),
                    now_ms,
                    selected,
                );
                (wait.scouted_to, records, effort) = (view.offset + 1, records + 1, effort + view.body.len());
                let is_enough = records >= wait.window || effort >= WINDOW_BYTES_MAX;
                if is_enough || router.caches().dealings.known_bytes() > bytes_max {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
            decoder.close();
        }
        std::mem::swap(&mut wait.dealings, &mut routing.router.caches().dealings);
        lane.settle(hold, shared.now);
        effort
    }

    /// Sends what is due, and applies `on_outage`. Says whether lanes may now be routed that could not be before.
    #[inline]
    pub fn tend(&mut self, lanes: &Lanes, router: &mut Router, shared: &mut Shared) -> bool {
        let was_paused = std::mem::take(&mut self.is_paused);
        let mut has_released = false;
        for cache in 0..self.lines.len() {
            has_released |= self.apply_on_outage(cache, router, shared);
            self.call(cache, lanes, shared);
        }
        has_released || (was_paused && !self.is_paused)
    }

    fn apply_on_outage(&mut self, cache: usize, router: &mut Router, shared: &mut Shared) -> bool {
        let (line, plan) = (&self.lines[cache], &shared.plan);
        let lapse = plan.caches.lapse(cache).map(|lapse| lapse.cause);
        let exhausted = line.trouble.cause().filter(|_| line.trouble.is_exhausted()).map(|(cause, _)| cause);
        let Some(cause) = lapse.as_ref().or(exhausted) else {
            router.give_up_cache(cache, false);
            return false;
        };
        let routes = || line.routes.iter().map(|&route| &plan.pipeline.routes[route]);
        let gives_up = routes().all(|route| route.on_outage == OnOutage::Dlq);
        let halt = match routes().find(|route| route.on_outage == OnOutage::Halt) {
            _ if cause.is_fatal() => Some(cause.to_string()),
            route => route.map(|route| {
                format!("route {:?} has used up [retry], and has `on_outage = \"halt\"`: {cause}", route.name)
            }),
        };
        router.give_up_cache(cache, gives_up);
        self.is_paused |= lapse.is_some() && !gives_up;
        halt.into_iter().for_each(|message| shared.halt(EngineError::new(ErrorKind::Halt, message)));
        let waiting = self.waits.values_mut().filter(|_| gives_up);
        waiting.fold(false, |any, wait| any | wait.dealings.drop_questions(cache))
    }

    fn call(&mut self, cache: usize, lanes: &Lanes, shared: &mut Shared) {
        let (bytes_max, line) = (self.lane_bytes_max(), &mut self.lines[cache]);
        if line.link.is_none() {
            return;
        }
        if let Some(due) = line.trouble.waits_until(shared.now) {
            return shared.alarm.set(due);
        }
        let errands = self.waits.iter().filter_map(|(id, wait)| {
            Some((id, wait.dealings.errand(cache, bytes_max, |chunk, held| lanes[id].delivered_until(chunk, held))?))
        });
        let (lanes, errands): (Vec<_>, Vec<_>) = errands.unzip();
        let Some(mut link) = line.link.take_if(|_| !errands.is_empty() || line.trouble.failures() > 0) else { return };
        let call = async move {
            let answers =
                if errands.is_empty() { link.probe().await.map(|()| Vec::new()) } else { link.run(errands).await };
            Returned { cache, link, lanes, answers }
        };
        self.calls.push(call.boxed_local());
    }

    /// Takes in what Redis has answered, and says whether there was anything.
    #[inline]
    pub fn poll_answers(&mut self, lanes: &mut Lanes, shared: &Shared, context: &mut Context<'_>) -> bool {
        let mut any = false;
        while !self.calls.is_empty()
            && let Poll::Ready(Some(returned)) = self.calls.poll_next_unpin(context)
        {
            any = true;
            self.conclude(returned, lanes, shared);
        }
        any
    }

    fn conclude(
        &mut self,
        Returned { cache, link, lanes: ids, answers }: Returned,
        lanes: &mut Lanes,
        shared: &Shared,
    ) {
        let line = &mut self.lines[cache];
        line.link = Some(link);
        let answers = match answers {
            Ok(answers) => answers,
            Err(error) => {
                line.failures += 1;
                // Any client knows `[retry]`.
                return line.trouble.note(&shared.clients[0], error);
            }
        };
        line.trouble.clear();
        for (id, answer) in ids.into_iter().zip(answers) {
            let Some(wait) = self.waits.get_mut(id) else { continue };
            for receipt in wait.dealings.conclude(cache, answer, &shared.plan.caches, shared.now_ms) {
                lanes[id].settle(ticket(id, receipt), shared.now);
            }
        }
    }

    /// Adds the caches' counts to the worker's, and gives what keeps failing.
    pub fn report(&mut self, router: &mut Router, shared: &mut Shared) -> Vec<Outage> {
        let (mut outages, caches) = (Vec::new(), &shared.plan.caches);
        for (cache, (line, counters)) in self.lines.iter_mut().zip(&mut shared.counters.caches).enumerate() {
            *counters = router.take_cache_counters(cache);
            counters.errors += std::mem::take(&mut line.failures) + caches.take_failures(cache);
            (counters.entries, counters.bytes) = caches.size(cache);
            let lapse = caches.lapse(cache);
            outages.extend(line.routes.iter().filter_map(|&route| {
                let subject = Subject::Route(route);
                let Some(lapse) = &lapse else { return Outage::of(subject, &line.trouble) };
                Some(Outage { subject, cause: lapse.cause.to_string(), since_ms: lapse.since_ms, exhausted: true })
            }));
        }
        outages
    }
}

/// Shows `visit` the records that the lane has yet to route, from its chunk `first` on.
fn look_through(
    lane: &Lane,
    first: u64,
    decoder: &mut Decoder,
    mut visit: impl FnMut(&RecordView<'_>) -> ControlFlow<()>,
) -> Result<(), Corrupt> {
    for chunk in (first..).map_while(|number| lane.chunk(number)) {
        let Some(batch) = &chunk.batch else { continue };
        decoder.open(batch)?;
        while let Some(mut records) = decoder.next_records()? {
            while let Some(view) = records.next_record()? {
                if (chunk.from..chunk.end.offset).contains(&view.offset) && visit(&view).is_break() {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}
