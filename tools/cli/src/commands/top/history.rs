//! Rates, from one reading of the counters to the next.

use std::collections::{HashMap, VecDeque};

use weir_engine::metrics::Snapshot;

const READINGS_MAX: usize = 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Counter {
    Records,
    Bytes,
    Route(String),
    Partition(String, i32),
    Core(usize),
}

pub struct History {
    pub latest: Snapshot,
    /// Each counter's last value, and its rates per second, oldest first.
    counters: HashMap<Counter, (u64, VecDeque<f64>)>,
}

impl History {
    pub fn new(first: Snapshot) -> Self {
        let counters = counters(&first).map(|(counter, count)| (counter, (count, VecDeque::new()))).collect();
        Self { latest: first, counters }
    }

    pub fn push(&mut self, next: Snapshot) {
        let seconds = (next.at_ms - self.latest.at_ms) as f64 / 1000.0;
        if seconds > 0.0 {
            let mut known = std::mem::take(&mut self.counters);
            for (counter, count) in counters(&next) {
                let (before, mut rates) = known.remove(&counter).unwrap_or((count, VecDeque::new()));
                rates.push_back(count.saturating_sub(before) as f64 / seconds);
                rates.drain(..rates.len().saturating_sub(READINGS_MAX));
                self.counters.insert(counter, (count, rates));
            }
        }
        self.latest = next;
    }

    pub fn rate(&self, counter: &Counter) -> Option<f64> {
        self.counters.get(counter)?.1.back().copied()
    }

    pub fn sparkline(&self, counter: &Counter) -> String {
        const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let rates = || self.counters.get(counter).into_iter().flat_map(|(_, rates)| rates).copied();
        let top = rates().fold(1.0, f64::max);
        rates().map(|rate| BARS[(rate / top * 7.0).ceil() as usize]).collect()
    }
}

fn counters(snapshot: &Snapshot) -> impl Iterator<Item = (Counter, u64)> {
    let routes = snapshot.routes.iter().map(|route| (Counter::Route(route.name.clone()), route.delivered));
    let partitions = snapshot
        .partitions
        .iter()
        .map(|shown| (Counter::Partition(shown.topic.clone(), shown.partition), shown.records));
    let cores = snapshot.cores.iter().map(|core| (Counter::Core(core.cpu), core.records));
    [(Counter::Records, snapshot.source.records), (Counter::Bytes, snapshot.source.bytes)]
        .into_iter()
        .chain(routes)
        .chain(partitions)
        .chain(cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_per_second_and_a_restart_is_not_negative() {
        let reading = |at_ms, records| {
            let mut snapshot = Snapshot { at_ms, ..Snapshot::default() };
            snapshot.source.records = records;
            snapshot
        };
        let mut history = History::new(reading(0, 100));
        assert_eq!(history.rate(&Counter::Records), None);
        history.push(reading(2000, 800));
        assert_eq!(history.rate(&Counter::Records), Some(350.0));
        history.push(reading(3000, 5));
        assert_eq!(history.sparkline(&Counter::Records), "█▁");
    }
}
