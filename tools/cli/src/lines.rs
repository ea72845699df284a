//! Reads JSON Lines as people save them, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

/// Far above the 1 MiB that Kafka allows a record by default, with room for base64.
pub const LINE_BYTES_MAX: usize = 64 << 20;

const BUFFER_BYTES: usize = 256 << 10;

pub struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    number: u64,
}

pub enum Content<'a> {
    /// Without its line ending.
    Text(&'a [u8]),
    Blank,
    TooLong,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(BUFFER_BYTES, input), line: Vec::new(), number: 0 }
    }

    /// Whether the next read may have to wait for input.
    pub fn may_wait(&self) -> bool {
        !self.input.buffer().contains(&b'\n')
    }

    /// The next line and its number, which counts from 1.
    pub fn read(&mut self) -> io::Result<Option<(u64, Content<'_>)>> {
        self.line.clear();
        let limit = (LINE_BYTES_MAX + "\r\n".len()) as u64;
        if self.input.by_ref().take(limit).read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        self.number += 1;
        let text = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if text.len() > LINE_BYTES_MAX {
            if !self.line.ends_with(b"\n") {
                self.input.skip_until(b'\n')?;
            }
            return Ok(Some((self.number, Content::TooLong)));
        }
        if self.number == 1 && matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..]) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it is UTF-16; save it as UTF-8"));
        }
        // Files that were joined with `cat` bring a byte order mark each.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Ok(Some((self.number, if text.trim_ascii().is_empty() { Content::Blank } else { Content::Text(text) })))
    }
}
