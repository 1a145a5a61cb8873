//! Pulumi, through its command line.

mod config;
mod events;
#[cfg(test)]
mod fuzz;
mod locks;
mod project;
mod state;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use runwarden_sdk::{Change, ChangeAction, ErrorClass, Operation, PendingOperation};
use serde::{Deserialize, Serialize};

use super::plan_files::PlanFiles;
use super::process::{Call, Finished, Program};
use super::{Console, Engine, Error, Location, Planned, Request, Setup, State, configuration};
use crate::lifecycle::{errors, summarize};
use crate::runner::folder::{self, Entry};
use project::Project;

/// Names in a saved plan: Pulumi's own plan, which only an update has, and the [`Basis`].
const PLAN: &str = "plan.json";
const BASIS: &str = "basis.json";
const EVENTS: &str = "events.jsonl";
/// The folder of a saved plan that holds these, so that the apply installs what the plan had.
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
    program: Program,
    console: Console,
    setup: Setup,
    project: Project,
    stack: String,
    saved: Option<Basis>,
    /// From the last read of the state. Each read decrypts it, which is slow on purpose.
    seen: Mutex<Option<Seen>>,
}

/// What a plan was made for. Pulumi checks neither: it would apply a plan to any state.
#[derive(Serialize, Deserialize)]
struct Basis {
    request: Request,
    state: String,
}

#[derive(Clone, Default)]
struct Seen {
    exists: bool,
    digest: String,
    pending: Vec<PendingOperation>,
}

pub fn prepare(setup: Setup, saved: Option<PlanFiles>, console: &Console) -> Result<Pulumi, Error> {
    let stack = setup.workspace.clone();
    let stack = stack.ok_or_else(|| Error::misconfigured("Pulumi needs the name of a stack"))?;
    let project = Project::read(&setup, console)?;

    let mut program = Program::new("pulumi", &setup.directory, &setup.scratch, console)?;
    program.set("PULUMI_BACKEND_URL", &project.backend);
    // A fresh checkout lacks the salt or key, and Pulumi would make another.
    program.set("PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER", "true");
    // This adds `--event-log`, on which Pulumi's own Automation API relies.
    program.set("PULUMI_DEBUG_COMMANDS", "true");
    program.default_to("PULUMI_SKIP_UPDATE_CHECK", "true");
    // Pulumi takes its home from `/etc/passwd` before `HOME`, and that one may be read-only.
    program.default_to("PULUMI_HOME", program.home().join(".pulumi"));
    // A lock names its user, and a Pod's may have no name.
    program.default_to("USER", "runwarden");

    let saved = saved.map(|saved| {
        folder::restore(&setup.directory, saved.under(LOCKED))?;
        folder::write(&setup.scratch, saved.get(PLAN).map(|plan| (PLAN, plan)))?;
        serde_json::from_slice(saved.get(BASIS).ok_or_else(Error::no_plan)?)
            .map_err(|error| Error::unreadable("the saved plan", &error))
    });
    Ok(Pulumi {
        program,
        console: console.clone(),
        saved: saved.transpose()?,
        setup,
        project,
        stack,
        seen: Mutex::default(),
    })
}

#[async_trait]
impl Engine for Pulumi {
    fn location(&self) -> Option<Location> {
        self.project.locate(&self.stack)
    }

    async fn plan(&self, request: &Request) -> Result<Option<Planned>, Error> {
        if !self.project.has_program && request.operation == Operation::Apply {
            return Err(Error::misconfigured(configuration::nothing_in(
                &self.setup.folder,
            )));
        }
        let seen = self.seen().await?;
        match (seen.exists, request.operation) {
            (true, _) => locks::refuse(self.locks().await?)?,
            (false, Operation::Apply) => self.create_stack().await?,
            (false, _) => return Ok(None),
        }
        let forgotten = forgotten(&seen.pending, request.operation)?;
        self.make_ready().await?;

        let call = match request.operation {
            Operation::Apply => self
                .call(&["preview", "--save-plan"])
                .args([self.file(PLAN)]),
            Operation::Destroy => self.call(&["destroy", "--preview-only"]),
            Operation::Refresh => self.call(&["refresh", "--preview-only"]),
            other => return Err(Error::no_operation(other)),
        };
        let finished = self
            .with_events(call.args(["--diff"]).captured(), request)
            .await?;
        if !finished.status.success() {
            return Err(self.failure(&finished));
        }
        let mut preview = events::preview(&folder::read(&self.file(EVENTS))?)?;
        let mut saved = PlanFiles::default();
        match request.operation {
            Operation::Apply => {
                let plan = folder::read(&self.file(PLAN))?;
                preview.acts |= events::changes_outputs(&plan)?;
                saved.insert(PLAN, plan);
            }
            Operation::Refresh => preview.acts = preview.drifted || !seen.pending.is_empty(),
            _ => {}
        }
        if !preview.acts {
            return Ok(None);
        }

        for name in LOCK_FILES {
            if let Some(entry) = Entry::read(&self.setup.directory.join(name)).unwrap_or_default() {
                saved.insert_entry(Path::new(LOCKED).join(name), entry);
            }
        }
        let basis = Basis {
            request: request.clone(),
            state: seen.digest,
        };
        saved.insert(BASIS, serde_json::to_vec(&basis).unwrap_or_default());
        let mut text = String::from_utf8_lossy(&finished.captured).into_owned();
        text.extend(forgotten.iter().map(|change| {
            format!(
                "The pending creation of {} will be forgotten.\n",
                change.address
            )
        }));
        preview.changes.extend(forgotten);
        Planned::new(
            &saved,
            summarize(preview.changes),
            self.console.redact(&text),
            &self.console,
        )
        .map(Some)
    }

    async fn apply(&self) -> Result<(), Error> {
        let Basis { request, state } = self.saved.as_ref().ok_or_else(Error::no_plan)?;
        let seen = self.seen().await?;
        if !seen.exists || seen.digest != *state {
            let text = "the plan is stale: the state has changed since it was made";
            return Err(errors::of_class(ErrorClass::Conflict, Some(text.into())).into());
        }
        self.make_ready().await?;

        let call = match request.operation {
            Operation::Apply => self.call(&["up", "--plan"]).args([self.file(PLAN)]),
            Operation::Destroy => self.call(&["destroy"]),
            Operation::Refresh => self.call(&["refresh", "--clear-pending-creates"]),
            other => return Err(Error::no_operation(other)),
        };
        *self.cache() = None;
        let call = call.args(["--yes", "--skip-preview", "--suppress-outputs"]);
        let finished = self.with_events(call.holding(), request).await?;
        if finished.status.success() {
            return Ok(());
        }
        // The error may quote a secret that this update has made.
        let _ = self.state().await;
        let mut error = self.failure(&finished);
        let signs = ["failed to save snapshot", "\npanic: "];
        error.state_unsaved = finished.was_killed()
            || signs
                .iter()
                .any(|sign| error.to_string().contains(sign) || finished.stderr.contains(sign));
        Err(error)
    }

    async fn state(&self) -> Result<Option<State>, Error> {
        let call = self.call(&["stack", "export", "--show-secrets"]);
        let finished = call.quiet().despite_interrupt().finish().await?;
        if !finished.status.success() {
            if !finished.stderr.contains("no stack named") {
                return Err(finished.error(&finished.stderr));
            }
            *self.cache() = Some(Seen {
                digest: state::digest_of_nothing(),
                ..Seen::default()
            });
            return Ok(None);
        }
        let (state, digest) = state::parse(&finished.captured)
            .map_err(|error| Error::unreadable("the state", &error))?;
        self.console.hide(&state.secrets);
        let pending = state.pending_operations.clone();
        *self.cache() = Some(Seen {
            exists: true,
            digest,
            pending,
        });
        Ok(Some(state))
    }

    /// `pulumi cancel` takes no id and removes every lock, so it runs only if all were named.
    async fn unlock(&self, ids: &[String]) -> Result<(), Error> {
        if !self.seen().await?.exists {
            return Ok(());
        }
        let held = if self.project.is_cloud() {
            vec![locks::in_cloud()]
        } else {
            self.locks().await?
        };
        if !held.iter().any(|lock| ids.contains(&lock.id)) {
            return Ok(());
        }
        if !held.iter().all(|lock| ids.contains(&lock.id)) {
            return locks::refuse(held);
        }
        self.call(&["cancel", "--yes"]).succeed().await.map(drop)
    }
}

impl Pulumi {
    fn call(&self, command: &[&str]) -> Call<'_> {
        let call = self.program.call(&["--non-interactive", "--color=never"]);
        let (words, flags) = command.split_at(
            command
                .iter()
                .take_while(|word| !word.starts_with('-'))
                .count(),
        );
        call.args(words)
            .args([format!("--stack={}", self.stack)])
            .args(flags)
    }

    async fn with_events(&self, call: Call<'_>, request: &Request) -> Result<Finished, Error> {
        let refresh = format!("--refresh={}", !request.no_refresh);
        call.args((request.operation != Operation::Refresh).then_some(refresh))
            .args(
                request
                    .targets
                    .iter()
                    .map(|target| format!("--target={target}")),
            )
            .args(["--event-log".into(), self.file(EVENTS)])
            .finish()
            .await
    }

    async fn create_stack(&self) -> Result<(), Error> {
        let provider = self.setup.secrets_provider.iter();
        let call = self.call(&["stack", "init"]);
        call.args(provider.map(|name| format!("--secrets-provider={name}")))
            .succeed()
            .await?;
        Ok(())
    }

    async fn make_ready(&self) -> Result<(), Error> {
        if self.project.has_dependencies {
            // Pulumi fetches a plugin when it first needs it, unless the user has turned that off.
            let call = self.program.call(&[
                "--non-interactive",
                "--color=never",
                "install",
                "--no-plugins",
            ]);
            match call.succeed().await {
                // A destroy runs no program. Only dynamic providers need its dependencies.
                Err(_) if self.setup.state_only => {
                    self.console.say("Going on without the dependencies")
                }
                installed => drop(installed?),
            }
        }
        self.configure().await
    }

    async fn seen(&self) -> Result<Seen, Error> {
        if self.cache().is_none() {
            self.state().await?;
        }
        Ok(self.cache().clone().unwrap_or_default())
    }

    fn cache(&self) -> MutexGuard<'_, Option<Seen>> {
        self.seen.lock()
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

/// The pending creations that a plan would drop from the state. Only a refresh does.
///
/// Such a resource may or may not exist. An update would warn, and create it again.
fn forgotten(pending: &[PendingOperation], operation: Operation) -> Result<Vec<Change>, Error> {
    let creating = pending
        .iter()
        .filter(|pending| pending.operation == "creating");
    let urns: Vec<&str> = creating.map(|pending| pending.address.as_str()).collect();
    match operation {
        Operation::Refresh => Ok(urns
            .iter()
            .map(|urn| Change::new(ChangeAction::Forget, *urn, type_of(urn)))
            .collect()),
        Operation::Apply if !urns.is_empty() => {
            let text = format!(
                "an interrupted update may have created resources that the state does not record. \
                 Delete any that exist, then apply a refresh Run to forget them: {}",
                errors::printable(&urns.join(", "), 1500)
            );
            Err(errors::of_class(ErrorClass::Denied, Some(text)).into())
        }
        _ => Ok(Vec::new()),
    }
}

/// A URN is `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`.
fn type_of(urn: &str) -> &str {
    let types = urn.split("::").nth(2).unwrap_or_default();
    types.rsplit('$').next().unwrap_or_default()
}

/// Whether a resource stands for something outside Pulumi: not a stack, component or provider.
fn is_infrastructure(r#type: &str, custom: bool) -> bool {
    custom && !r#type.starts_with("pulumi:providers:")
}
