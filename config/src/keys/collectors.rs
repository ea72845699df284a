//! The keys of `[collectors.NAME]`.

use serde_json::Value as Schema;

use super::{TlsSetting, parse_broker};
use crate::read::units::{MIB, Size};
use crate::read::{Count, Name, Node, Reader, Setting, section, text_schema};
use crate::{Broker, CollectorCompression, CollectorFormat};

section!(CollectorKeys, "[collectors.NAME]" {
    /// The collector's host and port, such as `"logs.example.com:1601"`.
    address: Address = required,
    /// `true` for TLS with the system's roots, or a table of files.
    tls: TlsSetting = false,
    /// What a record's value is, and so how it travels.
    format: CollectorFormat = "typed",
    /// Whether batches are compressed.
    compression: CollectorCompression = "none",
    /// The catalog version that Hello names.
    catalog: Name = "0",
    /// The most batches that may be unacknowledged on one connection.
    window: Count<1, 65_536> = 64,
    /// The largest frame that the collector takes.
    max_frame: Size<1024, { 16 * MIB }> = "1MiB",
});

pub struct Address(pub Broker);

impl Setting for Address {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let fix = r#"write a host and a port, such as "logs:1601" or "[::1]:1601""#;
        parse_broker(reader.text(node)?.trim()).map(Self).or_else(|| reader.bad_value(node, "is not HOST:PORT", fix))
    }

    fn schema() -> Schema {
        text_schema()
    }
}
