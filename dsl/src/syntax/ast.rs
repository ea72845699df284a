//! A rule as it was written. Chains of one operator are flat, so the depth of a tree is that of its brackets.

use std::cmp::Ordering;

use crate::Span;
use crate::json::Step;

#[derive(Clone, Debug)]
pub struct Expression {
    pub kind: Kind,
    pub span: Span,
}

impl Expression {
    /// The expressions directly within this one.
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Null | Kind::Boolean(_) | Kind::Number(_) | Kind::String(_) => Vec::new(),
            Kind::Value | Kind::Current | Kind::Name(_) => Vec::new(),
            Kind::Array(items) | Kind::Call(_, items) | Kind::And(items) | Kind::Or(items) | Kind::Coalesce(items) => {
                items.iter().collect()
            }
            Kind::Object(members) => members.iter().map(|(_, value)| value).collect(),
            Kind::Path(inner, _) | Kind::Not(inner) | Kind::Negate(inner) => vec![inner],
            Kind::Index(left, right) | Kind::Compare(_, left, right) => vec![left, right],
            Kind::Arithmetic(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, operand)| operand)).collect()
            }
        }
    }

    pub fn as_literal_text(&self) -> Option<&str> {
        if let Kind::String(text) = &self.kind { Some(text) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    Boolean(bool),
    /// Spelt as JSON would.
    Number(String),
    String(String),
    Array(Vec<Expression>),
    Object(Vec<(Name, Expression)>),
    /// `$`
    Value,
    /// `.`
    Current,
    /// A bare name, such as `key` or `source`.
    Name(String),
    /// The base is never itself a path.
    Path(Box<Expression>, Vec<Step>),
    /// `x[i]`, where `i` is worked out for each record or counts from the end.
    Index(Box<Expression>, Box<Expression>),
    Call(Name, Vec<Expression>),
    Not(Box<Expression>),
    Negate(Box<Expression>),
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Coalesce(Vec<Expression>),
    Compare(Comparison, Box<Expression>, Box<Expression>),
    Arithmetic(Box<Expression>, Vec<(Operator, Expression)>),
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

impl Comparison {
    /// `None` for `in`, which is no matter of order.
    #[inline]
    pub fn holds_for(self, order: Ordering) -> Option<bool> {
        Some(match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::In => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub action: Action,
    pub guard: Option<Expression>,
    pub span: Span,
}

/// Targets are parsed as expressions, and the checker says which of them can be written to.
#[derive(Clone, Debug)]
pub enum Action {
    Set(Expression, Expression),
    Remove(Vec<Expression>),
    Keep(Vec<Expression>),
    Route(Expression),
    /// The whole call.
    Udf(Expression),
    Put {
        cache: Name,
        key: Expression,
        value: Expression,
    },
    Tombstone,
    Drop,
}

#[derive(Clone, Debug)]
pub enum TopicPiece {
    Text(String),
    Expression(Expression),
}
