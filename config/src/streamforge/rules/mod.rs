//! Translates StreamForge's rules, in colon style and in function style, into the text of Weir rules.

mod cache;
mod colon;
mod envelope;
mod expression;
mod filter;
mod functions;
mod order;
mod path;
mod syntax;
mod transform;

pub(super) use cache::{StoreUse, entry_transform};
pub(super) use envelope::{Edit, constant_header, current_timestamp, envelope_udf, header, key, partition, timestamp};
pub(super) use expression::Expression;
pub(super) use filter::{filter, match_value};
pub(super) use functions::any_path;
pub(super) use order::arrange;
pub(super) use path::Path;
pub(super) use transform::transform;

use super::report::{Problem, excerpt};

/// For a rule as written, and as translated: some forms repeat their argument, so nesting them multiplies it.
const RULE_BYTES_MAX: usize = 64 << 10;
const NESTING_MAX: usize = 32;

/// The notices of one rule.
pub(super) type Notes = Vec<String>;

/// Weir's form of a colon-style filter such as `/total,>,100`. `None` if the text is no such filter.
pub fn translate_filter(text: &str) -> Option<String> {
    colon_style(text).and_then(|text| filter(text, &mut Notes::new()).ok()).map(|filter| filter.text().to_owned())
}

/// Weir's form of a colon-style transform such as `HASH:SHA256,/email`. `None` if the text is no such transform, or if
/// it needs no statement.
pub fn translate_transform(text: &str) -> Option<String> {
    colon_style(text).and_then(|text| transform(text, &mut Notes::new()).ok())?.statement()
}

pub(super) fn udf(name: &str) -> Expression {
    Expression::call("udf", [Expression::string(name)])
}

/// The conditions that are given, joined by `and`.
pub(super) fn both(first: Option<Expression>, second: Option<Expression>) -> Option<Expression> {
    first.into_iter().chain(second).reduce(Expression::and)
}

fn colon_style(text: &str) -> Option<&str> {
    (check_size(text).is_ok() && colon::is_colon_style(text.trim())).then_some(text)
}

pub(super) fn check_size(text: &str) -> Result<(), Problem> {
    if text.len() <= RULE_BYTES_MAX {
        return Ok(());
    }
    Err(Problem::new("the rule, or its translation, is longer than 64 KiB", "split it between destinations"))
}

fn check_depth(depth: usize) -> Result<(), Problem> {
    if depth <= NESTING_MAX {
        return Ok(());
    }
    Err(Problem::new(format!("the rule is nested more than {NESTING_MAX} deep"), "flatten it"))
}

pub(super) fn check_regex(regex: &str) -> Result<(), Problem> {
    let cause = match regex_syntax::parse(regex) {
        Ok(_) => return Ok(()),
        Err(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
        Err(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
        Err(error) => error.to_string(),
    };
    Err(Problem::new(
        format!("{} is not a valid regex: {cause}", excerpt(regex)),
        "use the syntax of Rust's regex crate, which has no look-around and no back-references",
    ))
}
