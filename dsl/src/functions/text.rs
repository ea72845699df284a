//! Functions on text. They count characters, not bytes.

use super::{Body, Call, Form, Function, LIST, Parameter, REGEX, TEXT, X, optional, pattern, required};
use crate::fault::Fault;
use crate::types::Types;
use crate::value::{Outcome, Value};

const SEPARATOR: Parameter = required("separator", Types::STRING);
const WIDTH: Parameter = required("width", Types::NUMBER);
const FILL: Parameter = optional("fill", Types::STRING);

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "uppercase",
        parameters: &[TEXT],
        returns: Types::STRING,
        doc: "Upper case, by the rules of Unicode.",
        examples: &[("uppercase('straße')", r#""STRASSE""#)],
        body: Body::Plain(|call| change_case(call, u8::to_ascii_uppercase, char::to_uppercase)),
    },
    Function {
        name: "lowercase",
        parameters: &[TEXT],
        returns: Types::STRING,
        doc: "Lower case, by the rules of Unicode.",
        examples: &[("lowercase('ÅRHUS')", r#""århus""#), ("lowercase('ΟΔΟΣ')", r#""οδος""#)],
        body: Body::Plain(lowercase),
    },
    Function {
        name: "trim",
        parameters: &[TEXT],
        returns: Types::STRING,
        doc: "Without white space at either end.",
        examples: &[("trim(' a ')", r#""a""#)],
        body: Body::Plain(|call| Ok(Value::Text(call.text(0)?.trim().as_bytes()))),
    },
    Function {
        name: "trim_start",
        parameters: &[TEXT],
        returns: Types::STRING,
        doc: "Without white space at the start.",
        examples: &[("trim_start(' a ')", r#""a ""#)],
        body: Body::Plain(|call| Ok(Value::Text(call.text(0)?.trim_start().as_bytes()))),
    },
    Function {
        name: "trim_end",
        parameters: &[TEXT],
        returns: Types::STRING,
        doc: "Without white space at the end.",
        examples: &[("trim_end(' a ')", r#"" a""#)],
        body: Body::Plain(|call| Ok(Value::Text(call.text(0)?.trim_end().as_bytes()))),
    },
    Function {
        name: "length",
        parameters: &[required("x", Types::STRING.or(Types::ARRAY))],
        returns: Types::NUMBER,
        doc: "The characters of a string, or the elements of an array.",
        examples: &[("length('Malmö')", "5"), ("length([1, 2])", "2")],
        body: Body::Plain(length),
    },
    Function {
        name: "substring",
        parameters: &[TEXT, required("start", Types::NUMBER), optional("end", Types::NUMBER)],
        returns: Types::STRING,
        doc: "From `start`, which counts from 0, up to but not including `end`. Both are clamped to the text.",
        examples: &[("substring('Malmö', 3, 99)", r#""mö""#)],
        body: Body::Plain(substring),
    },
    Function {
        name: "split",
        parameters: &[TEXT, SEPARATOR],
        returns: Types::ARRAY,
        doc: "The parts between each `separator`. An empty one gives the characters.",
        examples: &[("split('a@b.org', '@')", r#"["a","b.org"]"#), ("split('ab', '')", r#"["a","b"]"#)],
        body: Body::Plain(split),
    },
    Function {
        name: "join",
        parameters: &[LIST, SEPARATOR],
        returns: Types::STRING,
        doc: "A list of strings, with `separator` between them.",
        examples: &[("join(['a', 'b'], '/')", r#""a/b""#)],
        body: Body::Plain(join),
    },
    Function {
        name: "concat",
        parameters: &[TEXT, Parameter { form: Form::Repeated, ..TEXT }],
        returns: Types::STRING,
        doc: "The strings, one after another.",
        examples: &[("concat('user-', to_string(7))", r#""user-7""#)],
        body: Body::Plain(concat),
    },
    Function {
        name: "replace",
        parameters: &[TEXT, required("from", Types::STRING), required("to", Types::STRING)],
        returns: Types::STRING,
        doc: "Every `from`, taken literally, becomes `to`.",
        examples: &[("replace('1.2.3', '.', '-')", r#""1-2-3""#)],
        body: Body::Plain(replace),
    },
    Function {
        name: "regex_replace",
        parameters: &[TEXT, REGEX, required("to", Types::STRING)],
        returns: Types::STRING,
        doc: "Every match becomes `to`, in which `$1`, `${1}` and `${name}` are groups and `$$` is `$`.",
        examples: &[(r"regex_replace('a12 b3', r'([a-z])\d+', '${1}x')", r#""ax bx""#)],
        body: Body::Plain(pattern::replace),
    },
    Function {
        name: "pad_left",
        parameters: &[TEXT, WIDTH, FILL],
        returns: Types::STRING,
        doc: "Puts the character `fill`, or a space, before `text` until it has `width` characters. It never cuts.",
        examples: &[("pad_left('42', 5, '0')", r#""00042""#)],
        body: Body::Plain(|call| pad(call, true)),
    },
    Function {
        name: "pad_right",
        parameters: &[TEXT, WIDTH, FILL],
        returns: Types::STRING,
        doc: "The same, after `text`.",
        examples: &[("pad_right('ab', 3)", r#""ab ""#)],
        body: Body::Plain(|call| pad(call, false)),
    },
    Function {
        name: "to_string",
        parameters: &[X],
        returns: Types::STRING,
        doc: "A string as it is, and any other value as compact JSON.",
        examples: &[("to_string(1.50)", r#""1.50""#), ("to_string([1, true])", r#""[1,true]""#)],
        body: Body::Plain(to_string),
    },
    Function {
        name: "string_length",
        parameters: &[TEXT],
        returns: Types::NUMBER,
        doc: "Accepted for StreamForge. Write `length`.",
        examples: &[("string_length('ab')", "2")],
        body: Body::Plain(length),
    },
];

fn change_case<'a, I: Iterator<Item = char>>(
    call: &Call<'_, 'a>,
    ascii: impl Fn(&u8) -> u8,
    unicode: impl Fn(char) -> I,
) -> Outcome<'a> {
    let text = call.text(0)?;
    call.build_text(|out| {
        if text.is_ascii() {
            out.extend(text.as_bytes().iter().map(ascii));
        } else {
            for character in text.chars().flat_map(unicode) {
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        Ok(())
    })
}

fn lowercase<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let text = call.text(0)?;
    // Only sigma depends on its neighbours, and only the standard library's allocating form knows how.
    if !text.is_ascii() && text.contains('Σ') {
        return call.arena.copy(text.to_lowercase().as_bytes()).map(Value::Text);
    }
    change_case(call, u8::to_ascii_lowercase, char::to_lowercase)
}

fn length<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let length = match call.arguments[0] {
        Value::Array(list) => list.elements().count(),
        _ => call.text(0)?.chars().count(),
    };
    Ok(Value::Integer(length as i64))
}

/// What follows the first `characters` of `text`.
pub(super) fn skip(text: &str, characters: usize) -> &str {
    let mut rest = text.chars();
    if let Some(last) = characters.checked_sub(1) {
        rest.nth(last);
    }
    rest.as_str()
}

fn substring<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let start = call.count(1)?.unwrap_or(0);
    let rest = skip(call.text(0)?, start);
    let cut = call.count(2)?.map_or("", |end| skip(rest, end.saturating_sub(start)));
    Ok(Value::Text(&rest.as_bytes()[..rest.len() - cut.len()]))
}

fn split<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let (text, separator) = (call.text(0)?, call.text(1)?);
    let parts = text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty());
    call.arena.array(parts.map(|part| Value::Text(part.as_bytes())))
}

/// Appends a string's content, straight from its spelling.
fn append(call: &Call, subject: &'static str, string: Value, out: &mut Vec<u8>) -> Result<(), Fault> {
    match string {
        Value::Text(text) => out.extend_from_slice(text),
        Value::String(raw) => raw.unescape_into(out),
        _ => return Err(Fault::WrongType { subject, needed: Types::STRING, found: string.types() }),
    }
    call.arena.ensure(out.len())
}

fn join<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let separator = call.bytes(1)?;
    call.build_text(|out| {
        call.arguments[0].elements().enumerate().try_for_each(|(index, element)| {
            out.extend_from_slice(if index == 0 { &[] } else { separator });
            append(call, "join", element, out)
        })
    })
}

fn concat<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    call.build_text(|out| call.arguments.iter().try_for_each(|&part| append(call, "concat", part, out)))
}

fn replace<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let (text, from, to) = (call.text(0)?, call.text(1)?, call.bytes(2)?);
    call.build_text(|out| {
        text.split(from).enumerate().try_for_each(|(index, part)| {
            out.extend_from_slice(if index == 0 { &[] } else { to });
            out.extend_from_slice(part.as_bytes());
            call.arena.ensure(out.len())
        })
    })
}

fn pad<'a>(call: &Call<'_, 'a>, is_left: bool) -> Outcome<'a> {
    let (text, fill) = (call.text(0)?, if call.arguments.len() > 2 { call.text(2)? } else { " " });
    if fill.is_empty() || !skip(fill, 1).is_empty() {
        return Err(Fault::Because("padding must be exactly one character"));
    }
    let lacking = call.count(1)?.unwrap_or(0).saturating_sub(text.chars().count());
    call.arena.ensure(lacking.saturating_mul(fill.len()))?;
    let (before, after) = if is_left { ("", text) } else { (text, "") };
    call.build_text(|out| {
        out.extend_from_slice(before.as_bytes());
        out.extend(fill.bytes().cycle().take(lacking * fill.len()));
        out.extend_from_slice(after.as_bytes());
        Ok(())
    })
}

fn to_string<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    if let string @ Value::String(_) = call.arguments[0] { Ok(string) } else { call.bytes(0).map(Value::Text) }
}
