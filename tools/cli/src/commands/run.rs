//! `weir run`: the pipeline, until it is told to stop or has covered its range.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use weir_engine::{Engine, Extent, Options, Summary};

use crate::exit::{Exit, Outcome, UsageError};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A Weir TOML file, or a StreamForge YAML or JSON file
    file: PathBuf,
    /// Stop at the last stable offsets seen at the start
    #[arg(long, conflicts_with = "from")]
    until_end: bool,
    /// Copy the records stamped at or after TIME (RFC 3339 or a UTC date), and exit; joins no group and moves no offset
    #[arg(long, value_name = "TIME", value_parser = weir_config::parse_time)]
    from: Option<i64>,
    /// With --from: leave out the records stamped at or after TIME
    #[arg(long, value_name = "TIME", value_parser = weir_config::parse_time, requires = "from")]
    until: Option<i64>,
}

impl Arguments {
    fn extent(&self) -> Result<Extent, UsageError> {
        match (self.from, self.until) {
            (Some(from), Some(until)) if until <= from => Err(UsageError("--until must be later than --from".into())),
            (Some(from_ms), until_ms) => Ok(Extent::Range { from_ms, until_ms }),
            (None, _) if self.until_end => Ok(Extent::UntilEnd),
            (None, _) => Ok(Extent::Forever),
        }
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let extent = arguments.extent()?;
    let signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).context("cannot handle signals")?;
    let pipeline = super::announce(weir_config::load(&arguments.file))?;
    let started = Instant::now();
    let engine = Engine::start_with(pipeline, Options { extent, ..Options::default() })?;
    let (steered, file) = (engine.clone(), arguments.file.clone());
    std::thread::Builder::new().name("weir-signals".into()).spawn(move || obey(signals, &steered, &file))?;

    let summary = engine.wait()?;
    if extent == Extent::Forever {
        tracing::info!("stopped; all that was read is delivered and committed");
        return Ok(Exit::Done);
    }
    terminal::print(describe(&engine, &summary, started))?;
    Ok(if summary.counters.bad() > 0 { Exit::BadRecords } else { Exit::Done })
}

fn obey(mut signals: Signals, engine: &Engine, file: &Path) {
    for signal in &mut signals {
        if signal != SIGHUP {
            tracing::info!("draining; a second signal cuts that short");
            engine.stop();
            continue;
        }
        match super::announce(weir_config::load(file)) {
            Ok(pipeline) => engine.reload(pipeline),
            Err(mistakes) => {
                terminal::note(mistakes.render(terminal::wants_colour(&std::io::stderr())));
                engine.refuse_reload("the file has mistakes");
            }
        }
    }
}

fn describe(engine: &Engine, Summary { counters }: &Summary, started: Instant) -> String {
    let pipeline = engine.status().pipeline;
    let routes = pipeline.routes.iter().zip(&counters.routes).map(|(route, counters)| {
        let (bad, letters) = (counters.bad.values().sum::<u64>(), counters.dead_letters);
        let name = route.name.escape_debug();
        format!(
            "  {name}: {} delivered, {} filtered, {bad} bad, {letters} dead-lettered\n",
            counters.delivered, counters.filtered
        )
    });
    let seconds = started.elapsed().as_secs_f64();
    format!("Read {} records in {seconds:.1} s.\n{}", counters.consumed(), routes.collect::<String>())
}
