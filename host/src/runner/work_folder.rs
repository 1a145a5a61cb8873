//! The layout of the folder that a Pod works in.

use std::path::Path;

use super::{engine, folder};

/// The folder for the source.
pub const SOURCE: &str = "source";
/// The folder for the engine's and git's own files, beside the source.
pub const SCRATCH: &str = "scratch";
/// Where what the engine has installed waits between a plan and its apply.
pub const INSTALLED: &str = ".installed";

/// Makes a plan's folder what a new Pod's would be, but for what the engine has installed. So an apply
/// sees nothing that the saved plan lacks, such as cached credentials.
///
/// `path` is the root module's, within the source.
pub fn reset(work: &Path, path: &str) -> Result<(), folder::Error> {
    let directory = folder::directory(&work.join(SOURCE), path)?;
    engine::set_aside(&directory, &work.join(INSTALLED));
    for name in [SOURCE, SCRATCH] {
        // Moving it always works. Deleting it does not, if a program has made a folder read-only.
        let (used, old) = (work.join(name), work.join(format!(".old-{name}")));
        std::fs::rename(&used, &old).map_err(folder::cannot("move", &used))?;
        let _ = std::fs::remove_dir_all(old);
    }
    Ok(())
}
