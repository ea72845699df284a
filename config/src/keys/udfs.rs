//! The keys of `[udfs.NAME]`.

use serde_json::{Value as Schema, json};

use crate::UdfWorld;
use crate::read::units::{Interval, MIB, SECOND, Size};
use crate::read::{Count, Node, Reader, Setting, section};

/// WebAssembly's memory grows by these.
const PAGE_BYTES: u64 = 64 << 10;

section!(UdfKeys, "[udfs.NAME]" {
    /// The file of a WebAssembly component.
    path: String = required,
    /// The file's SHA-256, in hex, as `sha256sum` prints it.
    sha256: Digest = required,
    /// What the function is given and gives back: `filter`, `value` or `envelope`.
    world: UdfWorld = required,
    /// A folder that `path` starts from and must not leave, even by a link.
    root: String,
    /// The processor time that one call may take.
    timeout: Interval<1, { 60 * SECOND }> = "100ms",
    /// The memory that one call may have.
    memory: Size<PAGE_BYTES, { 512 * MIB }> = "64MiB",
    /// The stack that one call may have.
    stack: Size<PAGE_BYTES, { 16 * MIB }> = "512KiB",
    /// The elements that one of its tables may have.
    table_elements: Count<1, 1_000_000> = 10000,
    /// The most that a call is given, in key, value and headers together.
    max_input: Size<1, { 64 * MIB }> = "1MiB",
    /// The most that a call may give back.
    max_output: Size<1, { 64 * MIB }> = "1MiB",
    /// The largest file that is loaded.
    max_file: Size<1, { 256 * MIB }> = "16MiB",
});

/// In lower case.
pub struct Digest(pub String);

impl Digest {
    pub fn parse(text: &str) -> Option<Self> {
        (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| Self(text.to_ascii_lowercase()))
    }
}

impl Setting for Digest {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let digest = Self::parse(reader.text(node)?.trim());
        digest
            .or_else(|| reader.bad_value(node, "is no SHA-256", "write the 64 hex digits that `sha256sum FILE` prints"))
    }

    fn schema() -> Schema {
        json!({ "type": "string", "pattern": r"^[0-9A-Fa-f]{64}$|\$\{" })
    }
}
