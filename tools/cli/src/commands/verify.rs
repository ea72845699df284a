//! `weir verify`: whether the targets hold what the rules make of the source.

use std::fmt::Write;
use std::path::PathBuf;

use weir_config::Pipeline;
use weir_engine::inspect::{Example, Fate, Verification, verify};

use crate::exit::{Exit, Outcome};
use crate::progress;
use crate::terminal;

const FATES: [(Fate, &str); 8] = [
    (Fate::Matched, "matched"),
    (Fate::Missing, "missing"),
    (Fate::Repeated, "repeated"),
    (Fate::Reordered, "reordered"),
    (Fate::Different, "different"),
    (Fate::DeadLettered, "dead-lettered"),
    (Fate::Compacted, "compacted away"),
    (Fate::Foreign, "foreign"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// A Weir TOML file, or a StreamForge YAML or JSON file
    file: PathBuf,
    /// Check only the records stamped at or after TIME (RFC 3339 or a UTC date)
    #[arg(long, value_name = "TIME", value_parser = weir_config::parse_time)]
    from: Option<i64>,
    /// Check only the records stamped before TIME
    #[arg(long, value_name = "TIME", value_parser = weir_config::parse_time)]
    until: Option<i64>,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let times =
        arguments.from.or(arguments.until).map(|_| arguments.from.unwrap_or(0)..arguments.until.unwrap_or(i64::MAX));
    super::check_times(arguments.from, arguments.until)?;
    let pipeline = super::announce(weir_config::load(&arguments.file))?;
    let bar = progress::bar();
    let shown = bar.clone();
    let show = move |stage, done, total| {
        shown.set_message(stage);
        shown.set_length(total);
        shown.set_position(done);
    };
    let verification = verify(&pipeline, times, Box::new(show));
    bar.finish_and_clear();
    let verification = verification?;
    terminal::print(describe(&pipeline, &verification)?)?;
    Ok(if verification.passes(pipeline.delivery) { Exit::Done } else { Exit::Failed })
}

fn describe(pipeline: &Pipeline, verification: &Verification) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for target in &verification.targets {
        let topic = target.topic.as_deref().unwrap_or("(no topic)");
        writeln!(text, "{topic} on {}", pipeline.clusters[target.cluster].name.escape_debug())?;
        for (fate, label) in FATES {
            let count = target.counts.get(&fate).copied().unwrap_or(0);
            if count > 0 || fate <= Fate::Different {
                writeln!(text, "{count:>12} {label}")?;
            }
            for Example { source, target, .. } in target.examples.iter().filter(|example| example.fate == fate) {
                let source = source.iter().map(|(partition, offset)| format!("{partition} offset {offset}"));
                let target = target
                    .iter()
                    .map(|(partition, offset)| format!("target partition {} offset {offset}", partition.partition));
                writeln!(text, "{:>15}{}", "", source.chain(target).collect::<Vec<_>>().join(", at "))?;
            }
        }
    }
    for &route in &verification.unverifiable {
        let route = &pipeline.routes[route];
        let reason = match (&route.aggregate, route.collector) {
            (Some(_), _) => "it aggregates",
            (_, Some(_)) => "it sends to a collector",
            _ => "its result depends on the time of processing, or on a cache",
        };
        writeln!(text, "Route {:?} is unverifiable: {reason}.", route.name)?;
    }
    if verification.failing > 0 {
        writeln!(text, "{} records fail today's rules and have no dead letter.", verification.failing)?;
    }
    if verification.uncommitted > 0 {
        writeln!(
            text,
            "{} of the missing records are past the committed offsets: the pipeline has not got to them.",
            verification.uncommitted
        )?;
    }
    let verdict = if verification.passes(pipeline.delivery) {
        "The targets are right."
    } else {
        "The targets are NOT what the rules give."
    };
    writeln!(text, "{verdict}").map(|()| text)
}
