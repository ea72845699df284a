//! A compiled JSON Schema.

use boon::{CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

/// Far above the largest schemas in use, such as Kubernetes' own.
pub const SCHEMA_BYTES_MAX: usize = 16 << 20;

/// What the library calls the one document that it is given.
const URL: &str = "weir:///schema.json";

pub struct JsonSchema {
    schemas: Schemas,
    root: SchemaIndex,
}

impl JsonSchema {
    /// The error goes on from the name of the key.
    pub(crate) fn compile(text: &[u8]) -> Result<Self, String> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let document: Value = serde_json::from_slice(text).map_err(|error| format!("is not JSON: {error}"))?;
        if !document.is_object() && !document.is_boolean() {
            return Err("is not a JSON object".into());
        }
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // With no loader, a reference reaches neither the disk nor the network.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        compiler.add_resource(URL, document).map_err(describe_mistake)?;
        Ok(Self { root: compiler.compile(URL, &mut schemas).map_err(describe_mistake)?, schemas })
    }

    /// The error names the keyword that failed. It quotes the schema, and never the value, not even a member's name.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.schemas.validate(value, self.root).map_err(|error| {
            let cause = first_cause(&error);
            let place = &cause.schema_url[cause.schema_url.find('#').unwrap_or_default()..];
            match (&cause.kind, cause.kind.keyword_path()) {
                (ErrorKind::Required { want }, _) => format!("`{place}/required` needs {}", want.join(", ")),
                // The library misspells this keyword.
                (ErrorKind::AdditionalProperties { .. }, _) => format!("`{place}/additionalProperties` does not hold"),
                (_, Some(path)) => format!("`{place}/{}` does not hold", path.keyword),
                (_, None) => format!("`{place}` does not hold"),
            }
        })
    }
}

/// Stops at a choice among schemas, as no one of them is to blame.
fn first_cause<'e, 's, 'v>(error: &'e ValidationError<'s, 'v>) -> &'e ValidationError<'s, 'v> {
    match (&error.kind, error.causes.first()) {
        (ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf, Some(cause)) => {
            first_cause(cause)
        }
        _ => error,
    }
}

fn describe_mistake(error: CompileError) -> String {
    let problem = match &error {
        CompileError::LoadUrlError { url, .. } | CompileError::UnsupportedUrlScheme { url } => {
            format!("refers to another document, {}, and Weir loads none", url.trim_start_matches("weir:///"))
        }
        CompileError::ValidationError { src, .. } => {
            let cause = first_cause(src);
            format!("is not a valid JSON Schema, at `#{}`: {}", cause.instance_location, cause.kind)
        }
        _ => format!("is not a valid JSON Schema: {error}").replace(URL, ""),
    };
    problem.replace(char::is_control, " ")
}
