//! Builds a project's module with its language's own tools.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::MODULE_KEY;
use crate::files::Folder;

/// A language that `policy build` knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// A `cdylib` crate.
    Rust,
    /// A `main` package.
    Go,
    /// A project with an `asconfig.json`.
    AssemblyScript,
}

const RUST_TARGET: &str = "wasm32-unknown-unknown";
/// Rust's default stack is 1 MiB, all of which the sandbox would have to zero between calls.
const RUST_STACK: &str = "-Clink-arg=-zstack-size=65536";

impl Language {
    /// The language of the project in `folder`.
    pub fn of(folder: &Folder) -> Option<Self> {
        let markers = [
            ("Cargo.toml", Self::Rust),
            ("go.mod", Self::Go),
            ("asconfig.json", Self::AssemblyScript),
        ];
        let found = markers.into_iter().find(|(file, _)| folder.contains(file));
        found.map(|(_, language)| language)
    }

    /// Builds the project at the absolute path `project`, and returns the path of its module.
    pub fn build(self, project: &Path) -> Result<PathBuf> {
        match self {
            Self::Rust => build_rust(project),
            Self::Go => build_go(project),
            Self::AssemblyScript => build_assemblyscript(project),
        }
    }
}

fn build_rust(project: &Path) -> Result<PathBuf> {
    const INSTALL: &str = "install Rust from https://rustup.rs";
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--print", "target-libdir", "--target", RUST_TARGET]);
    let library = run(&mut rustc, project, INSTALL)?;
    ensure!(
        Path::new(library.trim()).is_dir(),
        "Rust's WebAssembly target is not installed; type:\n\n    rustup target add {RUST_TARGET}"
    );

    let mut cargo = Command::new("cargo");
    cargo.args(["rustc", "--lib", "--release", "--target", RUST_TARGET]);
    cargo.args(["--message-format=json-render-diagnostics", "--", RUST_STACK]);
    let messages = run(&mut cargo, project, INSTALL)?;

    #[derive(Deserialize)]
    struct Artifact {
        filenames: Vec<PathBuf>,
    }
    // The project's own artifact comes last, wherever the target folder is.
    let artifacts = messages.lines().rev();
    artifacts
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|it| it == "wasm"))
        .context("cargo built no module; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")
}

fn build_go(project: &Path) -> Result<PathBuf> {
    let mut go = Command::new("go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    // Omit paths and the commit, so that the same source gives the same digest.
    go.args(["build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w"]);
    go.args(["-o", MODULE_KEY, "."]);
    run(&mut go, project, "install Go from https://go.dev/dl")?;
    Ok(project.join(MODULE_KEY))
}

fn build_assemblyscript(project: &Path) -> Result<PathBuf> {
    let mut asc = Command::new(project.join("node_modules/.bin/asc"));
    asc.args(["--outFile", MODULE_KEY]);
    run(&mut asc, project, "type `npm install` in the project")?;
    Ok(project.join(MODULE_KEY))
}

/// Runs a tool and returns its standard output. The output is captured so that it cannot end up in
/// a manifest that `policy pack` prints.
fn run(command: &mut Command, project: &Path, install: &str) -> Result<String> {
    let program = Path::new(command.get_program()).file_name();
    let program = program.unwrap_or_default().to_string_lossy().into_owned();
    command.current_dir(project).stdin(Stdio::null());
    let output = match command.stderr(io::stderr()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("`{program}` is not installed; {install}")
        }
        other => other.with_context(|| format!("cannot run `{program}`"))?,
    };
    let status = output.status;
    ensure!(
        status.success(),
        "the build failed: `{program}` ended with {status}"
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
