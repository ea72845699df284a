//! The one Kafka broker, and the topics on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures::executor::block_on;
use local_kafka::{Cluster, Listener, Options, Port};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication, TopicResult};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::build::run;
use crate::slow_link;
use crate::workload::{Condition, Workload};

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Broker {
    admin: AdminClient<DefaultClientContext>,
    observer: BaseConsumer,
    cluster: Cluster,
    slow_port: Port,
    certificate: PathBuf,
}

/// Topics with the same number of partitions.
pub struct Topics {
    pub names: Vec<String>,
    pub partitions: usize,
}

impl Topics {
    pub fn at(&self, offset: Offset) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for name in &self.names {
            (0..self.partitions as i32).try_for_each(|partition| list.add_partition_offset(name, partition, offset))?;
        }
        Ok(list)
    }
}

impl Broker {
    /// The broker runs on the caller's CPUs.
    pub fn start(workloads: &[Workload], scratch: &Path) -> Result<Self> {
        let slow_port = Port::free()?;
        let certificate = scratch.join("certificate.pem");
        let mut options = Options::default()
            .full_speed()
            .temporary_in(tempfile::env::temp_dir())
            .listener(Listener::new("SLOW", "PLAINTEXT").advertised_ports([slow_port.number()]))
            // The kernel sizes socket buffers better than Kafka's fixed 100 KiB.
            .property("socket.send.buffer.bytes", -1)
            .property("socket.receive.buffer.bytes", -1)
            // The data is in memory, so deleted topics must go soon.
            .property("log.initial.task.delay.ms", 0)
            .property("log.segment.delete.delay.ms", 500)
            .property("log.retention.check.interval.ms", 2000);
        if workloads.iter().any(|workload| workload.condition == Condition::Tls) {
            let keystore = make_keystore(&certificate)?;
            options = options.listener(Listener::new("TLS", "SSL"));
            options =
                options.property("ssl.keystore.type", "PEM").property("ssl.keystore.location", keystore.display());
        }
        let cluster = options.start()?;
        slow_link::serve(&slow_port.address(), cluster.address(1, "SLOW"))?;
        let client = client_config(&cluster);
        let observer = client.clone().set("isolation.level", "read_uncommitted").create()?;
        Ok(Self { admin: client.create()?, observer, cluster, slow_port, certificate })
    }

    /// Where a contender connects, and the certificate that it must trust there.
    pub fn entrance(&self, condition: Condition) -> (String, Option<PathBuf>) {
        match condition {
            Condition::Tls => (self.cluster.address(1, "TLS"), Some(self.certificate.clone())),
            Condition::SlowLink => (self.slow_port.address(), None),
            _ => (self.address(), None),
        }
    }

    pub fn address(&self) -> String {
        self.cluster.bootstrap()
    }

    /// A folder that goes with the broker.
    pub fn directory(&self) -> &Path {
        self.cluster.directory()
    }

    pub fn client_config(&self) -> ClientConfig {
        client_config(&self.cluster)
    }

    /// Returns once every partition has a leader.
    pub fn create(&self, topics: &Topics, settings: &[(&str, &str)]) -> Result<()> {
        let new = |name| NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, topics.partitions as i32, TopicReplication::Fixed(1))
        };
        let new_topics: Vec<_> = topics.names.iter().map(|name| new(name)).collect();
        ensure_all(block_on(self.admin.create_topics(&new_topics, &admin_options()))?)?;
        let deadline = Instant::now() + TIMEOUT;
        // librdkafka remembers that a topic was unknown until it is asked for metadata.
        while let Err(error) = self.observer.fetch_metadata(None, TIMEOUT).map(|_| self.record_count(topics))? {
            ensure!(Instant::now() < deadline, "new topics got no leaders: {error}");
            sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    pub fn delete(&self, topics: &Topics) -> Result<()> {
        let names: Vec<_> = topics.names.iter().map(String::as_str).collect();
        ensure_all(block_on(self.admin.delete_topics(&names, &admin_options()))?)
    }

    /// The sum of the end offsets, which counts transaction markers too.
    pub fn record_count(&self, topics: &Topics) -> Result<usize> {
        let ends = self.observer.offsets_for_times(topics.at(Offset::End)?, TIMEOUT)?;
        let counts = ends.elements().into_iter().map(|end| match end.error().map(|()| end.offset())? {
            Offset::Offset(offset) => Ok(offset as usize),
            other => Err(anyhow!("{} has no end offset, but {other:?}", end.topic())),
        });
        counts.sum()
    }

    /// The log files of every partition.
    pub fn segments(&self, topics: &Topics) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for name in &topics.names {
            for partition in 0..topics.partitions {
                for file in fs::read_dir(self.cluster.data_directory(1).join(format!("{name}-{partition}")))? {
                    files.push(file?.path());
                }
            }
        }
        files.retain(|file| file.extension().is_some_and(|extension| extension == "log"));
        Ok(files)
    }

    pub fn stored_bytes(&self, topics: &Topics) -> Result<u64> {
        self.segments(topics)?.iter().map(|segment| Ok(segment.metadata()?.len())).sum()
    }
}

fn client_config(cluster: &Cluster) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.bootstrap()).set("socket.nagle.disable", "true");
    config.set_log_level(RDKafkaLogLevel::Critical);
    config
}

fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}

fn ensure_all(results: Vec<TopicResult>) -> Result<()> {
    results.into_iter().try_for_each(|result| result.map(drop).map_err(|(topic, code)| anyhow!("{topic}: {code}")))
}

/// Writes a self-signed certificate for 127.0.0.1, and gives the file that holds it with its key.
fn make_keystore(certificate: &Path) -> Result<PathBuf> {
    let keystore = certificate.with_file_name("keystore.pem");
    let request = "req -config /dev/null -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=broker \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout";
    let mut openssl = Command::new("openssl");
    run(openssl.args(request.split(' ')).arg(&keystore).arg("-out").arg(certificate), "the openssl program")?;
    fs::write(&keystore, [fs::read(&keystore)?, fs::read(certificate)?].concat())?;
    Ok(keystore)
}
