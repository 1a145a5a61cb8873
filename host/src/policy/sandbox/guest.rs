//! The environment of one call: its streams, clock, random numbers and limits.

use std::collections::VecDeque;
use std::io::Cursor;
use std::sync::Arc;

use runwarden_sdk::time::Timestamp;
use wasmtime::{Memory, ResourceLimiter};

use super::{Fault, LazyFacts, Limits};

/// Everything that a call can see.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Standard input.
    pub input: Vec<u8>,
    /// The time that every clock reports.
    pub now: Timestamp,
    /// The seed for random bytes.
    pub seed: u64,
}

/// The host's state for one call.
pub struct Guest {
    limits: Arc<Limits>,
    pub input: Cursor<Vec<u8>>,
    pub lazy: Option<LazyFacts>,
    pub answer: Vec<u8>,
    pub log: VecDeque<u8>,
    /// Nanoseconds since 1970.
    pub now: u64,
    random: u64,
    pub sleeps: u32,
    pub memory: Option<Memory>,
    pub peak_memory: usize,
}

impl Guest {
    pub fn new(call: Call, limits: Arc<Limits>) -> Self {
        Self {
            limits,
            input: Cursor::new(call.input),
            lazy: None,
            answer: Vec::new(),
            log: VecDeque::new(),
            // Go's runtime refuses to start on a clock that reads zero.
            now: call.now.unix().saturating_mul(1_000_000_000).max(1),
            random: call.seed,
            sleeps: 0,
            memory: None,
            peak_memory: 0,
        }
    }

    /// What the guest reads on a file descriptor, if that is open.
    pub fn stream(&mut self, descriptor: u32) -> Option<&mut Cursor<Vec<u8>>> {
        match descriptor {
            0 => Some(&mut self.input),
            _ => self.lazy.as_mut()?.open(descriptor),
        }
    }

    pub fn write_answer(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        if self.answer.len() + bytes.len() > self.limits.answer.bytes() {
            return Err(Fault::Flood(self.limits.answer));
        }
        self.answer.extend_from_slice(bytes);
        Ok(())
    }

    /// Keeps the end of the log, because that is where a panic's message is.
    pub fn write_log(&mut self, bytes: &[u8]) {
        let limit = self.limits.log.bytes();
        let bytes = &bytes[bytes.len().saturating_sub(limit)..];
        let excess = (self.log.len() + bytes.len()).saturating_sub(limit);
        self.log.drain(..excess);
        self.log.extend(bytes);
    }

    /// SplitMix64. It is implemented here so that a dependency upgrade cannot change a recorded
    /// decision.
    pub fn fill_random(&mut self, buffer: &mut [u8]) {
        for chunk in buffer.chunks_mut(8) {
            self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let mut z = self.random;
            z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            chunk.copy_from_slice(&(z ^ (z >> 31)).to_le_bytes()[..chunk.len()]);
        }
    }
}

/// Exceeding a limit ends the call at once. The fault then names the limit, instead of reporting
/// how the guest reacted to a failed allocation.
impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        _current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let limit = self.limits.memory_for(self.input.get_ref().len());
        if desired > limit.bytes() {
            return Err(Fault::Memory(limit).into());
        }
        let allowed = maximum.is_none_or(|maximum| desired <= maximum);
        if allowed {
            self.peak_memory = desired;
        }
        Ok(allowed)
    }

    fn table_growing(
        &mut self,
        _current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > self.limits.table {
            return Err(Fault::Table(self.limits.table).into());
        }
        Ok(true)
    }
}
