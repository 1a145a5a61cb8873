//! Installs a program's dependencies, and gives an apply the versions that its plan had. Only lock
//! files and a list of versions are saved with a plan, never the packages.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use runwarden_sdk::ErrorClass;

use super::cli::{Cli, GLOBAL_FLAGS};
use super::project::Project;
use super::{home, pip};
use crate::runner::engine::plan_files::PlanFiles;
use crate::runner::engine::{Console, Error, Setup};
use crate::runner::folder::{self, Entry};

/// Names in a saved plan: the lock files by their paths from the project's folder, those of each
/// folder above it, and what pip installed.
const LOCKED: &str = "locked";
const ABOVE: &str = "above";
const FROZEN: &str = "frozen.txt";
const LOCK_FILES: [&str; 11] = [
    "bun.lock",
    "bun.lockb",
    "go.mod",
    "go.sum",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "packages.lock.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "uv.lock",
    "yarn.lock",
];

/// What an installation chose.
#[derive(Default)]
pub struct Installed {
    /// The lock files that it wrote, by their names in a saved plan. The others are in the source.
    lock_files: Vec<(PathBuf, PathBuf)>,
    /// pip writes no lock file, so this is the output of `pip freeze`.
    frozen: Option<String>,
}

impl Installed {
    pub fn save(&self, saved: &mut PlanFiles) -> Result<(), Error> {
        for (name, file) in &self.lock_files {
            if let Some(entry) = Entry::read(file)? {
                saved.insert_entry(name.clone(), entry);
            }
        }
        if let Some(frozen) = &self.frozen {
            saved.insert(FROZEN, frozen.clone().into_bytes());
        }
        Ok(())
    }
}

/// Puts a plan's lock files back, and returns what pip installed for it.
pub fn restore(setup: &Setup, saved: &PlanFiles) -> Result<Option<String>, Error> {
    for (name, folder) in folders(setup) {
        folder::restore(folder, saved.under(&name))?;
    }
    Ok((saved.get(FROZEN)).map(|frozen| String::from_utf8_lossy(frozen).into_owned()))
}

/// Installs. For an apply, `planned` is what [`restore`] returned.
pub async fn install(
    cli: &Cli,
    project: &Project,
    setup: &Setup,
    planned: Option<&str>,
    console: &Console,
) -> Result<Installed, Error> {
    let mut program = cli.program();
    // A project's `.npmrc` may turn the lock file off.
    program.set("npm_config_package_lock", "true");
    // With no virtual environment, pip installs into `HOME`. Debian's Python asks for this first.
    program.set_default("PIP_BREAK_SYSTEM_PACKAGES", "true");
    if let Some(frozen) = planned {
        folder::write_file(&setup.scratch, FROZEN, pip::constraints(frozen))?;
        let theirs = console.var("PIP_CONSTRAINT").unwrap_or_default();
        let ours = setup.scratch.join(FROZEN);
        program.set("PIP_CONSTRAINT", format!("{theirs} {}", ours.display()));
    }

    let before = Vec::from_iter(lock_files(project, setup).map(|it| (modified(&it.1), it)));
    // Pulumi fetches a plugin when it first needs it, unless the user has turned that off.
    let install = program.call(&GLOBAL_FLAGS);
    install.args(["install", "--no-plugins"]).succeed().await?;
    let written = before
        .into_iter()
        .filter(|(time, (_, file))| modified(file) != *time);

    let frozen = match pip::python(project, setup, console) {
        Some(python) => Some(pip::freeze(&home::program("env", setup, console)?, &python).await?),
        None => None,
    };
    let difference = planned.zip(frozen.as_deref());
    if let Some(line) = difference.and_then(|(planned, now)| pip::difference(planned, now)) {
        let text = format!(
            "the plan is stale: pip has installed other packages than for the plan, such as {}",
            console.redact(line)
        );
        return Err(Error::new(ErrorClass::Conflict, text));
    }
    Ok(Installed {
        lock_files: written.map(|(_, file)| file).collect(),
        frozen,
    })
}

/// The project's folder and those above it in the source, each with its name in a saved plan. A
/// workspace of npm, pnpm, yarn or uv has its lock file at its root.
fn folders(setup: &Setup) -> impl Iterator<Item = (String, &Path)> {
    let is_in_source = |folder: &&Path| {
        let holds = |parent: &Path| {
            setup
                .carried
                .first()
                .is_some_and(|it| parent.starts_with(it))
        };
        folder.parent().is_some_and(holds)
    };
    let above = setup.directory.ancestors().skip(1).take_while(is_in_source);
    let above = (1..)
        .zip(above)
        .map(|(height, folder)| (format!("{ABOVE}/{height}"), folder));
    [(LOCKED.to_owned(), &*setup.directory)]
        .into_iter()
        .chain(above)
}

/// Every place where a lock file may be written: its name in a saved plan, and its path.
fn lock_files(project: &Project, setup: &Setup) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let program = project
        .main
        .ancestors()
        .filter(|it| it.file_name().is_some());
    let program = program.map(|it| (Path::new(LOCKED).join(it), setup.directory.join(it)));
    let folders = folders(setup).map(|(name, folder)| (PathBuf::from(name), folder.to_owned()));
    (folders.chain(program))
        .flat_map(|(name, folder)| LOCK_FILES.map(|file| (name.join(file), folder.join(file))))
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.symlink_metadata().and_then(|it| it.modified()).ok()
}
