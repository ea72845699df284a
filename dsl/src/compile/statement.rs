//! Lowers statements.

use super::Compiler;
use super::expression::Scope;
use super::needs::{decided_part, uses_current};
use super::tree::{Action, Assignment, Constant, Edit, Node, Statement};
use crate::json::{PathId, Step};
use crate::syntax::ast::{self, Expression};
use crate::syntax::place::Place;
use crate::value::Value;

const MISSING: Node = Node::Constant(Constant::Inline(Value::Missing));

impl Compiler<'_> {
    /// Gives one statement, or one for each target of a `remove` whose guard asks about `.`.
    pub(super) fn statement(&mut self, site: usize, written: &ast::Statement) -> Vec<Statement> {
        let guard = written.guard.as_ref();
        let actions = match &written.action {
            ast::Action::Set(target, value) => {
                return self.assignment(site, target, Some(value), guard).into_iter().collect();
            }
            ast::Action::Remove(targets) if guard.is_some_and(uses_current) => {
                return targets.iter().filter_map(|target| self.assignment(site, target, None, guard)).collect();
            }
            ast::Action::Remove(targets) => {
                let paths = Some(self.value_targets(targets)).filter(|paths| !paths.is_empty());
                let envelope = targets.iter().filter_map(|target| match Place::of(target)? {
                    Place::Key => Some(Action::RemoveKey),
                    Place::Header(name) => Some(Action::SetHeader(name.as_bytes().into(), MISSING)),
                    _ => None,
                });
                envelope.chain(paths.map(|paths| Action::Edit(Edit::Remove(paths)))).collect()
            }
            ast::Action::Keep(targets) => vec![Action::Edit(Edit::Keep(self.value_targets(targets)))],
            ast::Action::Route(topic) => vec![Action::Route(self.node(topic, Scope::default()))],
            ast::Action::Tombstone => vec![Action::Tombstone],
            ast::Action::Drop => vec![Action::Drop],
        };
        vec![self.assemble(site, actions, guard, Scope::default(), decided_part(&written.action))]
    }

    fn value_targets(&mut self, targets: &[Expression]) -> Box<[PathId]> {
        let path = |target: &Expression| match Place::of(target)? {
            Place::Value(steps) => Some(self.value_path(steps, &target.span)),
            _ => None,
        };
        targets.iter().filter_map(path).collect()
    }

    /// With no `value`, the target is removed.
    fn assignment(
        &mut self,
        site: usize,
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
        Some(self.assemble(site, vec![action], guard, Scope { is_in_loop: false, ..scope }, decides))
    }

    fn assemble(
        &mut self,
        site: usize,
        actions: Vec<Action>,
        guard: Option<&Expression>,
        scope: Scope,
        decides: Option<&'static str>,
    ) -> Statement {
        let guard = guard.map(|guard| self.condition(guard, scope));
        let edits_only_value = actions.iter().all(|action| matches!(action, Action::Edit(_) | Action::Tombstone));
        self.once_slots = 0;
        Statement { site, guard, reads: std::mem::take(&mut self.reads).into(), actions, decides, edits_only_value }
    }
}
