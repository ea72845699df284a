//! The workers: started as partitions need them, and given the partitions that keep their loads even.

use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use weir_config::Cores;

use super::session::Event;
use crate::host::Platform;
use crate::inlet::inlet_bytes;
use crate::plan::Plan;
use crate::worker::{Brief, Order, Worker};
use crate::{EngineError, ErrorKind};

/// With less, a worker would spend its time waiting for memory.
const WORKER_BYTES_MIN: usize = 32 << 20;

pub struct Crew {
    plan: Arc<Plan>,
    pub platform: Arc<dyn Platform>,
    events: UnboundedSender<Event>,
    /// Each CPU that may be used, and the way to its worker if one is running.
    hands: Vec<(usize, Option<UnboundedSender<Order>>)>,
    lease: Option<Instant>,
    /// Workers that have not exited yet, dismissed ones included.
    pub alive: usize,
}

impl Crew {
    pub fn new(plan: Arc<Plan>, platform: Arc<dyn Platform>, events: UnboundedSender<Event>) -> Self {
        let settings = &plan.pipeline.engine;
        let affordable = (settings.memory_bytes / WORKER_BYTES_MIN).max(1);
        let cpus: Vec<_> = match &settings.cores {
            Cores::Auto => platform.cpus().into_iter().take(affordable).collect(),
            Cores::Count(count) => platform.cpus().into_iter().take(affordable.min(count.get())).collect(),
            Cores::List(cpus) => cpus.clone(),
        };
        if matches!(settings.cores, Cores::Count(count) if count.get() > cpus.len()) {
            tracing::warn!(
                cores = cpus.len(),
                "using fewer cores than `engine.cores`: each needs an allowed CPU and 32 MiB of `engine.memory`"
            );
        }
        // The inlet lives on one core.
        let needed = if plan.pipeline.has_source() { cpus.len() } else { 1 };
        Self {
            hands: cpus.into_iter().take(needed).map(|cpu| (cpu, None)).collect(),
            plan,
            platform,
            events,
            lease: None,
            alive: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.hands.len()
    }

    /// Gives an order to worker number `hand`, which is started if it is not running.
    pub fn order(&mut self, hand: usize, order: Order) -> Result<(), EngineError> {
        if self.hands[hand].1.is_none() {
            self.hands[hand].1 = Some(self.start(self.hands[hand].0)?);
            self.alive += 1;
        }
        // A worker reads orders until they end.
        let _ = self.hands[hand].1.as_ref().map(|orders| orders.unbounded_send(order));
        Ok(())
    }

    pub fn tell_all(&self, order: impl Fn() -> Order) {
        for orders in self.hands.iter().filter_map(|(_, orders)| orders.as_ref()) {
            let _ = orders.unbounded_send(order());
        }
    }

    pub fn extend_lease(&mut self, until: Instant) {
        self.lease = Some(until);
        self.tell_all(|| Order::Lease(until));
    }

    /// Has every worker drop what it holds, report and exit.
    pub fn dismiss(&mut self) {
        self.hands.iter_mut().for_each(|(_, orders)| *orders = None);
    }

    fn start(&self, cpu: usize) -> Result<UnboundedSender<Order>, EngineError> {
        let (sender, orders) = unbounded();
        let _ = self.lease.map(|until| sender.unbounded_send(Order::Lease(until)));
        let events = self.events.clone();
        let pipeline = &self.plan.pipeline;
        let set_aside = if pipeline.has_source() && pipeline.has_inlet() { inlet_bytes(pipeline) } else { 0 };
        let brief = Brief {
            plan: self.plan.clone(),
            cpu,
            memory_bytes: (pipeline.engine.memory_bytes - set_aside) / self.hands.len(),
            orders,
            notify: Box::new(move |notice| drop(events.unbounded_send(Event::Worker(notice)))),
        };
        let main = Box::new(move |host| Worker::new(host, brief).run().boxed_local());
        let started = self.platform.start_thread(format!("weir-core-{cpu}"), Some(cpu), main);
        started.map_err(|error| {
            EngineError::new(ErrorKind::Setup, format_args!("cannot start a worker on CPU {cpu}: {error}"))
        })?;
        Ok(sender)
    }
}

/// The one move that evens out the workers' loads most, if it is worth a pause: which unit, and where to. Each unit
/// is given as its worker and its load.
pub fn best_move(units: &[(usize, u64)], workers: usize, load_min: u64) -> Option<(usize, usize)> {
    let mut loads = vec![0; workers];
    units.iter().for_each(|&(worker, load)| loads[worker] += load);
    let busiest = (0..workers).max_by_key(|&worker| loads[worker])?;
    let idlest = (0..workers).min_by_key(|&worker| loads[worker])?;
    let peak_after = |load: u64| (loads[busiest] - load).max(loads[idlest] + load);
    let movable = units.iter().enumerate().filter(|(_, (worker, _))| *worker == busiest);
    let (unit, &(_, load)) = movable.min_by_key(|(_, (_, load))| peak_after(*load))?;
    (loads[busiest] >= load_min && peak_after(load) <= loads[busiest] / 100 * 85).then_some((unit, idlest))
}

#[cfg(test)]
mod tests {
    use super::best_move;

    #[test]
    fn two_hot_partitions_on_one_core_are_parted() {
        assert_eq!(best_move(&[(0, 9000), (1, 10), (0, 8000), (1, 10)], 2, 1000), Some((2, 1)));
    }

    #[test]
    fn nothing_moves_for_little_gain_or_little_traffic() {
        assert_eq!(best_move(&[(0, 9000), (0, 100), (1, 10)], 2, 1000), None);
        assert_eq!(best_move(&[(0, 400), (0, 400)], 2, 1000), None);
    }
}
