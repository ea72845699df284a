//! `weir test`: runs a config's `[[tests]]` through its rules.

mod compare;
mod json_diff;

use std::path::PathBuf;

use weir_config::{Pipeline, Test};

use crate::exit::{Exit, Outcome, UsageError};
use crate::rehearsal::{Rehearsal, Verdict};
use crate::{envelope, terminal};
use compare::Actual;

#[derive(clap::Args)]
pub struct Arguments {
    /// A Weir TOML file with [[tests]]
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let pipeline = super::announce(weir_config::load_rules(&arguments.file))?;
    if pipeline.tests.is_empty() {
        let file = &arguments.file;
        return Err(UsageError(format!("{file:?} has no [[tests]]; `weir init` prints a config with two")).into());
    }
    let mut rehearsal = Rehearsal::new(&pipeline);
    let mut failed = 0;
    for test in &pipeline.tests {
        let differences = run_test(&pipeline, &mut rehearsal, test);
        failed += usize::from(!differences.is_empty());
        let verdict = if differences.is_empty() { "ok    " } else { "FAILED" };
        let details: String =
            differences.iter().map(|line| format!("       {}\n", terminal::printable(line))).collect();
        terminal::print(format_args!("{verdict} {}\n{details}", test.name))?;
    }
    terminal::print(format_args!("\n{} passed, {failed} failed\n", pipeline.tests.len() - failed))?;
    rehearsal.warn_of_unmatched_statements();
    Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
}

/// The lines that show how the result differs from what is expected.
fn run_test(pipeline: &Pipeline, rehearsal: &mut Rehearsal, test: &Test) -> Vec<String> {
    let mut actual = Vec::new();
    rehearsal.use_caches(weir_engine::Caches::detached(pipeline), &test.caches, test.now_ms);
    let mut observe = |route, verdict: Verdict| actual.push(Actual::new(route, &verdict));
    for (offset, input) in (0..).zip(&test.inputs) {
        let bare = envelope::bare_record(envelope::default_topic(pipeline), offset);
        envelope::with_record(input, &bare, |record| rehearsal.route(record, test.now_ms, &mut observe));
    }
    rehearsal.close_windows(test.now_ms, observe);
    compare::all(pipeline, &test.output, actual)
}
