//! The sandbox: runs a WASI command as a pure function from bytes to bytes, within limits.

mod engine;
mod fault;
mod guest;
mod limits;
mod module;
#[cfg(test)]
pub(crate) mod tests;
mod wasi;
mod watchdog;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;

use self::engine::Runtime;
pub use self::fault::{Fault, quote};
pub use self::limits::Limits;
pub use self::module::{Call, Module, Outcome, Usage};
use super::digest;
use crate::files::read_bounded;
use crate::size::Size;

/// Compiles modules. Make one for the process, and share it.
pub struct Sandbox {
    runtime: Arc<Runtime>,
    /// By digest. An entry is locked while its module compiles.
    modules: Mutex<BTreeMap<String, Arc<Mutex<Weak<Module>>>>>,
}

/// Why a module cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The runtime itself did not start.
    #[error("cannot start the WebAssembly runtime: {0}")]
    Runtime(String),
    /// Too large before gunzip.
    #[error("the gzipped module is larger than the limit of {0} (--policy-max-gzip)")]
    GzipTooLarge(Size),
    /// Too large after gunzip.
    #[error("the module is larger than the limit of {0} (--policy-max-module)")]
    TooLarge(Size),
    /// It starts as gzip does, and is not.
    #[error("cannot gunzip the module: {0}")]
    Gzip(String),
    /// It does not start as WebAssembly does.
    #[error("this is neither a WebAssembly binary nor a gzipped one")]
    NotWasm,
    /// It is a component.
    #[error("this is a WebAssembly component; build a module for WASI preview 1 (wasip1)")]
    Component,
    /// It does not validate or link.
    #[error("the module is not valid: {0}")]
    Invalid(String),
    /// It needs a host other than WASI.
    #[error("the module imports `{0}`, but a policy may import only WASI preview 1 (wasip1)")]
    ForeignImport(String),
    /// It is a library.
    #[error("the module exports no function `_start()`; build a command, not a library")]
    NoStart,
    /// It keeps its memory to itself.
    #[error("the module does not export its memory as `memory`")]
    NoMemory,
    /// It could never start.
    #[error(
        "the module starts with {needed} of memory; the limit is {limit} (--policy-max-memory)"
    )]
    InitialMemory {
        /// What it declares.
        needed: Size,
        /// The limit.
        limit: Size,
    },
}

impl Sandbox {
    /// Starts a sandbox whose every call is held to `limits`.
    pub fn new(limits: Limits) -> Result<Self, Error> {
        let runtime = Runtime::new(limits).map_err(|error| Error::Runtime(format!("{error:#}")))?;
        Ok(Self {
            runtime: Arc::new(runtime),
            modules: Mutex::default(),
        })
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.runtime.limits
    }

    /// Compiles a module, gzipped or not, unless one with its digest is still in use.
    ///
    /// This blocks, for seconds if the module is large, but holds up no other module.
    pub fn compile(&self, bytes: &[u8]) -> Result<Arc<Module>, Error> {
        let wasm = unpack(bytes, self.limits())?;
        let digest = digest(&wasm);
        let entry = {
            let mut modules = self.modules.lock();
            // Nobody else can hold the lock of an entry that only the map refers to.
            modules.retain(|_, e| Arc::strong_count(e) > 1 || e.lock().strong_count() > 0);
            modules.entry(digest.clone()).or_default().clone()
        };
        let mut entry = entry.lock();
        if let Some(module) = entry.upgrade() {
            return Ok(module);
        }
        // A module that trips up the compiler must end as invalid, and not as loading for ever.
        let compile = AssertUnwindSafe(|| Module::new(self.runtime.clone(), &wasm, digest));
        let crashed = |_| Error::Invalid("the compiler failed on it".into());
        let module = Arc::new(catch_unwind(compile).map_err(crashed)??);
        *entry = Arc::downgrade(&module);
        Ok(module)
    }
}

/// The WebAssembly binary in `bytes`, gunzipped if need be.
pub fn unpack<'a>(bytes: &'a [u8], limits: &Limits) -> Result<Cow<'a, [u8]>, Error> {
    let wasm = match bytes {
        [0x1f, 0x8b, ..] if bytes.len() > limits.gzip.bytes() => {
            return Err(Error::GzipTooLarge(limits.gzip));
        }
        [0x1f, 0x8b, ..] => read_bounded(MultiGzDecoder::new(bytes), limits.module)
            .map_err(|error| Error::Gzip(error.to_string()))?
            .map(Cow::Owned),
        _ => (bytes.len() <= limits.module.bytes()).then_some(Cow::Borrowed(bytes)),
    };
    let wasm = wasm.ok_or(Error::TooLarge(limits.module))?;
    match wasm.strip_prefix(b"\0asm") {
        Some([_, _, 1, 0, ..]) => Err(Error::Component),
        Some(_) => Ok(wasm),
        None => Err(Error::NotWasm),
    }
}
