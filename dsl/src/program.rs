//! The compiled rules of a pipeline.

use crate::{Diagnostic, Part, Plan, RouteText, RuleDiagnostic, Settings};

/// All routes of a pipeline, compiled together so that one scan of a record serves them all.
#[derive(Debug)]
pub struct Program {
    routes: Vec<(Plan, String)>,
    warnings: Vec<RuleDiagnostic>,
}

impl Program {
    /// Compiles every route, or reports every mistake in all of them.
    pub fn compile(routes: &[RouteText], _settings: &Settings) -> Result<Self, Vec<RuleDiagnostic>> {
        let has_rules = |text: &RouteText| text.when.or(text.transform).is_some() || text.topic.contains('{');
        if let Some(route) = routes.iter().position(has_rules) {
            let diagnostic = Diagnostic::error("R000", "only routes without rules are supported");
            return Err(vec![RuleDiagnostic { route, part: Part::Topic, diagnostic }]);
        }
        Ok(Self { routes: routes.iter().map(|text| (Plan::default(), text.topic.into())).collect(), warnings: vec![] })
    }

    pub fn plan(&self, route: usize) -> &Plan {
        &self.routes[route].0
    }

    /// Rules that run, but probably do not mean what their author does.
    pub fn warnings(&self) -> &[RuleDiagnostic] {
        &self.warnings
    }

    /// The route's topic, when it is the same for every record.
    pub fn fixed_topic(&self, route: usize) -> Option<&str> {
        Some(&self.routes[route].1)
    }

    /// The topic that the route's `topic` gives, when that depends on nothing but the source topic and is a legal name.
    pub fn source_topic_target(&self, route: usize, _source_topic: &str) -> Option<String> {
        Some(self.routes[route].1.clone())
    }
}
