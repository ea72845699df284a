//! Calls, checked against the declarations of their functions.

use super::Checker;
use crate::diagnostic::excerpt;
use crate::functions::{self, Body, Form, Function, Parameter};
use crate::syntax::ast::{Expression, Kind, Name};
use crate::syntax::place::Place;
use crate::types::Types;
use crate::{Diagnostic, Span, closest, code};

/// What other languages call our functions.
const SYNONYMS: [(&str, &str); 12] = [
    ("upper", "uppercase"),
    ("upcase", "uppercase"),
    ("lower", "lowercase"),
    ("downcase", "lowercase"),
    ("len", "length"),
    ("size", "length"),
    ("count", "length"),
    ("regex", "matches"),
    ("hash", "sha256"),
    ("hmac", "hmac_sha256"),
    ("substr", "substring"),
    ("to_number", "to_float"),
];

/// The name in `secret('name')`.
pub fn secret_name(argument: &Expression) -> Option<&str> {
    match &argument.kind {
        Kind::Call(name, arguments) if name.text == "secret" && arguments.len() == 1 => arguments[0].as_literal_text(),
        _ => None,
    }
}

impl Checker<'_> {
    pub(super) fn call(&mut self, name: &Name, arguments: &[Expression], span: Span) -> Types {
        let Some(function) = functions::find(&name.text) else {
            // It may have been meant as a loop, or to take a secret.
            let outer = self.current.replace(Types::ANY);
            arguments
                .iter()
                .filter(|argument| secret_name(argument).is_none())
                .for_each(|argument| _ = self.flowing(argument));
            self.current = outer;
            return self.report(unknown_function(name, span));
        };
        let count = arguments.len();
        if count < function.arguments_min()
            || count.checked_sub(1).is_some_and(|last| function.parameter(last).is_none())
        {
            let plural = if count == 1 { "" } else { "s" };
            let message = format!("`{}` does not take {count} argument{plural}", function.name);
            let fix = format!("write `{}`", function.signature());
            return self.report(Diagnostic::error(code::ARGUMENT_COUNT, message).at(span, "").fix(fix));
        }
        match (function.body, function.name) {
            (Body::Try, _) => return self.first_present(arguments),
            (_, "required") => return self.flowing(&arguments[0]).without(Types::ABSENT),
            (_, "exists") if matches!(Place::of(&arguments[0]), Some(Place::Key | Place::Timestamp)) => {
                let diagnostic =
                    Diagnostic::warning(code::SUSPICIOUS, "this is always true: a record without one has null");
                self.report(diagnostic.at(span, "").fix("write `key != null` or `timestamp != null`"));
            }
            _ => {}
        }
        let parameters = (0..).map_while(|index| function.parameter(index));
        let given = arguments
            .iter()
            .zip(parameters)
            .fold(Types::NONE, |types, (argument, parameter)| types.or(self.argument(function, parameter, argument)));
        if function.returns == Types::BOOLEAN { Types::BOOLEAN } else { function.returns.or(given.and(Types::ABSENT)) }
    }

    fn argument(&mut self, function: &Function, parameter: &Parameter, argument: &Expression) -> Types {
        let subject = format!("the `{}` of `{}`", parameter.name, function.name);
        let misfit = |message: String, fix| {
            Diagnostic::error(code::BAD_ARGUMENT, message).at(argument.span.clone(), "").fix(fix)
        };
        match parameter.form {
            Form::Required | Form::Optional | Form::Repeated => {
                return self.expect(argument, &subject, parameter.types);
            }
            Form::PerElement => {
                let outer = self.current.replace(Types::ANY);
                self.expect(argument, &subject, parameter.types);
                self.current = outer;
            }
            Form::Secret if secret_name(argument).is_none() => {
                let fix = "put the key in `[secrets]`, and write `secret('name')`";
                self.report(misfit(format!("the key of `{}` must be a secret", function.name), fix));
            }
            Form::Regex | Form::Name | Form::ReadingFormat | Form::WritingFormat
                if argument.as_literal_text().is_none() =>
            {
                self.report(misfit(
                    format!("{subject} must be a literal string"),
                    "it is prepared once, so write it in quotes",
                ));
            }
            _ => {}
        }
        Types::NONE
    }
}

fn unknown_function(name: &Name, call: Span) -> Diagnostic {
    match name.text.as_str() {
        "header" => Diagnostic::error(code::BAD_ARGUMENT, "`header` takes one name, in quotes")
            .at(call, "")
            .fix("write `header('name')`"),
        "secret" => Diagnostic::error(code::MISPLACED, "a secret can only be the key of an HMAC")
            .at(call, "")
            .fix("write `hmac_sha256(x, secret('name'))`"),
        unknown => {
            let synonym = SYNONYMS.iter().find(|(theirs, _)| *theirs == unknown).map(|(_, ours)| *ours);
            let names = functions::all().map(|function| function.name).chain(["header", "secret"]);
            let fix = match synonym.or_else(|| closest(unknown, names)) {
                _ if unknown == "coalesce" => "write `a ?? b`".into(),
                Some(known) => format!("did you mean `{known}`?"),
                None => "docs/DSL_SPEC.md lists every function".into(),
            };
            let message = format!("there is no function `{}`", excerpt(unknown));
            Diagnostic::error(code::UNKNOWN_FUNCTION, message).at(name.span.clone(), "").fix(fix)
        }
    }
}
