//! The modules that `init` has installed, and whether the engine reads all of each.

use std::path::Path;

use serde::Deserialize;

use super::module::Module;
use crate::runner::engine::{Error, Setup, configuration};

/// Where the engine puts remote modules and its list of modules, relative to the root module.
pub const MODULES: &str = ".terraform/modules";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    key: String,
    dir: String,
}

/// Whether the modules are there already, as when a saved plan has brought them.
pub fn exist(directory: &Path) -> bool {
    directory.join(MODULES).join("modules.json").exists()
}

/// Refuses a module if the engine would read none of its files, or only some of them.
pub fn check(module: &Module, folder: &str, setup: &Setup) -> Result<(), Error> {
    configuration::check(setup.engine, folder, &module.files).map_err(Error::misconfigured)?;
    if module.text.trim().is_empty() {
        return Err(Error::misconfigured(configuration::nothing_in(folder)));
    }
    Ok(())
}

/// Each module that the root calls, directly or not, with its folder as messages name it.
pub fn read(setup: &Setup) -> Result<Vec<(String, Module)>, Error> {
    let Ok(json) = std::fs::read(setup.directory.join(MODULES).join("modules.json")) else {
        return Ok(Vec::new());
    };
    let Manifest { modules } =
        serde_json::from_slice(&json).map_err(Error::unreadable("the list of modules"))?;
    let called = modules.iter().filter(|entry| !entry.key.is_empty());
    let read = |Entry { key, dir }: &Entry| {
        let module = Module::read(&setup.directory.join(dir), setup.engine)?;
        Ok((format!("{dir} of the module {key}"), module))
    };
    called.map(read).collect()
}
