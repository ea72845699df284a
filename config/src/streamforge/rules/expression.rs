//! Builds the text of Weir expressions. All quoting and all brackets come from here, so no input can change a rule's shape.

use std::fmt::{self, Display, Formatter};

use super::path::is_plain_name;
use crate::streamforge::report::is_invisible;

/// A built object that is longer than this gets a line for each member.
const OBJECT_WIDTH_MAX: usize = 90;

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Or,
    And,
    Not,
    Comparison,
    Coalesce,
    Sum,
    Product,
    Sign,
    Atom,
}

/// What is certain about the fields of a result.
#[derive(Clone, PartialEq)]
pub(super) enum Shape {
    Unknown,
    /// It has all the fields of the source's value.
    Superset,
    Object(Vec<String>),
    Array,
    /// A hash or a number.
    Scalar,
}

#[derive(Clone)]
pub(in crate::streamforge) struct Expression {
    text: String,
    binding: Binding,
    pub(super) shape: Shape,
    /// The first step of each field of the value that it reads.
    pub(super) fields: Vec<String>,
}

impl Expression {
    /// Text that needs no brackets and holds nothing that needs quoting.
    pub(super) fn atom(text: impl Into<String>) -> Self {
        Self { text: text.into(), binding: Binding::Atom, shape: Shape::Unknown, fields: Vec::new() }
    }

    pub(super) fn string(text: &str) -> Self {
        Self::atom(quote(text, '\''))
    }

    /// A regex is raw where it can be, so that its backslashes read as they were written.
    pub(super) fn regex(regex: &str) -> Self {
        let is_raw = !regex.contains('\'') && !regex.contains(is_invisible) && !regex.ends_with('\\');
        if is_raw { Self::atom(format!("r'{regex}'")) } else { Self::string(regex) }
    }

    pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::enclose(&format!("{name}("), arguments, ")")
    }

    pub(super) fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self::enclose("[", items, "]")
    }

    pub(super) fn object(members: Vec<(String, Self)>) -> Self {
        let (mut names, mut lines, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for (name, value) in members {
            let is_bare = is_plain_name(&name) && !RESERVED.contains(&name.as_str());
            lines.push(format!("{}: {value}", if is_bare { name.clone() } else { quote(&name, '"') }));
            names.push(name);
            fields.extend(value.fields);
        }
        let mut text = format!("{{{}}}", lines.join(", "));
        if text.len() > OBJECT_WIDTH_MAX {
            text = format!("{{\n  {}\n}}", lines.join(",\n").replace('\n', "\n  "));
        }
        Self { fields, ..Self::atom(text) }.shaped(Shape::Object(names))
    }

    pub(super) fn header(name: &str) -> Self {
        Self::string(name).apply("header")
    }

    /// Joins text, unless there is only one piece.
    pub(super) fn concat(mut pieces: Vec<Self>) -> Self {
        if pieces.len() == 1 { pieces.remove(0) } else { Self::call("concat", pieces) }
    }

    pub(in crate::streamforge) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    /// Calls `function` with this as its one argument.
    pub(super) fn apply(self, function: &str) -> Self {
        Self::call(function, [self])
    }

    pub(super) fn and(self, other: Self) -> Self {
        self.binary("and", other)
    }

    pub(super) fn or(self, other: Self) -> Self {
        self.binary("or", other)
    }

    /// Brackets go around all but a single term, since `not a == b` is easy to misread.
    pub(super) fn not(self) -> Self {
        self.prefix("not ", Binding::Not)
    }

    pub(super) fn negate(self) -> Self {
        self.prefix("-", Binding::Sign).shaped(Shape::Scalar)
    }

    pub(super) fn index(self, index: Self) -> Self {
        let indexed = self.within(Binding::Atom);
        let mut result = Self::enclose(&format!("{indexed}["), [index], "]");
        result.fields.extend(indexed.fields);
        result
    }

    pub(super) fn not_null(self) -> Self {
        self.binary("!=", Self::atom("null"))
    }

    pub(super) fn binary(self, operator: &str, right: Self) -> Self {
        // The loosest binding that may stand on each side without brackets.
        let (binding, left_least, right_least) = match operator {
            "or" => (Binding::Or, Binding::Or, Binding::Or),
            "and" => (Binding::And, Binding::And, Binding::And),
            "??" => (Binding::Coalesce, Binding::Coalesce, Binding::Coalesce),
            "+" | "-" => (Binding::Sum, Binding::Sum, Binding::Product),
            "*" | "/" | "%" => (Binding::Product, Binding::Product, Binding::Sign),
            _ => (Binding::Comparison, Binding::Coalesce, Binding::Coalesce),
        };
        // `a and b or c` is right without brackets, and clearer with them.
        let side = |side: Self, least| match side.binding {
            Binding::And if binding == Binding::Or => side.within(Binding::Atom),
            _ => side.within(least),
        };
        let (mut left, right) = (side(self, left_least), side(right, right_least));
        left.text.extend([" ", operator, " ", &right.text]);
        left.fields.extend(right.fields);
        Self { binding, shape: if binding >= Binding::Sum { Shape::Scalar } else { Shape::Unknown }, ..left }
    }

    fn prefix(self, operator: &str, binding: Binding) -> Self {
        let operand = self.within(Binding::Atom);
        Self { text: format!("{operator}{operand}"), binding, shape: Shape::Unknown, fields: operand.fields }
    }

    fn within(self, least: Binding) -> Self {
        if self.binding >= least { self } else { Self::enclose("(", [self], ")") }
    }

    fn enclose(open: &str, items: impl IntoIterator<Item = Self>, close: &str) -> Self {
        let (texts, fields): (Vec<_>, Vec<_>) = items.into_iter().map(|item| (item.text, item.fields)).unzip();
        Self { fields: fields.concat(), ..Self::atom(format!("{open}{}{close}", texts.join(", "))) }
    }
}

impl Display for Expression {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Words that are quoted as the name of a member, so that nobody takes them for syntax.
const RESERVED: [&str; 8] = ["and", "or", "not", "in", "when", "true", "false", "null"];

pub(super) fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for character in text.chars() {
        match character {
            '\n' => quoted.push_str("\\n"),
            '\t' => quoted.push_str("\\t"),
            _ if character == mark || character == '\\' => quoted.extend(['\\', character]),
            _ if is_invisible(character) => quoted.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => quoted.push(character),
        }
    }
    quoted.push(mark);
    quoted
}
