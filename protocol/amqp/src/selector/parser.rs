//! Builds a selector's tree, by recursive descent to a bounded depth.

use super::lexer::{Token, tokens};
use super::{Comparison, Expression, Number, SelectorError};

const KEYWORDS: [&str; 9] = ["AND", "OR", "NOT", "BETWEEN", "IN", "LIKE", "ESCAPE", "IS", "NULL"];
/// Each link has its own compiled patterns.
const PATTERN_BYTES_MAX: usize = 256 << 10;

type Parsed = Result<Expression, SelectorError>;

struct Parser<'a> {
    /// The next one is last, and the end stays.
    tokens: Vec<(usize, Token<'a>)>,
    depth_left: u32,
}

pub fn parse(text: &str, depth_max: u32) -> Parsed {
    let mut parser = Parser { tokens: tokens(text)?, depth_left: depth_max };
    parser.tokens.reverse();
    let expression = parser.any()?;
    match expression {
        _ if *parser.peek() != Token::End => Err(parser.error("an operator or the end was expected")),
        Expression::Number(_) | Expression::Text(_) | Expression::Arithmetic(..) => {
            Err(SelectorError { at: 0, cause: "it is a value, not a condition" })
        }
        _ => Ok(expression),
    }
}

/// The header that a name stands for.
fn header_of(name: &str) -> String {
    match name {
        "JMSCorrelationID" => "amqp.correlation-id".into(),
        "JMSMessageID" => "amqp.message-id".into(),
        "JMSType" => "amqp.subject".into(),
        "JMSPriority" => "amqp.priority".into(),
        "JMSTimestamp" => "amqp.creation-time".into(),
        _ if name.starts_with("amqp.") => name.replace('_', "-"),
        _ => name.into(),
    }
}

fn negate_if(is_negated: bool, expression: Expression) -> Expression {
    if is_negated { Expression::Not(Box::new(expression)) } else { expression }
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.tokens.len() - 1].1
    }

    fn error(&self, cause: &'static str) -> SelectorError {
        SelectorError { at: self.tokens[self.tokens.len() - 1].0, cause }
    }

    /// Takes a keyword, in any letter case, or a sign.
    fn eat(&mut self, wanted: &str) -> bool {
        let is_next = matches!(self.peek(), Token::Word(next) | Token::Sign(next) if next.eq_ignore_ascii_case(wanted));
        self.tokens.pop_if(|_| is_next).is_some()
    }

    fn expect(&mut self, wanted: &str, cause: &'static str) -> Result<(), SelectorError> {
        if self.eat(wanted) { Ok(()) } else { Err(self.error(cause)) }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        self.depth_left = self.depth_left.checked_sub(1).ok_or_else(|| self.error("it is nested too deeply"))?;
        parse(self).inspect(|_| self.depth_left += 1)
    }

    fn list(&mut self, separator: &str, parse: fn(&mut Self) -> Parsed) -> Result<Vec<Expression>, SelectorError> {
        let mut items = vec![parse(self)?];
        while self.eat(separator) {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    fn any(&mut self) -> Parsed {
        let mut items = self.list("OR", Self::all)?;
        Ok(if items.len() == 1 { items.remove(0) } else { Expression::Any(items) })
    }

    fn all(&mut self) -> Parsed {
        let mut items = self.list("AND", Self::not)?;
        Ok(if items.len() == 1 { items.remove(0) } else { Expression::All(items) })
    }

    fn not(&mut self) -> Parsed {
        if self.eat("NOT") { Ok(negate_if(true, self.nested(Self::not)?)) } else { self.comparison() }
    }

    fn comparison(&mut self) -> Parsed {
        use Comparison::*;
        let left = self.sum()?;
        let comparisons =
            [("=", Equal), ("<>", NotEqual), ("<", Less), ("<=", LessOrEqual), (">", Greater), (">=", GreaterOrEqual)];
        if let Some((_, comparison)) = comparisons.into_iter().find(|(sign, _)| self.eat(sign)) {
            return Ok(Expression::Compare(Box::new(left), comparison, Box::new(self.sum()?)));
        }
        if self.eat("IS") {
            let is_negated = self.eat("NOT");
            self.expect("NULL", "NULL was expected")?;
            return Ok(negate_if(is_negated, Expression::IsNull(Box::new(left))));
        }
        let is_negated = self.eat("NOT");
        let test = if self.eat("BETWEEN") {
            let low = self.sum()?;
            self.expect("AND", "AND was expected")?;
            Expression::Between(Box::new([left, low, self.sum()?]))
        } else if self.eat("IN") {
            self.expect("(", "a list in brackets was expected")?;
            let choices = self.list(",", Self::signed)?;
            self.expect(")", "a comma or a closing bracket was expected")?;
            Expression::In(Box::new(left), choices)
        } else if self.eat("LIKE") {
            Expression::Like(Box::new(left), self.pattern()?)
        } else if is_negated {
            return Err(self.error("BETWEEN, IN or LIKE was expected"));
        } else {
            left
        };
        Ok(negate_if(is_negated, test))
    }

    fn text(&mut self) -> Result<String, SelectorError> {
        let Token::Text(text) = self.peek().clone() else { return Err(self.error("text in quotes was expected")) };
        self.tokens.pop();
        Ok(text)
    }

    fn pattern(&mut self) -> Result<regex::Regex, SelectorError> {
        let pattern = self.text()?;
        let escape = self.eat("ESCAPE").then(|| self.text()).transpose()?;
        let escape = escape.map(|text| text.parse::<char>().map_err(|_| self.error("ESCAPE takes one character")));
        let (escape, mut characters, mut regex) = (escape.transpose()?, pattern.chars(), String::from(r"(?s)\A"));
        while let Some(next) = characters.next() {
            regex += &match next {
                _ if Some(next) == escape => {
                    let escaped = characters.next().ok_or_else(|| self.error("the pattern ends in its escape"))?;
                    regex::escape(&escaped.to_string())
                }
                '%' => ".*".into(),
                '_' => ".".into(),
                _ => regex::escape(&next.to_string()),
            };
        }
        let mut builder = regex::RegexBuilder::new(&(regex + r"\z"));
        builder.size_limit(PATTERN_BYTES_MAX).dfa_size_limit(PATTERN_BYTES_MAX);
        builder.build().map_err(|_| self.error("the pattern is too large"))
    }

    fn arithmetic(&mut self, operators: [char; 2], parse: fn(&mut Self) -> Parsed) -> Parsed {
        let (first, mut rest) = (parse(self)?, Vec::new());
        while let Some(operator) = operators.into_iter().find(|operator| self.eat(&operator.to_string())) {
            rest.push((operator, parse(self)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Arithmetic(Box::new(first), rest) })
    }

    fn sum(&mut self) -> Parsed {
        self.arithmetic(['+', '-'], |parser| parser.arithmetic(['*', '/'], Self::signed))
    }

    fn signed(&mut self) -> Parsed {
        let Some(sign) = ['+', '-'].into_iter().find(|sign| self.eat(&sign.to_string())) else { return self.atom() };
        let zero = Box::new(Expression::Number(Number::Exact(0)));
        Ok(Expression::Arithmetic(zero, vec![(sign, self.nested(Self::signed)?)]))
    }

    fn atom(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.nested(Self::any)?;
            return self.expect(")", "a closing bracket was expected").map(|()| inner);
        }
        let atom = match self.peek().clone() {
            Token::Number(number) => Expression::Number(number),
            Token::Text(text) => Expression::Text(text),
            Token::Quoted(name) => Expression::Header(name),
            Token::Word(word) if let Ok(truth) = word.to_ascii_lowercase().parse() => Expression::Boolean(truth),
            Token::Word(word) if !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word)) => {
                Expression::Header(header_of(word))
            }
            _ => return Err(self.error("a name or a value was expected")),
        };
        self.tokens.pop();
        Ok(atom)
    }
}
