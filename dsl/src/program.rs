//! The compiled rules of a pipeline.

use std::fmt;
use std::sync::Arc;

use crate::aggregate::Metric;
use crate::compile::tree::Route;
use crate::json::Paths;
use crate::{Format, Plan, RouteText, RuleDiagnostic, Settings, compile, eval};

/// All routes of a pipeline, compiled together so that one scan of a record serves them all.
#[derive(Clone)]
pub struct Program {
    pub(crate) routes: Arc<[Route]>,
    /// Empty, or by route its plan with the needs of what follows it.
    pub(crate) widened_plans: Vec<Plan>,
    pub(crate) checked_paths: Arc<Paths>,
    /// Those of the routes that may stop at their last field.
    pub(crate) trusted_paths: Arc<Paths>,
    pub(crate) key_paths: Arc<Paths>,
    pub(crate) key_format: Format,
    pub(crate) value_format: Format,
    pub(crate) regexes: usize,
    pub(crate) warnings: Vec<RuleDiagnostic>,
}

impl Program {
    /// Compiles every route, or reports every mistake in all of them.
    pub fn compile(routes: &[RouteText], settings: &Settings) -> Result<Self, Vec<RuleDiagnostic>> {
        compile::program(routes, settings)
    }

    pub fn plan(&self, route: usize) -> &Plan {
        self.widened_plans.get(route).unwrap_or(&self.routes[route].plan)
    }

    /// The same rules, with a plan for each route that also covers what follows it; see [`Plan::followed_by`].
    pub fn with_plans(&self, widened_plans: Vec<Plan>) -> Self {
        Self { widened_plans, ..self.clone() }
    }

    /// Empty unless the route aggregates.
    pub fn metrics(&self, route: usize) -> &[Metric] {
        &self.routes[route].metrics
    }

    /// Rules that run, but probably do not mean what their author does.
    pub fn warnings(&self) -> &[RuleDiagnostic] {
        &self.warnings
    }

    /// The route's `topic`, unless that is a template. A `route` statement may still name another.
    pub fn fixed_topic(&self, route: usize) -> Option<&str> {
        self.routes[route].topic.fixed.as_deref()
    }

    /// The topic that the route's `topic` gives, when that depends on nothing but the source topic and is a legal name.
    pub fn source_topic_target(&self, route: usize, source_topic: &str) -> Option<String> {
        eval::source_topic_target(self, &self.routes[route].topic, source_topic)
    }
}

/// Compiled rules hold the state of HMAC keys, so only the plans are shown.
impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.routes.iter().map(|route| &route.plan)).finish()
    }
}
