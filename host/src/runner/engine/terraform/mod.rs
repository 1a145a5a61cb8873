//! OpenTofu and Terraform, which have one command line.

mod backend;
#[cfg(test)]
mod fuzz;
mod installed;
mod marks;
mod messages;
mod module;
mod plan;
mod state;
mod stream;
mod variables;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;

use self::module::Module;
use self::stream::Stream;
use super::plan_files::PlanFiles;
use super::process::{Call, Finished, Program};
use super::{Console, Engine, Error, Location, Planned, Request, Setup, State, carried};
use crate::runner::folder;

const LOCK_FILE: &str = ".terraform.lock.hcl";
const DATA: &str = ".terraform";
const UNSAVED_STATE: &str = "errored.tfstate";

/// Names in a saved plan: the engine's own file, and the secret instance keys and values that planning found.
const PLAN: &str = "plan";
const SECRETS: &str = "secrets.json";

pub struct Terraform {
    program: Program,
    console: Console,
    setup: Setup,
    /// As the source has it, without our own files.
    root: Module,
    /// Those that it calls, each with words for its folder.
    modules: Vec<(String, Module)>,
    variables_file: String,
    location: Option<Location>,
    has_plan: bool,
    hides_keys: AtomicBool,
}

/// Reads an OpenTofu or Terraform state file; `None` if it is blank. An encrypted one is an error.
pub fn parse_state(json: &[u8]) -> Result<Option<State>, Error> {
    state::parse(json).map_err(|error| Error::unreadable("the state", &error))
}

pub async fn prepare(
    mut setup: Setup,
    saved: Option<PlanFiles>,
    console: &Console,
) -> Result<Terraform, Error> {
    let name = match setup.engine {
        runwarden_sdk::Engine::OpenTofu => "tofu",
        _ => "terraform",
    };
    let mut program = Program::new(name, &setup.directory, &setup.scratch, console)?;
    program.set("TF_DATA_DIR", DATA);
    program.set("TF_IN_AUTOMATION", "1");
    program.set("TF_INPUT", "0");
    program.default_to("CHECKPOINT_DISABLE", "1");
    if setup.workspace.is_some() {
        program.unset("TF_WORKSPACE");
    }

    let root = Module::read(&setup.directory, setup.engine)?;
    for rotated in std::mem::take(&mut setup.current) {
        let planned = setup
            .variables
            .iter_mut()
            .find(|it| it.name == rotated.name);
        if let Some(planned) = planned.filter(|it| root.is_ephemeral(&it.name)) {
            *planned = rotated;
        }
    }
    let variables_file = variables::file_name(&root);
    folder::write(
        &setup.directory,
        [(&variables_file, variables::file(&setup.variables, &root)?)],
    )?;
    let backend_flag = backend::configure(&setup, &root)?;
    // One that came with the source is not this run's.
    folder::remove(&setup.directory, [UNSAVED_STATE])?;

    let mut flags = Vec::from_iter(backend_flag);
    if let Some(saved) = &saved {
        flags.extend(
            restore(&setup, saved, console)?
                .into_iter()
                .map(String::from),
        );
    }
    let mut engine = Terraform {
        program,
        console: console.clone(),
        hides_keys: setup.hides_keys.into(),
        setup,
        root,
        modules: Vec::new(),
        variables_file,
        location: None,
        has_plan: saved.is_some(),
    };
    engine.init(flags).await?;
    engine.modules = installed::read(&engine.setup)?;
    Ok(engine)
}

#[async_trait]
impl Engine for Terraform {
    fn location(&self) -> Option<Location> {
        self.location.clone()
    }

    fn ephemeral_variables(&self) -> Vec<String> {
        let declared = self.root.declared("variable").into_keys();
        declared
            .filter(|name| self.root.is_ephemeral(name))
            .map(str::to_owned)
            .collect()
    }

    fn hides_keys(&self) -> bool {
        self.hides_keys.load(Ordering::Relaxed)
    }

    async fn plan(&self, request: &Request) -> Result<Option<Planned>, Error> {
        plan::make(self, request).await
    }

    async fn apply(&self) -> Result<(), Error> {
        if !self.has_plan {
            return Err(Error::no_plan());
        }
        let mut stream = Stream::new(&self.console, true);
        let call = self.program.call(&["apply", "-no-color", "-json"]);
        let call = call.args([self.plan_file()]).holding();
        let finished = call.reading(&mut |line| stream.read(line)).finish().await?;
        self.hide_interpolated(&stream.warnings);
        self.console.hold(&stream.text(&stream.warnings));
        if finished.status.success() {
            return Ok(());
        }
        // The error may quote a secret that this apply has made.
        let rescued = std::fs::read(self.setup.directory.join(UNSAVED_STATE)).ok();
        let left = match &rescued {
            Some(json) => parse_state(json),
            None => self.state().await,
        };
        self.console
            .hide(left.iter().flatten().flat_map(|state| &state.secrets));

        let mut error = self.failure(&finished, &stream);
        // Any exit code but 1 is a crash.
        error.state_unsaved = finished.status.code() != Some(1)
            || rescued.is_some()
            || messages::state_is_unsaved(&(stream.text(&stream.errors) + &finished.stderr));
        error.rescued_state = rescued;
        Err(error)
    }

    async fn state(&self) -> Result<Option<State>, Error> {
        let call = self.program.call(&["state", "pull", "-no-color"]);
        let json = succeed(call.captured().despite_interrupt()).await?;
        let state = parse_state(&json)?;
        self.console
            .hide(state.iter().flat_map(|state| &state.secrets));
        self.console
            .guard(state.iter().flat_map(|state| &state.copied));
        Ok(state)
    }

    async fn unlock(&self, ids: &[String]) -> Result<(), Error> {
        for id in ids {
            let call = self
                .program
                .call(&["force-unlock", "-no-color", "-force", "--", id]);
            let finished = call.finish().await?;
            if !finished.status.success() && !messages::lock_is_gone(&finished.stderr) {
                return Err(failure(&finished, &finished.stderr));
            }
        }
        Ok(())
    }
}

impl Terraform {
    async fn init(&mut self, flags: Vec<String>) -> Result<(), Error> {
        let call = self.program.call(&["init", "-no-color", "-reconfigure"]);
        let located = succeed(call.args(flags)).await;
        let located = located.and_then(|_| backend::locate(&self.setup, &self.console));
        self.location = located.map_err(|error| self.explain(error))?;

        let workspace = self.setup.workspace.as_deref();
        let Some(workspace) = workspace.filter(|name| *name != "default") else {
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

    /// A folder that is not whole may well lack its backend too, and is the fault to name.
    fn explain(&self, error: Error) -> Error {
        let incomplete = installed::check(&self.root, &self.setup.folder, &self.setup).err();
        incomplete.unwrap_or_else(|| backend::explain(&self.setup, error))
    }

    fn failure(&self, finished: &Finished, stream: &Stream<'_>) -> Error {
        self.hide_interpolated(&stream.errors);
        match stream.text(&stream.errors) {
            text if text.is_empty() => failure(finished, &finished.stderr),
            text => {
                self.console.hold(&text);
                failure(finished, &text)
            }
        }
    }

    /// The declared variables that a Secret sets, through the spec or the environment.
    fn secret_variables(&self) -> BTreeSet<String> {
        let declared = self.root.declared("variable");
        let given = self
            .setup
            .variables
            .iter()
            .filter(|variable| variable.sensitive);
        let from_secrets = (self.console.vars())
            .filter(|(_, value)| self.setup.secrets.iter().any(|it| it == value));
        (given.map(|variable| variable.name.as_str()))
            .chain(from_secrets.filter_map(|(name, _)| name.strip_prefix("TF_VAR_")))
            .filter(|name| self.root.is_partial || declared.contains_key(name))
            .map(str::to_owned)
            .collect()
    }

    /// The engines quote some of the module's own texts although a sensitive value went into them.
    fn hide_interpolated(&self, diagnostics: &[Value]) {
        if self.secret_variables().is_empty() {
            return;
        }
        let texts = diagnostics.iter().filter_map(messages::modules_own_text);
        let words =
            texts.flat_map(|text| text.split(|c: char| c.is_whitespace() || "\"';=".contains(c)));
        let words = words.map(|word| word.trim_end_matches(['.', ',', ':']));
        self.console
            .hide(words.filter(|word| !self.is_public(word)));
    }

    /// Whether a text stands in the code or in a plain variable, and so gives no secret away.
    fn is_public(&self, text: &str) -> bool {
        let plain = self
            .setup
            .variables
            .iter()
            .filter(|variable| !variable.sensitive);
        let code = self
            .modules
            .iter()
            .map(|(_, module)| module)
            .chain([&self.root]);
        (plain
            .map(|variable| &variable.value)
            .chain(code.map(|module| &module.text)))
        .any(|it| it.contains(text))
    }

    fn plan_file(&self) -> PathBuf {
        self.setup.scratch.join(PLAN)
    }
}

/// Puts the plan and its files in place. Returns the flags that keep `init` from replacing any.
fn restore(
    setup: &Setup,
    saved: &PlanFiles,
    console: &Console,
) -> Result<Vec<&'static str>, Error> {
    let [keys, secrets]: [Vec<String>; 2] =
        serde_json::from_slice(saved.get(SECRETS).unwrap_or(b"[[],[]]"))
            .map_err(|error| Error::unreadable("the saved plan", &error))?;
    console.guard(keys);
    console.hide(secrets);
    carried::restore(setup, saved)?;
    folder::write(
        &setup.scratch,
        [(PLAN, saved.get(PLAN).ok_or_else(Error::no_plan)?)],
    )?;
    let lock_file = saved.get(LOCK_FILE);
    folder::write(
        &setup.directory,
        lock_file.map(|content| (LOCK_FILE, content)),
    )?;
    let flags = [
        lock_file.map(|_| "-lockfile=readonly"),
        installed::exist(&setup.directory).then_some("-get=false"),
    ];
    Ok(flags.into_iter().flatten().collect())
}

async fn succeed(call: Call<'_>) -> Result<Vec<u8>, Error> {
    let finished = call.finish().await?;
    if finished.status.success() {
        Ok(finished.captured)
    } else {
        Err(failure(&finished, &finished.stderr))
    }
}

fn failure(finished: &Finished, text: &str) -> Error {
    let mut error = finished.error(messages::errors(text));
    error.locks.extend(messages::lock(text));
    error
}
