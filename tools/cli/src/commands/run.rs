//! `weir run`: the pipeline, until it is told to stop or has covered its range.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use indicatif::ProgressFinish;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use weir_config::{Http, Pipeline};
use weir_engine::metrics::RouteCounters;
use weir_engine::{Engine, Extent, Options, Summary};

use crate::exit::{Exit, Outcome, UsageError};
use crate::systemd::Notifier;
use crate::{logging, progress, terminal};

const TICK: Duration = Duration::from_millis(250);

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
        super::check_times(self.from, self.until)?;
        match (self.from, self.until) {
            (Some(from_ms), until_ms) => Ok(Extent::Range { from_ms, until_ms }),
            (None, _) if self.until_end => Ok(Extent::UntilEnd),
            (None, _) => Ok(Extent::Forever),
        }
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let extent = arguments.extent()?;
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).context("cannot handle signals")?;
    let pipeline = super::announce(weir_config::load(&arguments.file))?;
    if extent != Extent::Forever && !pipeline.has_source() {
        bail!(UsageError("--until-end and --from need a [source], and this pipeline has none".into()));
    }
    if !pipeline.has_source() && pipeline.listeners.endpoints().is_empty() {
        bail!(UsageError("this pipeline has only [library], so it is for a Rust program to run".into()));
    }
    let listener = listen(&pipeline.http)?;
    log_summary(&pipeline);
    let started = Instant::now();
    let engine = Engine::start_with(pipeline, Options { extent, ..Options::default() })?;
    if let Some(listener) = listener {
        tracing::info!("status and metrics at http://{}", weir_engine::serve_http(listener, engine.clone())?);
    }

    let (wake, wakings) = mpsc::channel();
    let (on_signal, watched) = (wake.clone(), engine.clone());
    thread::Builder::new()
        .name("weir-signals".into())
        .spawn(move || signals.forever().try_for_each(|signal| on_signal.send(Some(signal))))?;
    thread::Builder::new().name("weir-end".into()).spawn(move || (watched.wait(), wake.send(None)))?;
    let was_stopped = supervise(&engine, &arguments.file, extent, &wakings);

    let summary = engine.wait()?;
    if extent == Extent::Forever {
        tracing::info!("stopped; all that was routed is delivered and committed");
        return Ok(Exit::Done);
    }
    terminal::print(describe(&engine, &summary, started))?;
    if was_stopped && matches!(extent, Extent::Range { .. }) {
        bail!("stopped before the end of the range; it keeps no position, so another run starts it again");
    }
    Ok(if summary.counters.bad() > 0 { Exit::BadRecords } else { Exit::Done })
}

fn listen(http: &Http) -> anyhow::Result<Option<TcpListener>> {
    match TcpListener::bind(http.listen) {
        Ok(listener) => Ok(Some(listener)),
        Err(error) if http.required => {
            bail!("cannot listen on {}: {error}; free it, or change `listen` under [http]", http.listen)
        }
        Err(error) => {
            tracing::warn!(
                "no status or metrics, because {} is not free ({error}); set `listen` under [http]",
                http.listen
            );
            Ok(None)
        }
    }
}

fn log_summary(pipeline: &Pipeline) {
    tracing::info!(pipeline = pipeline.name, "starting Weir {}", env!("CARGO_PKG_VERSION"));
    for section in pipeline.plan() {
        let rows: Vec<_> = section.rows.iter().map(|(label, text)| format!("{label}: {text}")).collect();
        tracing::info!("{}; {}", section.title, rows.join("; "));
    }
}

/// Obeys signals, and keeps the terminal and the service manager informed, until the engine has ended, which `None`
/// says. Gives whether it was told to stop.
fn supervise(engine: &Engine, file: &Path, extent: Extent, wakings: &Receiver<Option<i32>>) -> bool {
    let (mut notifier, mut was_stopped) = (Notifier::new(), false);
    let bar = (extent != Extent::Forever)
        .then(|| progress::bar().with_message("copying").with_finish(ProgressFinish::AndClear));
    loop {
        let waking = wakings.recv_timeout(notifier.ping_gap().map_or(TICK, |gap| gap.min(TICK)));
        match waking {
            Ok(Some(SIGHUP)) => {
                notifier.begin_reload(&engine.status());
                reload(engine, file);
            }
            Ok(Some(_)) => {
                tracing::info!("draining; a second signal cuts that short");
                was_stopped = true;
                engine.stop();
            }
            Ok(None) | Err(_) => {}
        }
        let status = engine.status();
        notifier.update(&status);
        logging::flush_repeats(false);
        if waking == Ok(None) {
            return was_stopped;
        }
        if let (Some(bar), (done, total @ 1..)) = (&bar, status.progress()) {
            bar.set_length(total);
            bar.set_position(done);
        }
    }
}

fn reload(engine: &Engine, file: &Path) {
    match super::announce(weir_config::load(file)) {
        Ok(pipeline) => {
            let running = engine.status().pipeline;
            if (pipeline.http, pipeline.engine.runtime) != (running.http, running.engine.runtime) {
                tracing::warn!("[http] and `engine.runtime` change only at a restart");
            }
            engine.reload(pipeline);
        }
        Err(mistakes) => {
            terminal::complain(mistakes.render(terminal::wants_colour(&std::io::stderr())));
            engine.refuse_reload("the file has mistakes, which `weir check` lists");
        }
    }
}

fn describe(engine: &Engine, Summary { counters }: &Summary, started: Instant) -> String {
    let pipeline = engine.status().pipeline;
    let routes = pipeline.routes.iter().zip(&counters.routes).map(|(route, counters)| {
        let (bad, letters) = (counters.bad.values().sum::<u64>(), counters.dead_letters);
        let name = route.name.escape_debug();
        let RouteCounters { routed, delivered, filtered, late, .. } = counters;
        let written = match route.aggregate {
            Some(_) => format!("{delivered} results, {routed} aggregated, {late} late"),
            None => format!("{delivered} delivered"),
        };
        format!("  {name}: {written}, {filtered} filtered, {bad} bad, {letters} dead-lettered\n")
    });
    let seconds = started.elapsed().as_secs_f64();
    format!("Read {} records in {seconds:.1} s.\n{}", counters.consumed(), routes.collect::<String>())
}
