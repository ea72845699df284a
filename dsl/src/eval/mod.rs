//! Runs compiled rules on records. Once warm it allocates nothing, and it takes no lock.

mod condition;
mod context;
mod expression;
mod glance;
mod input;
mod topic;
mod transform;

use std::sync::Arc;

pub use condition::Truth;
pub(crate) use context::{Context, Tools, empty_record};
pub(crate) use topic::source_topic_target;

use self::glance::glance;
use self::input::{Framing, Input, Lazy};
use self::transform::Draft;
use crate::compile::tree::{Action, Edit, When};
use crate::json::Editor;
use crate::limits::BUILT_BYTES_MAX;
use crate::value::Arena;
use crate::{Output, Partition, Program, Record, RuleError};

/// Runs one program on one thread, and owns all the scratch space for that.
pub struct Evaluator {
    program: Arc<Program>,
    workspace: Workspace,
    /// For each route and each of its statements, whether it has ever matched.
    matched: Vec<Vec<bool>>,
}

struct Workspace {
    /// The value as checking routes see it, and as trusting ones do.
    values: [Input; 2],
    key: Input,
    key_is_stale: bool,
    editor: Editor,
    arena: Arena,
    tools: Tools,
}

impl Workspace {
    /// Clears what the last rule left behind, but for its scans of the source record.
    #[inline]
    fn begin_rule(&mut self) -> &mut Self {
        self.arena.reset();
        self.tools.work = 0;
        if std::mem::take(&mut self.key_is_stale) {
            self.key.forget();
        }
        self
    }
}

impl Evaluator {
    pub fn new(program: Arc<Program>) -> Self {
        let tools = Tools::new(program.regexes, program.key_format);
        let framing = Framing { format: program.value_format, name: "value" };
        let workspace = Workspace {
            values: [
                Input::new(&program.checked_paths, framing, false),
                Input::new(&program.trusted_paths, framing, true),
            ],
            key: Input::new(&program.key_paths, tools.key_framing, false),
            key_is_stale: false,
            editor: Editor::new(program.checked_paths.clone(), BUILT_BYTES_MAX),
            arena: Arena::default(),
            tools,
        };
        Self {
            matched: program.routes.iter().map(|route| vec![false; route.sites.len()]).collect(),
            program,
            workspace,
        }
    }

    /// Begins a record. Any number of routes may then look at it, in any order.
    #[inline]
    pub fn start<'a>(&'a mut self, record: &'a Record<'a>, now_ms: i64) -> Pass<'a> {
        let Self { program, workspace, matched } = self;
        workspace.values.iter_mut().for_each(Input::forget);
        workspace.key.forget();
        workspace.tools.now_ms = now_ms;
        Pass { program, workspace, matched, record }
    }

    /// The route and text of each statement that has never found anything to do, as one with a misspelt path does not.
    pub fn unmatched_statements(&self) -> impl Iterator<Item = (usize, &str)> {
        self.program.routes.iter().zip(&self.matched).enumerate().flat_map(|(index, (route, matched))| {
            route
                .sites
                .iter()
                .zip(matched)
                .filter(|(_, matched)| !**matched)
                .map(move |(site, _)| (index, site.as_str()))
        })
    }

    /// How many times a source value has been scanned.
    pub fn scans(&self) -> u64 {
        self.workspace.values.iter().map(|value| value.scans).sum()
    }
}

/// One record on its way through the routes.
pub struct Pass<'a> {
    program: &'a Program,
    workspace: &'a mut Workspace,
    matched: &'a mut [Vec<bool>],
    record: &'a Record<'a>,
}

impl Pass<'_> {
    /// True for a route that has no `when`.
    #[inline]
    pub fn when(&mut self, route: usize) -> Result<Truth, RuleError> {
        let route = &self.program.routes[route];
        let Some(when) = &route.when else { return Ok(Truth::True) };
        let input = usize::from(route.is_trusting);
        match glance(&when.condition, self.record, &mut self.workspace.values[input]) {
            Some(holds) => Ok(holds.into()),
            None => self.test(when, input),
        }
    }

    #[inline(never)]
    fn test(&mut self, when: &When, input: usize) -> Result<Truth, RuleError> {
        let Workspace { values, key, arena, tools, .. } = self.workspace.begin_rule();
        let value = Lazy::new(&mut values[input], self.record.value);
        Context::new(self.record, value, key, arena, tools).test(&when.condition).map_err(|fault| fault.at(&when.site))
    }

    /// The record as the route writes it, or `None` if a statement drops it.
    #[inline]
    pub fn transform(&mut self, route: usize) -> Result<Option<Output<'_>>, RuleError> {
        let (matched, route) = (&mut self.matched[route], &self.program.routes[route]);
        if route.statements.is_empty() && !route.topic.is_per_record {
            let (Record { key, value, timestamp, .. }, partition) = (*self.record, Partition::Auto);
            return Ok(Some(Output { topic: None, partition, key, value, headers: None, timestamp, untouched: true }));
        }
        Draft::new(route, self.record, self.workspace.begin_rule()).run(route, &route.statements, matched)
    }

    /// The record without the route's statements. It is `None` if they would have overwritten a member of this value, since
    /// they may have been there to hide it.
    pub fn unedited(&mut self, route: usize) -> Result<Option<Output<'_>>, RuleError> {
        let route = &self.program.routes[route];
        let Workspace { values: [checked, _], tools, .. } = self.workspace;
        for action in route.statements.iter().flat_map(|statement| &statement.actions) {
            if let (Action::Edit(Edit::Set(assignment)), Some(bytes)) = (action, self.record.value)
                && let Ok(document) = checked.open(bytes)
                && document.select(assignment.target, &mut tools.selector).next().is_some()
            {
                return Ok(None);
            }
        }
        Draft::new(route, self.record, self.workspace.begin_rule()).run(route, &[], &mut [])
    }
}
