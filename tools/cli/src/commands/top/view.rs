//! Lays a reading out on the screen: what is wrong first, then routes, cores and partitions.

use std::cmp::Reverse;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{self, Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row, Table, Widget, Wrap};

use super::history::{Counter, History};

const SPARKLINE: (&str, Constraint) = ("", Length(20));

pub struct View<'a> {
    pub history: &'a History,
    /// Why the latest reading failed, if it did.
    pub lost: Option<&'a str>,
    pub skipped_partitions: usize,
}

/// Names come from a config and a network, and a terminal obeys control characters.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn count(number: Option<i64>) -> String {
    number.map_or("-".into(), |number| HumanCount(number.max(0).cast_unsigned()).to_string())
}

fn age(milliseconds: i64) -> String {
    match milliseconds.max(0).cast_unsigned() {
        short @ ..60_000 => format!("{:.1}s", short as f64 / 1000.0),
        long => format!("{:#}", HumanDuration(Duration::from_millis(long))),
    }
}

fn table<'a, const N: usize>(columns: [(&'a str, Constraint); N], rows: impl Iterator<Item = Row<'a>>) -> Table<'a> {
    Table::new(rows, columns.map(|(_, width)| width))
        .header(Row::new(columns.map(|(title, _)| title)).bold().underlined())
}

impl View<'_> {
    fn rate(&self, counter: &Counter) -> String {
        count(self.history.rate(counter).map(|rate| rate.round() as i64))
    }

    fn headlines(&self) -> Vec<Line<'static>> {
        let status = &self.history.latest;
        let (state, colour) = match (self.lost, status.problems.iter().any(|problem| problem.grave)) {
            (Some(_), _) => ("NOT ANSWERING".into(), Color::Red),
            (None, true) => ("OUTAGE".into(), Color::Red),
            (None, false) => (plain(&status.phase), if status.ready { Color::Green } else { Color::Yellow }),
        };
        let figures = format!(
            "  {} records/s  {}/s  lag {} records, {}  memory {} of {}",
            self.rate(&Counter::Records),
            HumanBytes(self.history.rate(&Counter::Bytes).unwrap_or(0.0) as u64),
            count(Some(status.partitions.iter().filter_map(|shown| shown.lag_records).sum())),
            age(status.partitions.iter().map(|shown| shown.lag_ms).max().unwrap_or(0)),
            HumanBytes(status.cores.iter().map(|core| core.memory_bytes as u64).sum()),
            HumanBytes(status.memory_budget_bytes as u64),
        );
        let title =
            Line::from(vec![plain(&status.name).bold(), Span::raw("  "), state.fg(colour).bold(), Span::raw(figures)]);
        let problems = status.problems.iter().map(|problem| {
            let time =
                problem.since_ms.map_or("failed".into(), |since| format!("failing for {}", age(status.at_ms - since)));
            let text = plain(&format!("{} {time}: {}", problem.subject, problem.cause));
            Line::from(text).fg(if problem.grave { Color::Red } else { Color::Yellow })
        });
        [title].into_iter().chain(self.lost.map(|error| Line::from(plain(error)).red())).chain(problems).collect()
    }

    fn routes(&self) -> Table<'static> {
        let rows = self.history.latest.routes.iter().map(|route| {
            let counter = Counter::Route(route.name.clone());
            let [delivered, filtered, bad] =
                [route.delivered, route.filtered, route.bad].map(|number| HumanCount(number).to_string());
            let (state, colour) = if route.error.is_some() { ("FAILING", Color::Red) } else { ("ok", Color::Reset) };
            let (name, topic, tier) = (plain(&route.name), plain(&route.topic), plain(&route.tier));
            Row::new([
                name,
                state.into(),
                topic,
                tier,
                self.rate(&counter),
                self.history.sparkline(&counter),
                delivered,
                filtered,
                bad,
            ])
            .fg(colour)
        });
        let columns = [
            ("ROUTE", Fill(1)),
            ("STATE", Length(7)),
            ("TOPIC", Fill(2)),
            ("TIER", Length(8)),
            ("RECORDS/S", Length(9)),
            SPARKLINE,
            ("DELIVERED", Length(13)),
            ("FILTERED", Length(13)),
            ("BAD", Length(7)),
        ];
        table(columns, rows)
    }

    fn cores(&self) -> Table<'static> {
        let status = &self.history.latest;
        let rows = status.cores.iter().map(|core| {
            let (counter, partitions) =
                (Counter::Core(core.cpu), status.partitions.iter().filter(|shown| shown.cpu == core.cpu).count());
            let memory = HumanBytes(core.memory_bytes as u64).to_string();
            Row::new([
                core.cpu.to_string(),
                partitions.to_string(),
                self.rate(&counter),
                self.history.sparkline(&counter),
                memory,
            ])
        });
        table(
            [("CPU", Length(4)), ("PARTITIONS", Length(10)), ("RECORDS/S", Length(9)), SPARKLINE, ("MEMORY", Fill(1))],
            rows,
        )
    }

    fn partitions(&self) -> Table<'static> {
        let mut partitions: Vec<_> = self.history.latest.partitions.iter().collect();
        partitions.sort_by_key(|shown| Reverse(shown.lag_records));
        let rows = partitions.into_iter().skip(self.skipped_partitions).map(|shown| {
            let counter = Counter::Partition(shown.topic.clone(), shown.partition);
            let [safe, end, lag] = [shown.safe, shown.high_watermark, shown.lag_records].map(count);
            let name = plain(&format!("{}/{}", shown.topic, shown.partition));
            Row::new([
                name,
                shown.cpu.to_string(),
                self.rate(&counter),
                self.history.sparkline(&counter),
                lag,
                age(shown.lag_ms),
                safe,
                end,
            ])
        });
        let columns = [
            ("PARTITION", Fill(1)),
            ("CPU", Length(4)),
            ("RECORDS/S", Length(9)),
            SPARKLINE,
            ("LAG", Length(13)),
            ("AGE", Length(6)),
            ("SAFE OFFSET", Length(15)),
            ("LOG END", Length(15)),
        ];
        table(columns, rows)
    }

    /// The lines that each part needs, top to bottom.
    fn heights(&self, width: u16) -> [u16; 4] {
        let status = &self.history.latest;
        // Wrapping at words leaves the ends of lines empty.
        let wrapped = self.headlines().iter().map(|line| line.width().div_ceil(usize::from(width.max(24)) - 12)).sum();
        [wrapped, status.routes.len() + 1, status.cores.len() + 1, status.partitions.len() + 1]
            .map(|lines| lines.min(10_000) as u16)
    }

    pub fn full_height(&self, width: u16) -> u16 {
        self.heights(width).iter().sum::<u16>() + 3
    }
}

impl Widget for View<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let [headlines, routes, cores, _] = self.heights(area.width).map(Length);
        let [headlines, routes, cores, partitions] =
            Layout::vertical([headlines, routes, cores, Fill(1)]).spacing(1).areas(area);
        Paragraph::new(self.headlines()).wrap(Wrap { trim: true }).render(headlines, buffer);
        self.routes().render(routes, buffer);
        self.cores().render(cores, buffer);
        self.partitions().render(partitions, buffer);
    }
}
