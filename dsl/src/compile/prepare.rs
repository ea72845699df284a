//! Makes regexes, date formats and HMAC keys ready, once.

use hmac::{Hmac, KeyInit};

use super::Compiler;
use crate::check::secret_name;
use crate::diagnostic::excerpt;
use crate::functions::pattern::Pattern;
use crate::functions::time::prepare_format;
use crate::functions::{Form, Function, Prepared};
use crate::limits::{ALL_REGEX_BYTES_MAX, REGEX_BYTES_MAX};
use crate::syntax::ast::Expression;
use crate::{Diagnostic, closest, code};

impl Compiler<'_> {
    /// `None` after a mistake, which either this or the checker has reported.
    pub(super) fn prepare(&mut self, function: &Function, arguments: &[Expression]) -> Option<Prepared> {
        let (Some(parameter), Some(argument)) = (function.parameter(1), arguments.get(1)) else {
            return Some(Prepared::Nothing);
        };
        let prepared = match parameter.form {
            Form::Regex => self.regex(argument.as_literal_text()?, arguments.get(2)),
            Form::Secret => self.key(secret_name(argument)?),
            Form::ReadingFormat | Form::WritingFormat => {
                let format = prepare_format(argument.as_literal_text()?, parameter.form == Form::ReadingFormat);
                format.map(Prepared::Format).map_err(|reason| {
                    Diagnostic::error(code::BAD_ARGUMENT, format!("this date format cannot be used: {reason}"))
                        .fix("formats are strftime's, such as '%Y-%m-%d %H:%M:%S'; one for reading needs a whole date")
                })
            }
            _ => Ok(Prepared::Nothing),
        };
        prepared.map_err(|diagnostic| self.diagnostics.push(diagnostic.at(argument.span.clone(), ""))).ok()
    }

    fn regex(&mut self, text: &str, replacement: Option<&Expression>) -> Result<Prepared, Diagnostic> {
        if self.regex_bytes > ALL_REGEX_BYTES_MAX {
            let message = format!("compiled, a pipeline's regexes may take {} MiB in all", ALL_REGEX_BYTES_MAX >> 20);
            return Err(
                Diagnostic::error(code::OVER_LIMIT, message).fix("`[0-9a-z]` is far smaller than Unicode's `\\w`")
            );
        }
        let pattern = Pattern::new(text, self.regexes, replacement.is_some());
        self.regex_bytes += pattern.as_ref().map_or(REGEX_BYTES_MAX / 4, Pattern::bytes);
        let pattern = pattern.map_err(|reason| {
            Diagnostic::error(code::BAD_ARGUMENT, format!("this regex cannot be used: {reason}"))
                .fix("the syntax is that of Rust's `regex`, which has no look-around or back-references")
        })?;
        self.regexes += 1;
        if let Some(replacement) = replacement
            && replacement.as_literal_text().is_some_and(|text| pattern.lacks_group_of(text))
        {
            let diagnostic =
                Diagnostic::warning(code::SUSPICIOUS, "this names a group that the regex lacks, which gives nothing");
            let fix = "write `${1}x` where a letter follows a group, and `$$` for a dollar sign";
            self.diagnostics.push(diagnostic.at(replacement.span.clone(), "").fix(fix));
        }
        Ok(Prepared::Pattern(pattern))
    }

    fn key(&self, name: &str) -> Result<Prepared, Diagnostic> {
        let secrets = self.settings.secrets;
        let Some((_, key)) = secrets.iter().find(|(known, _)| *known == name) else {
            let shown = excerpt(name);
            let fix = match closest(name, secrets.iter().map(|(known, _)| *known)) {
                Some(known) => format!("did you mean `{known}`?"),
                None => format!("add `{shown}_file = \"PATH\"` under `[secrets]`"),
            };
            return Err(Diagnostic::error(code::UNKNOWN_SECRET, format!("there is no secret `{shown}`")).fix(fix));
        };
        Ok(Prepared::Key(Box::new(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))))
    }
}
