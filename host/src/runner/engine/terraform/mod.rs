//! OpenTofu and Terraform, which share one command line.

mod backend;
mod cli_config;
mod data_dir;
#[cfg(test)]
mod fuzz;
mod init;
mod installed;
mod messages;
mod module;
mod plan;
mod planned_state;
mod relay;
mod retarget;
mod sensitive;
mod state;
mod stream;
mod variables;
mod working_dir;

use async_trait::async_trait;

pub use self::data_dir::set_aside;
pub use self::installed::smallest_downloads;
use self::stream::Stream;
use self::working_dir::{PLAN, WorkingDir, failure, succeed};
use super::plan_files::PlanFiles;
use super::{Backend, Console, Engine, Error, Location, Planned, Request, Setup, State};
use crate::lifecycle::errors;
use crate::runner::folder;

/// The file in which the engine leaves a state that it could not save.
const UNSAVED_STATE: &str = "errored.tfstate";

pub struct Terraform {
    dir: WorkingDir,
    location: Option<Location>,
    has_plan: bool,
}

/// Reads an OpenTofu or Terraform state file; `None` if it is blank. An encrypted file is an error.
pub fn parse_state(json: &[u8]) -> Result<Option<State>, Error> {
    state::parse(json).map_err(Error::unreadable("the state"))
}

/// The name of the environment variable that holds the token of a registry.
pub fn token_variable(host: &str) -> String {
    format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"))
}

/// Writes the variables and the backend, restores any saved plan, and runs `init`.
pub async fn prepare(
    setup: Setup,
    saved: Option<PlanFiles>,
    console: &Console,
) -> Result<Terraform, Error> {
    let mut dir = WorkingDir::new(setup, console)?;
    let mut flags = Vec::from_iter(backend::configure(&dir.setup, &dir.root)?);
    // A file of this name that came with the source is not this run's state.
    folder::remove(&dir.setup.directory, [UNSAVED_STATE])?;
    let is_initialized = data_dir::take_back(&dir.setup);
    if let Some(saved) = &saved {
        flags.extend(plan::restore(&dir, saved)?);
    }
    let location = match is_initialized {
        true => dir.resume()?,
        false => dir.init(flags).await?,
    };
    if let Some(saved) = &saved {
        plan::restore_lock_file(&dir, saved)?;
    }
    if dir.setup.retargets_plan {
        let plan = retarget::retarget(
            &folder::read(&dir.plan_file())?,
            &backend::recorded(&dir.setup),
        )?;
        folder::write_file(&dir.setup.scratch, PLAN, plan)?;
    }
    Ok(Terraform {
        location,
        dir,
        has_plan: saved.is_some(),
    })
}

impl Terraform {
    /// Reads a state file, and keeps its secrets out of the log from now on.
    fn learn(&self, json: &[u8]) -> Result<Option<State>, Error> {
        Ok(parse_state(json)?.inspect(|state| {
            self.dir.console.hide(&state.secrets);
            self.dir.console.guard(&state.copied);
        }))
    }
}

#[async_trait]
impl Engine for Terraform {
    fn location(&self) -> Option<Location> {
        self.location.clone()
    }

    fn ephemeral_variables(&self) -> Vec<String> {
        let declared = self.dir.root.declared("variable").into_keys();
        let ephemeral = declared.filter(|name| self.dir.root.is_ephemeral(name));
        ephemeral.map(str::to_owned).collect()
    }

    fn hides_keys(&self) -> bool {
        self.dir.hides_keys()
    }

    async fn plan(&self, request: &Request) -> Result<Option<Planned>, Error> {
        plan::make(&self.dir, request).await
    }

    async fn apply(&self) -> Result<(), Error> {
        if !self.has_plan {
            return Err(Error::no_plan());
        }
        let (dir, console) = (&self.dir, &self.dir.console);
        let mut stream = Stream::new(console, true);
        let call = dir.program.call(&["apply", "-no-color", "-json"]);
        let call = call.args([dir.plan_file()]).holding();
        let finished = call.reading(&mut |line| stream.read(line)).finish().await?;
        dir.hide_interpolated(&stream.warnings);
        console.hold(&stream.text(&stream.warnings));
        if finished.status.success() {
            return Ok(());
        }
        // The error may quote a secret that this apply created, so read the state's secrets first.
        let rescued = std::fs::read(dir.setup.directory.join(UNSAVED_STATE)).ok();
        let left = match &rescued {
            Some(json) => parse_state(json),
            None => self.state().await,
        };
        console.hide(left.iter().flatten().flat_map(|state| &state.secrets));

        let mut error = dir.failure(&finished, &stream);
        // Any exit code but 1 is a crash.
        error.state_unsaved = finished.status.code() != Some(1)
            || rescued.is_some()
            || errors::says_state_is_unsaved(&(stream.text(&stream.errors) + &finished.stderr));
        error.rescued_state = rescued;
        Err(error)
    }

    async fn state(&self) -> Result<Option<State>, Error> {
        self.learn(&self.pull().await?)
    }

    fn read(&self, stored: &[u8]) -> Option<State> {
        Some(self.learn(stored).ok()?.unwrap_or_default())
    }

    async fn pull(&self) -> Result<Vec<u8>, Error> {
        let call = self.dir.program.call(&["state", "pull", "-no-color"]);
        succeed(call.captured().despite_interrupt()).await
    }

    async fn push(&self, json: &[u8]) -> Result<(), Error> {
        // The state store lets only this Job write, and a lock that a kill left would hold up the next.
        let locks = !matches!(self.dir.setup.backend, Backend::Default { .. });
        let call = self
            .dir
            .program
            .call(&["state", "push", "-no-color", "-force"]);
        let call = call.args([format!("-lock={locks}"), "-".to_owned()]);
        succeed(call.input(json)).await.map(drop)
    }

    async fn unlock(&self, ids: &[String]) -> Result<(), Error> {
        for id in ids {
            let command = ["force-unlock", "-no-color", "-force", "--", id];
            let finished = self.dir.program.call(&command).finish().await?;
            if !finished.status.success() && !messages::lock_is_gone(&finished.stderr) {
                return Err(failure(&finished, &finished.stderr));
            }
        }
        Ok(())
    }
}
