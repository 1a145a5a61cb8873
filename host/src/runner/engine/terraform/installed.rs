//! The modules that `init` has installed, whether the engine reads all of each, and how much of
//! their downloads is kept.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::module::Module;
use crate::runner::engine::{Error, Setup, configuration};
use crate::runner::folder;
use crate::runner::usage::Usage;
use crate::size::Size;

/// Where the engine puts remote modules and its list of modules, relative to the root module.
pub const MODULES: &str = ".terraform/modules";
const MANIFEST: &str = "modules.json";
/// A download is left whole unless it has more than this that its modules cannot reach.
const MAX_UNRELATED: Size = Size::mib(1);
/// How much of the downloads is stored for a destroy.
const MAX_KEPT: Size = Size::mib(1);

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
    directory.join(MODULES).join(MANIFEST).exists()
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
    let read = |Entry { key, dir }: &Entry| {
        let module = Module::read(&setup.directory.join(dir), setup.engine)?;
        Ok((format!("{dir} of the module {key}"), module))
    };
    called(&setup.directory)?.iter().map(read).collect()
}

/// Deletes the rest of the repository from each download of a module that is one folder of a large
/// repository. Downloads are stored with a plan.
pub fn prune(directory: &Path) -> Result<(), Error> {
    let (called, mut downloads) = (called(directory)?, BTreeMap::<_, Vec<String>>::new());
    for path in called
        .iter()
        .filter_map(|it| it.dir.strip_prefix(MODULES)?.strip_prefix('/'))
    {
        let (download, folder) = path.split_once('/').unwrap_or((path, ""));
        downloads.entry(download).or_default().push(folder.into());
    }
    for (download, folders) in downloads {
        let root = directory.join(MODULES).join(download);
        // A module that is given by its absolute path is only linked to.
        if root.is_symlink() || folders.contains(&String::new()) {
            continue;
        }
        let usage = Usage::find(&root, &folders[0], folders.clone(), [], None)?;
        let unrelated: u64 = usage.unreachable().map(|(_, it)| it.len()).sum();
        if unrelated > MAX_UNRELATED.bytes() as u64 {
            folder::remove(&root, usage.unreachable().map(|(path, _)| path))?;
        }
    }
    Ok(())
}

/// The files of the smallest downloads, with the list of modules, by their paths from the root
/// module. With those in place, `init` needs only the servers of the others.
pub fn smallest_downloads(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    if !exist(directory) {
        return Ok(Vec::new());
    }
    let mut downloads = BTreeMap::<_, (u64, Vec<PathBuf>)>::new();
    for (path, metadata) in folder::walk(&directory.join(MODULES))? {
        let download = path.iter().next().map(ToOwned::to_owned);
        if !metadata.is_dir() && path != Path::new(MANIFEST) {
            let (size, files) = downloads.entry(download).or_default();
            *size += metadata.len();
            files.push(Path::new(MODULES).join(path));
        }
    }
    let mut downloads = Vec::from_iter(downloads.into_values());
    downloads.sort();
    let mut room = MAX_KEPT.bytes() as u64;
    let fitting = downloads.into_iter().map_while(|(size, files)| {
        room = room.checked_sub(size)?;
        Some(files)
    });
    let mut files = Vec::from_iter(fitting.flatten());
    files.extend((!files.is_empty()).then(|| Path::new(MODULES).join(MANIFEST)));
    Ok(files)
}

fn called(directory: &Path) -> Result<Vec<Entry>, Error> {
    let Ok(json) = std::fs::read(directory.join(MODULES).join(MANIFEST)) else {
        return Ok(Vec::new());
    };
    let Manifest { mut modules } =
        serde_json::from_slice(&json).map_err(Error::unreadable("the list of modules"))?;
    modules.retain(|entry| !entry.key.is_empty());
    Ok(modules)
}
