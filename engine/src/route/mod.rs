//! Decides which routes take a record, and what each of them writes. It is synchronous and pure: time is an input.

mod chain;
mod failure;
mod held;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use failure::{Failure, FailureKind};
use weir_config::{OnError, Pipeline, Tombstones};
pub use weir_dsl::aggregate::Sample;
use weir_dsl::{Evaluator, Matching, Outside, Pass, Program, Record, RuleError, RuleErrorKind, Tier, Truth};
pub use weir_dsl::{Output, Partition};

use self::chain::Chain;
use self::held::Held;
use crate::caches::{Caches, View};
use crate::metrics::{CacheCounters, MiddlewareCounters};

/// Hears at most once from each route about each record.
pub trait Outlet {
    fn write(&mut self, route: usize, output: &Output<'_>);
    /// In place of `write`, on a route that aggregates.
    fn aggregate(&mut self, route: usize, sample: &Sample);
    fn fail(&mut self, route: usize, failure: Failure);
}

/// One for each core. It owns all scratch space, and allocates nothing for a record that does not fail.
pub struct Router {
    program: Arc<Program>,
    evaluator: Evaluator,
    caches: View,
    /// If a record may have to wait for Redis.
    held: Option<Box<Held>>,
    routes: Vec<Route>,
    has_otherwise: bool,
    reads_headers: bool,
    chain: Chain,
}

struct Route {
    is_otherwise: bool,
    has_when: bool,
    drops_tombstones: bool,
    passes_failures: bool,
    aggregates: bool,
    /// Its `when` for the record in hand, where an `otherwise` route needed that ahead of its turn.
    verdict: Option<Result<Truth, RuleError>>,
}

impl Route {
    /// A `when` that failed has chosen the record: nobody knows that it was not meant to.
    fn has_chosen(&self) -> bool {
        self.has_when && matches!(self.verdict, Some(Ok(Truth::True) | Err(_)))
    }
}

impl Router {
    /// With caches of its own, which start empty and reach no server.
    pub fn new(pipeline: &Pipeline) -> Self {
        Self::with_caches(pipeline, Caches::detached(pipeline))
    }

    pub fn with_caches(pipeline: &Pipeline, caches: Caches) -> Self {
        let program = pipeline.program.clone();
        let routes = pipeline.routes.iter().enumerate().map(|(index, route)| Route {
            is_otherwise: route.otherwise,
            has_when: program.plan(index).has_when,
            drops_tombstones: route.tombstones == Tombstones::Drop || route.aggregate.is_some(),
            aggregates: route.aggregate.is_some(),
            passes_failures: route.on_error == OnError::Pass,
            verdict: None,
        });
        Self {
            routes: routes.collect(),
            has_otherwise: pipeline.routes.iter().any(|route| route.otherwise),
            reads_headers: (0..pipeline.routes.len()).any(|route| program.plan(route).uses_headers),
            chain: Chain::new(pipeline, &caches),
            evaluator: Evaluator::new(program.clone()),
            caches: View::new(pipeline, caches),
            held: pipeline.waits_for_redis().then(Box::default),
            program,
        }
    }

    /// If not, the caller need not parse headers, and may pass none.
    #[inline]
    pub fn reads_headers(&self) -> bool {
        self.reads_headers
    }

    /// Whether every record, tombstones too, goes unchanged to a topic that depends on the source topic alone.
    pub fn is_verbatim(&self, route: usize) -> bool {
        let Route { is_otherwise, drops_tombstones, .. } = self.routes[route];
        self.program.plan(route).tier == Tier::Verbatim && !is_otherwise && !drops_tombstones
    }

    /// Runs the routes that are `selected`, in order. An `otherwise` route still sees the `when` of those that are not.
    #[inline]
    pub fn route(&mut self, record: &Record<'_>, now_ms: i64, selected: &[bool], outlet: &mut impl Outlet) {
        if self.held.is_some() {
            return self.route_unless_parked(record, now_ms, selected, outlet);
        }
        let outlet = &mut self.chain.before(outlet, record, now_ms);
        let pass = start(&mut self.evaluator, &mut self.caches, record, now_ms);
        run_routes(pass, (&mut self.routes, self.has_otherwise), record, selected, outlet);
        self.caches.end_record();
    }

    /// Whether the last record needs an answer from Redis. No route has had it then, and it has put nothing.
    #[inline]
    pub(crate) fn is_parked(&self) -> bool {
        self.caches.is_guessing()
    }

    #[inline(never)]
    fn route_unless_parked(&mut self, record: &Record<'_>, now_ms: i64, selected: &[bool], outlet: &mut impl Outlet) {
        self.attempt(record, now_ms, selected);
        if self.is_parked() {
            return self.caches.forget_attempt();
        }
        let outlet = &mut self.chain.before(outlet, record, now_ms);
        self.held.iter_mut().for_each(|held| held.release(outlet));
        self.caches.end_record();
    }

    /// Notes what a record will ask of Redis, as far as that is known yet, and says whether there is anything.
    pub(crate) fn scout(&mut self, record: &Record<'_>, now_ms: i64, selected: &[bool]) -> bool {
        self.attempt(record, now_ms, selected);
        self.caches.forget_attempt();
        self.is_parked()
    }

    fn attempt(&mut self, record: &Record<'_>, now_ms: i64, selected: &[bool]) {
        let held = self.held.as_deref_mut().expect("only a pipeline that reads Redis makes attempts");
        held.clear();
        self.caches.begin_attempt();
        let pass = start(&mut self.evaluator, &mut self.caches, record, now_ms);
        run_routes(pass, (&mut self.routes, self.has_otherwise), record, selected, held);
    }

    pub(crate) fn caches(&mut self) -> &mut View {
        &mut self.caches
    }

    /// Goes on with other entries.
    pub fn replace_caches(&mut self, caches: Caches) {
        self.views().for_each(|view| view.replace(caches.clone()));
    }

    /// Whether a lookup that needs this cache's backend fails as an outage, and does not wait.
    pub(crate) fn give_up_cache(&mut self, cache: usize, is_given_up: bool) {
        self.views().for_each(|view| view.give_up(cache, is_given_up));
    }

    fn views(&mut self) -> impl Iterator<Item = &mut View> {
        self.chain.views().chain([&mut self.caches])
    }

    pub(crate) fn take_cache_counters(&mut self, cache: usize) -> CacheCounters {
        let mut counters = CacheCounters::default();
        self.views().for_each(|view| counters.add(&view.take_counters(cache)));
        counters
    }

    /// Passes an output that was not made by [`Self::route`] through the middleware. Rules read `source` for its position.
    pub fn finish(&mut self, route: usize, source: &Record, output: &Output, now_ms: i64, outlet: &mut impl Outlet) {
        self.chain.before(outlet, source, now_ms).write(route, output);
    }

    /// By middleware entry, the counts since the last call.
    pub fn take_middleware_counters(&mut self) -> Vec<MiddlewareCounters> {
        self.chain.take_counters()
    }

    /// The route and text of each statement that has never found anything to do.
    pub fn unmatched_statements(&self) -> impl Iterator<Item = (usize, &str, Matching)> {
        self.evaluator.unmatched_statements().chain(self.chain.unmatched_statements())
    }
}

#[inline]
fn start<'a>(evaluator: &'a mut Evaluator, caches: &'a mut View, record: &'a Record<'a>, now_ms: i64) -> Pass<'a> {
    if caches.is_used() {
        caches.begin_record(record.offset, now_ms);
    }
    evaluator.start_with(record, now_ms, caches)
}

#[inline]
fn run_routes(
    mut pass: Pass,
    (routes, has_otherwise): (&mut [Route], bool),
    record: &Record,
    selected: &[bool],
    outlet: &mut impl Outlet,
) {
    let mut choosers = 0;
    if has_otherwise {
        for (index, route) in routes.iter_mut().enumerate() {
            route.verdict = Some(pass.when(index));
            choosers += usize::from(route.has_chosen());
        }
    }
    let mut next = 0;
    while let (index, Some(route), Some(&is_selected)) = (next, routes.get_mut(next), selected.get(next)) {
        next += 1;
        let is_taken_elsewhere = route.is_otherwise && choosers > usize::from(route.has_chosen());
        if !is_selected || is_taken_elsewhere || (route.drops_tombstones && record.value.is_none()) {
            continue;
        }
        let verdict = if has_otherwise { route.verdict.take() } else { None };
        match verdict.unwrap_or_else(|| pass.when(index)) {
            Ok(Truth::False) => {}
            Ok(_) if route.aggregates => match pass.sample(index) {
                Ok(sample) => sample.into_iter().for_each(|sample| outlet.aggregate(index, sample)),
                Err(error) => outlet.fail(index, error.into()),
            },
            Ok(Truth::True | Truth::Unknown) => write(&mut pass, index, route, outlet),
            Err(error) => outlet.fail(index, error.into()),
        }
        next += pass.refusals_after(index);
    }
}

#[inline]
fn write(pass: &mut Pass, index: usize, route: &Route, outlet: &mut impl Outlet) {
    let error = match pass.transform(index) {
        Ok(Some(ref output)) => return outlet.write(index, output),
        Ok(None) => return,
        Err(error) => error,
    };
    match (route.passes_failures && error.kind != RuleErrorKind::Outage).then(|| pass.unedited(index)) {
        Some(Ok(Some(output))) => outlet.write(index, &output),
        _ => outlet.fail(index, error.into()),
    }
}
