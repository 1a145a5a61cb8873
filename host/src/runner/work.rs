//! Does the work that a Job input asks for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::ByteString;
use runwarden_sdk::{ErrorClass, Operation};

use super::backend::{self, Endpoint, Session};
use super::engine::{self, Backend, Console, Engine, Error, Request, Setup, StateSize};
use super::input::{Bundle, Code, Inputs, JobInput, Outcome, StateFacts, Work};
use super::report::Report;
use super::transfer::transfer;
use super::{folder, git};
use crate::lifecycle::errors;
use crate::size::Size;
use crate::state::{MAX_PLAIN, chunks_for};

/// Each Job has its own `/tmp`, so an apply needs a copy of what its plan wrote there.
const TMP: &str = "/tmp";
/// The folder for the engine's and git's own files, beside the source.
pub const SCRATCH: &str = "scratch";

/// A Job's work in progress, with its results so far.
struct Worker<'a> {
    input: &'a JobInput,
    folder: &'a Path,
    report: &'a Report,
    console: &'a Console,
    /// The state store, once it is being served.
    store: Option<(Arc<Session>, Endpoint)>,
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
        store: None,
        has_applied: false,
        outcome: Outcome::default(),
        bundle: Bundle::default(),
    };
    let result = worker.work().await.map_err(|error| worker.explain(error));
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
            Work::Move {
                inputs,
                from,
                workspace,
            } => self.move_state(inputs.clone(), from, workspace).await,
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
            self.check_state_size(planned.state_size)?;
            self.bundle.state_size = planned.state_size.packed.bytes() as u64;
            self.bundle.endpoint = self.store.as_ref().map(|(_, endpoint)| endpoint.clone());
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
        let (mut inputs, plan) = match (saved.inputs, saved.plan, saved.attachment) {
            (Some(inputs), Some(plan), _) => (inputs, plan.0),
            (Some(inputs), None, Some(digest)) => {
                let plan = self.report.read_attachment(planned_by, &digest).await;
                (inputs, plan.map_err(|error| refused(&error))?)
            }
            _ => return Err(refused(&"it was not saved")),
        };
        let destroying = saved.request.operation == Operation::Destroy;
        self.serve_store(saved.endpoint).await?;
        let engine = self.prepare(&mut inputs, Some(&plan), destroying).await?;
        drop(plan);
        if let Some((session, _)) = &self.store {
            let reserved = session.reserve(chunks_for(saved.state_size)).await;
            reserved.map_err(|error| refused(&error))?;
        }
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

    async fn move_state(
        &mut self,
        mut inputs: Inputs,
        from: &Backend,
        workspace: &Option<String>,
    ) -> Result<(), Error> {
        let to = self.prepare(&mut inputs, None, true).await?;
        (inputs.backend, inputs.workspace) = (from.clone(), workspace.clone());
        let setup = Setup {
            is_previous: true,
            ..self.set_up(&mut inputs, "previous").await?
        };
        let from = engine::prepare(setup, None, self.console).await?;
        transfer(&*from, &*to, self.input.pin.as_ref()).await?;
        self.read_state(&*to).await
    }

    async fn prepare(
        &mut self,
        inputs: &mut Inputs,
        plan: Option<&[u8]>,
        state_only: bool,
    ) -> Result<Box<dyn Engine>, Error> {
        let setup = Setup {
            state_only,
            ..self.set_up(inputs, "source").await?
        };
        engine::prepare(setup, plan, self.console).await
    }

    /// Serves the state store, if the Job has it and does not serve it yet.
    async fn serve_store(&mut self, planned: Option<Endpoint>) -> Result<Option<Backend>, Error> {
        if let (None, Some(grant)) = (&self.store, &self.input.store) {
            let session = Session::new(grant, &self.input.namespace, &self.folder.join(SCRATCH));
            let session = Arc::new(session.map_err(|error| self.failure(error))?);
            let endpoint = backend::serve(session.clone(), planned).await;
            let endpoint = endpoint
                .map_err(|error| self.failure(format!("cannot serve the state: {error}")))?;
            self.console.hide([&endpoint.password]);
            self.store = Some((session, endpoint));
        }
        Ok(self.store.as_ref().map(|(_, endpoint)| endpoint.backend()))
    }

    /// Puts the source in a folder of this name. A git source in `inputs` is replaced by an archive
    /// of the checkout, so later Jobs need neither the git server nor its credentials.
    async fn set_up(&mut self, inputs: &mut Inputs, name: &str) -> Result<Setup, Error> {
        let (source, scratch) = (self.folder.join(name), self.folder.join(SCRATCH));
        // Only a stored plan has `Default`, which there stands for the `kubernetes` backend.
        let retargets_plan = matches!(inputs.backend, Backend::Default { .. });
        let store = self.serve_store(None).await?;
        let store = store.filter(|_| retargets_plan || inputs.backend == Backend::Store);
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
        Ok(Setup {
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
            backend: store.unwrap_or_else(|| inputs.backend.clone()),
            workspace: inputs.workspace.clone(),
            secrets_provider: inputs.secrets_provider.clone(),
            durable: self.input.durable.clone(),
            retargets_plan,
            ..Setup::default()
        })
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
        if let Some((session, _)) = &self.store {
            // Without the count the state is still whole, and the next Job tries again.
            let _ = session.count(facts.serial, facts.resources).await;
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
    fn check_state_size(&self, size: StateSize) -> Result<(), Error> {
        let Some(grant) = &self.input.store else {
            return Ok(());
        };
        let sizes = [
            (size.plain, MAX_PLAIN, ""),
            (size.packed, Size(grant.limit), " once gzipped"),
        ];
        match sizes.into_iter().find(|(size, limit, _)| size > limit) {
            Some((size, limit, how)) => Err(Error::misconfigured(format!(
                "The state would take {size}{how}, and the state store holds {limit}. \
                 Set spec.backend, split the Stack, or raise --max-state-size if it was lowered."
            ))),
            None => Ok(()),
        }
    }

    /// Says why the store refused a request, of which the engine knows only the status code.
    fn explain(&self, mut error: Error) -> Error {
        if let Some(why) = self
            .store
            .as_ref()
            .and_then(|(session, _)| session.failure())
        {
            error.fact = errors::of_class(error.fact.class, Some(format!("{why}\n{error}")));
        }
        error
    }

    fn failure(&self, error: impl Display) -> Error {
        self.console.error(&format!("{error:#}"))
    }
}
