//! Compiles modules, and shares one compiled copy of each.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, Weak};

use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;

use super::engine::Runtime;
use super::{Error, Limits, Module};
use crate::files::read_bounded;
use crate::policy::digest;

/// The module that `build.rs` built from `rego-engine/`. It is empty if that was not possible.
static REGO_ENGINE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/rego.wasm"));

/// Compiles modules. Create one per process and share it.
pub struct Sandbox {
    pub(super) runtime: Arc<Runtime>,
    /// By digest. An entry is locked while its module compiles.
    pub(super) modules: Mutex<BTreeMap<String, Arc<Mutex<Weak<Module>>>>>,
    rego_engine: OnceLock<Result<Arc<Module>, Error>>,
}

impl Sandbox {
    /// Starts a sandbox that applies `limits` to every call.
    pub fn new(limits: Limits) -> Result<Self, Error> {
        let runtime = Runtime::new(limits).map_err(|error| Error::Runtime(format!("{error:#}")))?;
        Ok(Self {
            runtime: Arc::new(runtime),
            modules: Mutex::default(),
            rego_engine: OnceLock::new(),
        })
    }

    /// The limits that apply to every call.
    pub fn limits(&self) -> &Limits {
        &self.runtime.limits
    }

    /// Compiles a module, gzipped or not. A module with the same digest that is still in use is
    /// shared.
    ///
    /// This blocks, for seconds if the module is large. Other modules can compile at the same time.
    pub fn compile(&self, bytes: &[u8]) -> Result<Arc<Module>, Error> {
        let wasm = unpack(bytes, self.limits())?;
        let digest = digest(&wasm);
        let entry = {
            let mut modules = self.modules.lock();
            // Locking cannot block here: no other thread has an entry that only the map refers to.
            modules.retain(|_, e| Arc::strong_count(e) > 1 || e.lock().strong_count() > 0);
            modules.entry(digest.clone()).or_default().clone()
        };
        let mut entry = entry.lock();
        if let Some(module) = entry.upgrade() {
            return Ok(module);
        }
        // A module that crashes the compiler must be reported as invalid, or it would stay loading.
        let compile = AssertUnwindSafe(|| Module::new(self.runtime.clone(), &wasm, digest));
        let crashed = |_| Error::Invalid("the compiler failed on it".into());
        let module = Arc::new(catch_unwind(compile).map_err(crashed)??);
        *entry = Arc::downgrade(&module);
        Ok(module)
    }

    /// The engine that all Rego policies share. The first call compiles it, and blocks for seconds
    /// unless the user's cache has it.
    pub fn rego_engine(&self) -> Result<Arc<Module>, Error> {
        let compile = || match REGO_ENGINE {
            [] => Err(Error::NoRego),
            wasm => Module::rego_engine(self.runtime.clone(), wasm).map(Arc::new),
        };
        self.rego_engine.get_or_init(compile).clone()
    }
}

/// The WebAssembly binary in `bytes`, gunzipped if necessary.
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
