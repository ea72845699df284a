//! StreamForge's paths, and how Weir spells them on a value, a key and an array's element.

use super::expression::{Expression, quote};
use crate::streamforge::report::{Problem, excerpt};

/// The steps from the whole value to a field. None at all is the whole value.
#[derive(Clone, Default, PartialEq)]
pub(in crate::streamforge) struct Path(pub(super) Vec<String>);

impl Path {
    /// Reads `/a/b`. StreamForge knows no escapes in it.
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        if text != "." && !text.starts_with('/') {
            return Err(Problem::new(format!("{} is not a path", excerpt(text)), "write a path as `/user/id`"));
        }
        Ok(match text.trim_matches('/') {
            "" | "." => Self::default(),
            steps => Self(steps.split('/').map(str::to_owned).collect()),
        })
    }

    /// Reads the quoted path of function style, which means what Weir's JSON Pointer does.
    pub(super) fn pointer(text: &str) -> Result<Self, Problem> {
        Ok(Self(Self::parse(text)?.0.iter().map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }

    pub(super) fn member(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    pub(super) fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::streamforge) fn on_value(&self) -> Expression {
        let mut expression = Expression::atom(if self.0.iter().all(|step| is_plain_name(step)) {
            format!("${}", self.0.join("."))
        } else {
            let steps = self.0.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1")));
            format!("$({})", quote(&steps.collect::<String>(), '\''))
        });
        expression.fields.extend(self.0.first().cloned());
        expression
    }

    pub(super) fn on_key(&self) -> Expression {
        Expression::atom(format!("key{}", self.suffix()))
    }

    pub(super) fn on_element(&self) -> Expression {
        Expression::atom(format!(".{}", self.suffix().trim_start_matches('.')))
    }

    fn suffix(&self) -> String {
        let step = |step: &String| match step {
            _ if is_plain_name(step) => format!(".{step}"),
            _ if is_index(step) => format!("[{step}]"),
            _ => format!("[{}]", quote(step, '\'')),
        };
        self.0.iter().map(step).collect()
    }
}

pub(super) fn is_plain_name(text: &str) -> bool {
    text.starts_with(|letter: char| !letter.is_ascii_digit())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

pub(super) fn is_index(step: &str) -> bool {
    step.parse::<u32>().is_ok_and(|index| index.to_string() == step)
}
