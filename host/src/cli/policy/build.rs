//! `runwarden policy build`: compiles a project, and checks that the operator would load it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cli::terminal::print;
use crate::files;
use crate::policy::project::Project;
use crate::policy::resolve::Found;
use crate::policy::{Code, Limits, Policy, Sandbox};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder: Rust, Go or AssemblyScript. Rego is only checked
    #[arg(default_value = ".")]
    project: PathBuf,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    /// Prints only the module's path on standard output, so that scripts can use it.
    pub fn run(self) -> Result<()> {
        let project = Project::open(&self.project)?;
        let sandbox = Sandbox::new(self.limits)?;
        if let Some(source) = project.rego()? {
            Found::in_source(&sandbox, &source)?.load()?;
            eprintln!("Checked {}. Rego needs no build.", source.name);
            return print(format_args!("{}\n", self.project.display()));
        }
        let path = project.build()?;
        let module = sandbox.compile(&files::read(&path, sandbox.limits().module)?);
        let module = module.with_context(|| path.display().to_string())?;
        let (name, size) = (project.name, module.size());
        Policy::new(&name, project.config, Code::Wasm(module))
            .with_context(|| format!("policy {name}"))?;
        eprintln!("Built {name} ({size}).");
        print(format_args!("{}\n", path.display()))
    }
}
