//! JMS selectors over a record's headers.
//!
//! They have an evaluator of their own, because their logic is not that of rules: a missing header is unknown, not
//! false, and untyped text becomes a number where one is needed.

mod evaluate;
mod lexer;
mod parser;
#[cfg(test)]
mod tests;

use crate::message::{Header, Types, last, name};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the selector is not valid at byte {at}: {cause}")]
pub struct SelectorError {
    pub at: usize,
    pub cause: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Number {
    Exact(i128),
    Approximate(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug)]
enum Expression {
    Boolean(bool),
    Number(Number),
    Text(String),
    Header(String),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Compare(Box<Expression>, Comparison, Box<Expression>),
    /// The value, and its two bounds.
    Between(Box<[Expression; 3]>),
    In(Box<Expression>, Vec<Expression>),
    Like(Box<Expression>, regex::Regex),
    IsNull(Box<Expression>),
    /// A first operand, and each operator with its next one. A list, so that a long sum is not a deep tree.
    Arithmetic(Box<Expression>, Vec<(char, Expression)>),
}

#[derive(Debug)]
pub struct Selector(Expression);

impl Selector {
    /// A blank selector takes every record.
    pub fn parse(text: &str, depth_max: u32) -> Result<Self, SelectorError> {
        if text.trim().is_empty() { Ok(Expression::Boolean(true)) } else { parser::parse(text, depth_max) }.map(Self)
    }

    /// Whether the selector is true for a record. `types` is scratch space.
    pub fn matches<'a>(&self, headers: impl Iterator<Item = Header<'a>> + Clone, types: &mut Types) -> bool {
        types.load(last(headers.clone(), name::TYPES));
        let record = evaluate::Record { header: &|name| last(headers.clone(), name), types };
        record.truth(&self.0) == Some(true)
    }
}
