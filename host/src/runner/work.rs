//! Does the work that a Job input asks for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use k8s_openapi::ByteString;
use runwarden_sdk::{ErrorClass, Operation};

use super::engine::{self, Console, Engine, Error, Request, Setup};
use super::input::{Bundle, Code, Inputs, JobInput, Outcome, StateFacts, Work};
use super::report::Report;
use super::{folder, git};

/// Each Job has its own `/tmp`, so an apply needs a copy of what its plan wrote there.
const TMP: &str = "/tmp";
/// The folder for the engine's and git's own files, beside the source.
const SCRATCH: &str = "scratch";

/// A Job's work in progress, with its results so far.
struct Worker<'a> {
    input: &'a JobInput,
    folder: &'a Path,
    report: &'a Report,
    console: &'a Console,
    has_applied: bool,
    outcome: Outcome,
    bundle: Bundle,
}

/// Does the work in `folder`. A failure is recorded in the outcome.
pub async fn run(
    input: &JobInput,
    folder: &Path,
    report: &Report,
    console: &Console,
) -> (Outcome, Bundle) {
    let mut worker = Worker {
        input,
        folder,
        report,
        console,
        has_applied: false,
        outcome: Outcome::default(),
        bundle: Bundle::default(),
    };
    let result = worker.work().await;
    // An apply's output may show a secret that it created, and only the new state identifies that
    // secret.
    let knows_secrets = worker.outcome.state.is_some() || !worker.has_applied;
    if knows_secrets {
        console.release();
    } else {
        console
            .log("The state cannot be read, so the rest of the log is only in the Job's report.");
    }
    if let Err(error) = result {
        if knows_secrets {
            console.log(&format!("Failed: {error}"));
        }
        worker.outcome.error = Some(error.fact);
        worker.outcome.locks = error.locks;
        worker.outcome.state_unsaved = error.state_unsaved;
        worker.bundle.rescued_state = error.rescued_state.map(ByteString);
    }
    (worker.outcome, worker.bundle)
}

impl Worker<'_> {
    async fn work(&mut self) -> Result<(), Error> {
        let scratch = self.folder.join(SCRATCH);
        std::fs::create_dir_all(&scratch).map_err(|error| self.failure(error))?;
        match &self.input.work {
            Work::Plan { inputs, request } => self.plan(inputs.clone(), request.clone()).await,
            Work::Apply {
                planned_by, digest, ..
            } => self.apply(planned_by, digest).await,
            Work::Read { inputs } => {
                let engine = self.prepare(&mut inputs.clone(), None, true).await?;
                self.read_state(&*engine).await
            }
            Work::Unlock { inputs, locks } => {
                let engine = self.prepare(&mut inputs.clone(), None, true).await?;
                engine.unlock(locks).await
            }
            Work::Poll(remote) => {
                let (repository, reference) = (remote.repository(), &remote.reference);
                let found = git::ls_remote(&repository, reference, &scratch, self.console);
                self.outcome.commit = Some(found.await?);
                Ok(())
            }
        }
    }

    async fn plan(&mut self, mut inputs: Inputs, request: Request) -> Result<(), Error> {
        let destroying = request.operation == Operation::Destroy;
        let engine = self.prepare(&mut inputs, None, destroying).await?;
        self.outcome.ephemeral = Some(engine.ephemeral_variables());
        self.read_state(&*engine).await?;
        let planned = engine.plan(&request).await?;
        self.outcome.hides_keys = Some(engine.hides_keys());
        // Planning may have found more values that are derived from a secret.
        self.guard_outputs();
        if let Some(planned) = planned {
            self.bundle.text = Some(planned.text);
            self.check_state_size(planned.state_size.filter(|_| !destroying))?;
            self.outcome.changes = planned.summary.counts.as_ref().map(ToString::to_string);
            self.bundle.summary = Some(planned.summary);
            self.bundle.plan = Some(ByteString(planned.saved));
        }
        self.bundle.inputs = Some(inputs);
        self.bundle.request = request;
        Ok(())
    }

    async fn apply(&mut self, planned_by: &str, digest: &str) -> Result<(), Error> {
        let refused = |why: &dyn Display| {
            let text = format!("The plan was not applied: {why}.");
            Error::new(ErrorClass::Conflict, text)
        };
        let saved = self.report.read::<Bundle>(planned_by, Some(digest)).await;
        let saved = saved.map_err(|error| refused(&error))?;
        let (Some(mut inputs), Some(plan)) = (saved.inputs, saved.plan) else {
            return Err(refused(&"it was not saved"));
        };
        let destroying = saved.request.operation == Operation::Destroy;
        let engine = self.prepare(&mut inputs, Some(&plan.0), destroying).await?;
        // Read the state even if there is no pin, so that the log redacts the state's secrets.
        self.read_state(&*engine).await?;
        let began = self.report.begin().await;
        began.map_err(|error| self.failure(error))?;
        self.has_applied = true;
        let applied = engine.apply().await;
        self.outcome.state = None;
        let read = self.read_state(&*engine).await;
        applied.and(read)
    }

    /// Puts the source in place and prepares the engine. A git source in `inputs` is replaced by an
    /// archive of the checkout, so later Jobs need neither the git server nor its credentials.
    async fn prepare(
        &mut self,
        inputs: &mut Inputs,
        plan: Option<&[u8]>,
        state_only: bool,
    ) -> Result<Box<dyn Engine>, Error> {
        let (source, scratch) = (self.folder.join("source"), self.folder.join(SCRATCH));
        let placed = match &inputs.code {
            Code::Files(files) => {
                folder::write(&source, files.iter().map(|(path, file)| (path, &file.0)))
            }
            Code::Archive(packed) => folder::unpack(&packed.0, &source),
            Code::Git(remote) => {
                let (repository, reference) = (remote.repository(), &remote.reference);
                let commit = git::checkout(&repository, reference, &source, &scratch, self.console);
                self.outcome.commit = Some(commit.await?);
                folder::pack(&source).map(|packed| inputs.code = Code::Archive(ByteString(packed)))
            }
        };
        let directory = placed.and_then(|()| folder::directory(&source, &inputs.path));
        let setup = Setup {
            engine: inputs.engine,
            directory: directory.map_err(|error| Error::misconfigured(error.to_string()))?,
            folder: inputs.path.clone(),
            scratch,
            carried: vec![self.folder.to_owned(), TMP.into()],
            current: match &self.input.work {
                Work::Apply { variables, .. } => variables.clone(),
                _ => Vec::new(),
            },
            secrets: self.input.secrets.clone(),
            hides_keys: self.input.hides_keys,
            variables: inputs.variables.clone(),
            backend: inputs.backend.clone(),
            workspace: inputs.workspace.clone(),
            secrets_provider: inputs.secrets_provider.clone(),
            durable: self.input.durable.clone(),
            state_only,
        };
        engine::prepare(setup, plan, self.console).await
    }

    async fn read_state(&mut self, engine: &dyn Engine) -> Result<(), Error> {
        let (input, console) = (self.input, self.console);
        let state = engine.state().await?.unwrap_or_default();
        let mut facts = StateFacts::from(&state);
        for pending in &mut facts.pending_operations {
            pending.address = console.guarded(|secrets| secrets.address(&pending.address));
        }
        // The pin describes the state before this Job changed it.
        let pin = input.pin.as_ref().filter(|_| !self.has_applied);
        if let Some(Err(why)) = pin.map(|pin| pin.check(&facts)) {
            self.outcome.mismatch = Some(why.clone());
            return Err(Error::new(ErrorClass::Denied, why));
        }
        self.outcome.state = Some(facts);
        let location = engine.location();
        self.outcome.location = location.map(|it| it.digest(&input.namespace, &input.volumes));
        self.bundle.outputs = Some(state.outputs);
        self.guard_outputs();
        Ok(())
    }

    /// Marks each output that contains a Secret's value as sensitive, even if the engine did not.
    fn guard_outputs(&mut self) {
        let outputs = self.bundle.outputs.iter_mut();
        for output in outputs.flat_map(BTreeMap::values_mut) {
            output.sensitive |= self.console.guarded(|it| it.finds(&output.text()));
        }
    }

    /// Refuses a plan whose state would not fit. Otherwise saving it would fail only after the
    /// apply had created its resources.
    fn check_state_size(&self, size: Option<u64>) -> Result<(), Error> {
        match size.zip(self.input.state_limit) {
            Some((size, limit)) if size > limit => Err(Error::misconfigured(format!(
                "The state would take {} KiB once compressed, and the default backend holds {} KiB. \
                     Set spec.backend, or split the Stack.",
                size >> 10,
                limit >> 10
            ))),
            _ => Ok(()),
        }
    }

    fn failure(&self, error: impl Display) -> Error {
        self.console.error(&format!("{error:#}"))
    }
}
