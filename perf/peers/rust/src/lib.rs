//! The settings and rules that the Rust loops share.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use sonic_rs::JsonValueTrait;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Copy,
    Header,
    Filter,
    Redact,
    Routes,
    Rekey,
}

#[derive(Deserialize)]
pub struct Settings {
    pub brokers: String,
    pub source: String,
    pub partitions: i32,
    pub targets: Vec<String>,
    pub group: String,
    pub job: Job,
    pub codec: String,
    pub validate: bool,
    pub linger_ms: u32,
    pub fetch_bytes: i32,
    pub ca_file: Option<String>,
    /// The address of a Redis in which each record's customer is looked up.
    pub redis: Option<String>,
    pub exactly_once: bool,
    pub lines: bool,
}

/// What to send for one record. `None` stands for the source's key or value.
#[derive(Default)]
pub struct Output<'a> {
    pub target: usize,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// sonic-rs checks the members that are not named here, and builds nothing for them.
#[derive(Deserialize)]
struct Order<'a> {
    region: &'a str,
    shop: usize,
    #[serde(borrow)]
    customer: Customer<'a>,
    card: &'a str,
    total: f64,
}

#[derive(Deserialize)]
struct Customer<'a> {
    id: &'a str,
    email: &'a str,
}

impl Settings {
    pub fn from_argument() -> Result<Self> {
        Ok(sonic_rs::from_str(&std::env::args().nth(1).context("give the settings as one JSON argument")?)?)
    }

    /// `tier` looks up that header, and is called only by the job that reads it.
    pub fn apply<'a>(
        &self,
        tier: impl FnOnce() -> Option<&'a [u8]>,
        value: &'a [u8],
        scratch: &'a mut Vec<u8>,
    ) -> Result<Option<Output<'a>>> {
        let unchanged = Output::default();
        match self.job {
            Job::Copy => return Ok(Some(unchanged)),
            Job::Header => return Ok((tier() == Some(b"gold")).then_some(unchanged)),
            Job::Filter if !self.validate => return Ok(is_wanted_unchecked(value)?.then_some(unchanged)),
            _ => {}
        }
        let order: Order = sonic_rs::from_slice(value)?;
        Ok(match self.job {
            Job::Routes => Some(Output { target: order.shop, ..unchanged }),
            Job::Rekey => Some(Output { key: Some(order.customer.id.as_bytes()), ..unchanged }),
            _ if order.region != "eu" || order.total < 100.0 => None,
            Job::Redact => Some(Output { value: Some(redact(value, &order, scratch)), ..unchanged }),
            _ => Some(unchanged),
        })
    }
}

/// Asks once for each record, and waits for the answer.
pub struct Customers {
    stream: BufReader<TcpStream>,
    buffer: Vec<u8>,
}

impl Customers {
    pub fn connect(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), buffer: Vec::new() })
    }

    pub fn is_gold(&mut self, order: &[u8]) -> Result<bool> {
        let id = sonic_rs::get(order, &["customer", "id"])?;
        self.buffer.clear();
        write!(self.buffer, "GET customers:{}\r\n", id.as_str().context("an id is text")?)?;
        self.stream.get_mut().write_all(&self.buffer)?;
        // The entry's length, and then the entry, which is one line.
        for _ in 0..2 {
            self.buffer.clear();
            self.stream.read_until(b'\n', &mut self.buffer)?;
            anyhow::ensure!(self.buffer != b"$-1\r\n", "a customer is missing");
        }
        Ok(sonic_rs::get(&self.buffer[..], &["tier"])?.as_str() == Some("gold"))
    }
}

fn is_wanted_unchecked(value: &[u8]) -> Result<bool> {
    // SAFETY: the harness writes only valid JSON, which is all that `get_unchecked` asks for.
    let member = |name| unsafe { sonic_rs::get_unchecked(value, &[name]) };
    Ok(member("region")?.as_str() == Some("eu") && member("total")?.as_f64() >= Some(100.0))
}

/// Hashes the email and cuts out the card, which it takes to come later and not last.
fn redact<'a>(value: &[u8], order: &Order, edited: &'a mut Vec<u8>) -> &'a [u8] {
    let start = |text: &str| text.as_ptr().addr() - value.as_ptr().addr();
    let (email, card) = (order.customer.email, order.card);
    let digits = |byte: u8| [byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)]);
    edited.clear();
    edited.extend_from_slice(&value[..start(email)]);
    edited.extend(Sha256::digest(email).into_iter().flat_map(digits));
    edited.extend_from_slice(&value[start(email) + email.len()..start(card) - r#""card":""#.len()]);
    edited.extend_from_slice(&value[start(card) + card.len() + r#"","#.len()..]);
    edited
}
