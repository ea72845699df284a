//! Functions that users supply. They are pure, so a rule is bound to one when it is compiled, as it is to a secret.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::Record;

/// What a function is given, and what it gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum World {
    /// A record, and whether to take it.
    Filter,
    /// A value, and another.
    Value,
    /// A record, and a new key, value, headers and timestamp.
    Envelope,
}

/// What one call may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    pub memory_bytes: usize,
    pub stack_bytes: usize,
    pub table_elements: usize,
    pub input_bytes: usize,
    pub output_bytes: usize,
}

/// Runs a function, from any thread, keeping nothing from one call to the next.
pub trait Guest: Send + Sync {
    /// `record` has a value, and no prefix on that or its key. The answer is of the function's world.
    fn call(&self, record: &Record<'_>) -> Result<Answer, UdfFault>;
}

/// Values in it have yet to be validated.
pub enum Answer {
    Holds(bool),
    Value(Vec<u8>),
    Envelope(Replacement),
}

pub type OwnedHeader = (Vec<u8>, Option<Vec<u8>>);

pub struct Replacement {
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Vec<OwnedHeader>,
    /// `None` keeps the record's.
    pub timestamp: Option<i64>,
}

/// Why a call failed. It can hold none of the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UdfFault {
    #[error("the function returned the error `{0}`")]
    Returned(&'static str),
    #[error("the function trapped")]
    Trap,
    #[error("the function ran past its `timeout`")]
    Time,
    #[error("the function needs more than its `memory`")]
    Memory,
    #[error("the function needs more than its `stack`")]
    Stack,
    #[error("the function needs more than its `table_elements`")]
    Table,
    #[error("the record is larger than the function's `max_input`")]
    Input,
    #[error("the function's result is larger than its `max_output`")]
    Output,
    #[error("the function's result is malformed")]
    Malformed,
    #[error("the function's value is not JSON")]
    NotJson,
}

pub struct Udf {
    pub name: String,
    pub world: World,
    guest: Option<Box<dyn Guest>>,
    /// All cores share them, which costs little beside a call.
    calls: AtomicU64,
    failures: AtomicU64,
}

impl Udf {
    /// With no `guest` it serves only to check rules, and every call traps.
    pub fn new(name: &str, world: World, guest: Option<Box<dyn Guest>>) -> Self {
        Self { name: name.to_owned(), world, guest, calls: 0.into(), failures: 0.into() }
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    pub fn failures(&self) -> u64 {
        self.failures.load(Ordering::Relaxed)
    }

    /// Like [`Guest::call`], but a value in the answer is valid JSON with nothing around it.
    pub(crate) fn call(&self, record: &Record<'_>) -> Result<Answer, UdfFault> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let answer = self.guest.as_ref().map_or(Err(UdfFault::Trap), |guest| guest.call(record)).and_then(validated);
        answer.inspect_err(|_| _ = self.failures.fetch_add(1, Ordering::Relaxed))
    }
}

fn validated(mut answer: Answer) -> Result<Answer, UdfFault> {
    if let Answer::Value(value) | Answer::Envelope(Replacement { value, .. }) = &mut answer {
        let json = crate::json::validate(value).map_err(|_| UdfFault::NotJson)?.bytes();
        if json.len() < value.len() {
            *value = json.to_vec();
        }
    }
    Ok(answer)
}

impl fmt::Debug for Udf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Udf").field(&self.name).field(&self.world).finish()
    }
}
