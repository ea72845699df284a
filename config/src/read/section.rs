//! Tables with a fixed set of keys.

use serde_json::{Map, Value as Schema, json};
use toml::de::DeValue;
use weir_dsl::{Diagnostic, Span, closest};

use super::{Field, Node, Reader, Setting};
use crate::error::{code, one_of};
use crate::keys::{SECRET_KEYS, SECTIONS, SYNONYMS};

pub struct Section {
    /// How messages name the table.
    pub title: &'static str,
    pub keys: &'static [Key],
}

pub struct Key {
    pub name: &'static str,
    pub doc: &'static str,
    pub fallback: Fallback,
    pub schema: fn() -> Schema,
}

/// What stands in for a key that the file leaves out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    Nothing,
    Required,
    /// Spelt so that it is both TOML and JSON.
    Default(&'static str),
}

/// Where a table is, and which of its keys the file gives.
pub struct Origin {
    pub span: Span,
    pub keys: Vec<(&'static str, Span)>,
}

macro_rules! fallback {
    () => {
        $crate::read::Fallback::Nothing
    };
    (required) => {
        $crate::read::Fallback::Required
    };
    ($default:tt) => {
        $crate::read::Fallback::Default(stringify!($default))
    };
}
pub(crate) use fallback;

/// Declares a table once: its struct, how it is read, its defaults, and its schema with the doc comments as prose.
macro_rules! section {
    ($name:ident, $title:literal { $($(#[doc = $doc:literal])+ $key:ident: $type:ty $(= $default:tt)?,)+ }) => {
        pub struct $name {
            #[allow(dead_code, reason = "only tables whose keys depend on each other ask where they are")]
            pub origin: $crate::read::Origin,
            $(pub $key: $crate::read::Field<$type>,)+
        }

        impl $name {
            pub const SECTION: $crate::read::Section = $crate::read::Section {
                title: $title,
                keys: &[$($crate::read::Key {
                    name: stringify!($key),
                    doc: concat!($($doc),+),
                    fallback: $crate::read::fallback!($($default)?),
                    schema: <$type as $crate::read::Setting>::schema,
                },)+],
            };
        }

        impl $crate::read::Setting for $name {
            fn read(node: $crate::read::Node, reader: &mut $crate::read::Reader) -> Option<Self> {
                let table = $crate::read::Table::open(&Self::SECTION, node, reader)?;
                Some(Self { $($key: table.field(stringify!($key), reader),)+ origin: table.origin() })
            }

            fn schema() -> serde_json::Value {
                Self::SECTION.schema()
            }
        }
    };
}
pub(crate) use section;

impl Key {
    /// The first sentence of its prose, to go on from a colon.
    fn clause(&self) -> String {
        let sentence = self.doc.trim().split(". ").next().unwrap_or_default().trim_end_matches('.');
        sentence[..1].to_lowercase() + &sentence[1..]
    }
}

impl Section {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + Clone {
        self.keys.iter().map(|key| key.name)
    }

    pub fn holds_secrets(&self) -> bool {
        self.names().any(|name| SECRET_KEYS.contains(&name))
    }

    pub fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys.iter().find(|key| key.name == name)
    }

    pub fn schema(&self) -> Schema {
        let mut properties = Map::new();
        for key in self.keys {
            let mut schema = (key.schema)();
            schema["description"] = key.doc.trim().into();
            if let Fallback::Default(default) = key.fallback {
                schema["default"] = default.parse().expect("a default is JSON");
            }
            properties.insert(key.name.to_owned(), schema);
        }
        let required: Vec<_> =
            self.keys.iter().filter(|key| key.fallback == Fallback::Required).map(|key| key.name).collect();
        json!({ "type": "object", "additionalProperties": false, "required": required, "properties": properties })
    }

    /// The key that `unknown` was probably meant to be.
    fn guess(&self, unknown: &str) -> Option<&'static str> {
        let plain = unknown.to_lowercase().replace(['-', '.'], "_");
        let mut meanings = SYNONYMS.iter().filter(|(synonym, _)| *synonym == plain);
        meanings.find_map(|(_, name)| Some(self.key(name)?.name)).or_else(|| closest(&plain, self.names()))
    }

    fn fix_without_guess(&self, unknown: &str) -> String {
        let homes: Vec<_> = SECTIONS.iter().filter(|home| home.key(unknown).is_some()).map(|home| home.title).collect();
        if homes.is_empty() {
            format!("remove it, or use {}", one_of(self.names()))
        } else {
            format!("move it to {}; a key belongs to the last [header] above it", homes.join(" or "))
        }
    }
}

struct Entry<'a> {
    name: &'static str,
    key_span: Span,
    node: Node<'a>,
    /// False for a misspelt key beside secrets: read as the wrong key, its value could be shown.
    readable: bool,
}

/// A table of the file, matched against its section.
pub struct Table<'a> {
    section: &'static Section,
    span: Span,
    entries: Vec<Entry<'a>>,
}

impl<'a> Table<'a> {
    /// Reports unknown keys. A misspelt one is then taken for the key it resembles, so it makes only one mistake.
    pub fn open(section: &'static Section, node: Node<'a>, reader: &mut Reader) -> Option<Self> {
        let DeValue::Table(table) = node.get() else {
            let fix = format!("write `{} = {{ {} = … }}`", node.key, section.keys[0].name);
            return reader.wrong_type(node, "a table", fix);
        };
        let mut entries = Vec::new();
        for (key, value) in table {
            let written: &str = key.get_ref();
            let entry =
                |name, readable| Entry { name, key_span: key.span(), node: Node { key: name, value }, readable };
            if let Some(known) = section.key(written) {
                entries.push(entry(known.name, true));
                continue;
            }
            let guess = section.guess(written);
            let fix =
                guess.map_or_else(|| section.fix_without_guess(written), |name| format!("did you mean `{name}`?"));
            let message = format!("unknown key `{}` in {}", written.escape_debug(), section.title);
            reader.report(Diagnostic::error(code::UNKNOWN_KEY, message).at(key.span(), "").fix(fix));
            entries.extend(
                guess.filter(|name| !table.contains_key(*name)).map(|name| entry(name, !section.holds_secrets())),
            );
        }
        Some(Self { section, span: node.span(), entries })
    }

    pub fn field<T: Setting>(&self, name: &str, reader: &mut Reader) -> Field<T> {
        match self.entries.iter().find(|entry| entry.name == name) {
            Some(entry) if entry.readable => Field::read(entry.node, reader),
            Some(entry) => Field { value: None, given: Some(entry.node.span()) },
            None => Field { value: self.fallback(name, reader), given: None },
        }
    }

    fn fallback<T: Setting>(&self, name: &str, reader: &mut Reader) -> Option<T> {
        let key = self.section.key(name).expect("a field is a key of its section");
        match key.fallback {
            Fallback::Nothing => None,
            Fallback::Required => {
                let message = format!("`{name}` is missing from {}", self.section.title);
                reader.refuse(code::MISSING_KEY, self.span.clone(), message, format!("add `{name}`: {}", key.clause()))
            }
            Fallback::Default(default) => {
                let value = DeValue::parse(default).expect("a default is TOML");
                // Its spans are not the file's, so they must reveal nothing there.
                let revealed = reader.revealed.len();
                let default = T::read(Node { key: name, value: &value }, reader);
                reader.revealed.truncate(revealed);
                default
            }
        }
    }

    pub fn origin(self) -> Origin {
        let known = self.entries.into_iter().filter(|entry| entry.readable);
        Origin { span: self.span, keys: known.map(|entry| (entry.name, entry.key_span)).collect() }
    }
}
