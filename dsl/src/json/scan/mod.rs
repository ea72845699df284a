//! Checks a document and finds every path in it.

mod document;
mod grammar;
mod locate;

use std::sync::Arc;

pub use document::Document;
use document::Found;
pub use grammar::{Fault, ScanError};
use locate::Repeat;

use super::DOCUMENT_BYTES_MAX;
use super::cursor::{Span, skip_space, skip_space_back};
use super::path::Paths;
use super::raw::Raw;

/// Finds a set of paths in one record after another, and allocates nothing once it is warm.
#[derive(Debug)]
pub struct Scanner {
    paths: Arc<Paths>,
    found: Found,
}

impl Scanner {
    pub fn new(paths: Arc<Paths>) -> Self {
        Self { found: Found::new(&paths), paths }
    }

    /// Checks all of `text`. Reads then see the last of a repeated name.
    pub fn scan(&mut self, text: &[u8]) -> Result<(), ScanError> {
        self.found.clear();
        let root = root_span(text)?;
        grammar::check(text, root.start as usize)?;
        locate::locate(&self.paths, text, root, Repeat::Last, &mut self.found);
        Ok(())
    }

    /// Reads only as far as the last path, and fails only if it loses its way. Reads then see the first of a repeated
    /// name. The document must not be edited.
    pub fn scan_trusted(&mut self, text: &[u8]) -> Result<(), ScanError> {
        self.found.clear();
        let root = root_span(text)?;
        if locate::locate(&self.paths, text, root, Repeat::First, &mut self.found) {
            return Ok(());
        }
        self.scan(text)
    }

    /// What the last scan found. `text` must be the text that it passed.
    #[inline]
    pub fn document<'a>(&'a self, text: &'a [u8]) -> Document<'a> {
        Document { text, paths: &self.paths, found: &self.found }
    }
}

/// Checks a text in which no paths are wanted, and gives its value. A [`Scanner`] is faster on long ones.
pub fn validate(text: &[u8]) -> Result<Raw<'_>, ScanError> {
    let root = root_span(text)?;
    grammar::check(text, root.start as usize)?;
    Ok(Raw::new(root.of(text)))
}

/// The text less its byte order mark and the white space around it.
#[inline]
fn root_span(text: &[u8]) -> Result<Span, ScanError> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if text.len() > DOCUMENT_BYTES_MAX {
        return Err(ScanError { offset: DOCUMENT_BYTES_MAX, fault: Fault::TooLong });
    }
    let start = skip_space(text, if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 });
    if start == text.len() {
        return Err(ScanError { offset: start, fault: Fault::Empty });
    }
    Ok(Span::new(start, skip_space_back(text, text.len())))
}
