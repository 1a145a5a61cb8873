//! A root module's working directory, with what planning and applying both need to know of it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::module::Module;
use super::stream::Stream;
use super::{backend, init, installed, messages, variables};
use crate::runner::engine::process::{Call, Finished, Program};
use crate::runner::engine::{Console, Error, Location, Setup};
use crate::runner::folder;

/// The name of the engine's plan file, in the scratch folder and in a saved plan.
pub const PLAN: &str = "plan";

pub struct WorkingDir {
    pub program: Program,
    pub console: Console,
    pub setup: Setup,
    /// The root module as the source has it, without the files that the runner adds.
    pub root: Module,
    /// The modules that the root calls, each with its folder as messages name it. `init` fills it.
    pub modules: Vec<(String, Module)>,
    pub variables_file: String,
    /// Whether instance keys may come from a Secret. Planning updates it.
    pub hides_keys: AtomicBool,
}

impl WorkingDir {
    /// Reads the root module, and writes its variables file.
    pub fn new(mut setup: Setup, console: &Console) -> Result<Self, Error> {
        let name = match setup.engine {
            runwarden_sdk::Engine::OpenTofu => "tofu",
            _ => "terraform",
        };
        let mut program = Program::new(name, &setup.directory, &setup.scratch, console)?;
        program.set("TF_DATA_DIR", backend::DATA_DIR);
        program.set("TF_IN_AUTOMATION", "1");
        program.set("TF_INPUT", "0");
        program.set_default("CHECKPOINT_DISABLE", "1");
        if setup.workspace.is_some() {
            program.unset("TF_WORKSPACE");
        }
        backend::shield(&setup, console, &mut program)?;

        let root = Module::read(&setup.directory, setup.engine)?;
        for now in std::mem::take(&mut setup.current) {
            let planned = setup.variables.iter_mut().find(|it| it.name == now.name);
            if let Some(planned) = planned.filter(|it| root.is_ephemeral(&it.name)) {
                *planned = now;
            }
        }
        let variables_file = variables::file_name(&root);
        let content = variables::file(&setup.variables, &root)?;
        folder::write_file(&setup.directory, &variables_file, content)?;
        folder::write(&setup.directory, variables::copies(&setup, &variables_file))?;
        Ok(Self {
            program,
            console: console.clone(),
            hides_keys: setup.hides_keys.into(),
            setup,
            root,
            modules: Vec::new(),
            variables_file,
        })
    }

    /// Runs `init`, selects the workspace and reads the installed modules. Returns where the state is.
    pub async fn init(&mut self, flags: Vec<String>) -> Result<Option<Location>, Error> {
        let finished = init::run(self.program.clone(), &flags, &self.setup, &self.console).await;
        let initialized = finished.and_then(captured);
        let location = initialized.and_then(|_| backend::locate(&self.setup, &self.console));
        let location = location.map_err(|error| self.explain(error))?;

        if let Some(name) = self.setup.workspace.as_ref().filter(|it| *it != "default") {
            // `select -or-create` is too new for some of the versions that people run.
            let call = |verb| (self.program).call(&["workspace", verb, "-no-color", "--", name]);
            if !call("select").finish().await?.status.success() {
                succeed(call("new")).await?;
            }
        }
        self.modules = installed::read(&self.setup)?;
        Ok(location)
    }

    /// Like [`Self::init`], in a folder where that has been done.
    pub fn resume(&mut self) -> Result<Option<Location>, Error> {
        self.modules = installed::read(&self.setup)?;
        backend::locate(&self.setup, &self.console)
    }

    pub fn plan_file(&self) -> PathBuf {
        self.setup.scratch.join(PLAN)
    }

    pub fn hides_keys(&self) -> bool {
        self.hides_keys.load(Ordering::Relaxed)
    }

    /// The error of a failed plan or apply: its diagnostics, or else its standard error.
    pub fn failure(&self, finished: &Finished, stream: &Stream<'_>) -> Error {
        self.hide_interpolated(&stream.errors);
        let text = stream.text(&stream.errors);
        if text.is_empty() {
            return failure(finished, &finished.stderr);
        }
        self.console.hold(&text);
        failure(finished, &text)
    }

    /// The declared variables that a Secret sets, through the spec or the environment.
    pub fn secret_variables(&self) -> BTreeSet<String> {
        let declared = self.root.declared("variable");
        let given = self.setup.variables.iter().filter(|it| it.sensitive);
        let from_secrets = (self.console.vars())
            .filter(|(_, value)| self.setup.secrets.iter().any(|it| it == value));
        (given.map(|variable| variable.name.as_str()))
            .chain(from_secrets.filter_map(|(name, _)| name.strip_prefix("TF_VAR_")))
            .filter(|name| self.root.is_partial || declared.contains_key(name))
            .map(str::to_owned)
            .collect()
    }

    /// Redacts each word of the module's own messages that is not public. The engines print some of
    /// those messages even when a sensitive value was interpolated into them.
    pub fn hide_interpolated(&self, diagnostics: &[Value]) {
        if self.secret_variables().is_empty() {
            return;
        }
        let texts = diagnostics.iter().filter_map(messages::modules_own_text);
        let words =
            texts.flat_map(|text| text.split(|c: char| c.is_whitespace() || "\"';=".contains(c)));
        let words = words.map(|word| word.trim_end_matches(['.', ',', ':']));
        self.console.hide(words.filter(|it| !self.is_public(it)));
    }

    /// Whether a text appears in the code or in a variable that is not sensitive, and so is no secret.
    pub fn is_public(&self, text: &str) -> bool {
        (self.setup.variables.iter()).any(|it| !it.sensitive && it.value.contains(text))
            || self.setup.var_files.iter().any(|(_, it)| it.contains(text))
            || self.modules.iter().any(|(_, it)| it.text.contains(text))
            || self.root.text.contains(text)
    }

    /// An incomplete folder often lacks its backend too, so report the folder before the backend.
    fn explain(&self, error: Error) -> Error {
        let incomplete = installed::check(&self.root, &self.setup.folder, &self.setup).err();
        incomplete.unwrap_or_else(|| backend::explain(&self.setup, error))
    }
}

/// Like [`Call::succeed`], but with the error that [`failure`] makes.
pub async fn succeed(call: Call<'_>) -> Result<Vec<u8>, Error> {
    captured(call.finish().await?)
}

fn captured(finished: Finished) -> Result<Vec<u8>, Error> {
    if finished.status.success() {
        Ok(finished.captured)
    } else {
        Err(failure(&finished, &finished.stderr))
    }
}

/// An error with the engine's text from its first error on, and with any lock that the text names.
pub fn failure(finished: &Finished, text: &str) -> Error {
    let mut error = finished.error(messages::errors(text));
    error.locks.extend(messages::lock(text));
    error
}
