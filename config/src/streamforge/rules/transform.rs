//! Value transforms in colon style, such as `HASH:SHA256,/email,email_hash`.

use super::cache::{self, StoreUse};
use super::colon::{self, Literal, arguments, lone_path, look_up, misfit};
use super::expression::{Expression, Shape};
use super::filter::checked_regex;
use super::path::Path;
use super::{Notes, check_depth, check_regex, functions, syntax};
use crate::streamforge::report::{Problem, excerpt};

const FORMS: [&str; 13] = [
    "EXTRACT",
    "CONSTRUCT",
    "ARRAY_MAP",
    "ARITHMETIC",
    "ADD",
    "SUB",
    "MUL",
    "DIV",
    "HASH",
    "STRING",
    "TRY",
    "CACHE_PUT",
    "CACHE_LOOKUP",
];
const OPERATORS: [(&str, &str); 4] = [("ADD", "+"), ("SUB", "-"), ("MUL", "*"), ("DIV", "/")];
const HASHES: [&str; 5] = ["md5", "sha256", "sha512", "murmur64", "murmur128"];
/// How many commas are tried as the end of a regex.
const REGEX_COMMAS_MAX: usize = 32;

/// `set target = value when condition`, or a `put` of the value.
pub(in crate::streamforge) struct Assignment {
    pub(super) target: Path,
    pub(super) value: Expression,
    pub(super) condition: Option<Expression>,
    pub(in crate::streamforge) store: Option<StoreUse>,
}

impl Assignment {
    pub(super) fn whole(value: Expression) -> Self {
        Self { target: Path::default(), value, condition: None, store: None }
    }

    fn entry(&self) -> Option<&str> {
        self.store.as_ref()?.entry.as_deref()
    }

    pub(super) fn sets_whole_value(&self) -> bool {
        self.target.is_whole() && self.entry().is_none()
    }

    /// Sets the top-level member `out`, or the whole value without one.
    pub(super) fn into_member(out: Option<&str>, value: Expression, notes: &mut Notes) -> Result<Self, Problem> {
        let Some(out) = out else { return Ok(Self::whole(value)) };
        if out.starts_with('/') {
            notes.push(format!("the result goes into a top-level member named {}, slash included", excerpt(out)));
        }
        Ok(Self { target: Path::member(member_name(out)?), ..Self::whole(value) })
    }

    /// `None` if the value stays as it is, so that its bytes are kept.
    pub(in crate::streamforge) fn statement(&self) -> Option<String> {
        let target = self.target.on_value();
        let condition = self.condition.as_ref().map(|condition| format!(" when {condition}")).unwrap_or_default();
        if let Some(entry) = self.entry() {
            return Some(format!("put {entry} = {}{condition}", self.value));
        }
        (target.text() != self.value.text()).then(|| format!("set {target} = {}{condition}", self.value))
    }

    /// The value, where the form stands inside another and so has nothing to set.
    pub(super) fn into_value(self) -> Result<Expression, Problem> {
        if self.target.is_whole() {
            return Ok(self.value);
        }
        Err(Problem::new("only a whole value transform can name an output field", "remove the last argument"))
    }
}

/// Translates a value transform in either style.
pub(in crate::streamforge) fn transform(text: &str, notes: &mut Notes) -> Result<Assignment, Problem> {
    nested(text.trim(), 0, notes)
}

fn nested(text: &str, depth: usize, notes: &mut Notes) -> Result<Assignment, Problem> {
    check_depth(depth)?;
    if !colon::is_colon_style(text) {
        return functions::assignment(&syntax::parse(text)?, notes);
    }
    let Some((word, rest)) = colon::keyword(text) else { return Ok(Assignment::whole(lone_path(text)?.on_value())) };
    match word {
        "EXTRACT" => extract(rest, notes).map(Assignment::whole),
        "CONSTRUCT" => construct(rest, notes).map(Assignment::whole),
        "ARRAY_MAP" => array_map(rest, notes),
        "ARITHMETIC" => arithmetic(rest, notes),
        "ADD" | "SUB" | "MUL" | "DIV" => arithmetic(&format!("{word},{rest}"), notes),
        "HASH" => {
            let ([algorithm, path], out) = with_out(rest, "HASH:algorithm,/path[,out]")?;
            hash_into(algorithm, Path::parse(path)?.on_value(), out, notes)
        }
        "STRING" => string(rest, notes),
        "TRY" => {
            let (form, fallback) = rest.rsplit_once(',').ok_or_else(|| misfit(rest, "TRY:transform,fallback"))?;
            let fallback = self::fallback(fallback, notes)?;
            let Assignment { target, value, condition, store } = nested(form, depth + 1, notes)?;
            // A record with no key has nothing to put.
            let condition = condition.filter(|_| store.as_ref().is_some_and(|store| store.entry.is_some()));
            Ok(Assignment { target, value: Expression::call("try", [value, fallback]), condition, store })
        }
        "CACHE_PUT" => cache::put(rest, notes),
        "CACHE_LOOKUP" => cache::lookup(rest, notes),
        _ => Err(colon::unknown("transform", word, FORMS)),
    }
}

/// Splits into `N` arguments and an optional last one, which names the member to set.
fn with_out<'a, const N: usize>(text: &'a str, usage: &str) -> Result<([&'a str; N], Option<&'a str>), Problem> {
    match text.rsplit_once(',') {
        Some((before, out)) if text.matches(',').count() == N => Ok((arguments(before, usage)?, Some(out))),
        _ => Ok((arguments(text, usage)?, None)),
    }
}

fn member_name(name: &str) -> Result<&str, Problem> {
    let problem = || Problem::new("the name of a member is empty", "name it, or remove the comma");
    Some(name).filter(|name| !name.is_empty()).ok_or_else(problem)
}

fn extract(text: &str, notes: &mut Notes) -> Result<Expression, Problem> {
    let (path, name, default) = match text.split(',').collect::<Vec<_>>()[..] {
        [path] => (path, None, None),
        [path, name] => (path, Some(name), None),
        [path, name, default] => (path, Some(name), Some(Literal::read(default, notes).expression())),
        _ => return Err(misfit(text, "EXTRACT:/path[,name[,default]]")),
    };
    extracted(Path::parse(path)?.on_value(), name, default)
}

pub(super) fn extracted(
    field: Expression,
    name: Option<&str>,
    default: Option<Expression>,
) -> Result<Expression, Problem> {
    let value = default.into_iter().fold(field, |field, default| field.binary("??", default));
    Ok(match name {
        Some(name) => Expression::object(vec![(member_name(name)?.to_owned(), value)]),
        None => value,
    })
}

fn construct(text: &str, notes: &mut Notes) -> Result<Expression, Problem> {
    let mut members: Vec<(String, String)> = Vec::new();
    for piece in text.split(':') {
        match (piece.split_once('=').filter(|(name, _)| !name.contains(['/', ','])), members.last_mut()) {
            (Some((name, value)), _) => members.push((member_name(name)?.to_owned(), value.to_owned())),
            (None, Some((_, value))) => value.extend([":", piece]),
            (None, None) => return Err(misfit(text, "CONSTRUCT:name=/path:name=/path")),
        }
    }
    let member = |(name, text): (String, String)| {
        let value = match colon::keyword(&text) {
            None => lone_path(&text)?.on_value(),
            Some(("HASH" | "ARRAY_MAP" | "ARITHMETIC" | "ADD" | "SUB" | "MUL" | "DIV", _)) => {
                nested(&text, 0, notes)?.into_value()?
            }
            Some((word, _)) => return Err(colon::unknown("form of member", word, ["HASH", "ARRAY_MAP", "ARITHMETIC"])),
        };
        Ok((name, value))
    };
    let members = members.into_iter().map(member).collect::<Result<_, _>>()?;
    Ok(object(members, notes))
}

/// Builds an object in which, as in StreamForge, the last member of a name wins.
pub(super) fn object(mut members: Vec<(String, Expression)>, notes: &mut Notes) -> Expression {
    let mut seen = std::collections::HashSet::new();
    members.reverse();
    members.retain(|(name, _)| {
        let is_last = seen.insert(name.clone());
        notes.extend((!is_last).then(|| format!("the member {} is given twice, and the last wins", excerpt(name))));
        is_last
    });
    members.reverse();
    Expression::object(members)
}

fn array_map(text: &str, notes: &mut Notes) -> Result<Assignment, Problem> {
    let (path, element, out) = if text.split_once(',').is_some_and(|(_, rest)| rest.starts_with("HASH:")) {
        let ([path, algorithm, field], out) = with_out(text, "ARRAY_MAP:/array,HASH:algorithm,/field[,out]")?;
        note_kept_source(out, notes);
        (path, hash(&algorithm["HASH:".len()..], Path::parse(field)?.on_element())?, out)
    } else {
        let ([path, field], out) = with_out(text, "ARRAY_MAP:/array,/field[,out]")?;
        (path, Path::parse(field)?.on_element(), out)
    };
    let mapped =
        Expression::call("map", [Path::parse(path)?.on_value(), element.binary("??", Expression::atom("null"))]);
    Assignment::into_member(out, mapped.shaped(Shape::Array), notes)
}

fn arithmetic(text: &str, notes: &mut Notes) -> Result<Assignment, Problem> {
    let ([operation, path, operand], out) = with_out(text, "ARITHMETIC:op,/path,operand[,out]")?;
    let operand = match Literal::read(operand, notes) {
        number @ Literal::Number(_) => number.expression(),
        _ => Path::parse(operand).map(|path| path.on_value()).or_else(|_| colon::number(operand))?,
    };
    let result = Path::parse(path)?.on_value().binary(look_up("operation", operation, &OPERATORS)?, operand);
    Assignment::into_member(out, result, notes)
}

fn hash(algorithm: &str, subject: Expression) -> Result<Expression, Problem> {
    let function = look_up("hash", &algorithm.replacen('-', "", 1), &HASHES.map(|name| (name, name)))?;
    Ok(subject.apply(function).shaped(Shape::Scalar))
}

pub(super) fn hash_into(
    algorithm: &str,
    subject: Expression,
    out: Option<&str>,
    notes: &mut Notes,
) -> Result<Assignment, Problem> {
    let assignment = Assignment::into_member(out, subject, notes)?;
    // A hash that takes the place of its source leaves nothing behind.
    note_kept_source(out.filter(|_| assignment.statement().is_some()), notes);
    Ok(Assignment { value: hash(algorithm, assignment.value)?, ..assignment })
}

fn note_kept_source(out: Option<&str>, notes: &mut Notes) {
    let note = |out| format!("the hash goes into {}, and the source field stays in the record, unhashed", excerpt(out));
    notes.extend(out.map(note));
}

fn fallback(text: &str, notes: &mut Notes) -> Result<Expression, Problem> {
    for mark in ['\'', '"'] {
        if let Some(open) = text.strip_suffix(mark) {
            let problem =
                || Problem::new("`TRY:` splits at the last comma, which is inside quotes", "write `try(x, 'a, b')`");
            return open.trim_start().strip_prefix(mark).map(Expression::string).ok_or_else(problem);
        }
    }
    Ok(if text.starts_with('/') { Path::parse(text)?.on_value() } else { Literal::read(text, notes).expression() })
}

#[derive(Clone, Copy)]
enum TextOperation {
    /// Weir's function of this name, which takes nothing more.
    Plain(&'static str),
    Substring,
    Split,
    ReplaceFirst,
    ReplaceAll,
    RegexReplace,
    Concat,
}

const TEXT_OPERATIONS: [(&str, TextOperation); 12] = [
    ("UPPER", TextOperation::Plain("uppercase")),
    ("LOWER", TextOperation::Plain("lowercase")),
    ("TRIM", TextOperation::Plain("trim")),
    ("TRIM_START", TextOperation::Plain("trim_start")),
    ("TRIM_END", TextOperation::Plain("trim_end")),
    ("LENGTH", TextOperation::Plain("length")),
    ("SUBSTRING", TextOperation::Substring),
    ("SPLIT", TextOperation::Split),
    ("REPLACE", TextOperation::ReplaceFirst),
    ("REPLACE_ALL", TextOperation::ReplaceAll),
    ("REGEX_REPLACE", TextOperation::RegexReplace),
    ("CONCAT", TextOperation::Concat),
];

fn string(text: &str, notes: &mut Notes) -> Result<Assignment, Problem> {
    let (name, text) = text.split_once(',').ok_or_else(|| misfit(text, "STRING:op,/path[,arguments][,out]"))?;
    let usage = |arguments: &str| format!("STRING:{name},/path{arguments}[,out]");
    let (path, rest) = text.split_once(',').unwrap_or((text, ""));
    let (function, arguments, out) = match look_up("text operation", name, &TEXT_OPERATIONS)? {
        TextOperation::Concat if path == text => return Err(misfit(text, "STRING:CONCAT,out,part,…")),
        TextOperation::Concat => return concat(path, rest, notes),
        TextOperation::Plain(function) => (function, Vec::new(), with_out::<1>(text, &usage(""))?.1),
        TextOperation::Substring => {
            let (range, out) = substring(rest).ok_or_else(|| misfit(text, &usage(",start[,length]")))?;
            ("substring", range.iter().map(|index| Expression::atom(index.to_string())).collect(), out)
        }
        TextOperation::Split => {
            let (delimiter, out) = delimiter(rest).ok_or_else(|| misfit(text, &usage(",delimiter")))?;
            ("split", vec![Expression::string(delimiter)], out)
        }
        TextOperation::ReplaceAll => {
            let ([_, from, to], out) = with_out(text, &usage(",from,to"))?;
            ("replace", vec![Expression::string(from), Expression::string(to)], out)
        }
        TextOperation::ReplaceFirst => {
            let ([_, from, to], out) = with_out(text, &usage(",from,to"))?;
            let regex = Expression::regex(&format!("(?s)^(.*?){}", regex_syntax::escape(from)));
            ("regex_replace", vec![regex, Expression::string(&format!("${{1}}{}", to.replace('$', "$$")))], out)
        }
        TextOperation::RegexReplace => {
            let (regex, rest) = split_regex(rest).ok_or_else(|| misfit(text, &usage(",regex,to")))?;
            let regex = checked_regex(regex)?;
            let ([to], out) = with_out(rest, &usage(",regex,to"))?;
            ("regex_replace", vec![regex, Expression::string(to)], out)
        }
    };
    let path = Path::parse(path)?;
    let value = Expression::call(function, [path.on_value().apply("to_string")].into_iter().chain(arguments));
    let Assignment { target, value, .. } = Assignment::into_member(out, value, notes)?;
    let condition = Some(path.on_value().not_null());
    Ok(Assignment { target: if out.is_some() { target } else { path }, value, condition, store: None })
}

/// The start, and the end if a length is given. An argument after the start that is no number is the member to set.
fn substring(text: &str) -> Option<(Vec<u64>, Option<&str>)> {
    let mut arguments = text.split(',').peekable();
    let start: u64 = arguments.next()?.parse().ok()?;
    let mut range = vec![start];
    if let Some(length) = arguments.next_if(|argument| colon::json_number(argument).is_some()) {
        range.push(start.checked_add(length.parse().ok()?)?);
    }
    let out = arguments.next();
    arguments.next().is_none().then_some((range, out))
}

fn delimiter(text: &str) -> Option<(&str, Option<&str>)> {
    match text.split(',').collect::<Vec<_>>()[..] {
        ["comma"] | ["", ""] => Some((",", None)),
        ["comma" | "", out] | ["", "", out] => Some((",", Some(out))),
        [""] => None,
        [delimiter] => Some((delimiter, None)),
        [delimiter, out] => Some((delimiter, Some(out))),
        _ => None,
    }
}

/// A regex ends at the first comma that leaves it whole, so the one in `\d{2,4}` belongs to it.
fn split_regex(text: &str) -> Option<(&str, &str)> {
    let splits =
        || text.match_indices(',').take(REGEX_COMMAS_MAX).map(|(comma, _)| (&text[..comma], &text[comma + 1..]));
    splits().find(|(regex, _)| check_regex(regex).is_ok()).or_else(|| splits().next())
}

fn concat(out: &str, parts: &str, notes: &mut Notes) -> Result<Assignment, Problem> {
    let part = |part: &str| match part.starts_with('/') {
        true => Ok(Path::parse(part)?.on_value().apply("to_string").binary("??", Expression::string(""))),
        false => Ok(Expression::string(part)),
    };
    let parts = parts.split(',').map(part).collect::<Result<_, Problem>>()?;
    Assignment::into_member(Some(out), Expression::concat(parts), notes)
}
