//! Carries out one order.

use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use runwarden_sdk::{ErrorClass, Operation, Plan};

use super::engine::{self, Console, Engine, Error, Request, Setup};
use super::order::{Bundle, Code, Inputs, Order, Outcome, Pin, StateFacts, Work};
use super::report::Report;
use super::{folder, git};
use crate::lifecycle::errors;

/// An order under way, with what has come of it so far.
struct Worker<'a> {
    report: &'a Report,
    console: &'a Console,
    source: PathBuf,
    scratch: PathBuf,
    durable: Vec<PathBuf>,
    pin: Option<Pin>,
    state_limit: Option<u64>,
    outcome: Outcome,
    bundle: Bundle,
}

/// Does the work in `folder`. A failure is part of the outcome.
pub async fn carry_out(
    order: Order,
    folder: &Path,
    report: &Report,
    console: &Console,
) -> (Outcome, Bundle) {
    let mut worker = Worker {
        report,
        console,
        source: folder.join("source"),
        scratch: folder.join("scratch"),
        durable: order.durable,
        pin: order.pin,
        state_limit: order.state_limit,
        outcome: Outcome::default(),
        bundle: Bundle::default(),
    };
    if let Err(mut error) = worker.work(order.work).await {
        // The state that a failed apply left may have shown more secrets since.
        error.fact.text = error.fact.text.map(|text| console.redact(&text));
        console.say(&format!("Failed: {error}"));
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
            Work::Apply { planned_by, digest } => self.apply(&planned_by, &digest).await,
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
        self.read_state(&*engine).await?;
        if let Some(planned) = engine.plan(&request).await? {
            self.bundle.text = Some(planned.text);
            self.check_room(planned.state_size.filter(|_| !destroying))?;
            self.outcome.changes = Some(in_words(&planned.summary));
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
            scratch: self.scratch.clone(),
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
        let facts = StateFacts::from(&state);
        if let Some(Err(why)) = self.pin.take().map(|pin| pin.check(&facts)) {
            self.outcome.mismatch = Some(why.clone());
            return Err(refusal(ErrorClass::Denied, why));
        }
        self.outcome.state = Some(facts);
        self.bundle.outputs = Some(state.outputs);
        Ok(())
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

fn in_words(plan: &Plan) -> String {
    let counts = plan.counts.clone().unwrap_or_default();
    let actions = [
        (counts.create, "create"),
        (counts.update, "update"),
        (counts.replace, "replace"),
        (counts.delete, "delete"),
        (counts.import, "import"),
        (counts.forget, "forget"),
        (counts.unknown, "change"),
    ];
    let words: Vec<_> = (actions.iter().filter(|(count, _)| *count > 0))
        .map(|(count, action)| format!("{action} {count}"))
        .collect();
    if words.is_empty() {
        "state only".to_owned()
    } else {
        words.join(", ")
    }
}
