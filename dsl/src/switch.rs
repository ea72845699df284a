//! Routes that each want another value of one member or header, as in `$shop == 7`.
//!
//! The value is read once and boiled down to a word. A route whose constant gives another word is passed over, and one
//! whose constant gives the same is tested as usual.

use std::collections::HashMap;

use crate::compile::tree::{Condition, Node, Route};
use crate::json::{Kind, PathId, Raw};
use crate::syntax::ast::Comparison;
use crate::value::{Value, number};

/// For fewer routes, reading the value once more saves nothing.
const ROUTES_MIN: usize = 3;
const NEXT_WORDS_MAX: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    /// And whether it is read on trust.
    Member(PathId, bool),
    Header(Box<[u8]>),
}

/// A route's `when` is false unless `subject` gives `word`.
pub struct Case {
    /// The same for all routes with this subject.
    pub switch: usize,
    pub subject: Subject,
    pub word: u64,
    /// The words of the routes that directly follow it with the same subject, up to a limit.
    pub next_words: Box<[u64]>,
}

pub fn mark_cases(routes: &mut [Route]) {
    let mut switches = HashMap::<_, Vec<_>>::new();
    for (index, route) in routes.iter().enumerate() {
        if let Some((subject, word)) = route.when.as_ref().and_then(|when| demand(&when.condition, route.is_trusting)) {
            switches.entry(subject).or_default().push((index, word));
        }
    }
    for (subject, cases) in switches.iter().filter(|(_, cases)| cases.len() >= ROUTES_MIN) {
        for (place, &(index, word)) in cases.iter().enumerate() {
            let next = cases[place + 1..].iter().zip(index + 1..).take(NEXT_WORDS_MAX);
            let next_words = next.map_while(|(&(other, word), index)| (other == index).then_some(word)).collect();
            routes[index].case = Some(Case { switch: cases[0].0, subject: subject.clone(), word, next_words });
        }
    }
}

/// Only the first operand of `and` counts, since one before it could fail.
fn demand(condition: &Condition, is_trusting: bool) -> Option<(Subject, u64)> {
    match condition {
        Condition::Chain { decider: false, operands } => demand(operands.first()?, is_trusting),
        Condition::IsText(Node::Header(name), text) => Some((Subject::Header(name.clone()), text_word(text))),
        Condition::IsText(Node::Field(path), text) => Some((Subject::Member(*path, is_trusting), text_word(text))),
        Condition::Compare(Comparison::Equal, Node::Field(path), Node::Constant(constant)) => {
            Some((Subject::Member(*path, is_trusting), integer_word(constant.value())?))
        }
        _ => None,
    }
}

/// `None` for a value that could be spelt in another way than its constant.
#[inline]
pub fn member_word(member: Raw) -> Option<u64> {
    match member.kind() {
        Kind::String => member.plain_string().map(text_word),
        Kind::Number => integer_word(Value::Number(member.bytes())),
        _ => None,
    }
}

/// Names that differ mostly do so in their length or near their end.
#[inline]
pub fn text_word(text: &[u8]) -> u64 {
    let end = &text[text.len().saturating_sub(16)..];
    end.iter().fold(text.len() as u64, |word, &byte| word.rotate_left(7) ^ u64::from(byte))
}

#[inline]
fn integer_word(value: Value) -> Option<u64> {
    number::small_integer(value).map(i64::cast_unsigned)
}
