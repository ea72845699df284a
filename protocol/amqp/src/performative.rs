//! The bodies of frames, and the states of deliveries.

use crate::Error;
use crate::terminus::{Source, Target};
use crate::types::{Compound, Encoded, Field, Malformed, ShortBytes, Symbol, Value, code, composite};

composite!(SaslMechanisms, code::SASL_MECHANISMS, { mechanisms: Vec<Symbol> });
composite!(SaslInit, code::SASL_INIT, { mechanism: Symbol, initial_response: Option<ShortBytes> });
composite!(SaslChallenge, code::SASL_CHALLENGE, { challenge: ShortBytes });
composite!(SaslResponse, code::SASL_RESPONSE, { response: ShortBytes });
composite!(SaslOutcome, code::SASL_OUTCOME, { code: u8 });

composite!(Open, code::OPEN, {
    container_id: String,
    hostname: Option<String>,
    max_frame_size: Option<u32>,
    channel_max: Option<u16>,
    idle_time_out_ms: Option<u32>,
    outgoing_locales: Vec<Symbol>,
    incoming_locales: Vec<Symbol>,
    offered_capabilities: Vec<Symbol>,
    desired_capabilities: Vec<Symbol>,
    properties: Option<Encoded>,
});

composite!(Begin, code::BEGIN, {
    remote_channel: Option<u16>,
    next_outgoing_id: u32,
    incoming_window: u32,
    outgoing_window: u32,
    handle_max: Option<u32>,
});

composite!(Attach, code::ATTACH, {
    name: String,
    handle: u32,
    /// The role of whoever sends this.
    is_receiver: bool,
    sender_settle_mode: Option<u8>,
    receiver_settle_mode: Option<u8>,
    source: Option<Source>,
    target: Option<Target>,
    unsettled: Option<Unsettled>,
    incomplete_unsettled: bool,
    initial_delivery_count: Option<u32>,
    max_message_size: Option<u64>,
});

impl Attach {
    /// Whether every delivery is settled before it is sent.
    pub fn is_settled(&self) -> bool {
        self.sender_settle_mode == Some(1)
    }

    /// Whether the receiver waits for the sender to settle.
    pub fn settles_second(&self) -> bool {
        self.receiver_settle_mode == Some(1)
    }
}

composite!(Flow, code::FLOW, {
    next_incoming_id: Option<u32>,
    incoming_window: u32,
    next_outgoing_id: u32,
    outgoing_window: u32,
    handle: Option<u32>,
    delivery_count: Option<u32>,
    link_credit: Option<u32>,
    available: Option<u32>,
    drain: bool,
    echo: bool,
    properties: Option<Encoded>,
});

impl Flow {
    /// Whether it asks for messages to be acquired in a transaction.
    pub fn names_transaction(&self) -> bool {
        let entries = self.properties.as_ref().and_then(|map| Value::of(&map.0).and_then(Value::map).ok());
        let mut entries = entries.unwrap_or_default();
        let mut entries = std::iter::from_fn(|| entries.take_entry().ok()?);
        entries.any(|(key, value, _)| key.text() == Some("txn-id") && value != Value::Null)
    }
}

composite!(Transfer, code::TRANSFER, {
    handle: u32,
    delivery_id: Option<u32>,
    delivery_tag: Option<ShortBytes>,
    message_format: Option<u32>,
    settled: bool,
    more: bool,
    receiver_settle_mode: Option<u8>,
    state: Option<State>,
    resume: Option<bool>,
    aborted: Option<bool>,
});

composite!(Disposition, code::DISPOSITION, {
    is_receiver: bool,
    first: u32,
    last: Option<u32>,
    settled: bool,
    state: Option<State>,
});

composite!(Detach, code::DETACH, { handle: u32, closed: bool, error: Option<Error> });
composite!(End, code::END, { error: Option<Error> });
composite!(Close, code::CLOSE, { error: Option<Error> });

composite!(Declare, code::DECLARE, { global_id: Option<Encoded> });
composite!(Discharge, code::DISCHARGE, { transaction: ShortBytes, fail: bool });

/// How a delivery ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    Rejected(Option<Box<Error>>),
    Released,
    Modified { delivery_failed: bool, undeliverable_here: bool },
    Declared(ShortBytes),
}

impl Outcome {
    /// The delivery did not succeed, and may be tried again.
    pub const FAILED: Self = Self::Modified { delivery_failed: true, undeliverable_here: false };
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self::Rejected(Some(Box::new(error)))
    }
}

impl Field for Outcome {
    #[inline]
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        let Value::Described(descriptor, list) = value else { return Err(Malformed::Field) };
        let mut fields = Value::of(list)?.list()?;
        Ok(match descriptor {
            code::ACCEPTED => Self::Accepted,
            code::REJECTED => Self::Rejected(Option::read(fields.take()?)?.map(Box::new)),
            code::RELEASED => Self::Released,
            code::MODIFIED => Self::Modified {
                delivery_failed: bool::read(fields.take()?)?,
                undeliverable_here: bool::read(fields.take()?)?,
            },
            code::DECLARED => Self::Declared(Field::read(fields.take()?)?),
            _ => return Err(Malformed::Field),
        })
    }

    fn put(&self, out: &mut Vec<u8>) {
        type Write<'a> = &'a dyn Fn(&mut Vec<u8>);
        let mut list = |descriptor, writers: &[Write<'_>]| {
            let mut fields = Compound::fields(out, descriptor);
            writers.iter().for_each(|write| fields.field(write));
            fields.finish();
        };
        match self {
            Self::Accepted => list(code::ACCEPTED, &[]),
            Self::Rejected(None) => list(code::REJECTED, &[]),
            Self::Rejected(Some(error)) => list(code::REJECTED, &[&|out| error.put(out)]),
            Self::Released => list(code::RELEASED, &[]),
            Self::Modified { delivery_failed, undeliverable_here } => {
                list(code::MODIFIED, &[&|out| delivery_failed.put(out), &|out| undeliverable_here.put(out)]);
            }
            Self::Declared(transaction) => list(code::DECLARED, &[&|out| transaction.put(out)]),
        }
    }
}

/// Where a delivery stands. With neither part, it has only been received.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub transaction: Option<ShortBytes>,
    pub outcome: Option<Outcome>,
}

impl From<Outcome> for State {
    fn from(outcome: Outcome) -> Self {
        Self { transaction: None, outcome: Some(outcome) }
    }
}

composite!(TransactionalState, code::TRANSACTIONAL_STATE, { transaction: ShortBytes, outcome: Option<Outcome> });

impl Field for State {
    #[inline]
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        match value {
            Value::Described(code::RECEIVED, _) => Ok(Self::default()),
            Value::Described(code::TRANSACTIONAL_STATE, _) => {
                let TransactionalState { transaction, outcome } = Field::read(value)?;
                Ok(Self { transaction: Some(transaction), outcome })
            }
            _ => Outcome::read(value).map(Self::from),
        }
    }

    fn put(&self, out: &mut Vec<u8>) {
        match self.transaction.clone() {
            Some(transaction) => TransactionalState { transaction, outcome: self.outcome.clone() }.put(out),
            None => self.outcome.put(out),
        }
    }
}

/// The deliveries that a resuming link remembers, by tag.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unsettled(pub Vec<(ShortBytes, Option<State>)>);

impl Field for Unsettled {
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        let (mut entries, mut unsettled) = (value.map()?, Vec::new());
        while let Some((tag, state, _)) = entries.take_entry()? {
            unsettled.push((Field::read(tag)?, Field::read(state)?));
        }
        Ok(Self(unsettled))
    }

    fn put(&self, out: &mut Vec<u8>) {
        let mut map = Compound::map(out);
        for (tag, state) in &self.0 {
            let mut entry = Vec::new();
            tag.put(&mut entry);
            state.put(&mut entry);
            map.encoded_entry(&entry);
        }
        map.finish();
    }
}
