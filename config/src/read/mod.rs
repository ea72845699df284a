//! Turns parsed TOML into typed keys, carrying on after each mistake so that all are reported together.
//!
//! Messages never quote a value, which may have come from a variable that holds a secret. They point at it.

mod collections;
pub mod masking;
mod section;
mod spelling;
pub mod units;
mod values;
mod variables;

use std::path::Path;

use serde_json::Value as Schema;
use toml::Spanned;
use toml::de::DeValue;
use weir_dsl::{Diagnostic, Span, Variables};

use crate::error::code;

pub use collections::{Entry, List, Named, Tables};
pub(crate) use section::{Fallback, Key, Origin, Section, Table, fallback, section};
pub use spelling::span_in_file;
pub use values::{Count, Literal, Name, PemFile, SecretFile, TopicName, text_schema};
pub use variables::expand;

/// A type that a key can have. It is read and described in one place, so the schema follows the loader.
pub trait Setting: Sized {
    /// `None` means that a mistake has been reported.
    fn read(node: Node, reader: &mut Reader) -> Option<Self>;

    fn schema() -> Schema;
}

/// A value in the file, and the key that it stands under.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub key: &'a str,
    pub value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn get(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn span(self) -> Span {
        self.value.span()
    }

    pub fn element(self, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { key: self.key, value }
    }
}

/// What came of one key.
pub struct Field<T> {
    /// `None` when the key is absent and has no default, or when its value is wrong.
    pub value: Option<T>,
    /// Where the file gives the value, if it does.
    pub given: Option<Span>,
}

impl<T: Setting> Field<T> {
    pub fn read(node: Node, reader: &mut Reader) -> Self {
        Self { value: T::read(node, reader), given: Some(node.span()) }
    }
}

impl<T> Field<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    pub fn is_given(&self) -> bool {
        self.given.is_some()
    }

    pub fn span(&self) -> Span {
        self.given.clone().unwrap_or_default()
    }
}

/// What a pipeline is loaded for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Connecting,
    /// Only the rules will run, so the clusters' credentials and certificates are not looked for.
    Rules,
}

pub struct Reader<'a> {
    pub text: &'a str,
    pub base_dir: &'a Path,
    pub variables: Variables<'a>,
    pub purpose: Purpose,
    pub diagnostics: Vec<Diagnostic>,
    /// The values that are known to be no secret. All others are masked in source lines.
    pub revealed: Vec<Span>,
}

impl Reader<'_> {
    pub fn report(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic);
    }

    /// Reports a mistake, and gives the `None` that stands for it.
    pub fn refuse<T>(
        &mut self,
        code: &'static str,
        span: Span,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Option<T> {
        self.report(Diagnostic::error(code, message).at(span, "").fix(fix));
        None
    }

    /// `problem` goes on from the name of the key.
    pub fn bad_value<T>(&mut self, node: Node, problem: &str, fix: impl Into<String>) -> Option<T> {
        self.refuse(code::VALUE, node.span(), format!("`{}` {problem}", node.key), fix)
    }

    pub fn wrong_type<T>(&mut self, node: Node, expected: &str, fix: impl Into<String>) -> Option<T> {
        let found = match node.get() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) => "a whole number",
            DeValue::Float(_) => "a fraction",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a time",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.refuse(code::TYPE, node.span(), format!("`{}` takes {expected}, not {found}", node.key), fix)
    }

    pub fn conflict(&mut self, message: impl Into<String>, one: Span, other: Span, fix: impl Into<String>) {
        self.report(Diagnostic::error(code::CONFLICT, message).at(one, "").at(other, "").fix(fix));
    }

    /// Lets source lines show this value, unless it looks like a credential put in the wrong place.
    pub fn reveal(&mut self, node: Node) {
        if !node.get().as_str().is_some_and(masking::looks_like_credential) {
            self.revealed.push(node.span());
        }
    }

    /// A string as it was written.
    pub fn literal<'n>(&mut self, node: Node<'n>) -> Option<&'n str> {
        let fix = match node.get() {
            DeValue::Array(_) | DeValue::Table(_) => "write one value, in quotes",
            _ => "put the value in quotes",
        };
        node.get().as_str().or_else(|| self.wrong_type(node, "a string", fix))
    }

    /// A string that is no secret, with its variables expanded.
    pub fn text(&mut self, node: Node) -> Option<String> {
        self.reveal(node);
        self.expanded(node)
    }

    /// A string that may be a secret, with its variables expanded. No setting may be empty.
    pub fn expanded(&mut self, node: Node) -> Option<String> {
        let written = self.literal(node)?;
        if variables::is_one_variable(written) {
            self.reveal(node);
        }
        match expand(written, self.variables) {
            Ok(text) if text.is_empty() && written.is_empty() => self.bad_value(node, "is empty", "give it a value"),
            Ok(text) if text.is_empty() => self.bad_value(node, "is empty", "give its variable a value"),
            Ok(text) => Some(text),
            Err(mistakes) => {
                for mistake in mistakes {
                    self.report_in_string(node.span(), mistake);
                }
                None
            }
        }
    }

    /// Reports a diagnostic whose spans count bytes of the string that is spelt at `string`.
    pub fn report_in_string(&mut self, string: Span, diagnostic: Diagnostic) {
        let text = self.text;
        self.report(diagnostic.map_spans(|span| span_in_file(text, string.clone(), span)));
    }
}
