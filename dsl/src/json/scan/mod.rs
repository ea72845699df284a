//! Checks a document and finds every path in it.

mod document;
mod follow;
mod grammar;
mod kernel;
mod leap;
mod level;
mod lex;
mod locate;
mod marks;
mod spelling;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

pub use document::Document;
use document::Found;
pub use grammar::{Fault, ScanError};
use kernel::{Job, Scratch};
pub use level::Level;
use locate::{Repeat, locate};

use super::DOCUMENT_BYTES_MAX;
use super::cursor::{Span, skip_space, skip_space_back};
use super::path::Paths;
use super::raw::Raw;

/// After so many, stepping is tried again.
const KERNEL_TURNS: u8 = 32;

/// Finds a set of paths in one record after another, and allocates nothing once it is warm.
#[derive(Debug)]
pub struct Scanner {
    paths: Arc<Paths>,
    level: Level,
    found: Found,
    scratch: Scratch,
    /// How many more trusted records go to the kernel, since stepping through one took longer.
    kernel_turns: u8,
}

impl Scanner {
    pub fn new(paths: Arc<Paths>) -> Self {
        Self::with_level(paths, Level::best())
    }

    pub fn with_level(paths: Arc<Paths>, level: Level) -> Self {
        Self { found: Found::new(&paths), scratch: Scratch::new(&paths), paths, level, kernel_turns: 0 }
    }

    /// Checks all of `text`. Reads then see the last of a repeated name.
    #[inline]
    pub fn scan(&mut self, text: &[u8]) -> Result<(), ScanError> {
        let root = root_span(text)?;
        if !self.run_kernel(text, root) {
            self.scan_slowly(text, root)?;
            debug_assert!(kernel::may_decline(root.of(text)), "the kernel refused a valid text");
        }
        Ok(())
    }

    /// Reads only as far as the last path, and fails only if it loses its way. Reads then see the first of a repeated
    /// name. The document must not be edited.
    pub fn scan_trusted(&mut self, text: &[u8]) -> Result<(), ScanError> {
        let root = root_span(text)?;
        // On valid text without repeats both ways find the same, so earlier records decide only the speed.
        if self.kernel_turns > 0 && self.run_kernel(text, root) && !self.found.has_repeats {
            self.kernel_turns -= 1;
            return Ok(());
        }
        self.found.reset(root);
        let Some(steps) = locate(&self.paths, text, Repeat::First, &mut self.found) else {
            return self.scan_slowly(text, root);
        };
        self.kernel_turns = if self.level.outruns_stepping(text.len(), steps) { KERNEL_TURNS } else { 0 };
        Ok(())
    }

    /// What the last scan found. `text` must be the text that it passed.
    #[inline]
    pub fn document<'a>(&'a self, text: &'a [u8]) -> Document<'a> {
        Document { text, paths: &self.paths, found: &self.found }
    }

    #[inline]
    fn run_kernel(&mut self, text: &[u8], root: Span) -> bool {
        self.found.reset(root);
        (self.level.run)(Job { paths: &self.paths, text, found: &mut self.found, scratch: &mut self.scratch })
    }

    #[cold]
    fn scan_slowly(&mut self, text: &[u8], root: Span) -> Result<(), ScanError> {
        self.found.reset(root);
        grammar::check(text, root.start as usize)?;
        locate(&self.paths, text, Repeat::Last, &mut self.found);
        Ok(())
    }
}

/// Checks a text in which no paths are wanted, and gives its value.
pub fn validate(text: &[u8]) -> Result<Raw<'_>, ScanError> {
    /// Below these lengths the kernel's set-up outweighs its speed, and above them its bitmaps should not be kept.
    const KERNEL_BYTES: Range<usize> = 64..16 << 20;
    thread_local! {
        static SCANNER: RefCell<Scanner> = Scanner::new(Arc::default()).into();
    }
    let root = root_span(text)?;
    if !(KERNEL_BYTES.contains(&text.len()) && SCANNER.with_borrow_mut(|scanner| scanner.run_kernel(text, root))) {
        grammar::check(text, root.start as usize)?;
    }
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
