//! Mistakes in the TOML itself.

use weir_dsl::Diagnostic;

use crate::error::code;

/// One diagnostic for each broken line, since the parser's later complaints about a line follow from its first.
pub fn diagnostics(text: &str, errors: &[toml::de::Error]) -> Vec<Diagnostic> {
    if text.contains('\0') {
        let mistake = Diagnostic::error(code::SYNTAX, "the file holds zero bytes, as UTF-16 and binary files do");
        return vec![mistake.fix("save it as UTF-8 text")];
    }
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(position, _)| position).collect();
    let line_of = |error: &&toml::de::Error| {
        error.span().map(|span| line_ends.partition_point(|line_end| *line_end < span.start))
    };
    let mut errors: Vec<_> = errors.iter().collect();
    errors.sort_by_key(line_of);
    errors.dedup_by_key(|error| line_of(error));
    errors
        .into_iter()
        .map(|error| {
            Diagnostic::error(code::SYNTAX, format!("invalid TOML: {}", error.message()))
                .at(error.span().unwrap_or_default(), "")
                .fix(fix(error.message()))
        })
        .collect()
}

fn fix(message: &str) -> &'static str {
    const FIXES: &[(&str, &str)] = &[
        ("duplicate key", "give each key and each [table] once; only [[routes]] and [[tests]] repeat"),
        (
            "escape",
            r"write `\\` for a backslash, or use '''triple single quotes''', which take every character as it is",
        ),
        (
            "unicode",
            r"write `\\` for a backslash, or use '''triple single quotes''', which take every character as it is",
        ),
        ("must be quoted", "put text in straight quotes, as in `key = \"text\"`"),
        ("multi-line", "close the string with the three quotes that opened it"),
        ("string", "close the string on its line; text of several lines goes in '''triple quotes'''"),
        ("table", "write a header as `[name]` or `[[name]]`, and an inline table as `{ a = 1, b = 2 }`"),
        ("array", "write a list as `[\"a\", \"b\"]`"),
        ("carriage return", "save the file with LF or CRLF line endings"),
        ("number", "put a value with a unit in quotes, as in `\"30s\"`"),
    ];
    let general = "write one `key = \"value\"` a line; a rule that holds quotes can go in '''triple quotes'''";
    FIXES.iter().find(|(cause, _)| message.contains(cause)).map_or(general, |(_, fix)| fix)
}
