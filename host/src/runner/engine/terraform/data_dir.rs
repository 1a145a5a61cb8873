//! Keeps what `init` has made for a plan, so that an apply in the same Pod needs no second `init`.
//!
//! That is the providers, which the engine checks against the plan's lock file, and its record of the
//! backend and the workspace. Modules come from the saved plan, as in any apply.

use std::path::Path;

use super::backend::DATA_DIR;
use super::installed::MODULES;
use crate::runner::engine::Setup;
use crate::runner::folder;

/// Moves it from a root module's folder to `place`. If that fails, the apply runs `init`.
pub fn set_aside(directory: &Path, place: &Path) {
    let modules = directory.join(MODULES);
    if !modules.exists() || std::fs::remove_dir_all(modules).is_ok() {
        let _ = std::fs::rename(directory.join(DATA_DIR), place);
    }
}

/// Moves it back. Returns whether it is there and whole: a provider may be a link to a plugin cache
/// that was not kept.
pub fn take_back(setup: &Setup) -> bool {
    let Some(place) = setup.installed.as_ref().filter(|place| place.exists()) else {
        return false;
    };
    let data = setup.directory.join(DATA_DIR);
    let is_whole = |all: Vec<_>| all.iter().all(|(path, _)| data.join(path).exists());
    setup.reads.ignoring(|| {
        // The stored source may have brought small modules. The saved plan has them too.
        let _ = std::fs::remove_dir_all(setup.directory.join(MODULES));
        if std::fs::rename(place, &data).is_err() {
            let _ = std::fs::remove_dir_all(place);
            return false;
        }
        folder::walk(&data).is_ok_and(is_whole)
    })
}
