//! JSON as bytes: one validating pass finds the paths that rules use, and edits copy all that they do not name.
//!
//! No tree is built. [`Paths`] collects the paths, a [`Scanner`] finds them in a record, [`Raw`] looks inside a value,
//! and an [`Editor`] changes it.
//!
//! Validity is RFC 8259's grammar in UTF-8. So a number may have any size, and an escape may name half of a surrogate
//! pair, which keeps its bytes when copied and reads as U+FFFD. A leading byte order mark is skipped and kept.
//!
//! ```
//! use std::sync::Arc;
//! use weir_dsl::json::{Editor, Paths, Scanner, Step};
//!
//! let mut paths = Paths::default();
//! let total = paths.add(&[Step::Name("total".into())]);
//! let card = paths.add(&[Step::Anywhere("card".into())]);
//! let paths = Arc::new(paths);
//!
//! let text = br#"{"total": 1.50, "payer": {"card": "4111", "id": 7}}"#;
//! let mut scanner = Scanner::new(paths.clone());
//! scanner.scan(text)?;
//! let source = scanner.document(text);
//! assert_eq!(source.get(total).unwrap().bytes(), b"1.50");
//!
//! let mut editor = Editor::new(paths, 1 << 20);
//! editor.remove(source, &[card])?;
//! assert_eq!(editor.finish(source)?.unwrap(), br#"{"total": 1.50, "payer": {"id": 7}}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod block;
mod cursor;
mod edit;
mod message_pack;
mod names;
mod path;
mod raw;
mod scan;
mod select;
mod states;
mod stride;
mod string;

pub use edit::{Change, EditError, Editor};
pub use message_pack::{MessagePackWriter, NumberTooLarge};
pub use path::{PathId, Paths, Step};
pub use raw::{Kind, Raw};
pub use scan::{Document, Fault, Level, ScanError, Scanner, validate};
pub use select::Selector;
pub use string::write_string;

/// How deep objects and arrays may nest. It bounds every recursion over a document.
pub const DEPTH_MAX: usize = 512;

/// The longest document. Positions then fit in 32 bits, with room to read ahead.
pub const DOCUMENT_BYTES_MAX: usize = 1 << 30;
