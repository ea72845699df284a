//! Lowers expressions, and works out now whatever does not depend on a record.

use std::cmp::Ordering;

use super::Compiler;
use super::needs::uses_current;
use super::tree::{Condition, Constant, Invocation, Node, Set};
use crate::eval::{Context, Tools, empty_record};
use crate::functions::{self, Body, Form, Prepared};
use crate::json::{PathId, Step, write_string};
use crate::limits::{MISTAKES_MAX, PATHS_MAX, RULE_BYTES_MAX};
use crate::syntax::ast::{Comparison, Expression, Kind, Operator};
use crate::syntax::place::Place;
use crate::types::Types;
use crate::value::{Arena, Value, number};
use crate::{Diagnostic, Span, code};

/// Past this, constants are left for run time, so that no rule makes the compiler slow or large.
const FOLDED_BYTES_MAX: usize = 16 * RULE_BYTES_MAX;

/// Stands in for a mistake that has been reported. It is no constant, so nothing around it is folded.
pub const BROKEN: Node = Node::Current;

#[derive(Clone, Copy, Default)]
pub struct Scope<'e> {
    /// The part of the envelope that `.` stands for. Otherwise the evaluator supplies it.
    pub current: Option<Place<'e>>,
    pub is_in_loop: bool,
    pub is_in_try: bool,
}

impl Compiler<'_> {
    pub(super) fn condition(&mut self, expression: &Expression, scope: Scope) -> Condition {
        match &expression.kind {
            Kind::Not(operand) => Condition::Not(Box::new(self.condition(operand, scope))),
            Kind::And(operands) | Kind::Or(operands) => Condition::Chain {
                decider: matches!(expression.kind, Kind::Or(_)),
                operands: operands.iter().map(|operand| self.condition(operand, scope)).collect(),
            },
            Kind::Compare(comparison, left, right) => {
                compare(*comparison, self.node(left, scope), self.node(right, scope))
            }
            _ => Condition::Holds(self.node(expression, scope)),
        }
    }

    pub(super) fn node(&mut self, expression: &Expression, scope: Scope) -> Node {
        if !scope.is_in_loop || uses_current(expression) {
            return self.lower(expression, scope);
        }
        match self.lower(expression, Scope { is_in_loop: false, ..scope }) {
            cheap @ (Node::Constant(_) | Node::Field(_)) => cheap,
            node => {
                self.once_slots += 1;
                Node::Once(self.once_slots - 1, Box::new(node))
            }
        }
    }

    fn lower(&mut self, expression: &Expression, scope: Scope) -> Node {
        if let Some(place) = Place::of(expression) {
            return self.place(place, &expression.span);
        }
        let mut lower = |expression| self.node(expression, scope);
        let node = match &expression.kind {
            Kind::Null => return Node::Constant(Constant::Inline(Value::Null)),
            Kind::Boolean(holds) => return Node::Constant(Constant::Inline(Value::Boolean(*holds))),
            Kind::Number(spelling) => return Node::Constant(number_constant(spelling)),
            Kind::String(text) => return Node::Constant(Constant::Text(text.as_bytes().into())),
            Kind::Value | Kind::Name(_) => return BROKEN,
            Kind::Current => return scope.current.map_or(Node::Current, |place| self.place(place, &expression.span)),
            Kind::Array(elements) => Node::Array(elements.iter().map(lower).collect()),
            Kind::Object(members) => Node::Object(
                members.iter().map(|(name, _)| quoted(&name.text)).collect(),
                members.iter().map(|(_, value)| lower(value)).collect(),
            ),
            Kind::Path(base, steps) => {
                let (fixed, rest) = split_at_wildcard(steps);
                let base = if fixed.is_empty() { lower(base) } else { Node::Get(Box::new(lower(base)), fixed.into()) };
                select(base, rest)
            }
            Kind::Index(base, index) => Node::Index(Box::new([lower(base), lower(index)])),
            Kind::Coalesce(operands) => Node::Coalesce(operands.iter().map(lower).collect()),
            Kind::Negate(operand) => {
                let zero = Node::Constant(Constant::Inline(Value::Integer(0)));
                Node::Arithmetic(Box::new(zero), Box::new([(Operator::Subtract, lower(operand))]))
            }
            Kind::Arithmetic(first, rest) => Node::Arithmetic(
                Box::new(lower(first)),
                rest.iter().map(|(operator, operand)| (*operator, lower(operand))).collect(),
            ),
            Kind::Not(_) | Kind::And(_) | Kind::Or(_) | Kind::Compare(..) => {
                Node::Condition(Box::new(self.condition(expression, scope)))
            }
            Kind::Call(name, arguments) => self.call(&name.text, arguments, scope),
        };
        self.fold(node, &expression.span, scope)
    }

    fn place(&mut self, place: Place, span: &Span) -> Node {
        match place {
            Place::Value(steps) => {
                let (fixed, rest) = split_at_wildcard(steps);
                let path = self.value_path(fixed, span);
                if !self.reads.contains(&path) {
                    self.reads.push(path);
                }
                select(Node::Field(path), rest)
            }
            Place::InKey(steps) => {
                let (fixed, rest) = split_at_wildcard(steps);
                let fixed = self.counted(fixed, span);
                select(Node::KeyField(self.key_paths.add(fixed)), rest)
            }
            Place::Key => Node::Key,
            Place::Header(name) => Node::Header(name.as_bytes().into()),
            Place::Timestamp => Node::Timestamp,
            Place::Partition => BROKEN,
            Place::SourceTopic => Node::SourceTopic,
            Place::SourcePartition => Node::SourcePartition,
            Place::SourceOffset => Node::SourceOffset,
        }
    }

    pub(super) fn value_path(&mut self, steps: &[Step], span: &Span) -> PathId {
        let steps = self.counted(steps, span);
        self.value_paths[usize::from(self.is_trusting)].add(steps)
    }

    /// Gives `steps` back, or none once there are too many different paths.
    fn counted<'s>(&mut self, steps: &'s [Step], span: &Span) -> &'s [Step] {
        if self.known_paths.len() <= PATHS_MAX
            && self.known_paths.insert(steps.to_vec())
            && self.known_paths.len() > PATHS_MAX
        {
            let message = format!("the rules of a pipeline name at most {PATHS_MAX} different paths");
            let fix = "use `[*]` or `..` to reach many members at once";
            self.diagnostics.push(Diagnostic::error(code::OVER_LIMIT, message).at(span.clone(), "").fix(fix));
        }
        if self.known_paths.len() > PATHS_MAX { &[] } else { steps }
    }

    fn call(&mut self, name: &str, arguments: &[Expression], scope: Scope) -> Node {
        let Some(function) = functions::find(name) else { return BROKEN };
        let run = match (function.body, arguments) {
            (Body::Plain(run) | Body::Total(run) | Body::Clock(run), _)
                if arguments.len() >= function.arguments_min() =>
            {
                run
            }
            (Body::IsTombstone, _) => return Node::IsTombstone,
            (Body::Lookup, [cache, key]) => return self.lookup(cache, key, scope),
            (Body::Udf, [name]) => return self.udf(name, false).map_or(BROKEN, Node::Udf),
            (Body::Try, [attempt, fallback]) => {
                let attempt = self.node(attempt, Scope { is_in_try: true, ..scope });
                return Node::Try(Box::new([attempt, self.node(fallback, scope)]));
            }
            (Body::Loop(kind), [list, body]) => {
                let operands =
                    [self.node(list, scope), self.node(body, Scope { current: None, is_in_loop: true, ..scope })];
                return Node::Loop(function, kind, Box::new(operands));
            }
            _ => return BROKEN,
        };
        let Some(prepared) = self.prepare(function, arguments) else { return BROKEN };
        let is_value =
            |index: &usize| function.parameter(*index).is_some_and(|parameter| parameter.form != Form::Secret);
        let arguments =
            (0..arguments.len()).filter(is_value).map(|index| self.node(&arguments[index], scope)).collect();
        Node::Call(Box::new(Invocation { function, run, arguments, prepared }))
    }

    fn fold(&mut self, node: Node, span: &Span, scope: Scope) -> Node {
        if !has_constant_operands(&node) || self.folded_bytes > FOLDED_BYTES_MAX {
            return node;
        }
        let (record, arena) = (empty_record(""), Arena::default());
        let mut tools = Tools::new(0, self.settings.key_format);
        let outcome = Context::without_json(&record, &arena, &mut tools).evaluate(&node).map(Constant::of);
        self.folded_bytes += arena.used();
        match outcome {
            Ok(Some(constant)) => return Node::Constant(constant),
            // The checker has reported a wrong type already.
            Err(fault)
                if !scope.is_in_try
                    && !self.diagnostics.iter().take(MISTAKES_MAX).any(|earlier| is_within(earlier, span)) =>
            {
                let diagnostic = Diagnostic::warning(code::ALWAYS_FAILS, format!("this always fails: {fault}"));
                self.diagnostics
                    .push(diagnostic.at(span.clone(), "").fix("every record that reaches it is a bad record"));
            }
            _ => {}
        }
        node
    }
}

fn is_within(diagnostic: &Diagnostic, span: &Span) -> bool {
    diagnostic.labels.iter().any(|label| span.contains(&label.span.start))
}

/// Whether it can be worked out with no record, clock or search state.
fn has_constant_operands(node: &Node) -> bool {
    let is_constant = |node: &Node| matches!(node, Node::Constant(_));
    match node {
        Node::Array(operands) | Node::Object(_, operands) => operands.iter().all(is_constant),
        Node::Arithmetic(first, rest) => is_constant(first) && rest.iter().all(|(_, operand)| is_constant(operand)),
        Node::Call(invocation) => {
            !matches!((invocation.function.body, &invocation.prepared), (Body::Clock(_), _) | (_, Prepared::Pattern(_)))
                && invocation.arguments.iter().all(is_constant)
        }
        _ => false,
    }
}

fn number_constant(spelling: &str) -> Constant {
    match spelling.parse() {
        Ok(integer) if spelling != "-0" => Constant::Inline(Value::Integer(integer)),
        _ => Constant::Json(spelling.as_bytes().into()),
    }
}

fn quoted(name: &str) -> Box<[u8]> {
    let mut quoted = Vec::new();
    write_string(name.as_bytes(), &mut quoted);
    quoted.into()
}

fn split_at_wildcard(steps: &[Step]) -> (&[Step], &[Step]) {
    steps.split_at(steps.iter().take_while(|step| step.is_fixed()).count())
}

fn select(base: Node, steps: &[Step]) -> Node {
    if steps.is_empty() { base } else { Node::Select(Box::new(base), steps.into()) }
}

fn compare(comparison: Comparison, left: Node, right: Node) -> Condition {
    match (comparison, left, right) {
        (Comparison::NotEqual, left, right) => Condition::Not(Box::new(compare(Comparison::Equal, left, right))),
        (Comparison::Equal, node, Node::Constant(Constant::Text(text)))
        | (Comparison::Equal, Node::Constant(Constant::Text(text)), node) => Condition::IsText(node, text),
        (Comparison::In, node, Node::Constant(list)) if list.value().types() == Types::ARRAY => {
            Condition::InSet(node, Box::new(set_of(list.value())))
        }
        (comparison, left, right) => Condition::Compare(comparison, left, right),
    }
}

fn set_of(list: Value) -> Set {
    let mut set = Set::default();
    for element in list.elements() {
        match element {
            Value::String(raw) => set.texts.push(raw.string(&mut Vec::new()).into()),
            Value::Number(spelling) => set.numbers.push(number_constant(&String::from_utf8_lossy(spelling))),
            _ => set.others.extend(Constant::of(element)),
        }
    }
    set.texts.sort_by(|left, right| (left.len(), left).cmp(&(right.len(), right)));
    set.numbers.sort_by(|left, right| number::compare(left.value(), right.value()).unwrap_or(Ordering::Equal));
    set
}
