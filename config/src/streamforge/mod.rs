//! Turns a StreamForge YAML or JSON config into Weir TOML with ordinary rules. It opens no file and reads no variable.

mod aggregation;
mod caches;
mod clusters;
mod document;
mod output;
mod pipeline;
mod report;
mod routes;
mod rules;
mod section;
mod security;
#[cfg(test)]
mod tests;
mod udfs;

use std::path::Path;

pub use report::{Notice, Refusal, Refusals};
pub use rules::{translate_filter, translate_transform};

use report::Report;

/// The syntax of a StreamForge file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
}

impl Format {
    /// The format that a file's ending names, in any letter case. `None` means that it is no StreamForge file.
    pub fn of(path: &Path) -> Option<Self> {
        match path.file_name()?.to_string_lossy().rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// What becomes of a password or token that is written in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InlineSecrets {
    /// It stays, for TOML that is loaded and never shown.
    Keep,
    /// A `${VAR}` takes its place, for TOML that is printed.
    AsVariables,
}

/// An imported config. It has no `Debug`, since the TOML may hold secrets.
pub struct Import {
    pub toml: String,
    /// Each is also a comment in the TOML.
    pub notices: Vec<Notice>,
}

/// Translates the text of a StreamForge file, or gives every reason why it cannot be translated.
pub fn import(text: &str, format: Format, secrets: InlineSecrets) -> Result<Import, Refusals> {
    let root = document::read(text, format).map_err(|problem| Refusals(vec![problem.at("")]))?;
    let report = Report::default();
    let tables = pipeline::translate(&root, secrets, &report);
    let notices = report.finish()?;
    Ok(Import { toml: output::render(&tables, &notices), notices })
}
