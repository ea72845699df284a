//! Expressions, with one function for each level of precedence, loosest first.

use super::ast::{Comparison, Expression, Kind as Node, Name, Operator};
use super::lexer::Kind;
use super::parser::{Parsed, Parser};
use crate::json::Step;
use crate::{Diagnostic, code};

impl Parser<'_> {
    pub fn expression(&mut self) -> Parsed<Expression> {
        self.chain(Self::conjunction, |parser| parser.eat_logical("or", '|'), Node::Or)
    }

    fn conjunction(&mut self) -> Parsed<Expression> {
        self.chain(Self::negation, |parser| parser.eat_logical("and", '&'), Node::And)
    }

    fn eat_logical(&mut self, word: &str, foreign: char) -> bool {
        if self.token.kind == Kind::Foreign && self.spelling().chars().all(|character| character == foreign) {
            self.replace(word);
            return true;
        }
        self.eat_word(word)
    }

    fn chain(
        &mut self,
        operand: fn(&mut Self) -> Parsed<Expression>,
        eat_operator: fn(&mut Self) -> bool,
        node: fn(Vec<Expression>) -> Node,
    ) -> Parsed<Expression> {
        let start = self.token.span.start;
        let mut operands = vec![operand(self)?];
        while eat_operator(self) {
            operands.push(operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { self.finish(start, node(operands)) })
    }

    fn negation(&mut self) -> Parsed<Expression> {
        let start = self.token.span.start;
        if !self.eat_logical("not", '!') {
            return self.comparison();
        }
        let operand = self.nested(Self::negation)?;
        Ok(self.finish(start, Node::Not(Box::new(operand))))
    }

    fn comparison(&mut self) -> Parsed<Expression> {
        let start = self.token.span.start;
        let left = self.coalescence()?;
        let Some(comparison) = self.eat_comparison() else { return Ok(left) };
        let right = self.coalescence()?;
        let compared = self.finish(start, Node::Compare(comparison, Box::new(left), Box::new(right)));
        let second = self.token.span.clone();
        if self.eat_comparison().is_some() {
            let diagnostic = Diagnostic::error(code::CHAINED_COMPARISON, "comparisons cannot be chained");
            return Err(self.report(diagnostic.at(second, "").fix("join two of them with `and`: `1 < $n and $n < 9`")));
        }
        Ok(compared)
    }

    fn eat_comparison(&mut self) -> Option<Comparison> {
        let (comparison, ours) = match self.spelling() {
            "==" | "=" | "===" => (Comparison::Equal, "=="),
            "!=" | "<>" | "!==" => (Comparison::NotEqual, "!="),
            "<" => (Comparison::Less, "<"),
            "<=" => (Comparison::LessOrEqual, "<="),
            ">" => (Comparison::Greater, ">"),
            ">=" => (Comparison::GreaterOrEqual, ">="),
            "not" if &self.text[self.peek().span] == "in" => {
                let span = self.advance().start..self.advance().end;
                let diagnostic = Diagnostic::error(code::FOREIGN_OPERATOR, "there is no `not in`");
                self.report(diagnostic.at(span, "").fix("write `not (x in [...])`"));
                return Some(Comparison::In);
            }
            _ => return self.eat_word("in").then_some(Comparison::In),
        };
        if self.spelling() == ours {
            self.advance();
        } else {
            self.replace(ours);
        }
        Some(comparison)
    }

    fn coalescence(&mut self) -> Parsed<Expression> {
        self.chain(Self::sum, |parser| parser.eat(Kind::Coalesce), Node::Coalesce)
    }

    fn sum(&mut self) -> Parsed<Expression> {
        self.arithmetic(Self::product, &[Operator::Add, Operator::Subtract])
    }

    fn product(&mut self) -> Parsed<Expression> {
        self.arithmetic(Self::signed, &[Operator::Multiply, Operator::Divide, Operator::Remainder])
    }

    fn arithmetic(
        &mut self,
        operand: fn(&mut Self) -> Parsed<Expression>,
        operators: &[Operator],
    ) -> Parsed<Expression> {
        let start = self.token.span.start;
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(&operator) = operators.iter().find(|operator| operator.symbol() == self.spelling()) {
            self.advance();
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { self.finish(start, Node::Arithmetic(Box::new(first), rest)) })
    }

    fn signed(&mut self) -> Parsed<Expression> {
        let start = self.token.span.start;
        if self.token.kind == Kind::Plus && self.peek().kind == Kind::Number {
            self.advance();
        }
        if !self.eat(Kind::Minus) {
            return self.postfix();
        }
        // A negative literal keeps its spelling, so it is exact at any size.
        let node = if self.token.kind == Kind::Number {
            Node::Number(format!("-{}", self.number()))
        } else {
            Node::Negate(Box::new(self.nested(Self::signed)?))
        };
        Ok(self.finish(start, node))
    }

    pub fn primary(&mut self) -> Parsed<Expression> {
        let start = self.token.span.start;
        let node = match self.token.kind {
            Kind::Number => Node::Number(self.number()),
            Kind::String | Kind::RawString => Node::String(self.string()),
            Kind::Dollar => self.value_path()?,
            Kind::Dot => self.current_path()?,
            Kind::Name => self.name_or_call()?,
            Kind::OpenParen => {
                let inner = self.bracketed(Kind::CloseParen, Self::expression)?;
                // A chain of one keeps later steps out of the path: `($a[*])[0]` is the first of the list.
                let is_list = matches!(&inner.kind, Node::Path(_, steps) if !steps.iter().all(Step::is_fixed));
                if is_list { Node::Coalesce(vec![inner]) } else { inner.kind }
            }
            Kind::OpenBracket => Node::Array(self.list(Kind::CloseBracket, Self::expression)?),
            Kind::OpenBrace => Node::Object(self.list(Kind::CloseBrace, Self::member)?),
            Kind::Slash => {
                let fix = "a path starts with `$`, as in `$a.b` or `$('/a/b')`, and a regex is written r'…'";
                return Err(self.report(self.unexpected("a value").fix(fix)));
            }
            _ => return self.fail("a value"),
        };
        Ok(self.finish(start, node))
    }

    fn name_or_call(&mut self) -> Parsed<Node> {
        let is_call = self.peek().kind == Kind::OpenParen;
        if self.spelling() == "when" || (!is_call && matches!(self.spelling(), "and" | "or" | "in" | "not")) {
            return self.fail("a value");
        }
        let name = self.name();
        Ok(match name.text.as_str() {
            "null" => Node::Null,
            "true" => Node::Boolean(true),
            "false" => Node::Boolean(false),
            "field" if is_call => self.pointer()?,
            _ if !is_call => Node::Name(name.text),
            _ => {
                let arguments = self.list(Kind::CloseParen, Self::expression)?;
                match name.text.as_str() {
                    "and" if !arguments.is_empty() => Node::And(arguments),
                    "or" if !arguments.is_empty() => Node::Or(arguments),
                    _ => Node::Call(name, arguments),
                }
            }
        })
    }

    pub fn name(&mut self) -> Name {
        Name { text: self.spelling().to_owned(), span: self.advance() }
    }

    fn member(&mut self) -> Parsed<(Name, Expression)> {
        let name = match self.token.kind {
            Kind::Name => self.name(),
            Kind::String | Kind::RawString => Name { span: self.token.span.clone(), text: self.string() },
            _ => return Err(self.report(self.unexpected("the name of a member").fix("write `{name: $value}`"))),
        };
        if self.token.kind == Kind::Assign {
            self.replace(":");
        } else if !self.eat(Kind::Colon) {
            return self.fail("`:`");
        }
        Ok((name, self.expression()?))
    }
}
