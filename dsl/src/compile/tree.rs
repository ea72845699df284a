//! Rules as the evaluator runs them: names resolved, paths numbered and constants prepared.

use std::ops::Range;
use std::sync::Arc;

use crate::Plan;
use crate::aggregate::{Metric, Purpose};
use crate::functions::{Function, Loop, Prepared, Run};
use crate::json::{PathId, Raw, Step};
use crate::switch::Case;
use crate::syntax::ast::{Comparison, Operator};
use crate::udf::Udf;
use crate::value::Value;

pub struct Route {
    pub when: Option<When>,
    pub case: Option<Case>,
    pub statements: Vec<Statement>,
    /// Each statement as it was written, shortened for messages.
    pub sites: Vec<String>,
    /// What is reported if it never matches: each statement, or each target of one that has several.
    pub marks: Vec<String>,
    pub topic: Topic,
    /// It reads the value without validating it.
    pub is_trusting: bool,
    pub plan: Plan,
    pub metrics: Vec<Metric>,
}

pub struct When {
    pub condition: Condition,
    pub site: String,
}

pub struct Topic {
    pub pieces: Vec<Node>,
    pub fixed: Option<String>,
    /// It depends on more than the source topic.
    pub is_per_record: bool,
    pub site: String,
}

pub struct Statement {
    /// Which of the route's sites it comes from.
    pub site: usize,
    /// Which of the route's marks: one for each action, and for each further target of the last.
    pub marks: Range<usize>,
    pub guard: Option<Condition>,
    /// The paths of the value that it reads, which must show earlier edits.
    pub reads: Box<[PathId]>,
    pub actions: Vec<Action>,
    /// The part of the record that it decides and that a tombstone cannot do without.
    pub decides: Option<&'static str>,
    pub edits_only_value: bool,
}

pub enum Action {
    Edit(Edit),
    SetKey(Node),
    RemoveKey,
    /// Removing is setting to missing.
    SetHeader(Box<[u8]>, Node),
    SetTimestamp(Node),
    SetPartition(Node),
    Route(Node),
    Udf(UdfCall),
    Put {
        cache: usize,
        key: Node,
        value: Node,
    },
    /// Adds a value to the record's sample.
    Sample(Purpose, Node),
    Tombstone,
    Drop,
}

pub enum Edit {
    Set(Assignment),
    Remove(Box<[PathId]>),
    Keep(Box<[PathId]>),
}

pub struct Assignment {
    pub target: PathId,
    pub value: Node,
    /// A guard that uses `.`, and so is asked about each value that the target reaches.
    pub guard: Option<Condition>,
    pub is_whole_value: bool,
}

pub enum Condition {
    Not(Box<Condition>),
    /// `and` is decided by the first false, and `or` by the first true.
    Chain {
        decider: bool,
        operands: Box<[Condition]>,
    },
    IsText(Node, Box<[u8]>),
    Compare(Comparison, Node, Node),
    InSet(Node, Box<Set>),
    Holds(Node),
}

/// A list of constants, ready for a binary search.
#[derive(Default)]
pub struct Set {
    /// By length, and then by bytes.
    pub texts: Vec<Box<[u8]>>,
    pub numbers: Vec<Constant>,
    pub others: Vec<Constant>,
}

pub enum Node {
    Constant(Constant),
    /// A path in the value, without wildcards.
    Field(PathId),
    /// The JSON of a key.
    KeyField(PathId),
    Key,
    Header(Box<[u8]>),
    Timestamp,
    SourceTopic,
    SourcePartition,
    SourceOffset,
    IsTombstone,
    Current,
    /// Steps without wildcards, from any value.
    Get(Box<Node>, Box<[Step]>),
    /// Steps that start with a wildcard.
    Select(Box<Node>, Box<[Step]>),
    Index(Box<[Node; 2]>),
    Array(Box<[Node]>),
    /// The names are JSON strings.
    Object(Box<[Box<[u8]>]>, Box<[Node]>),
    Condition(Box<Condition>),
    Coalesce(Box<[Node]>),
    Arithmetic(Box<Node>, Box<[(Operator, Node)]>),
    Call(Box<Invocation>),
    /// A cache's number, and the key.
    Lookup(usize, Box<Node>),
    Udf(UdfCall),
    Try(Box<[Node; 2]>),
    Loop(&'static Function, Loop, Box<[Node; 2]>),
    /// Within a loop, what does not depend on the element. It is worked out at most once, and kept in a numbered slot.
    Once(usize, Box<Node>),
}

pub struct Invocation {
    pub function: &'static Function,
    pub run: Run,
    pub arguments: Box<[Node]>,
    pub prepared: Prepared,
}

pub struct UdfCall {
    pub udf: Arc<Udf>,
    /// The path of the whole value.
    pub root: PathId,
}

/// A value that owns its bytes.
pub enum Constant {
    Inline(Value<'static>),
    Text(Box<[u8]>),
    Json(Box<[u8]>),
}

impl Constant {
    /// `None` for what only the engine can resolve.
    pub fn of(value: Value) -> Option<Self> {
        Some(match value {
            Value::Missing => Self::Inline(Value::Missing),
            Value::Null => Self::Inline(Value::Null),
            Value::Boolean(holds) => Self::Inline(Value::Boolean(holds)),
            Value::Integer(integer) => Self::Inline(Value::Integer(integer)),
            Value::Float(float) => Self::Inline(Value::Float(float)),
            Value::Text(text) => Self::Text(text.into()),
            Value::Number(spelling) => Self::Json(spelling.into()),
            Value::String(raw) | Value::Array(raw) | Value::Object(raw) => Self::Json(raw.bytes().into()),
            Value::Unknown | Value::Modulo(_) => return None,
        })
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Inline(value) => *value,
            Self::Text(text) => Value::Text(text),
            Self::Json(text) => Raw::new(text).into(),
        }
    }
}
