//! Lays out the imported config as TOML that a person would have written.

use toml_writer::{ToTomlValue, TomlStringBuilder};

use super::report::{Notice, one_line};

/// A table of settings, in the order given. One without settings is not written.
#[derive(Default)]
pub(super) struct Table {
    /// Such as `[source]`. Empty for the top of the file and for an inline table.
    header: String,
    comments: Vec<String>,
    settings: Vec<String>,
}

impl Table {
    pub(super) fn new(header: impl Into<String>) -> Self {
        Self { header: header.into(), ..Self::default() }
    }

    /// The same settings under another header.
    pub(super) fn under(&self, header: String) -> Self {
        Self { settings: self.settings.clone(), ..Self::new(header) }
    }

    pub(super) fn comment(&mut self, text: &str) {
        self.comments.extend(text.trim().lines().map(comment));
    }

    pub(super) fn text(&mut self, key: &str, text: Option<impl AsRef<str>>) {
        self.set(key, text.map(|text| text.as_ref().to_toml_value()));
    }

    pub(super) fn list(&mut self, key: &str, texts: &[impl AsRef<str>]) {
        let items: Vec<_> = texts.iter().map(|text| text.as_ref().to_toml_value()).collect();
        self.set(key, Some(format!("[{}]", items.join(", "))));
    }

    /// Rule text, with no second layer of escapes where TOML allows that.
    pub(super) fn rule(&mut self, key: &str, text: Option<&str>) {
        let quoted = text.map(TomlStringBuilder::new).map(|builder| {
            let plain = builder.as_basic_pretty().or_else(|| builder.as_literal());
            plain.or_else(|| builder.as_ml_literal()).unwrap_or_else(|| builder.as_default()).to_toml_value()
        });
        self.set(key, quoted);
    }

    /// A number, a boolean or an inline table.
    pub(super) fn set(&mut self, key: &str, value: Option<impl std::fmt::Display>) {
        self.settings.extend(value.map(|value| format!("{key} = {value}")));
    }

    pub(super) fn inline(&self) -> Option<String> {
        (!self.settings.is_empty()).then(|| format!("{{ {} }}", self.settings.join(", ")))
    }
}

pub(super) fn render(tables: &[Table], notices: &[Notice]) -> String {
    let mut lines = vec![comment("Imported from a StreamForge config.")];
    lines.extend(notices.iter().map(|notice| comment(&format!("Notice: {notice}"))));
    for table in tables.iter().filter(|table| !table.settings.is_empty()) {
        lines.push(String::new());
        lines.extend(table.comments.iter().cloned());
        lines.extend((!table.header.is_empty()).then(|| table.header.clone()));
        lines.extend(table.settings.iter().cloned());
    }
    lines.join("\n") + "\n"
}

fn comment(text: &str) -> String {
    format!("# {}", one_line(text)).trim_end().to_owned()
}
