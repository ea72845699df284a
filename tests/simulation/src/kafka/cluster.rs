//! A running cluster: its brokers come and go, and its timers tick.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;

use super::fetch_sessions::Sessions;
use super::hooks::{Call, Hooks, Verdict};
use super::profile::Profile;
use super::server;
use super::state::{Broker, Event, State};
use crate::runtime::{Network, TaskGroup, between, journal, millis, sleep, spawn};

pub(super) const PORT: i32 = 9092;
const TICK: Duration = millis(100);

/// A handle. Clones share one cluster.
#[derive(Clone)]
pub struct Cluster(Rc<Shared>);

struct Shared {
    name: String,
    network: Network,
    state: RefCell<State>,
    hooks: Hooks,
}

impl Cluster {
    /// Starts brokers `0..brokers`, on hosts `NAME-0` and up. Broker 0 is in rack `rack-0`, and so on.
    pub fn start(name: &str, profile: Profile, brokers: i32, network: &Network) -> Self {
        let state = RefCell::new(State::new(name, profile));
        let cluster =
            Self(Rc::new(Shared { name: name.to_owned(), network: network.clone(), state, hooks: Hooks::default() }));
        (0..brokers).for_each(|id| cluster.start_broker(id, &format!("{name}-{id}"), profile));
        let ticking = cluster.clone();
        spawn(async move {
            loop {
                sleep(TICK).await;
                ticking.state().groups.values_mut().for_each(|group| group.tick());
                ticking.abort_overdue_transactions();
            }
        });
        cluster
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn state(&self) -> RefMut<'_, State> {
        self.0.state.borrow_mut()
    }

    pub fn hosts(&self) -> Vec<String> {
        self.state().brokers.values().map(|broker| broker.host.clone()).collect()
    }

    pub fn addresses(&self) -> Vec<String> {
        self.hosts().iter().map(|host| format!("{host}:{PORT}")).collect()
    }

    /// `observer` is called in the middle of a change, and so must leave the cluster alone.
    pub fn observe(&self, observer: impl Fn(Event<'_>) + 'static) {
        self.state().observer = Box::new(observer);
    }

    /// Shows `hook` every request before it is served. The first hook to give a verdict decides.
    pub fn intercept(&self, hook: impl FnMut(&Call) -> Option<Verdict> + 'static) {
        self.0.hooks.add(hook);
    }

    pub(super) fn verdict_on(&self, call: &Call) -> Option<Verdict> {
        self.0.hooks.ask(call)
    }

    pub fn start_broker(&self, id: i32, host: &str, profile: Profile) {
        let tasks = TaskGroup::new(host);
        let broker = Broker { host: host.to_owned(), profile, tasks: tasks.clone(), sessions: Sessions::default() };
        self.state().brokers.insert(id, broker);
        let (cluster, mut sockets) = (self.clone(), self.0.network.listen(host));
        tasks.clone().spawn(async move {
            while let Some(socket) = sockets.next().await {
                tasks.spawn(server::serve(cluster.clone(), id, socket));
            }
        });
    }

    /// Kills a broker. The others, if any are left, take over its work.
    pub fn stop_broker(&self, id: i32) {
        let tasks = self.state().brokers[&id].tasks.clone();
        journal::note(format!("broker {} stops", tasks.name()));
        tasks.kill();
        let mut state = self.state();
        for partition in state.partitions() {
            if state.log(&partition).leader == id {
                state.move_leader(&partition);
            }
        }
        if state.coordinator == id {
            state.move_coordinator();
        }
    }

    /// Starts a stopped broker as it was, and does nothing to one that runs.
    pub fn restart_broker(&self, id: i32) {
        let state = self.state();
        let Broker { host, profile, tasks, .. } = &state.brokers[&id];
        let (host, profile, is_running) = (host.clone(), *profile, tasks.is_alive());
        drop(state);
        if !is_running {
            journal::note(format!("broker {host} starts"));
            self.start_broker(id, &host, profile);
        }
    }

    /// Waits as long as one write takes to reach the followers.
    pub(super) async fn replication_delay(&self) {
        let delay = {
            let state = &mut *self.state();
            between(&mut state.random, Duration::ZERO, state.replication_lag)
        };
        sleep(delay).await;
    }
}
