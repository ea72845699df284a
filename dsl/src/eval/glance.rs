//! The commonest filters, answered without setting up a [`Context`](super::Context): members and headers compared with
//! constants, and chains of those. Anything else gives `None`, and is then worked out in full.

use super::input::Input;
use crate::compile::tree::{Condition, Node};
use crate::json::{Kind, PathId, Raw};
use crate::value::{Value, number};
use crate::{Record, short};

#[inline]
pub fn glance(condition: &Condition, record: &Record, value: &mut Input) -> Option<bool> {
    let Condition::Chain { decider, operands } = condition else { return comparison(condition, record, value) };
    for operand in operands {
        if comparison(operand, record, value)? == *decider {
            return Some(*decider);
        }
    }
    Some(!decider)
}

#[inline(always)]
fn comparison(condition: &Condition, record: &Record, value: &mut Input) -> Option<bool> {
    match condition {
        Condition::IsText(Node::Header(name), wanted) => {
            Some(record.header(name).and_then(|header| header.value).is_some_and(|value| short::is_same(value, wanted)))
        }
        Condition::IsText(Node::Field(path), wanted) => {
            let string = member(*path, Kind::String, record, value)?;
            // An escape is longer than what it stands for, so only a longer spelling could hide a match.
            if string.spelling().len() > wanted.len() {
                return string.plain_string().map(|_| false);
            }
            let is_same = |(&spelt, &byte): (&u8, &u8)| spelt == byte && spelt != b'\\';
            Some(string.spelling().len() == wanted.len() && string.spelling().iter().zip(wanted).all(is_same))
        }
        Condition::Compare(comparison, Node::Field(path), Node::Constant(constant)) => {
            let found = Value::Number(member(*path, Kind::Number, record, value)?.bytes());
            comparison.holds_for(number::compare(found, constant.value()).ok()?)
        }
        _ => None,
    }
}

#[inline(always)]
fn member<'a>(path: PathId, kind: Kind, record: &Record<'a>, value: &'a mut Input) -> Option<Raw<'a>> {
    value.open(record.value?).ok()?.get(path).filter(|raw| raw.kind() == kind)
}
