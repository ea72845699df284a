//! Works out the value of an expression.

use super::condition::Truth;
use super::context::Context;
use crate::NO_TIMESTAMP;
use crate::compile::tree::{Invocation, Node};
use crate::fault::Fault;
use crate::functions::{Body, Call, Function, Loop};
use crate::json::{Raw, Step};
use crate::types::Types;
use crate::value::{Outcome, Value, number, utf8};

impl<'a> Context<'a> {
    /// The commonest leaves are read in line, so that comparing one with a constant makes no call.
    #[inline(always)]
    pub fn evaluate(&mut self, node: &'a Node) -> Outcome<'a> {
        let value = match node {
            Node::Constant(constant) => constant.value(),
            Node::Field(path) => match self.value.open()? {
                Some(document) => document.get(*path).into(),
                None => Value::Unknown,
            },
            Node::Header(name) => match self.record.header(name) {
                Some(header) => header.value.map_or(Value::Null, Value::Text),
                None => Value::Missing,
            },
            Node::Current => self.current,
            _ => self.compute(node)?,
        };
        self.tools.work += value.size();
        Ok(value)
    }

    fn compute(&mut self, node: &'a Node) -> Outcome<'a> {
        Ok(match node {
            Node::Constant(_) | Node::Field(_) | Node::Header(_) | Node::Current => unreachable!("read by `evaluate`"),
            Node::KeyField(path) => self.key.open()?.and_then(|document| document.get(*path)).into(),
            Node::Key => match self.record.key {
                Some(key) => Value::Text(self.tools.key_framing.split(key)?.1),
                None => Value::Null,
            },
            Node::Timestamp if self.record.timestamp == NO_TIMESTAMP => Value::Null,
            Node::Timestamp => Value::Integer(self.record.timestamp),
            Node::SourceTopic => Value::Text(self.record.topic.as_bytes()),
            Node::SourcePartition => Value::Integer(self.record.partition.into()),
            Node::SourceOffset => Value::Integer(self.record.offset),
            Node::IsTombstone => Value::Boolean(self.record.value.is_none()),
            Node::Get(base, steps) => match self.evaluate(base)? {
                Value::Unknown => Value::Unknown,
                base => base.container().and_then(|raw| raw.get(steps)).into(),
            },
            Node::Select(base, steps) => return self.select(base, steps),
            Node::Index(operands) => return self.index(operands),
            Node::Array(elements) => return self.construct(elements, None),
            Node::Object(names, values) => return self.construct(values, Some(names)),
            Node::Condition(condition) => self.test(condition)?.value(),
            Node::Coalesce(operands) => return self.first_present(operands, false),
            Node::Try(operands) => return self.first_present(&**operands, true),
            Node::Arithmetic(first, rest) => {
                let first = self.evaluate(first)?;
                rest.iter().try_fold(first, |left, (operator, right)| {
                    number::calculate(*operator, left, self.evaluate(right)?, self.arena)
                })?
            }
            Node::Call(invocation) => return self.call(invocation),
            Node::Lookup(cache, key) => return self.lookup(*cache, key),
            Node::Udf(call) => return self.udf(call),
            Node::Loop(function, kind, operands) => return self.repeat(function, *kind, operands),
            Node::Once(slot, node) => return self.once(*slot, node),
        })
    }

    fn select(&mut self, base: &'a Node, steps: &[Step]) -> Outcome<'a> {
        match (self.evaluate(base)?, &steps[0]) {
            (Value::Unknown, _) => Ok(Value::Unknown),
            (Value::Array(raw), _) | (Value::Object(raw), Step::Anywhere(_)) => {
                self.arena.array(self.tools.selector.select(raw, steps).map(Value::from))
            }
            _ => Ok(Value::Missing),
        }
    }

    fn index(&mut self, [base, index]: &'a [Node; 2]) -> Outcome<'a> {
        let (base, index) = (self.evaluate(base)?, self.evaluate(index)?);
        Ok(match (base, index.types()) {
            _ if base.is_unknown() || index.is_unknown() => Value::Unknown,
            (Value::Object(raw), Types::STRING) => raw.member(utf8(index.bare(self.arena)?)?).into(),
            (Value::Array(raw), Types::NUMBER) => {
                let from_start = |index| if index < 0 { index + raw.elements().count() as i128 } else { index };
                number::whole(index).and_then(|index| raw.element(from_start(index).try_into().ok()?)).into()
            }
            _ => Value::Missing,
        })
    }

    fn evaluate_into(&mut self, nodes: &'a [Node], values: &mut [Value<'a>]) -> Result<(), Fault> {
        for (node, value) in nodes.iter().zip(values) {
            *value = self.evaluate(node)?;
        }
        Ok(())
    }

    fn construct(&mut self, nodes: &'a [Node], names: Option<&'a [Box<[u8]>]>) -> Outcome<'a> {
        let values = self.arena.filled(nodes.len(), Value::Missing)?;
        self.evaluate_into(nodes, values)?;
        if values.iter().any(|value| value.is_unknown()) {
            return Ok(Value::Unknown);
        }
        let values = values.iter().copied();
        let Some(names) = names else { return self.arena.array(values) };
        let members = names.iter().map(|name| Raw::new(name)).zip(values);
        self.arena.object(members.filter(|(_, value)| !matches!(value, Value::Missing)))
    }

    fn first_present(&mut self, operands: &'a [Node], catches: bool) -> Outcome<'a> {
        let Some((last, others)) = operands.split_last() else { return Ok(Value::Missing) };
        for operand in others {
            match self.evaluate(operand) {
                Ok(Value::Missing | Value::Null) => {}
                Ok(Value::Unknown) if self.replaces_unknown => {}
                Err(fault) if catches && !fault.escapes_try() => {}
                outcome => return outcome,
            }
        }
        self.evaluate(last)
    }

    fn call(&mut self, Invocation { function, run, arguments: nodes, prepared }: &'a Invocation) -> Outcome<'a> {
        let mut few = [Value::Missing; 4];
        let arguments = match few.get_mut(..nodes.len()) {
            Some(few) => few,
            None => self.arena.filled(nodes.len(), Value::Missing)?,
        };
        self.evaluate_into(nodes, arguments)?;
        if let Some(outcome) = answer_without_running(function, arguments) {
            return outcome;
        }
        let (searchers, now_ms) = (&mut self.tools.searchers, self.tools.now_ms);
        run(&mut Call { arguments, prepared, searchers, arena: self.arena, now_ms })
    }

    fn lookup(&mut self, cache: usize, key: &'a Node) -> Outcome<'a> {
        let key = self.evaluate(key)?;
        if key.is_absent() || key.is_unknown() {
            return Ok(key);
        }
        let Some(entry) = self.outside.lookup(cache, key.bare(self.arena)?)? else { return Ok(Value::Missing) };
        Ok(Raw::new(self.arena.copy(entry)?).into())
    }

    fn repeat(&mut self, function: &Function, kind: Loop, [list, body]: &'a [Node; 2]) -> Outcome<'a> {
        let list = self.evaluate(list)?;
        if let Some(outcome) = answer_without_running(function, &[list]) {
            return outcome;
        }
        let (arena, outer) = (self.arena, self.current);
        let results = list.elements().map(|element| {
            self.tools.turn()?;
            self.current = element;
            let result = self.evaluate(body);
            self.current = outer;
            Ok((element, result?))
        });
        if let Loop::Any | Loop::All = kind {
            let truths = results.map(|pair: Result<_, Fault>| Truth::of(pair?.1));
            return Truth::decide(kind == Loop::Any, truths).map(Truth::value);
        }
        let mut kept = arena.list();
        for pair in results {
            match (kind, pair?) {
                (_, (_, Value::Unknown)) => return Ok(Value::Unknown),
                (Loop::Map, (_, Value::Missing)) => {}
                (Loop::Map, (_, result)) => kept.push(result)?,
                (_, (element, result)) if Truth::of(result)? == Truth::True => kept.push(element)?,
                _ => {}
            }
        }
        arena.array(kept.finish().iter().copied())
    }

    fn once(&mut self, slot: usize, node: &'a Node) -> Outcome<'a> {
        if let Some(value) = [self.once.values(), self.inherited].iter().find_map(|values| *values.get(slot)?) {
            return Ok(value);
        }
        let value = self.evaluate(node)?;
        self.once.store(slot, value, self.arena)?;
        Ok(value)
    }
}

/// What every function does with an argument that is unknown, absent or of the wrong type.
#[inline]
fn answer_without_running<'a>(function: &Function, arguments: &[Value<'a>]) -> Option<Outcome<'a>> {
    let needs = |index: usize| function.parameter(index).map_or(Types::NONE, |parameter| parameter.types);
    let sees_absent = matches!(function.body, Body::Total(_));
    let ruled_out = if sees_absent { Types::NONE } else { Types::ABSENT };
    let misfit =
        (0..arguments.len()).find(|&index| !arguments[index].types().meets(needs(index).without(ruled_out)))?;
    if arguments.iter().any(|argument| argument.is_unknown()) {
        return Some(Ok(Value::Unknown));
    }
    Some(match (arguments.iter().find(|argument| argument.is_absent()), function.returns) {
        (Some(_), Types::BOOLEAN) => Ok(Value::Boolean(false)),
        (Some(absent), _) => Ok(*absent),
        (None, _) => {
            Err(Fault::WrongType { subject: function.name, needed: needs(misfit), found: arguments[misfit].types() })
        }
    })
}
