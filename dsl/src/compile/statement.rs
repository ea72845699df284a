//! Lowers statements.

use std::ops::Range;

use super::Compiler;
use super::expression::Scope;
use super::needs::{decided_part, uses_current};
use super::tree::{Action, Assignment, Constant, Edit, Node, Statement};
use crate::diagnostic::excerpt;
use crate::json::{PathId, Step};
use crate::syntax::ast::{self, Expression};
use crate::syntax::place::Place;
use crate::value::Value;

const MISSING: Node = Node::Constant(Constant::Inline(Value::Missing));

/// Which of the route's sites and marks a statement has.
pub struct Origin {
    pub site: usize,
    pub marks: Range<usize>,
}

impl Compiler<'_> {
    /// Gives one statement, or one for each target of a `remove` whose guard asks about `.`. `text` is the transform.
    pub(super) fn statement(&mut self, site: usize, written: &ast::Statement, text: &str) -> Vec<Statement> {
        let guard = written.guard.as_ref();
        let first_mark = self.marks.len();
        let (verb, targets) = match &written.action {
            ast::Action::Remove(targets) => ("remove", &targets[..]),
            ast::Action::Keep(targets) => ("keep", &targets[..]),
            _ => ("", &[][..]),
        };
        let (paths, envelope): (Vec<_>, Vec<_>) =
            targets.iter().partition(|target| matches!(Place::of(target), Some(Place::Value(_))));
        let targets = || envelope.iter().chain(&paths);
        if targets().count() > 1 {
            self.marks.extend(targets().map(|target| format!("{verb} {}", excerpt(&text[target.span.clone()]))));
        } else {
            self.marks.push(excerpt(&text[written.span.clone()]));
        }
        let origin = Origin { site, marks: first_mark..self.marks.len() };
        let actions = match &written.action {
            ast::Action::Set(target, value) => {
                return self.assignment(origin, target, Some(value), guard).into_iter().collect();
            }
            ast::Action::Remove(_) if guard.is_some_and(uses_current) => {
                let alone = |(target, mark): (&&Expression, usize)| {
                    self.assignment(Origin { site, marks: mark..mark + 1 }, target, None, guard)
                };
                return targets().zip(origin.marks).filter_map(alone).collect();
            }
            ast::Action::Remove(_) => {
                let envelope = envelope.iter().filter_map(|target| match Place::of(target)? {
                    Place::Key => Some(Action::RemoveKey),
                    Place::Header(name) => Some(Action::SetHeader(name.as_bytes().into(), MISSING)),
                    _ => None,
                });
                envelope.chain(self.removals(&paths)).collect()
            }
            ast::Action::Keep(_) => vec![Action::Edit(Edit::Keep(self.value_targets(&paths)))],
            ast::Action::Route(topic) => vec![Action::Route(self.node(topic, Scope::default()))],
            ast::Action::Put { cache, key, value } => self.put(cache, key, value).into_iter().collect(),
            ast::Action::Udf(call) => {
                call.children().first().and_then(|name| self.udf(name, true)).map(Action::Udf).into_iter().collect()
            }
            ast::Action::Tombstone => vec![Action::Tombstone],
            ast::Action::Drop => vec![Action::Drop],
        };
        vec![self.assemble(origin, actions, guard, Scope::default(), decided_part(&written.action))]
    }

    /// Indexes count the elements as they were before the statement, so paths that may hold one go together.
    fn removals(&mut self, targets: &[&Expression]) -> Vec<Action> {
        let paths = self.value_targets(targets);
        let known = &self.value_paths[usize::from(self.is_trusting)];
        let may_index = paths.iter().flat_map(|&path| known.steps(path)).any(|step| step.index().is_some());
        let groups = paths.chunks(if may_index { paths.len() } else { 1 });
        groups.map(|group| Action::Edit(Edit::Remove(group.into()))).collect()
    }

    fn value_targets(&mut self, targets: &[&Expression]) -> Box<[PathId]> {
        let path = |target: &&Expression| match Place::of(target)? {
            Place::Value(steps) => Some(self.value_path(steps, &target.span)),
            _ => None,
        };
        targets.iter().filter_map(path).collect()
    }

    /// With no `value`, the target is removed.
    fn assignment(
        &mut self,
        origin: Origin,
        target: &Expression,
        value: Option<&Expression>,
        mut guard: Option<&Expression>,
    ) -> Option<Statement> {
        let place = Place::of(target)?;
        let scope = match place {
            Place::Value(steps) => Scope { is_in_loop: !steps.iter().all(Step::is_fixed), ..Scope::default() },
            _ => Scope { current: Some(place), ..Scope::default() },
        };
        let node = value.map_or(MISSING, |value| self.node(value, scope));
        let (action, decides) = match place {
            Place::Value(steps) => {
                let assignment = Assignment {
                    target: self.value_path(steps, &target.span),
                    value: node,
                    guard: guard.take_if(|guard| uses_current(guard)).map(|guard| self.condition(guard, scope)),
                    is_whole_value: steps.is_empty(),
                };
                (Action::Edit(Edit::Set(assignment)), None)
            }
            Place::Key => (if value.is_some() { Action::SetKey(node) } else { Action::RemoveKey }, Some("key")),
            Place::Header(name) => (Action::SetHeader(name.as_bytes().into(), node), None),
            Place::Timestamp => (Action::SetTimestamp(node), None),
            Place::Partition => (Action::SetPartition(node), Some("partition")),
            _ => return None,
        };
        Some(self.assemble(origin, vec![action], guard, Scope { is_in_loop: false, ..scope }, decides))
    }

    pub(super) fn assemble(
        &mut self,
        Origin { site, marks }: Origin,
        actions: Vec<Action>,
        guard: Option<&Expression>,
        scope: Scope,
        decides: Option<&'static str>,
    ) -> Statement {
        let guard = guard.map(|guard| self.condition(guard, scope));
        let edits_only_value = actions.iter().all(|action| matches!(action, Action::Edit(_) | Action::Tombstone));
        self.once_slots = 0;
        Statement {
            site,
            marks,
            guard,
            reads: std::mem::take(&mut self.reads).into(),
            actions,
            decides,
            edits_only_value,
        }
    }
}
