//! Hides secrets in the source lines that diagnostics show.
//!
//! A secret may stand under a misspelt key, in a comment or on a broken line, so this works from what is known to be
//! safe and hides the rest. Every byte keeps its place, so spans and columns still hold.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use toml::Spanned;
use toml::de::DeValue;
use weir_dsl::Span;

use crate::keys::{SECRET_KEYS, SECTIONS};

/// A login in a URL, a PEM block, or a JAAS line.
pub fn looks_like_credential(text: &str) -> bool {
    text.contains('@') || text.contains("-----BEGIN") || text.contains("password=") || text.contains("secret=")
}

/// For a file that parsed: hides comments, and each value that was not revealed while it was read.
pub fn mask_values(text: &str, root: &Spanned<DeValue>, revealed: &[Span]) -> String {
    let revealed: HashSet<&Span> = revealed.iter().collect();
    let mut values = Vec::new();
    collect_scalars(root, &mut values);
    values.sort_by_key(|span| span.start);
    let mut masked = String::with_capacity(text.len());
    for span in values {
        push_without_comments(&mut masked, text, span.start);
        let value = &text[span.clone()];
        if revealed.contains(&span) {
            masked.push_str(value);
        } else {
            let quote = value.get(..1).filter(|first| matches!(*first, "'" | "\"")).unwrap_or_default();
            masked.push_str(quote);
            push_hidden(&mut masked, &value[quote.len()..value.len() - quote.len()], '*');
            masked.push_str(quote);
        }
    }
    push_without_comments(&mut masked, text, text.len());
    masked
}

fn collect_scalars(value: &Spanned<DeValue>, spans: &mut Vec<Span>) {
    match value.get_ref() {
        DeValue::Array(values) => values.iter().for_each(|value| collect_scalars(value, spans)),
        DeValue::Table(table) => table.values().for_each(|value| collect_scalars(value, spans)),
        _ => spans.push(value.span()),
    }
}

/// Carries `masked` on to `end`, over a part of `text` that holds no value.
fn push_without_comments(masked: &mut String, text: &str, end: usize) {
    for line in text[masked.len()..end].split_inclusive('\n') {
        let (code, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
        masked.push_str(code);
        push_hidden(masked, comment, ' ');
    }
}

fn push_hidden(masked: &mut String, hidden: &str, filler: char) {
    masked.extend(hidden.bytes().map(|byte| if byte == b'\n' { '\n' } else { filler }));
}

/// For a file that did not parse: shows each line as far as it is plainly harmless.
pub fn mask_lines(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut among_secrets = false;
    for line in text.split_inclusive('\n') {
        let shown = if let Some(header) = HEADER.captures(line).filter(|header| is_known(&header[1])) {
            among_secrets = &header[1] == "secrets";
            header[0].len()
        } else if among_secrets {
            ASSIGNMENT.find(line).map_or(0, |assignment| assignment.end())
        } else {
            harmless_prefix(line)
        };
        masked.push_str(&line[..shown]);
        let rest = &line[shown..];
        push_hidden(&mut masked, rest, if rest.trim_start().starts_with('#') { ' ' } else { '*' });
    }
    masked
}

static HEADER: LazyLock<Regex> = LazyLock::new(|| regex(r#"^\s*\[+ *([a-z]+)[\w."' -]*\]*"#));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"^[\s{,]*(?:[\w-]+\.)*([\w-]+)[ \t]*[=:][ \t]*"));
static PLAIN_VALUE: LazyLock<Regex> = LazyLock::new(|| regex(r#"^(?:"[\w./${}-]*"|true|false|\{)"#));
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:set|remove|keep|route|drop|tombstone) "));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

fn is_known(key: &str) -> bool {
    SECTIONS.iter().any(|section| section.names().any(|name| name == key))
}

/// How many bytes at the start of a line can hold no secret.
fn harmless_prefix(line: &str) -> usize {
    let mut shown = 0;
    while let Some(assignment) = ASSIGNMENT.captures(&line[shown..]) {
        let key = &assignment[1];
        if !is_known(key) || assignment[0].contains("secrets.") {
            return shown;
        }
        let is_first = shown == 0;
        shown += assignment[0].len();
        if SECRET_KEYS.contains(&key) {
            return shown;
        }
        let is_plain_key = !matches!(key, "clusters" | "sasl" | "tls") && !is_beside_secrets(key);
        if is_first && is_plain_key {
            return shown + uncommented(&line[shown..]);
        }
        let Some(value) = PLAIN_VALUE.find(&line[shown..]).filter(|value| key != "sasl" || value.len() == 1) else {
            return shown;
        };
        shown += value.len();
    }
    if shown == 0 && STATEMENT.is_match(line) { uncommented(line) } else { shown }
}

fn is_beside_secrets(key: &str) -> bool {
    let mut homes = SECTIONS.iter().filter(|section| section.names().any(|name| name == key));
    homes.any(|section| section.names().any(|name| name != "secrets" && SECRET_KEYS.contains(&name)))
}

/// The length of `rest` up to a comment, or to a secret's key that a lost line break has brought onto this line.
fn uncommented(rest: &str) -> usize {
    static RISK: LazyLock<Regex> = LazyLock::new(|| regex(r"\s*#|(?i:sasl|tls|passw|secret|token)[\w.]*\s*[=:]"));
    let end = RISK.find(rest).map_or(rest.len(), |risk| risk.start());
    if looks_like_credential(&rest[..end]) { 0 } else { end }
}
