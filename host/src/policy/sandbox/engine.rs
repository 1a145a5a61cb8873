//! The one place where wasmtime is configured.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmtime::{Config, Enabled, Engine, Linker, PoolingAllocationConfig};

use super::guest::Guest;
use super::watchdog::{SLOTS, Watchdog};
use super::{Limits, wasi};
use crate::size::Size;

/// How much of a slot's memory is zeroed in place between calls. That is several times cheaper than
/// returning the pages to the kernel and faulting them in again.
const KEEP_RESIDENT: Size = Size::kib(256);

/// What all modules of a sandbox share.
pub struct Runtime {
    pub linker: Linker<Guest>,
    pub limits: Arc<Limits>,
    pub watchdog: Watchdog,
    /// Held by the one call whose input has raised its memory limit.
    pub large_call: Mutex<()>,
}

impl Runtime {
    pub fn new(limits: Limits) -> wasmtime::Result<Self> {
        let engine = Engine::new(&pooled(&limits)).or_else(|error| {
            tracing::debug!("no address space for an instance pool, so calls are slower: {error}");
            Engine::new(&unpooled(&limits))
        })?;
        let mut linker = Linker::new(&engine);
        wasi::define(&mut linker)?;
        Ok(Self {
            linker,
            limits: Arc::new(limits),
            watchdog: Watchdog::start(engine)?,
            large_call: Mutex::default(),
        })
    }
}

fn common(limits: &Limits) -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .epoch_interruption(true)
        .max_wasm_stack(limits.stack.bytes())
        // Give the same answer on every processor.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        // Allow only one 32-bit memory, so that its limit bounds all of the guest's memory.
        .wasm_multi_memory(false)
        .wasm_memory64(false)
        // A stripped module's backtrace is useless, and these tables cost memory for every module.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false);
    config
}

/// Reserves 4 GiB of address space (not memory) for each slot, which avoids bounds checks.
fn pooled(limits: &Limits) -> Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(SLOTS)
        .total_memories(SLOTS)
        .total_tables(SLOTS)
        .table_elements(limits.table)
        .max_core_instance_size(Size::mib(8).bytes())
        .linear_memory_keep_resident(KEEP_RESIDENT.bytes())
        .table_keep_resident(Size::kib(64).bytes())
        .pagemap_scan(Enabled::Auto);
    let mut config = common(limits);
    config.allocation_strategy(pool);
    config
}

/// For machines that limit address space, as `ulimit -v` and some ARM kernels do.
fn unpooled(limits: &Limits) -> Config {
    let mut config = common(limits);
    config
        .memory_reservation(limits.memory.bytes() as u64)
        .memory_reservation_for_growth(0)
        .memory_guard_size(Size::kib(64).bytes() as u64);
    config
}
