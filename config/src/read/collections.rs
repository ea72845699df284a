//! Lists and maps of settings. A wrong element is reported and its neighbours are still read.

use serde_json::{Value as Schema, json};
use toml::de::DeValue;
use weir_dsl::Span;

use super::{Field, Node, Reader, Setting};

/// At least one value. A list of one may be written without its brackets.
pub struct List<T>(pub Vec<Field<T>>);

impl<T> List<T> {
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(Field::get)
    }
}

impl<T: Setting> Setting for List<T> {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        match node.get() {
            DeValue::Array(values) if values.is_empty() => reader.bad_value(node, "is empty", "list at least one"),
            DeValue::Array(values) => {
                Some(Self(values.iter().map(|value| Field::read(node.element(value), reader)).collect()))
            }
            _ => Some(Self(vec![Field::read(node, reader)])),
        }
    }

    fn schema() -> Schema {
        json!({ "anyOf": [{ "type": "array", "items": T::schema(), "minItems": 1 }, T::schema()] })
    }
}

/// Any number of tables, as `[[key]]` gives them.
pub struct Tables<T>(pub Vec<T>);

impl<T: Setting> Setting for Tables<T> {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let DeValue::Array(values) = node.get() else {
            let fix = format!("write `[[{0}]]` with two brackets, or `{0} = [{{ … }}]`", node.key);
            return reader.wrong_type(node, "a list of tables", fix);
        };
        Some(Self(values.iter().filter_map(|value| T::read(node.element(value), reader)).collect()))
    }

    fn schema() -> Schema {
        json!({ "type": "array", "items": T::schema() })
    }
}

/// A table whose keys are names that the user chose, in the order of the file.
pub struct Named<T>(pub Vec<Entry<T>>);

pub struct Entry<T> {
    pub name: String,
    pub name_span: Span,
    pub value: Option<T>,
    pub value_span: Span,
}

impl<T: Setting> Setting for Named<T> {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let DeValue::Table(table) = node.get() else {
            return reader.wrong_type(node, "a table of names", format!("write `{}.NAME = …`", node.key));
        };
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| Entry {
                name: key.get_ref().to_string(),
                name_span: key.span(),
                value_span: value.span(),
                value: T::read(Node { key: key.get_ref(), value }, reader),
            })
            .collect();
        entries.sort_by_key(|entry| entry.name_span.start);
        Some(Self(entries))
    }

    fn schema() -> Schema {
        json!({ "type": "object", "additionalProperties": T::schema() })
    }
}
