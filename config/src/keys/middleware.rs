//! The keys of `[[middleware]]`.

use std::sync::Arc;

use serde_json::Value as Schema;

use crate::read::{List, Literal, Name, Node, Reader, Setting, TopicName, section, text_schema};
use crate::{JsonSchema, MiddlewarePartitioner, SCHEMA_BYTES_MAX, Serialization};

section!(MiddlewareKeys, "[[middleware]]" {
    /// Statements that edit the record, one a line.
    transform: Literal,
    /// A unique name, for errors and metrics. The default is the entry's place in the file, from 1.
    name: Name,
    /// The target topics that it is for, as they stand when it is reached. The default is all.
    topics: List<TopicName>,
    /// A condition. A record that does not meet it is a bad record.
    validate: Literal,
    /// A JSON Schema, as JSON text. A value that does not fit it is a bad record.
    schema: SchemaSource,
    /// A file that holds a JSON Schema, in place of `schema`.
    schema_file: SchemaSource,
    /// Writes the value as compact JSON, or as MessagePack.
    serialize: Serialization,
    /// Takes the place of the route's partitioner.
    partitioner: MiddlewarePartitioner,
});

pub struct SchemaSource(pub Arc<JsonSchema>);

impl Setting for SchemaSource {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        const FIX: &str = r#"write one whole schema, such as {"type": "object", "required": ["id"]}"#;
        let text = match node.key {
            "schema_file" => reader.file(node, SCHEMA_BYTES_MAX)?,
            _ => Literal::read(node, reader)?.0.into_bytes(),
        };
        match JsonSchema::compile(&text) {
            Ok(schema) => Some(Self(Arc::new(schema))),
            Err(_) if text.ends_with(b".json") => {
                reader.bad_value(node, "takes JSON text", "name a file in `schema_file`")
            }
            Err(problem) => reader.bad_value(node, &problem, FIX),
        }
    }

    fn schema() -> Schema {
        text_schema()
    }
}
