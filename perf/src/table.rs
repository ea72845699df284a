//! The results as Markdown tables.

use crate::contender::Contender;
use crate::results::{Field, Results, Run, Runs};
use crate::workload;

type Cell = fn(&Runs) -> Option<String>;

pub fn render(results: &Results) -> String {
    let tables: [(&str, Cell); 6] = [
        ("Thousand input records per CPU-second (spread)", |runs| with_spread(runs, |run| Some(1e6 / run.cpu_ns))),
        ("The same over the whole run, start-up and warm-up included", |runs| {
            with_spread(runs, |run| Some(1e6 / run.cpu_ns_with_start_up?))
        }),
        ("Thousand input records per second of wall clock (spread)", |runs| {
            with_spread(runs, |run| Some(run.records_per_second? / 1e3))
        }),
        ("Peak resident MiB", |runs| Some((runs.0.iter().filter_map(|run| run.peak_bytes).max()? >> 20).to_string())),
        ("Stored bytes per record written", |runs| Some(format!("{:.0}", runs.median(|run| run.output_bytes)?))),
        ("Added latency in ms: p50 / p99 / p99.9", |runs| {
            let quantile = |index: usize| runs.median(|run| Some(run.latency_us?[index] as f64 / 1e3));
            Some(format!("{:.2} / {:.2} / {:.2}", quantile(0)?, quantile(1)?, quantile(2)?))
        }),
    ];
    let tables = tables.iter().enumerate().filter_map(|(index, &(title, cell))| {
        Some(format!("\n### {title}\n\n{}", align(&rows(results, cell, index == 0)?)))
    });
    format!("{}\n{}", results.machine, tables.collect::<String>())
}

fn with_spread(runs: &Runs, figure: fn(&Run) -> Option<f64>) -> Option<String> {
    let median = runs.median(figure)?;
    let spread = runs.spread(figure).map(|spread| format!(" ({:.0}%)", spread * 100.0)).unwrap_or_default();
    Some(format!("{median:.*}{spread}", if median < 10.0 { 2 } else { 0 }))
}

/// A heading and a row for each workload, without the rows and columns that would be empty.
fn rows(results: &Results, cell: Cell, shows_lead: bool) -> Option<Vec<Vec<String>>> {
    let text = |field: &Field, contender: &Contender| field.0.get(contender).and_then(cell);
    let mut columns: Vec<Contender> = clap::ValueEnum::value_variants().to_vec();
    columns.retain(|contender| results.workloads.values().any(|field| text(field, contender).is_some()));
    let mut heading = vec!["Workload".to_owned()];
    heading.extend(columns.iter().map(|contender| contender.title().to_owned()));
    heading.extend(shows_lead.then(|| "Weir ÷ best peer".to_owned()));

    let mut rows = vec![heading];
    let mut workloads = workload::all();
    workloads.sort_by_key(|workload| workload.group != "main");
    for workload in workloads {
        let Some(field) = results.workloads.get(&workload.name) else { continue };
        if columns.iter().any(|contender| text(field, contender).is_some()) {
            let mut row = vec![workload.name];
            row.extend(columns.iter().map(|contender| text(field, contender).unwrap_or_default()));
            row.extend(shows_lead.then(|| field.lead().map(|lead| format!("{lead:.2}")).unwrap_or_default()));
            rows.push(row);
        }
    }
    (rows.len() > 1).then_some(rows)
}

fn align(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let line = |cell: &dyn Fn(usize) -> String| {
        format!("| {} |\n", (0..rows[0].len()).map(cell).collect::<Vec<_>>().join(" | "))
    };
    let row = |row: &Vec<String>| {
        line(&|column| match column {
            0 => format!("{:1$}", row[0], width(0)),
            _ => format!("{:>1$}", row[column], width(column)),
        })
    };
    let rule = line(&|column| "-".repeat(width(column) - 1) + if column == 0 { "-" } else { ":" });
    [row(&rows[0]), rule].into_iter().chain(rows[1..].iter().map(row)).collect()
}
