//! A world: clusters, a workload, instances of the engine, and a checker that watches them all.

mod chaos;
mod checker;
mod faults;
mod instance;
mod routes;
mod setup;
mod tally;
mod writer;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

pub use chaos::{chaos, chaos_with_windows};
pub use checker::Checker;
pub use instance::Instance;
pub use routes::{Route, Rule, Target, route_name};
pub use setup::{CHECKPOINTS, DEAD_LETTERS, PIPELINE, SOURCE, Setup};
use writer::Writer;

use crate::kafka::{Cluster, TopicPartition};
use crate::runtime::{Network, journal, millis, now, seconds, sleep};

/// Several session and transaction timeouts. What has not happened by then never will.
pub const PATIENCE: Duration = seconds(120);
const GLANCE: Duration = millis(50);

pub struct World {
    pub setup: Setup,
    pub network: Network,
    pub source: Cluster,
    /// The source again, if there is only one cluster.
    pub target: Cluster,
    checker: Rc<RefCell<Checker>>,
    writer: RefCell<Writer>,
    instances: RefCell<Vec<Instance>>,
}

impl World {
    pub fn new(setup: Setup) -> Rc<Self> {
        journal::note(format!("{setup:?}"));
        let network = Network::new(setup.latency_max);
        let checker = Rc::new(RefCell::new(Checker::new(setup.clone())));
        let start_cluster = |name, profile| {
            let (cluster, checker) = (Cluster::start(name, profile, setup.brokers, &network), checker.clone());
            cluster.state().replication_lag = setup.replication_lag;
            cluster.observe(move |event| checker.borrow_mut().observe(event));
            cluster
        };
        let source = start_cluster("source", setup.source);
        let target = setup.target.map_or_else(|| source.clone(), |profile| start_cluster("target", profile));
        source.state().create_topic(SOURCE, setup.partitions, &[]);
        for (index, route) in setup.routes.iter().enumerate() {
            route.create_topics(&route_name(index), &mut target.state());
        }
        Rc::new(Self {
            setup,
            network,
            source,
            target,
            checker,
            writer: RefCell::new(Writer::new()),
            instances: RefCell::default(),
        })
    }

    pub fn checker(&self) -> RefMut<'_, Checker> {
        self.checker.borrow_mut()
    }

    pub fn clusters(&self) -> Vec<&Cluster> {
        [&self.source].into_iter().chain(self.setup.target.map(|_| &self.target)).collect()
    }

    pub fn source_partitions(&self) -> Vec<TopicPartition> {
        let count = self.source.state().topics[SOURCE].logs.len() as i32;
        (0..count).map(|index| TopicPartition::new(SOURCE, index)).collect()
    }

    /// The instances that have not ended.
    pub fn instances(&self) -> Vec<Instance> {
        self.instances.borrow().iter().filter(|instance| instance.is_running()).cloned().collect()
    }

    /// Starts an instance in the first free slot.
    pub fn start(&self) -> Instance {
        let running = self.instances();
        let slot = (0..).find(|slot| running.iter().all(|instance| instance.slot() != *slot)).unwrap();
        let name = format!("weir{}", self.instances.borrow().len());
        let instance = Instance::start(&name, slot, self.setup.pipeline(&self.source, &self.target, slot), self);
        self.instances.borrow_mut().push(instance.clone());
        instance
    }

    /// Waits for `condition`, and fails if it never holds.
    pub async fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline = now() + PATIENCE;
        while !condition() {
            assert!(now() < deadline, "gave up waiting until {what}; {}", self.lag().unwrap_or_default());
            sleep(GLANCE).await;
        }
    }

    /// Waits until every readable record has arrived and the group's offsets say so.
    pub async fn settle(&self) {
        self.until("the copy is complete", || self.lag().is_none()).await;
    }

    /// Settles, and stops every instance cleanly.
    pub async fn finish(&self) {
        self.settle().await;
        for instance in self.instances() {
            instance.stop();
            assert_eq!(instance.exit().await, Ok(()));
        }
    }

    /// Describes the first source partition that is not wholly delivered and committed.
    pub fn lag(&self) -> Option<String> {
        self.source_partitions().into_iter().find_map(|partition| {
            let end = self.source.state().log(&partition).last_stable_offset();
            let committed = self.source.state().committed_offset(PIPELINE, &partition);
            let owed = self.checker().first_owed(&partition).filter(|offset| *offset < end);
            let is_behind = owed.is_some() || committed.unwrap_or(0) != end;
            is_behind.then(|| format!("{partition} ends at {end}, is committed to {committed:?}, and owes {owed:?}"))
        })
    }
}
