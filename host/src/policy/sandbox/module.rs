//! A compiled module, and one call of it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use wasmtime::{ExternType, Instance, InstancePre, Store, Trap};

use super::engine::Runtime;
use super::fault::{failure_message, quote};
use super::guest::{Call, Guest};
use super::watchdog::Watchdog;
use super::{Error, Fault, LazyFacts, Limits, Snapshot, cache, wasi};
use crate::lifecycle::errors::strip_escapes;
use crate::size::Size;

/// A policy's code, compiled and linked. Calls share nothing but the code.
pub struct Module {
    runtime: Arc<Runtime>,
    linked: InstancePre<Guest>,
    limits: Arc<Limits>,
    digest: String,
    size: Size,
    is_lazy: bool,
}

/// How a call ended, and what it cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome<T> {
    /// The answer, or the reason that there is none.
    pub answer: Result<T, Fault>,
    /// The fuel and memory that the call used.
    pub usage: Usage,
    /// The end of the call's standard error, with terminal escapes removed.
    pub log: String,
}

/// The resources that a call used. All are zero for a built-in policy, which runs natively.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The fuel that the call consumed.
    pub fuel: u64,
    /// The fuel that the call was given.
    pub fuel_limit: u64,
    /// The peak size of the call's linear memory.
    pub memory: Size,
}

const PAGE: u64 = 64 << 10;
/// What the Rego engine may write. It has room for a finding about each change of the largest plan.
const REGO_OUTPUT: Size = Size::mib(16);

impl Module {
    /// Runs the module in a new instance. Blocks until the call ends, which the limits guarantee.
    pub fn call(&self, call: Call) -> Outcome<Vec<u8>> {
        self.call_with(call, None)
    }

    /// Whether the module has declared that it fetches [`LazyFacts`], which its input may then lack.
    pub fn is_lazy(&self) -> bool {
        self.is_lazy
    }

    /// Like [`Module::call`], with facts that the module can fetch.
    pub fn call_with(&self, call: Call, lazy: Option<LazyFacts>) -> Outcome<Vec<u8>> {
        self.in_new_instance(call, |store, instance| {
            store.data_mut().lazy = lazy;
            start(store, instance)
        })
    }

    /// Calls the module's function `load` in a new instance, and keeps the memory that it leaves.
    pub fn snapshot(&self, call: Call) -> Outcome<Snapshot> {
        let mut taken = None;
        let Outcome { answer, usage, log } = self.in_new_instance(call, |store, instance| {
            Snapshot::take(store, instance).map(|snapshot| taken = Some(snapshot))
        });
        let answer = answer.and_then(|_| taken.ok_or(Fault::Trap("it exited early".into())));
        Outcome { answer, usage, log }
    }

    /// Like [`Self::call`], in a new instance that starts from `snapshot`.
    pub fn resume(&self, snapshot: &Snapshot, call: Call) -> Outcome<Vec<u8>> {
        self.in_new_instance(call, |store, instance| {
            snapshot.restore(store, instance)?;
            start(store, instance)
        })
    }

    fn in_new_instance(
        &self,
        call: Call,
        run: impl FnOnce(&mut Store<Guest>, Instance) -> wasmtime::Result<()>,
    ) -> Outcome<Vec<u8>> {
        let limits = &self.limits;
        let fuel_limit = limits.fuel_for(call.input.len());
        let engine = self.runtime.linker.engine();

        let is_large = limits.memory_for(call.input.len()) > limits.memory;
        let _alone = is_large.then(|| self.runtime.large_call.lock());
        // Declared before the store, so that the store frees its pool slot before the permit is
        // dropped.
        let _permit = self.runtime.watchdog.admit();
        let mut store = Store::new(engine, Guest::new(call, limits.clone()));
        store.limiter(|guest| guest);
        store.set_epoch_deadline(Watchdog::epochs(limits.timeout));
        let ended = (store.set_fuel(fuel_limit))
            .and_then(|()| self.linked.instantiate(&mut store))
            .and_then(|instance| run(&mut store, instance));
        let fuel = fuel_limit.saturating_sub(store.get_fuel().unwrap_or(0));
        let mut guest = store.into_data();

        let log = strip_escapes(&String::from_utf8_lossy(guest.log.make_contiguous()));
        let fault = ended
            .err()
            .and_then(|error| diagnose(&error, &log, limits, fuel_limit))
            .or((guest.sleeps > 0).then_some(Fault::Sleep));
        let usage = Usage {
            fuel,
            fuel_limit,
            memory: Size(guest.peak_memory),
        };
        let answer = fault.map_or(Ok(guest.answer), Err);
        Outcome { answer, usage, log }
    }

    /// `sha256:` and the hash of the module, after gunzip.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The size of the module, after gunzip.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The approximate memory that the module takes: its compiled image, plus a second copy of its
    /// data that is ready to be mapped.
    pub fn footprint(&self) -> Size {
        let module = self.linked.module();
        let image = module.image_range();
        Size(2 * (image.end.addr() - image.start.addr()) - module.text().len())
    }

    /// The WASI functions that the module imports, sorted.
    pub fn imports(&self) -> Vec<&str> {
        let imports = self.linked.module().imports();
        Vec::from_iter(BTreeSet::from_iter(imports.map(|import| import.name())))
    }

    pub(super) fn new(runtime: Arc<Runtime>, wasm: &[u8], digest: String) -> Result<Self, Error> {
        let module = wasmtime::Module::from_binary(runtime.linker.engine(), wasm);
        Self::link(runtime, module, wasm, digest)
    }

    pub(super) fn rego_engine(runtime: Arc<Runtime>, wasm: &[u8]) -> Result<Self, Error> {
        let module = cache::compile(runtime.linker.engine(), wasm, cache::folder().as_deref());
        let mut engine = Self::link(runtime, module, wasm, "rego".into())?;
        let limits = Arc::make_mut(&mut engine.limits);
        limits.answer = limits.answer.max(REGO_OUTPUT);
        Ok(engine)
    }

    fn link(
        runtime: Arc<Runtime>,
        module: wasmtime::Result<wasmtime::Module>,
        wasm: &[u8],
        digest: String,
    ) -> Result<Self, Error> {
        let invalid = |error: wasmtime::Error| Error::Invalid(quote(&format!("{error:#}")));
        let module = module.map_err(invalid)?;
        check(&module, &runtime.limits)?;
        Ok(Self {
            linked: runtime.linker.instantiate_pre(&module).map_err(invalid)?,
            limits: runtime.limits.clone(),
            runtime,
            digest,
            size: Size(wasm.len()),
            is_lazy: module.get_export(runwarden_sdk::lazy::EXPORT).is_some(),
        })
    }
}

impl<T> Outcome<T> {
    /// An answer that took no call in the sandbox.
    pub fn unmetered(answer: Result<T, Fault>) -> Self {
        Self {
            answer,
            usage: Usage::default(),
            log: String::new(),
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.digest).finish()
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fuel, limit, memory) = (self.fuel, self.fuel_limit, self.memory);
        write!(f, "fuel {fuel} of {limit}, memory {memory}")
    }
}

fn start(store: &mut Store<Guest>, instance: Instance) -> wasmtime::Result<()> {
    let start = instance.get_typed_func::<(), ()>(&mut *store, "_start")?;
    start.call(store, ())
}

/// Checks that `module` is a WASI command that can start within `limits`.
fn check(module: &wasmtime::Module, limits: &Limits) -> Result<(), Error> {
    if let Some(import) = module.imports().find(|i| i.module() != wasi::MODULE) {
        let name = format!("{}.{}", import.module(), import.name());
        return Err(Error::ForeignImport(quote(&name)));
    }
    match module.get_export("_start") {
        Some(ExternType::Func(start)) if start.params().len() + start.results().len() == 0 => {}
        _ => return Err(Error::NoStart),
    }
    let Some(ExternType::Memory(memory)) = module.get_export("memory") else {
        return Err(Error::NoMemory);
    };
    let needed = Size(usize::try_from(memory.minimum() * PAGE).unwrap_or(usize::MAX));
    if needed > limits.memory {
        let limit = limits.memory;
        return Err(Error::InitialMemory { needed, limit });
    }
    // The instance pool refuses this too. Check it here so that the result is the same without a
    // pool.
    if module.resources_required().num_tables > 1 {
        return Err(Error::Invalid("it has more than one table".into()));
    }
    Ok(())
}

/// The fault that caused `error`, or `None` if the guest exited with status 0.
fn diagnose(error: &wasmtime::Error, log: &str, limits: &Limits, fuel: u64) -> Option<Fault> {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return Some(fault.clone());
    }
    if let Some(&wasi::Exit(status)) = error.downcast_ref() {
        let cause = failure_message(log);
        return (status != 0).then_some(Fault::Exit { status, cause });
    }
    Some(match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => Fault::Fuel(fuel),
        Some(Trap::Interrupt) => Fault::Timeout(limits.timeout),
        Some(Trap::StackOverflow) => Fault::Stack(limits.stack),
        // A panic ends in `unreachable`. Its message is more useful than the instruction's name.
        Some(Trap::UnreachableCodeReached) if !log.trim().is_empty() => {
            Fault::Trap(failure_message(log))
        }
        Some(trap) => Fault::Trap(trap.to_string().replace("wasm trap: ", "")),
        None => Fault::Host(quote(&format!("{error:#}"))),
    })
}
