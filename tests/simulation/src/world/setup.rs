//! The shape of a world: its clusters, its pipeline and its workload.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use weir_config::{Cores, Pipeline};

use super::routes::{Route, Rule, route_name};
use crate::kafka::{Cluster, Profile};
use crate::runtime::millis;

pub const PIPELINE: &str = "pipeline";
pub const SOURCE: &str = "orders";
pub const DEAD_LETTERS: &str = "pipeline.dlq";
pub const CHECKPOINTS: &str = "pipeline.checkpoints";

#[derive(Clone, Debug)]
pub struct Setup {
    pub source: Profile,
    /// With none, routes write to the source's cluster.
    pub target: Option<Profile>,
    pub brokers: i32,
    pub partitions: i32,
    pub routes: Vec<Route>,
    /// Whether a last route aggregates.
    pub has_windows: bool,
    pub exactly_once: bool,
    pub cores: usize,
    pub memory_bytes: usize,
    pub static_members: bool,
    /// Whether instances say that they are in broker 0's rack.
    pub has_rack: bool,
    pub resumes_after_gaps: bool,
    /// Whether routes have `on_outage = "dlq"`.
    pub diverts_in_outages: bool,
    pub latency_max: Duration,
    pub replication_lag: Duration,
    /// The share of random records that a strict target finds too large.
    pub large_share: f32,
    /// The share of random batches that are written in transactions.
    pub transactional_share: f32,
    /// Has the last word on each instance's pipeline.
    pub adjust: fn(&mut Pipeline),
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            source: Profile::Kafka4_3,
            target: Some(Profile::Kafka4_3),
            brokers: 3,
            partitions: 2,
            routes: vec![Route::new(Rule::Mirror)],
            has_windows: false,
            exactly_once: false,
            cores: 1,
            memory_bytes: 256 << 20,
            static_members: false,
            has_rack: false,
            resumes_after_gaps: false,
            diverts_in_outages: false,
            latency_max: millis(2),
            replication_lag: millis(5),
            large_share: 0.0,
            transactional_share: 0.0,
            adjust: |_| {},
        }
    }
}

impl Setup {
    pub fn random(random: &mut Rng) -> Self {
        let profile = |random: &mut Rng| random.choice(Profile::WITH_TRANSACTIONS).unwrap();
        let (cores, exactly_once) = (random.usize(1..=3), random.bool());
        Self {
            source: profile(random),
            target: random.bool().then(|| profile(random)),
            brokers: random.i32(2..=3),
            partitions: random.i32(1..=5),
            routes: (0..random.u8(1..=3)).map(|_| Route::random(random)).collect(),
            exactly_once,
            diverts_in_outages: !exactly_once && random.u8(..5) == 0,
            cores,
            memory_bytes: cores * random.choice([64 << 10, 512 << 10, 64 << 20]).unwrap(),
            static_members: random.u8(..5) == 0,
            has_rack: random.u8(..4) == 0,
            latency_max: millis(random.choice([1, 5, 40]).unwrap()),
            replication_lag: millis(random.choice([1, 10, 80]).unwrap()),
            large_share: random.choice([0.0, 0.02, 0.02, 0.2]).unwrap(),
            transactional_share: random.choice([0.0, 0.1, 0.5]).unwrap(),
            ..Self::default()
        }
    }

    /// The pipeline of the instance that stands in `slot`.
    pub(super) fn pipeline(&self, source: &Cluster, target: &Cluster, slot: usize) -> Pipeline {
        let delivery = if self.exactly_once { "exactly_once" } else { "at_least_once" };
        let on_gap = if self.resumes_after_gaps { "resume" } else { "halt" };
        let mut text = format!(
            "name = '{PIPELINE}'\ndelivery = '{delivery}'\n\
             [retry]\nbackoff = '50ms'\nmax_backoff = '1s'\n\
             [source]\ncluster = 'source'\ntopics = '{SOURCE}'\non_gap = '{on_gap}'\n\
             session_timeout = '9s'\nrefresh = '5s'\n"
        );
        if self.static_members {
            text += &format!("instance_id = 'slot-{slot}'\n");
        }
        text += &self.cluster_toml(source, self.source);
        if let Some(profile) = self.target {
            text += &self.cluster_toml(target, profile);
        }
        for (index, route) in self.routes.iter().enumerate() {
            text += &route.toml(&route_name(index), target.name());
            if self.diverts_in_outages {
                text += "on_outage = 'dlq'\n";
            }
        }
        if self.has_windows {
            text += &super::tally::route_toml(target.name());
        }
        let mut pipeline =
            weir_config::parse(&text, Path::new(""), &|_| None).unwrap_or_else(|error| panic!("{error}"));
        // A file may not ask for so little memory, but a budget must be small for a small workload to fill it.
        pipeline.engine.memory_bytes = self.memory_bytes;
        pipeline.engine.cores = Cores::List((0..self.cores).collect());
        (self.adjust)(&mut pipeline);
        pipeline
    }

    fn cluster_toml(&self, cluster: &Cluster, profile: Profile) -> String {
        let rack = if self.has_rack { "rack = 'rack-0'\n" } else { "" };
        let codecs = if profile == Profile::EventHubs { "codecs = ['gzip']\n" } else { "" };
        format!(
            "[clusters.{}]\nbrokers = {:?}\nrequest_timeout = '3s'\n{rack}{codecs}",
            cluster.name(),
            cluster.addresses()
        )
    }
}
