//! Typed access to the settings in a document. A setting of the wrong type is refused and reads as absent, so that one
//! pass finds every mistake. No message here quotes a value, since it could be a misplaced secret.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use super::document::{Entry, Node, shown_key};
use super::report::{Problem, Report, is_invisible};

pub(super) const SELF_TUNING: &str = "Weir tunes itself, and always delivers at least once";
pub(super) const NO_COUNTERPART: &str = "Weir has no counterpart";

/// One setting, with the key that messages call it by.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) key: String,
    pub(super) node: &'a Node,
    pub(super) report: &'a Report,
}

impl<'a> Field<'a> {
    pub(super) fn refuse(&self, cause: impl Into<String>, fix: impl Into<String>) {
        self.report.refuse(&self.key, Problem::new(cause, fix));
    }

    pub(super) fn notice(&self, text: impl Into<String>) {
        self.report.notice(&self.key, text);
    }

    pub(super) fn ignore(&self, reason: &str) {
        self.notice(format!("ignored: {reason}"));
    }

    /// The value, unless there is a problem to refuse.
    pub(super) fn accept<T>(&self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.report.refuse(&self.key, problem)).ok()
    }

    /// This setting, with a notice if it hides `other`.
    pub(super) fn over(self, other: Option<Self>) -> Self {
        if let Some(other) = other {
            other.ignore(&format!("`{}` is used instead", self.key));
        }
        self
    }

    /// Whether the setting is this word, in any letter case.
    pub(super) fn is(&self, word: &str) -> bool {
        matches!(self.node, Node::Scalar(text) if text.trim().eq_ignore_ascii_case(word))
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.node, Node::Map(_))
    }

    /// Whether the setting is null, or a list or map with nothing in it.
    pub(super) fn is_empty(&self) -> bool {
        match self.node {
            Node::Null => true,
            Node::Scalar(_) => false,
            Node::List(items) => items.is_empty(),
            Node::Map(entries) => entries.is_empty(),
        }
    }

    /// Any scalar, exactly as written.
    pub(super) fn verbatim(&self) -> Option<&'a str> {
        match self.node {
            Node::Scalar(text) => Some(text),
            _ => self.accept(Err(Problem::new("this must be text", "write one value, in quotes"))),
        }
    }

    /// A name, an address or a word: one line, without the space around it.
    pub(super) fn text(&self) -> Option<&'a str> {
        let text = self.verbatim()?.trim();
        self.accept(match text {
            "" => Err(Problem::new("this is empty", "give it a value, or remove it")),
            _ if text.contains(is_invisible) => Err(Problem::new("this holds a control character", "remove it")),
            _ => Ok(text),
        })
    }

    /// Text split at commas. A list of such texts means the same.
    pub(super) fn comma_separated(&self) -> Option<Vec<&'a str>> {
        let fields = if let Node::List(_) = self.node { self.items() } else { vec![self.clone()] };
        let texts: Vec<_> = fields.iter().map(Self::text).collect::<Option<_>>()?;
        let parts = texts.into_iter().flat_map(|text| text.split(',')).map(str::trim).filter(|part| !part.is_empty());
        let parts: Vec<_> = parts.collect();
        self.accept(if parts.is_empty() { Err(Problem::new("this names nothing", "name one")) } else { Ok(parts) })
    }

    /// What the word stands for, in any letter case.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let word = self.text()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|&(_, meaning)| meaning);
        self.accept(found.ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
            let cause = if has_variable(word) { VARIABLE_TOO_LATE } else { "this is not one of the choices" };
            Problem::new(cause, format!("write one of {}", names.join(", ")))
        }))
    }

    /// As [`Self::choice`], for a setting whose variable Weir can expand and check later.
    pub(super) fn choice_or_variable(&self, choices: &[(&str, &'a str)]) -> Option<&'a str> {
        self.text().and_then(|word| if has_variable(word) { Some(word) } else { self.choice(choices) })
    }

    pub(super) fn boolean(&self) -> Option<bool> {
        self.choice(&[("true", true), ("false", false)])
    }

    pub(super) fn integer(&self, range: RangeInclusive<u32>) -> Option<u32> {
        let text = self.text()?;
        self.accept(text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let cause = if has_variable(text) { VARIABLE_TOO_LATE } else { "this is not a whole number in range" };
            Problem::new(cause, format!("write a whole number from {} to {}", range.start(), range.end()))
        }))
    }

    /// As [`Self::integer`], for a number that becomes part of some text.
    pub(super) fn integer_or_variable(&self, range: RangeInclusive<u32>) -> Option<String> {
        let text = self.text()?;
        if has_variable(text) { Some(text.to_owned()) } else { self.integer(range).map(|number| number.to_string()) }
    }

    pub(super) fn items(&self) -> Vec<Self> {
        let Node::List(items) = self.node else {
            self.refuse("this must be a list", "start each entry with `- `");
            return Vec::new();
        };
        let item = |(index, node)| Self { key: format!("{}[{index}]", self.key), node, report: self.report };
        items.iter().enumerate().map(item).collect()
    }

    /// The members of a map whose keys are the user's to choose.
    pub(super) fn members(&self) -> Vec<(&'a str, Self)> {
        self.entries().iter().map(|(name, node)| (&**name, self.child(name, node))).collect()
    }

    pub(super) fn section(&self) -> Section<'a> {
        Section { field: self.clone(), entries: self.entries(), known: RefCell::default() }
    }

    fn entries(&self) -> &'a [Entry] {
        match self.node {
            Node::Map(entries) => return entries,
            Node::Null => {}
            _ => self.refuse("this must be a map", "write `key: value` lines under it"),
        }
        &[]
    }

    fn child(&self, name: &str, node: &'a Node) -> Self {
        let name = shown_key(name);
        let key = if self.key.is_empty() { name } else { format!("{}.{name}", self.key) };
        Self { key, node, report: self.report }
    }
}

const VARIABLE_TOO_LATE: &str = "a variable cannot stand here, since the value decides what is imported";

pub(super) fn has_variable(text: &str) -> bool {
    text.contains("${")
}

/// The length of the `${NAME}` that `text` starts with.
pub(super) fn variable_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("${")?;
    let length = rest.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')?;
    let is_name = rest.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_');
    (is_name && rest[length..].starts_with('}')).then_some(length + "${}".len())
}

/// The first setting that is given, with a notice if it hides the second.
pub(super) fn prefer<'a>(first: Option<Field<'a>>, second: Option<Field<'a>>) -> Option<Field<'a>> {
    match first {
        Some(first) => Some(first.over(second)),
        None => second,
    }
}

/// The one of two spellings that is given.
pub(super) fn either<'a>(first: Option<Field<'a>>, second: Option<Field<'a>>) -> Option<Field<'a>> {
    if let (Some(first), Some(second)) = (&first, &second) {
        second.refuse(format!("`{}` is given too, and means the same", first.key), "keep one of them");
    }
    first.or(second)
}

/// A map with fixed keys. Dropping it refuses each key that nobody asked for, so that no reader can let a misspelt
/// `filter` through.
pub(super) struct Section<'a> {
    pub(super) field: Field<'a>,
    entries: &'a [Entry],
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Section<'a> {
    /// The setting, unless it is absent or null.
    pub(super) fn get(&self, name: &'static str) -> Option<Field<'a>> {
        self.known.borrow_mut().push(name);
        let (_, node) = self.entries.iter().find(|(key, node)| &**key == name && !matches!(node, Node::Null))?;
        Some(self.field.child(name, node))
    }

    pub(super) fn either(&self, first: &'static str, second: &'static str) -> Option<Field<'a>> {
        either(self.get(first), self.get(second))
    }

    /// The map under `name`, which is empty if absent.
    pub(super) fn section(&self, name: &'static str) -> Self {
        self.get(name).unwrap_or_else(|| self.field.child(name, &Node::Null)).section()
    }

    pub(super) fn is_given(&self) -> bool {
        self.field.is_map()
    }

    pub(super) fn refuse_missing(&self, name: &str, fix: &str) {
        self.field.child(name, &Node::Null).refuse("this is missing", fix);
    }

    /// Gives one notice for those of `names` that are present.
    pub(super) fn ignore(&self, names: &[&'static str], reason: &str) {
        self.ignore_fields(names.iter().filter_map(|name| self.get(name)).collect(), reason);
    }

    /// Takes the settings that nobody asked for, in place of refusing them.
    pub(super) fn rest(&mut self) -> Vec<(&'a str, Field<'a>)> {
        let known = self.known.borrow();
        let unread = std::mem::take(&mut self.entries).iter().filter(|(name, _)| !known.contains(&&**name));
        unread.map(|(name, node)| (&**name, self.field.child(name, node))).collect()
    }

    pub(super) fn ignore_rest(mut self, reason: &str) {
        let rest = self.rest().into_iter().map(|(_, field)| field).collect();
        self.ignore_fields(rest, reason);
    }

    pub(super) fn ignore_fields(&self, fields: Vec<Field<'a>>, reason: &str) {
        if !fields.is_empty() {
            let keys: Vec<_> = fields.iter().map(|field| field.key.as_str()).collect();
            self.field.report.notice(&keys.join(", "), format!("ignored: {reason}"));
        }
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        for (name, field) in self.rest() {
            let fix = match weir_dsl::closest(name, self.known.borrow().iter().copied()) {
                Some(known) => format!("did you mean `{known}`?"),
                None => "remove it, or check its indentation".to_owned(),
            };
            field.refuse("unknown key", fix);
        }
    }
}
