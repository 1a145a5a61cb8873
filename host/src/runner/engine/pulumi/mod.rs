//! Pulumi, through its command line.

mod cli;
mod config;
mod events;
#[cfg(test)]
mod fuzz;
mod locks;
mod project;
mod state;
mod urn;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use parking_lot::Mutex;
use runwarden_sdk::{Change, ChangeAction, ErrorClass, Operation, PendingOperation};
use serde::{Deserialize, Serialize};

use super::plan_files::PlanFiles;
use super::process::{Call, Finished};
use super::{Console, Engine, Error, Location, Planned, Request, Setup, State, configuration};
use crate::lifecycle::{errors, summarize};
use crate::runner::folder::{self, Entry};
use cli::Cli;
use project::Project;

/// Names in a saved plan: Pulumi's own plan, which only an update has, and the [`Basis`].
const PLAN: &str = "plan.json";
const BASIS: &str = "basis.json";
const EVENTS: &str = "events.jsonl";
/// The folder of a saved plan that holds the lock files, so that the apply installs the same
/// versions.
const LOCKED: &str = "locked";
const LOCK_FILES: [&str; 7] = [
    "bun.lock",
    "go.sum",
    "package-lock.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "uv.lock",
    "yarn.lock",
];

pub struct Pulumi {
    cli: Cli,
    console: Console,
    setup: Setup,
    project: Project,
    saved: Option<Basis>,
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
}

#[derive(Clone, Default)]
struct ObservedState {
    exists: bool,
    digest: String,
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
        let saved = saved.map(|saved| {
            folder::restore(&setup.directory, saved.under(LOCKED))?;
            folder::write(&setup.scratch, saved.get(PLAN).map(|plan| (PLAN, plan)))?;
            saved.json(BASIS)?.ok_or_else(Error::no_plan)
        });
        Ok(Self {
            cli,
            console: console.clone(),
            saved: saved.transpose()?,
            setup,
            project,
            cache: Mutex::default(),
        })
    }

    /// Runs a preview or an update with the request's flags, and writes its event log.
    async fn with_events(&self, call: Call<'_>, request: &Request) -> Result<Finished, Error> {
        let refresh = format!("--refresh={}", !request.no_refresh);
        call.args((request.operation != Operation::Refresh).then_some(refresh))
            .args(request.targets.iter().map(|it| format!("--target={it}")))
            .args(["--event-log".into(), self.file(EVENTS)])
            .finish()
            .await
    }

    async fn create_stack(&self) -> Result<(), Error> {
        let provider = self.setup.secrets_provider.iter();
        let flag = provider.map(|name| format!("--secrets-provider={name}"));
        let call = self.cli.call(&["stack", "init"]).args(flag);
        call.succeed().await.map(drop)
    }

    async fn install_and_configure(&self) -> Result<(), Error> {
        if self.project.has_dependencies {
            // Pulumi fetches a plugin when it first needs it, unless the user has turned that off.
            let call = self.cli.call_without_stack(&["install", "--no-plugins"]);
            match call.succeed().await {
                // A destroy runs no program. Only dynamic providers need its dependencies.
                Err(_) if self.setup.state_only => {
                    self.console.log("Continuing without the dependencies")
                }
                installed => drop(installed?),
            }
        }
        config::set_all(&self.cli, &self.setup.variables, &self.console).await
    }

    async fn observed(&self) -> Result<ObservedState, Error> {
        if self.cache.lock().is_none() {
            self.state().await?;
        }
        Ok(self.cache.lock().clone().unwrap_or_default())
    }

    fn failure(&self, finished: &Finished) -> Error {
        let events = std::fs::read(self.file(EVENTS)).unwrap_or_default();
        let text = self.console.redact(&events::errors(&events)) + &finished.stderr;
        let mut error = finished.error(&text);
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
        let forgotten = forgotten(&observed.pending, request.operation)?;
        self.install_and_configure().await?;

        let (cli, plan_file) = (&self.cli, self.file(PLAN));
        let call = match request.operation {
            Operation::Apply => cli.call(&["preview", "--save-plan"]).args([&plan_file]),
            Operation::Destroy => cli.call(&["destroy", "--preview-only"]),
            Operation::Refresh => cli.call(&["refresh", "--preview-only"]),
            other => return Err(Error::unknown_operation(other)),
        };
        let call = call.args(["--diff"]).captured();
        let finished = self.with_events(call, request).await?;
        if !finished.status.success() {
            return Err(self.failure(&finished));
        }
        let mut preview = events::preview(&folder::read(&self.file(EVENTS))?)?;
        let mut saved = PlanFiles::default();
        match request.operation {
            Operation::Apply => {
                let plan = folder::read(&plan_file)?;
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

        for name in LOCK_FILES {
            if let Some(entry) = Entry::read(&self.setup.directory.join(name)).unwrap_or_default() {
                saved.insert_entry(Path::new(LOCKED).join(name), entry);
            }
        }
        let basis = Basis {
            request: request.clone(),
            state: observed.digest,
        };
        saved.insert(BASIS, serde_json::to_vec(&basis).unwrap_or_default());
        let mut text = String::from_utf8_lossy(&finished.captured).into_owned();
        for Change { address, .. } in &forgotten {
            text += &format!("The pending creation of {address} will be forgotten.\n");
        }
        preview.changes.extend(forgotten);
        let (summary, text) = (summarize(preview.changes), self.console.redact(&text));
        Planned::new(&saved, summary, text, &self.console).map(Some)
    }

    async fn apply(&self) -> Result<(), Error> {
        let Basis { request, state } = self.saved.as_ref().ok_or_else(Error::no_plan)?;
        let observed = self.observed().await?;
        if !observed.exists || observed.digest != *state {
            let text = "the plan is stale: the state has changed since it was made";
            return Err(Error::new(ErrorClass::Conflict, text));
        }
        self.install_and_configure().await?;

        let call = match request.operation {
            Operation::Apply => self.cli.call(&["up", "--plan"]).args([self.file(PLAN)]),
            Operation::Destroy => self.cli.call(&["destroy"]),
            Operation::Refresh => self.cli.call(&["refresh", "--clear-pending-creates"]),
            other => return Err(Error::unknown_operation(other)),
        };
        *self.cache.lock() = None;
        let call = call.args(["--yes", "--skip-preview", "--suppress-outputs"]);
        let finished = self.with_events(call.holding(), request).await?;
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

/// The pending creations that a plan would drop from the state. Only a refresh does.
///
/// Such a resource may or may not exist. An update would only warn and create it again, so it is
/// refused.
fn forgotten(pending: &[PendingOperation], operation: Operation) -> Result<Vec<Change>, Error> {
    let creating = pending.iter().filter(|it| it.operation == "creating");
    let urns: Vec<&str> = creating.map(|pending| pending.address.as_str()).collect();
    let forget = |urn| Change::new(ChangeAction::Forget, urn, urn::type_of(urn));
    match operation {
        Operation::Refresh => Ok(urns.into_iter().map(forget).collect()),
        Operation::Apply if !urns.is_empty() => {
            let text = format!(
                "an interrupted update may have created resources that the state does not record. \
                 Delete any that exist, then apply a refresh Run to forget them: {}",
                errors::printable(&urns.join(", "), 1500)
            );
            Err(Error::new(ErrorClass::Denied, text))
        }
        _ => Ok(Vec::new()),
    }
}
