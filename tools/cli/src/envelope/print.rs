//! Writes a record as one line of JSON, from which every byte can be had again.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use weir_dsl::json::{validate, write_string};
use weir_dsl::{Header, NO_TIMESTAMP, Record};

/// A JSON object that is being appended to a buffer.
pub struct Line<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> Line<'a> {
    pub fn start(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, is_empty: true }
    }

    pub fn finish(self) {
        self.out.extend_from_slice(b"}\n");
    }

    fn member(&mut self, name: &str) -> &mut Vec<u8> {
        self.out.extend_from_slice(if std::mem::take(&mut self.is_empty) { b"\"" } else { b",\"" });
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    pub fn text(&mut self, name: &str, text: &str) {
        write_string(text.as_bytes(), self.member(name));
    }

    pub fn number(&mut self, name: &str, number: impl Display) {
        write!(self.member(name), "{number}").expect("a Vec takes every write");
    }

    /// The key, value, headers and timestamp, each if the record has it. `is_json` spares the value a check.
    pub fn content(&mut self, record: &Record, is_json: bool) {
        match record.key.map(|key| (key, str::from_utf8(key))) {
            Some((_, Ok(text))) => self.text("key", text),
            Some((key, Err(_))) => write_base64(key, self.member("key_base64")),
            None => {}
        }
        match record.value {
            Some(value) if fits_in_a_line(value) && (is_json || validate(value).is_ok()) => {
                self.member("value").extend_from_slice(value)
            }
            Some(value) => write_base64(value, self.member("value_base64")),
            None => {}
        }
        if !record.headers.is_empty() {
            write_headers(record.headers, self.member("headers"));
        }
        if record.timestamp != NO_TIMESTAMP {
            self.number("timestamp", record.timestamp);
        }
    }

    pub fn source(&mut self, record: &Record) {
        let mut source = Line::start(self.member("source"));
        source.text("topic", record.topic);
        source.number("partition", record.partition);
        source.number("offset", record.offset);
        self.out.push(b'}');
    }
}

/// Whether it has no line break and no byte order mark.
fn fits_in_a_line(value: &[u8]) -> bool {
    value.first().is_some_and(u8::is_ascii) && memchr::memchr2(b'\n', b'\r', value).is_none()
}

fn write_headers(headers: &[Header], out: &mut Vec<u8>) {
    for (index, header) in headers.iter().enumerate() {
        out.extend_from_slice(if index == 0 { b"[[" } else { b",[" });
        write_bytes(Some(header.name), out);
        out.push(b',');
        write_bytes(header.value, out);
        out.push(b']');
    }
    out.push(b']');
}

fn write_bytes(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    match bytes {
        None => out.extend_from_slice(b"null"),
        Some(text) if str::from_utf8(text).is_ok() => write_string(text, out),
        Some(bytes) => {
            out.extend_from_slice(br#"{"base64":"#);
            write_base64(bytes, out);
            out.push(b'}');
        }
    }
}

fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    write_string(BASE64_STANDARD.encode(bytes).as_bytes(), out);
}
