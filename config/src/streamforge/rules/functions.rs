//! Gives parsed function style its meaning in Weir.

use super::expression::{Expression, Shape};
use super::filter::{COMPARISONS, age_in_seconds, checked_regex, compare_header, exists_and_differs, text_test};
use super::path::Path;
use super::syntax::{self, Argument, Syntax};
use super::transform::{self, Assignment};
use super::{Notes, check_size, colon};
use crate::streamforge::report::{Problem, excerpt};

/// Functions whose result has no fields, being a number or a hash.
const SCALAR_RESULTS: &str = "length to_int to_float now to_epoch to_epoch_seconds year month day hour minute second \
                              day_of_week day_of_year abs round ceil floor md5 sha256 sha512 murmur64 murmur128";

/// The documented names of the arguments after the subject, in their places. `|` separates spellings.
fn parameters(function: &str) -> &'static [&'static str] {
    match function {
        "extract" => &["target", "default"],
        "substring" => &["start", "end"],
        "split" | "join" => &["delimiter|separator"],
        "replace" | "regex_replace" => &["pattern|from", "replacement|to"],
        "regex" | "matches" => &["pattern"],
        "pad_left" | "pad_right" => &["width", "char"],
        "parse_date" | "format_date" => &["format"],
        "add_days" | "subtract_days" => &["days"],
        "add_hours" => &["hours"],
        "add_minutes" => &["minutes"],
        "try" => &["fallback|default"],
        _ => &[],
    }
}

/// Reads a path in either style.
pub(in crate::streamforge) fn any_path(text: &str) -> Result<Path, Problem> {
    let text = text.trim();
    if !text.starts_with('$') && !text.starts_with("field(") {
        return colon::lone_path(text);
    }
    match syntax::parse(text)? {
        Syntax::Path(path) => Ok(path),
        _ => Err(Problem::new(format!("{} is more than a path", excerpt(text)), "write a path as `/user/id`")),
    }
}

/// Translates a whole value transform.
pub(super) fn assignment(syntax: &Syntax, notes: &mut Notes) -> Result<Assignment, Problem> {
    match syntax {
        Syntax::Call(name, arguments) if name == "hash" => hash(arguments, notes),
        Syntax::Text(_) | Syntax::Number(_) | Syntax::Word(_) => Err(Problem::new(
            "a literal alone is not a transform",
            "write a path such as `/user/id`, or a function; check for a second pair of quotes",
        )),
        _ => lower(syntax, notes).map(Assignment::whole),
    }
}

pub(super) fn lower(syntax: &Syntax, notes: &mut Notes) -> Result<Expression, Problem> {
    let expression = match syntax {
        Syntax::Path(path) => path.on_value(),
        Syntax::Text(text) => Expression::string(text),
        Syntax::Number(number) => Expression::atom(number),
        Syntax::Word(word) => Expression::atom(*word),
        Syntax::Array(items) => Expression::array(lower_all(items, notes)?),
        Syntax::Call(name, arguments) => call(name, arguments, notes)?,
        Syntax::Chain(first, rest) => chain(first, rest, notes)?,
        Syntax::Negate(operand) => lower(operand, notes)?.negate(),
        Syntax::Index(indexed, index) => lower(indexed, notes)?.index(lower(index, notes)?),
    };
    check_size(expression.text()).map(|()| expression)
}

/// Stops as soon as the results together are too long.
fn lower_all<'a>(items: impl IntoIterator<Item = &'a Syntax>, notes: &mut Notes) -> Result<Vec<Expression>, Problem> {
    let mut all = String::new();
    let one = |item| {
        let expression = lower(item, notes)?;
        all.push_str(expression.text());
        check_size(&all).map(|()| expression)
    };
    items.into_iter().map(one).collect()
}

/// Where a function expects its subject, a quoted `'/path'` is a path.
fn subject(syntax: &Syntax, notes: &mut Notes) -> Result<Expression, Problem> {
    match syntax {
        Syntax::Text(text) if is_quoted_path(syntax) => Ok(Path::pointer(text)?.on_value()),
        _ => lower(syntax, notes),
    }
}

fn is_quoted_path(syntax: &Syntax) -> bool {
    matches!(syntax, Syntax::Text(text) if text.starts_with('/'))
}

/// As [`subject`], where constant text is surely a path that lacks its slash: `exists('id')` would always hold.
fn field(syntax: &Syntax, notes: &mut Notes) -> Result<Expression, Problem> {
    match syntax {
        Syntax::Text(text) => Ok(Path::pointer(text)?.on_value()),
        _ => lower(syntax, notes),
    }
}

fn chain(first: &Syntax, rest: &[(&str, Syntax)], notes: &mut Notes) -> Result<Expression, Problem> {
    if let [(operator, right)] = rest
        && COMPARISONS.contains(operator)
    {
        return compare(first, operator, right, notes);
    }
    let operands = || std::iter::once(first).chain(rest.iter().map(|(_, operand)| operand));
    let mut lowered = lower_all(operands(), notes)?;
    if rest.iter().all(|(operator, _)| *operator == "+") && operands().any(joins_text) {
        return Ok(Expression::concat(lowered));
    }
    let first = lowered.remove(0);
    Ok(rest.iter().zip(lowered).fold(first, |left, ((operator, _), right)| left.binary(operator, right)))
}

fn joins_text(syntax: &Syntax) -> bool {
    match syntax {
        Syntax::Text(_) => true,
        Syntax::Chain(first, rest) => {
            rest[0].0 == "+" && (joins_text(first) || rest.iter().any(|(_, operand)| joins_text(operand)))
        }
        _ => false,
    }
}

fn compare(left: &Syntax, operator: &str, right: &Syntax, notes: &mut Notes) -> Result<Expression, Problem> {
    let is_literal = |syntax: &Syntax| matches!(syntax, Syntax::Text(_) | Syntax::Number(_) | Syntax::Word(_));
    let is_swapped = is_literal(left) && matches!(operator, "==" | "!=");
    let (left, right) = if is_swapped { (right, left) } else { (left, right) };
    let (subject, other) = (lower(left, notes)?, lower(right, notes)?);
    Ok(match (left, operator, right) {
        (Syntax::Call(name, _), _, Syntax::Number(text)) if name == "header" => {
            compare_header(subject, operator, Expression::string(text))?
        }
        (Syntax::Call(name, _), ..) if name == "header" => compare_header(subject, operator, other)?,
        (Syntax::Call(name, _), ..) if name == "timestamp_age" => subject.binary(operator, other),
        (Syntax::Path(_), "==", Syntax::Word("null")) => subject.apply("is_null"),
        // Another type is unordered, so it gives false, as in StreamForge.
        (Syntax::Path(_), "!=", Syntax::Text(_) | Syntax::Number(_)) => {
            subject.clone().binary("<", other.clone()).or(subject.binary(">", other))
        }
        (_, "!=", _) => exists_and_differs(subject, other),
        _ => subject.binary(operator, other),
    })
}

/// Puts named arguments in their places. A place that is left out is `None`.
fn place<'a>(function: &str, arguments: &'a [Argument], places: &[&str]) -> Result<Vec<Option<&'a Syntax>>, Problem> {
    let mut placed = Vec::new();
    for (position, argument) in arguments.iter().enumerate() {
        let index = argument.name.as_deref().map_or(Ok(position), |name| {
            let index = places.iter().position(|place| place.split('|').any(|spelling| spelling == name));
            let known = places.iter().flat_map(|place| place.split('|'));
            index.ok_or_else(|| colon::unknown(&format!("argument of {}", excerpt(function)), name, known))
        })?;
        placed.resize(placed.len().max(index + 1), None);
        if placed[index].replace(&argument.value).is_some() {
            let cause = format!("argument {} of {} is given twice", index + 1, excerpt(function));
            return Err(Problem::new(cause, "put the arguments without names first"));
        }
    }
    Ok(placed)
}

fn usage(function: &str, arguments: &str) -> Problem {
    Problem::new(format!("{} has the wrong arguments", excerpt(function)), format!("write `{function}({arguments})`"))
}

fn hash(arguments: &[Argument], notes: &mut Notes) -> Result<Assignment, Problem> {
    let (algorithm, path, out) = match place("hash", arguments, &["algo|algorithm", "path", "target"])?[..] {
        [Some(Syntax::Text(algorithm)), Some(path)] => (algorithm, path, None),
        [Some(Syntax::Text(algorithm)), Some(path), Some(Syntax::Text(out))] => (algorithm, path, Some(out.as_str())),
        _ => return Err(usage("hash", "'SHA256', $field[, 'out']")),
    };
    transform::hash_into(algorithm, field(path, notes)?, out, notes)
}

fn extract(arguments: &[Option<&Syntax>], notes: &mut Notes) -> Result<Expression, Problem> {
    let at = |index: usize| arguments.get(index).copied().flatten();
    let (path, target) = match (at(0), at(1), at(3)) {
        (Some(path), None, None) => (path, None),
        (Some(path), Some(Syntax::Text(target)), None) => (path, Some(target.as_str())),
        _ => return Err(usage("extract", "path: '/path', target: 'name', default: 'value'")),
    };
    transform::extracted(field(path, notes)?, target, at(2).map(|default| lower(default, notes)).transpose()?)
}

fn construct(arguments: &[Argument], notes: &mut Notes) -> Result<Expression, Problem> {
    let names: Option<Vec<_>> = arguments.iter().map(|argument| argument.name.clone()).collect();
    let names = names.ok_or_else(|| Problem::new("a member of an object has no name", "write `name: $field`"))?;
    let values = lower_all(arguments.iter().map(|argument| &argument.value), notes)?;
    Ok(transform::object(names.into_iter().zip(values).collect(), notes))
}

fn call(name: &str, arguments: &[Argument], notes: &mut Notes) -> Result<Expression, Problem> {
    let planned = |form: &str| {
        Err(Problem::new(
            format!("`{name}` is only planned in StreamForge, and not part of Weir"),
            format!("write `{form}`"),
        ))
    };
    match name {
        "construct" => return construct(arguments, notes),
        "hash" => return hash(arguments, notes)?.into_value(),
        "date_diff" => return planned("(to_epoch($end) - to_epoch($start)) / 86400000"),
        "is_before" => return planned("to_epoch($date) < to_epoch('2026-01-01T00:00:00Z')"),
        "is_after" => return planned("to_epoch($date) > to_epoch('2026-01-01T00:00:00Z')"),
        "is_between" => return planned("to_epoch($date) >= to_epoch($start) and to_epoch($date) <= to_epoch($end)"),
        "cache_lookup" | "cache_put" | "lookup" => {
            let fix = "write `CACHE_LOOKUP:/key,store,out` or `CACHE_PUT:/key,store`";
            return Err(Problem::new("StreamForge reaches its caches only in colon style", fix));
        }
        _ => {}
    }
    let placed = place(name, arguments, &[&["path"], parameters(name)].concat())?;
    if name == "extract" {
        return extract(&placed, notes);
    }
    let arguments: Vec<_> = placed.into_iter().collect::<Option<_>>().ok_or_else(|| {
        Problem::new(format!("{} lacks an argument before a named one", excerpt(name)), "give every earlier argument")
    })?;
    match test(name, &arguments, notes)? {
        Some(test) => Ok(test),
        None => computation(name, &arguments, notes),
    }
}

/// Translates a function that gives true or false. `None` if `name` is not one.
fn test(name: &str, arguments: &[&Syntax], notes: &mut Notes) -> Result<Option<Expression>, Problem> {
    let key = || Expression::atom("key");
    Ok(Some(match (name, arguments) {
        ("and" | "or", _) => {
            let joined =
                lower_all(arguments.iter().copied(), notes)?.into_iter().reduce(|all, one| all.binary(name, one));
            joined.ok_or_else(|| usage(name, "condition, condition, …"))?
        }
        ("not", [condition]) => lower(condition, notes)?.not(),
        ("not", _) => return Err(usage(name, "condition")),
        (
            "exists" | "not_exists" | "is_null" | "is_not_null" | "is_empty" | "is_not_empty" | "is_blank"
            | "is_not_blank",
            _,
        ) => {
            let [path] = arguments else { return Err(usage(name, "$field")) };
            presence(name, field(path, notes)?)
        }
        ("regex" | "matches", [path, Syntax::Text(regex)]) => {
            text_test("matches", field(path, notes)?, checked_regex(regex)?)
        }
        ("starts_with" | "ends_with" | "contains", [path, text]) => {
            text_test(name, subject(path, notes)?, lower(text, notes)?)
        }
        ("array_contains", [path, element]) => {
            let array = field(path, notes)?;
            array.clone().apply("is_array").and(lower(element, notes)?.binary("in", array))
        }
        ("regex" | "matches" | "starts_with" | "ends_with" | "contains" | "array_contains", _) => {
            return Err(usage(name, "$field, 'text'"));
        }
        ("key_prefix", [prefix]) => Expression::call("starts_with", [key(), lower(prefix, notes)?]),
        ("key_matches", [Syntax::Text(regex)]) => Expression::call("matches", [key(), checked_regex(regex)?]),
        ("key_prefix" | "key_matches", _) => return Err(usage(name, "'text'")),
        ("timestamp_after", [time]) => Expression::atom("timestamp").binary(">", lower(time, notes)?),
        ("timestamp_before", [time]) => Expression::atom("timestamp").binary("<", lower(time, notes)?),
        ("timestamp_after" | "timestamp_before", _) => return Err(usage(name, "milliseconds")),
        _ => return Ok(None),
    }))
}

fn presence(test: &str, field: Expression) -> Expression {
    let is = |test| field.clone().apply(test);
    let is_empty = || field.clone().binary("in", Expression::atom("['', [], {}]"));
    let is_blank = || field.clone().binary("==", Expression::atom("null")).or(is("is_string").and(is("is_blank")));
    match test {
        "not_exists" => is("exists").not(),
        "is_empty" => is_empty(),
        "is_not_empty" => is("exists").and(is_empty().not()),
        "is_blank" => is_blank(),
        "is_not_blank" => is_blank().not(),
        _ => is(test),
    }
}

/// Translates any other function. One that keeps its name is left for Weir's compiler to check.
fn computation(name: &str, arguments: &[&Syntax], notes: &mut Notes) -> Result<Expression, Problem> {
    let operator = match name {
        "add" => "+",
        "subtract" | "sub" => "-",
        "multiply" | "mul" => "*",
        "divide" | "div" => "/",
        "coalesce" => "??",
        "timestamp_age" if arguments.is_empty() => return Ok(age_in_seconds()),
        "timestamp_age" => return Err(usage(name, "")),
        // These have no subject, so a `'/'` among their arguments is text.
        "concat" | "header" => return Ok(Expression::call(name, lower_all(arguments.iter().copied(), notes)?)),
        _ => {
            let name = if matches!(name, "array_length" | "string_length") { "length" } else { name };
            let first = arguments.first().map(|first| subject(first, notes)).transpose()?;
            let call =
                Expression::call(name, first.into_iter().chain(lower_all(arguments.iter().copied().skip(1), notes)?));
            let is_scalar = SCALAR_RESULTS.split_whitespace().any(|function| function == name);
            return Ok(if is_scalar { call.shaped(Shape::Scalar) } else { call });
        }
    };
    let [first, middle @ .., last] = arguments else { return Err(usage(name, "a, b")) };
    let mut result = subject(first, notes)?;
    for operand in middle {
        result = result.binary(operator, subject(operand, notes)?);
        check_size(result.text())?;
    }
    // The last argument of `coalesce` is a default, and so text, unless the first is a quoted path too.
    let is_default = operator == "??" && !is_quoted_path(first);
    Ok(result.binary(operator, if is_default { lower(last, notes)? } else { subject(last, notes)? }))
}
