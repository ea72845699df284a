//! The names, topics and config that one test works with.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Config, Group, Kafka, Record, Topic, Weir, assert_same, first_arrivals};

/// A pipeline from one topic to another, under a name that no other test has.
pub struct Scene<'k> {
    pub name: String,
    pub source: Topic<'k>,
    pub target: Topic<'k>,
    /// The dead-letter topic, which Weir creates.
    pub letters: Topic<'k>,
    pub group: Group<'k>,
}

impl Scene<'static> {
    /// From the shared source broker to the shared target broker, with both topics created.
    pub fn new(partitions: i32) -> Self {
        Self::between(Kafka::source(), Kafka::target(), partitions)
    }

    /// On the shared brokers, with neither topic created.
    pub fn bare() -> Self {
        Self::bare_between(Kafka::source(), Kafka::target())
    }
}

impl<'k> Scene<'k> {
    /// With both topics created.
    pub fn between(source: &'k Kafka, target: &'k Kafka, partitions: i32) -> Self {
        let scene = Self::bare_between(source, target);
        scene.source.create(partitions, &[]);
        scene.target.create(partitions, &[]);
        scene
    }

    /// With neither topic created.
    pub fn bare_between(source: &'k Kafka, target: &'k Kafka) -> Self {
        static SCENES: AtomicUsize = AtomicUsize::new(0);
        let name = format!("scene{}", SCENES.fetch_add(1, Ordering::Relaxed));
        let input = source.topic(&format!("{name}.in"));
        Self {
            group: Group::new(&name, &input),
            source: input,
            target: target.topic(&format!("{name}.out")),
            letters: source.topic(&format!("{name}.dlq")),
            name,
        }
    }

    /// The name in the config of the target's cluster: `target`, or `source` if there is only one.
    pub fn target_cluster(&self) -> &'static str {
        if std::ptr::eq(self.source.kafka, self.target.kafka) { "source" } else { "target" }
    }

    /// Another topic, `NAME.SUFFIX`, on the source's cluster.
    pub fn beside_source(&self, suffix: &str) -> Topic<'k> {
        self.source.kafka.topic(&format!("{}.{suffix}", self.name))
    }

    /// Another topic, `NAME.SUFFIX`, on the target's cluster.
    pub fn beside_target(&self, suffix: &str) -> Topic<'k> {
        self.target.kafka.topic(&format!("{}.{suffix}", self.name))
    }

    /// A plain copy by one route, `main`. It differs from the defaults only in retrying and looking around sooner.
    pub fn config(&self) -> Config {
        Config::default()
            .with(&format!("name = {:?}\nsource.topics = [{:?}]", self.name, self.source.name))
            .with("source.cluster = 'source'\nsource.refresh = '1s'")
            .with("retry = { attempts = 100, backoff = '20ms', max_backoff = '500ms' }")
            .cluster("source", &self.source.kafka.brokers())
            .cluster(self.target_cluster(), &self.target.kafka.brokers())
            .and_route("main", self.target_cluster(), &self.target.name)
    }

    /// Waits until the whole source is committed.
    #[track_caller]
    pub fn catch_up(&self, weir: &mut Weir) {
        weir.until("the source to be committed", || self.group.is_caught_up());
    }

    /// Waits until every partition has been committed further than it is now.
    #[track_caller]
    pub fn advance(&self, weir: &mut Weir) {
        let before = self.group.committed();
        let is_further = |(now, before): (&Option<i64>, &Option<i64>)| *now > before.or(Some(0));
        weir.until("progress", || self.group.committed().iter().zip(&before).all(is_further));
    }

    /// Writes these to the source, starts `config`, and waits until they are committed.
    #[track_caller]
    pub fn start_after(&self, records: &[Record], config: &Config) -> Weir {
        self.source.write(records);
        let mut weir = config.start();
        self.catch_up(&mut weir);
        weir
    }

    /// Waits until the whole source is committed, and stops `weir` cleanly.
    #[track_caller]
    pub fn finish(&self, mut weir: Weir) {
        self.catch_up(&mut weir);
        weir.stop().exits(0);
    }

    /// Checks that the target holds each of these once and in order, and that there are no dead letters.
    #[track_caller]
    pub fn assert_delivered(&self, expected: &[Record]) {
        assert_same(&self.target.read(), expected);
        assert_same(&self.letters.read(), &[]);
    }

    /// Like [`Self::assert_delivered`], but allows repeats.
    #[track_caller]
    pub fn assert_delivered_at_least_once(&self, expected: &[Record]) {
        assert_same(&first_arrivals(&self.target.read()), expected);
        assert_same(&self.letters.read(), &[]);
    }
}
