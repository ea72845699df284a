//! Topic templates: literal text, `${VARIABLE}` and `{expression}`.

use super::ast::TopicPiece;
use super::lexer::Kind;
use super::parser::Parser;
use crate::diagnostic::excerpt;
use crate::limits::MISTAKES_MAX;
use crate::topic::check_topic_characters;
use crate::{Diagnostic, Span, Variables, code};

/// Neighbouring text and variables come as one piece.
pub fn parse_topic(text: &str, variables: Option<Variables>, diagnostics: &mut Vec<Diagnostic>) -> Vec<TopicPiece> {
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < text.len() && diagnostics.len() <= MISTAKES_MAX {
        let rest = &text[start..];
        if rest.starts_with('{') {
            let mut parser = Parser::new(text, start + 1, true, diagnostics);
            let Ok(expression) = parser.expression() else { break };
            if parser.token.kind != Kind::CloseBrace {
                parser.report(parser.unexpected("`}`").at(start..start + 1, "to close this"));
                break;
            }
            start = parser.token.span.end;
            pieces.push(TopicPiece::Expression(expression));
            continue;
        }
        let length = if rest.starts_with("${") {
            rest.find('}').map_or(rest.len(), |close| close + 1)
        } else {
            rest.find('{').map_or(rest.len(), |open| open - usize::from(rest[..open].ends_with('$')))
        };
        match (literal(&rest[..length], start..start + length, variables), pieces.last_mut()) {
            (Ok(literal), Some(TopicPiece::Text(before))) => before.push_str(&literal),
            (Ok(literal), _) => pieces.push(TopicPiece::Text(literal)),
            (Err(diagnostic), _) => diagnostics.push(diagnostic),
        }
        start += length;
    }
    pieces
}

fn literal(text: &str, span: Span, variables: Option<Variables>) -> Result<String, Diagnostic> {
    let mistake =
        |message: String, fix: String| Diagnostic::error(code::BAD_TOPIC, message).at(span.clone(), "").fix(fix);
    let Some(name) = text.strip_circumfix("${", '}') else {
        let fix = "an expression goes in braces, as in `orders.{$region}`";
        check_topic_characters(text.as_bytes()).map_err(|reason| mistake(reason.into(), fix.into()))?;
        return Ok(text.to_owned());
    };
    let shown = excerpt(name);
    let value = variables.and_then(|variables| variables(name)).ok_or_else(|| {
        let fix = format!("set it, or write `{{${shown}}}` for a member of the record");
        mistake(format!("the environment variable `{shown}` is not set"), fix)
    })?;
    check_topic_characters(value.as_bytes()).map_err(|reason| mistake(reason.into(), format!("change `{shown}`")))?;
    Ok(value)
}
