//! Makes an instance for one call, and holds it to its limits.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::component::{Instance, InstancePre};
use wasmtime::{Config, Enabled, Engine, PoolConcurrencyLimitError, PoolingAllocationConfig};
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline};
use weir_dsl::udf::{Limits, UdfFault};

use crate::ticker;

const PAGE_BYTES: usize = 64 << 10;
/// What a toolchain makes of one program is far less: a module, and a few shims.
const PARTS_MAX: u32 = 16;
/// Wiped in place after a call, and not given back, so that the next call meets no page fault.
const RESIDENT_BYTES: usize = 2 << 20;
/// The stack that Wasmtime itself needs beyond the guest's.
const HOST_STACK_BYTES: usize = 512 << 10;
/// Lifting a result also counts the host's own structures, and an error's message.
const LIFTING_SLACK_BYTES: usize = 64 << 10;

pub struct Sandbox {
    pub engine: Engine,
    pub limits: Limits,
}

/// What one instance has used.
pub struct Allowance {
    limits: Limits,
    /// The thread's processor time at the first tick that the call met.
    first_tick: Option<Duration>,
    exceeded: Option<UdfFault>,
}

impl Sandbox {
    pub fn new(limits: Limits) -> wasmtime::Result<Self> {
        // A thread runs one instance at a time, and there is at most a worker for each CPU.
        let slots = std::thread::available_parallelism().map_or(1, usize::from) as u32 + 2;
        let memory_bytes = limits.memory_bytes - limits.memory_bytes % PAGE_BYTES;
        let mut pool = PoolingAllocationConfig::new();
        pool.total_component_instances(slots).total_memories(slots).max_memories_per_component(1);
        pool.total_core_instances(slots * PARTS_MAX).max_core_instances_per_component(PARTS_MAX);
        pool.total_tables(slots * PARTS_MAX).max_tables_per_component(PARTS_MAX).max_tables_per_module(PARTS_MAX);
        pool.max_memory_size(memory_bytes).table_elements(limits.table_elements).max_unused_warm_slots(slots);
        pool.linear_memory_keep_resident(RESIDENT_BYTES)
            .table_keep_resident(RESIDENT_BYTES)
            .pagemap_scan(Enabled::Auto);

        let mut config = Config::new();
        config.allocation_strategy(pool).epoch_interruption(true).max_wasm_stack(limits.stack_bytes);
        config.async_stack_size(limits.stack_bytes + HOST_STACK_BYTES);
        // Checking bounds in code, not with guard pages, saves two changes of protection on each call that allocates.
        config.signals_based_traps(false).memory_reservation(memory_bytes as u64).memory_guard_size(0);
        config.memory_may_move(false).wasm_backtrace_max_frames(None).generate_address_map(false);
        // `verify` must get the same result on any processor.
        config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
        let engine = Engine::new(&config)?;
        ticker::watch(&engine)?;
        Ok(Self { engine, limits })
    }

    pub fn run<T>(
        &self,
        template: &InstancePre<Allowance>,
        call: impl FnOnce(&mut Store<Allowance>, Instance) -> wasmtime::Result<T>,
    ) -> Result<T, UdfFault> {
        // The guest runs on the caller's stack, and must meet its own limit before the end of that.
        let stack_bytes = self.limits.stack_bytes + HOST_STACK_BYTES;
        stacker::maybe_grow(stack_bytes, stack_bytes, || {
            loop {
                let mut store = self.store();
                match template.instantiate(&mut store) {
                    // More threads than CPUs are calling, which is no record's fault.
                    Err(error) if error.is::<PoolConcurrencyLimitError>() => std::thread::yield_now(),
                    instance => {
                        let result = instance.and_then(|instance| call(&mut store, instance));
                        return result.map_err(|error| store.data().exceeded.unwrap_or_else(|| fault_of(&error)));
                    }
                }
            }
        })
    }

    fn store(&self) -> Store<Allowance> {
        let mut store = Store::new(&self.engine, Allowance { limits: self.limits, first_tick: None, exceeded: None });
        store.limiter(|allowance| allowance);
        store.set_hostcall_fuel(2 * self.limits.output_bytes + LIFTING_SLACK_BYTES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| Ok(store.data_mut().tick()));
        store
    }
}

impl Allowance {
    /// Counts processor time, since on a busy machine the wall clock would fail good records. Reading it is a system
    /// call, so the count starts only at the first tick, which most calls never meet.
    fn tick(&mut self) -> UpdateDeadline {
        let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let used = now.saturating_sub(*self.first_tick.get_or_insert(now));
        if used < self.limits.time { UpdateDeadline::Continue(1) } else { UpdateDeadline::Interrupt }
    }

    fn admit(&mut self, fits: bool, fault: UdfFault) -> wasmtime::Result<bool> {
        if fits {
            return Ok(true);
        }
        self.exceeded = Some(fault);
        Err(wasmtime::Error::msg("over a limit"))
    }
}

impl ResourceLimiter for Allowance {
    fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.admit(desired <= self.limits.memory_bytes, UdfFault::Memory)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.admit(desired <= self.limits.table_elements, UdfFault::Table)
    }
}

fn fault_of(error: &wasmtime::Error) -> UdfFault {
    match error.downcast_ref() {
        Some(Trap::Interrupt) => UdfFault::Time,
        Some(Trap::StackOverflow) => UdfFault::Stack,
        Some(Trap::HostcallFuelExhausted) => UdfFault::Output,
        Some(_) => UdfFault::Trap,
        None => UdfFault::Malformed,
    }
}
