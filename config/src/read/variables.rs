//! `${NAME}` in settings.

use weir_dsl::{Diagnostic, Variables};

use crate::error::{DIAGNOSTICS_SHOWN_MAX, code};

/// Replaces each `${NAME}` with its value, which is not looked at again, and each `$${` with `${`.
pub fn expand(text: &str, variables: Variables) -> Result<String, Vec<Diagnostic>> {
    let mut expanded = String::new();
    let mut mistakes = Vec::new();
    let mut position = 0;
    while let Some(found) = text[position..].find("${")
        && mistakes.len() < DIAGNOSTICS_SHOWN_MAX
    {
        let (before, start) = (&text[position..position + found], position + found);
        position = start + "${".len();
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            continue;
        }
        expanded.push_str(before);
        let Some(name) = leading_name(&text[position..]) else {
            let fix = "write `${NAME}`, with letters, digits and `_` and no default, or `$${` for the text itself";
            let mistake = Diagnostic::error(code::VARIABLE, "this `${` starts no variable");
            mistakes.push(mistake.at(start..position, "").fix(fix));
            continue;
        };
        position += name.len() + "}".len();
        match variables(name) {
            Some(value) => expanded.push_str(&value),
            None => mistakes.push(
                Diagnostic::error(code::VARIABLE, format!("the environment variable `{name}` is not set"))
                    .at(start..position, "")
                    .fix(format!("set `{name}`, or write `$${{` for the text itself")),
            ),
        }
    }
    if mistakes.is_empty() { Ok(expanded + &text[position..]) } else { Err(mistakes) }
}

pub fn is_one_variable(text: &str) -> bool {
    text.strip_prefix("${").and_then(leading_name).is_some_and(|name| name.len() + "${}".len() == text.len())
}

/// The `NAME` of a text that starts with `NAME}`.
fn leading_name(text: &str) -> Option<&str> {
    let (name, rest) = text.split_at(text.find(|next: char| !next.is_ascii_alphanumeric() && next != '_')?);
    (rest.starts_with('}') && name.starts_with(|first: char| !first.is_ascii_digit())).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, Vec<std::ops::Range<usize>>> {
        let variables = |name: &str| match name {
            "A" => Some("1".to_owned()),
            "NESTED" => Some("${A}".to_owned()),
            _ => None,
        };
        expand(text, &variables).map_err(|all| all.into_iter().map(|mistake| mistake.labels[0].span.clone()).collect())
    }

    #[test]
    fn expands_once_and_leaves_other_dollars() {
        assert_eq!(expanded("x${A}${A}é").unwrap(), "x11é");
        assert_eq!(expanded("${NESTED}").unwrap(), "${A}");
        assert_eq!(expanded("$${A} $A $$ a$").unwrap(), "${A} $A $$ a$");
        assert_eq!(expanded("$$${A}").unwrap(), "$${A}");
    }

    #[test]
    fn points_at_every_mistake() {
        assert_eq!(expanded("${B} ${} ${1} ${A:-x} ${A").unwrap_err(), [0..4, 5..7, 9..11, 14..16, 22..24]);
    }
}
