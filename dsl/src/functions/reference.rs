//! The manual's tables of functions, written from their declarations.

use super::{FAMILIES, Form, Function};

impl Function {
    /// Such as `substring(text, start[, end])`.
    pub(crate) fn signature(&self) -> String {
        let mut signature = format!("{}(", self.name);
        for (index, parameter) in self.parameters.iter().enumerate() {
            let (comma, name) = (if index == 0 { "" } else { ", " }, parameter.name);
            signature += &match parameter.form {
                Form::Repeated => format!("{comma}…"),
                _ if parameter.is_optional() => format!("[{comma}{name}]"),
                _ => format!("{comma}{name}"),
            };
        }
        signature + ")"
    }
}

/// Markdown, with a heading and a table for each family.
pub fn reference() -> String {
    let mut page = String::new();
    for family in &FAMILIES {
        page += &format!("\n### {}\n\n| Function | Meaning | Example |\n|---|---|---|\n", family.name);
        for function in family.functions {
            let examples: Vec<_> =
                function.examples.iter().map(|(rule, result)| format!("`{rule}` → `{result}`")).collect();
            let cells = [format!("`{}`", function.signature()), function.doc.into(), examples.join("<br>")];
            page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    page
}
