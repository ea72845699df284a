//! Functions that give numbers.

use super::{Body, Call, Function, Parameter, X, optional, required};
use crate::fault::Fault;
use crate::murmur2;
use crate::types::Types;
use crate::value::decimal::{Decimal, Rounding};
use crate::value::{Outcome, Value, number};

const NUMBER: Parameter = required("number", Types::NUMBER);
const SCALAR: Parameter = required("x", Types::SCALAR);

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "to_int",
        parameters: &[SCALAR],
        returns: Types::NUMBER,
        doc: "A number, or a string that spells one, without its fraction. A boolean is 0 or 1.",
        examples: &[("to_int('-12.9')", "-12"), ("to_int(true)", "1")],
        body: Body::Plain(|call| {
            number::from_integer(number::scaled(numeric(call)?, 0, Rounding::TowardZero)?, call.arena)
        }),
    },
    Function {
        name: "to_float",
        parameters: &[SCALAR],
        returns: Types::NUMBER,
        doc: "The same, as the nearest double.",
        examples: &[("to_float('2.50')", "2.5")],
        body: Body::Plain(|call| number::from_double(number::to_double(numeric(call)?)?)),
    },
    Function {
        name: "abs",
        parameters: &[NUMBER],
        returns: Types::NUMBER,
        doc: "Without its sign.",
        examples: &[("abs(-1.5)", "1.5")],
        body: Body::Plain(abs),
    },
    Function {
        name: "round",
        parameters: &[NUMBER, optional("places", Types::NUMBER)],
        returns: Types::NUMBER,
        doc: "The nearest whole number, or the nearest with so many decimal `places`. Halves go away from zero.",
        examples: &[("round(-2.5)", "-3"), ("round(1.005, 2)", "1.01")],
        body: Body::Plain(|call| round(call, Rounding::Nearest)),
    },
    Function {
        name: "ceil",
        parameters: &[NUMBER],
        returns: Types::NUMBER,
        doc: "The nearest whole number that is no less.",
        examples: &[("ceil(-1.5)", "-1")],
        body: Body::Plain(|call| round(call, Rounding::Up)),
    },
    Function {
        name: "floor",
        parameters: &[NUMBER],
        returns: Types::NUMBER,
        doc: "The nearest whole number that is no greater.",
        examples: &[("floor(-1.5)", "-2")],
        body: Body::Plain(|call| round(call, Rounding::Down)),
    },
    Function {
        name: "bucket",
        parameters: &[X, required("count", Types::NUMBER)],
        returns: Types::NUMBER,
        doc: "The partition that Kafka's Java producer would give the key `x`, among `count`. `bucket(key, 100) == 0` is a stable 1% sample.",
        examples: &[("bucket('foobar', 100)", "66")],
        body: Body::Plain(bucket),
    },
    Function {
        name: "partition_for",
        parameters: &[X],
        returns: Types::PARTITION,
        doc: "Only for `set partition`. An integer, or a string that spells one, gives its absolute value modulo the target's partition count. Anything else gives Java's partition for it.",
        examples: &[],
        body: Body::Plain(partition_for),
    },
];

/// The first argument as a number, whose spelling may not be JSON's.
fn numeric<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    match call.arguments[0] {
        Value::Boolean(holds) => Ok(Value::Integer(holds.into())),
        Value::Text(_) | Value::String(_) => {
            let spelling = call.bytes(0)?.trim_ascii();
            Decimal::parse(spelling)
                .map(|_| Value::Number(spelling))
                .ok_or(Fault::Because("the string does not spell a number"))
        }
        number => Ok(number),
    }
}

fn abs<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    match call.arguments[0] {
        Value::Integer(integer) => number::from_integer(i128::from(integer).abs(), call.arena),
        Value::Float(float) => Ok(Value::Float(float.abs())),
        Value::Number([b'-', digits @ ..]) => Ok(Value::Number(digits)),
        positive => Ok(positive),
    }
}

fn round<'a>(call: &Call<'_, 'a>, rounding: Rounding) -> Outcome<'a> {
    const PLACES_MAX: i128 = 18;
    let places = if call.arguments.len() > 1 { call.integer(1)? } else { 0 };
    if !(0..=PLACES_MAX).contains(&places) {
        return Err(Fault::Because("`round` takes from 0 to 18 places"));
    }
    let mut places = places as u32;
    let mut digits = number::scaled(call.arguments[0], places.into(), rounding)?;
    while places > 0 && digits % 10 == 0 {
        (digits, places) = (digits / 10, places - 1);
    }
    if places == 0 {
        return number::from_integer(digits, call.arena);
    }
    let write = |out: &mut Vec<u8>| {
        let (size, unit) = (digits.unsigned_abs(), 10_u128.pow(places));
        out.extend((digits < 0).then_some(b'-'));
        out.extend_from_slice(itoa::Buffer::new().format(size / unit).as_bytes());
        // The added unit keeps the fraction's leading zeros, and its own digit becomes the point.
        let point = out.len();
        out.extend_from_slice(itoa::Buffer::new().format(unit + size % unit).as_bytes());
        out[point] = b'.';
        Ok(())
    };
    call.arena.build(write).map(Value::Number)
}

fn java_hash(bytes: &[u8]) -> u32 {
    murmur2(bytes) & 0x7fff_ffff
}

fn bucket<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let count =
        call.count(1)?.filter(|&count| count > 0).ok_or(Fault::Because("`bucket` needs a count of at least 1"))?;
    Ok(Value::Integer((java_hash(call.bytes(0)?) as usize % count) as i64))
}

fn partition_for<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let text = call.bytes(0)?;
    let spelt = || str::from_utf8(text.strip_prefix(b"-").unwrap_or(text)).ok()?.parse().ok();
    let integer = number::whole(call.arguments[0]).map(i128::unsigned_abs).or_else(spelt);
    Ok(Value::Modulo(&call.arena.filled(1, integer.unwrap_or_else(|| java_hash(text).into()))?[0]))
}
