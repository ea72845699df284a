//! Rules for a record's key, headers, timestamp and partition.

use super::colon::{self, misfit};
use super::expression::Expression;
use super::functions::{self, any_path};
use super::path::{Path, is_plain_name};
use super::syntax::{self, Syntax};
use super::{Notes, transform};
use crate::streamforge::report::{Problem, excerpt};

/// A statement, with what decides its place among the others.
#[derive(Default)]
pub(in crate::streamforge) struct Edit {
    pub(in crate::streamforge) statement: String,
    /// The first step of each field of the value that it reads.
    pub(super) fields: Vec<String>,
    pub(super) writes_header: Option<String>,
    pub(super) reads_header: Option<String>,
}

impl Edit {
    fn set(target: &str, value: Expression, condition: Option<Expression>) -> Self {
        let condition = condition.map(|condition| format!(" when {condition}")).unwrap_or_default();
        Self { statement: format!("set {target} = {value}{condition}"), fields: value.fields, ..Self::default() }
    }

    fn set_header(name: &str, value: Expression, condition: Option<Expression>) -> Result<Self, Problem> {
        Ok(Self { writes_header: Some(name.to_owned()), ..Self::set(named_header(name)?.text(), value, condition) })
    }
}

pub(in crate::streamforge) fn envelope_udf(call: &Expression) -> Edit {
    Edit { statement: call.to_string(), ..Edit::default() }
}

fn named_header(name: &str) -> Result<Expression, Problem> {
    if name.is_empty() { Err(Problem::new("a header has no name", "name it")) } else { Ok(Expression::header(name)) }
}

fn has_value() -> Option<Expression> {
    Some(Expression::atom("is_tombstone()").not())
}

pub(in crate::streamforge) fn key(text: &str, notes: &mut Notes) -> Result<Edit, Problem> {
    let text = text.trim();
    let is_call = text.split_once('(').is_some_and(|(name, _)| is_plain_name(name));
    let value = match text.split_once(':') {
        Some(("CONSTANT", constant)) => Expression::string(constant),
        Some(("TEMPLATE", text)) => template(text)?,
        Some(("HASH" | "CONSTRUCT" | "EXTRACT", _)) => transform(text, notes)?.into_value()?,
        _ if text.is_empty() || text.starts_with('$') || is_call => functions::lower(&syntax::parse(text)?, notes)?,
        _ if text.contains("{/") => template(text)?,
        _ if text.starts_with('/') || text == "." => colon::lone_path(text)?.on_value(),
        // Plain text such as `2026-01` parses too, so only these openings make it an expression.
        _ => match text.starts_with(['{', '(', '\'', '"']).then(|| syntax::parse(text)) {
            Some(Ok(syntax @ (Syntax::Call(..) | Syntax::Chain(..)))) => functions::lower(&syntax, notes)?,
            _ => constant(text, notes),
        },
    };
    Ok(Edit::set("key", value, None))
}

/// Plain text, with a notice if it looks like a slip for an operation.
fn constant(text: &str, notes: &mut Notes) -> Expression {
    let has_path = text.contains(":/") && !text.contains("://") || text.contains(",/");
    let is_shouted = colon::keyword(text).is_some_and(|(word, _)| word != text && word == word.to_ascii_uppercase());
    if has_path || is_shouted || text.starts_with(['/', '{']) || text.eq_ignore_ascii_case("remove") {
        notes.push(format!("{} is no operation, so every record gets it as constant text", excerpt(text)));
    }
    Expression::string(text)
}

/// Text with `{/path}` in it.
fn template(text: &str) -> Result<Expression, Problem> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(open) = rest.find("{/") {
        let (path, after) = rest[open + 1..].split_once('}').ok_or_else(|| misfit(text, "text-{/path}"))?;
        pieces.extend((open > 0).then(|| Expression::string(&rest[..open])));
        pieces.push(Path::parse(path)?.on_value().apply("to_string"));
        rest = after;
    }
    if !rest.is_empty() || pieces.is_empty() {
        pieces.push(Expression::string(rest));
    }
    Ok(Expression::concat(pieces))
}

pub(in crate::streamforge) fn constant_header(name: &str, text: &str) -> Result<Edit, Problem> {
    Edit::set_header(name, Expression::string(text), None)
}

pub(in crate::streamforge) fn header(name: &str, operation: &str, notes: &mut Notes) -> Result<Edit, Problem> {
    let operation = operation.trim();
    match operation.split_once(':') {
        Some(("FROM", path)) => Edit::set_header(name, any_path(path)?.on_value().apply("required"), has_value()),
        Some(("COPY", source)) => {
            let edit = Edit::set_header(name, named_header(source)?, Some(named_header(source)?.apply("exists")))?;
            Ok(Edit { reads_header: Some(source.to_owned()), ..edit })
        }
        None if operation == "REMOVE" => {
            let statement = format!("remove {}", named_header(name)?);
            Ok(Edit { statement, writes_header: Some(name.to_owned()), ..Edit::default() })
        }
        _ => Edit::set_header(name, constant(operation, notes), None),
    }
}

/// `None` if the timestamp stays as it is.
pub(in crate::streamforge) fn timestamp(text: &str) -> Result<Option<Edit>, Problem> {
    let text = text.trim();
    let from = |path| Ok(Some(Edit::set("timestamp", any_path(path)?.on_value(), has_value())));
    let shift = |operator, seconds| {
        let milliseconds = colon::number(seconds)?.binary("*", Expression::atom("1000"));
        Ok(Some(Edit::set("timestamp", Expression::atom("timestamp").binary(operator, milliseconds), None)))
    };
    let (word, rest) = text.split_once(':').map_or((text, None), |(word, rest)| (word, Some(rest)));
    match (word.to_ascii_uppercase().as_str(), rest) {
        ("PRESERVE", None) => Ok(None),
        ("CURRENT", None) => Ok(Some(current_timestamp())),
        ("FROM", Some(path)) => from(path),
        ("ADD", Some(seconds)) => shift("+", seconds),
        ("SUBTRACT", Some(seconds)) => shift("-", seconds),
        _ if text.starts_with(['/', '$']) || text.starts_with("field(") => from(text),
        _ => Err(colon::unknown(
            "timestamp rule",
            text,
            ["PRESERVE", "CURRENT", "FROM:/path", "ADD:seconds", "SUBTRACT:seconds"],
        )),
    }
}

pub(in crate::streamforge) fn current_timestamp() -> Edit {
    Edit::set("timestamp", Expression::atom("now()"), None)
}

pub(in crate::streamforge) fn partition(path: &Path) -> Edit {
    Edit::set("partition", path.on_value().apply("partition_for"), Some(path.on_value().not_null()))
}
