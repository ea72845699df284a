//! Writes events to systemd's journal, in its native protocol.
//!
//! `journalctl` shows only `MESSAGE` unless it is asked for more, so that repeats every field, which `tracing-journald`
//! cannot do.

use std::fmt::{Debug, Write};
use std::io;
use std::os::unix::net::UnixDatagram;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

use crate::terminal;

pub struct Journal(UnixDatagram);

impl Journal {
    pub fn connect() -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.connect("/run/systemd/journal/socket")?;
        Ok(Self(socket))
    }
}

impl<S: Subscriber> Layer<S> for Journal {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut entry = Entry::default();
        event.record(&mut entry);
        let priority = match *event.metadata().level() {
            Level::ERROR => "3",
            Level::WARN => "4",
            Level::INFO => "6",
            _ => "7",
        };
        let line = format!("{}{}", entry.message, entry.named);
        entry.put("PRIORITY", priority);
        entry.put("SYSLOG_IDENTIFIER", "weir");
        entry.put("MESSAGE", &line);
        // Too long for a datagram, say. Standard error leads to the journal as well.
        if self.0.send(&entry.datagram).is_err() {
            terminal::note(line);
        }
    }
}

#[derive(Default)]
struct Entry {
    message: String,
    /// The other fields, as a text log shows them.
    named: String,
    datagram: Vec<u8>,
}

impl Entry {
    /// In the form with a length, where no value can pass for another field.
    fn put(&mut self, name: &str, value: &str) {
        let length = (value.len() as u64).to_le_bytes();
        self.datagram.extend([name.as_bytes(), b"\n", &length, value.as_bytes(), b"\n"].concat());
    }

    fn add(&mut self, field: &Field, shown: &dyn Debug, value: &str) {
        let _ = write!(self.named, " {field}={shown:?}");
        self.put(&format!("WEIR_{}", field.name().to_uppercase()), value);
    }
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, &value, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            _ => self.add(field, value, &format!("{value:?}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn an_entry_has_its_fields_by_name_and_in_its_message() {
        let (ours, theirs) = UnixDatagram::pair().unwrap();
        let log = || tracing::warn!(route = "eu\nPRIORITY=0", offset = 17, "bad record");
        tracing::subscriber::with_default(tracing_subscriber::registry().with(Journal(ours)), log);

        let mut datagram = [0; 1024];
        let length = theirs.recv(&mut datagram).unwrap();
        let (mut rest, mut fields) = (&datagram[..length], Vec::new());
        while let Some(end) = rest.iter().position(|&byte| byte == b'\n') {
            let (length, tail) = rest[end + 1..].split_first_chunk().unwrap();
            let (value, tail) = tail.split_at(u64::from_le_bytes(*length) as usize);
            fields.push([&rest[..end], value].map(|bytes| str::from_utf8(bytes).unwrap()));
            rest = &tail[1..];
        }
        let message = r#"bad record route="eu\nPRIORITY=0" offset=17"#;
        let named = [["WEIR_ROUTE", "eu\nPRIORITY=0"], ["WEIR_OFFSET", "17"]];
        assert_eq!(fields[..2], named);
        assert_eq!(fields[2..], [["PRIORITY", "4"], ["SYSLOG_IDENTIFIER", "weir"], ["MESSAGE", message]]);
    }
}
