//! Types that one key alone has.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use serde_json::{Value as Schema, json};
use weir_dsl::check_topic_name;

use crate::error::code;
use crate::read::{Count, List, Node, Reader, Setting, text_schema};
use crate::{Cores, Pattern};

/// Leaves room, within Kafka's 249, for what is added to name topics and transactions.
const PIPELINE_NAME_BYTES_MAX: usize = 200;

/// The size of Linux's CPU set.
const CPUS_MAX: u64 = 1024;

pub struct PipelineName(pub String);

impl Setting for PipelineName {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let name = reader.text(node)?;
        if name.len() > PIPELINE_NAME_BYTES_MAX || check_topic_name(name.as_bytes()).is_err() {
            let fix = format!("use up to {PIPELINE_NAME_BYTES_MAX} ASCII letters, digits, `.`, `_` and `-`");
            return reader.bad_value(node, "cannot be part of a topic's name, as in `NAME.dlq`", fix);
        }
        Some(Self(name))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

/// An entry of `[secrets]`. From a file it may be any bytes.
pub struct HmacKey(pub Vec<u8>);

impl Setting for HmacKey {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        if node.key.ends_with("_file") {
            reader.secret_bytes(node).map(|(_, bytes)| Self(bytes))
        } else {
            reader.expanded(node).map(|text| Self(text.into_bytes()))
        }
    }

    fn schema() -> Schema {
        text_schema()
    }
}

impl Setting for Pattern {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let cause = match Self::new(&reader.text(node)?) {
            Ok(pattern) => return Some(pattern),
            Err(error) => error.to_string(),
        };
        // The lines before the last draw the pattern, which the source line shows already.
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let fix = r"write a regex over whole names, such as 'orders\..*'; any text is `.*`, not `*`";
        reader.bad_value(node, &format!("is not a valid regex: {cause}"), fix)
    }

    fn schema() -> Schema {
        text_schema()
    }
}

impl Setting for Cores {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        if !node.get().is_array() {
            let count = Count::<1, CPUS_MAX>::read(node, reader)?;
            return NonZeroUsize::new(count.0 as usize).map(Self::Count);
        }
        let mut cpus = Vec::new();
        for cpu in List::<Count<0, { CPUS_MAX - 1 }>>::read(node, reader)?.0 {
            match cpu.get().map(|number| number.0 as usize) {
                Some(number) if cpus.contains(&number) => {
                    reader.refuse::<()>(code::REPEAT, cpu.span(), "this CPU is listed twice", "remove one");
                }
                number => cpus.extend(number),
            }
        }
        Some(Self::List(cpus))
    }

    fn schema() -> Schema {
        let list = json!({ "type": "array", "items": Count::<0, { CPUS_MAX - 1 }>::schema(), "minItems": 1 });
        json!({ "anyOf": [Count::<1, CPUS_MAX>::schema(), list] })
    }
}

pub struct Listen(pub SocketAddr);

impl Setting for Listen {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        const FIX: &str = r#"write "127.0.0.1:9464" for this machine alone, or "0.0.0.0:9464" for every interface"#;
        reader.reveal(node);
        if !node.get().is_str() {
            return reader.wrong_type(node, "an address and port in quotes", FIX);
        }
        let address = reader.expanded(node)?.to_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse().ok();
        address.map(Self).or_else(|| reader.bad_value(node, "is not an IP address and port", FIX))
    }

    fn schema() -> Schema {
        text_schema()
    }
}
