//! Parses function style, such as `and($total > 100, exists('/id'))`.

use super::colon::json_number;
use super::expression::Binding;
use super::filter::COMPARISONS;
use super::path::{Path, is_index};
use super::{check_depth, functions};
use crate::streamforge::report::{Problem, excerpt};

/// The infix operators, loosest first.
const LEVELS: [(Binding, &[&str]); 6] = [
    (Binding::Or, &["or"]),
    (Binding::And, &["and"]),
    (Binding::Comparison, &COMPARISONS),
    (Binding::Coalesce, &["??"]),
    (Binding::Sum, &["+", "-"]),
    (Binding::Product, &["*", "/", "%"]),
];

pub(super) enum Syntax {
    Path(Path),
    Text(String),
    /// As JSON spells it.
    Number(String),
    /// `true`, `false` or `null`.
    Word(&'static str),
    Array(Vec<Syntax>),
    /// A template `{"a": x}` is a call of `construct`.
    Call(String, Vec<Argument>),
    /// Operands joined by operators of one level. It is flat, so that a long one is not deep.
    Chain(Box<Syntax>, Vec<(&'static str, Syntax)>),
    Negate(Box<Syntax>),
    Index(Box<Syntax>, Box<Syntax>),
}

pub(super) struct Argument {
    pub(super) name: Option<String>,
    pub(super) value: Syntax,
}

pub(super) fn parse(text: &str) -> Result<Syntax, Problem> {
    if text.trim().is_empty() {
        return Err(Problem::new("the rule is empty", "write a rule, or remove the key"));
    }
    let mut parser = Parser { rest: text, depth: 0 };
    let syntax = parser.expression()?;
    if parser.rest.trim().is_empty() { Ok(syntax) } else { Err(parser.unexpected("an operator or the end")) }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Result<Syntax, Problem> {
        self.deeper(|parser| parser.level(0))
    }

    fn deeper(&mut self, parse: impl FnOnce(&mut Self) -> Result<Syntax, Problem>) -> Result<Syntax, Problem> {
        let depth = self.depth;
        self.depth += 1;
        check_depth(self.depth)?;
        let syntax = parse(self);
        self.depth = depth;
        syntax
    }

    fn level(&mut self, level: usize) -> Result<Syntax, Problem> {
        let Some(&(binding, operators)) = LEVELS.get(level) else { return self.operand() };
        // `not(…)` is a call, and so is read as an operand.
        if binding == Binding::Comparison && !self.is_call("not") && self.eat("not") {
            let value = self.deeper(|parser| parser.level(level))?;
            return Ok(Syntax::Call("not".to_owned(), vec![Argument { name: None, value }]));
        }
        let first = self.level(level + 1)?;
        let mut rest = Vec::new();
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            if binding == Binding::Comparison && !rest.is_empty() {
                return Err(Problem::new("comparisons cannot be chained", "join two comparisons with `and`"));
            }
            rest.push((operator, self.level(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Syntax::Chain(Box::new(first), rest) })
    }

    fn operand(&mut self) -> Result<Syntax, Problem> {
        if self.eat("-") {
            return Ok(match self.deeper(Self::operand)? {
                Syntax::Number(number) if !number.starts_with('-') => Syntax::Number(format!("-{number}")),
                operand => Syntax::Negate(Box::new(operand)),
            });
        }
        let (mut syntax, mut indexes) = (self.primary()?, 0);
        loop {
            if self.eat("[") {
                let index = self.expression()?;
                self.expect("]")?;
                match (&mut syntax, index) {
                    (Syntax::Path(path), Syntax::Number(index)) if is_index(&index) => path.0.push(index),
                    (_, index) => {
                        indexes += 1;
                        check_depth(self.depth + indexes)?;
                        syntax = Syntax::Index(Box::new(syntax), Box::new(index));
                    }
                }
            } else if self.eat(".") {
                let name = self.take_while(is_name_letter);
                match &mut syntax {
                    _ if name.is_empty() => return Err(self.unexpected("a name after `.`")),
                    _ if self.rest.starts_with('(') => return Err(method_chain(name, &syntax)),
                    Syntax::Path(path) => path.0.push(name.to_owned()),
                    _ => return Err(Problem::new("only a path can go on with `.`", format!("write `x['{name}']`"))),
                }
            } else {
                return Ok(syntax);
            }
        }
    }

    fn primary(&mut self) -> Result<Syntax, Problem> {
        if let Some(text) = self.string()? {
            Ok(Syntax::Text(text))
        } else if self.eat("(") {
            let inner = self.expression()?;
            self.expect(")").map(|()| inner)
        } else if self.eat("[") {
            self.list("]", Self::expression).map(Syntax::Array)
        } else if self.eat("{") {
            Ok(Syntax::Call("construct".to_owned(), self.list("}", Self::argument)?))
        } else if self.eat("$(") {
            self.quoted_path()
        } else if self.eat("$") {
            let name = self.take_while(is_name_letter);
            Ok(Syntax::Path(if name.is_empty() { Path::default() } else { Path::member(name) }))
        } else if self.rest.starts_with('/') {
            Path::parse(self.take_while(|letter| is_name_letter(letter) || "/-.".contains(letter))).map(Syntax::Path)
        } else if self.rest.starts_with(|letter: char| letter.is_ascii_digit()) {
            self.number()
        } else if let Some(word) = ["true", "false", "null"].into_iter().find(|word| self.eat(word)) {
            Ok(Syntax::Word(word))
        } else {
            self.call()
        }
    }

    fn call(&mut self) -> Result<Syntax, Problem> {
        let name = self.take_while(is_name_letter);
        if name.is_empty() {
            return Err(self.unexpected("a path, a literal or a function"));
        }
        if self.eat("=>") {
            return Err(lambda());
        }
        if !self.eat("(") {
            let fix = format!("write `${name}` for a field, or `'{name}'` for text");
            return Err(Problem::new(format!("{} is not a path, a literal or a function call", excerpt(name)), fix));
        }
        if name == "field" {
            self.quoted_path()
        } else {
            Ok(Syntax::Call(name.to_owned(), self.list(")", Self::argument)?))
        }
    }

    fn quoted_path(&mut self) -> Result<Syntax, Problem> {
        let text = self.string()?.ok_or_else(|| self.unexpected("a quoted path such as `'/user/id'`"))?;
        self.expect(")")?;
        Path::pointer(&text).map(Syntax::Path)
    }

    fn number(&mut self) -> Result<Syntax, Problem> {
        let mut previous = ' ';
        let text = self.take_while(|letter| {
            let is_exponent_sign = "+-".contains(letter) && "eE".contains(previous);
            previous = letter;
            is_name_letter(letter) || letter == '.' || is_exponent_sign
        });
        let problem = || Problem::new(format!("{} is not a number", excerpt(text)), "put text in quotes");
        json_number(text).map(Syntax::Number).ok_or_else(problem)
    }

    /// `\\` and an escaped quote are undone. Any other backslash stays, as in the regex `\d`.
    fn string(&mut self) -> Result<Option<String>, Problem> {
        self.rest = self.rest.trim_start();
        let mut letters = self.rest.chars();
        let Some(mark) = letters.next().filter(|letter| matches!(letter, '\'' | '"')) else { return Ok(None) };
        let mut text = String::new();
        while let Some(letter) = letters.next() {
            if letter == mark {
                self.rest = letters.as_str();
                return Ok(Some(text));
            }
            let is_escape = letter == '\\' && letters.as_str().starts_with(['\\', '\'', '"']);
            text.extend(if is_escape { letters.next() } else { Some(letter) });
        }
        Err(Problem::new(format!("the text {} is never closed", excerpt(self.rest)), format!("end it with {mark}")))
    }

    /// An expression, after `name:`, `name =` or `'name':` if it has a name.
    fn argument(&mut self) -> Result<Argument, Problem> {
        let start = self.rest;
        let name = match self.string()? {
            Some(name) => Some(name),
            None => Some(self.take_while(|letter| is_name_letter(letter) || letter == '-'))
                .filter(|name| !name.is_empty())
                .map(str::to_owned),
        };
        let after = self.rest.trim_start();
        let is_operator = after.starts_with("==") || after.starts_with("=>");
        let name = name.filter(|_| !is_operator && (self.eat(":") || self.eat("=")));
        if name.is_none() {
            self.rest = start;
        }
        Ok(Argument { name, value: self.expression()? })
    }

    fn list<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.rest.starts_with(close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn is_call(&self, name: &str) -> bool {
        self.rest.trim_start().strip_prefix(name).is_some_and(|rest| rest.starts_with('('))
    }

    /// Skips space, and then `token` if it is next. A word must end where `token` does.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let is_whole = |rest: &&str| !(token.ends_with(is_name_letter) && rest.starts_with(is_name_letter));
        self.rest.strip_prefix(token).filter(is_whole).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), Problem> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|letter| !wanted(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn unexpected(&self, wanted: &str) -> Problem {
        let rest = self.rest.trim();
        let slips = [("&&", "and"), ("||", "or"), ("!", "not(…)"), ("=", "==")];
        match slips.into_iter().find(|(slip, _)| rest.starts_with(slip)) {
            _ if rest.starts_with("=>") => lambda(),
            Some((slip @ ("&&" | "||"), word)) => Problem::new(
                format!("`{slip}` is not an operator"),
                format!("write `{word}`: conditions are joined by `and` and `or`"),
            ),
            Some((slip, word)) => {
                Problem::new(format!("`{slip}` cannot stand here"), format!("did you mean `{word}`?"))
            }
            None => {
                let found = if rest.is_empty() { "the end".to_owned() } else { excerpt(rest) };
                Problem::new(format!("expected {wanted}, and found {found}"), "check the brackets, commas and quotes")
            }
        }
    }
}

fn method_chain(method: &str, subject: &Syntax) -> Problem {
    let subject =
        functions::lower(subject, &mut Vec::new()).map_or_else(|_| "x".to_owned(), |subject| subject.to_string());
    Problem::new(
        format!(
            "the method chain {} is only planned in StreamForge, and not part of Weir",
            excerpt(&format!(".{method}(…)"))
        ),
        format!("call it as a function: {}", excerpt(&format!("{method}({subject}, …)"))),
    )
}

fn lambda() -> Problem {
    Problem::new(
        "a lambda (`=>`) is only planned in StreamForge, and not part of Weir",
        "use `ARRAY_ANY:`, `ARRAY_ALL:` or `ARRAY_MAP:` here; in Weir, `.` is the element, as in `any($items, .price > 100)`, \
         and likewise in `all`, `map` and `filter`",
    )
}
