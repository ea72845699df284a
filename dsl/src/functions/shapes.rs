//! Functions on arrays and objects, and those that deal with failure and absence.

use super::{Body, CONDITION, Call, Form, Function, LIST, Loop, Parameter, TEXT, X, required};
use crate::fault::Fault;
use crate::json::validate;
use crate::types::Types;
use crate::value::{Outcome, Value, last_members};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "map",
        parameters: &[LIST, Parameter { name: "result", types: Types::ANY, form: Form::PerElement }],
        returns: Types::ARRAY,
        doc: "The `result` for each element, which is `.`. Those that are missing are left out.",
        examples: &[("map([{n: 1}, {}, {n: 3}], .n * 2)", "[2,6]")],
        body: Body::Loop(Loop::Map),
    },
    Function {
        name: "filter",
        parameters: &[LIST, CONDITION],
        returns: Types::ARRAY,
        doc: "The elements for which `condition` holds.",
        examples: &[("filter([1, 5, 9], . > 3)", "[5,9]")],
        body: Body::Loop(Loop::Filter),
    },
    Function {
        name: "merge",
        parameters: &[required("object", Types::OBJECT), required("other", Types::OBJECT)],
        returns: Types::OBJECT,
        doc: "The members of both, one level deep. `other` wins, and its new members go last.",
        examples: &[("merge({a: 1, b: 2}, {c: 3, a: 4})", r#"{"a":4,"b":2,"c":3}"#)],
        body: Body::Plain(merge),
    },
    Function {
        name: "parse_json",
        parameters: &[TEXT],
        returns: Types::PRESENT.or(Types::NULL),
        doc: "The value that `text` spells.",
        examples: &[(r#"parse_json('{"a": [1]}').a"#, "[1]")],
        body: Body::Plain(parse_json),
    },
    Function {
        name: "try",
        parameters: &[X, required("fallback", Types::ANY)],
        returns: Types::ANY,
        doc: "`x`, or `fallback` if `x` fails, is missing or is null.",
        examples: &[("try(to_int('many'), 0)", "0")],
        body: Body::Try,
    },
    Function {
        name: "required",
        parameters: &[X],
        returns: Types::PRESENT,
        doc: "`x`, but an error if it is missing or null.",
        examples: &[("required(0)", "0")],
        body: Body::Total(require),
    },
];

fn merge<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    const PLACED: usize = usize::MAX;
    let (Value::Object(object), Value::Object(other)) = (call.arguments[0], call.arguments[1]) else {
        unreachable!("the evaluator checks the types of arguments")
    };
    let winners = last_members(other, call.arena)?;
    let mut members = call.arena.list();
    for (spelt_name, mut value) in object.members() {
        let name = Value::String(spelt_name).bare(call.arena)?;
        if let Ok(index) = winners.binary_search_by_key(&name, |winner| winner.name) {
            (value, winners[index].position) = (winners[index].value, PLACED);
        }
        members.push((spelt_name, Value::from(value)))?;
    }
    winners.sort_unstable_by_key(|winner| winner.position);
    let new = winners.iter().filter(|winner| winner.position != PLACED);
    call.arena
        .object(members.finish().iter().copied().chain(new.map(|member| (member.spelt_name, member.value.into()))))
}

fn parse_json<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    validate(call.bytes(0)?).map(Value::from).map_err(|_| Fault::Because("the text given to `parse_json` is not JSON"))
}

fn require<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    match call.arguments[0] {
        Value::Missing => Err(Fault::Because("a required value is missing")),
        Value::Null => Err(Fault::Because("a required value is null")),
        value => Ok(value),
    }
}
