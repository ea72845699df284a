//! Evaluates a selector, in three-valued logic: `None` is unknown.

use std::cmp::Ordering;

use super::{Comparison, Expression, Number};
use crate::message::{Types, parse_scalar};
use crate::types::Value;

/// A message that states no priority has this one.
const DEFAULT_PRIORITY: &[u8] = b"4";

#[derive(Clone, Copy)]
enum Operand<'a> {
    Boolean(bool),
    Number(Number),
    Text(&'a str),
    /// Text whose type nobody recorded, which may stand for a number or a boolean.
    Untyped(&'a str),
    Other,
}

pub struct Record<'a, 'b> {
    pub header: &'b dyn Fn(&str) -> Option<&'a [u8]>,
    pub types: &'b Types,
}

impl<'a> Operand<'a> {
    fn number(self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(number),
            Self::Untyped(text) => text
                .parse()
                .map(Number::Exact)
                .ok()
                .or_else(|| text.parse().ok().filter(|number: &f64| number.is_finite()).map(Number::Approximate)),
            _ => None,
        }
    }

    fn boolean(self) -> Option<bool> {
        match self {
            Self::Boolean(truth) => Some(truth),
            Self::Untyped(text) => text.parse().ok(),
            _ => None,
        }
    }

    fn text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) | Self::Untyped(text) => Some(text),
            _ => None,
        }
    }

    /// `None` for unlike types.
    fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(_), _) | (_, Self::Number(_)) => match (self.number()?, other.number()?) {
                (Number::Exact(left), Number::Exact(right)) => Some(left.cmp(&right)),
                (left, right) => left.approximate().partial_cmp(&right.approximate()),
            },
            (Self::Boolean(_), _) | (_, Self::Boolean(_)) => Some(self.boolean()?.cmp(&other.boolean()?)),
            _ => Some(self.text()?.cmp(other.text()?)),
        }
    }
}

impl Number {
    fn approximate(self) -> f64 {
        match self {
            Self::Exact(number) => number as f64,
            Self::Approximate(number) => number,
        }
    }

    /// Overflow, and a whole number divided by zero, are unknown.
    fn apply(self, operator: char, other: Self) -> Option<Self> {
        if let (Self::Exact(left), Self::Exact(right)) = (self, other) {
            return match operator {
                '+' => left.checked_add(right),
                '-' => left.checked_sub(right),
                '*' => left.checked_mul(right),
                _ => left.checked_div(right),
            }
            .map(Self::Exact);
        }
        let (left, right) = (self.approximate(), other.approximate());
        Some(Self::Approximate(match operator {
            '+' => left + right,
            '-' => left - right,
            '*' => left * right,
            _ => left / right,
        }))
    }
}

impl Comparison {
    fn holds(self, left: Option<Operand<'_>>, right: Option<Operand<'_>>) -> Option<bool> {
        Some(left?.order(right?).is_some_and(match self {
            Self::Equal => Ordering::is_eq,
            Self::NotEqual => Ordering::is_ne,
            Self::Less => Ordering::is_lt,
            Self::LessOrEqual => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::GreaterOrEqual => Ordering::is_ge,
        }))
    }
}

/// OR if one true decides, and AND if one false does.
fn combine(decisive: bool, truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(!decisive);
    for truth in truths {
        match truth {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

impl<'a> Record<'a, '_> {
    pub fn truth(&self, expression: &Expression) -> Option<bool> {
        self.operand(expression)?.boolean()
    }

    fn operand<'c>(&self, expression: &'c Expression) -> Option<Operand<'c>>
    where
        'a: 'c,
    {
        Some(Operand::Boolean(match expression {
            Expression::Number(number) => return Some(Operand::Number(*number)),
            Expression::Text(text) => return Some(Operand::Text(text)),
            Expression::Header(name) => return self.read(name),
            Expression::Arithmetic(first, rest) => {
                let number = |expression| self.operand(expression)?.number();
                let apply = |left: Number, (operator, right): &'c (char, _)| left.apply(*operator, number(right)?);
                return rest.iter().try_fold(number(first)?, apply).map(Operand::Number);
            }
            Expression::Boolean(truth) => *truth,
            Expression::Not(inner) => !self.truth(inner)?,
            Expression::All(items) => combine(false, items.iter().map(|item| self.truth(item)))?,
            Expression::Any(items) => combine(true, items.iter().map(|item| self.truth(item)))?,
            Expression::Compare(left, comparison, right) => {
                comparison.holds(self.operand(left), self.operand(right))?
            }
            Expression::Between(parts) => {
                let [value, low, high] = parts.each_ref().map(|part| self.operand(part));
                combine(
                    false,
                    [Comparison::GreaterOrEqual.holds(value, low), Comparison::LessOrEqual.holds(value, high)],
                )?
            }
            Expression::In(value, choices) => {
                let value = self.operand(value);
                combine(true, choices.iter().map(|choice| Comparison::Equal.holds(value, self.operand(choice))))?
            }
            Expression::Like(value, pattern) => self.operand(value)?.text().is_some_and(|text| pattern.is_match(text)),
            Expression::IsNull(value) => self.operand(value).is_none(),
        }))
    }

    fn read(&self, name: &str) -> Option<Operand<'a>> {
        let bytes = (self.header)(name).or((name == "amqp.priority").then_some(DEFAULT_PRIORITY))?;
        let text = std::str::from_utf8(bytes);
        Some(match self.types.kind_of(name).and_then(|kind| parse_scalar(kind, bytes)) {
            Some(Value::Boolean(truth)) => Operand::Boolean(truth),
            Some(Value::Binary(_)) => Operand::Other,
            Some(Value::Symbol(_) | Value::Char(_) | Value::Uuid(_) | Value::String(_)) => Operand::Text(text.ok()?),
            Some(_) => Operand::Untyped(text.ok()?).number().map_or(Operand::Other, Operand::Number),
            None => text.map_or(Operand::Other, Operand::Untyped),
        })
    }
}
