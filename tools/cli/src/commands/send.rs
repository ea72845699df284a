//! `weir send`: lines from standard input, to a collector.

use std::io;
use std::path::PathBuf;

use anyhow::Context;
use futures::executor::block_on;
use weir_config::{Collector, CollectorCompression, CollectorFormat, Identity, Tls};
use weir_engine::forward::{Client, ClientOptions, SendError};

use crate::exit::{Exit, Outcome};
use crate::lines::{Content, LINE_BYTES_MAX, Lines};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The collector, as HOST:PORT
    #[arg(default_value = "127.0.0.1:1601", value_parser = collector_at)]
    address: Collector,
    /// How a line travels
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// Compress batches with zstd
    #[arg(long)]
    zstd: bool,
    /// The AgentId of typed records, which becomes their key
    #[arg(long, value_name = "NAME", default_value = "weir-send")]
    agent: String,
    /// The SourceName of typed records
    #[arg(long, value_name = "NAME", default_value = "stdin")]
    source: String,
    /// The catalog version that Hello names
    #[arg(long, value_name = "VERSION", default_value = "0")]
    catalog: String,
    /// Give up after this many failures in a row
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    attempts: u32,
    /// Use TLS with the system's roots; each of the files below also turns it on
    #[arg(long)]
    tls: bool,
    /// PEM certificates to trust, in place of the system's roots
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The client's PEM certificate chain, for mutual TLS
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The client's PEM private key
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Unchanged, in an envelope of its own
    #[default]
    Raw,
    /// It is a JSON object, and becomes the fields of a typed record
    Typed,
    /// It is text, and becomes the field `message` of a typed record
    Text,
    /// Unchanged, in a batch of lines; the collector must expect that
    Ndjson,
}

fn collector_at(address: &str) -> Result<Collector, &'static str> {
    Collector::at(address).ok_or("write a host and a port, such as localhost:1601")
}

impl Arguments {
    fn options(&self) -> ClientOptions {
        let files = self.cert_file.clone().zip(self.key_file.clone());
        let identity = files.map(|(cert_file, key_file)| Identity { cert_file, key_file, key_password: None });
        let tls = Tls { ca_file: self.ca_file.clone(), identity };
        let collector = Collector {
            tls: (self.tls || tls != Tls::default()).then_some(tls),
            format: match self.format {
                Format::Raw => CollectorFormat::Raw,
                Format::Typed | Format::Text => CollectorFormat::Typed,
                Format::Ndjson => CollectorFormat::Ndjson,
            },
            compression: if self.zstd { CollectorCompression::Zstd } else { CollectorCompression::None },
            catalog: self.catalog.clone(),
            ..self.address.clone()
        };
        let mut options = ClientOptions::new(collector, &self.agent);
        (options.source_type, options.source_name) = ("lines".into(), self.source.clone());
        options.retry.attempts = self.attempts;
        options
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    const UNSURE: &str = "some lines were not acknowledged";
    let client = Client::start(arguments.options())?;
    let (mut lines, mut exit) = (Lines::new(io::stdin().lock()), Exit::Done);
    while let Some((number, content)) = lines.read().context("cannot read standard input")? {
        let sent = match content {
            Content::Blank => Ok(()),
            Content::TooLong => Err(format!("it is above the limit of {} MiB", LINE_BYTES_MAX >> 20)),
            Content::Text(line) => send(&client, line, arguments.format).context(UNSURE)?,
        };
        if let Err(cause) = sent {
            terminal::complain(format_args!("line {number} is left out: {cause}"));
            exit = Exit::BadRecords;
        }
    }
    block_on(client.close()).context(UNSURE)?;
    Ok(exit)
}

/// The inner error is the line's fault.
fn send(client: &Client, line: &[u8], format: Format) -> Result<Result<(), String>, SendError> {
    let message = match (format == Format::Text).then(|| str::from_utf8(line)) {
        Some(Err(_)) => return Ok(Err("it is not UTF-8; `--format raw` takes any bytes".into())),
        Some(Ok(text)) => Some(serde_json::json!({ "message": text }).to_string()),
        None => None,
    };
    match block_on(client.send(message.as_ref().map_or(line, String::as_bytes))) {
        Err(SendError::Unfit(unfit)) => Ok(Err(unfit.to_string())),
        sent => sent.map(Ok),
    }
}
