//! Tells the service manager how the pipeline is doing. Without `NOTIFY_SOCKET`, nothing is sent.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use weir_engine::Status;
use weir_engine::metrics::Phase;

pub struct Notifier {
    watchdog: Option<Duration>,
    last_ping: Option<Instant>,
    is_ready: bool,
    is_stopping: bool,
    /// How many reloads had ended, well or badly, when the one under way began.
    reloading_after: Option<u64>,
    text: String,
}

impl Notifier {
    pub fn new() -> Self {
        Self {
            watchdog: sd_notify::watchdog_enabled(),
            last_ping: None,
            is_ready: false,
            is_stopping: false,
            reloading_after: None,
            text: String::new(),
        }
    }

    /// How often the watchdog wants to hear, with room to spare.
    pub fn ping_gap(&self) -> Option<Duration> {
        self.watchdog.map(|limit| limit / 4)
    }

    pub fn begin_reload(&mut self, status: &Status) {
        self.reloading_after = Some(status.reloads + status.reloads_failed);
        if std::mem::take(&mut self.is_ready) {
            send(&[NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()).collect::<Vec<_>>());
        }
    }

    pub fn update(&mut self, status: &Status) {
        self.reloading_after.take_if(|before| status.reloads + status.reloads_failed > *before);
        let text = status
            .unreadiness()
            .into_iter()
            .next()
            .unwrap_or_else(|| format!("running on {} partitions", status.partitions.len()));
        let mut states = Vec::new();
        if status.phase == Phase::Running
            && self.reloading_after.is_none()
            && !std::mem::replace(&mut self.is_ready, true)
        {
            states.push(NotifyState::Ready);
        }
        if matches!(status.phase, Phase::Stopping | Phase::Stopped) && !std::mem::replace(&mut self.is_stopping, true) {
            states.push(NotifyState::Stopping);
        }
        // An outage is no reason for a restart. A thread that has hung is.
        let is_due = self.ping_gap().is_some_and(|gap| self.last_ping.is_none_or(|last| last.elapsed() >= gap));
        if is_due && status.hung_thread().is_none() {
            self.last_ping = Some(Instant::now());
            states.push(NotifyState::Watchdog);
        }
        // A line break would start another assignment.
        let text = text.replace(char::is_control, " ");
        if text != self.text {
            self.text = text;
            states.push(NotifyState::Status(&self.text));
        }
        if !states.is_empty() {
            send(&states);
        }
    }
}

fn send(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify the service manager at NOTIFY_SOCKET: {error}");
    }
}
