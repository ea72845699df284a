//! Calls a user's function on the record as it stands.

use super::context::Context;
use crate::Record;
use crate::compile::tree::UdfCall;
use crate::fault::Fault;
use crate::json::Raw;
use crate::udf::{Answer, Replacement, UdfFault};
use crate::value::{Outcome, Value};

impl<'a> Context<'a> {
    /// The answer, and the record that the function saw. `None` for a tombstone, which no function sees.
    fn ask(&mut self, call: &UdfCall) -> Result<Option<(Answer, Record<'a>)>, Fault> {
        let Some(value) = self.value.open()?.and_then(|document| document.get(call.root)) else { return Ok(None) };
        let key = self.record.key.map(|key| self.tools.key_framing.split(key)).transpose()?;
        let seen = Record { key: key.map(|(_, key)| key), value: Some(value.bytes()), ..*self.record };
        Ok(Some((call.udf.call(&seen)?, seen)))
    }

    pub(super) fn udf(&mut self, call: &UdfCall) -> Outcome<'a> {
        Ok(match self.ask(call)? {
            None => Value::Unknown,
            Some((Answer::Holds(holds), _)) => Value::Boolean(holds),
            Some((Answer::Value(json), _)) => Raw::new(self.arena.copy(&json)?).into(),
            Some((Answer::Envelope(_), _)) => return Err(UdfFault::Malformed.into()),
        })
    }

    /// What an envelope function returns, and which parts of that are new.
    pub(super) fn replacement(&mut self, call: &UdfCall) -> Result<Option<(Replacement, Changed)>, Fault> {
        let Some((answer, seen)) = self.ask(call)? else { return Ok(None) };
        let Answer::Envelope(new) = answer else { return Err(UdfFault::Malformed.into()) };
        let headers = new.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        let changed = Changed {
            key: new.key.as_deref() != seen.key,
            value: Some(&new.value[..]) != seen.value,
            headers: headers.ne(seen.headers.iter().map(|header| (header.name, header.value))),
        };
        Ok(Some((new, changed)))
    }
}

pub(super) struct Changed {
    pub key: bool,
    pub value: bool,
    pub headers: bool,
}
