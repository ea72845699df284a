//! The faults of the random world.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::setup::SOURCE;
use super::{Instance, World};
use crate::kafka::{Call, Cluster, Verdict};
use crate::runtime::{between, journal, millis, now, random_stream, seconds, sleep, spawn};

const INSTANCES_MAX: usize = 3;
/// Longer than a session and than a request's timeout.
const TROUBLE_MAX: Duration = seconds(12);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    LostResponses,
    PassingErrors,
    Throttling,
    ConnectionReset,
    LeaderMove,
    CoordinatorMove,
    BrokerRestart,
    SessionEviction,
    StaleMetadata,
    NewPartition,
    NewInstance,
    CleanStop,
    Reload,
    Crash,
    Freeze,
    NetworkPartition,
    Silence,
    LateRequests,
    Outage,
}

impl Fault {
    /// None of these excuses a repeated record.
    pub const GENTLE: [Self; 13] = [
        Self::LostResponses,
        Self::PassingErrors,
        Self::Throttling,
        Self::ConnectionReset,
        Self::LeaderMove,
        Self::CoordinatorMove,
        Self::BrokerRestart,
        Self::SessionEviction,
        Self::StaleMetadata,
        Self::NewPartition,
        Self::NewInstance,
        Self::CleanStop,
        Self::Reload,
    ];

    /// Each of these can cost an instance its partitions before it has committed.
    pub const HARSH: [Self; 6] =
        [Self::Crash, Self::Freeze, Self::NetworkPartition, Self::Silence, Self::LateRequests, Self::Outage];
}

/// A fault that befalls a share of all requests, until the given time.
type Spell = Rc<Cell<Option<(Fault, Duration)>>>;

pub(super) struct Saboteur {
    world: Rc<World>,
    random: RefCell<Rng>,
    spell: Spell,
}

impl Saboteur {
    pub fn new(world: Rc<World>) -> Self {
        let spell = Spell::default();
        for cluster in world.clusters() {
            let (spell, mut random) = (spell.clone(), random_stream(&format!("requests to {}", cluster.name())));
            cluster.intercept(move |call| {
                let (fault, _) = spell.get().filter(|(_, until)| now() < *until && random.u8(..4) == 0)?;
                afflict(fault, call, &mut random)
            });
        }
        Self { world, random: RefCell::new(random_stream("faults")), spell }
    }

    pub fn inject(&self, fault: Fault) {
        let (world, random) = (&self.world, &mut *self.random.borrow_mut());
        let cluster = random.choice(world.clusters()).unwrap().clone();
        let active: Vec<_> = world.instances().into_iter().filter(|instance| !instance.is_stopping()).collect();
        let Some(instance) = random.choice(active) else { return };
        let (brief, long) = (between(random, millis(100), millis(1500)), between(random, millis(500), TROUBLE_MAX));
        if Fault::HARSH.contains(&fault) {
            world.checker().disturb();
        }
        journal::note(format!("{fault:?} ({} or {}, {brief:?} or {long:?})", cluster.name(), instance.name()));
        match fault {
            Fault::LostResponses | Fault::PassingErrors | Fault::Throttling | Fault::Silence | Fault::LateRequests => {
                self.spell.set(Some((fault, now() + brief)));
            }
            Fault::ConnectionReset => world.network.reset(instance.name()),
            Fault::LeaderMove => {
                let mut state = cluster.state();
                state.partitions().iter().filter(|_| random.bool()).for_each(|partition| state.move_leader(partition));
            }
            Fault::CoordinatorMove => cluster.state().move_coordinator(),
            Fault::BrokerRestart => {
                let live = cluster.state().live_brokers();
                if live.len() > 1 {
                    stop_brokers(cluster, vec![random.choice(live).unwrap()], brief);
                }
            }
            Fault::Outage => {
                let live = cluster.state().live_brokers();
                stop_brokers(cluster, live, long);
            }
            Fault::SessionEviction => cluster.state().evict_fetch_sessions(),
            Fault::StaleMetadata => cluster.state().freeze_metadata(brief),
            Fault::NewPartition if !world.source.state().live_brokers().is_empty() => {
                world.source.state().add_partition(SOURCE)
            }
            Fault::NewInstance if world.instances().len() < INSTANCES_MAX => drop(world.start()),
            Fault::NewPartition | Fault::NewInstance => {}
            Fault::CleanStop => instance.stop(),
            Fault::Reload => instance.reload(),
            Fault::Crash => instance.crash(),
            Fault::Freeze if random.bool() => instance.freeze(long),
            Fault::Freeze => random.choice(instance.threads()).unwrap().pause(long),
            Fault::NetworkPartition => self.partition(&instance, &cluster, long, random),
        }
    }

    /// Cuts an instance off from some brokers, in one direction or both.
    fn partition(&self, instance: &Instance, cluster: &Cluster, duration: Duration, random: &mut Rng) {
        let is_total = random.bool();
        let both_ways = |host: String| [(instance.name().to_owned(), host.clone()), (host, instance.name().to_owned())];
        let cuts: Vec<_> =
            cluster.hosts().into_iter().flat_map(both_ways).filter(|_| is_total || random.bool()).collect();
        let network = self.world.network.clone();
        cuts.iter().for_each(|(from, to)| network.cut(from, to));
        spawn(sleep(duration).map(move |()| cuts.iter().for_each(|(from, to)| network.mend(from, to))));
    }

    pub fn heal(&self) {
        journal::note("everything heals");
        self.spell.set(None);
        self.world.network.mend_all();
        for cluster in self.world.clusters() {
            (0..self.world.setup.brokers).for_each(|broker| cluster.restart_broker(broker));
        }
    }
}

fn stop_brokers(cluster: Cluster, brokers: Vec<i32>, duration: Duration) {
    brokers.iter().for_each(|broker| cluster.stop_broker(*broker));
    spawn(sleep(duration).map(move |()| brokers.iter().for_each(|broker| cluster.restart_broker(*broker))));
}

fn afflict(fault: Fault, call: &Call, random: &mut Rng) -> Option<Verdict> {
    Some(match fault {
        Fault::LostResponses if random.u8(..4) == 0 => Verdict::hang_up(),
        Fault::LostResponses => Verdict::lose_response(Duration::ZERO),
        Fault::PassingErrors => return passing_error(call, random),
        Fault::Throttling if matches!(call.api, ApiKey::Produce | ApiKey::Fetch) => {
            Verdict::throttle(millis(random.u64(1..800)))
        }
        Fault::Silence => Verdict::lose_response(TROUBLE_MAX),
        Fault::LateRequests => Verdict::hold(sleep(between(random, millis(100), TROUBLE_MAX))),
        _ => return None,
    })
}

/// An error that a healthy cluster can give, and that goes away by itself.
fn passing_error(call: &Call, random: &mut Rng) -> Option<Verdict> {
    use ResponseError::*;
    let errors: &[_] = match call.api {
        ApiKey::Produce if random.bool() => {
            // These come after the append, so the batch is there though the answer says otherwise.
            let error = random.choice([RequestTimedOut, NotEnoughReplicasAfterAppend, NotLeaderOrFollower])?;
            return Some(call.disguise_produce(error));
        }
        ApiKey::Produce => &[NotLeaderOrFollower, NotEnoughReplicas, KafkaStorageError, UnknownTopicOrPartition],
        ApiKey::Fetch => &[NotLeaderOrFollower, UnknownLeaderEpoch, KafkaStorageError, UnknownTopicOrPartition],
        ApiKey::ListOffsets => &[NotLeaderOrFollower, OffsetNotAvailable, LeaderNotAvailable],
        ApiKey::OffsetForLeaderEpoch => &[NotLeaderOrFollower, UnknownLeaderEpoch],
        ApiKey::Metadata => &[LeaderNotAvailable],
        ApiKey::CreateTopics => &[NotController, RequestTimedOut],
        ApiKey::FindCoordinator => &[CoordinatorNotAvailable],
        ApiKey::ApiVersions | ApiKey::DescribeConfigs => &[],
        _ => &[NotCoordinator, CoordinatorNotAvailable, CoordinatorLoadInProgress],
    };
    random.choice(errors).copied().map(Verdict::refuse)
}
