//! Which CPUs each kind of thread runs on.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Lookups and token requests can block for seconds, and one that hangs must not hold up the others.
const OFFLOAD_THREADS_MAX: usize = 32;

pub struct Cpus {
    allowed: CpuSet,
    /// Those allowed that no worker has been pinned to.
    spare: Mutex<CpuSet>,
}

impl Cpus {
    pub fn of_this_thread() -> io::Result<Self> {
        let allowed = sched_getaffinity(None)?;
        Ok(Self { allowed, spare: Mutex::new(allowed) })
    }

    /// The allowed CPUs, cut to the cgroup's quota.
    pub fn for_workers(&self) -> Vec<usize> {
        let allowed = (0..CpuSet::MAX_CPU).filter(|cpu| self.allowed.is_set(*cpu)).collect();
        let paid_for = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        starting_at(allowed, sched_getcpu(), paid_for)
    }

    pub fn pin(&self, cpu: usize) -> io::Result<()> {
        if cpu >= CpuSet::MAX_CPU || !self.allowed.is_set(cpu) {
            let message = format!("this process may not run on CPU {cpu}; change `engine.cores`");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only)?;
        self.spare.lock().unwrap_or_else(PoisonError::into_inner).unset(cpu);
        Ok(())
    }

    /// Undoes the pinning that a thread inherits from the worker that starts it.
    pub fn unpin(&self) {
        float_over(&self.allowed);
    }

    fn avoid_workers(&self) {
        let spare = *self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        float_over(if spare.count() > 0 { &spare } else { &self.allowed });
    }
}

fn float_over(cpus: &CpuSet) {
    // The cpuset may have shrunk since the start, and the kernel has then moved the thread itself.
    if let Err(error) = sched_setaffinity(None, cpus) {
        tracing::debug!(%error, "a thread keeps its CPUs");
    }
}

/// Containers with a quota see all of a machine's CPUs. Starting where the scheduler put this process, and not at the
/// lowest number, keeps them from all pinning to the same few.
fn starting_at(mut cpus: Vec<usize>, current: usize, count: usize) -> Vec<usize> {
    let first = cpus.iter().position(|cpu| *cpu == current).unwrap_or(0);
    cpus.rotate_left(first);
    cpus.truncate(count);
    cpus
}

/// Threads for blocking work, started on demand and ended when idle.
pub struct Offloader {
    cpus: Arc<Cpus>,
    /// Only its blocking pool is used. `None` once dropped.
    runtime: Option<tokio::runtime::Runtime>,
}

impl Offloader {
    pub fn new(cpus: Arc<Cpus>) -> io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.max_blocking_threads(OFFLOAD_THREADS_MAX).thread_name("weir-offload").build()?;
        Ok(Self { cpus, runtime: Some(runtime) })
    }

    pub fn run(&self, work: Box<dyn FnOnce() + Send>) {
        let cpus = self.cpus.clone();
        if let Some(runtime) = &self.runtime {
            runtime.spawn_blocking(move || {
                cpus.avoid_workers();
                work();
            });
        }
    }
}

impl Drop for Offloader {
    fn drop(&mut self) {
        // A plain drop would wait for a lookup that hangs.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::starting_at;

    #[test]
    fn a_quota_takes_cpus_from_the_current_one_on() {
        assert_eq!(starting_at(vec![0, 2, 4, 6], 6, 2), [6, 0]);
        assert_eq!(starting_at(vec![0, 2, 4, 6], 5, 8), [0, 2, 4, 6]);
    }
}
