//! The programs under test, what each can do, and how each is started.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::broker::Topics;
use crate::caches::{self, Kind};
use crate::check::Fidelity;
use crate::totals::WINDOW_MS;
use crate::workload::{Condition, Job, Workload};

#[derive(Clone, Copy, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    Weir,
    FranzGo,
    Rdkafka,
    Rskafka,
    Streams,
    MirrorMaker,
    Streamforge,
    Floor,
}

impl Contender {
    pub fn title(self) -> &'static str {
        match self {
            Self::Weir => "Weir",
            Self::FranzGo => "franz-go loop",
            Self::Rdkafka => "rdkafka loop",
            Self::Rskafka => "rskafka loop",
            Self::Streams => "Kafka Streams",
            Self::MirrorMaker => "MirrorMaker 2",
            Self::Streamforge => "StreamForge",
            Self::Floor => "Floor",
        }
    }

    pub fn can_run(self, workload: &Workload) -> bool {
        let is_main = workload.group == "main";
        match self {
            Self::Weir => true,
            _ if workload.job == Job::Windows => self == Self::Streams,
            _ if matches!(workload.condition, Condition::Forward(_)) => false,
            // The loop that asks Redis once for each record.
            _ if workload.group == "caches" => {
                self == Self::Rdkafka && workload.condition == Condition::Lookup(Kind::Redis)
            }
            // Scaling compares Weir with itself.
            Self::FranzGo | Self::Rdkafka => workload.group != "scaling",
            // It takes two connections for each partition, and keeps each record in its partition.
            Self::Rskafka => {
                (is_main || workload.group == "width")
                    && matches!(workload.condition, Condition::Default | Condition::TrustedJson | Condition::Epoll)
                    && !matches!(workload.job, Job::Routes | Job::Rekey)
                    && workload.source.partitions <= 8
            }
            // The Java client sets the mark for the size of compressed output.
            Self::Streams => is_main || !["none", "lz4"].contains(&workload.source.codec),
            Self::MirrorMaker => is_main && workload.job == Job::Copy,
            // Its rules cannot remove a member.
            Self::Streamforge => is_main && workload.job != Job::Redact,
            // It reads a batch at a time, so small batches would measure its system calls.
            Self::Floor => {
                workload.group != "scaling"
                    && workload.condition == Condition::Default
                    && !matches!(workload.job, Job::Routes | Job::Rekey)
                    && workload.source.batch_records_max > 1
            }
        }
    }

    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Weir | Self::Floor)
    }

    pub fn is_jvm(self) -> bool {
        matches!(self, Self::Streams | Self::MirrorMaker)
    }

    pub fn fidelity(self) -> Fidelity {
        if matches!(self, Self::Streams | Self::Streamforge) { Fidelity::SameJson } else { Fidelity::Exact }
    }
}

/// One run of one contender on one workload.
pub struct Trial<'a> {
    pub contender: Contender,
    pub program: &'a Path,
    pub workload: &'a Workload,
    pub brokers: String,
    pub ca_file: Option<PathBuf>,
    pub redis: Option<String>,
    pub group: String,
    pub source: &'a Topics,
    pub targets: Topics,
    /// For configuration, logs and whatever the contender leaves behind.
    pub directory: PathBuf,
    pub cpus: Vec<usize>,
}

impl Trial<'_> {
    pub fn command(&self) -> Result<Command> {
        let mut command = if self.contender.is_jvm() { self.java() } else { Command::new(self.program) };
        match self.contender {
            Contender::Weir => {
                let subcommand = if self.workload.condition == Condition::Lines { "try" } else { "run" };
                command.arg(subcommand).arg(self.file("weir.toml", self.weir_config())?)
            }
            Contender::FranzGo | Contender::Rdkafka | Contender::Rskafka => command.arg(self.peer_settings()),
            Contender::Floor => command.args::<&[&str], _>(match self.workload.job {
                Job::Copy => &[],
                Job::Header => &["--filter"],
                _ => &["--filter", "--scan"],
            }),
            Contender::Streams => command.arg("StreamsPeer").arg(self.peer_settings()),
            Contender::MirrorMaker => command
                .arg("org.apache.kafka.connect.cli.ConnectStandalone")
                .arg(self.file("worker.properties", self.fill_in(include_str!("../peers/java/worker.properties")))?)
                .arg(self.file("mirror.properties", self.fill_in(include_str!("../peers/java/mirror.properties")))?),
            Contender::Streamforge => command
                .env("CONFIG_FILE", self.file("streamforge.json", self.streamforge_config())?)
                .env("RUST_LOG", "error"),
        };
        command.current_dir(&self.directory);
        Ok(command)
    }

    pub fn log(&self) -> PathBuf {
        self.directory.join("log")
    }

    pub fn file(&self, name: &str, content: String) -> Result<PathBuf> {
        let path = self.directory.join(name);
        fs::write(&path, content)?;
        Ok(path)
    }

    fn java(&self) -> Command {
        let mut java = Command::new("java");
        // A compiler thread that ended would take its CPU time out of sight.
        java.args([
            "-Xms2g",
            "-Xmx2g",
            "-XX:+UseParallelGC",
            "-XX:+UseCompactObjectHeaders",
            "-XX:-UseDynamicNumberOfCompilerThreads",
            "-cp",
        ]);
        java.arg(format!("{0}:{0}/*", self.program.display()));
        java
    }

    /// Nothing is tuned: it holds the job, and the one setting that the workload is about.
    pub fn weir_config(&self) -> String {
        let (cache, lookup) = match self.workload.condition {
            Condition::Lookup(kind) => caches::config(kind, self),
            _ => Default::default(),
        };
        let filter = format!("when = \"{lookup}$region == 'eu' and $total >= 100\"\n");
        let only = |condition, text| if self.workload.condition == condition { text } else { "" };
        let mut config = format!("name = {:?}\n", self.group);
        config += only(Condition::ExactlyOnce, "delivery = \"exactly_once\"\n");
        config += &format!("\n[clusters.local]\nbrokers = [{:?}]\n", self.brokers);
        if let Some(file) = &self.ca_file {
            config += &format!("tls = {{ ca_file = {file:?} }}\n");
        }
        config += &format!("\n[source]\ntopics = {:?}\n", self.source.names);
        config += only(Condition::TrustedJson, "json = \"trusted\"\n");
        config += only(Condition::Epoll, "\n[engine]\nruntime = \"epoll\"\n");
        config += only(Condition::TwoWorkers, "\n[engine]\ncores = 2\n");
        config += &cache;
        for (shop, topic) in self.targets.names.iter().enumerate() {
            config += &format!("\n[[routes]]\ntopic = {topic:?}\n");
            config += &match self.workload.job {
                Job::Copy => String::new(),
                Job::Header => "when = \"header('tier') == 'gold'\"\n".into(),
                Job::Filter => filter.clone(),
                Job::Redact => format!("{filter}transform = \"set $customer.email = sha256(.); remove $card\"\n"),
                Job::Routes => format!("when = \"$shop == {shop}\"\n"),
                Job::Windows => format!(
                    "aggregate = {{ window = '{WINDOW_MS}ms', grace = '0s', group_by.shop = '$shop', \
                     metrics = {{ orders = 'count()', gross = 'sum($total)', largest = 'max($total)' }} }}\n"
                ),
                Job::Rekey => "transform = \"set key = $customer.id\"\n".into(),
            };
        }
        config
    }

    fn peer_settings(&self) -> String {
        let condition = self.workload.condition;
        let settings = json!({
            "brokers": self.brokers,
            "ca_file": self.ca_file,
            "redis": self.redis,
            "source": self.source.names[0],
            "partitions": self.source.partitions,
            "targets": self.targets.names,
            "group": self.group,
            "job": self.workload.job,
            "window_ms": WINDOW_MS,
            "codec": self.workload.source.codec,
            "validate": condition != Condition::TrustedJson,
            "exactly_once": condition == Condition::ExactlyOnce,
            "lines": condition == Condition::Lines,
            "linger_ms": if condition == Condition::FixedRate { 0 } else { 20 },
            "fetch_bytes": if condition == Condition::SlowLink { 4 << 20 } else { 1 << 20 },
        });
        settings.to_string()
    }

    fn fill_in(&self, properties: &str) -> String {
        let properties = properties.replace("{brokers}", &self.brokers).replace("{group}", &self.group);
        properties.replace("{source}", &self.source.names[0]).replace("{codec}", self.workload.source.codec)
    }

    fn streamforge_config(&self) -> String {
        let mut config = json!({
            "appid": self.group,
            "bootstrap": self.brokers,
            "input": self.source.names[0],
            "offset": "earliest",
            // Ten sends at once for each: its whole batch of 100.
            "threads": 10,
            // At least once, like the others. Its default can lose records.
            "commit_strategy": { "manual_commit": true },
            "retry": { "max_attempts": 1, "initial_delay_ms": 100, "max_delay_ms": 30_000, "multiplier": 2.0, "jitter": 0.1 },
            "observability": { "metrics_enabled": false, "lag_monitoring_enabled": false },
            "consumer_properties": {
                "fetch.wait.max.ms": "50",
                "fetch.queue.backoff.ms": "10",
                "queued.max.messages.kbytes": "16384",
            },
            // It waits for each batch of 100, so the default linger of 5 ms would cap it at 20,000 a second.
            "producer_properties": {
                "linger.ms": "1",
                "socket.nagle.disable": "true",
                "compression.type": self.workload.source.codec,
            },
        });
        let output = &self.targets.names[0];
        let routing =
            |filter| json!({ "routing_type": "filter", "destinations": [{ "output": output, "filter": filter }] });
        match self.workload.job {
            Job::Header => config["routing"] = routing("HEADER:tier,==,gold"),
            Job::Filter => config["routing"] = routing("AND:/region,==,eu:/total,>=,100"),
            _ => config["output"] = json!(output),
        }
        config.to_string()
    }
}
