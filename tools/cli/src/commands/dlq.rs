//! `weir dlq`: dead letters, listed or replayed.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc;

use clap::builder::PossibleValuesParser;
use weir_config::Pipeline;
use weir_dsl::{Header, Record};
use weir_engine::inspect::{Letter, Replay, Replayed, Selection, list_letters, replay_letters};
use weir_engine::route::FailureKind;

use crate::envelope::Line;
use crate::exit::{Exit, Outcome};
use crate::terminal;

/// How many letters may wait for a slow reader of standard output.
const LETTERS_AHEAD_MAX: usize = 16;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Print a line of JSON for each dead letter
    List {
        #[command(flatten)]
        letters: Letters,
        /// Show each record's key, value and headers too. They are unredacted
        #[arg(long)]
        values: bool,
    },
    /// Send the letters not yet replayed through today's rules, each to the route that it failed on
    Replay {
        #[command(flatten)]
        letters: Letters,
        /// Say what would happen, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Replay into a compacted topic, where an old record replaces any newer one of its key
        #[arg(long)]
        allow_stale: bool,
    },
}

#[derive(clap::Args)]
pub struct Letters {
    /// A Weir TOML file, or a StreamForge YAML or JSON file
    file: PathBuf,
    /// Only the letters of this route
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Only the letters of this kind of failure
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(FailureKind::ALL.map(FailureKind::as_str)))]
    kind: Option<String>,
}

impl Letters {
    fn load(&self) -> anyhow::Result<(Pipeline, Selection)> {
        let pipeline = super::announce(weir_config::load(&self.file))?;
        // It may be a route that the file once had, so this is no error.
        if let Some(route) = self.route.as_ref().filter(|name| pipeline.routes.iter().all(|route| route.name != **name))
        {
            terminal::note(format_args!("warning: the file has no route {route:?}"));
        }
        Ok((pipeline, Selection { route: self.route.clone(), kind: self.kind.as_deref().map(str::to_ascii_lowercase) }))
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    match *arguments {
        Arguments::List { ref letters, values } => list(letters, values),
        Arguments::Replay { ref letters, dry_run, allow_stale } => {
            let (pipeline, selection) = letters.load()?;
            let Replayed { delivered, filtered, failed } =
                replay_letters(&pipeline, Replay { selection, dry_run, allow_stale })?;
            let (lead, total) = (if dry_run { "Would replay" } else { "Replayed" }, delivered + filtered + failed);
            terminal::print(format_args!(
                "{lead} {total} letters: {delivered} delivered, {filtered} filtered, {failed} failed again.\n"
            ))?;
            Ok(if failed > 0 && !dry_run { Exit::BadRecords } else { Exit::Done })
        }
    }
}

fn list(letters: &Letters, values: bool) -> Outcome {
    let (pipeline, selection) = letters.load()?;
    let (sender, received) = mpsc::sync_channel(LETTERS_AHEAD_MAX);
    let reading =
        std::thread::spawn(move || list_letters(&pipeline, selection, move |letter| drop(sender.send(letter))));
    let (mut output, mut line, mut counts) = (io::BufWriter::new(io::stdout().lock()), Vec::new(), [0_u64; 2]);
    let written = received.iter().try_for_each(|letter| {
        counts[usize::from(letter.is_replayed)] += 1;
        describe(&letter, values, &mut line);
        output.write_all(&line)
    });
    if let Err(error) = written.and_then(|()| output.flush()) {
        return terminal::unless_closed(Err(error)).map(|()| Exit::Done);
    }
    reading.join().expect("reading letters does not panic")?;
    let [due, replayed] = counts;
    terminal::note(format_args!("{} letters: {due} to replay, {replayed} replayed", due + replayed));
    Ok(Exit::Done)
}

fn describe(letter: &Letter, values: bool, out: &mut Vec<u8>) {
    let source = &letter.record;
    let headers: Vec<_> = source.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() }).collect();
    let record = Record {
        key: source.key.as_deref(),
        value: source.value.as_deref(),
        headers: &headers,
        timestamp: source.timestamp,
        topic: &source.topic,
        partition: source.partition,
        offset: source.offset,
    };
    out.clear();
    let mut line = Line::start(out);
    line.number("letter", letter.offset);
    line.text("at", &jiff::Timestamp::from_millisecond(letter.written_ms).unwrap_or_default().to_string());
    line.text("route", &letter.route);
    line.text("kind", &letter.kind);
    line.text("error", &letter.error);
    line.number("replayed", letter.is_replayed);
    line.source(&record);
    if values {
        line.content(&record, false);
    }
    line.finish();
}
