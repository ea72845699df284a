//! Reads JSON Lines as people save them, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

/// Far above the 1 MiB that Kafka allows a record by default, with room for base64.
pub const LINE_BYTES_MAX: usize = 64 << 20;

const BUFFER_BYTES: usize = 256 << 10;

pub struct Lines<R> {
    input: BufReader<R>,
    /// The last line, unless it lay whole in the buffer. Then `lent_bytes` of that are still to be consumed.
    line: Vec<u8>,
    lent_bytes: usize,
    /// How much follows the buffer's last line break.
    partial_bytes: usize,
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
        Self {
            input: BufReader::with_capacity(BUFFER_BYTES, input),
            line: Vec::new(),
            lent_bytes: 0,
            partial_bytes: 0,
            number: 0,
        }
    }

    /// Whether the next read may have to wait for input.
    pub fn may_wait(&self) -> bool {
        self.input.buffer().len() - self.lent_bytes <= self.partial_bytes
    }

    /// The next line and its number, which counts from 1.
    pub fn read(&mut self) -> io::Result<Option<(u64, Content<'_>)>> {
        self.input.consume(self.lent_bytes);
        self.lent_bytes = memchr::memchr(b'\n', self.input.buffer()).map_or(0, |at| at + 1);
        if self.lent_bytes == 0 && !self.gather()? {
            return Ok(None);
        }
        self.number += 1;
        let line = if self.lent_bytes > 0 { &self.input.buffer()[..self.lent_bytes] } else { &self.line };
        let text = line.strip_suffix(b"\n").unwrap_or(line);
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if text.len() > LINE_BYTES_MAX {
            return Ok(Some((self.number, Content::TooLong)));
        }
        if self.number == 1 && matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..]) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it is UTF-16; save it as UTF-8"));
        }
        // Files that were joined with `cat` bring a byte order mark each.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Ok(Some((self.number, if text.trim_ascii().is_empty() { Content::Blank } else { Content::Text(text) })))
    }

    /// Copies a line that goes on past the buffer, as far as the limit. Gives false at the end of the input.
    fn gather(&mut self) -> io::Result<bool> {
        self.line.clear();
        let limit = LINE_BYTES_MAX + "\r\n".len();
        let bytes = self.input.by_ref().take(limit as u64).read_until(b'\n', &mut self.line)?;
        if bytes == limit && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        self.partial_bytes = self.input.buffer().rsplit(|&byte| byte == b'\n').next().map_or(0, <[u8]>::len);
        Ok(bytes > 0)
    }
}
