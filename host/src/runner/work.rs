//! Does the work that a Job input asks for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::ByteString;
use runwarden_sdk::{ErrorClass, Operation};

use super::backend::{self, Endpoint, Server, Session};
use super::details::StoredPlan;
use super::engine::{self, Backend, Console, Engine, Error, Request, Setup, StateSize};
use super::folder::{self, Reads};
use super::git::{self, Logins};
use super::input::{Bundle, Inputs, JobInput, Outcome, StateFacts, Work};
use super::report::Report;
use super::source::{self, Checkout, Fetcher, Watched};
use super::tools::Tools;
use super::transfer::transfer;
use super::work_folder::{INSTALLED, SCRATCH, SOURCE};
use crate::api::stack::ReportTool;
use crate::lifecycle::errors;
use crate::size::Size;
use crate::state::{MAX_PLAIN, chunks_for};

/// Each Pod has its own `/tmp`, so an apply needs a copy of what its plan wrote there.
const TMP: &str = "/tmp";

/// A Job's work in progress, with its results so far.
struct Worker<'a> {
    input: &'a JobInput,
    folder: &'a Path,
    report: &'a Report,
    console: &'a Console,
    /// The state store, once it is being served.
    store: Option<Server>,
    /// Whether the Job plans or applies on the state that is being served.
    runs_on_store: bool,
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
        runs_on_store: false,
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
        worker.outcome.error = Some(*error.fact);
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
                let engine = self.prepare(inputs).await?;
                self.read_state(&*engine).await
            }
            Work::Move {
                inputs,
                from,
                workspace,
            } => self.move_state(inputs.clone(), from, workspace).await,
            Work::Unlock { inputs, locks } => {
                let engine = self.prepare(inputs).await?;
                engine.unlock(locks).await
            }
            Work::Poll(remote) => {
                let (repository, reference) = (remote.repository(), &remote.reference);
                let found = git::ls_remote(&repository, reference, &scratch, self.console);
                self.outcome.commit = Some(found.await?);
                Ok(())
            }
            Work::List(code) => {
                self.bundle.listing = self.fetcher().list(code).await?;
                Ok(())
            }
        }
    }

    /// Plans, and finds out what the plan used of its repository.
    async fn plan(&mut self, mut inputs: Inputs, request: Request) -> Result<(), Error> {
        let destroying = request.operation == Operation::Destroy;
        let (mut setup, checkout) = self.set_up(&inputs, SOURCE, destroying).await?;
        let source = self.folder.join(SOURCE);
        // A destroy from a stored excerpt stays as it is stored.
        let checkout = checkout.filter(|_| inputs.code.reference().is_some());
        let watched = checkout.map(|it| Watched::start(it, &source, &setup.scratch));
        let watched = watched.transpose()?;
        setup.reads = watched.as_ref().map(Watched::reads).unwrap_or_default();
        let reads = setup.reads.clone();
        let planned = reads
            .during(self.make_plan(setup, &request, &inputs.reports))
            .await;

        // An incomplete source explains a failed plan better than the engine can.
        let uses = watched.map(|it| it.finish(&mut inputs)).transpose()?;
        planned?;
        let is_full = request.operation == Operation::Apply && request.targets.is_empty();
        self.outcome.uses = uses.flatten().filter(|_| is_full);
        self.bundle.footprint = self.outcome.uses.clone().map(|(_, footprint)| footprint);
        self.bundle.inputs = Some(inputs);
        self.bundle.request = request;
        Ok(())
    }

    async fn make_plan(
        &mut self,
        setup: Setup,
        request: &Request,
        tools: &[ReportTool],
    ) -> Result<(), Error> {
        let (directory, scratch) = (setup.directory.clone(), setup.scratch.clone());
        let engine = self.start(setup, None).await?;
        self.outcome.ephemeral = Some(engine.ephemeral_variables());
        self.read_state(&*engine).await?;
        let planned = engine.plan(request).await?;
        self.outcome.hides_keys = Some(engine.hides_keys());
        // Planning may have found more values that are derived from a secret.
        self.guard_outputs();
        if let Some(planned) = planned {
            self.bundle.text = Some(planned.text);
            self.check_state_size(planned.state_size)?;
            self.bundle.state_size = planned.state_size.packed.bytes() as u64;
            self.bundle.endpoint = self.store.as_ref().map(|it| it.endpoint.clone());
            self.outcome.changes = planned.summary.counts.as_ref().map(ToString::to_string);
            self.bundle.masked_plan = Some(StoredPlan::new(&planned.masked));
            let reporter = Tools {
                directory: &directory,
                scratch: &scratch,
                console: self.console,
                plan: &planned.masked,
                secrets: &planned.secrets,
            };
            self.bundle.reports = reporter.run(tools).await;
            self.bundle.summary = Some(planned.summary);
            self.bundle.plan = Some(ByteString(planned.saved));
        }
        Ok(())
    }

    async fn apply(&mut self, planned_by: &str, digest: &str) -> Result<(), Error> {
        let refused = |why: &dyn Display| {
            let text = format!("The plan was not applied: {why}.");
            Error::new(ErrorClass::Conflict, text)
        };
        let saved = self.report.read::<Bundle>(planned_by, Some(digest)).await;
        let saved = saved.map_err(|error| refused(&error))?;
        let (inputs, plan) = match (saved.inputs, saved.plan, saved.attachment) {
            (Some(inputs), Some(plan), _) => (inputs, plan.0),
            (Some(inputs), None, Some(digest)) => {
                let plan = self.report.read_attachment(planned_by, &digest).await;
                (inputs, plan.map_err(|error| refused(&error))?)
            }
            _ => return Err(refused(&"it was not saved")),
        };
        let destroying = saved.request.operation == Operation::Destroy;
        self.serve_store(saved.endpoint).await?;
        let (mut setup, checkout) = self.set_up(&inputs, SOURCE, destroying).await?;
        // What the plan could not read yet, and what provisioners read, is used too.
        let watched = checkout.zip(saved.footprint);
        if watched.is_some() {
            setup.reads = Reads::watch(&self.folder.join(SOURCE));
        }
        let reads = setup.reads.clone();
        setup.installed = Some(self.folder.join(INSTALLED));
        let engine = self.start(setup, Some(&plan)).await?;
        drop(plan);
        if let Some(Server { session, .. }) = &self.store {
            let reserved = session.reserve(chunks_for(saved.state_size)).await;
            reserved.map_err(|error| refused(&error))?;
        }
        // Read the state even if there is no pin, so that the log redacts the state's secrets.
        self.read_state(&*engine).await?;
        let began = self.report.begin().await;
        began.map_err(|error| self.failure(error))?;
        self.has_applied = true;
        let applied = reads.during(engine.apply()).await;
        if let Some((checkout, mut footprint)) = watched.filter(|_| applied.is_ok()) {
            let opened = reads.finish();
            footprint.paths.extend(opened.is_none().then(String::new));
            self.outcome.uses = Some(checkout.used(footprint, &opened.unwrap_or_default()));
        }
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
        let to = self.prepare(&inputs).await?;
        (inputs.backend, inputs.workspace) = (from.clone(), workspace.clone());
        let setup = Setup {
            is_previous: true,
            ..self.set_up(&inputs, "previous", true).await?.0
        };
        let from = self.start(setup, None).await?;
        transfer(&*from, &*to, self.input.pin.as_ref()).await?;
        self.read_state(&*to).await
    }

    /// An engine that only works on the state.
    async fn prepare(&mut self, inputs: &Inputs) -> Result<Box<dyn Engine>, Error> {
        let (setup, _) = self.set_up(inputs, SOURCE, true).await?;
        self.start(setup, None).await
    }

    /// Makes an engine ready. The credentials for modules are there only while it downloads them.
    async fn start(&self, mut setup: Setup, plan: Option<&[u8]>) -> Result<Box<dyn Engine>, Error> {
        let (input, console) = (self.input, self.console);
        let logins = Logins::for_modules(&input.logins, &setup.scratch.join("logins"), console)?;
        let tokens = input.registry_tokens.iter();
        let tokens = tokens.map(|(host, token)| (engine::token_variable(host), token.clone()));
        setup.download_env = logins.env.iter().cloned().chain(tokens).collect();
        engine::prepare(setup, plan, console).await
    }

    fn fetcher(&self) -> Fetcher<'_> {
        Fetcher {
            input: self.input,
            scratch: self.folder.join(SCRATCH),
            console: self.console,
        }
    }

    /// Serves the state store, if the Job has it and does not serve it yet.
    async fn serve_store(&mut self, planned: Option<Endpoint>) -> Result<Option<Backend>, Error> {
        if let (None, Some(grant)) = (&self.store, &self.input.store) {
            let session = Session::new(grant, &self.input.namespace, &self.folder.join(SCRATCH));
            let session = Arc::new(session.map_err(|error| self.failure(error))?);
            let server = (backend::serve(session, planned).await)
                .map_err(|error| self.failure(format!("cannot serve the state: {error}")))?;
            self.console.hide([&server.endpoint.password]);
            self.store = Some(server);
        }
        Ok(self.store.as_ref().map(|it| it.endpoint.backend()))
    }

    /// Puts the source in a folder of this name.
    async fn set_up(
        &mut self,
        inputs: &Inputs,
        name: &str,
        state_only: bool,
    ) -> Result<(Setup, Option<Checkout>), Error> {
        let (source, scratch) = (self.folder.join(name), self.folder.join(SCRATCH));
        // Only a stored plan has `Default`, which there stands for the `kubernetes` backend.
        let retargets_plan = matches!(inputs.backend, Backend::Default { .. });
        let store = self.serve_store(None).await?;
        let store = store.filter(|_| retargets_plan || inputs.backend == Backend::Store);
        let is_run = matches!(self.input.work, Work::Plan { .. } | Work::Apply { .. });
        self.runs_on_store = is_run && store.is_some();
        let checkout = self.fetcher().place(inputs, &source, state_only).await?;
        self.outcome.commit = checkout.as_ref().map(|it| it.commit.clone());
        self.outcome.author = checkout.as_ref().and_then(|it| it.author.clone());
        let directory = folder::directory(&source, &inputs.path)?;
        let setup = Setup {
            engine: inputs.engine,
            var_files: source::var_files(&source, &directory, &inputs.var_files)?,
            directory,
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
            unenforced: inputs.unenforced,
            durable: self.input.durable.clone(),
            retargets_plan,
            state_only,
            provider_cache: self.input.provider_cache.clone(),
            ..Setup::default()
        };
        Ok((setup, checkout))
    }

    async fn read_state(&mut self, engine: &dyn Engine) -> Result<(), Error> {
        let (input, console) = (self.input, self.console);
        // Starting the engine only to pass the store's own bytes through it takes longer than this.
        let served = match self.store.as_ref().filter(|_| self.runs_on_store) {
            Some(server) => server.session.get().await.ok(),
            None => None,
        };
        let state = match served.and_then(|json| engine.read(&json.unwrap_or_default())) {
            Some(state) => state,
            None => engine.state().await?.unwrap_or_default(),
        };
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
        let is_read_only = matches!(&input.work, Work::Plan { request, .. } if request.no_lock);
        if let Some(Server { session, .. }) = self.store.as_ref().filter(|_| !is_read_only) {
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
        if let Some(why) = self.store.as_ref().and_then(|it| it.session.failure()) {
            *error.fact = errors::of_class(error.fact.class, Some(format!("{why}\n{error}")));
        }
        error
    }

    fn failure(&self, error: impl Display) -> Error {
        self.console.error(&format!("{error:#}"))
    }
}
