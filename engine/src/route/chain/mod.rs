//! Middleware: the steps between a route's output and the outlet.
//!
//! A step's result borrows from the step, so each one calls the next, and nothing is copied from one to another.

mod custom;
mod stage;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

use weir_config::{MiddlewareEntry, Pipeline};
use weir_dsl::{Matching, Output, Program, Record};

use self::stage::Stage;
use super::{Failure, Outlet, Sample};
use crate::caches::{Caches, View};
use crate::metrics::MiddlewareCounters;

pub struct Chain {
    program: Arc<Program>,
    entries: Vec<MiddlewareEntry>,
    /// The steps of all entries, in order.
    links: Vec<Link>,
    /// By route. `None` for one that meets no middleware.
    routes: Vec<Option<Origin>>,
    /// By entry.
    counters: Vec<MiddlewareCounters>,
}

struct Link {
    entry: usize,
    /// The links of this entry from here on, which a record of another topic skips.
    remaining: usize,
    is_first: bool,
    stage: Stage,
    /// Its own, since a step's rules are still running while the next step's do.
    caches: View,
    /// The first route that can reach it.
    route: Option<usize>,
}

/// A route that feeds the chain.
struct Origin {
    name: String,
    is_fixed: bool,
    /// The last source topic, and the target that follows from it.
    source_topic: String,
    target: Option<String>,
}

impl Chain {
    pub fn new(pipeline: &Pipeline, caches: &Caches) -> Self {
        let mut first_routes = vec![None; pipeline.middleware.len()];
        let origin = |(index, route): (usize, &weir_config::Route)| {
            let met = pipeline.middleware_of(index).inspect(|&(entry, _)| _ = first_routes[entry].get_or_insert(index));
            let target = pipeline.program.fixed_topic(index).map(str::to_owned);
            let (name, is_fixed) = (route.name.clone(), target.is_some());
            (met.count() > 0).then_some(Origin { name, is_fixed, source_topic: String::new(), target })
        };
        let routes = pipeline.routes.iter().enumerate().map(origin).collect();
        let links = pipeline.middleware.iter().enumerate().flat_map(|(entry, MiddlewareEntry { steps, .. })| {
            let route = first_routes[entry];
            steps.iter().enumerate().map(move |(index, step)| Link {
                entry,
                remaining: steps.len() - index,
                is_first: index == 0,
                stage: Stage::new(step, pipeline.source.value_format),
                caches: View::new(pipeline, caches.clone()),
                route,
            })
        });
        Self {
            links: links.collect(),
            routes,
            counters: vec![MiddlewareCounters::default(); pipeline.middleware.len()],
            entries: pipeline.middleware.clone(),
            program: pipeline.program.clone(),
        }
    }

    /// An outlet that passes what is made of `source` through the chain, and then to `outlet`.
    #[inline]
    pub fn before<'a, O: Outlet>(
        &'a mut self,
        outlet: &'a mut O,
        source: &'a Record<'a>,
        now_ms: i64,
    ) -> Chained<'a, O> {
        Chained { chain: self, outlet, source, now_ms }
    }

    pub fn views(&mut self) -> impl Iterator<Item = &mut View> {
        self.links.iter_mut().map(|link| &mut link.caches)
    }

    /// The counts since the last call.
    pub fn take_counters(&mut self) -> Vec<MiddlewareCounters> {
        self.counters.iter_mut().map(std::mem::take).collect()
    }

    /// Each statement that has never found anything to do, under the first route that can reach it.
    pub fn unmatched_statements(&self) -> impl Iterator<Item = (usize, &str, Matching)> {
        self.links.iter().flat_map(Link::unmatched_statements)
    }

    #[inline(never)]
    fn run(&mut self, route: usize, source: &Record, output: &Output, now_ms: i64, outlet: &mut dyn Outlet) {
        let Some(origin) = &mut self.routes[route] else { return outlet.write(route, output) };
        if output.topic.is_none() && !origin.is_fixed && origin.source_topic != source.topic {
            origin.target = self.program.source_topic_target(route, source.topic);
            source.topic.clone_into(&mut origin.source_topic);
        }
        let trip = Trip { route_name: &origin.name, own_topic: origin.target.as_deref(), source, now_ms };
        Walk { route, trip, entries: &self.entries, counters: &mut self.counters, outlet }.on(&mut self.links, output);
    }
}

impl Link {
    fn unmatched_statements(&self) -> impl Iterator<Item = (usize, &str, Matching)> {
        self.stage
            .unmatched_statements()
            .filter_map(|(_, statement, matching)| Some((self.route?, statement, matching)))
    }
}

/// What stays the same while one output passes the chain.
#[derive(Clone, Copy)]
struct Trip<'a> {
    route_name: &'a str,
    /// The topic of an output that names none.
    own_topic: Option<&'a str>,
    source: &'a Record<'a>,
    now_ms: i64,
}

impl<'a> Trip<'a> {
    /// Empty where the source topic gives no legal name, which the outlet refuses unless a step names another.
    fn topic_of(self, output: &Output<'a>) -> &'a str {
        output.topic.or(self.own_topic).unwrap_or_default()
    }

    /// `output` as the next step reads it.
    fn record_of(self, output: &Output<'a>) -> Record<'a> {
        let Output { key, value, headers, timestamp, .. } = *output;
        Record { key, value, headers: headers.unwrap_or(self.source.headers), timestamp, ..*self.source }
    }
}

struct Walk<'a> {
    route: usize,
    trip: Trip<'a>,
    entries: &'a [MiddlewareEntry],
    counters: &'a mut [MiddlewareCounters],
    outlet: &'a mut dyn Outlet,
}

impl Walk<'_> {
    fn on(&mut self, mut links: &mut [Link], output: &Output) {
        while let Some(&Link { entry, remaining, is_first: true, .. }) = links.first() {
            if self.entries[entry].is_for(self.trip.topic_of(output)) {
                self.counters[entry].records += 1;
                break;
            }
            links = &mut links[remaining..];
        }
        let [Link { entry, stage, caches, .. }, rest @ ..] = links else {
            return self.outlet.write(self.route, output);
        };
        let mut is_dropped = true;
        let outcome = stage.apply(self.trip, output, caches, &mut |next| {
            is_dropped = false;
            self.on(rest, next);
        });
        match outcome {
            Ok(()) => self.counters[*entry].dropped += u64::from(is_dropped),
            Err(Failure { kind, message }) => {
                self.counters[*entry].failed += 1;
                let message = format!("{message} (middleware `{}`)", self.entries[*entry].name);
                self.outlet.fail(self.route, Failure { kind, message });
            }
        }
    }
}

pub struct Chained<'a, O> {
    chain: &'a mut Chain,
    outlet: &'a mut O,
    source: &'a Record<'a>,
    now_ms: i64,
}

impl<O: Outlet> Outlet for Chained<'_, O> {
    #[inline]
    fn write(&mut self, route: usize, output: &Output<'_>) {
        if self.chain.links.is_empty() {
            self.outlet.write(route, output);
        } else {
            self.chain.run(route, self.source, output, self.now_ms, self.outlet);
        }
    }

    /// Middleware is for a window's results, and not for what goes into it.
    #[inline]
    fn aggregate(&mut self, route: usize, sample: &Sample) {
        self.outlet.aggregate(route, sample);
    }

    #[inline]
    fn fail(&mut self, route: usize, failure: Failure) {
        self.outlet.fail(route, failure);
    }
}
