//! The two ends of a link.

use crate::performative::Outcome;
use crate::types::{Compound, Encoded, Field, Malformed, Symbol, Value, code, composite};

composite!(Source, code::SOURCE, {
    address: Option<String>,
    durable: Option<u32>,
    expiry_policy: Option<Symbol>,
    timeout: Option<u32>,
    dynamic: bool,
    dynamic_node_properties: Option<Encoded>,
    distribution_mode: Option<Symbol>,
    filters: Filters,
    default_outcome: Option<Outcome>,
    outcomes: Vec<Symbol>,
    capabilities: Vec<Symbol>,
});

composite!(Node, code::TARGET, {
    address: Option<String>,
    durable: Option<u32>,
    expiry_policy: Option<Symbol>,
    timeout: Option<u32>,
    dynamic: bool,
});

composite!(Coordinator, code::COORDINATOR, { capabilities: Vec<Symbol> });

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Node(Node),
    Coordinator(Coordinator),
}

impl Field for Target {
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        match value {
            Value::Described(code::COORDINATOR, _) => Field::read(value).map(Self::Coordinator),
            _ => Field::read(value).map(Self::Node),
        }
    }

    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Node(node) => node.put(out),
            Self::Coordinator(coordinator) => coordinator.put(out),
        }
    }
}

/// The filters that Weir applies, each under the key that the client chose. Others are left out, which is how a
/// client learns that they do not hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filters {
    pub no_local: Option<Symbol>,
    pub selector: Option<(Symbol, String)>,
}

impl Field for Filters {
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        let (mut entries, mut filters) = (value.map()?, Self::default());
        while let Some((key, filter, _)) = entries.take_entry()? {
            match filter {
                Value::Described(code::NO_LOCAL_FILTER, _) => filters.no_local = Some(Symbol::read(key)?),
                Value::Described(code::SELECTOR_FILTER, text) if filters.selector.is_none() => {
                    let text = Value::of(text)?.bytes().ok_or(Malformed::Field)?;
                    let text = std::str::from_utf8(text).map_err(|_| Malformed::Text)?;
                    filters.selector = Some((Symbol::read(key)?, text.to_owned()));
                }
                _ => {}
            }
        }
        Ok(filters)
    }

    fn put(&self, out: &mut Vec<u8>) {
        const EMPTY_LIST: &[u8] = &[0x45];
        if *self == Self::default() {
            return Value::Null.put(out);
        }
        let mut map = Compound::map(out);
        if let Some(Symbol(key)) = &self.no_local {
            map.entry(Value::Symbol(key), Value::Described(code::NO_LOCAL_FILTER, EMPTY_LIST));
        }
        if let Some((Symbol(key), selector)) = &self.selector {
            let mut text = Vec::new();
            selector.put(&mut text);
            map.entry(Value::Symbol(key), Value::Described(code::SELECTOR_FILTER, &text));
        }
        map.finish();
    }
}
