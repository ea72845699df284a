//! Filters in colon style, such as `AND:/total,>,100:KEY_PREFIX:eu-`.

use std::iter::Peekable;

use super::colon::{self, Literal, arguments, misfit};
use super::expression::Expression;
use super::path::Path;
use super::{Notes, check_depth, check_regex, functions, syntax};
use crate::streamforge::report::{Problem, excerpt};

pub(super) const COMPARISONS: [&str; 6] = ["==", "!=", "<=", ">=", "<", ">"];
const CONNECTIVES: [&str; 3] = ["AND", "OR", "NOT"];
/// Terms that are a keyword and nothing more.
const BARE_TERMS: [&str; 2] = ["KEY_EXISTS", "TIMESTAMP_EXISTS"];
const TERMS: [&str; 13] = [
    "KEY",
    "REGEX",
    "ARRAY_ANY",
    "ARRAY_ALL",
    "KEY_PREFIX",
    "KEY_SUFFIX",
    "KEY_CONTAINS",
    "KEY_MATCHES",
    "HEADER",
    "HEADER_EXISTS",
    "TIMESTAMP_AFTER",
    "TIMESTAMP_BEFORE",
    "TIMESTAMP_AGE",
];

/// Translates a filter in either style.
pub(in crate::streamforge) fn filter(text: &str, notes: &mut Notes) -> Result<Expression, Problem> {
    let text = text.trim();
    match colon::keyword(text) {
        Some((word, _)) if CONNECTIVES.contains(&word) => {
            let mut pieces = Pieces { pieces: split_terms(text).into_iter().peekable(), notes };
            let filter = pieces.whole(0)?;
            pieces.pieces.next().map_or(Ok(filter), |extra| {
                let cause = format!("`NOT:` takes one term or run, and {} follows it", excerpt(extra));
                Err(Problem::new(cause, "start the filter with `AND:` or `OR:`"))
            })
        }
        _ if colon::is_colon_style(text) => term(text, notes),
        _ => functions::lower(&syntax::parse(text)?, notes),
    }
}

pub(in crate::streamforge) fn match_value(path: &Path, value: &str, filter: Option<Expression>) -> Expression {
    let test = path.on_value().apply("to_string").binary("==", Expression::string(value));
    filter.into_iter().fold(test, Expression::and)
}

/// Splits a compound filter into connectives and terms. A colon ends a term only before a keyword or a `/path,op,`.
fn split_terms(text: &str) -> Vec<&str> {
    // From the right, so that the path in a `/path,op,` never reaches across the start of a later term.
    let mut starts = vec![text.len() + 1];
    for (colon, _) in text.rmatch_indices(':') {
        let (rest, end) = (&text[colon + 1..], starts[starts.len() - 1] - 1);
        let (word, has_colon) = rest.split_once(':').map_or((rest, false), |(word, _)| (word, true));
        let is_keyword =
            BARE_TERMS.contains(&word) || (has_colon && CONNECTIVES.iter().chain(&TERMS).any(|known| *known == word));
        if is_keyword || is_comparison(&text[colon + 1..end]) {
            starts.push(colon + 1);
        }
    }
    let (mut pieces, mut start) = (Vec::new(), 0);
    for next in starts.into_iter().rev() {
        let piece = &text[start..next - 1];
        // The colon after a term's own keyword, as in `KEY:/id,==,1`, ends nothing.
        if !TERMS.contains(&piece) {
            pieces.push(piece);
            start = next;
        }
    }
    pieces
}

fn is_comparison(text: &str) -> bool {
    let operator = || text.split_once(',')?.1.split_once(',').map(|(operator, _)| operator);
    text.starts_with('/') && operator().is_some_and(|operator| COMPARISONS.contains(&operator))
}

struct Pieces<'a> {
    pieces: Peekable<std::vec::IntoIter<&'a str>>,
    notes: &'a mut Notes,
}

impl Pieces<'_> {
    /// The outermost `AND:` or `OR:`, which takes everything to the end.
    fn whole(&mut self, depth: usize) -> Result<Expression, Problem> {
        check_depth(depth)?;
        match self.pieces.next_if(|piece| CONNECTIVES.contains(piece)) {
            Some("NOT") => Ok(self.whole(depth + 1)?.not()),
            Some(connective) => {
                let starts_with_and = self.pieces.peek() == Some(&"AND");
                let mut members = Vec::new();
                while self.pieces.peek().is_some() {
                    members.push(self.member(depth + 1)?);
                }
                if connective == "OR" && starts_with_and && members.len() == 1 {
                    return Err(Problem::new(
                        "an `OR:` whose only member is an `AND:` run is ambiguous: nothing says where the run ends",
                        "put the other members before the `AND:`, or write `or(and($a == 1, $b == 2), $c == 3)`",
                    ));
                }
                join(connective, members)
            }
            None => self.member(depth),
        }
    }

    fn member(&mut self, depth: usize) -> Result<Expression, Problem> {
        check_depth(depth)?;
        match self.pieces.next() {
            None => Err(empty_run("NOT")),
            Some("NOT") => Ok(self.member(depth + 1)?.not()),
            Some(connective @ ("AND" | "OR")) => {
                let mut terms = Vec::new();
                while let Some(text) = self.pieces.next_if(|piece| !CONNECTIVES.contains(piece)) {
                    terms.push(self.term(text)?);
                }
                join(connective, terms)
            }
            Some(text) => self.term(text),
        }
    }

    fn term(&mut self, text: &str) -> Result<Expression, Problem> {
        // A misspelt keyword does not end the term before it, and would silently become part of its text.
        let is_like_keyword =
            |word: &&str| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        let mut inner = text.split(':').skip(1).collect::<Vec<_>>();
        inner.pop();
        if let Some(word) = inner.into_iter().find(is_like_keyword) {
            self.notes.push(format!("{} is no keyword, so it is read as text within {}", excerpt(word), excerpt(text)));
        }
        term(text, self.notes)
    }
}

fn join(connective: &str, members: Vec<Expression>) -> Result<Expression, Problem> {
    let join = if connective == "AND" { Expression::and } else { Expression::or };
    members.into_iter().reduce(join).ok_or_else(|| empty_run(connective))
}

fn empty_run(connective: &str) -> Problem {
    Problem::new(
        format!("an `{connective}:` has no terms"),
        "an inner run ends at the next `AND:`, `OR:` or `NOT:`; for deeper nesting write `and(…)`, `or(…)` and `not(…)`",
    )
}

fn term(text: &str, notes: &mut Notes) -> Result<Expression, Problem> {
    let Some((word, rest)) = colon::keyword(text) else {
        let [path, operator, literal] = arguments(text, "/path,op,value")?;
        return compare(Path::parse(path)?.on_value(), operator, &Literal::read(literal, notes), notes);
    };
    let key = || Expression::atom("key");
    let timestamp = || Expression::atom("timestamp");
    let key_test = |test| Ok(Expression::call(test, [key(), Expression::string(rest)]));
    match word {
        "KEY_EXISTS" | "TIMESTAMP_EXISTS" if word != text => Err(misfit(text, word)),
        "KEY_EXISTS" => Ok(key().not_null()),
        "TIMESTAMP_EXISTS" => Ok(timestamp().not_null()),
        _ if CONNECTIVES.contains(&word) && rest.is_empty() => Err(empty_run(word)),
        _ if CONNECTIVES.contains(&word) => Err(match colon::keyword(rest) {
            Some((word, _)) => unknown_term(word),
            None => misfit(rest, "/path,op,value"),
        }),
        _ if word == text && TERMS.contains(&word) => Err(misfit(text, &format!("{word}:…"))),
        "KEY" => {
            let [path, operator, literal] = arguments(rest, "KEY:/path,op,value")?;
            let (path, literal) = (Path::parse(path)?, Literal::read(literal, notes));
            // A whole key is text to Weir, and only its JSON reading can equal a number.
            let is_parsed = path.is_whole() && !matches!(literal, Literal::Text(_));
            let subject =
                if is_parsed { Expression::call("try", [key().apply("parse_json"), key()]) } else { path.on_key() };
            compare(subject, operator, &literal, notes)
        }
        "REGEX" => {
            let (path, regex) = rest.split_once(',').ok_or_else(|| misfit(rest, "REGEX:/path,regex"))?;
            Ok(text_test("matches", Path::parse(path)?.on_value(), checked_regex(regex)?))
        }
        "ARRAY_ANY" | "ARRAY_ALL" => {
            let [path, field, operator, literal] = arguments(rest, &format!("{word}:/array,/field,op,value"))?;
            let test = compare(Path::parse(field)?.on_element(), operator, &Literal::read(literal, notes), notes)?;
            let array = Path::parse(path)?.on_value();
            let quantifier = if word == "ARRAY_ANY" { "any" } else { "all" };
            Ok(array.clone().apply("is_array").and(Expression::call(quantifier, [array, test])))
        }
        "KEY_PREFIX" => key_test("starts_with"),
        "KEY_SUFFIX" => key_test("ends_with"),
        "KEY_CONTAINS" => key_test("contains"),
        "KEY_MATCHES" => Ok(Expression::call("matches", [key(), checked_regex(rest)?])),
        "HEADER" => {
            let [name, operator, value] = arguments(rest, "HEADER:name,op,text")?;
            compare_header(Expression::header(name), operator, Expression::string(value))
        }
        "HEADER_EXISTS" => Ok(Expression::header(rest).apply("exists")),
        "TIMESTAMP_AFTER" => Ok(timestamp().binary(">", colon::number(rest)?)),
        "TIMESTAMP_BEFORE" => Ok(timestamp().binary("<", colon::number(rest)?)),
        "TIMESTAMP_AGE" => {
            let [operator, seconds] = arguments(rest, "TIMESTAMP_AGE:op,seconds")?;
            Ok(age_in_seconds().binary(comparison(operator)?, colon::number(seconds)?))
        }
        _ => Err(unknown_term(word)),
    }
}

fn unknown_term(word: &str) -> Problem {
    match word {
        "EXISTS" | "NOT_EXISTS" => Problem::new(
            format!("`{word}:` is not a known filter"),
            format!("write `{}('/path')`", word.to_lowercase()),
        ),
        _ => colon::unknown("filter", word, CONNECTIVES.into_iter().chain(TERMS).chain(BARE_TERMS)),
    }
}

fn comparison(operator: &str) -> Result<&str, Problem> {
    let problem = || Problem::new(format!("{} is not a comparison", excerpt(operator)), "write ==, !=, <, <=, > or >=");
    COMPARISONS.contains(&operator).then_some(operator).ok_or_else(problem)
}

fn compare(subject: Expression, operator: &str, literal: &Literal, notes: &mut Notes) -> Result<Expression, Problem> {
    Ok(match (comparison(operator)?, literal) {
        ("==", Literal::Null) => subject.apply("is_null"),
        ("!=", _) => exists_and_differs(subject, literal.expression()),
        ("==", _) | (_, Literal::Number(_)) => subject.binary(operator, literal.expression()),
        _ => {
            let test = excerpt(&format!("{subject} {operator} {}", literal.expression()));
            notes.push(format!("colon style orders only numbers, so {test} never held and becomes `false`"));
            Expression::atom("false")
        }
    })
}

/// StreamForge's `!=` is false for a missing field, where Weir's is true.
pub(super) fn exists_and_differs(subject: Expression, other: Expression) -> Expression {
    subject.clone().apply("exists").and(subject.binary("!=", other))
}

pub(super) fn compare_header(header: Expression, operator: &str, value: Expression) -> Result<Expression, Problem> {
    if matches!(operator, "==" | "!=") {
        return Ok(header.binary(operator, value));
    }
    Err(Problem::new(format!("a header cannot be compared with {}", excerpt(operator)), "write `==` or `!=`"))
}

/// A test of text, which another type fails with no error.
pub(super) fn text_test(test: &str, subject: Expression, argument: Expression) -> Expression {
    subject.clone().apply("is_string").and(Expression::call(test, [subject, argument]))
}

pub(super) fn checked_regex(regex: &str) -> Result<Expression, Problem> {
    check_regex(regex).map(|()| Expression::regex(regex))
}

pub(super) fn age_in_seconds() -> Expression {
    let age = Expression::atom("now()").binary("-", Expression::atom("timestamp"));
    age.binary("/", Expression::atom("1000")).apply("floor")
}
