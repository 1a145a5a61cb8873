//! Pulumi, through its command line.

mod cli;
mod config;
mod dependencies;
mod events;
#[cfg(test)]
mod fuzz;
mod home;
mod locks;
mod operation;
mod pending;
mod pip;
mod project;
mod state;
mod urn;
mod values;

use std::path::PathBuf;

use async_trait::async_trait;
use parking_lot::Mutex;
use runwarden_sdk::{Change, ErrorClass, Operation, PendingOperation};
use serde::{Deserialize, Serialize};

use super::plan_files::PlanFiles;
use super::process::Finished;
use super::{Console, Engine, Error, Location, Planned, Request, Setup, State, configuration};
use crate::lifecycle::{MaskedPlan, Unavailable, summarize};
use crate::runner::folder;
use cli::Cli;
use dependencies::Installed;
use operation::{Commands, EVENTS, PLAN};
use project::Project;

/// The name of the [`Basis`] in a saved plan.
const BASIS: &str = "basis.json";

pub struct Pulumi {
    cli: Cli,
    console: Console,
    setup: Setup,
    project: Project,
    saved: Option<Basis>,
    /// What pip installed for the saved plan.
    frozen: Option<String>,
    /// The result of the last read of the state. Each read decrypts the state, which is slow by
    /// design.
    cache: Mutex<Option<ObservedState>>,
}

/// The request and the state's digest that a plan was made for. Pulumi checks neither, and would
/// apply a plan to any state.
#[derive(Serialize, Deserialize)]
struct Basis {
    request: Request,
    state: String,
    #[serde(default)]
    runs_program: bool,
    /// The digest of the preview's changes.
    #[serde(default)]
    changes: String,
}

#[derive(Clone, Default)]
struct ObservedState {
    exists: bool,
    digest: String,
    has_resources: bool,
    pending: Vec<PendingOperation>,
}

impl Pulumi {
    pub fn prepare(
        setup: Setup,
        saved: Option<PlanFiles>,
        console: &Console,
    ) -> Result<Self, Error> {
        let stack = setup.workspace.clone();
        let stack =
            stack.ok_or_else(|| Error::misconfigured("Pulumi needs the name of a stack"))?;
        let project = Project::read(&setup, console)?;
        let cli = Cli::new(stack, &project, &setup, console)?;
        let mut frozen = None;
        let saved = saved.map(|saved| {
            frozen = dependencies::restore(&setup, &saved)?;
            folder::write(&setup.scratch, saved.get(PLAN).map(|plan| (PLAN, plan)))?;
            saved.json(BASIS)?.ok_or_else(Error::no_plan)
        });
        Ok(Self {
            cli,
            console: console.clone(),
            saved: saved.transpose()?,
            frozen,
            setup,
            project,
            cache: Mutex::default(),
        })
    }

    fn commands<'a>(&'a self, request: &'a Request, runs_program: bool) -> Commands<'a> {
        Commands {
            cli: &self.cli,
            scratch: &self.setup.scratch,
            request,
            runs_program,
        }
    }

    /// Previews, and returns the text that Pulumi printed.
    async fn preview(&self, request: &Request, runs_program: bool) -> Result<String, Error> {
        let finished = self.commands(request, runs_program).preview().await?;
        if !finished.status.success() {
            return Err(self.failure(&finished));
        }
        Ok(String::from_utf8_lossy(&finished.captured).into_owned())
    }

    /// Like [`Self::preview`], but a destroy or a refresh that fails with the program is tried
    /// without it, or the other way round. Also returns whether the program was run.
    async fn preview_either_way(
        &self,
        request: &Request,
        can_run: bool,
    ) -> Result<(String, bool), Error> {
        // With the program, a refresh also stores the outputs of code that was never applied.
        let first = can_run && request.operation != Operation::Refresh;
        let has_choice = can_run && request.operation != Operation::Apply;
        match self.preview(request, first).await {
            Err(error) if has_choice && error.fact.class != ErrorClass::Interrupted => {
                let note = if first {
                    "The preview failed with the program, so Pulumi works from the state alone."
                } else {
                    "The preview failed with the state's settings, so Pulumi runs the program."
                };
                self.console.log(&format!("{error}\n{note}"));
                let text = self.preview(request, !first).await?;
                Ok((format!("{note}\n{text}"), !first))
            }
            text => Ok((text?, first)),
        }
    }

    /// What the last preview found.
    fn previewed(&self) -> Result<events::Preview, Error> {
        events::preview(&folder::read(&self.file(EVENTS))?)
    }

    async fn create_stack(&self) -> Result<(), Error> {
        let stack = &self.cli.stack;
        if self.project.is_cloud() && !stack.contains('/') {
            return Err(Error::misconfigured(format!(
                "Pulumi Cloud has no stack {stack} of the project {} in the token's default \
                 organization, which may be a personal one. Set pulumi.stack to \
                 ORGANIZATION/{stack}. A stack that is named so is created if it does not exist.",
                self.project.name
            )));
        }
        let provider = self.setup.secrets_provider.iter();
        let flag = provider.map(|name| format!("--secrets-provider={name}"));
        let call = self.cli.call(&["stack", "init"]).args(flag);
        call.succeed().await.map(drop)
    }

    /// `None` if the dependencies are missing, so that the program cannot run.
    async fn install_and_configure(&self) -> Result<Option<Installed>, Error> {
        let Self {
            cli,
            project,
            setup,
            console,
            ..
        } = self;
        let installed = if project.has_dependencies {
            dependencies::install(cli, project, setup, self.frozen.as_deref(), console).await
        } else {
            Ok(Installed::default())
        };
        let installed = match installed {
            // A destroy can do without the program. Only dynamic providers need its dependencies.
            Err(_) if setup.state_only => {
                console.log("Continuing without the dependencies");
                None
            }
            installed => Some(installed?),
        };
        config::set_all(cli, &setup.variables, console).await?;
        Ok(installed)
    }

    async fn observed(&self) -> Result<ObservedState, Error> {
        if self.cache.lock().is_none() {
            self.state().await?;
        }
        Ok(self.cache.lock().clone().unwrap_or_default())
    }

    fn failure(&self, finished: &Finished) -> Error {
        let events = folder::read(&self.file(EVENTS)).unwrap_or_default();
        let text = self.console.redact(&events::errors(&events)) + &finished.stderr;
        let mut error = finished.error(&text);
        if text.contains("violates plan") {
            let hint =
                "If this recurs although nothing has changed, set pulumi.enforcePlan: false.";
            error = Error::new(error.fact.class, format!("{error}\n{hint}"));
        }
        error.locks = locks::parse(&finished.stderr);
        error
    }

    fn file(&self, name: &str) -> PathBuf {
        self.setup.scratch.join(name)
    }
}

#[async_trait]
impl Engine for Pulumi {
    fn location(&self) -> Option<Location> {
        self.project.locate(&self.cli.stack)
    }

    async fn plan(&self, request: &Request) -> Result<Option<Planned>, Error> {
        if !self.project.has_program && request.operation == Operation::Apply {
            let text = configuration::nothing_in(&self.setup.folder);
            return Err(Error::misconfigured(text));
        }
        let observed = self.observed().await?;
        match (observed.exists, request.operation) {
            (true, _) => locks::refuse(locks::held(&self.cli, &self.project, &self.setup).await?)?,
            (false, Operation::Apply) => self.create_stack().await?,
            (false, _) => return Ok(None),
        }
        let forgotten = pending::forgotten(&observed.pending, request.operation)?;
        let installed = self.install_and_configure().await?;

        let can_run = observed.has_resources
            && installed.is_some()
            && operation::should_run_program(&self.cli, &self.console).await?;
        let (mut text, runs_program) = self.preview_either_way(request, can_run).await?;
        let mut preview = self.previewed()?;
        let mut saved = PlanFiles::default();
        match request.operation {
            Operation::Apply => {
                let plan = folder::read(&self.file(PLAN))?;
                preview.has_changes |= events::changes_outputs(&plan)?;
                saved.insert(PLAN, plan);
            }
            Operation::Refresh => {
                preview.has_changes = preview.drifted || !observed.pending.is_empty()
            }
            _ => {}
        }
        if !preview.has_changes {
            return Ok(None);
        }

        installed.unwrap_or_default().save(&mut saved)?;
        let basis = Basis {
            request: request.clone(),
            state: observed.digest,
            runs_program,
            changes: preview.digest(),
        };
        saved.insert(BASIS, serde_json::to_vec(&basis).unwrap_or_default());
        for Change { address, .. } in &forgotten {
            text += &format!("The pending creation of {address} will be forgotten.\n");
        }
        preview.changes.extend(forgotten);
        let mut secrets = self.console.secrets_of_plan();
        let events = folder::read(&self.file(EVENTS))?;
        let json = values::plan_json(&events, &preview.changes, &secrets);
        let masked = (json.map_err(Unavailable::from))
            .and_then(|json| MaskedPlan::from_terraform(&json, &mut secrets, &|_| false));
        let (summary, text) = (summarize(preview.changes), self.console.redact(&text));
        Planned::new(&saved, summary, text, (masked, secrets), &self.console).map(Some)
    }

    async fn apply(&self) -> Result<(), Error> {
        let basis = self.saved.as_ref().ok_or_else(Error::no_plan)?;
        let observed = self.observed().await?;
        if !observed.exists || observed.digest != basis.state {
            let text = "the plan is stale: the state has changed since it was made";
            return Err(Error::new(ErrorClass::Conflict, text));
        }
        self.install_and_configure().await?;

        if self.setup.unenforced && basis.request.operation == Operation::Apply {
            self.preview(&basis.request, basis.runs_program).await?;
            if self.previewed()?.digest() != basis.changes {
                let text = "the plan is stale: a new preview lists other changes";
                return Err(Error::new(ErrorClass::Conflict, text));
            }
        }

        *self.cache.lock() = None;
        let commands = self.commands(&basis.request, basis.runs_program);
        let finished = commands.update(!self.setup.unenforced).await?;
        if finished.status.success() {
            return Ok(());
        }
        // The error may quote a secret that this update created, so read the state's secrets first.
        let _ = self.state().await;
        let mut error = self.failure(&finished);
        let signs = ["failed to save snapshot", "\npanic: "];
        let says = |sign| error.to_string().contains(sign) || finished.stderr.contains(sign);
        error.state_unsaved = finished.was_killed() || signs.into_iter().any(says);
        Err(error)
    }

    async fn state(&self) -> Result<Option<State>, Error> {
        let call = self.cli.call(&["stack", "export", "--show-secrets"]);
        let finished = call.quiet().despite_interrupt().finish().await?;
        if !finished.status.success() {
            if !finished.stderr.contains("no stack named") {
                return Err(finished.error(&finished.stderr));
            }
            *self.cache.lock() = Some(ObservedState {
                digest: state::empty_digest(),
                ..ObservedState::default()
            });
            return Ok(None);
        }
        let (state, digest) =
            state::parse(&finished.captured).map_err(Error::unreadable("the state"))?;
        self.console.hide(&state.secrets);

        *self.cache.lock() = Some(ObservedState {
            exists: true,
            digest,
            has_resources: state.resources > 0,
            pending: state.pending_operations.clone(),
        });
        Ok(Some(state))
    }

    /// `pulumi cancel` takes no id and removes every lock, so it runs only if `ids` names all of
    /// them.
    async fn unlock(&self, ids: &[String]) -> Result<(), Error> {
        if !self.observed().await?.exists {
            return Ok(());
        }
        let held = if self.project.is_cloud() {
            vec![locks::in_cloud()]
        } else {
            locks::held(&self.cli, &self.project, &self.setup).await?
        };
        if !held.iter().any(|lock| ids.contains(&lock.id)) {
            return Ok(());
        }
        if !held.iter().all(|lock| ids.contains(&lock.id)) {
            return locks::refuse(held);
        }
        self.cli
            .call(&["cancel", "--yes"])
            .succeed()
            .await
            .map(drop)
    }
}
