//! Runs an engine as a Job would. Each step has a fresh folder, and the steps share only a volume.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use runwarden::runner::engine::{
    self, Console, Engine, Error, Planned, Request, Setup, State, Variable,
};
use runwarden::runner::folder;
use runwarden_sdk::Operation;
use runwarden_tests::block_on;
use runwarden_tests::process::Scope;
use runwarden_tests::tools::isolated;

pub struct Bench {
    scope: Scope,
    steps: AtomicUsize,
    pub setup: Setup,
    pub files: BTreeMap<&'static str, String>,
    pub env: BTreeMap<&'static str, String>,
}

/// One Job.
pub struct Step {
    pub engine: Box<dyn Engine>,
    pub console: Console,
}

impl Bench {
    pub fn new(engine: runwarden_sdk::Engine) -> Self {
        let scope = Scope::new();
        let volume = scope.dir().join("volume");
        std::fs::create_dir(&volume).unwrap();
        Self {
            scope,
            steps: AtomicUsize::new(0),
            setup: Setup {
                engine,
                durable: vec![volume],
                ..Setup::default()
            },
            files: BTreeMap::new(),
            env: BTreeMap::new(),
        }
    }

    /// A path that outlives the steps.
    pub fn volume(&self, name: &str) -> PathBuf {
        self.setup.durable[0].join(name)
    }

    /// Sets a source file. `VOLUME` in its text is replaced by the volume's path.
    pub fn file(&mut self, name: &'static str, text: &str) {
        let volume = self.setup.durable[0].to_str().unwrap();
        self.files.insert(name, text.replace("VOLUME", volume));
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Variable {
        let variables = &mut self.setup.variables;
        variables.retain(|variable| variable.name != name);
        variables.push_mut(Variable {
            name: name.into(),
            value: value.into(),
            ..Variable::default()
        })
    }

    pub fn step(&self, saved: Option<&Planned>) -> Result<Step, Error> {
        let folder = self
            .scope
            .dir()
            .join(self.steps.fetch_add(1, Ordering::Relaxed).to_string());
        let setup = Setup {
            directory: folder.join("source"),
            scratch: folder.join("scratch"),
            carried: vec![folder],
            ..self.setup.clone()
        };
        folder::write(&setup.directory, &self.files).unwrap();
        let console = console(&self.env);
        let saved = saved.map(|planned| planned.saved.as_slice());
        let engine = block_on(engine::prepare(setup, saved, &console))?;
        Ok(Step { engine, console })
    }

    pub fn plan(&self, operation: Operation) -> Result<Option<Planned>, Error> {
        self.plan_for(&Request {
            operation,
            ..Request::default()
        })
    }

    pub fn plan_for(&self, request: &Request) -> Result<Option<Planned>, Error> {
        block_on(self.step(None)?.engine.plan(request))
    }

    /// A plan that must have changes.
    #[track_caller]
    pub fn changes(&self, operation: Operation) -> Planned {
        self.plan(operation).unwrap().expect("the plan has changes")
    }

    pub fn apply(&self, planned: &Planned) -> Result<State, Error> {
        let step = self.step(Some(planned))?;
        block_on(step.engine.apply())?;
        Ok(step.state())
    }

    #[track_caller]
    pub fn run(&self, operation: Operation) -> State {
        self.apply(&self.changes(operation)).unwrap()
    }

    /// Applies, and calls `meanwhile` once `marker` exists on the volume.
    pub fn apply_and(
        &self,
        planned: &Planned,
        marker: &str,
        meanwhile: impl FnOnce(&Console),
    ) -> (Step, Result<(), Error>) {
        let step = self.step(Some(planned)).unwrap();
        let result = std::thread::scope(|threads| {
            let applying = threads.spawn(|| block_on(step.engine.apply()));
            runwarden_tests::eventually("the apply is under way", || {
                assert!(!applying.is_finished(), "{}", step.console.tail());
                self.volume(marker).metadata().is_ok()
            });
            meanwhile(&step.console);
            applying.join().unwrap()
        });
        (step, result)
    }
}

impl Step {
    #[track_caller]
    pub fn state(&self) -> State {
        block_on(self.engine.state())
            .unwrap()
            .expect("there is a state")
    }
}

pub fn console(env: &BTreeMap<&str, String>) -> Console {
    let base = isolated("env");
    let base = base
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let extra = env
        .iter()
        .map(|(name, value)| (name.as_ref(), value.as_ref()));
    Console::new(base.chain(extra), std::io::sink())
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// Each change as its action and address.
pub fn listed(planned: &Planned) -> Vec<String> {
    let changes = planned.summary.changes.iter();
    changes
        .map(|change| format!("{} {}", change.action, change.address))
        .collect()
}

/// The error of a call that must fail with these words.
#[track_caller]
pub fn fails<T>(result: Result<T, Error>, words: &str) -> Error {
    let error = result.err().expect("it fails");
    assert!(
        error.to_string().contains(words),
        "no {words:?} in: {error}"
    );
    error
}

pub fn kill(pid: &str) {
    let pid = rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    // The engine leads a group of its own, and a container's processes all die together.
    rustix::process::kill_process_group(pid, rustix::process::Signal::KILL).unwrap();
}
