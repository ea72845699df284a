//! Functions that are true or false.

use super::{Body, CONDITION, Call, Function, LIST, Loop, Parameter, REGEX, TEXT, X, pattern, required};
use crate::fault::Fault;
use crate::types::Types;
use crate::value::{Outcome, Value, equal};

const SIZED: Parameter = required("x", Types::STRING.or(Types::ARRAY).or(Types::OBJECT));

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "exists",
        parameters: &[X],
        returns: Types::BOOLEAN,
        doc: "Whether `x` is there, even as null.",
        examples: &[("exists(null)", "true"), ("exists({}.a)", "false")],
        body: Body::Total(|call| has_type(call, Types::ANY.without(Types::MISSING))),
    },
    Function {
        name: "is_null",
        parameters: &[X],
        returns: Types::BOOLEAN,
        doc: "Whether `x` is there and is null.",
        examples: &[("is_null(null)", "true"), ("is_null({}.a)", "false")],
        body: Body::Total(|call| has_type(call, Types::NULL)),
    },
    Function {
        name: "is_string",
        parameters: &[X],
        returns: Types::BOOLEAN,
        doc: "Whether `x` is a string.",
        examples: &[("is_string('7')", "true"), ("is_string(7)", "false")],
        body: Body::Total(|call| has_type(call, Types::STRING)),
    },
    Function {
        name: "is_number",
        parameters: &[X],
        returns: Types::BOOLEAN,
        doc: "Whether `x` is a number.",
        examples: &[("is_number(7)", "true"), ("is_number('7')", "false")],
        body: Body::Total(|call| has_type(call, Types::NUMBER)),
    },
    Function {
        name: "is_array",
        parameters: &[X],
        returns: Types::BOOLEAN,
        doc: "Whether `x` is an array.",
        examples: &[("is_array([])", "true"), ("is_array({})", "false")],
        body: Body::Total(|call| has_type(call, Types::ARRAY)),
    },
    Function {
        name: "is_object",
        parameters: &[X],
        returns: Types::BOOLEAN,
        doc: "Whether `x` is an object.",
        examples: &[("is_object({})", "true"), ("is_object(null)", "false")],
        body: Body::Total(|call| has_type(call, Types::OBJECT)),
    },
    Function {
        name: "is_empty",
        parameters: &[SIZED],
        returns: Types::BOOLEAN,
        doc: "Whether a string, array or object holds nothing.",
        examples: &[("is_empty([])", "true"), ("is_empty(null)", "false")],
        body: Body::Plain(|call| Ok(Value::Boolean(is_empty(call.arguments[0])))),
    },
    Function {
        name: "is_blank",
        parameters: &[TEXT],
        returns: Types::BOOLEAN,
        doc: "Whether `text` holds nothing but white space.",
        examples: &[(r"is_blank(' \t')", "true")],
        body: Body::Plain(|call| Ok(Value::Boolean(call.text(0)?.trim_start().is_empty()))),
    },
    Function {
        name: "is_tombstone",
        parameters: &[],
        returns: Types::BOOLEAN,
        doc: "Whether the record has no value. It is never unknown.",
        examples: &[("is_tombstone()", "false")],
        body: Body::IsTombstone,
    },
    Function {
        name: "starts_with",
        parameters: &[TEXT, required("prefix", Types::STRING)],
        returns: Types::BOOLEAN,
        doc: "Whether `text` starts with `prefix`.",
        examples: &[("starts_with('eu-west', 'eu-')", "true")],
        body: Body::Plain(|call| Ok(Value::Boolean(call.bytes(0)?.starts_with(call.bytes(1)?)))),
    },
    Function {
        name: "ends_with",
        parameters: &[TEXT, required("suffix", Types::STRING)],
        returns: Types::BOOLEAN,
        doc: "Whether `text` ends with `suffix`.",
        examples: &[("ends_with('a@b.org', '.com')", "false")],
        body: Body::Plain(|call| Ok(Value::Boolean(call.bytes(0)?.ends_with(call.bytes(1)?)))),
    },
    Function {
        name: "contains",
        parameters: &[required("x", Types::STRING.or(Types::ARRAY)), required("part", Types::ANY)],
        returns: Types::BOOLEAN,
        doc: "Whether a string holds the text `part`, or an array an element equal to it.",
        examples: &[("contains('harbour', 'arb')", "true"), ("contains([1, 2], 3)", "false")],
        body: Body::Plain(contains),
    },
    Function {
        name: "matches",
        parameters: &[TEXT, REGEX],
        returns: Types::BOOLEAN,
        doc: "Whether `regex` matches anywhere in `text`. Anchor it with `^` and `$`.",
        examples: &[(r"matches('box 17', r'\d+$')", "true")],
        body: Body::Plain(pattern::matches),
    },
    Function {
        name: "any",
        parameters: &[LIST, CONDITION],
        returns: Types::BOOLEAN,
        doc: "Whether `condition` holds for some element, which is `.`.",
        examples: &[("any([1, 5], . > 3)", "true")],
        body: Body::Loop(Loop::Any),
    },
    Function {
        name: "all",
        parameters: &[LIST, CONDITION],
        returns: Types::BOOLEAN,
        doc: "Whether `condition` holds for every element. It does for an empty list.",
        examples: &[("all([{qty: 1}, {}], .qty > 0)", "false")],
        body: Body::Loop(Loop::All),
    },
    Function {
        name: "is_not_null",
        parameters: &[X],
        returns: Types::BOOLEAN,
        doc: "Accepted for StreamForge. Write `x != null`.",
        examples: &[("is_not_null(0)", "true")],
        body: Body::Total(|call| has_type(call, Types::PRESENT)),
    },
    Function {
        name: "is_not_empty",
        parameters: &[SIZED],
        returns: Types::BOOLEAN,
        doc: "Accepted for StreamForge. Like every test, it is false for missing and null.",
        examples: &[("is_not_empty('a')", "true")],
        body: Body::Plain(|call| Ok(Value::Boolean(!is_empty(call.arguments[0])))),
    },
];

fn has_type<'a>(call: &Call<'_, 'a>, types: Types) -> Outcome<'a> {
    Ok(Value::Boolean(call.arguments[0].types().meets(types)))
}

fn is_empty(value: Value) -> bool {
    match value {
        Value::Text(text) => text.is_empty(),
        Value::String(raw) => raw.spelling().is_empty(),
        _ => value.container().is_some_and(|raw| raw.spelling().trim_ascii_start().is_empty()),
    }
}

fn contains<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let (whole, part) = (call.arguments[0], call.arguments[1]);
    if whole.types() == Types::ARRAY {
        let found = whole.elements().map(|element| equal(element, part, call.arena)).find(|found| *found != Ok(false));
        return found.unwrap_or(Ok(false)).map(Value::Boolean);
    }
    if part.types() != Types::STRING {
        return Err(Fault::WrongType { subject: "contains", needed: Types::STRING, found: part.types() });
    }
    Ok(Value::Boolean(memchr::memmem::find(call.bytes(0)?, call.bytes(1)?).is_some()))
}
