//! The chain that every outgoing record passes, after its route's transform and before its partitioner.

mod custom;
mod schema;

use std::fmt;
use std::sync::Arc;

pub use custom::{Middleware, MiddlewareFactory, Outgoing, OutgoingHeader, Rejection};
pub use schema::{JsonSchema, SCHEMA_BYTES_MAX};
use weir_dsl::{Need, Plan, Program, Tier, TopicSource};

use crate::{Pipeline, Serialization};

/// Each step of the chain takes a frame of the stack, and is offered every record.
pub const MIDDLEWARE_MAX: usize = 100;

/// One `[[middleware]]` table, or one implementation of [`Middleware`].
#[derive(Clone, Debug)]
pub struct MiddlewareEntry {
    /// The label in errors and metrics.
    pub name: String,
    /// The target topics that it is for, as they stand when it is reached. Empty for all.
    pub topics: Vec<String>,
    /// In the order in which they run; never empty.
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub enum Step {
    /// A program of one route, with only a `transform`.
    Transform(Arc<Program>),
    /// A program of one route with only a `when`, and that rule on one line.
    Validate(Arc<Program>, String),
    Schema(Arc<JsonSchema>),
    Serialize(Serialization),
    RoundRobin,
    Custom(MiddlewareFactory),
}

impl Step {
    /// What it needs of a record, in the terms of a route's plan.
    pub fn plan(&self) -> Plan {
        let opens_value = |tier| Plan { tier, value: Need::Json, ..Plan::default() };
        match self {
            Self::Transform(program) | Self::Validate(program, _) => program.plan(0).clone(),
            Self::Schema(_) => Plan { reads: vec!["$".into()], ..opens_value(Tier::Scan) },
            Self::Serialize(_) => Plan { edits: vec!["$".into()], ..opens_value(Tier::Splice) },
            Self::RoundRobin => Plan { tier: Tier::Walk, sets_partition: true, ..Plan::default() },
            Self::Custom(_) => Plan {
                tier: Tier::Splice,
                topic: TopicSource::Content,
                uses_headers: true,
                edits_key: true,
                edits_timestamp: true,
                sets_partition: true,
                can_drop: true,
                reads_clock: true,
                ..Plan::default()
            },
        }
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transform(_) => formatter.write_str("transform"),
            Self::Validate(..) => formatter.write_str("validate"),
            Self::Schema(_) => formatter.write_str("schema"),
            Self::Serialize(format) => write!(formatter, "serialize as {format}"),
            Self::RoundRobin => formatter.write_str("round robin"),
            Self::Custom(_) => formatter.write_str("Rust"),
        }
    }
}

impl MiddlewareEntry {
    #[inline]
    pub fn is_for(&self, topic: &str) -> bool {
        self.topics.is_empty() || self.topics.iter().any(|name| name == topic)
    }

    /// What the topic that it may send a record to depends on. `Fixed` if it never names one.
    fn topic_source(&self) -> TopicSource {
        self.steps.iter().map(|step| step.plan().topic).max().unwrap_or_default()
    }

    pub(crate) fn describe(&self) -> String {
        let steps: Vec<_> = self.steps.iter().map(|step| format!("{step:?}")).collect();
        let topics = if self.topics.is_empty() { "every topic".to_owned() } else { self.topics.join(", ") };
        format!("{}: {}, for {topics}", self.name, steps.join(", "))
    }
}

impl Pipeline {
    /// Puts middleware before all that the chain has so far. Each core calls `make` for an instance of its own.
    ///
    /// `name` is its label in errors and metrics; one that is taken gets a number.
    pub fn prepend<M: Middleware>(&mut self, name: &str, make: impl Fn() -> M + Send + Sync + 'static) -> &mut Self {
        self.insert_middleware(0, name, Arc::new(move || Box::new(make())))
    }

    /// Like [`Self::prepend`], but after all that the chain has so far.
    pub fn append<M: Middleware>(&mut self, name: &str, make: impl Fn() -> M + Send + Sync + 'static) -> &mut Self {
        self.insert_middleware(self.middleware.len(), name, Arc::new(move || Box::new(make())))
    }

    fn insert_middleware(&mut self, position: usize, name: &str, make: MiddlewareFactory) -> &mut Self {
        let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        let name = names.find(|name| self.middleware.iter().all(|entry| entry.name != *name)).unwrap_or_default();
        self.middleware.insert(position, MiddlewareEntry { name, topics: Vec::new(), steps: vec![Step::Custom(make)] });
        self.widen_plans();
        self
    }

    /// The entries that a record of `route` may meet, with their places in the chain.
    pub fn middleware_of(&self, route: usize) -> impl Iterator<Item = (usize, &MiddlewareEntry)> {
        let is_settled = self.program.plan(route).topic == TopicSource::Fixed;
        let mut topic = self.program.fixed_topic(route).filter(|_| is_settled);
        self.middleware.iter().enumerate().filter(move |(_, entry)| {
            let is_met = topic.is_none_or(|topic| entry.is_for(topic));
            topic.take_if(|_| is_met && entry.topic_source() != TopicSource::Fixed);
            is_met
        })
    }

    /// What the topic of a record of `route` depends on, once it has passed the chain.
    pub fn topic_source(&self, route: usize) -> TopicSource {
        let named = self.middleware_of(route).map(|(_, entry)| entry.topic_source());
        named.fold(self.program.plan(route).topic, TopicSource::max)
    }

    /// Whether Weir creates a topic that a record of `route` names. Middleware that takes the name from a record is
    /// trusted no more than a route that does.
    pub fn creates_named_topics(&self, route: usize) -> bool {
        let settings = &self.routes[route];
        settings.create_topic && (settings.is_create_topic_given || self.topic_source(route) != TopicSource::Content)
    }

    /// Adds to each route's plan what its middleware needs, so that a route which meets none pays for none.
    pub(crate) fn widen_plans(&mut self) {
        if self.middleware.is_empty() {
            return;
        }
        let plan_of = |route| {
            let steps = self.middleware_of(route).flat_map(|(_, entry)| &entry.steps);
            steps.fold(self.program.plan(route).clone(), |plan, step| plan.followed_by(step.plan()))
        };
        self.program = Arc::new(self.program.with_plans((0..self.routes.len()).map(plan_of).collect()));
    }
}
