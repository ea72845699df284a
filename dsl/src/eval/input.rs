//! A key or a value as JSON, scanned when a rule first reaches for it and not again.

use std::sync::Arc;

use crate::Format;
use crate::fault::Fault;
use crate::json::{Document, Editor, PathId, Paths, Scanner};

/// How a key or a value holds its JSON, and what messages call it.
#[derive(Clone, Copy)]
pub struct Framing {
    pub format: Format,
    pub name: &'static str,
}

impl Framing {
    /// What is hidden from rules, and what they see.
    #[inline]
    pub fn split(self, bytes: &[u8]) -> Result<(&[u8], &[u8]), Fault> {
        self.format.split(bytes).ok_or(Fault::NoPrefix(self.name))
    }
}

pub struct Input {
    pub framing: Framing,
    scanner: Scanner,
    is_trusted: bool,
    verdict: Option<Result<(), Fault>>,
    pub scans: u64,
}

impl Input {
    pub fn new(paths: &Arc<Paths>, framing: Framing, is_trusted: bool) -> Self {
        Self { framing, scanner: Scanner::new(paths.clone()), is_trusted, verdict: None, scans: 0 }
    }

    /// Call it whenever the bytes change.
    #[inline]
    pub fn forget(&mut self) {
        self.verdict = None;
    }

    /// Whether the bytes have been found to be JSON from first to last.
    #[inline]
    pub fn has_passed(&self) -> bool {
        matches!(self.verdict, Some(Ok(()))) && !self.is_trusted && self.framing.format == Format::Json
    }

    #[inline]
    pub fn open<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Document<'a>, Fault> {
        let (_, text) = self.framing.split(bytes)?;
        if !matches!(self.verdict, Some(Ok(()))) {
            self.scan(text)?;
        }
        Ok(self.scanner.document(text))
    }

    fn scan(&mut self, text: &[u8]) -> Result<(), Fault> {
        *self.verdict.get_or_insert_with(|| {
            self.scans += 1;
            let scanned = if self.is_trusted { self.scanner.scan_trusted(text) } else { self.scanner.scan(text) };
            scanned.map_err(|error| Fault::InvalidJson(self.framing.name, error))
        })
    }
}

/// A document that an expression may or may not come to need.
pub enum Lazy<'a> {
    Absent,
    Closed(&'a mut Input, &'a [u8]),
    /// The paths must show the editor's work so far.
    Edited(&'a mut Input, &'a [u8], &'a mut Editor, &'a [PathId]),
    Open(Document<'a>),
    Failed(Fault),
}

impl<'a> Lazy<'a> {
    #[inline]
    pub fn new(input: &'a mut Input, bytes: Option<&'a [u8]>) -> Self {
        bytes.map_or(Self::Absent, |bytes| Self::Closed(input, bytes))
    }

    #[inline]
    pub fn open(&mut self) -> Result<Option<Document<'a>>, Fault> {
        if let Self::Open(document) = self { Ok(Some(*document)) } else { self.open_first() }
    }

    #[inline]
    fn open_first(&mut self) -> Result<Option<Document<'a>>, Fault> {
        let opened = match std::mem::replace(self, Self::Absent) {
            Self::Absent => return Ok(None),
            Self::Open(document) => Ok(document),
            Self::Closed(input, bytes) => input.open(bytes),
            Self::Edited(input, bytes, editor, reads) => {
                input.open(bytes).and_then(|source| Ok(editor.read(source, reads)?))
            }
            Self::Failed(fault) => Err(fault),
        };
        *self = opened.map_or_else(Self::Failed, Self::Open);
        opened.map(Some)
    }
}
