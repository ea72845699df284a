//! `weir top`: a running pipeline, live in the terminal.

mod history;
mod view;

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Context;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::{DefaultTerminal, buffer::Buffer, layout::Rect, widgets::Widget};
use weir_engine::metrics::Snapshot;

use history::History;
use view::View;

use crate::exit::{Exit, Outcome};
use crate::terminal;

const REFRESH_GAP: Duration = Duration::from_secs(1);
const ANSWER_TIME_MAX: Duration = Duration::from_secs(3);
/// Room for a hundred thousand partitions.
const ANSWER_BYTES_MAX: u64 = 64 << 20;
const PRINTED_WIDTH: u16 = 132;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the pipeline serves HTTP: its `http.listen`
    #[arg(default_value = "http://127.0.0.1:9464")]
    url: String,
    /// Print one view and exit, as when the output is not a terminal
    #[arg(long)]
    once: bool,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let scheme = if arguments.url.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}/status", arguments.url.trim_end_matches('/'));
    let mut history = History::new(fetch(&url)?);
    if arguments.once || !std::io::stdout().is_terminal() {
        // A rate takes two readings.
        std::thread::sleep(REFRESH_GAP);
        history.push(fetch(&url)?);
        terminal::print(as_text(View { history: &history, lost: None, skipped_partitions: 0 }))?;
        return Ok(Exit::Done);
    }
    let shown =
        ratatui::try_init().map_err(anyhow::Error::from).and_then(|mut screen| watch(&mut screen, &url, history));
    ratatui::restore();
    shown.map(|()| Exit::Done)
}

fn fetch(url: &str) -> anyhow::Result<Snapshot> {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().timeout_global(Some(ANSWER_TIME_MAX)).proxy(None).build().into();
    let read = || -> anyhow::Result<Snapshot> {
        anyhow::ensure!(url.starts_with("http://"), "Weir serves plain HTTP");
        Ok(serde_json::from_slice(
            &agent.get(url).call()?.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec()?,
        )?)
    };
    read().with_context(|| format!("no pipeline answers at {url:?}; give the address that `http.listen` names"))
}

fn watch(screen: &mut DefaultTerminal, url: &str, mut history: History) -> anyhow::Result<()> {
    let (mut lost, mut skipped_partitions, mut next_fetch) = (None, 0, Instant::now() + REFRESH_GAP);
    loop {
        screen.draw(|frame| {
            frame.render_widget(View { history: &history, lost: lost.as_deref(), skipped_partitions }, frame.area())
        })?;
        if !event::poll(next_fetch.saturating_duration_since(Instant::now()))? {
            lost = fetch(url).map(|snapshot| history.push(snapshot)).err().map(|error| format!("{error:#}"));
            next_fetch = Instant::now() + REFRESH_GAP;
        } else if let Event::Key(key) = event::read()? {
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                KeyCode::Down | KeyCode::Char('j') => {
                    skipped_partitions = (skipped_partitions + 1).min(history.latest.partitions.len().saturating_sub(1))
                }
                KeyCode::Up | KeyCode::Char('k') => skipped_partitions = skipped_partitions.saturating_sub(1),
                _ => {}
            }
        }
    }
}

fn as_text(view: View<'_>) -> String {
    let area = Rect::new(0, 0, PRINTED_WIDTH, view.full_height(PRINTED_WIDTH));
    let mut buffer = Buffer::empty(area);
    view.render(area, &mut buffer);
    let lines = buffer
        .content
        .chunks(PRINTED_WIDTH.into())
        .map(|cells| cells.iter().map(|cell| cell.symbol()).collect::<String>());
    lines.map(|line| format!("{}\n", line.trim_end())).collect()
}
