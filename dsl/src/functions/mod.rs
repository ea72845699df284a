//! The functions. Each is declared once, with its signature, prose, examples and body; the checker, the evaluator, the
//! manual and the tests all read that declaration.

mod backtrack;
mod numbers;
mod outside;
pub(crate) mod pattern;
mod predicates;
mod privacy;
mod reference;
mod shapes;
mod text;
pub(crate) mod time;

use hmac::Hmac;
pub use reference::reference;
use sha2::Sha256;

use self::pattern::{Pattern, Searcher};
use crate::fault::Fault;
use crate::types::Types;
use crate::value::{Arena, Outcome, Value, number, utf8};

pub struct Family {
    pub name: &'static str,
    pub functions: &'static [Function],
}

pub static FAMILIES: [Family; 7] = [
    Family { name: "Tests", functions: predicates::FUNCTIONS },
    Family { name: "Text", functions: text::FUNCTIONS },
    Family { name: "Numbers", functions: numbers::FUNCTIONS },
    Family { name: "Shapes and fallbacks", functions: shapes::FUNCTIONS },
    Family { name: "Privacy", functions: privacy::FUNCTIONS },
    Family { name: "Time", functions: time::FUNCTIONS },
    Family { name: "Outside", functions: outside::FUNCTIONS },
];

pub(crate) fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|family| family.functions)
}

pub(crate) fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name == name)
}

pub struct Function {
    pub name: &'static str,
    pub(crate) parameters: &'static [Parameter],
    pub(crate) returns: Types,
    pub(crate) doc: &'static str,
    /// An expression, and the JSON that it gives.
    pub examples: &'static [(&'static str, &'static str)],
    pub(crate) body: Body,
}

pub(crate) type Run = for<'a> fn(&mut Call<'_, 'a>) -> Outcome<'a>;

/// How a function runs, and what it does with an argument that is missing or null.
#[derive(Clone, Copy)]
pub(crate) enum Body {
    /// Is false if it is a test, and otherwise gives the argument back.
    Plain(Run),
    /// Sees it like any other.
    Total(Run),
    /// Has no arguments, and reads the clock.
    Clock(Run),
    IsTombstone,
    Try,
    Loop(Loop),
    Lookup,
    Udf,
}

/// These work out their second argument for each element of their first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loop {
    Any,
    All,
    Map,
    Filter,
}

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub types: Types,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Required,
    Optional,
    /// Any number of further arguments.
    Repeated,
    /// Worked out for each element, which is `.`.
    PerElement,
    /// The rest are literals, prepared once.
    Regex,
    Secret,
    /// Of something that the config declares.
    Name,
    WritingFormat,
    /// May be left out.
    ReadingFormat,
}

const fn required(name: &'static str, types: Types) -> Parameter {
    Parameter { name, types, form: Form::Required }
}

const fn optional(name: &'static str, types: Types) -> Parameter {
    Parameter { name, types, form: Form::Optional }
}

const X: Parameter = required("x", Types::ANY);
const TEXT: Parameter = required("text", Types::STRING);
const LIST: Parameter = required("list", Types::ARRAY);
const REGEX: Parameter = Parameter { name: "regex", types: Types::STRING, form: Form::Regex };
const CONDITION: Parameter = Parameter { name: "condition", types: Types::BOOLEAN, form: Form::PerElement };

impl Function {
    /// The parameter that takes the argument at `index`.
    #[inline]
    pub(crate) fn parameter(&self, index: usize) -> Option<&Parameter> {
        self.parameters.get(index).or(self.parameters.last().filter(|last| last.form == Form::Repeated))
    }

    pub(crate) fn arguments_min(&self) -> usize {
        self.parameters.iter().filter(|parameter| !parameter.is_optional()).count()
    }
}

impl Parameter {
    fn is_optional(&self) -> bool {
        matches!(self.form, Form::Optional | Form::Repeated | Form::ReadingFormat)
    }
}

/// A literal argument, made ready when the rule was compiled. It may hold a secret, so it has no `Debug`.
pub(crate) enum Prepared {
    Nothing,
    Pattern(Pattern),
    Key(Box<Hmac<Sha256>>),
    Format(Box<str>),
}

/// What a body is given. Its arguments have the types that it declares.
pub(crate) struct Call<'c, 'a> {
    pub arguments: &'c [Value<'a>],
    pub prepared: &'c Prepared,
    pub searchers: &'c mut [Option<Searcher>],
    pub arena: &'a Arena,
    pub now_ms: i64,
}

impl<'a> Call<'_, 'a> {
    #[inline]
    fn bytes(&self, index: usize) -> Result<&'a [u8], Fault> {
        self.arguments[index].bare(self.arena)
    }

    #[inline]
    fn text(&self, index: usize) -> Result<&'a str, Fault> {
        utf8(self.bytes(index)?)
    }

    fn integer(&self, index: usize) -> Result<i128, Fault> {
        number::whole(self.arguments[index]).ok_or(Fault::Because("a count or a position must be a whole number"))
    }

    /// A count or a position, which is zero if negative. `None` if the argument was left out.
    fn count(&self, index: usize) -> Result<Option<usize>, Fault> {
        let count = || Ok(usize::try_from(self.integer(index)?.max(0)).unwrap_or(usize::MAX));
        (index < self.arguments.len()).then(count).transpose()
    }

    fn build_text(&self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>) -> Outcome<'a> {
        self.arena.build(write).map(Value::Text)
    }
}
