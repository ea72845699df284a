//! Runs compiled rules on records. Once warm it allocates nothing, and it takes no lock.

mod condition;
mod context;
mod expression;
mod glance;
mod input;
mod matching;
mod topic;
mod transform;
mod udf;
mod unedited;

use std::sync::Arc;

pub use condition::Truth;
pub(crate) use context::{Context, Tools, empty_record};
pub use matching::Matching;
pub(crate) use topic::source_topic_target;

use self::glance::glance;
use self::input::{Framing, Input, Lazy};
use self::transform::Draft;
use crate::aggregate::Sample;
use crate::compile::tree::When;
use crate::json::Editor;
use crate::limits::BUILT_BYTES_MAX;
use crate::outside::nowhere;
use crate::switch::{Case, Subject, member_word, text_word};
use crate::value::Arena;
use crate::{Output, Outside, Partition, Program, Record, RuleError};

/// Runs one program on one thread, and owns all the scratch space for that.
pub struct Evaluator {
    program: Arc<Program>,
    workspace: Workspace,
    /// For each route and each of its marks.
    matched: Vec<Vec<Matching>>,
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
            matched: program.routes.iter().map(|route| vec![Matching::NeverRan; route.marks.len()]).collect(),
            program,
            workspace,
        }
    }

    /// Begins a record, for rules that reach nothing outside it.
    #[inline]
    pub fn start<'a>(&'a mut self, record: &'a Record<'a>, now_ms: i64) -> Pass<'a> {
        self.start_with(record, now_ms, nowhere())
    }

    /// Begins a record. Any number of routes may then look at it, in any order.
    #[inline]
    pub fn start_with<'a>(&'a mut self, record: &'a Record<'a>, now_ms: i64, outside: &'a mut dyn Outside) -> Pass<'a> {
        let Self { program, workspace, matched } = self;
        workspace.values.iter_mut().for_each(Input::forget);
        workspace.key.forget();
        workspace.tools.now_ms = now_ms;
        Pass { program, workspace, matched, record, outside, switch: (usize::MAX, None) }
    }

    /// The route and text of each statement, or target of one, that has never found anything to do.
    pub fn unmatched_statements(&self) -> impl Iterator<Item = (usize, &str, Matching)> {
        self.program.routes.iter().zip(&self.matched).enumerate().flat_map(|(index, (route, matched))| {
            let marks = route.marks.iter().zip(matched).filter(|(_, matching)| **matching != Matching::Matched);
            marks.map(move |(mark, matching)| (index, mark.as_str(), *matching))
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
    matched: &'a mut [Vec<Matching>],
    outside: &'a mut dyn Outside,
    record: &'a Record<'a>,
    /// The last switch that was asked about, and its subject's word.
    switch: (usize, Option<u64>),
}

impl Pass<'_> {
    /// True for a route that has no `when`.
    #[inline(always)]
    pub fn when(&mut self, route: usize) -> Result<Truth, RuleError> {
        let route = &self.program.routes[route];
        match &route.when {
            None => Ok(Truth::True),
            Some(_) if route.case.as_ref().is_some_and(|case| self.is_other_case(case)) => Ok(Truth::False),
            Some(when) => self.judge(when, usize::from(route.is_trusting)),
        }
    }

    /// How many routes directly after this one are already known to have a false `when`.
    #[inline(always)]
    pub fn refusals_after(&self, route: usize) -> usize {
        match (self.switch, &self.program.routes[route].case) {
            ((switch, Some(word)), Some(case)) if case.switch == switch => {
                case.next_words.iter().take_while(|&&other| other != word).count()
            }
            _ => 0,
        }
    }

    #[inline(always)]
    fn is_other_case(&mut self, case: &Case) -> bool {
        if self.switch.0 != case.switch {
            self.switch = (case.switch, self.word_of(&case.subject));
        }
        self.switch.1.is_some_and(|word| word != case.word)
    }

    #[inline(never)]
    fn word_of(&mut self, subject: &Subject) -> Option<u64> {
        match *subject {
            Subject::Header(ref name) => self.record.header(name)?.value.map(text_word),
            Subject::Member(path, is_trusted) => {
                member_word(self.workspace.values[usize::from(is_trusted)].open(self.record.value?).ok()?.get(path)?)
            }
        }
    }

    #[inline(never)]
    fn judge(&mut self, when: &When, input: usize) -> Result<Truth, RuleError> {
        match glance(&when.condition, self.record, &mut self.workspace.values[input]) {
            Some(holds) => Ok(holds.into()),
            None => self.test(when, input),
        }
    }

    #[inline(never)]
    fn test(&mut self, when: &When, input: usize) -> Result<Truth, RuleError> {
        let Workspace { values, key, arena, tools, .. } = self.workspace.begin_rule();
        let value = Lazy::new(&mut values[input], self.record.value);
        Context::new(self.record, value, key, arena, tools, self.outside)
            .test(&when.condition)
            .map_err(|fault| fault.at(&when.site))
    }

    /// The record as the route writes it, or `None` if a statement drops it.
    #[inline]
    pub fn transform(&mut self, route: usize) -> Result<Option<Output<'_>>, RuleError> {
        let (matched, route) = (&mut self.matched[route], &self.program.routes[route]);
        if route.statements.is_empty() && !route.topic.is_per_record {
            let (Record { key, value, timestamp, .. }, partition) = (*self.record, Partition::Auto);
            let is_json = self.workspace.values[0].has_passed();
            return Ok(Some(Output {
                topic: None,
                partition,
                key,
                value,
                headers: None,
                timestamp,
                untouched: true,
                is_json,
            }));
        }
        Draft::new(route, self.record, self.workspace.begin_rule(), self.outside).run(route, &route.statements, matched)
    }

    /// What the record adds to a window of a route that aggregates. `None` if it is dropped, or is a tombstone.
    #[inline]
    pub fn sample(&mut self, route: usize) -> Result<Option<&Sample>, RuleError> {
        self.workspace.tools.sample.clear();
        let output = self.transform(route)?.filter(|output| output.value.is_some());
        let Some(timestamp) = output.map(|output| output.timestamp) else { return Ok(None) };
        self.workspace.tools.sample.timestamp = timestamp;
        Ok(Some(&self.workspace.tools.sample))
    }

    /// The record without the route's statements. It is `None` if they might have overwritten some of it, since they may
    /// have been there to hide that.
    pub fn unedited(&mut self, route: usize) -> Result<Option<Output<'_>>, RuleError> {
        let route = &self.program.routes[route];
        if unedited::may_overwrite(route, &self.program.checked_paths, self.record, self.workspace) {
            return Ok(None);
        }
        Draft::new(route, self.record, self.workspace.begin_rule(), self.outside).run(route, &[], &mut [])
    }
}
