//! The main workloads as an SVG bar chart: a panel for each, with its own scale.

use crate::contender::Contender;
use crate::results::{Field, Results};
use crate::workload::{self, Job};

const PANEL_WIDTH: usize = 440;
const PANEL_HEIGHT: usize = 160;
const TOP: usize = 56;
const LABEL_WIDTH: usize = 120;
const BAR_WIDTH_MAX: f64 = 250.0;
const ROW_HEIGHT: usize = 18;

pub fn render(results: &Results) -> String {
    let mut panels = String::new();
    let mut height = TOP;
    for workload in workload::all().into_iter().filter(|workload| workload.group == "main") {
        let Some(field) = results.workloads.get(&workload.name) else { continue };
        let (row, job) = match workload.job {
            Job::Copy => (0, "Copy"),
            Job::Header => (1, "Header filter"),
            Job::Filter => (2, "JSON filter"),
            _ => (3, "JSON filter and redaction"),
        };
        let (column, codec) = if workload.source.codec == "none" { (0, "uncompressed") } else { (1, "lz4") };
        let (x, y) = (column * PANEL_WIDTH, TOP + row * PANEL_HEIGHT);
        panels += &format!("<g transform=\"translate({x} {y})\">\n{}</g>\n", panel(&format!("{job}, {codec}"), field));
        height = height.max(y + PANEL_HEIGHT);
    }
    let width = 2 * PANEL_WIDTH;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="16" y="26" font-size="17" font-weight="bold">Thousand records per CPU-second</text>
<text x="16" y="44" fill="#59636e">1 KB JSON records through real Kafka. More is better; each panel has its own scale.</text>
{panels}</svg>
"##
    )
}

fn panel(title: &str, field: &Field) -> String {
    let rates = field.0.keys().filter_map(|&contender| Some((contender, 1e6 / field.cpu_ns(contender)?)));
    let mut rates: Vec<_> = rates.filter(|&(contender, _)| contender != Contender::Floor).collect();
    rates.sort_by(|a, b| b.1.total_cmp(&a.1));
    let lead = field.lead().map(|lead| format!(": {lead:.1}× the best peer")).unwrap_or_default();
    let mut panel = format!("<text x=\"16\" y=\"16\" font-size=\"13\" font-weight=\"bold\">{title}{lead}</text>\n");
    for (row, (contender, rate)) in rates.iter().enumerate() {
        let top = 26 + row * ROW_HEIGHT;
        let (baseline, width) = (top + 11, rate / rates[0].1 * BAR_WIDTH_MAX);
        let colour = if contender.is_peer() { "#afb8c1" } else { "#0969da" };
        panel += &format!(
            "<text x=\"16\" y=\"{baseline}\">{}</text>\
             <rect x=\"{LABEL_WIDTH}\" y=\"{top}\" width=\"{width:.1}\" height=\"14\" fill=\"{colour}\"/>\
             <text x=\"{:.1}\" y=\"{baseline}\">{rate:.0}</text>\n",
            contender.title(),
            LABEL_WIDTH as f64 + width + 5.0,
        );
    }
    panel
}
