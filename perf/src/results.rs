//! What was measured, and its medians.

use std::collections::BTreeMap;
use std::fs;

use serde::{Deserialize, Serialize};

use crate::contender::Contender;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Run {
    /// User and system time of the whole process, for each input record, after warm-up.
    pub cpu_ns: f64,
    /// The same from the start of the process to its last record: a bound that no choice of window affects.
    pub cpu_ns_with_start_up: Option<f64>,
    /// Input records, by the wall clock.
    pub records_per_second: Option<f64>,
    pub peak_bytes: Option<u64>,
    /// Stored bytes for each record written.
    pub output_bytes: Option<f64>,
    /// The input records whose output was checked.
    pub records: usize,
    /// Added latency: p50, p99 and p99.9.
    pub latency_us: Option<[u64; 3]>,
}

/// One contender's runs on one workload.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Runs(pub Vec<Run>);

impl Runs {
    pub fn median(&self, figure: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        let figures = self.sorted(figure);
        Some((figures.get(figures.len() / 2)? + figures[(figures.len() - 1) / 2]) / 2.0)
    }

    /// From the lowest to the highest run, as a share of the median. One run has none.
    pub fn spread(&self, figure: impl Fn(&Run) -> Option<f64> + Copy) -> Option<f64> {
        match self.sorted(figure)[..] {
            [lowest, .., highest] => Some((highest - lowest) / self.median(figure)?),
            _ => None,
        }
    }

    pub fn cpu_ns(&self) -> Option<f64> {
        self.median(|run| Some(run.cpu_ns))
    }

    fn sorted(&self, figure: impl Fn(&Run) -> Option<f64>) -> Vec<f64> {
        let mut figures: Vec<_> = self.0.iter().filter_map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Field(pub BTreeMap<Contender, Runs>);

impl Field {
    pub fn cpu_ns(&self, contender: Contender) -> Option<f64> {
        self.0.get(&contender)?.cpu_ns()
    }

    /// The peer that used the least CPU, with its figure.
    pub fn best_peer(&self) -> Option<(Contender, f64)> {
        let peers = self.0.keys().filter(|contender| contender.is_peer());
        peers.filter_map(|&peer| Some((peer, self.cpu_ns(peer)?))).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Weir's records for each CPU-second, over the best peer's.
    pub fn lead(&self) -> Option<f64> {
        Some(self.best_peer()?.1 / self.cpu_ns(Contender::Weir)?)
    }
}

#[derive(Deserialize, Serialize)]
pub struct Results {
    pub machine: String,
    pub workloads: BTreeMap<String, Field>,
}

impl Results {
    pub fn new() -> Self {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let machine = format!("{}, Linux {}", model.map_or(std::env::consts::ARCH, |(_, name)| name), kernel.trim());
        Self { machine, workloads: BTreeMap::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(figures: &[f64]) -> Runs {
        Runs(figures.iter().map(|&cpu_ns| Run { cpu_ns, ..Run::default() }).collect())
    }

    #[test]
    fn medians_and_spreads_hold_for_any_number_of_runs() {
        let summary = |figures| (runs(figures).cpu_ns(), runs(figures).spread(|run| Some(run.cpu_ns)));
        assert_eq!(summary(&[]), (None, None));
        assert_eq!(summary(&[7.0]), (Some(7.0), None));
        assert_eq!(summary(&[6.0, 2.0]), (Some(4.0), Some(1.0)));
        assert_eq!(summary(&[9.0, 1.0, 4.0]), (Some(4.0), Some(2.0)));
    }

    #[test]
    fn the_lead_is_over_the_cheapest_peer() {
        let field = [(Contender::Weir, 100.0), (Contender::FranzGo, 900.0), (Contender::Rdkafka, 300.0)];
        assert_eq!(Field(field.map(|(contender, figure)| (contender, runs(&[figure]))).into()).lead(), Some(3.0));
    }
}
