//! Carries out one order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use runwarden_sdk::{ErrorClass, Operation};

use super::engine::{self, Console, Engine, Error, Request, Setup, Variable};
use super::input::{Bundle, Code, Inputs, JobInput, Outcome, Pin, StateFacts, Work};
use super::report::Report;
use super::{folder, git};
use crate::lifecycle::errors;

/// Each Job has its own.
const TMP: &str = "/tmp";

/// An order under way, with what has come of it so far.
struct Worker<'a> {
    report: &'a Report,
    console: &'a Console,
    folder: &'a Path,
    source: PathBuf,
    scratch: PathBuf,
    secrets: Vec<String>,
    durable: Vec<PathBuf>,
    volumes: BTreeMap<PathBuf, PathBuf>,
    namespace: String,
    hides_keys: bool,
    /// For an apply, the variables as they are by now.
    current: Vec<Variable>,
    pin: Option<Pin>,
    state_limit: Option<u64>,
    has_applied: bool,
    outcome: Outcome,
    bundle: Bundle,
}

/// Does the work in `folder`. A failure is part of the outcome.
pub async fn carry_out(
    order: JobInput,
    folder: &Path,
    report: &Report,
    console: &Console,
) -> (Outcome, Bundle) {
    let mut worker = Worker {
        report,
        console,
        source: folder.join("source"),
        scratch: folder.join("scratch"),
        folder,
        secrets: order.secrets,
        durable: order.durable,
        volumes: order.volumes,
        namespace: order.namespace,
        hides_keys: order.hides_keys,
        current: Vec::new(),
        pin: order.pin,
        state_limit: order.state_limit,
        has_applied: false,
        outcome: Outcome::default(),
        bundle: Bundle::default(),
    };
    let result = worker.work(order.work).await;
    // What an apply printed may show a secret that only the state which it left could tell us of.
    let is_vetted = worker.outcome.state.is_some() || !worker.has_applied;
    if is_vetted {
        console.release();
    } else {
        console
            .say("The state cannot be read, so the rest of the log is only in the Job's report.");
    }
    if let Err(error) = result {
        if is_vetted {
            console.say(&format!("Failed: {error}"));
        }
        worker.outcome.error = Some(error.fact);
        worker.outcome.locks = error.locks;
        worker.outcome.state_unsaved = error.state_unsaved;
        worker.bundle.rescued_state = error.rescued_state.map(ByteString);
    }
    (worker.outcome, worker.bundle)
}

impl Worker<'_> {
    async fn work(&mut self, work: Work) -> Result<(), Error> {
        std::fs::create_dir_all(&self.scratch).map_err(|error| self.failure(error))?;
        match work {
            Work::Plan { inputs, request } => self.plan(inputs, request).await,
            Work::Apply {
                planned_by,
                digest,
                variables,
            } => {
                self.current = variables;
                self.apply(&planned_by, &digest).await
            }
            Work::Read { mut inputs } => {
                let engine = self.prepare(&mut inputs, None, true).await?;
                self.read_state(&*engine).await
            }
            Work::Unlock { mut inputs, locks } => {
                let engine = self.prepare(&mut inputs, None, true).await?;
                engine.unlock(&locks).await
            }
            Work::Poll(remote) => {
                let (repository, reference) = (remote.repository(), &remote.reference);
                let found = git::ls_remote(&repository, reference, &self.scratch, self.console);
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
        // Planning may have told which values are derived from a secret.
        self.guard_outputs();
        if let Some(planned) = planned {
            self.bundle.text = Some(planned.text);
            self.check_room(planned.state_size.filter(|_| !destroying))?;
            self.outcome.changes = planned.summary.counts.as_ref().map(ToString::to_string);
            self.bundle.summary = Some(planned.summary);
            self.bundle.plan = Some(ByteString(planned.saved));
        }
        self.bundle.inputs = Some(inputs);
        self.bundle.request = request;
        Ok(())
    }

    async fn apply(&mut self, planned_by: &str, digest: &str) -> Result<(), Error> {
        let refused = |why: &dyn std::fmt::Display| {
            refusal(
                ErrorClass::Conflict,
                format!("The plan was not applied: {why}."),
            )
        };
        let saved = self.report.read::<Bundle>(planned_by, Some(digest)).await;
        let saved = saved.map_err(|error| refused(&error))?;
        let (Some(mut inputs), Some(plan)) = (saved.inputs, saved.plan) else {
            return Err(refused(&"it was not saved"));
        };
        let destroying = saved.request.operation == Operation::Destroy;
        let engine = self.prepare(&mut inputs, Some(&plan.0), destroying).await?;
        // Even with no pin to check: this is how the log learns the state's secrets.
        self.read_state(&*engine).await?;
        self.report
            .begin()
            .await
            .map_err(|error| self.failure(error))?;
        self.has_applied = true;
        let applied = engine.apply().await;
        self.outcome.state = None;
        let read = self.read_state(&*engine).await;
        applied.and(read)
    }

    /// Leaves `inputs` with no need of the git server, and none of its credentials.
    async fn prepare(
        &mut self,
        inputs: &mut Inputs,
        plan: Option<&[u8]>,
        state_only: bool,
    ) -> Result<Box<dyn Engine>, Error> {
        let placed = match &inputs.code {
            Code::Files(files) => folder::write(
                &self.source,
                files.iter().map(|(path, file)| (path, &file.0)),
            ),
            Code::Archive(packed) => folder::unpack(&packed.0, &self.source),
            Code::Git(remote) => {
                let (repository, reference) = (remote.repository(), &remote.reference);
                let checkout = git::checkout(
                    &repository,
                    reference,
                    &self.source,
                    &self.scratch,
                    self.console,
                );
                self.outcome.commit = Some(checkout.await?);
                folder::pack(&self.source)
                    .map(|packed| inputs.code = Code::Archive(ByteString(packed)))
            }
        };
        let directory = placed.and_then(|()| folder::directory(&self.source, &inputs.path));
        let directory =
            directory.map_err(|error| refusal(ErrorClass::Configuration, error.to_string()))?;
        let setup = Setup {
            engine: inputs.engine,
            directory,
            folder: inputs.path.clone(),
            scratch: self.scratch.clone(),
            carried: vec![self.folder.to_owned(), TMP.into()],
            current: std::mem::take(&mut self.current),
            secrets: self.secrets.clone(),
            hides_keys: self.hides_keys,
            variables: inputs.variables.clone(),
            backend: inputs.backend.clone(),
            workspace: inputs.workspace.clone(),
            secrets_provider: inputs.secrets_provider.clone(),
            durable: self.durable.clone(),
            state_only,
        };
        engine::prepare(setup, plan, self.console).await
    }

    async fn read_state(&mut self, engine: &dyn Engine) -> Result<(), Error> {
        let state = engine.state().await?.unwrap_or_default();
        let mut facts = StateFacts::from(&state);
        for pending in &mut facts.pending_operations {
            pending.address = self
                .console
                .guarded(|secrets| secrets.address(&pending.address));
        }
        if let Some(Err(why)) = self.pin.take().map(|pin| pin.check(&facts)) {
            self.outcome.mismatch = Some(why.clone());
            return Err(refusal(ErrorClass::Denied, why));
        }
        self.outcome.state = Some(facts);
        let location = engine.location();
        self.outcome.location = location.map(|it| it.digest(&self.namespace, &self.volumes));
        self.bundle.outputs = Some(state.outputs);
        self.guard_outputs();
        Ok(())
    }

    /// Makes an output that shows a Secret's value sensitive, whatever the engine says of it.
    fn guard_outputs(&mut self) {
        for output in self
            .bundle
            .outputs
            .iter_mut()
            .flat_map(BTreeMap::values_mut)
        {
            output.sensitive |= self
                .console
                .guarded(|secrets| secrets.finds(&output.text()));
        }
    }

    /// State that does not fit fails to save only after the apply has made its resources.
    fn check_room(&self, size: Option<u64>) -> Result<(), Error> {
        match size.zip(self.state_limit) {
            Some((size, limit)) if size > limit => Err(refusal(
                ErrorClass::Configuration,
                format!(
                    "The state would take {} KiB once compressed, and the default backend holds {} KiB. \
                     Set spec.backend, or split the Stack.",
                    size >> 10,
                    limit >> 10
                ),
            )),
            _ => Ok(()),
        }
    }

    fn failure(&self, error: impl std::fmt::Display) -> Error {
        self.console.error(&format!("{error:#}"))
    }
}

fn refusal(class: ErrorClass, text: String) -> Error {
    errors::of_class(class, Some(text)).into()
}
