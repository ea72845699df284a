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

use super::Section;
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
    // Where the user names the keys, a known name says nothing of its value.
    let mut among_free_names = false;
    for line in text.split_inclusive('\n') {
        let header = HEADER.captures(line).filter(|header| homes(&header[1]).next().is_some());
        if line.trim_start().starts_with('[') {
            among_free_names = header.is_none();
        }
        among_free_names |= FREE_NAMES.is_match(line);
        let shown = match header {
            Some(header) => header[0].len(),
            None if among_free_names => SPACED_KEY.find(line).map_or(0, |key| key.end()),
            None => harmless_prefix(line),
        };
        let (shown, rest) = line.split_at(shown);
        masked.push_str(shown);
        push_hidden(&mut masked, rest, if rest.trim_start().starts_with('#') { ' ' } else { '*' });
    }
    masked
}

static HEADER: LazyLock<Regex> = LazyLock::new(|| regex(r#"^\s*\[+ *([a-z]+)[\w."' -]*\]*"#));
static FREE_NAMES: LazyLock<Regex> = LazyLock::new(|| regex(r#"\b(?:secrets?|extensions)["' ]*[\].=]"#));
// The space tells a key from a line of base64 that ends in padding.
static SPACED_KEY: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*[\w.-]+ += *"));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"^[\s{,]*(?:[\w-]+\.)*([\w-]+)[ \t]*[=:][ \t]*"));
static PLAIN_VALUE: LazyLock<Regex> = LazyLock::new(|| regex(r#"^(?:"[\w./${}-]*"|true|false|\{)"#));
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:set|remove|keep|route|drop|tombstone|put) "));
static COMMENT_OR_SECRET: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\s*#|(?i:sasl|tls|pass|secret|token)[\w.]*\s*[=:]"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

fn homes(key: &str) -> impl Iterator<Item = &'static Section> {
    SECTIONS.iter().copied().filter(move |section| section.key(key).is_some())
}

/// How many bytes at the start of a line can hold no secret.
fn harmless_prefix(line: &str) -> usize {
    let mut shown = 0;
    while let Some(assignment) = ASSIGNMENT.captures(&line[shown..]) {
        let key = &assignment[1];
        if homes(key).next().is_none() {
            return shown;
        }
        let is_first = shown == 0;
        shown += assignment[0].len();
        let leads_to_secrets = matches!(key, "clusters" | "caches" | "sasl" | "tls");
        if is_first && !leads_to_secrets && !homes(key).all(Section::holds_secrets) {
            return shown + harmless_text(&line[shown..]);
        }
        match PLAIN_VALUE.find(&line[shown..]) {
            Some(value) if !SECRET_KEYS.contains(&key) && (key != "sasl" || value.as_str() == "{") => {
                shown += value.len()
            }
            _ => return shown,
        }
    }
    if shown == 0 && STATEMENT.is_match(line) { harmless_text(line) } else { shown }
}

/// The length of `rest` up to a comment, or to a secret's key that a lost line break has brought onto this line.
fn harmless_text(rest: &str) -> usize {
    let end = COMMENT_OR_SECRET.find(rest).map_or(rest.len(), |risk| risk.start());
    if looks_like_credential(&rest[..end]) { 0 } else { end }
}
