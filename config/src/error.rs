//! What is wrong with a config, ready to be shown.

use std::fmt;

use weir_dsl::{Diagnostic, Severity};

/// More than anyone reads at once. Showing one costs a pass over the file, so the rest are only counted.
pub const DIAGNOSTICS_SHOWN_MAX: usize = 100;

/// The stable codes of mistakes in a config. Those of rules start with `R`.
pub(crate) mod code {
    pub const FILE: &str = "C001";
    pub const SYNTAX: &str = "C002";
    pub const UNKNOWN_KEY: &str = "C003";
    pub const MISSING_KEY: &str = "C004";
    pub const TYPE: &str = "C005";
    pub const VALUE: &str = "C006";
    pub const VARIABLE: &str = "C007";
    pub const UNKNOWN_NAME: &str = "C008";
    pub const REPEAT: &str = "C009";
    pub const CONFLICT: &str = "C010";
    pub const LIMIT: &str = "C011";
    pub const RISK: &str = "C012";
}

/// Diagnostics about one text.
pub(crate) struct Report {
    pub path: String,
    /// With its secrets masked.
    pub text: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl Report {
    pub fn render(&self, colour: bool) -> impl Iterator<Item = String> {
        self.diagnostics.iter().take(DIAGNOSTICS_SHOWN_MAX).map(move |diagnostic| {
            let rendered = diagnostic.render(&self.path, &self.text, colour);
            // A masked comment leaves spaces behind.
            rendered.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
        })
    }
}

/// Every mistake that was found. Neither `Display` nor `Debug` shows a secret.
pub struct ConfigError(Cause);

enum Cause {
    Mistakes(Vec<Report>),
    Refused(String),
}

impl ConfigError {
    pub(crate) fn new(reports: Vec<Report>) -> Self {
        Self(Cause::Mistakes(reports))
    }

    /// A mistake that lies in no line of the file.
    pub(crate) fn of_file(diagnostic: Diagnostic) -> Self {
        Self::new(vec![Report { path: String::new(), text: String::new(), diagnostics: vec![diagnostic] }])
    }

    pub(crate) fn refused(refusals: impl fmt::Display) -> Self {
        Self(Cause::Refused(refusals.to_string().trim_end().to_owned()))
    }

    /// The text for a terminal or a log, with no final newline.
    pub fn render(&self, colour: bool) -> String {
        let reports = match &self.0 {
            Cause::Mistakes(reports) => reports,
            Cause::Refused(text) => return text.clone(),
        };
        let mut blocks: Vec<String> = reports.iter().flat_map(|report| report.render(colour)).collect();
        let all = || reports.iter().flat_map(|report| &report.diagnostics);
        let mistakes = all().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
        if all().count() > blocks.len() {
            blocks.push(format!("Found {mistakes} mistakes; only the first {DIAGNOSTICS_SHOWN_MAX} are shown."));
        } else if mistakes > 1 {
            blocks.push(format!("Found {mistakes} mistakes."));
        }
        blocks.join("\n\n")
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}

impl fmt::Debug for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\n{self}")
    }
}

impl std::error::Error for ConfigError {}

/// Such as "`a`, `b` or `c`". A long list is cut short.
pub(crate) fn one_of<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    const WORDS_MAX: usize = 24;
    let mut words = words.into_iter();
    let mut shown: Vec<String> = words.by_ref().take(WORDS_MAX).map(|word| format!("`{word}`")).collect();
    let last = if words.next().is_some() { Some("another".to_owned()) } else { shown.pop() }.unwrap_or_default();
    if shown.is_empty() { last } else { format!("{} or {last}", shown.join(", ")) }
}

/// The fix for a word that is none of `candidates`.
pub(crate) fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match weir_dsl::closest(word, candidates.clone()) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None => format!("use {}", one_of(candidates)),
    }
}
