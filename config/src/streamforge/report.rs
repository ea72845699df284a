//! What the importer has to say: notices, which let an import go on, and refusals, which do not.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

/// Past this many, refusals are noise, and a hostile file could make them by the hundred thousand.
const REFUSALS_MAX: usize = 1000;

/// Something that Weir does differently, or ignores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    /// Such as `routing.destinations[2].filter`. Empty for the file as a whole.
    pub key: String,
    pub text: String,
}

/// Something that Weir will not import.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    /// Such as `routing.destinations[2].filter`. Empty for the file as a whole.
    pub key: String,
    pub cause: String,
    pub fix: String,
}

/// Every refusal of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusals(pub Vec<Refusal>);

/// A refusal that does not know its key yet.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    cause: String,
    fix: String,
}

impl Problem {
    pub(super) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }

    pub(super) fn at(self, key: &str) -> Refusal {
        Refusal { key: key.to_owned(), cause: self.cause, fix: self.fix }
    }
}

/// Collects what the readers of one file find.
#[derive(Default)]
pub(super) struct Report {
    notices: RefCell<Vec<Notice>>,
    refusals: RefCell<Vec<Refusal>>,
}

impl Report {
    pub(super) fn notice(&self, key: &str, text: impl Into<String>) {
        self.notices.borrow_mut().push(Notice { key: key.to_owned(), text: text.into() });
    }

    pub(super) fn refuse(&self, key: &str, problem: Problem) {
        let mut refusals = self.refusals.borrow_mut();
        if refusals.len() < REFUSALS_MAX {
            refusals.push(problem.at(key));
        }
    }

    /// One block can serve several clusters, so each finding is given once.
    pub(super) fn finish(self) -> Result<Vec<Notice>, Refusals> {
        let refusals = distinct(self.refusals.into_inner());
        if refusals.is_empty() { Ok(distinct(self.notices.into_inner())) } else { Err(Refusals(refusals)) }
    }
}

fn distinct<T: Clone + Eq + std::hash::Hash>(mut items: Vec<T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

/// Whether a terminal or an editor would act on the character, or hide it.
pub(super) fn is_invisible(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// `text` on one line, safe for a terminal and for a TOML comment.
pub(super) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if is_invisible(character) { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}

/// The start of `text` in backticks, for a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

fn keyed(key: &str, text: &str) -> String {
    if key.is_empty() { one_line(text) } else { one_line(&format!("{key}: {text}")) }
}

impl Display for Notice {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&keyed(&self.key, &self.text))
    }
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "error: {}\n  = help: {}", keyed(&self.key, &self.cause), one_line(&self.fix))
    }
}

impl Display for Refusals {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.iter().map(Refusal::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Refusals {}
