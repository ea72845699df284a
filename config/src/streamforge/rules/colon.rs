//! The pieces that all colon-style rules share: keywords, literals and messages.

use super::Notes;
use super::expression::Expression;
use super::path::Path;
use crate::streamforge::report::{Problem, excerpt};

/// Whether the text starts as a colon-style rule does: with a path or a keyword.
pub(super) fn is_colon_style(text: &str) -> bool {
    text.starts_with(['/', '.']) || keyword(text).is_some()
}

/// Splits `KEYWORD:rest`, or a keyword that stands alone.
pub(super) fn keyword(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once(':').unwrap_or((text, ""));
    let is_word = word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') && !word.is_empty();
    (is_word && (word.len() < text.len() || word == word.to_ascii_uppercase())).then_some((word, rest))
}

/// Splits at commas into exactly `N` arguments.
pub(super) fn arguments<'a, const N: usize>(text: &'a str, usage: &str) -> Result<[&'a str; N], Problem> {
    text.split(',').collect::<Vec<_>>().try_into().map_err(|_| misfit(text, usage))
}

/// A path that is all of `text`, where a comma can only be a slip.
pub(super) fn lone_path(text: &str) -> Result<Path, Problem> {
    arguments(text, "/path").and_then(|[path]| Path::parse(path))
}

pub(super) fn misfit(text: &str, usage: &str) -> Problem {
    let cause = format!("{} does not fit the form `{usage}`", excerpt(text));
    Problem::new(cause, "follow the form; only function style can hold a comma in text")
}

pub(super) fn unknown<'a>(what: &str, word: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> Problem {
    let fix = match weir_dsl::closest(word, known.clone()) {
        Some(close) => format!("did you mean `{close}`?"),
        None => format!("write one of {}", known.into_iter().collect::<Vec<_>>().join(", ")),
    };
    Problem::new(format!("{} is not a known {what}", excerpt(word)), fix)
}

/// What `word` stands for, in any letter case.
pub(super) fn look_up<T: Copy>(what: &str, word: &str, table: &[(&str, T)]) -> Result<T, Problem> {
    let found = table.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    found.map(|&(_, meaning)| meaning).ok_or_else(|| unknown(what, word, table.iter().map(|&(name, _)| name)))
}

pub(super) enum Literal<'a> {
    /// As JSON spells it.
    Number(String),
    Boolean(&'a str),
    Null,
    Text(&'a str),
}

impl<'a> Literal<'a> {
    pub(super) fn read(text: &'a str, notes: &mut Notes) -> Self {
        match (text, json_number(text)) {
            (_, Some(number)) => {
                if matches!(text.trim_start_matches(['+', '-']).as_bytes(), [b'0', b'0'..=b'9', ..]) {
                    notes.push(format!("{} is read as the number {number}, not as text", excerpt(text)));
                }
                Self::Number(number)
            }
            ("true" | "false", _) => Self::Boolean(text),
            ("null", _) => Self::Null,
            _ => Self::Text(text),
        }
    }

    pub(super) fn expression(&self) -> Expression {
        match self {
            Self::Number(number) => Expression::atom(number),
            Self::Boolean(word) => Expression::atom(*word),
            Self::Null => Expression::atom("null"),
            Self::Text(text) => Expression::string(text),
        }
    }
}

pub(super) fn number(text: &str) -> Result<Expression, Problem> {
    let problem = || Problem::new(format!("{} is not a number", excerpt(text)), "write digits, with no unit or space");
    json_number(text).map(Expression::atom).ok_or_else(problem)
}

/// Respells a finite number as JSON without going through a float, so that no digit is lost.
pub(super) fn json_number(text: &str) -> Option<String> {
    text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.trim_start_matches(['+', '-']);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{sign}{whole}{point}{fraction}{exponent}"))
}
