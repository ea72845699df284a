//! Arithmetic: exact on integers of 128 bits, and in doubles for fractions and division.

use std::cmp::Ordering;

use super::decimal::{Decimal, Rounding};
use super::{Arena, Outcome, Value};
use crate::fault::Fault;
use crate::syntax::ast::Operator;
use crate::types::Types;

/// Only a value that was trusted without validation can hold one.
const MALFORMED: Fault = Fault::Because("a number is malformed");

/// The usual case, read without a `Decimal`: up to 18 digits before any point, and no exponent. Gives the number
/// without its fraction, and whether it is spelt with one.
#[inline(always)]
fn truncated(value: Value) -> Option<(i64, bool)> {
    let (sign, digits) = match value {
        Value::Integer(integer) => return Some((integer, false)),
        Value::Number([b'-', digits @ ..]) => (-1, digits),
        Value::Number(digits) => (1, digits),
        _ => return None,
    };
    let mut whole = 0;
    for (index, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' if index < 18 => whole = whole * 10 + i64::from(byte - b'0'),
            b'.' if digits[index + 1..].iter().all(u8::is_ascii_digit) => return Some((sign * whole, true)),
            _ => return None,
        }
    }
    Some((sign * whole, false))
}

#[inline]
pub fn small_integer(value: Value) -> Option<i64> {
    truncated(value).and_then(|(whole, has_fraction)| (!has_fraction).then_some(whole))
}

/// Shows `read` the digits of a number. Those of a double are the fewest that identify it, so `1 / 10` is `0.1`.
#[inline]
pub fn with_decimal<T>(number: Value, read: impl FnOnce(Decimal) -> T) -> Result<T, Fault> {
    match number {
        Value::Number(spelling) => Decimal::parse(spelling).map(read),
        Value::Integer(integer) => Decimal::parse(itoa::Buffer::new().format(integer).as_bytes()).map(read),
        Value::Float(float) => Decimal::parse(zmij::Buffer::new().format_finite(float).as_bytes()).map(read),
        _ => None,
    }
    .ok_or(MALFORMED)
}

#[inline(always)]
pub fn compare(left: Value, right: Value) -> Result<Ordering, Fault> {
    match (truncated(left), truncated(right)) {
        (Some(left), Some(right)) if left.0 != right.0 || !(left.1 || right.1) => Ok(left.0.cmp(&right.0)),
        _ => compare_digits(left, right),
    }
}

#[inline(never)]
fn compare_digits(left: Value, right: Value) -> Result<Ordering, Fault> {
    with_decimal(left, |left| with_decimal(right, |right| left.compare(right)))?
}

/// The number, if it is whole and fits, however it is spelt.
#[inline]
pub fn whole(value: Value) -> Option<i128> {
    let exact = |decimal: Decimal| decimal.is_whole().then(|| decimal.to_integer(Rounding::TowardZero))?;
    small_integer(value).map(i128::from).or_else(|| with_decimal(value, exact).ok()?)
}

/// The number times ten to the power of `places`, made whole.
pub fn scaled(number: Value, places: i64, rounding: Rounding) -> Result<i128, Fault> {
    with_decimal(number, |decimal| decimal.shifted(places).to_integer(rounding))?.ok_or(Fault::Overflow)
}

pub fn to_double(number: Value) -> Result<f64, Fault> {
    let double = match number {
        Value::Integer(integer) => integer as f64,
        Value::Float(float) => float,
        Value::Number(spelling) => str::from_utf8(spelling).ok().and_then(|text| text.parse().ok()).ok_or(MALFORMED)?,
        _ => return Err(MALFORMED),
    };
    if double.is_finite() { Ok(double) } else { Err(Fault::Overflow) }
}

pub fn from_double<'a>(double: f64) -> Outcome<'a> {
    const EXACT_MAX: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match double {
        _ if !double.is_finite() => Err(Fault::Overflow),
        _ if double.abs() <= EXACT_MAX && double as i64 as f64 == double => Ok(Value::Integer(double as i64)),
        _ => Ok(Value::Float(double)),
    }
}

#[inline]
pub fn from_integer(integer: i128, arena: &Arena) -> Outcome<'_> {
    match i64::try_from(integer) {
        Ok(small) => Ok(Value::Integer(small)),
        Err(_) => arena.copy(itoa::Buffer::new().format(integer).as_bytes()).map(Value::Number),
    }
}

pub fn write_float(float: f64, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(float);
    match shortest.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<usize>())) {
        // Every double with a positive exponent here is whole, and so is written out.
        Some((digits, Ok(exponent))) => {
            let length = out.len() + usize::from(float < 0.0) + 1 + exponent;
            out.extend(digits.bytes().filter(|&byte| byte != b'.'));
            out.resize(length, b'0');
        }
        _ => out.extend_from_slice(shortest.strip_suffix(".0").unwrap_or(shortest).as_bytes()),
    }
}

/// `None` for what doubles must handle.
fn integer_operand(number: Value) -> Result<Option<i128>, Fault> {
    match (whole(number), number) {
        (_, Value::Float(_)) => Ok(None),
        (None, Value::Number(spelling)) if !spelling.iter().any(|byte| b".eE".contains(byte)) => Err(Fault::Overflow),
        (integer, _) => Ok(integer),
    }
}

pub fn calculate<'a>(operator: Operator, left: Value<'a>, right: Value<'a>, arena: &'a Arena) -> Outcome<'a> {
    const BY_ZERO: Fault = Fault::Because("division by zero");
    let operands = [left, right];
    if let Some(gap) =
        operands.iter().find(|operand| operand.is_unknown()).or(operands.iter().find(|operand| operand.is_absent()))
    {
        return Ok(*gap);
    }
    if let Some(found) = operands.map(Value::types).into_iter().find(|&types| types != Types::NUMBER) {
        return Err(Fault::WrongType { subject: operator.symbol(), needed: Types::NUMBER, found });
    }
    if operator != Operator::Divide
        && let (Some(left), Some(right)) = (integer_operand(left)?, integer_operand(right)?)
    {
        let exact = match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            _ if right == 0 => return Err(BY_ZERO),
            _ => Some(left.wrapping_rem(right)),
        };
        return from_integer(exact.ok_or(Fault::Overflow)?, arena);
    }
    let (left, right) = (to_double(left)?, to_double(right)?);
    from_double(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        _ if right == 0.0 => return Err(BY_ZERO),
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
    })
}
