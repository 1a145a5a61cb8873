//! OpenTofu and Terraform, which have one command line.

mod config;
#[cfg(test)]
mod fuzz;
mod messages;
mod state;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use async_trait::async_trait;
use runwarden_sdk::Operation;

use super::plan_files::PlanFiles;
use super::process::{Call, Finished, Program};
use super::{Console, Engine, Error, Planned, Request, Setup, State};
use crate::lifecycle::terraform_plan;
use crate::runner::folder;

const LOCK_FILE: &str = ".terraform.lock.hcl";
const DATA: &str = ".terraform";
const UNSAVED_STATE: &str = "errored.tfstate";

/// Names in a saved plan: the engine's own file, and the folder of those that planning wrote.
const PLAN: &str = "plan";
const WRITTEN: &str = "written";

pub struct Terraform {
    program: Program,
    console: Console,
    setup: Setup,
    has_plan: bool,
}

/// Reads an OpenTofu or Terraform state file; `None` if it is blank. An encrypted one is an error.
pub fn parse_state(json: &[u8]) -> Result<Option<State>, Error> {
    state::parse(json).map_err(|error| Error::unreadable("the state", &error))
}

pub async fn prepare(
    setup: Setup,
    saved: Option<PlanFiles>,
    console: &Console,
) -> Result<Terraform, Error> {
    let name = if config::is_opentofu(&setup) {
        "tofu"
    } else {
        "terraform"
    };
    let mut program = Program::new(name, &setup.directory, &setup.scratch, console)?;
    program.set("TF_DATA_DIR", DATA);
    program.set("TF_IN_AUTOMATION", "1");
    program.set("TF_INPUT", "0");
    program.default_to("CHECKPOINT_DISABLE", "1");
    if setup.workspace.is_some() {
        program.unset("TF_WORKSPACE");
    }
    folder::write(&setup.directory, config::files(&setup)?)?;
    // One that came with the source is not this run's.
    let _ = std::fs::remove_file(setup.directory.join(UNSAVED_STATE));

    let has_plan = saved.is_some();
    let engine = Terraform {
        program,
        console: console.clone(),
        setup,
        has_plan,
    };
    engine
        .init(saved.as_ref().and_then(|saved| saved.get(LOCK_FILE)))
        .await?;
    if let Some(saved) = saved {
        let plan = saved.get(PLAN).ok_or_else(Error::no_plan)?;
        folder::write(&engine.setup.scratch, [(PLAN, plan)])?;
        folder::write(&engine.setup.directory, saved.under(WRITTEN))?;
    }
    Ok(engine)
}

#[async_trait]
impl Engine for Terraform {
    async fn plan(&self, request: &Request) -> Result<Option<Planned>, Error> {
        let before = self.modification_times()?;
        let call = self
            .program
            .call(&["plan", "-no-color", "-detailed-exitcode"]);
        let call = call
            .args(flags(request)?)
            .args(["-out"])
            .args([self.plan_file()]);
        // The plan itself may show secrets that the engine does not know for such.
        let finished = call.logging(messages::is_progress).finish().await?;
        match finished.status.code() {
            Some(0) => return Ok(None),
            Some(2) if self.plan_file().exists() => {}
            _ => return Err(failure(&finished)),
        }

        let json = self.show("-json").await?;
        let summary = terraform_plan::summarize(&mut json.as_slice())
            .map_err(|error| Error::unreadable("the plan", &error))?;
        let text = self
            .console
            .redact(&String::from_utf8_lossy(&self.show("-no-color").await?));
        let mut planned = Planned::new(&self.save(&before)?, summary, text)?;
        planned.state_size = state::size_after(&json);
        Ok(Some(planned))
    }

    async fn apply(&self) -> Result<(), Error> {
        if !self.has_plan {
            return Err(Error::no_plan());
        }
        let call = self.program.call(&["apply", "-no-color"]);
        let finished = call.args([self.plan_file()]).finish().await?;
        if finished.status.success() {
            return Ok(());
        }
        let mut error = failure(&finished);
        error.rescued_state = std::fs::read(self.setup.directory.join(UNSAVED_STATE)).ok();
        // Any exit code but 1 is a crash.
        error.state_unsaved = finished.status.code() != Some(1)
            || error.rescued_state.is_some()
            || messages::state_is_unsaved(&finished.stderr);
        Err(error)
    }

    async fn state(&self) -> Result<Option<State>, Error> {
        let call = self.program.call(&["state", "pull", "-no-color"]);
        let json = succeed(call.captured().despite_interrupt()).await?;
        let state = parse_state(&json)?;
        self.console
            .hide(state.iter().flat_map(|state| &state.secrets));
        Ok(state)
    }

    async fn unlock(&self, ids: &[String]) -> Result<(), Error> {
        for id in ids {
            let call = self
                .program
                .call(&["force-unlock", "-no-color", "-force", "--", id]);
            let finished = call.finish().await?;
            if !finished.status.success() && !messages::lock_is_gone(&finished.stderr) {
                return Err(failure(&finished));
            }
        }
        Ok(())
    }
}

impl Terraform {
    async fn init(&self, lock_file: Option<&[u8]>) -> Result<(), Error> {
        folder::write(
            &self.setup.directory,
            lock_file.map(|content| (LOCK_FILE, content)),
        )?;
        let call = self.program.call(&["init", "-no-color", "-reconfigure"]);
        let initialised = succeed(call.args(lock_file.map(|_| "-lockfile=readonly"))).await;
        initialised.map_err(|error| config::explain(&self.setup, error))?;
        config::check_backend(&self.setup)?;

        let Some(workspace) = self
            .setup
            .workspace
            .as_deref()
            .filter(|name| *name != "default")
        else {
            return Ok(());
        };
        // `select -or-create` is too new for some of the versions that people run.
        let call = |verb| {
            self.program
                .call(&["workspace", verb, "-no-color", "--", workspace])
        };
        if !call("select").finish().await?.status.success() {
            succeed(call("new")).await?;
        }
        Ok(())
    }

    async fn show(&self, format: &str) -> Result<Vec<u8>, Error> {
        let call = self.program.call(&["show", format]);
        succeed(call.args([self.plan_file()]).captured()).await
    }

    /// Data sources such as `archive_file` write files while planning that the apply then reads.
    fn save(&self, before: &BTreeMap<PathBuf, SystemTime>) -> Result<PlanFiles, Error> {
        let directory = &self.setup.directory;
        let mut saved = PlanFiles::default();
        saved.insert(PLAN, folder::read(&self.plan_file())?);
        if directory.join(LOCK_FILE).exists() {
            saved.insert(LOCK_FILE, folder::read(&directory.join(LOCK_FILE))?);
        }
        for (path, modified) in self.modification_times()? {
            if before.get(&path) != Some(&modified) {
                saved.insert(
                    Path::new(WRITTEN).join(&path),
                    folder::read(&directory.join(path))?,
                );
            }
        }
        Ok(saved)
    }

    fn modification_times(&self) -> Result<BTreeMap<PathBuf, SystemTime>, Error> {
        let entries = folder::walk(&self.setup.directory)?.into_iter();
        let files = entries.filter(|(_, metadata)| metadata.is_file());
        Ok(files
            .filter_map(|(path, metadata)| Some((path, metadata.modified().ok()?)))
            .collect())
    }

    fn plan_file(&self) -> PathBuf {
        self.setup.scratch.join(PLAN)
    }
}

fn flags(request: &Request) -> Result<Vec<String>, Error> {
    let mut flags = match request.operation {
        Operation::Apply => vec![],
        Operation::Destroy => vec!["-destroy".to_owned()],
        Operation::Refresh => vec!["-refresh-only".to_owned()],
        other => return Err(Error::no_operation(other)),
    };
    if request.no_refresh && request.operation != Operation::Refresh {
        flags.push("-refresh=false".into());
    }
    flags.extend(
        request
            .targets
            .iter()
            .map(|target| format!("-target={target}")),
    );
    Ok(flags)
}

async fn succeed(call: Call<'_>) -> Result<Vec<u8>, Error> {
    let finished = call.finish().await?;
    if finished.status.success() {
        Ok(finished.captured)
    } else {
        Err(failure(&finished))
    }
}

fn failure(finished: &Finished) -> Error {
    let mut error = finished.error(messages::errors(&finished.stderr));
    error.locks.extend(messages::lock(&finished.stderr));
    error
}
