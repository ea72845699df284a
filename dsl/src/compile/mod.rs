//! From the texts of all routes to one program: parse, check, lower and plan.

mod aggregate;
mod caches;
mod expression;
mod needs;
mod prepare;
mod statement;
pub mod tree;
mod udfs;

use std::collections::{BTreeSet, HashSet};
use std::mem::take;
use std::sync::Arc;

use self::needs::Reach;
use self::tree::{Constant, Node, Route, Topic, When};
use crate::diagnostic::excerpt;
use crate::json::{PathId, Paths, Step};
use crate::limits::{MISTAKES_MAX, RULE_BYTES_MAX};
use crate::switch::mark_cases;
use crate::syntax::ast::{Action, TopicPiece};
use crate::syntax::{parse_topic, parse_transform, parse_when};
use crate::{Diagnostic, Part, Program, RouteText, RuleDiagnostic, Settings, Severity, TopicSource, check, code};

/// Lowers rules whether or not they passed the checker, so that bad regexes and formats are reported with the rest.
/// What it makes of a mistake is never run.
#[derive(Default)]
struct Compiler<'a> {
    settings: Settings<'a>,
    /// Of checking routes, and of trusting ones.
    value_paths: [Paths; 2],
    key_paths: Paths,
    known_paths: HashSet<Vec<Step>>,
    regexes: usize,
    regex_bytes: usize,
    folded_bytes: usize,
    is_trusting: bool,
    /// The value paths that the statement in hand reads.
    reads: Vec<PathId>,
    once_slots: usize,
    /// Those of the route in hand.
    marks: Vec<String>,
    lookups: BTreeSet<usize>,
    puts: BTreeSet<usize>,
    /// Those of the text in hand.
    diagnostics: Vec<Diagnostic>,
    reported: Vec<RuleDiagnostic>,
}

pub fn program(texts: &[RouteText], settings: &Settings) -> Result<Program, Vec<RuleDiagnostic>> {
    let mut compiler = Compiler { settings: *settings, ..Compiler::default() };
    let mut routes: Vec<_> = texts.iter().enumerate().map(|(index, text)| compiler.route(index, text)).collect();
    let Compiler { value_paths: [checked, trusted], key_paths, regexes, mut reported, .. } = compiler;
    reported.sort_by_key(|report| {
        (report.route, report.part, report.diagnostic.labels.first().map(|label| label.span.start))
    });
    if reported.iter().any(|report| report.diagnostic.severity == Severity::Error) {
        return Err(reported);
    }
    mark_cases(&mut routes);
    Ok(Program {
        routes: routes.into(),
        widened_plans: Vec::new(),
        checked_paths: Arc::new(checked),
        trusted_paths: Arc::new(trusted),
        key_paths: Arc::new(key_paths),
        key_format: settings.key_format,
        value_format: settings.value_format,
        regexes,
        warnings: reported,
    })
}

impl Compiler<'_> {
    fn route(&mut self, index: usize, text: &RouteText) -> Route {
        let transform = text.transform.filter(|text| self.fits(text)).unwrap_or_default();
        let written = parse_transform(transform, &mut self.diagnostics);
        let edits = written
            .iter()
            .any(|statement| !matches!(statement.action, Action::Drop | Action::Route(_) | Action::Put { .. }));
        self.is_trusting = self.settings.trusted_json && !edits;
        check::transform(&written, &mut self.diagnostics);
        let statements = written
            .iter()
            .enumerate()
            .flat_map(|(site, statement)| self.statement(site, statement, transform))
            .collect();
        let sites: Vec<_> = written.iter().map(|statement| excerpt(&transform[statement.span.clone()])).collect();
        self.file(index, Part::Transform);

        let condition =
            text.when.filter(|text| self.fits(text)).and_then(|text| parse_when(text, &mut self.diagnostics));
        let when = condition.as_ref().zip(text.when).map(|(condition, text)| {
            check::when(condition, &mut self.diagnostics);
            When { condition: self.condition(condition, Default::default()), site: format!("when {}", excerpt(text)) }
        });
        self.file(index, Part::When);

        let template = if self.fits(text.topic) { text.topic } else { "" };
        let pieces = parse_topic(template, self.settings.variables, &mut self.diagnostics);
        check::topic(&pieces, template.len(), &mut self.diagnostics);
        let topic = self.topic(&pieces, template);
        self.file(index, Part::Topic);

        let plan = needs::plan(text, condition.as_ref(), &written, &pieces);
        let (marks, metrics, is_trusting) = (take(&mut self.marks), Vec::new(), self.is_trusting);
        let mut route = Route { when, case: None, statements, sites, marks, topic, is_trusting, plan, metrics };
        self.aggregate(index, text, &mut route);
        [route.plan.lookups, route.plan.puts] =
            [&mut self.lookups, &mut self.puts].map(|caches| Vec::from_iter(take(caches)));
        route
    }

    fn topic(&mut self, pieces: &[TopicPiece], text: &str) -> Topic {
        let nodes = pieces.iter().map(|piece| match piece {
            TopicPiece::Text(text) => Node::Constant(Constant::Text(text.as_bytes().into())),
            TopicPiece::Expression(expression) => self.node(expression, Default::default()),
        });
        Topic {
            pieces: nodes.collect(),
            fixed: if let [TopicPiece::Text(name)] = pieces { Some(name.clone()) } else { None },
            is_per_record: Reach::of_topic(pieces).topic > TopicSource::SourceTopic,
            site: format!("topic {}", excerpt(text)),
        }
    }

    fn fits(&mut self, text: &str) -> bool {
        if text.len() > RULE_BYTES_MAX {
            let message = format!("this rule is longer than the limit of {} MiB", RULE_BYTES_MAX >> 20);
            self.diagnostics
                .push(Diagnostic::error(code::OVER_LIMIT, message).at(0..0, "").fix("share it among several routes"));
        }
        text.len() <= RULE_BYTES_MAX
    }

    /// Ends one text, and moves its diagnostics to the report.
    fn file(&mut self, route: usize, part: Part) {
        self.diagnostics.sort_by_key(|diagnostic| diagnostic.severity == Severity::Warning);
        self.diagnostics.dedup();
        (self.reads, self.once_slots) = (Vec::new(), 0);
        let diagnostics = self.diagnostics.drain(..).take(MISTAKES_MAX);
        self.reported.extend(diagnostics.map(|diagnostic| RuleDiagnostic { route, part, diagnostic }));
    }
}
