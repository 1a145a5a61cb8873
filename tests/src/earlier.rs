//! The earlier release that a world can begin with. `./dev soak` builds it from git's history.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The image in which the node finds that release's runner.
pub const IMAGE: &str = "runwarden-earlier";
const VARIABLE: &str = "RUNWARDEN_EARLIER_RELEASE";

/// Its `runwarden`.
pub(crate) fn binary() -> Result<PathBuf> {
    part("runwarden")
}

/// The folder of its chart.
pub(crate) fn chart() -> Result<PathBuf> {
    part("chart")
}

fn part(name: &str) -> Result<PathBuf> {
    let folder = std::env::var_os(VARIABLE).map(PathBuf::from);
    let found = folder.and_then(|folder| folder.join(name).canonicalize().ok());
    found.with_context(|| format!("{VARIABLE} names no folder with `{name}`: run `./dev soak`"))
}
