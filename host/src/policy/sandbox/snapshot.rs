//! What a call changed in an instance's memory, so that later instances can start from there.

use wasmtime::{Instance, Memory, Result, Store, format_err};

use super::guest::Guest;
use crate::size::Size;

/// The grain at which memory is compared.
const BLOCK: usize = 1024;

/// The memory that a module's function `load` left.
pub struct Snapshot {
    pages: u64,
    /// The runs of bytes that differ from a new instance's, each with its address.
    changes: Vec<(usize, Vec<u8>)>,
}

impl Snapshot {
    /// Calls `load` in a new instance. The module must keep its state in memory above
    /// `__global_base`, as one built from Rust does. Below that is its stack.
    pub(super) fn take(store: &mut Store<Guest>, instance: Instance) -> Result<Self> {
        let memory = memory(store, instance)?;
        let base = instance.get_global(&mut *store, "__global_base");
        let base = base.and_then(|base| usize::try_from(base.get(&mut *store).i32()?).ok());
        let base = base.ok_or_else(|| format_err!("the module does not export `__global_base`"))?;
        let before = memory.data(&*store).to_vec();
        let load = instance.get_typed_func::<(), ()>(&mut *store, "load")?;
        load.call(&mut *store, ())?;

        let mut changes: Vec<(usize, Vec<u8>)> = Vec::new();
        let blocks = memory.data(&*store).chunks(BLOCK).zip((0..).step_by(BLOCK));
        for (block, start) in blocks.skip(base / BLOCK) {
            match changes.last_mut() {
                _ if block == before.get(start..start + BLOCK).unwrap_or(&[0; BLOCK]) => {}
                Some((at, run)) if *at + run.len() == start => run.extend_from_slice(block),
                _ => changes.push((start, block.to_vec())),
            }
        }
        changes.iter_mut().for_each(|(_, run)| run.shrink_to_fit());
        let pages = memory.size(&*store);
        Ok(Self { pages, changes })
    }

    /// Makes a new instance's memory what it was when the snapshot was taken.
    pub(super) fn restore(&self, store: &mut Store<Guest>, instance: Instance) -> Result<()> {
        let memory = memory(store, instance)?;
        if let missing @ 1.. = self.pages - memory.size(&*store) {
            memory.grow(&mut *store, missing)?;
        }
        for (start, run) in &self.changes {
            memory.write(&mut *store, *start, run)?;
        }
        Ok(())
    }

    /// The memory that the snapshot takes.
    pub fn size(&self) -> Size {
        Size(self.changes.iter().map(|(_, run)| run.len()).sum())
    }
}

fn memory(store: &mut Store<Guest>, instance: Instance) -> Result<Memory> {
    (instance.get_memory(store, "memory")).ok_or_else(|| format_err!("the module has no memory"))
}
