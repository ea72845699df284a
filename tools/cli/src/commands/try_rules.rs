//! `weir try`: what the rules do to records, with nothing written to Kafka.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use weir_config::{Cache, CacheKind, Pipeline};
use weir_dsl::{Partition, Record};
use weir_engine::route::FailureKind;
use weir_engine::{Caches, OwnedRecord};

use crate::cache_file::CacheFile;
use crate::envelope::{self, Line};
use crate::exit::{Exit, Outcome, UsageError};
use crate::lines::{Content, LINE_BYTES_MAX, Lines};
use crate::rehearsal::{Rehearsal, Verdict};
use crate::terminal;

/// Output is held back until it fills a pipe, or until input runs dry.
const OUTPUT_BYTES_HELD: usize = 64 << 10;

/// A sample is held in memory, and is for a person to look at.
const SAMPLE_RECORDS_MAX: i64 = 100_000;

const EXAMPLES: &str = r#"Examples:
  echo '{"total": 250, "card": "4111"}' | weir try --when '$total > 100' --transform 'remove $card'
  echo '{"key": "k", "value": {"total": 250}}' | weir try --envelope pipeline.toml"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("rules").args(["file", "when", "transform"]).required(true).multiple(true))]
pub struct Arguments {
    /// A Weir TOML file, or a StreamForge YAML or JSON file
    #[arg(conflicts_with_all = ["when", "transform"])]
    file: Option<PathBuf>,
    /// A condition, in place of FILE
    #[arg(long, value_name = "EXPRESSION", allow_hyphen_values = true)]
    when: Option<String>,
    /// Statements, split by `;` or line breaks, in place of FILE
    #[arg(long, value_name = "STATEMENTS")]
    transform: Option<String>,
    /// Read each line as {"key", "value", "headers", "timestamp", "source"}, and not as a value alone
    #[arg(long)]
    envelope: bool,
    /// Take the N latest records of the live source in place of standard input; nothing is written or committed
    #[arg(long, value_name = "N", requires = "file", conflicts_with_all = ["when", "transform"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=SAMPLE_RECORDS_MAX))]
    sample: Option<u32>,
    /// Start a cache with the members of a JSON object. Otherwise caches start empty, or with --sample as they are
    #[arg(long = "cache", value_name = "NAME=FILE")]
    caches: Vec<CacheFile>,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let pipeline = super::announce(match &arguments.file {
        Some(file) if arguments.sample.is_some() => weir_config::load(file),
        Some(file) => weir_config::load_rules(file),
        None => {
            let caches: Vec<_> = arguments.caches.iter().map(|file| file.cache.as_str()).collect();
            weir_config::from_rules_with_caches(arguments.when.as_deref(), arguments.transform.as_deref(), &caches)
        }
    })?;
    let mut trial = Trial::new(&pipeline);
    let entries = arguments.caches.iter().map(|file| file.read(&pipeline)).collect::<Result<Vec<_>, _>>()?.concat();
    let ending = match arguments.sample {
        Some(count) => {
            let sample = weir_engine::sample(&pipeline, count as usize)?;
            trial.rehearsal.use_caches(weir_engine::sample_caches(&pipeline, sample.clone())?, &entries, None);
            trial.read_sample(&sample)
        }
        None => {
            note_empty_caches(&pipeline, &arguments.caches);
            trial.rehearsal.use_caches(Caches::detached(&pipeline), &entries, None);
            trial.read_lines(arguments.envelope)
        }
    };
    match ending.and_then(|()| trial.close_windows()) {
        Err(Stop::Input(cause)) => Err(UsageError(format!("cannot read standard input: {cause}")).into()),
        Err(Stop::Output(cause)) => terminal::unless_closed(Err(cause)).map(|()| trial.status()),
        Ok(()) => Ok(trial.finish(arguments.sample.is_none() && !arguments.envelope)),
    }
}

fn note_empty_caches(pipeline: &Pipeline, files: &[CacheFile]) {
    let is_empty =
        |cache: &&Cache| cache.kind() != CacheKind::Memory && files.iter().all(|file| file.cache != cache.name);
    for Cache { name, .. } in pipeline.caches.iter().filter(is_empty) {
        terminal::note(format_args!(
            "note: cache `{name}` starts empty here; fill it with --cache {name}=FILE, or use --sample"
        ));
    }
}

enum Stop {
    Input(io::Error),
    Output(io::Error),
}

struct Trial<'a> {
    pipeline: &'a Pipeline,
    rehearsal: Rehearsal<'a>,
    records: i64,
    printed: Printed,
}

#[derive(Default)]
struct Printed {
    /// What has yet to be flushed.
    text: Vec<u8>,
    written: u64,
    errors: u64,
    /// Some line was not JSON, as happens to every line of a document that is pretty-printed.
    met_invalid_json: bool,
}

impl Printed {
    /// A window's result has no line and no source.
    fn add(&mut self, route: &str, verdict: Verdict, number: Option<u64>, source: Option<&Record>) {
        let mut line = Line::start(&mut self.text);
        match verdict {
            Verdict::Written { topic, partition, record, is_json } => {
                self.written += 1;
                line.text("route", route);
                line.text("topic", topic);
                match partition {
                    Partition::Auto => {}
                    Partition::Next => line.text("partitioner", "round_robin"),
                    Partition::Exact(partition) => line.number("partition", partition),
                    Partition::Modulo(number) => line.number("partition_modulo", number),
                }
                line.content(&record, is_json);
            }
            Verdict::Failed { kind, message } => {
                self.met_invalid_json |= kind == FailureKind::InvalidJson;
                self.errors += 1;
                number.into_iter().for_each(|number| line.number("line", number));
                line.text("route", route);
                line.text("error", message);
            }
        }
        source.into_iter().for_each(|source| line.source(source));
        line.finish();
    }
}

impl<'a> Trial<'a> {
    fn new(pipeline: &'a Pipeline) -> Self {
        Self { pipeline, rehearsal: Rehearsal::new(pipeline), records: 0, printed: Printed::default() }
    }

    fn read_lines(&mut self, as_envelopes: bool) -> Result<(), Stop> {
        if io::stdin().is_terminal() {
            terminal::note("Type one JSON value a line, and Ctrl-D to end.");
        }
        let mut lines = Lines::new(io::stdin().lock());
        let topic = envelope::default_topic(self.pipeline);
        while let Some((number, content)) = lines.read().map_err(Stop::Input)? {
            let bare = envelope::bare_record(topic, self.records);
            match content {
                Content::Blank => {}
                Content::TooLong => {
                    self.refuse(number, &format!("the line is longer than the limit of {} MiB", LINE_BYTES_MAX >> 20));
                }
                Content::Text(line) if as_envelopes => match envelope::parse(line) {
                    Ok(written) => {
                        let shows_source = written.source != Default::default();
                        envelope::with_record(&written, &bare, |record| self.route(number, record, shows_source));
                    }
                    Err(problem) => self.refuse(number, &format!("not an envelope: {problem}")),
                },
                Content::Text(value) => self.route(number, &Record { value: Some(value), ..bare }, false),
            }
            if self.printed.text.len() >= OUTPUT_BYTES_HELD || lines.may_wait() {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn read_sample(&mut self, sample: &[OwnedRecord]) -> Result<(), Stop> {
        if sample.is_empty() {
            terminal::note("warning: the source holds no records");
        }
        for (number, sampled) in (1..).zip(sample) {
            let OwnedRecord { partition, offset, timestamp, .. } = *sampled;
            let (key, value, topic) = (sampled.key.as_deref(), sampled.value.as_deref(), &sampled.topic);
            let headers = &envelope::borrow_headers(&sampled.headers);
            self.route(number, &Record { key, value, headers, timestamp, topic, partition, offset }, true);
            self.flush()?;
        }
        Ok(())
    }

    fn route(&mut self, number: u64, source: &Record, shows_source: bool) {
        self.records += 1;
        self.rehearsal.route(source, None, |route, verdict| {
            let source = shows_source.then_some(source);
            self.printed.add(&self.pipeline.routes[route].name, verdict, Some(number), source);
        });
    }

    /// Prints the results of all windows, which end with the input.
    fn close_windows(&mut self) -> Result<(), Stop> {
        let late = self.rehearsal.close_windows(None, |route, verdict| {
            self.printed.add(&self.pipeline.routes[route].name, verdict, None, None);
        });
        if late > 0 {
            terminal::note(format_args!("warning: late records, which count in no result: {late}"));
        }
        self.flush()
    }

    /// Reports a line that is no record at all.
    fn refuse(&mut self, number: u64, problem: &str) {
        self.printed.errors += 1;
        let mut line = Line::start(&mut self.printed.text);
        line.number("line", number);
        line.text("error", problem);
        line.finish();
    }

    fn flush(&mut self) -> Result<(), Stop> {
        io::stdout().write_all(&self.printed.text).map_err(Stop::Output)?;
        self.printed.text.clear();
        Ok(())
    }

    fn finish(&self, read_plain_values: bool) -> Exit {
        if self.records > 0 {
            self.rehearsal.warn_of_unmatched_statements();
        }
        if read_plain_values && self.printed.met_invalid_json {
            terminal::note("note: each line must be one whole JSON value; `jq -c .` rewrites a document that way");
        }
        // Silence would leave a person wondering whether anything ran. A script has no use for the count.
        if io::stderr().is_terminal() {
            terminal::note(format_args!(
                "{} read, {} written, {} failed",
                self.records, self.printed.written, self.printed.errors
            ));
            if read_plain_values && self.records > 0 && self.printed.written + self.printed.errors == 0 {
                terminal::note("note: no route took a record; if the lines hold `key` and `value`, add --envelope");
            }
        }
        self.status()
    }

    fn status(&self) -> Exit {
        if self.printed.errors == 0 { Exit::Done } else { Exit::BadRecords }
    }
}
