//! Runs a route's statements on its own draft of a record.

use super::Workspace;
use super::condition::Truth;
use super::context::{Context, Slots, Tools};
use super::input::{Input, Lazy};
use super::matching::Matching;
use super::topic::legal_name;
use crate::aggregate::Purpose;
use crate::compile::tree::{Action, Assignment, Edit, Node, Route, Statement, UdfCall};
use crate::fault::Fault;
use crate::json::{Change, Document, Editor, PathId, Raw};
use crate::outside::nowhere;
use crate::types::Types;
use crate::value::{Arena, Value, number};
use crate::{Header, Output, Outside, Partition, Record, RuleError};

/// A record as the statements so far have left it. Edits of its value wait in the editor.
pub struct Draft<'r> {
    source: &'r Record<'r>,
    record: Record<'r>,
    topic: Option<&'r str>,
    partition: Partition,
    edits_value: bool,
    edits_headers: bool,
    edits_key: bool,
    is_dropped: bool,
    value: &'r mut Input,
    key: &'r mut Input,
    editor: &'r mut Editor,
    arena: &'r Arena,
    tools: &'r mut Tools,
    outside: &'r mut dyn Outside,
    /// Whether the key's scan may be of an edited key, which other routes must not see.
    key_is_stale: &'r mut bool,
}

impl<'r> Draft<'r> {
    #[inline]
    pub fn new(
        route: &Route,
        source: &'r Record<'r>,
        workspace: &'r mut Workspace,
        outside: &'r mut dyn Outside,
    ) -> Self {
        let Workspace { values, key, key_is_stale, editor, arena, tools } = workspace;
        Self {
            source,
            record: *source,
            topic: None,
            partition: Partition::Auto,
            edits_value: false,
            edits_headers: false,
            edits_key: false,
            is_dropped: false,
            value: &mut values[usize::from(route.is_trusting)],
            key,
            editor,
            arena,
            tools,
            outside,
            key_is_stale,
        }
    }

    /// Notes in `matched` the statements that found something to do. Gives `None` for a dropped record.
    #[inline]
    pub fn run(
        mut self,
        route: &'r Route,
        statements: &'r [Statement],
        matched: &mut [Matching],
    ) -> Result<Option<Output<'r>>, RuleError> {
        let ran = self.run_statements(route, statements, matched);
        let outside = std::mem::replace(&mut self.outside, nowhere());
        let output = ran.and_then(|()| {
            let output = (!self.is_dropped).then(|| self.finish());
            output.transpose().map_err(|fault| fault.at("transform"))
        });
        if !route.plan.puts.is_empty() {
            outside.end_transform(output.is_ok());
        }
        output
    }

    #[inline]
    fn run_statements(
        &mut self,
        route: &'r Route,
        statements: &'r [Statement],
        matched: &mut [Matching],
    ) -> Result<(), RuleError> {
        for statement in statements {
            if let Err(fault) = self.execute(statement, &mut matched[statement.marks.clone()]) {
                self.note(&mut matched[statement.marks.start..], Matching::OnlyFailed);
                return Err(fault.at(&route.sites[statement.site]));
            }
            if self.is_dropped {
                return Ok(());
            }
        }
        if self.topic.is_none() && route.topic.is_per_record {
            if self.edits_key {
                self.key.forget();
            }
            let value = Lazy::new(self.value, self.source.value);
            let mut context = Context::new(self.source, value, self.key, self.arena, self.tools, self.outside);
            let name = context.topic(&route.topic, self.arena).map_err(|fault| fault.at(&route.topic.site))?;
            self.topic = Some(name);
        }
        Ok(())
    }

    #[inline]
    fn note(&self, marks: &mut [Matching], matching: Matching) {
        marks
            .iter_mut()
            .filter(|mark| **mark < matching && !self.outside.is_guessing())
            .for_each(|mark| *mark = matching);
    }

    #[inline]
    fn finish(self) -> Result<Output<'r>, Fault> {
        let Record { key, mut value, headers, timestamp, .. } = self.record;
        let mut same_value = value.is_some() == self.source.value.is_some();
        let is_json = self.value.has_passed();
        if let (true, Some(bytes)) = (self.edits_value, value) {
            let (prefix, _) = self.value.framing.split(bytes)?;
            if let Some(edited) = self.editor.finish(self.value.open(bytes)?)? {
                value = Some(if prefix.is_empty() { edited } else { self.arena.join(&[prefix, edited])? });
                same_value = false;
            }
        }
        let untouched = same_value && !self.edits_key && !self.edits_headers && timestamp == self.source.timestamp;
        let headers = self.edits_headers.then_some(headers);
        Ok(Output { topic: self.topic, partition: self.partition, key, value, headers, timestamp, untouched, is_json })
    }

    #[inline]
    fn context<'c>(&'c mut self, statement: &'c Statement) -> Context<'c> {
        let value = match self.record.value {
            Some(bytes) if self.edits_value => Lazy::Edited(self.value, bytes, self.editor, &statement.reads),
            bytes => Lazy::new(self.value, bytes),
        };
        let context = Context::new(&self.record, value, self.key, self.arena, self.tools, self.outside);
        Context { replaces_unknown: statement.decides.is_some(), ..context }
    }

    fn execute(&mut self, statement: &'r Statement, marks: &mut [Matching]) -> Result<(), Fault> {
        if self.applies(statement)? {
            for (index, action) in statement.actions.iter().enumerate() {
                let several = match action {
                    Action::Edit(Edit::Remove(targets) | Edit::Keep(targets)) if targets.len() > 1 => Some(targets),
                    _ => None,
                };
                if let Some(targets) = several {
                    self.look_for(targets, &mut marks[index..])?;
                }
                if self.act(action, statement)? && several.is_none() {
                    self.note(&mut marks[index..=index], Matching::Matched);
                }
            }
        }
        self.note(marks, Matching::FoundNothing);
        Ok(())
    }

    #[inline]
    fn applies(&mut self, statement: &'r Statement) -> Result<bool, Fault> {
        if statement.edits_only_value && self.record.value.is_none() {
            return Ok(false);
        }
        let Some(guard) = &statement.guard else { return Ok(true) };
        match self.context(statement).test(guard)? {
            Truth::Unknown => skip_unknown(statement),
            truth => Ok(truth == Truth::True),
        }
    }

    /// Gives whether the action found something to do.
    fn act(&mut self, action: &'r Action, statement: &'r Statement) -> Result<bool, Fault> {
        let node = match action {
            Action::Edit(edit) => return self.edit(edit, statement),
            Action::Sample(purpose, node) => return self.sample(*purpose, node, statement),
            Action::RemoveKey => return Ok(self.record.key.is_some() && self.set_key(None)),
            Action::Tombstone => return Ok(self.record.value.take().is_some()),
            Action::Put { cache, key, value } => return self.put(*cache, key, value, statement),
            Action::Udf(call) => return self.replace(call, statement),
            Action::Drop => {
                self.is_dropped = true;
                return Ok(true);
            }
            Action::SetHeader(_, node) | Action::SetKey(node) | Action::Route(node) => node,
            Action::SetTimestamp(node) | Action::SetPartition(node) => node,
        };
        match (action, self.evaluate(node, statement)?) {
            (_, Value::Unknown) => return skip_unknown(statement),
            (Action::SetHeader(name, _), value) => return self.set_header(name, value),
            (Action::SetKey(_), value) => {
                self.set_key(Some(self.framed(require("key", value, Types::PRESENT)?.bare(self.arena)?)?));
            }
            (Action::SetTimestamp(_), value) => self.record.timestamp = timestamp(value)?,
            (Action::SetPartition(_), Value::Modulo(number)) => self.partition = Partition::Modulo(*number),
            (Action::SetPartition(_), value) => {
                let reason = "a partition is a whole number, from 0 to 2^31 - 1";
                self.partition = Partition::Exact(natural(require("partition", value, Types::NUMBER)?, reason)?);
            }
            (_, value) => self.topic = Some(legal_name(require("topic", value, Types::STRING)?.bare(self.arena)?)?),
        }
        Ok(true)
    }

    /// The result is moved to the arena, as later edits may overwrite the text that it was read from.
    fn evaluate(&mut self, node: &'r Node, statement: &Statement) -> Result<Value<'r>, Fault> {
        let arena = self.arena;
        match node {
            Node::Constant(constant) => Ok(constant.value()),
            _ => arena.keep(self.context(statement).evaluate(node)?),
        }
    }

    /// A tombstone carries a delete, so it evicts an entry whose value would have come from its own.
    fn put(&mut self, cache: usize, key: &'r Node, value: &'r Node, statement: &Statement) -> Result<bool, Fault> {
        let key = match self.evaluate(key, statement)? {
            Value::Unknown => return Ok(false),
            key => require("key of an entry", key, Types::PRESENT)?.bare(self.arena)?,
        };
        let json = match self.evaluate(value, statement)? {
            Value::Missing | Value::Unknown => None,
            Value::String(raw) | Value::Array(raw) | Value::Object(raw) => Some(raw.bytes()),
            value => Some(self.arena.build(|out| value.write_json(out))?),
        };
        self.outside.put(cache, key, json)?;
        Ok(json.is_some())
    }

    fn sample(&mut self, purpose: Purpose, node: &'r Node, statement: &Statement) -> Result<bool, Fault> {
        let mut context = self.context(statement);
        let value = context.evaluate(node)?;
        context.tools.sample.take(purpose, value, context.arena).map(|()| true)
    }

    /// Takes over those parts of an envelope function's result that are new.
    fn replace(&mut self, call: &UdfCall, statement: &Statement) -> Result<bool, Fault> {
        let Some((new, changed)) = self.context(statement).replacement(call)? else { return Ok(false) };
        let arena = self.arena;
        if changed.key {
            self.set_key(new.key.map(|key| self.framed(arena.copy(&key)?)).transpose()?);
        }
        if changed.headers {
            let headers = arena.filled(new.headers.len(), Header { name: &[], value: None })?;
            for (header, (name, value)) in headers.iter_mut().zip(&new.headers) {
                let value = value.as_ref().map(|value| arena.copy(value)).transpose()?;
                *header = Header { name: arena.copy(name)?, value };
            }
            (self.record.headers, self.edits_headers) = (headers, true);
        }
        if let Some(time) = new.timestamp.filter(|&time| time != self.record.timestamp) {
            self.record.timestamp = timestamp(Value::Integer(time))?;
        }
        if let Some(bytes) = changed.value.then(|| self.begin_edit()).flatten() {
            let value = require("whole value", Raw::new(&new.value).into(), Types::PRESENT)?;
            let write = |_: Document, _: Option<Raw>, out: &mut Vec<u8>| value.write_json(out).map(|()| Change::Write);
            self.editor.set(self.value.open(bytes)?, call.root, &[], write)?;
        }
        Ok(true)
    }

    /// A new key, behind the source key's prefix.
    fn framed(&self, key: &'r [u8]) -> Result<&'r [u8], Fault> {
        let (prefix, _) = self.tools.key_framing.split(self.source.key.unwrap_or_default())?;
        if prefix.is_empty() { Ok(key) } else { self.arena.join(&[prefix, key]) }
    }

    fn set_key(&mut self, key: Option<&'r [u8]>) -> bool {
        self.record.key = key;
        self.key.forget();
        (self.edits_key, *self.key_is_stale) = (true, true);
        true
    }

    fn set_header(&mut self, name: &'r [u8], value: Value<'r>) -> Result<bool, Fault> {
        let others = self.record.headers.iter().filter(|header| header.name != name);
        let (is_set, kept) = (!matches!(value, Value::Missing), others.clone().count());
        if !is_set && kept == self.record.headers.len() {
            return Ok(false);
        }
        let value = if value.is_absent() { None } else { Some(value.bare(self.arena)?) };
        let headers = self.arena.filled(kept + usize::from(is_set), Header { name, value })?;
        headers.iter_mut().zip(others).for_each(|(place, header)| *place = *header);
        (self.record.headers, self.edits_headers) = (headers, true);
        Ok(true)
    }

    /// Gives the value, unless there is none to edit.
    #[inline]
    fn begin_edit(&mut self) -> Option<&'r [u8]> {
        let bytes = self.record.value?;
        if !std::mem::replace(&mut self.edits_value, true) {
            self.editor.reset();
        }
        Some(bytes)
    }

    /// An edit of several targets at once says only whether any was there, so each is looked for until it has been.
    fn look_for(&mut self, targets: &[PathId], marks: &mut [Matching]) -> Result<(), Fault> {
        let Some(bytes) = self.begin_edit() else { return Ok(()) };
        for (&target, mark) in targets.iter().zip(marks).filter(|(_, mark)| **mark != Matching::Matched) {
            let document = self.editor.read(self.value.open(bytes)?, &[target])?;
            if document.select(target, &mut self.tools.selector).next().is_some() {
                self.note(std::slice::from_mut(mark), Matching::Matched);
            }
        }
        Ok(())
    }

    fn edit(&mut self, edit: &'r Edit, statement: &Statement) -> Result<bool, Fault> {
        let Some(bytes) = self.begin_edit() else { return Ok(false) };
        match edit {
            Edit::Remove(targets) => Ok(self.editor.remove(self.value.open(bytes)?, targets)?),
            Edit::Keep(targets) => Ok(self.editor.keep(self.value.open(bytes)?, targets)?),
            Edit::Set(assignment) => self.assign(assignment, bytes, statement),
        }
    }

    fn assign(&mut self, assignment: &Assignment, bytes: &[u8], statement: &Statement) -> Result<bool, Fault> {
        let mut matched = false;
        let mut remembered = Slots::default();
        self.editor.set(self.value.open(bytes)?, assignment.target, &statement.reads, |document, current, out| {
            self.tools.turn()?;
            let mut context =
                Context::new(&self.record, Lazy::Open(document), self.key, self.arena, self.tools, self.outside);
            (context.current, context.inherited) = (current.into(), remembered.values());
            let change = context.change(assignment, out)?;
            matched |= change.is_some_and(|change| change == Change::Write || current.is_some());
            if !context.once.values().is_empty() {
                remembered = Slots::union(&context, self.arena)?;
            }
            Ok::<_, Fault>(change.unwrap_or_else(|| leave(current, out)))
        })?;
        Ok(matched)
    }
}

impl<'a> Context<'a> {
    /// Appends the new value for one place, unless the guard says to leave it.
    #[inline]
    fn change(&mut self, assignment: &'a Assignment, out: &mut Vec<u8>) -> Result<Option<Change>, Fault> {
        if let Some(guard) = &assignment.guard
            && self.test(guard)? != Truth::True
        {
            return Ok(None);
        }
        let value = self.evaluate(&assignment.value)?;
        if assignment.is_whole_value {
            require("whole value", value, Types::PRESENT)?;
        }
        if let Value::Missing = value {
            return Ok(Some(Change::Remove));
        }
        value.write_json(out).map(|()| Some(Change::Write))
    }
}

fn leave(current: Option<Raw>, out: &mut Vec<u8>) -> Change {
    let Some(current) = current else { return Change::Remove };
    out.extend_from_slice(current.bytes());
    Change::Write
}

/// A tombstone goes without an edit that depends on its value, but not without its key, topic or partition.
fn skip_unknown(statement: &Statement) -> Result<bool, Fault> {
    statement.decides.map_or(Ok(false), |part| Err(Fault::Tombstone(part)))
}

pub fn require<'a>(part: &'static str, value: Value<'a>, types: Types) -> Result<Value<'a>, Fault> {
    if value.types().meets(types) { Ok(value) } else { Err(Fault::CannotSet(part, value.types())) }
}

fn timestamp(value: Value) -> Result<i64, Fault> {
    let reason = "a timestamp is a whole number of milliseconds, from 0 to 2^63 - 1";
    natural(require("timestamp", value, Types::NUMBER)?, reason)
}

fn natural<T: TryFrom<i128>>(value: Value, reason: &'static str) -> Result<T, Fault> {
    number::whole(value)
        .filter(|&whole| whole >= 0)
        .and_then(|whole| whole.try_into().ok())
        .ok_or(Fault::Because(reason))
}
