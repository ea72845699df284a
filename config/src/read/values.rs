//! Strings, numbers, choices, names and files.

use std::fs::File;
use std::path::PathBuf;

use serde_json::{Value as Schema, json};
use toml::de::DeValue;
use weir_dsl::check_topic_name;

use super::{Node, Purpose, Reader, Setting};
use crate::error::{code, suggest};
use crate::secret::{read_bounded, read_secret_bytes};
use crate::{Choice, Secret};

/// Kafka's limit on a topic's name, which is also the default name of a route.
const NAME_BYTES_MAX: usize = 249;

pub fn text_schema() -> Schema {
    json!({ "type": "string" })
}

/// Any setting may be a string that holds a variable.
fn or_variable(schema: Schema) -> Schema {
    json!({ "anyOf": [schema, { "type": "string", "pattern": r"\$\{" }] })
}

impl Reader<'_> {
    /// The text of a number or a boolean that is given as `"${NAME}"`. Any other value has the wrong type.
    fn variable_instead(&mut self, node: Node, expected: &str) -> Option<String> {
        match node.get().as_str() {
            Some(text) if text.contains("${") => self.expanded(node),
            _ => self.wrong_type(node, expected, format!("write {expected}, without quotes")),
        }
    }

    /// A path, resolved against the folder of the config.
    fn path(&mut self, node: Node) -> Option<PathBuf> {
        let text = self.text(node)?;
        if text.contains("-----BEGIN") {
            return self.bad_value(node, "takes the path of a file, not its content", "save it, and name the file");
        }
        Some(self.base_dir.join(text))
    }

    fn unreadable<T>(&mut self, node: Node, cause: &std::io::Error) -> Option<T> {
        let fix = "name a file that Weir can read; a relative path starts from the folder of the config";
        self.refuse(code::FILE, node.span(), format!("cannot read `{}`: {cause}", node.key), fix)
    }

    /// The content of the file that `node` names.
    pub fn file(&mut self, node: Node, bytes_max: usize) -> Option<Vec<u8>> {
        let path = self.path(node)?;
        read_bounded(&path, bytes_max).map_or_else(|cause| self.unreadable(node, &cause), Some)
    }

    /// The content of the file that `node` names, less one last line ending.
    pub fn secret_bytes(&mut self, node: Node) -> Option<(PathBuf, Vec<u8>)> {
        let path = self.path(node)?;
        match read_secret_bytes(&path) {
            Ok(bytes) if bytes.is_empty() => self.bad_value(node, "names an empty file", "put the secret in it"),
            Ok(bytes) => Some((path, bytes)),
            Err(error) => self.unreadable(node, &error.cause),
        }
    }
}

impl Setting for String {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let text = reader.text(node)?;
        if text.contains(char::is_control) {
            return reader.bad_value(node, "holds a control character", "keep it to one line of printable text");
        }
        Some(text)
    }

    fn schema() -> Schema {
        text_schema()
    }
}

/// Text in which `${` means nothing: a rule, or a record in a test.
pub struct Literal(pub String);

impl Setting for Literal {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        reader.revealed.push(node.span());
        reader.literal(node).map(|text| Self(text.to_owned()))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

/// A short label, which goes into logs, metrics and requests.
pub struct Name(pub String);

impl Setting for Name {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let name = String::read(node, reader)?;
        if name.len() > NAME_BYTES_MAX {
            return reader.bad_value(node, "is too long", format!("keep it to {NAME_BYTES_MAX} bytes"));
        }
        Some(Self(name))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

pub struct TopicName(pub String);

impl Setting for TopicName {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let name = reader.text(node)?;
        let Err(rule) = check_topic_name(name.as_bytes()) else { return Some(Self(name)) };
        let fix = match node.key {
            "topics" if name.contains(',') => r#"write a list, such as ["a", "b"]"#,
            "topics" if name.contains(['*', '^', '|']) => "for a regex, use `pattern` in place of `topics`",
            _ => rule,
        };
        reader.bad_value(node, "holds a name that Kafka allows for no topic", fix)
    }

    fn schema() -> Schema {
        or_variable(json!({ "type": "string", "pattern": "^[A-Za-z0-9._-]{1,249}$" }))
    }
}

impl Setting for bool {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        reader.reveal(node);
        if let DeValue::Boolean(value) = node.get() {
            return Some(*value);
        }
        let text = reader.variable_instead(node, "`true` or `false`")?.to_lowercase();
        text.parse().ok().or_else(|| reader.bad_value(node, "is no boolean", "set its variable to `true` or `false`"))
    }

    fn schema() -> Schema {
        or_variable(json!({ "type": "boolean" }))
    }
}

/// A whole number within bounds.
#[derive(Clone, Copy)]
pub struct Count<const MIN: u64, const MAX: u64>(pub u64);

impl<const MIN: u64, const MAX: u64> Setting for Count<MIN, MAX> {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        reader.reveal(node);
        let count = match node.get() {
            DeValue::Integer(integer) => u64::from_str_radix(integer.as_str(), integer.radix()).ok(),
            _ => reader.variable_instead(node, "a whole number")?.parse().ok(),
        };
        match count {
            Some(count) if (MIN..=MAX).contains(&count) => Some(Self(count)),
            _ => reader.bad_value(node, "is out of range", format!("use a whole number from {MIN} to {MAX}")),
        }
    }

    fn schema() -> Schema {
        or_variable(json!({ "type": "integer", "minimum": MIN, "maximum": MAX }))
    }
}

impl<T: Choice> Setting for T {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let words = T::ALL.iter().map(|choice| choice.as_str());
        if !node.get().is_str() {
            reader.reveal(node);
            return reader.wrong_type(node, "a word in quotes", suggest("", words));
        }
        let word = reader.text(node)?;
        let choice = T::ALL.iter().copied().find(|choice| choice.as_str().eq_ignore_ascii_case(&word));
        choice.or_else(|| reader.bad_value(node, "has no such choice", suggest(&word, words)))
    }

    fn schema() -> Schema {
        let words: Vec<_> = T::ALL.iter().map(|choice| choice.as_str()).collect();
        // Editors complete from the list. A choice may also be in another letter case, or come from a variable.
        json!({ "anyOf": [{ "enum": words }, { "type": "string", "pattern": r"[A-Z]|\$\{" }] })
    }
}

impl Setting for Secret {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        match reader.purpose {
            Purpose::Connecting => reader.expanded(node).map(|text| Self::new(&text)),
            Purpose::Rules => reader.literal(node).map(|_| Self::new("")),
        }
    }

    fn schema() -> Schema {
        text_schema()
    }
}

/// The `_file` form of a secret.
pub struct SecretFile(pub Secret);

impl Setting for SecretFile {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        if reader.purpose == Purpose::Rules {
            return Secret::read(node, reader).map(Self);
        }
        let (path, bytes) = reader.secret_bytes(node)?;
        Secret::from_content(&path, bytes).map_or_else(|error| reader.unreadable(node, &error.cause), |s| Some(Self(s)))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

/// A certificate or key that the engine reads when it connects.
pub struct PemFile(pub PathBuf);

impl Setting for PemFile {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        if reader.purpose == Purpose::Rules {
            return reader.literal(node).map(|_| Self(PathBuf::new()));
        }
        let path = reader.path(node)?;
        match File::open(&path) {
            Ok(_) if path.is_dir() => reader.bad_value(node, "names a folder", "name one PEM file"),
            Ok(_) => Some(Self(path)),
            Err(cause) => reader.unreadable(node, &cause),
        }
    }

    fn schema() -> Schema {
        text_schema()
    }
}
