//! Reads YAML or JSON into one small tree, within bounds, refusing repeated keys.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;

use saphyr_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::Format;
use super::report::Problem;

const FILE_BYTES_MAX: usize = 1 << 20;
/// The deepest real setting is seven levels down.
const DEPTH_MAX: usize = 32;
/// What aliases may add to a file, where a node weighs its text plus [`NODE_BYTES`].
const ALIAS_BYTES_MAX: usize = 4 << 20;
const NODE_BYTES: usize = 16;

/// A scalar stays as it was spelt, and its key decides what it means: `1.10` is a fine header value. Clones are shallow.
#[derive(Clone)]
pub(super) enum Node {
    Null,
    Scalar(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

pub(super) type Entry = (Rc<str>, Node);

pub(super) fn read(text: &str, format: Format) -> Result<Node, Problem> {
    if text.len() > FILE_BYTES_MAX {
        return Err(Problem::new("the file is larger than 1 MiB", "split it into several pipelines"));
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let root = match format {
        Format::Yaml => Yaml::read(text)?,
        Format::Json if text.trim().is_empty() => Node::Null,
        Format::Json => read_json(text)?,
    };
    match root {
        Node::Map(_) => Ok(root),
        _ => Err(Problem::new(
            "the file holds no map of settings",
            "a StreamForge config has at least `appid`, `bootstrap`, `input` and `output`",
        )),
    }
}

/// A key as messages show it. A slip such as `{password:abc}` puts a secret into a key, so it ends where a name would.
pub(super) fn shown_key(key: &str) -> String {
    let length = key.chars().take(80).take_while(|&letter| letter.is_alphanumeric() || "_-.".contains(letter));
    let name: String = length.collect();
    if name.len() == key.len() { name } else { format!("{name}…") }
}

fn repeated(key: &str) -> String {
    format!("the key `{}` is given twice", shown_key(key))
}

fn too_deep() -> String {
    format!("settings are nested more than {DEPTH_MAX} deep")
}

struct Yaml<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchor>,
    /// The weight of all nodes so far, with aliases expanded.
    bytes: usize,
    alias_bytes: usize,
    /// The deepest level reached within the node being read.
    deepest: usize,
}

#[derive(Clone)]
struct Anchor {
    node: Node,
    bytes: usize,
    height: usize,
}

impl<'a> Yaml<'a> {
    fn read(text: &'a str) -> Result<Node, Problem> {
        // The parser takes a NUL for the end of the input, which would drop the settings after it.
        if text.contains('\0') {
            return Err(Problem::new("the file holds a NUL character", "save it as UTF-8 text"));
        }
        let parser = Parser::new_from_str(text);
        let mut yaml = Self { parser, anchors: HashMap::new(), bytes: 0, alias_bytes: 0, deepest: 0 };
        let mut root = Node::Null;
        loop {
            match yaml.next()? {
                (Event::StreamEnd, _) => return Ok(root),
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, span) => match (yaml.node(event, span, 0)?, &root) {
                    (Node::Null, _) => {}
                    (node, Node::Null) => root = node,
                    _ => return Err(on_line(span, "a second YAML document starts", "give each pipeline its own file")),
                },
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Problem> {
        self.parser.next_event().unwrap_or(Ok((Event::StreamEnd, Span::default()))).map_err(|error| {
            let (line, column) = (error.marker().line(), error.marker().col() + 1);
            Problem::new(
                format!("invalid YAML at line {line}, column {column}: {}", error.info()),
                "use plain spaces to indent and after each `:`, and quote a value that holds `: ` or starts with a symbol",
            )
        })
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Problem> {
        let nested_too_deep = || on_line(span, &too_deep(), "check the indentation and the brackets");
        if depth > DEPTH_MAX {
            return Err(nested_too_deep());
        }
        let (bytes_before, deepest_before) = (self.bytes, std::mem::replace(&mut self.deepest, depth));
        self.bytes += NODE_BYTES;
        let (node, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.bytes += text.len();
                (scalar(&text, style, tag.as_deref()), anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (self.list(depth)?, anchor, tag),
            Event::MappingStart(anchor, tag) => (self.map(depth)?, anchor, tag),
            Event::Alias(anchor) => (self.alias(anchor, span)?, 0, None),
            _ => return Err(on_line(span, "the YAML ends early", "close every bracket")),
        };
        if self.deepest > DEPTH_MAX {
            return Err(nested_too_deep());
        }
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(on_line(span, "a value has a YAML tag", "remove it, or quote a value that starts with `!`"));
        }
        if anchor != 0 {
            let (bytes, height) = (self.bytes - bytes_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchor { node: node.clone(), bytes, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, span: Span) -> Result<Node, Problem> {
        let Some(anchor) = self.anchors.get(&anchor).cloned() else {
            return Err(on_line(span, "an alias refers to the node that holds it", "write the value out"));
        };
        self.bytes += anchor.bytes;
        self.alias_bytes += anchor.bytes;
        self.deepest += anchor.height;
        if self.alias_bytes > ALIAS_BYTES_MAX {
            return Err(on_line(span, "aliases expand to more than 4 MiB", "use fewer aliases within aliases"));
        }
        Ok(anchor.node)
    }

    fn list(&mut self, depth: usize) -> Result<Node, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Node::List(items.into())),
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Node, Problem> {
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let (event, key_span) = self.next()?;
            if event == Event::MappingEnd {
                // A map's own keys win over merged ones, and an earlier merged map wins over a later one.
                entries.extend(merged.into_iter().filter(|(key, _): &Entry| keys.insert(key.clone())));
                return Ok(Node::Map(entries.into()));
            }
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let Node::Scalar(key) = self.node(event, key_span, depth + 1)? else {
                return Err(on_line(key_span, "a key is not text", "quote it, or the value that starts with `{`"));
            };
            if !keys.insert(key.clone()) {
                return Err(on_line(key_span, &repeated(&key), "keep one of them"));
            }
            let (event, span) = self.next()?;
            let value = self.node(event, span, depth + 1)?;
            if !is_merge {
                entries.push((key, value));
                continue;
            }
            let sources = if let Node::List(items) = &value { items } else { std::slice::from_ref(&value) };
            for source in sources {
                let Node::Map(source) = source else {
                    return Err(on_line(span, "`<<` is given something other than a map", "write `<<: *name`"));
                };
                merged.extend(source.iter().cloned());
            }
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Node {
    let is_text = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
    if !is_text && matches!(text, "" | "~" | "null" | "Null" | "NULL") { Node::Null } else { Node::Scalar(text.into()) }
}

fn on_line(span: Span, cause: &str, fix: &str) -> Problem {
    Problem::new(format!("{cause} at line {}", span.start.line()), fix)
}

fn read_json(text: &str) -> Result<Node, Problem> {
    let mut input = serde_json::Deserializer::from_str(text);
    let root = Json { depth: 0 }.deserialize(&mut input).and_then(|root| input.end().map(|()| root));
    root.map_err(|error| {
        if error.is_data() {
            Problem::new(error.to_string(), "remove what is too much")
        } else {
            Problem::new(format!("invalid JSON: {error}"), "JSON has double quotes, no comments and no trailing commas")
        }
    })
}

#[derive(Clone, Copy)]
struct Json {
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Json {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        if self.depth > DEPTH_MAX {
            return Err(de::Error::custom(too_deep()));
        }
        input.deserialize_any(Self { depth: self.depth + 1 })
    }
}

impl<'de> Visitor<'de> for Json {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Scalar(text.into()))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Node, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Node, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Node, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Node, E> {
        self.visit_str(&format!("{value:?}"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| input.next_element_seed(self).transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        let (mut entries, mut keys) = (Vec::new(), HashSet::new());
        while let Some(key) = input.next_key::<String>()?.map(Rc::<str>::from) {
            if !keys.insert(key.clone()) {
                return Err(de::Error::custom(repeated(&key)));
            }
            entries.push((key, input.next_value_seed(self)?));
        }
        Ok(Node::Map(entries.into()))
    }
}
