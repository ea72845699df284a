//! Brokers. Starting one takes seconds, so most tests share a few and keep apart by their topics' names.

use std::ops::Deref;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use local_kafka::{Cluster, Options};
use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;

use crate::{Topic, eventually, retry};

/// For one try of a call that is retried.
pub(crate) const CALL_TIME: Duration = Duration::from_secs(15);

/// A cluster, seen through librdkafka on its `PLAINTEXT` listeners.
pub struct Kafka(Cluster);

impl Kafka {
    /// A cluster for one test alone. Its data is kept in memory if there is room, because brokers sync files for every
    /// election and new partition, and behind a busy disk a quorum times out.
    pub fn start(options: Options) -> Self {
        const MEMORY: &str = "/dev/shm";
        const ROOM_BYTES_MIN: u64 = 6 << 30;
        let has_room = rustix::fs::statvfs(MEMORY).is_ok_and(|space| space.f_bavail * space.f_frsize > ROOM_BYTES_MIN);
        Self::start_on_disk(if has_room { options.temporary_in(MEMORY) } else { options })
    }

    /// Like [`Self::start`], for more data than memory should hold.
    pub fn start_on_disk(options: Options) -> Self {
        Self(options.start().unwrap())
    }

    /// Options under which compaction, retention and expiry all happen within a second.
    pub fn brisk() -> Options {
        Options::default()
            .property("log.cleaner.backoff.ms", 200)
            .property("log.retention.check.interval.ms", 500)
            .property("log.initial.task.delay.ms", 0)
            .property("producer.id.expiration.check.interval.ms", 500)
            .property("transaction.abort.timed.out.transaction.cleanup.interval.ms", 500)
    }

    /// The shared broker that most tests read from.
    pub fn source() -> &'static Self {
        static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::start(Kafka::brisk()));
        &KAFKA
    }

    /// The shared broker that most tests write to.
    pub fn target() -> &'static Self {
        static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::start(Kafka::brisk()));
        &KAFKA
    }

    /// A shared broker with the transaction protocol from before KIP-890.
    pub fn with_original_transactions() -> &'static Self {
        static KAFKA: LazyLock<Kafka> =
            LazyLock::new(|| Kafka::start(Kafka::brisk().format_arguments(["--feature", "transaction.version=0"])));
        &KAFKA
    }

    /// A handle on a topic, which need not exist.
    pub fn topic(&self, name: &str) -> Topic<'_> {
        Topic { kafka: self, name: name.into() }
    }

    /// The settings that every librdkafka client starts from.
    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.bootstrap()).set("log_level", "0");
        config.set("reconnect.backoff.max.ms", "500").set("retry.backoff.max.ms", "300");
        config
    }

    /// Waits until every node is up and every replica is in sync.
    pub fn wait_until_whole(&self) {
        eventually("all replicas to be in sync", || {
            let metadata = self.metadata(None);
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            metadata.brokers().len() == self.nodes().count()
                && partitions.all(|each| each.leader() > 0 && each.isr().len() == each.replicas().len())
        });
    }

    pub(crate) fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client().create().unwrap()
    }

    /// Asks through a new client each time, which has no cache to go stale.
    pub(crate) fn metadata(&self, topic: Option<&str>) -> Metadata {
        retry("metadata", || {
            let client: BaseConsumer = self.client().set("allow.auto.create.topics", "false").create()?;
            client.fetch_metadata(topic, CALL_TIME)
        })
    }
}

impl Deref for Kafka {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

/// Sole use of the shared cluster of three nodes, which a test may kill as it likes. Node N is in rack `rack-N`.
pub struct Trio(MutexGuard<'static, Kafka>);

impl Trio {
    /// Waits for its turn, and until all three nodes are up.
    pub fn take() -> Self {
        static KAFKA: LazyLock<Mutex<Kafka>> = LazyLock::new(|| {
            let options = Options::default()
                .nodes(3)
                .property("auto.leader.rebalance.enable", false)
                .property("unclean.leader.election.interval.ms", 500)
                .property("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector");
            let racked = |options: Options, node| options.node_property(node, "broker.rack", format!("rack-{node}"));
            Mutex::new(Kafka::start((1..=3).fold(options, racked)))
        });
        let kafka = KAFKA.lock().unwrap_or_else(PoisonError::into_inner);
        kafka.restart_all().unwrap();
        kafka.wait_until_whole();
        Self(kafka)
    }
}

impl Deref for Trio {
    type Target = Kafka;

    fn deref(&self) -> &Kafka {
        &self.0
    }
}
